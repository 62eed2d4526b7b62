use crate::facts::services::{self, Definition};
use crate::findings::prelude::*;
use crate::fixes::containerd::config_errors::{self, Severity};
use crate::fixes::containerd::setting;
use crate::node::containerd;

const NAME: &str = "containerd";

pub const CHECK: Check = Check {
    id: "containerd.service",
    title: "containerd runs, starts at boot, and has read its current config",
    scope: Scope::HOST_RUNTIME,
    worst: Status::Fail,
    needs: &["containerd.installed", "containerd.config", "containerd.state"],
    explain: "containerd reads its config only when it starts. An edit without a restart changes nothing today and something \
        at the next reboot, long after anybody remembers it. A containerd from a tarball has no unit at all, and RPM \
        packages do not enable theirs.\n\
        By hand: `systemctl enable --now containerd`, or `systemctl restart containerd`. Containers outlive a restart \
        as long as the unit has KillMode=process.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    containerd::installation(facts)?;
    let definition = services::definition(facts, NAME);
    let (later, mut changes) = match &definition {
        Ok(definition) => at_boot(facts, definition.as_ref())?,
        Err(why) => (View::unknown(why.clone()), Vec::new()),
    };
    let can_start =
        matches!(definition, Ok(Some(Definition { masked: false, has_command: true, second_start: None, .. })));
    let worst_error = containerd::config_however_broken(facts).ok().and_then(|config| config_errors::worst(&config));
    let is_unloadable = worst_error >= Some(Severity::BreaksCri);
    let changed = containerd::changed_since_start(facts).unwrap_or_default();
    let (now, fix) = match services::activity(facts, NAME) {
        Ok(activity) if !activity.running => {
            changes.extend(can_start.then(|| Action::Start(setting::service(facts, false)).into()));
            let view = View::fail("containerd is not running").citing([activity.evidence]);
            (view, Fix::new("start containerd and enable it at boot", changes))
        }
        // Restarting onto a config that cannot load would take down what still works.
        Ok(_) if !changed.is_empty() && !is_unloadable && can_start => {
            let view = View::warn("containerd has not been restarted since its config changed").citing(changed);
            (view, setting::restart(facts, "restart containerd".to_owned(), changes, false))
        }
        activity => {
            let view = activity.map(|activity| View::pass("containerd is running").citing([activity.evidence]));
            (View::or_unknown(view), Fix::new("enable containerd at boot", changes))
        }
    };
    let cause = (now.status == Status::Fail && worst_error == Some(Severity::Fatal)).then_some("containerd.config");
    let advice = match definition {
        Ok(Some(definition)) => {
            let by_hand = (later.is_fault() && fix.changes.is_empty())
                .then_some("correct containerd's unit, then run `systemctl daemon-reload`");
            definition
                .masked
                .then_some("find out why containerd was masked, then run `systemctl unmask containerd`")
                .or(by_hand)
        }
        Ok(None) => {
            Some("install containerd's service: the containerd.service of its release, or the distribution's package")
        }
        Err(_) => now.is_fault().then_some("start containerd"),
    };
    let finding = Finding { advice: advice.map(str::to_owned), ..Finding::new(now, later) };
    Ok(finding.fix(fix).caused_by(cause).suspecting(["containerd.state"]))
}

