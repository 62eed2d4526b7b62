mod firewalld;
mod opening;
mod rules;
mod ufw;

use ipnet::IpNet;

use crate::facts::firewall::Openings;
use crate::facts::{routes, services};
use crate::findings::prelude::*;
use crate::node::flows;
use crate::node::ports;
use crate::settings::Port;

pub const CHECK: Check = Check {
    id: "iptables.firewall",
    title: "The host's firewall passes the node's and the pods' traffic: in, out and forwarded",
    scope: Scope::EVERY_NODE,
    worst: Status::Fail,
    needs: &[],
    explain: "A join uses only outgoing connections, so a firewall seldom stops it. The problem shows later: `kubectl \
        logs` times out on port 10250, and pods reach only their own node, since the overlay's UDP port is closed. \
        Some cloud images end INPUT and FORWARD with REJECT, which comes before the rules that the CNI appends. \
        Guides say to turn the firewall off. The fix opens just what the node needs, and never turns the firewall \
        off.\n\
        By hand: `firewall-cmd --permanent --add-port=10250/tcp`, `firewall-cmd --permanent --zone=trusted \
        --add-source=POD-RANGE`; or `ufw allow 10250/tcp`, `ufw allow from POD-RANGE`. Open NodePorts yourself if you \
        need them.",
    run: Run::Read(run),
};

/// What has to come in.
#[derive(Clone, Default)]
struct Traffic {
    /// Each with whether pods break without it.
    ports: Vec<(Port, bool)>,
    ranges: Vec<IpNet>,
}

impl Traffic {
    fn not_let_in_by(&self, openings: &Openings, facts: &Facts) -> Self {
        // The other nodes are taken to be on our own network.
        let own = routes::addresses(facts).unwrap_or_default();
        let trusts_nodes = own.iter().any(|address| {
            openings.has_source(&(*address).into()) && !self.ranges.iter().any(|range| range.contains(address))
        });
        Self {
            ports: self.ports.iter().copied().filter(|(port, _)| !trusts_nodes && !openings.has_port(*port)).collect(),
            ranges: self.ranges.iter().copied().filter(|range| !openings.has_source(range)).collect(),
        }
    }

    fn is_empty(&self) -> bool {
        self.ports.is_empty() && self.ranges.is_empty()
    }

    fn words(&self) -> String {
        and_list(self.ports.iter().map(|(port, _)| port.to_string()).chain(self.ranges.iter().map(IpNet::to_string)))
    }

    /// The view of a firewall that keeps this out.
    fn view(&self, firewall: &str, evidence: Evidence) -> View {
        let status = Status::fault(self.ports.iter().any(|(_, is_vital)| *is_vital));
        let view = match self.is_empty() {
            true => View::pass(format!("{firewall} lets the node's traffic in")),
            false => View::new(status, format!("{firewall} does not let in {}", self.words())),
        };
        view.citing([evidence])
    }
}

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let finding = judge(facts, wanted)?;
    let hazard = Some("it opens the firewall for that traffic from any source");
    Ok(Finding { fix: finding.fix.map(|fix| fix.risking(Risk::Destructive, hazard)), ..finding })
}

fn judge(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    // While the server is cut off, the cluster cannot say what else the node needs.
    let to_the_server = flows::to_the_api_server(facts);
    if let Some(finding) = (!to_the_server.is_empty()).then(|| rules::judge(facts, &to_the_server)).transpose()?
        && finding.status() == Status::Fail
    {
        return Ok(finding);
    }
    let ports = ports::ports(facts, wanted).into_iter().filter(|need| need.is_public);
    // A default range for Services says nothing of the pods', and guessing would open too much.
    let is_a_guess = *wanted.ranges_are_assumed && wanted.table().pod_range.is_none();
    let ranges = if is_a_guess { Vec::new() } else { wanted.ranges.to_vec() };
    let needed = Traffic { ports: ports.map(|need| (need.port, need.is_vital)).collect(), ranges };
    let plain = rules::judge(facts, &[to_the_server, flows::of_the_node(facts, wanted)].concat())?;
    let managed = [firewalld::judge(facts, &needed)?, ufw::judge(facts, &needed)?].into_iter().flatten();
    // A manager's own fix lasts, so it goes first.
    Ok(managed
        .fold(plain, |worst, own| if own.status().is_fault() || own.status() >= worst.status() { own } else { worst }))
}

