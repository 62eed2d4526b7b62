use crate::facts::boot::listing;
use crate::facts::cgroups::{self, Mode};
use crate::facts::{containers, env_file, kernel, services};
use crate::findings::prelude::*;
use crate::fixes::boot;
use crate::node::kubelet;
use crate::values::Arguments;

const UNIFIED: &str = "systemd.unified_cgroup_hierarchy";

pub const CHECK: Check = Check {
    id: "cgroup.version",
    title: "The cgroup mode suits the Kubernetes version",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &["cgroup.mounted"],
    explain: "From 1.35 the kubelet refuses to start on cgroup v1, hybrid included, unless it has failCgroupV1: false. A node \
        that has run for years then stops at its next upgrade; `check --upgrade-to` says so beforehand.\n\
        By hand: boot with systemd.unified_cgroup_hierarchy=1, or on OpenRC set rc_cgroup_mode=\"unified\". Old Java and \
        monitoring agents in pods may know only v1.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if let Some(source) = kubelet::allows_cgroup_v1(facts) {
        return Ok(View::pass(format!("the kubelet allows cgroup v1 ({source})")).into());
    }
    if !wanted.version_is_at_least(1, 35) {
        return Ok(View::pass("this version of Kubernetes runs on both cgroup v1 and v2").into());
    }
    let status = Status::fault(wanted.version.is_some());
    let view = |(is_v2, evidence): (bool, Option<Evidence>), verb: &str| match is_v2 {
        true => View::pass(format!("the host {verb} cgroup v2")).citing(evidence),
        false => View::new(status, format!("the host {verb} cgroup v1, which the kubelet refuses from 1.35"))
            .citing(evidence),
    };
    let today = cgroups::layout(facts)
        .and_then(|tree| Ok((tree.mounted_mode()? == Mode::V2, tree.root.map(|root| root.evidence))));
    let rc_mode = (services::init(facts) == Init::OpenRc)
        .then(|| env_file::shell_variable(facts, &["/etc/rc.conf"], "rc_cgroup_mode"));
    let next = match rc_mode.transpose()?.flatten() {
        Some(mode) => Ok((mode.value == "unified", Some(mode.evidence))),
        None => by_the_arguments(facts, today.clone()),
    };
    let now = View::or_unknown(today.map(|mode| view(mode, "runs")));
    let finding = Finding::new(now, View::or_unknown(next.map(|mode| view(mode, "will boot with"))));
    Ok(match services::init(facts) {
        _ if !finding.lasting_status().is_fault() => finding.awaiting_reboot(),
        _ if containers::is_container(facts) => finding.advise("switch the outer host to cgroup v2"),
        _ if kernel::is_at_least(facts, 5, 8) == Ok(false) => {
            finding.advise(format!("boot a kernel of 5.8 or later, with {UNIFIED}=1"))
        }
        Init::OpenRc => {
            let edit = Edit::set(Grammar::Shell, "rc_cgroup_mode", "unified");
            let fix = Fix::new("set rc_cgroup_mode to unified", [Change::edit("/etc/rc.conf", edit)]);
            finding.fix(fix.risking(Risk::Reboot, Some("the change takes effect at the next boot")))
        }
        _ => boot::with_arguments(facts, finding, &Arguments::setting(UNIFIED, "1")),
    })
}

/// Without the argument, systemd has a default of its own, which only a boot without it shows.
fn by_the_arguments(facts: &Facts, today: Known<(bool, Option<Evidence>)>) -> Known<(bool, Option<Evidence>)> {
    let stated = |arguments: &[String]| {
        let unified = arguments.iter().rfind(|word| word.replace('-', "_").starts_with(UNIFIED));
        let last = unified.or(listing(arguments, "cgroup_no_v1", "all"))?;
        Some((!["=0", "=false", "=no", "=off"].iter().any(|off| last.ends_with(off)), last.clone()))
    };
    let (next, place) = kernel::boot::next_arguments(facts);
    match (stated(&next), stated(&kernel::arguments(facts))) {
        (Some(next), Some(own)) if next == own => {
            today.map(|(is_v2, _)| (is_v2, Some(Evidence { text: next.1, ..place })))
        }
        (Some((is_v2, text)), _) => Ok((is_v2, Some(Evidence { text, ..place }))),
        (None, None) => today,
        (None, Some(_)) => Err(Error::absent(format!(
            "the next boot has no {UNIFIED}, so systemd's built-in default will decide the cgroup version"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEW: &str = "kubernetes-version = '1.35.0'\n";

    #[test]
    fn v1_fails_from_1_35_unless_the_kubelet_allows_it() {
        CHECK.on(Fixture::ready_on_v1()).is(Status::Pass, "both");
        CHECK.with(Fixture::ready(), NEW).is(Status::Pass, "v2");
        CHECK.with(Fixture::ready_on_v1(), NEW).is(Status::Fail, "set systemd.unified_cgroup_hierarchy=1").has_no_fix();
        let allowing = format!("{NEW}kubelet-arg = 'fail-cgroupv1=false'");
        CHECK.with(Fixture::ready_on_v1(), &allowing).is(Status::Pass, "allows");
        CHECK.with(Fixture::ready().remove("/proc"), NEW).is(Status::Unknown, "not running");
    }

    #[test]
    fn the_next_boot_has_its_own_mode() {
        let host = Fixture::ready().on_grub(&format!("{UNIFIED}=0"));
        CHECK.with(host, NEW).is(Status::Warn, "will boot with cgroup v1").risks(Risk::Reboot);
        assert!(CHECK.with(Fixture::ready_on_v1().on_grub(&format!("{UNIFIED}=1")), NEW).finding.awaits_reboot);
        CHECK.with(Fixture::ready_on_v1().on_openrc().file("/etc/rc.conf", "rc_cgroup_mode=\"hybrid\"\n"), NEW).fixed();
    }
}
