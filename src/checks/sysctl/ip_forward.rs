use crate::facts::sysctl::IP_FORWARD;
use crate::facts::{self, swap};
use crate::findings::prelude::*;
use crate::fixes::sysctl::{self, is_on};

const IPV6_FORWARD: &str = "net.ipv6.conf.all.forwarding";

pub const CHECK: Check = Check {
    id: "sysctl.ip-forward",
    title: "The kernel forwards packets, now and after a reboot",
    scope: Scope { targets: |target| !target.sets_sysctls, ..Scope::PODS },
    worst: Status::Fail,
    needs: &[],
    explain: "A node routes its pods' packets, so forwarding must be on. `sysctl -w` lasts only until a reboot; then the \
        last file of sysctl.d, in name order, that sets the key wins, and ufw's own file after that. Hardening baselines \
        often turn it off again from a late file.\n\
        By hand: put `net.ipv4.ip_forward = 1` into a file that sorts last, and run `sysctl --system`. With IPv6, first \
        set accept_ra = 2 on each link that learns its route from a router, or forwarding drops that route.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    // With IPv4 forwarding off the check fails, even if it cannot be told whether the cluster uses IPv6.
    let is_off = facts::sysctl::current(facts, IP_FORWARD)
        .is_ok_and(|sysctl| sysctl.is_some_and(|sysctl| !is_on(&sysctl.value)));
    let uses_ipv6 = if is_off { wanted.ipv6.clone().unchecked() } else { *wanted.ipv6 };
    // kubeadm's preflight goes by the cluster's family too.
    let ranges = wanted.ranges.clone().unchecked();
    let uses_ipv4 = ranges.is_empty() || ranges.iter().any(|range| range.addr().is_ipv4());
    let families =
        uses_ipv4.then_some(("IPv4", IP_FORWARD)).into_iter().chain(uses_ipv6.then_some(("IPv6", IPV6_FORWARD)));
    let (mut now, mut later, mut changes) = (Vec::new(), Vec::new(), Vec::new());
    for (family, key) in families {
        let mut own = Vec::new();
        now.push(match facts::sysctl::current(facts, key) {
            Ok(Some(sysctl)) if is_on(&sysctl.value) => View::pass("").citing([sysctl.evidence]),
            Ok(Some(sysctl)) => {
                own.push(Action::sysctl(key, "1").into());
                View::fail(format!("{family} forwarding is off")).citing([sysctl.evidence])
            }
            Ok(None) if key == IPV6_FORWARD => View::fail("the cluster uses IPv6, which is turned off in this kernel"),
            Ok(None) => View::unknown(Error::absent(format!("/proc/sys has no {key}"))),
            Err(why) => View::unknown(why),
        });
        later.push(View::or_unknown(at_boot(facts, family, key, &mut own)));
        if key == IPV6_FORWARD && !own.is_empty() {
            changes.extend(keep_advertised_routes(facts)?);
        }
        changes.extend(own);
    }
    let now = View::combined(now, "forwarding is on");
    let finding = Finding::new(now, View::combined(later, "forwarding will be on after a reboot"));
    Ok(finding.fix(Fix::new(sysctl::summary(&changes), changes)))
}

fn at_boot(facts: &Facts, family: &str, key: &str, changes: &mut Vec<Change>) -> Known<View> {
    if swap::is_masked(facts, "systemd-sysctl.service")? && facts::sysctl::turns_forwarding_on(facts)?.is_none() {
        return Ok(View::fail(
            "systemd-sysctl.service is masked, so forwarding will be off after a reboot until you unmask it",
        ));
    }
    let winner = facts::sysctl::at_boot(facts, key)?;
    let evidence = match &winner {
        Some(winner) if is_on(&winner.value) => return Ok(View::pass("").citing([winner.evidence.clone()])),
        Some(winner) => winner.evidence.clone(),
        None => Evidence::new("/etc/sysctl.d", format!("no file sets {key}")),
    };
    if key == IP_FORWARD
        && winner.is_none()
        && let Some(service) = facts::sysctl::turns_forwarding_on(facts)?
    {
        return Ok(View::pass("").citing([service]));
    }
    changes.push(sysctl::lasting(key, "1", winner.as_ref()));
    Ok(View::fail(format!("{family} forwarding will be off after a reboot")).citing([evidence]))
}

