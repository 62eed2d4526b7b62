use crate::facts::cgroups::{self, Controller, Mode, ROOT};
use crate::facts::containers;
use crate::facts::kernel::{self, Built};
use crate::findings::prelude::*;
use crate::fixes::cgroup;

pub const CHECK: Check = Check {
    id: "cgroup.controllers",
    title: "The devices, freezer, io and hugetlb cgroup features are available",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &["cgroup.mounted", "kernel.config"],
    explain: "runc restricts each container's devices, and freezes it while it changes its limits. On v1 those are \
        two controllers. On v2 they are a BPF program and the file cgroup.freeze, and are never listed in \
        cgroup.controllers, which misleads some checkers. Without io or hugetlb, only disk statistics and huge pages \
        are lost, so a missing one is only a warning.\n\
        By hand, on v1: mount the missing hierarchy. On v2: boot a kernel of 5.2 or later with CONFIG_CGROUP_BPF.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    let is_v2 = cgroups::layout(facts)?.mounted_mode()? == Mode::V2;
    let needed = if is_v2 { on_v2(facts)? } else { cgroup::judge(facts, &["devices", "freezer"], "kernel.config")? };
    // A container is often given only what it needs.
    if needed.status().is_fault() || containers::is_container(facts) {
        return Ok(needed);
    }
    let is_missing = |name: &&str| cgroups::controller(facts, name).is_ok_and(|(state, _)| state != Controller::Usable);
    let missing: Vec<_> = [if is_v2 { "io" } else { "blkio" }, "hugetlb"].into_iter().filter(is_missing).collect();
    if missing.is_empty() {
        return Ok(needed);
    }
    let finding = cgroup::judge(facts, &missing, "kernel.config")?;
    let at_most_warn = |view: View| View { status: view.status.min(Status::Warn), ..view };
    let (now, after_reboot) = (finding.now.map(at_most_warn), finding.after_reboot.map(at_most_warn));
    Ok(Finding { now, after_reboot, cause: None, awaits_reboot: false, ..finding })
}

fn on_v2(facts: &Facts) -> Known<Finding> {
    if let Some(config) = kernel::build_config(facts).ok().filter(|config| config.built("CGROUP_BPF") == Built::Not) {
        let view =
            View::fail("cgroup v2 restricts devices through BPF, and this kernel is built without CONFIG_CGROUP_BPF")
                .citing([config.evidence("CGROUP_BPF")]);
        return Ok(Finding::from(view).caused_by("kernel.config"));
    }
    let can_freeze = kernel::is_at_least(facts, 5, 2)? || facts.exists(&format!("{ROOT}/init.scope/cgroup.freeze"));
    let view = if can_freeze {
        View::pass("devices can be restricted, and containers frozen")
    } else {
        View::fail("this kernel's cgroup v2 has no freezer")
    };
    Ok(Finding::from(view).advise("boot a kernel of 5.8 or later"))
}

#[test]
fn devices_and_freezer_fail_and_the_others_warn() {
    let v2 = || Fixture::ready().file("/sys/fs/cgroup/cgroup.controllers", "io hugetlb\n");
    CHECK.on(v2()).is(Status::Pass, "frozen");
    CHECK.on(Fixture::ready()).is(Status::Warn, "hugetlb");
    CHECK.on(v2().drop_lines(KERNEL_CONFIG, "CGROUP_BPF")).is(Status::Fail, "kernel.config");
    CHECK.on(v2().sysctl("kernel.osrelease", "4.19.0")).is(Status::Fail, "no freezer");
    CHECK.on(Fixture::ready_on_v1().drop_lines(MOUNTS, "freezer")).is(Status::Fail, "freezer").risks(Risk::Safe);
    CHECK.on(Fixture::ready().remove("/proc")).is(Status::Unknown, "not running");
}