fn at_boot(facts: &Facts, definition: Option<&Definition>) -> Known<(View, Vec<Change>)> {
    let Some(definition) = definition else {
        return Ok((View::fail("containerd has no service, so nothing starts it at boot"), Vec::new()));
    };
    let unit = |text: &str| [Evidence::new(&definition.path, text)];
    let mut changes = Vec::new();
    let view = if definition.masked {
        View::fail("containerd's service is masked").citing(unit("is empty or a link to /dev/null"))
    } else if !definition.has_command {
        View::fail("systemd refuses containerd's unit: it starts nothing").citing(unit("has no ExecStart"))
    } else if let Some(line) = &definition.second_start {
        View::fail("systemd refuses containerd's unit: an empty `ExecStart=` must come before a new one")
            .citing([line.clone()])
    } else if let Some(flag) = containerd::unknown_flag(facts)? {
        View::fail(format!("containerd has no flag {}, and exits when it is given", flag.text)).citing([flag])
    } else if let Some(evidence) = services::starts_at_boot(facts, NAME)?.or(services::pulled_in_at_boot(facts, NAME)?)
    {
        View::pass("containerd starts at boot").citing([evidence])
    } else {
        changes.extend(definition.enabling_link.iter().map(|link| Change::link(link, &definition.path)));
        View::fail("containerd will not start after a reboot").citing(unit("is not enabled"))
    };
    Ok((view, changes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::containerd::DEFAULT_SOCKET;

    const LINK: &str = "/etc/systemd/system/multi-user.target.wants/containerd.service";

    fn stale() -> Fixture {
        Fixture::ready().cri_runs(true).file(DEFAULT_SOCKET, "").aged(DEFAULT_SOCKET, 60).aged(CONTAINERD_CONFIG, 30)
    }

    #[test]
    fn a_zeroed_unit_starts_nothing() {
        let host = Fixture::ready().file("/usr/lib/systemd/system/containerd.service", "\0\0");
        CHECK.on(host).is(Status::Fail, "starts nothing").has_no_fix();
    }

    #[test]
    fn a_stopped_and_disabled_service_is_started_and_enabled() {
        CHECK.on(Fixture::ready().cri_runs(true)).is(Status::Pass, "running");
        let stopped = Fixture::ready().service_is(NAME, "inactive").remove(LINK);
        let trial = CHECK.on(stopped).is(Status::Fail, "not running").risks(Risk::Safe);
        assert_eq!(trial.actions(), ["start containerd"]);
        trial.fixed();
    }

    #[test]
    fn docker_may_be_what_starts_it() {
        let host = Fixture::ready().remove(LINK).service("docker", "Wants=containerd.service");
        CHECK.on(host).is(Status::Pass, "docker starts");
    }

    #[test]
    fn a_masked_or_refused_unit_is_left_to_its_owner() {
        let second_start = "[Service]\nExecStart=/usr/bin/containerd -l debug";
        let drop_in = Fixture::ready().file("/etc/systemd/system/containerd.service.d/a.conf", second_start);
        CHECK.on(drop_in).is(Status::Fail, "a.conf:2").has_no_fix();
        let masked = Fixture::ready().link("/etc/systemd/system/containerd.service", "/dev/null");
        CHECK.on(masked).is(Status::Fail, "masked").has_no_fix();
    }

    #[test]
    fn a_newer_config_asks_for_a_restart_that_is_judged_on_this_host() {
        CHECK.on(stale().aged(CONTAINERD_CONFIG, 90)).is(Status::Pass, "");
        CHECK.on(stale()).is(Status::Warn, "not been restarted").risks(Risk::Restart);
        CHECK.on(stale().running_a_pod().service(NAME, "ExecStart=/usr/bin/containerd")).risks(Risk::Destructive);
        CHECK.on(stale().append(CONTAINERD_CONFIG, "oops").aged(CONTAINERD_CONFIG, 30)).has_no_fix();
    }

    #[test]
    fn a_fatal_config_is_the_cause() {
        let looping = Fixture::ready().service_is(NAME, "activating").append(CONTAINERD_CONFIG, "oops");
        CHECK.on(looping).is(Status::Fail, "containerd.config");
        CHECK.on(Fixture::ready().remove("/usr/bin/containerd")).is(Status::Unknown, "not installed");
    }

    #[test]
    fn a_flag_that_containerd_lacks_is_named() {
        let with = |flags: &str| {
            CHECK.on(Fixture::ready().service("containerd", &format!("ExecStart=/usr/bin/containerd {flags}")))
        };
        with("-l debug --root=/data").is(Status::Pass, "");
        with("--data-root /data").is(Status::Fail, "no flag --data-root");
    }
}
