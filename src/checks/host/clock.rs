use crate::facts::{containers, machine, time};
use crate::findings::prelude::*;
use crate::fixes::service;
use crate::node::cluster::{self, Identity};

/// A Date header has whole seconds, and a slow answer adds more.
const CLOSE_SECONDS: i64 = 30;

pub const CHECK: Check = Check {
    id: "host.clock",
    title: "The clock is synchronised, and close to the server's",
    scope: Scope::EVERY_NODE,
    worst: Status::Fail,
    needs: &[],
    explain: "A board without a battery, or a virtual machine that was paused, wakes with a wrong date, and every \
        certificate is then \"expired or not yet valid\". A smaller error makes tokens fail now and then. Where \
        certificates fail, the fix steps the clock to the server's before it does anything else, unless a time daemon \
        reports that this host's clock is synchronised.\n\
        By hand: `systemctl enable --now chronyd` (or systemd-timesyncd), and `chronyc makestep` or `date --set`.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    let (is_synchronised, ahead) = (time::clock_is_synchronised(facts), cluster::server_seconds_ahead(facts));
    if let Some(ahead) = ahead.filter(|ahead| ahead.abs() > CLOSE_SECONDS) {
        return Ok(far_from_the_server(facts, ahead, is_synchronised == Ok(true)));
    }
    if containers::is_container(facts) {
        return Ok(Finding::skip("the host is a container, and uses the outer host's clock"));
    }
    let daemon = time::daemon(facts);
    let kept = daemon.map(|name| service::keep_running(facts, name, Status::Warn)).transpose()?.flatten();
    let keeps_time = is_synchronised == Ok(true) && !machine::is_image(facts);
    let is_stopped = kept.as_ref().is_some_and(|kept| kept.now.as_ref().is_some_and(View::is_fault));
    let now = match (is_synchronised, time::clock_predates_the_system(facts)) {
        _ if machine::is_image(facts) => View::unknown(Error::absent("a disk image has no clock")),
        (Ok(true), _) => View::pass("the clock is synchronised"),
        _ if is_stopped => View::warn("the time daemon is not running"),
        _ if ahead.is_some() => View::pass("the clock agrees with the server's"),
        (_, Some(evidence)) => View::fail("the date is earlier than the system's own files").citing([evidence]),
        (Ok(false), _) => View::warn("the clock is not synchronised"),
        (Err(why), _) => View::unknown(why),
    };
    let (Some(kept), Some(name)) = (kept, daemon) else {
        return Ok(Finding::from(now).advise("install chrony or systemd-timesyncd"));
    };
    let finding = match kept.fix.is_some() || !now.is_fault() {
        // Something else, such as a hypervisor's agent, may be keeping the time.
        true if keeps_time && is_stopped => return Ok(now.into()),
        true => Finding { now: Some(now), ..kept },
        false => now.into(),
    };
    Ok(finding.advise(format!("check that {name} can reach a time server")))
}

fn far_from_the_server(facts: &Facts, ahead: i64, is_vouched_for: bool) -> Finding {
    let amount = match ahead.abs() {
        seconds @ ..7200 => format!("{seconds} s"),
        seconds @ ..172_800 => format!("{} hours", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    };
    let breaks = cluster::date_fails_a_certificate(facts);
    let summary = format!("the clock is {amount} {} the server's", if ahead > 0 { "behind" } else { "ahead of" });
    let finding = Finding::from(View::new(Status::fault(breaks), summary));
    // The time is taken only from a server that has the right CA.
    let is_ours = breaks || matches!(cluster::identity(facts), Ok(Identity::Verified { .. }));
    if is_vouched_for {
        return finding.advise("this clock is synchronised, so check the server's clock");
    }
    if containers::is_container(facts) || !is_ours {
        return finding.advise("set the clock");
    }
    let kept = time::daemon(facts).and_then(|name| service::keep_running(facts, name, Status::Warn).ok()??.fix);
    let step = Fix::new("step the clock to the server's", [Action::StepClock { seconds: ahead }.into()])
        .risking(Risk::Restart, Some("the jump in time affects running timers and leases"));
    finding.fix(step.and(kept.unwrap_or(Fix::new("", []))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::http::Fault;

    fn host(is_synchronised: bool) -> Fixture {
        Fixture::ready().clock(is_synchronised)
    }

    #[test]
    fn the_daemon_that_is_there_is_started() {
        CHECK.on(host(true)).is(Status::Pass, "synchronised");
        CHECK.on(host(false)).is(Status::Warn, "install chrony").has_no_fix();
        let stopped = |host: Fixture| host.service("chronyd", "").service_is("chronyd", "inactive");
        assert_eq!(CHECK.on(stopped(host(false))).risks(Risk::Safe).actions(), ["start chronyd"]);
        CHECK.on(stopped(host(true))).is(Status::Pass, "");
        CHECK.on(Fixture::ready()).is(Status::Unknown, "running host");
    }

    #[test]
    fn a_date_that_fails_certificates_is_stepped_unless_ours_is_vouched_for() {
        let cluster = Cluster { seconds_ahead: Some(86_400 * 400), ..Cluster::new() };
        let fault = || Fault::Certificate("certificate not valid yet".into());
        let early = |host| cluster.failing_verified(cluster.serving(host), Cluster::SERVER, fault());
        let trial = CHECK.with(early(host(false)), &cluster.settings()).is(Status::Fail, "400 days behind");
        assert_eq!(trial.risks(Risk::Restart).actions(), ["adjust the system clock by 34560000 s"]);
        CHECK.with(early(host(true)), &cluster.settings()).is(Status::Fail, "check the server's clock").has_no_fix();
        let close = Cluster { seconds_ahead: Some(1), ..Cluster::new() };
        CHECK.with(close.serving(host(false)), &close.settings()).is(Status::Pass, "agrees");
    }
}