/// Whether a service runs; where that cannot be asked, whether it starts at boot.
fn is_running(facts: &Facts, service: &str) -> Known<bool> {
    if services::init(facts) == Init::Other || services::definition(facts, service)?.is_none() {
        return Ok(false);
    }
    Ok(services::activity(facts, service)
        .map_or(services::starts_at_boot(facts, service)?.is_some(), |activity| activity.running))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn k3s() -> Fixture {
        Fixture::ready_for_k3s().networked()
    }

    fn firewalld(public: &str) -> Fixture {
        (k3s().service("firewalld", ""))
            .file("/usr/lib/firewalld/zones/public.xml", &format!("<zone>\n{public}</zone>\n"))
            .file("/usr/lib/firewalld/zones/trusted.xml", "<zone target='ACCEPT'>\n</zone>\n")
    }

    #[test]
    fn firewalld_is_opened_in_a_copy_of_its_zones_and_without_a_reload() {
        CHECK.on(k3s()).is(Status::Pass, "no rule");
        let trial = CHECK.on(firewalld("")).is(Status::Fail, "10250/tcp, 8472/udp, 10.42.0.0/16");
        let fixed = trial.risks(Risk::Destructive).fixed();
        assert!(fixed.text("/etc/firewalld/zones/trusted.xml").contains("<source address=\"10.43.0.0/16\"/>"));
        let running = "public (active)\n  interfaces: eth0\n  ports: 10250/tcp\n  rich rules:\n\trule port port=\"8000-9000\" protocol=\"udp\" accept\n\ntrusted\n  target: ACCEPT\n  sources: 10.42.0.0/16\n";
        let trial =
            CHECK.on(fixed.prints("firewall-cmd --list-all-zones", running)).is(Status::Warn, "let in 10.43.0.0/16");
        assert_eq!(trial.actions(), ["run `firewall-cmd --zone=trusted --add-source=10.43.0.0/16`"]);
        CHECK.on(firewalld("<oops>")).is(Status::Unknown, "public.xml");
    }

    #[test]
    fn trusting_the_nodes_network_opens_the_ports() {
        let zone = "<zone target='ACCEPT'><source address='10.0.0.0/8'/></zone>";
        CHECK.on(firewalld("").file("/etc/firewalld/zones/trusted.xml", zone)).is(Status::Pass, "");
    }

    #[test]
    fn ufw_is_told_each_rule() {
        let ufw = || k3s().service("ufw", "").file("/etc/ufw/ufw.conf", "ENABLED=yes\n");
        let rules = "### tuple ### allow any 8472,10000:11000 0.0.0.0/0 any 0.0.0.0/0 in\n### tuple ### allow any any 0.0.0.0/0 any 10.42.0.0/16 in\n";
        assert_eq!(CHECK.on(ufw().file("/etc/ufw/user.rules", rules)).actions(), ["run `ufw allow from 10.43.0.0/16`"]);
        CHECK.on(ufw().file("/etc/ufw/ufw.conf", "ENABLED=no\n")).is(Status::Pass, "no rule");
    }

    #[test]
    fn nftables_gets_rules_in_each_chain_that_drops() {
        let with = |policy: &str, rule: &str| {
            let chain =
                |hook| format!("chain {hook} {{\ntype filter hook {hook} priority 0; policy {policy};\n{rule}\n}}\n");
            let file = format!("table inet filter {{\n{}{}}}\n", chain("input"), chain("forward"));
            k3s().service("nftables", "").file("/etc/nftables.conf", &file)
        };
        CHECK.on(with("accept", "")).is(Status::Pass, "");
        CHECK.on(with("accept", "counter drop")).is(Status::Fail, "8472/udp");
        let fixed = CHECK.on(with("drop", "tcp dport { 22, 10250 } accept")).is(Status::Fail, "drops 8472/udp").fixed();
        assert_eq!(fixed.text("/etc/nftables.conf").matches("ip saddr 10.42.0.0/16 accept").count(), 1);
        CHECK.on(with("drop", "ether saddr 02:00:00:00:00:01 accept")).is(Status::Unknown, "cannot evaluate");
    }

    #[test]
    fn a_chain_on_one_line_is_not_edited_and_one_for_another_family_does_not_count() {
        let with = |family: &str| {
            let file =
                format!("table {family} t {{\nchain c {{ type filter hook input priority 0; policy drop; }}\n}}\n");
            k3s().service("nftables", "").file("/etc/nftables.conf", &file)
        };
        CHECK.on(with("ip")).is(Status::Fail, "8472/udp").has_no_fix();
        CHECK.on(with("ip6")).is(Status::Pass, "");
    }

    const CLOUD_RULES: &str = "*filter\n:INPUT ACCEPT [0:0]\n:FORWARD DROP [0:0]\n-A INPUT -i lo -j ACCEPT\n\
        -A INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT\n-A INPUT -j REJECT\n-A FORWARD -j REJECT\nCOMMIT\n";

    #[test]
    fn saved_iptables_rules_count_where_a_service_restores_them() {
        let saved = |rules: &str| k3s().file("/etc/iptables/rules.v4", rules);
        CHECK.on(saved(CLOUD_RULES)).is(Status::Pass, "");
        let restored = |rules: &str| saved(rules).service("netfilter-persistent", "");
        let fixed = CHECK
            .on(restored(&CLOUD_RULES.replace('\n', "\r\n")))
            .is(Status::Fail, "rules.v4:7 -A FORWARD -j REJECT")
            .fixed();
        assert!(fixed.text("/etc/iptables/rules.v4").contains("\n-A INPUT -p udp -m udp --dport 8472 -j ACCEPT\r\n"));
        CHECK.on(restored("*filter\n:FORWARD DROP [0:0]\nCOMMIT\n")).is(Status::Pass, "");
    }

    #[test]
    fn a_list_of_banned_addresses_still_comes_first() {
        let start =
            "*filter\n:INPUT DROP [0:0]\n:LOGDROP - [0:0]\n:OWN - [0:0]\n-A LOGDROP -j LOG\n-A LOGDROP -j DROP\n";
        for (chain, end) in [
            ("INPUT", ""),
            ("INPUT", "-A INPUT -j LOGDROP\n"),
            ("INPUT", "-A INPUT -j RETURN\n"),
            ("OWN", "-A OWN -j LOGDROP\n-A INPUT -j OWN\n"),
        ] {
            let ban = format!("-A {chain} -s 203.0.113.0/24 -j LOGDROP\n");
            let host = k3s()
                .service("netfilter-persistent", "")
                .file("/etc/iptables/rules.v4", &format!("{start}{ban}{end}COMMIT\n"));
            let fixed = CHECK.on(host).is(Status::Fail, "8472/udp").fixed().text("/etc/iptables/rules.v4");
            assert!(fixed.starts_with(&format!("{start}{ban}-A {chain} -p tcp")), "{fixed}");
        }
    }

    #[test]
    fn a_running_rule_that_cuts_the_server_off_is_cited_and_passed() {
        let saved =
            "*filter\n:OUTPUT ACCEPT [0:0]\n-A OUTPUT -d 10.0.0.1/32 -m comment --comment private -j DROP\nCOMMIT\n";
        let host = k3s().append("/proc/modules", "nf_tables 1 1 - Live 0x0\n").prints("iptables-nft-save", saved);
        let trial = CHECK.with(host, "server = '10.0.0.1:6443'").is(Status::Fail, "to the API server (10.0.0.1:6443)");
        let trial = trial.is(Status::Fail, "-A OUTPUT -d 10.0.0.1/32 -m comment --comment hidden -j DROP");
        assert_eq!(
            trial.actions(),
            ["run `iptables-nft -w -t filter -I OUTPUT 1 -d 10.0.0.1/32 -p tcp -m tcp --dport 6443 -j ACCEPT`"]
        );
    }
}
