use crate::facts::cgroups::{self, Mode};
use crate::findings::prelude::*;
use crate::fixes::cgroup;

pub const CHECK: Check = Check {
    id: "cgroup.cpu",
    title: "The cpu and cpuset controllers are usable",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &["cgroup.mounted", "cgroup.delegation", "kernel.config"],
    explain: "CPU requests, limits and pinning need the cpu and cpuset controllers, and on cgroup v1 also cpuacct. \
        Without them the kubelet exits with \"Following Cgroup subsystem not mounted\".\n\
        By hand, on v1: `mount -t cgroup -o cpu,cpuacct cgroup /sys/fs/cgroup/cpu,cpuacct`. A rootless container \
        usually has no cpuset controller until the outer host delegates it.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    let is_v1 = cgroups::layout(facts).is_ok_and(|cgroups| cgroups.mode != Some(Mode::V2));
    cgroup::judge(facts, if is_v1 { &["cpu", "cpuacct", "cpuset"] } else { &["cpu", "cpuset"] }, "kernel.config")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn v2_has_no_cpuacct_to_miss() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "cpu and cpuset");
    }

    #[test]
    fn cpu_and_cpuacct_are_mounted_together() {
        let trial = CHECK.on(Fixture::ready_on_v1().drop_lines(MOUNTS, "cpuacct")).is(Status::Fail, "cpuacct");
        let expected = ["mount cgroup on /sys/fs/cgroup/cpu,cpuacct", "make /sys/fs/cgroup read-only"];
        assert_eq!(trial.actions()[1..3], expected);
    }

    #[test]
    fn an_unreadable_list_is_unknown() {
        CHECK.on(Fixture::ready().remove("/sys/fs/cgroup")).is(Status::Unknown, "cgroup.controllers");
    }
}
