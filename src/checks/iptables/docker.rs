use crate::facts::iptables::{self, Backend};
use crate::facts::sysctl::{self, IP_FORWARD};
use crate::facts::{containers, programs, services};
use crate::findings::prelude::*;

/// The chains by which CNIs accept their pods' traffic, whatever the policy.
const ACCEPTING: &[&str] = &["FLANNEL-FWD", "cali-FORWARD", "CILIUM_FORWARD", "KUBE-ROUTER-FORWARD"];

pub const CHECK: Check = Check {
    id: "iptables.docker",
    title: "A Docker on the same host does not drop pods' forwarded traffic",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &[],
    explain: "When Docker has to turn forwarding on itself, it also sets the policy of the FORWARD chain to DROP. Traffic \
        between pods of different nodes then passes only if the CNI accepts it by a rule of its own, in the same backend. \
        The common CNIs do, so this only warns.\n\
        By hand: set net.ipv4.ip_forward = 1 in /etc/sysctl.d, or \"ip-forward-no-drop\": true in /etc/docker/daemon.json \
        (Docker 28). Until the next boot, `iptables -P FORWARD ACCEPT`.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    if programs::find(facts, "dockerd").is_none() {
        return Ok(Finding::skip("Docker is not installed"));
    }
    let in_backend = |backend| {
        let rules = iptables::rules(facts, "iptables", backend)?;
        let saved = rules.listing()?;
        let drops = saved.contains(":FORWARD DROP") && saved.contains(":DOCKER");
        if !drops || ACCEPTING.iter().any(|chain| saved.contains(chain)) {
            return Ok(View::pass(""));
        }
        let evidence = Evidence::new(rules.evidence.path, ":FORWARD DROP");
        Ok(View::warn("Docker has set the FORWARD chain's policy to DROP").citing([evidence]))
    };
    let views = [Backend::Nft, Backend::Legacy].map(|backend| View::or_unknown(in_backend(backend)));
    let now = View::combined(views.into(), "Docker drops no pod traffic");
    let opt_outs = [("iptables", false), ("ip-forward", false), ("ip-forward-no-drop", true)];
    let declines = opt_outs.iter().any(|(key, value)| containers::docker_setting(facts, key) == *value);
    let link = services::starts_at_boot(facts, "docker")?;
    let forwards_already = sysctl::at_boot(facts, IP_FORWARD)?.is_some_and(|set| set.value == "1");
    let later = match link.filter(|_| !forwards_already && !declines) {
        Some(link) => View::warn("Docker will set the FORWARD chain's policy to DROP when it starts").citing([link]),
        None => View::pass("Docker will leave the FORWARD chain alone"),
    };
    Ok(Finding::new(now, later)
        .advise("set net.ipv4.ip_forward = 1 in /etc/sysctl.d; until the next boot, run `iptables -P FORWARD ACCEPT`"))
}

#[test]
fn docker_drops_only_if_it_turns_forwarding_on() {
    let docker = || Fixture::ready().program("/usr/bin/dockerd").service("docker", "");
    let with =
        |saved: &str| docker().file("/proc/net/ip_tables_names", "filter\n").prints("iptables-legacy-save", saved);
    CHECK.on(Fixture::ready()).is(Status::Skip, "not installed");
    CHECK.on(docker().remove("/etc/sysctl.d")).is(Status::Warn, "when it starts");
    let opted_out = docker().remove("/etc/sysctl.d").file("/etc/docker/daemon.json", r#"{"iptables": false}"#);
    CHECK.on(opted_out).is(Status::Pass, "");
    CHECK.on(with(":FORWARD DROP [0:0]\n:DOCKER - [0:0]\n")).is(Status::Warn, "has set");
    CHECK.on(with(":FORWARD DROP [0:0]\n:DOCKER - [0:0]\n:FLANNEL-FWD - [0:0]\n")).is(Status::Pass, "");
    CHECK.on(docker().link("/etc/sysctl.d/a.conf", "a.conf")).is(Status::Unknown, "links");
}
