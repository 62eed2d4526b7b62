use crate::facts::{kernel, machine};
use crate::findings::prelude::*;
use crate::fixes::sysctl::requirement::{self, Rule, SysctlRequirement};
use crate::node::kubelet;

pub const CHECK: Check = Check {
    id: "sysctl.inotify",
    title: "There are enough inotify instances and watches for a node full of pods",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &[],
    explain: "inotify's limits are for each user, and most containers run as one. The default of 128 instances runs \
        out at a few dozen pods, and then `kubectl logs -f` and pods that watch their config fail with \"too many \
        open files\", which points at the wrong limit. This check requires 4 instances and 128 watches for each pod.\n\
        By hand: set fs.inotify.max_user_instances = 8192 and fs.inotify.max_user_watches = 524288 in /etc/sysctl.d.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    let pods = kubelet::max_pods(facts);
    let instances =
        SysctlRequirement::new("fs.inotify.max_user_instances", Rule::AtLeast(4 * pods, 8192)).by_default(128);
    let mut watches = SysctlRequirement::new("fs.inotify.max_user_watches", Rule::AtLeast(128 * pods, 524_288));
    // From 5.11, watches may take a hundredth of the memory, at about 1.3 KiB each.
    watches.default = match kernel::is_at_least(facts, 5, 11) {
        Ok(true) => machine::memory_mib(facts)
            .ok()
            .map(|memory| (memory.saturating_mul(31) / 4).clamp(8192, 1 << 20).to_string()),
        _ => Some("8192".to_owned()),
    };
    Ok(requirement::judge(facts, &[instances, watches], &format!("inotify's limits suffice for {pods} pods")))
}

#[test]
fn a_limit_is_raised_and_never_lowered() {
    let many_watches = || Fixture::ready().sysctl("fs.inotify.max_user_watches", "2000000");
    let with = |instances| many_watches().sysctl("fs.inotify.max_user_instances", instances);
    let fixed =
        CHECK.on(with("128")).is(Status::Warn, "max_user_instances is 128, less than 440").risks(Risk::Safe).fixed();
    let drop_in = fixed.text("/etc/sysctl.d/90-nodeready.conf");
    assert!(drop_in.ends_with("instances = 8192\nfs.inotify.max_user_watches = 2000000\n"));
    let set_by_hand = CHECK.on(with("512")).is(Status::Warn, "will be 128 after a reboot");
    assert!(set_by_hand.actions().is_empty());
    CHECK.on(set_by_hand.fixed()).is(Status::Pass, "110 pods");
    CHECK.on(Fixture::ready().file("/.dockerenv", "")).is(Status::Unknown, "has no");
}