/// A forwarding kernel ignores routers, and drops the routes that it has from them, unless accept_ra is 2.
fn keep_advertised_routes(facts: &Facts) -> Known<Vec<Change>> {
    let mut changes = Vec::new();
    for link in facts::sysctl::links_with_advertised_routes(facts)? {
        let key = format!("net/ipv6/conf/{link}/accept_ra");
        if facts::sysctl::current(facts, &key)?.is_some_and(|accepts| accepts.value == "1") {
            changes.push(Action::sysctl(&key, "2").into());
            changes.push(sysctl::lasting(&key, "2", facts::sysctl::at_boot(facts, &key)?.as_ref()));
        }
    }
    Ok(changes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OFF: &str = "# hardening\nnet.ipv4.ip_forward=0\n";

    #[test]
    fn only_the_side_that_differs_is_changed() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "80-k8s.conf:1");
        let live = CHECK.on(Fixture::ready().file("/proc/sys/net/ipv4/ip_forward", "0")).is(Status::Fail, "is off");
        assert_eq!(live.finding.fix.unwrap().changes, [Action::sysctl(IP_FORWARD, "1").into()]);
        let lasting = CHECK.on(Fixture::ready().remove("/etc/sysctl.d")).is(Status::Warn, "after a reboot");
        assert_eq!(lasting.actions(), [""; 0]);
        lasting.fixed();
    }

    #[test]
    fn a_late_file_is_outsorted_and_left_alone() {
        let host =
            CHECK.on(Fixture::ready().file("/etc/sysctl.d/99-cis.conf", OFF)).is(Status::Warn, "99-cis.conf:2").fixed();
        assert_eq!(host.text("/etc/sysctl.d/99-cis.conf"), OFF);
    }

    #[test]
    fn an_alias_is_beaten_under_its_own_name_where_the_key_would_be_a_repeat() {
        let host = Fixture::ready().file("/etc/sysctl.d/85-cis.conf", "net.ipv4.conf.all.forwarding = 0\n");
        let host = CHECK.on(host).is(Status::Warn, "85-cis.conf:1").fixed();
        assert!(host.text("/etc/sysctl.d/90-nodeready.conf").contains("net.ipv4.conf.all.forwarding"));
    }

    #[test]
    fn files_that_no_drop_in_beats_are_edited() {
        let linked =
            Fixture::ready().file("/etc/sysctl.conf", OFF).link("/etc/sysctl.d/99-sysctl.conf", "../sysctl.conf");
        assert_eq!(CHECK.on(linked).fixed().text("/etc/sysctl.conf"), OFF.replace("=0", "=1"));
        let ufw = Fixture::ready()
            .service("ufw", "")
            .file("/etc/ufw/ufw.conf", "ENABLED=yes")
            .file("/etc/default/ufw", "IPT_SYSCTL=/etc/ufw/sysctl.conf")
            .file("/etc/ufw/sysctl.conf", "net/ipv4/ip_forward=0\n");
        let fixed = CHECK.on(ufw).is(Status::Warn, "ufw").fixed();
        assert_eq!(fixed.text("/etc/ufw/sysctl.conf"), "net/ipv4/ip_forward=1\n");
    }

    #[test]
    fn a_masked_sysctl_service_reads_no_file() {
        let masked = Fixture::ready().link("/etc/systemd/system/systemd-sysctl.service", "/dev/null");
        CHECK.on(masked).is(Status::Warn, "masked").has_no_fix();
    }

    #[test]
    fn docker_turns_it_on_by_itself() {
        CHECK.on(Fixture::ready().remove("/etc/sysctl.d").service("docker", "")).is(Status::Pass, "Docker");
    }

    #[test]
    fn ipv6_keeps_its_advertised_route() {
        let host = Fixture::ready()
            .file("/proc/sys/net/ipv6/conf/all/forwarding", "0")
            .file("/proc/sys/net/ipv6/conf/eth0.7/accept_ra", "1")
            .file("/proc/net/ipv6_route", "0 00 0 00 fe80 00000400 00000001 00000000 00450003 eth0.7\n");
        let trial = CHECK.with(host, "ipv6 = true").is(Status::Fail, "IPv6");
        let expected = ["set net/ipv6/conf/eth0.7/accept_ra to 2", "set net.ipv6.conf.all.forwarding to 1"];
        assert_eq!(trial.actions(), expected);
        trial.fixed();
    }

    #[test]
    fn an_image_is_judged_by_its_files() {
        CHECK.on(Fixture::ready().remove("/proc").remove("/etc/sysctl.d")).is(Status::Fail, "no file sets").fixed();
    }
}
