use std::net::IpAddr;

use crate::facts::machine;
use crate::findings::prelude::*;
use crate::node::{cluster, kubelet, proxies};
use crate::targets::k3s::{config, discovery};

pub const CHECK: Check = Check {
    id: "net.nat",
    title: "Behind NAT, the node has an external address and a flannel backend that works through NAT",
    scope: Scope { targets: |target| target.name == "k3s", ..Scope::PODS },
    worst: Status::Fail,
    needs: &["cluster.reachable", "cluster.ca", "cluster.token"],
    explain: "An agent behind NAT joins and turns Ready, since it opens the connection to the server itself. But the \
        other nodes send its pods' traffic to its private address, where nothing arrives, so DNS and every Service \
        time out from its pods. A host counts as behind NAT when it reaches each server from a private address, and \
        each server has a public one.\n\
        The agent needs `node-external-ip`, and the servers need `flannel-external-ip` with `flannel-backend: \
        wireguard-native`, since VXLAN is unencrypted and needs a forwarded port. A VPN between the nodes also works.",
    run: Run::Read(run),
};

/// Private, link-local, or the range of carrier-grade NAT and mesh VPNs.
fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            let is_carrier_grade = v4.octets()[0] == 100 && v4.octets()[1] & 0xc0 == 64;
            v4.is_private() || v4.is_link_local() || v4.is_loopback() || is_carrier_grade
        }
        IpAddr::V6(v6) => v6.is_unique_local() || v6.is_unicast_link_local() || v6.is_loopback(),
    }
}

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if machine::is_image(facts) {
        return Ok(Finding::skip("this is an image, and each clone will have its own address"));
    }
    let (Some(server), Some(flannel)) = (cluster::server(facts)?, &*wanted.flannel) else {
        return Ok(Finding::skip("there is no server to ask, or k3s's flannel is off"));
    };
    // The given address may be a public load balancer in front of servers on our own network.
    let mut servers = discovery::servers(facts);
    if servers.is_empty() {
        servers.push(server.trim_start_matches("https://").to_owned());
    }
    let routes = servers.iter().map(|server| proxies::route_to(facts, server)).collect::<Known<Vec<_>>>()?;
    let uses_a_vpn =
        ["vpn-auth", "vpn-auth-file", "flannel-iface"].iter().any(|key| config::value(facts, key).is_some());
    let is_behind_nat = routes.iter().all(|(ours, theirs)| is_private(*ours) && !is_private(*theirs));
    let Some((ours, theirs)) = routes.first().filter(|_| is_behind_nat && !uses_a_vpn) else {
        return Ok(View::pass("no NAT was detected between this host and the servers").into());
    };
    let evidence = Evidence::new("the route to the server", format!("goes from {ours} to {theirs}"));
    let (given, is_member) = (facts.settings.node_external_ip.as_deref(), kubelet::is_member(facts)?);
    let (mut views, mut advice, mut changes) = (Vec::new(), Vec::new(), Vec::new());
    // A join writes the address itself.
    if config::value(facts, "node-external-ip").is_none() && (is_member || given.is_none()) {
        views.push(View::warn("the host is behind NAT, and the other nodes do not know its external address"));
        changes.extend(given.map(|address| config::set(facts, "nat", "node-external-ip", address)));
        advice.extend(given.is_none().then_some("pass --node-external-ip"));
    }
    let (backend, uses_external_ip) = (&flannel.value.backend, flannel.value.uses_external_ip);
    if cluster::config(facts).is_ok() && (backend != "wireguard-native" || !uses_external_ip) {
        let how = if uses_external_ip { "" } else { " to private addresses" };
        let summary = format!("the cluster's {backend} traffic{how} will not cross the NAT");
        views.push(View::new(Status::fault(backend == "host-gw"), summary));
        advice.push("give the servers `flannel-backend: wireguard-native` and `flannel-external-ip: true`");
    }
    let finding = Finding::from(View::combined(views, "the host is behind NAT, and set up for it").citing([evidence]));
    let fix = Fix::new("set node-external-ip, which takes effect when k3s next starts", changes);
    Ok(Finding { advice: (!advice.is_empty()).then(|| advice.join(", and ")), ..finding }.fix(fix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::RouteTo;

    fn routed(ours: &str, theirs: &str) -> Fixture {
        let route = RouteTo { destination: "api.example:6443".into() };
        Fixture::ready_for_k3s().answer(&route, (ours.parse().unwrap(), theirs.parse().unwrap()))
    }

    #[test]
    fn only_private_to_public_is_nat() {
        let server = "server = 'api.example'\n";
        CHECK.with(routed("192.168.1.5", "10.0.0.1"), server).is(Status::Pass, "no NAT");
        CHECK.with(routed("100.64.0.5", "100.100.0.1"), server).is(Status::Pass, "no NAT");
        CHECK.with(routed("192.168.1.5", "203.0.113.1"), server).is(Status::Warn, "--node-external-ip").has_no_fix();
        let with_address = format!("{server}node-external-ip = '198.51.100.2'");
        CHECK.with(routed("192.168.1.5", "203.0.113.1"), &with_address).is(Status::Pass, "set up for it");
        CHECK.with(Fixture::ready_for_k3s(), server).is(Status::Unknown, "running host");
    }

    #[test]
    fn the_servers_backend_has_to_cross_it() {
        let cluster = Cluster::new();
        let settings = cluster.k3s_settings() + "node-external-ip = '198.51.100.2'";
        let with = |config| CHECK.with(cluster.serving_k3s(routed("192.168.1.5", "203.0.113.1"), config), &settings);
        with(serde_json::json!({"FlannelBackend": "vxlan"})).is(Status::Warn, "wireguard-native");
        with(serde_json::json!({"FlannelBackend": "wireguard-native", "FlannelExternalIP": true}))
            .is(Status::Pass, "set up for it");
    }
}
