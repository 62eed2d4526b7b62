use crate::facts::cgroups::{self, Controller, Mode};
use crate::facts::{services, swap};
use crate::findings::prelude::*;
use crate::host::Tracked;
use crate::node::kubelet::startup;
use crate::node::logs;
use crate::node::{cluster, containerd, kubelet, runtime};
use crate::plan::Service;

pub const CHECK: Check = Check {
    id: "kubelet.service",
    title: "A member's kubelet, or k3s, is running, healthy and enabled",
    scope: Scope { settles: true, prefetch: Some(prefetch), ..Scope::EVERY_NODE },
    worst: Status::Fail,
    needs: &[
        "kubelet.installed",
        "kubelet.config",
        "kubelet.certificate",
        "host.swap",
        "host.kmsg",
        "cgroup.version",
        "cgroup.memory",
        "cgroup.pids",
        "cgroup.cpu",
        "containerd.cri",
        "containerd.state",
        "sysctl.kernel-defaults",
    ],
    explain: "A kubelet that cannot start is restarted every ten seconds, so `systemctl status` often catches it \
        looking active. Its health endpoint is more reliable. The usual causes are swap that came back, a missing \
        cgroup controller, a runtime that is down, or a flag that an upgrade has removed. Before the join, a kubelet \
        that restarts is normal.\n\
        By hand: read the last lines before each exit in `journalctl -u kubelet` (or k3s-agent), fix the cause, and \
        restart the service.",
    run: Run::Read(run),
};

fn prefetch(facts: &Facts) {
    if kubelet::is_member(facts) == Ok(true) && services::init(facts) == Init::Systemd {
        drop(services::activity(facts, &kubelet::service(facts)));
    }
}

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    // What it cannot read is for kubelet.config alone to report.
    let objections = Tracked::during(|| startup::objections(facts, wanted).unwrap_or_default()).unchecked();
    if let Some(first) = objections.first() {
        let view = View::fail(format!("{} will fail at its next start", kubelet::service(facts)))
            .citing([first.evidence.clone()]);
        return Ok(Finding::from(view).advise(&first.advice).caused_by("kubelet.config"));
    }
    if !kubelet::is_member(facts)? {
        return Ok(Finding::skip("the host has not joined a cluster"));
    }
    let name = kubelet::service(facts);
    let service = Service::new(&name, services::init(facts));
    let (mut changes, mut later) = (Vec::new(), None);
    let embeds_kubelet = wanted.table().embeds_kubelet;
    // kubelet.installed sees to the service of a kubelet that stands alone.
    if let Some(definition) = services::definition(facts, &name).ok().flatten().filter(|_| embeds_kubelet)
        && services::starts_at_boot(facts, &name)?.is_none()
    {
        if definition.masked {
            let view = View::fail(format!("{name}'s service is masked"))
                .citing([Evidence::new(&definition.path, "is empty or a link to /dev/null")]);
            let target = wanted.target.value;
            let advice =
                format!("find out why the service was masked, then restore the unit with {target}'s installer");
            return Ok(Finding::from(view).advise(advice));
        }
        let evidence = Evidence::new(&definition.path, "is not enabled");
        later = Some(View::fail(format!("{name} will not start after a reboot")).citing([evidence]));
        changes.extend(definition.enabling_link.map(|link| Change::link(link, definition.path)));
    }
    let now = View::or_unknown(services::activity(facts, &name).and_then(|activity| {
        Ok(match (activity.running, kubelet::complaint(facts)?) {
            (true, None) => View::pass(format!("{name} is running and healthy")),
            (true, Some(why)) => {
                changes.push(Action::Restart(service).into());
                View::fail(format!("{name} runs, but is not healthy: {why}"))
            }
            (false, _) if activity.awaits_readiness && embeds_kubelet => {
                View::unknown(Error::failed(format!("{name} is still starting")))
            }
            (false, _) => {
                changes.push(if embeds_kubelet { Action::Launch(service) } else { Action::Start(service) }.into());
                View::fail(format!("{name} is not running"))
            }
        }
        .citing([activity.evidence]))
    }));
    let finding = Finding { after_reboot: later, ..now.into() }
        .fix(Fix::new(format!("start {name} and enable it at boot"), changes));
    let suspects = ["kubelet.config", "sysctl.kernel-defaults", "containerd.state"];
    Ok(finding.caused_by(cause(facts, wanted)).suspecting(suspects).advise(logs::RUN_DIAGNOSE))
}

