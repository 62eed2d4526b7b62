use crate::findings::prelude::*;
use crate::fixes::cgroup;

pub const CHECK: Check = Check {
    id: "cgroup.memory",
    title: "The memory controller is usable",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &["cgroup.mounted", "cgroup.delegation", "kernel.config"],
    explain: "Memory limits and eviction depend on the memory controller, and neither the kubelet nor k3s starts \
        without it. Raspberry Pi OS turns it off by default: add cgroup_enable=memory to the one line of cmdline.txt, \
        and reboot.\n\
        New kernels leave it out of /proc/cgroups although it works. On v2, trust /sys/fs/cgroup/cgroup.controllers.",
    run: Run::Read(|facts, _| cgroup::judge(facts, &["memory"], "kernel.config")),
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_without_the_v1_controller_is_fine_on_v2_only() {
        CHECK.on(Fixture::ready().drop_lines("/proc/cgroups", "memory")).is(Status::Pass, "usable");
        let v1 = Fixture::ready_on_v1().drop_lines("/proc/cgroups", "memory").drop_lines(MOUNTS, "memory");
        CHECK.on(v1).is(Status::Fail, "only on cgroup v2");
    }

    #[test]
    fn the_argument_is_named_though_no_row_shows_it() {
        let host = Fixture::ready().drop_lines("/proc/cgroups", "memory");
        let host = host.replace("/sys/fs/cgroup/cgroup.controllers", "memory", "");
        CHECK.on(host.file("/proc/cmdline", "cgroup_disable=memory")).is(Status::Fail, "cgroup_enable=memory");
    }

    #[test]
    fn an_image_is_judged_by_its_kernels_config() {
        CHECK.on(Fixture::ready().remove("/proc")).is(Status::Pass, "CONFIG_MEMCG=y");
        CHECK.on(Fixture::ready().remove("/proc").remove(KERNEL_CONFIG)).is(Status::Unknown, "/boot/config");
    }
}
