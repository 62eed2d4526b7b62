use crate::findings::prelude::*;
use crate::fixes::cgroup;

pub const CHECK: Check = Check {
    id: "cgroup.pids",
    title: "The pids controller is usable",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &["cgroup.mounted", "cgroup.delegation", "kernel.cgroup-pids"],
    explain: "The kubelet limits the processes of each pod through the pids controller. Without it the kubelet exits \
        with \"failed to find subsystem mount for required subsystem: pids\". kubeadm's preflight sees only that the \
        kernel has the controller, not whether it is mounted.\n\
        It can be missing from the kernel, turned off by cgroup_disable=pids, unmounted (v1), or held by a stray v1 \
        mount (v2). By hand, on v1: `mount -t cgroup -o pids cgroup /sys/fs/cgroup/pids`. The other cases need a reboot.",
    run: Run::Read(|facts, _| cgroup::judge(facts, &["pids"], "kernel.cgroup-pids")),
};

#[cfg(test)]
mod tests {
    use super::*;

    fn without_pids() -> Fixture {
        Fixture::ready().replace("/sys/fs/cgroup/cgroup.controllers", " pids", "")
    }

    #[test]
    fn an_argument_that_turns_it_off_is_removed_and_then_awaits_a_reboot() {
        const OFF: &str = "cgroup_disable=pids";
        let off =
            || without_pids().file("/proc/cmdline", OFF).replace("/proc/cgroups", "pids\t0\t1\t1", "pids\t0\t1\t0");
        assert_eq!(CHECK.on(off().on_grub(OFF)).risks(Risk::Reboot).actions(), ["regenerate /boot/grub/grub.cfg"]);
        assert!(CHECK.on(off().on_grub("")).finding.awaits_reboot);
        CHECK.on(Fixture::ready().on_grub(OFF)).is(Status::Warn, "next boot turns pids off");
    }

    #[test]
    fn passes_on_both_versions() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "usable");
        CHECK.on(Fixture::ready_on_v1()).is(Status::Pass, "/sys/fs/cgroup/pids");
    }

    #[test]
    fn mounts_a_missing_hierarchy_under_a_read_only_parent() {
        let host = Fixture::ready_on_v1().drop_lines(MOUNTS, "pids");
        let trial = CHECK.on(host).is(Status::Fail, "/sys/fs/cgroup/pids").risks(Risk::Safe);
        assert_eq!(
            trial.actions(),
            ["make /sys/fs/cgroup writable", "mount cgroup on /sys/fs/cgroup/pids", "make /sys/fs/cgroup read-only"]
        );
    }

    #[test]
    fn tells_the_other_causes_apart() {
        let row = |row: &str| without_pids().replace("/proc/cgroups", "pids\t0\t1\t1\n", row);
        let disabled = row("pids\t0\t1\t0\n").file("/proc/cmdline", "cgroup_disable=io,pids");
        CHECK.on(disabled).is(Status::Fail, "cgroup_disable=io,pids").has_no_fix();
        let held_by_v1 = row("pids\t3\t1\t1\n").append(MOUNTS, "4 1 0:4 / /mnt/p rw - cgroup x rw,pids\n");
        CHECK.on(held_by_v1).is(Status::Fail, "/mnt/p");
        CHECK.on(row("").drop_lines(KERNEL_CONFIG, "PIDS")).is(Status::Fail, "kernel.cgroup-pids");
        CHECK.on(without_pids()).is(Status::Fail, "container");
    }

    #[test]
    fn without_a_tree_it_cannot_tell() {
        CHECK.on(Fixture::ready().drop_lines(MOUNTS, "cgroup2")).is(Status::Unknown, "no cgroup tree");
    }
}