/// The first thing in sight that keeps a kubelet from starting.
fn cause(facts: &Facts, wanted: &Wanted) -> Option<&'static str> {
    let lacks = |controller| cgroups::controller(facts, controller).is_ok_and(|(state, _)| state != Controller::Usable);
    let refuses_v1 = || wanted.version_is_at_least(1, 35) && kubelet::allows_cgroup_v1(facts).is_none();
    let cri_is_broken = || containerd::cri(facts).is_ok() && containerd::running_cri(facts).is_err();
    let has_expired = || cluster::member_validity(facts).is_ok_and(|[_, until, now]| now > until);
    let causes = [
        (kubelet::program(facts).is_none(), "kubelet.installed"),
        (wanted.swap_allowed_by.is_none() && swap::active(facts).is_ok_and(|active| !active.is_empty()), "host.swap"),
        (facts.is_booted() && !facts.exists("/dev/kmsg") && facts.exists("/dev/null"), "host.kmsg"),
        (refuses_v1() && cgroups::layout(facts).is_ok_and(|cgroups| cgroups.mode != Some(Mode::V2)), "cgroup.version"),
        (lacks("memory"), "cgroup.memory"),
        (lacks("pids"), "cgroup.pids"),
        (lacks("cpu") || lacks("cpuset"), "cgroup.cpu"),
        (!runtime::is_embedded(facts) && cri_is_broken(), "containerd.cri"),
        (has_expired() && !wanted.table().rewrites_node_files, "kubelet.certificate"),
    ];
    causes.into_iter().find_map(|(holds, check)| holds.then_some(check))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::http::{Fault, Get, Reply, Trust};

    fn member(state: &str, health: Result<Reply, Fault>) -> Fixture {
        let healthz = Get::new("http://127.0.0.1:10248/healthz", Trust::Unverified);
        Cluster::new().joined(Fixture::ready()).service_is("kubelet", state).answer(&healthz, health)
    }

    #[test]
    fn active_is_not_enough() {
        CHECK.on(member("active", Ok(Reply { status: 200, ..Reply::default() }))).is(Status::Pass, "healthy");
        CHECK.on(member("active", Err(Fault::Refused))).is(Status::Fail, "health port").risks(Risk::Restart);
        CHECK.on(Cluster::new().joined(Fixture::ready())).is(Status::Unknown, "running host");
    }

    #[test]
    fn a_stopped_kubelet_is_started_once_its_cause_is_mended() {
        assert_eq!(CHECK.on(member("inactive", Err(Fault::Refused))).actions(), ["start kubelet"]);
        let swapping = member("activating", Err(Fault::Refused)).append("/proc/swaps", "/s file 1 0 -2\n");
        CHECK.on(swapping).is(Status::Fail, "host.swap");
    }

    #[test]
    fn a_removed_flag_is_named_before_the_join_too() {
        CHECK.on(Fixture::ready()).is(Status::Skip, "not joined");
        let flags = |flags: &str| Fixture::ready().file("/etc/default/kubelet", &format!("KUBELET_EXTRA_ARGS={flags}"));
        CHECK.on(flags("--container-runtime=remote")).is(Status::Fail, "/etc/default/kubelet:1");
        let pause = || flags("--pod-infra-container-image=pause");
        CHECK.with(pause(), "kubernetes-version = '1.35'").is(Status::Fail, "--pod-infra-container-image");
        CHECK.with(pause(), "kubernetes-version = '1.34'").is(Status::Skip, "");
        CHECK.on(flags("--container-runtime-endpoint=unix:///a")).is(Status::Skip, "");
    }
}
