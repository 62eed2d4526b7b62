//! What is left over on a member, and keeps new pods from getting a network.

use ipnet::IpNet;

use crate::facts::routes;
use crate::findings::prelude::*;
use crate::node::cni::{self, Network};
use crate::node::kubelet;
use crate::plan::Task;

pub(super) fn judge(facts: &Facts) -> Known<Finding> {
    let networks = cni::networks(facts, &cni::folder(facts))?;
    let Some(first) = networks.first().filter(|_| facts.is_booted()) else {
        return Ok(Finding::skip("no CNI is configured"));
    };
    let mut faults = Vec::from_iter(dead_cni(facts, &networks));
    faults.extend(stale_addresses(facts, first)?);
    for subnet in &first.subnets {
        faults.extend(leaked_leases(facts, *subnet)?);
    }
    let (views, fixes): (Vec<_>, Vec<_>) = faults.into_iter().unzip();
    let finding = Finding::from(View::combined(views, "nothing is left over in the pods' network"));
    Ok(finding.fix(fixes.into_iter().fold(Fix::new("", []), Fix::and)))
}

/// With no other config, the agent is more likely on its way than gone.
fn dead_cni(facts: &Facts, networks: &[Network]) -> Option<(View, Fix)> {
    let [first, rest @ ..] = networks else { return None };
    let other = rest.iter().find(|other| other.plugins[0] != first.plugins[0] && other.plugins[0] != "loopback")?;
    let (sign, file) = (cni::missing_agent(facts, first)?, &first.evidence.path);
    let summary = format!("{file} sorts first, so pods use {}, which does not run here", first.plugins[0]);
    let view = View::fail(summary).citing([
        first.evidence.clone(),
        Evidence::new(sign, "does not exist"),
        other.evidence.clone(),
    ]);
    let fix = Fix::new(format!("remove {file}"), [Change::Remove { path: file.clone() }]);
    Some((view, fix.risking(Risk::Destructive, Some("new pods then use the other CNI"))))
}

/// The bridge plugin stops at the first IPv4 address that is not its gateway (ensureAddr in its bridge.go).
fn stale_addresses(facts: &Facts, network: &Network) -> Known<Option<(View, Fix)>> {
    let subnet = network.subnets.iter().find(|subnet| subnet.addr().is_ipv4());
    let Some((bridge, subnet)) = network.bridge.as_ref().zip(subnet) else { return Ok(None) };
    let (own, all) = (routes::addresses(facts)?, routes::all(facts)?);
    let on_bridge = all.iter().filter(|route| route.link == *bridge && !route.has_gateway && route.to.addr().is_ipv4());
    let address = |route: &routes::Route| {
        // A narrower route on another link has the addresses that lie within both.
        let is_elsewhere = |address| {
            all.iter().any(|other| {
                other.link != *bridge
                    && !other.has_gateway
                    && other.to.contains(address)
                    && other.to.prefix_len() > route.to.prefix_len()
            })
        };
        let address = own.iter().find(|address| route.to.contains(*address) && !is_elsewhere(*address))?;
        Some((IpNet::new(*address, route.to.prefix_len()).ok()?, route.evidence()))
    };
    let (right, stale): (Vec<_>, Vec<_>) =
        on_bridge.filter_map(address).partition(|(address, _)| address.trunc() == *subnet);
    let Some(gateway) = subnet.hosts().next().filter(|_| !stale.is_empty()) else { return Ok(None) };
    let summary = format!("{bridge} has the stale address {}, and this node's pods are in {subnet}", stale[0].0);
    let view = View::new(Status::fault(right.is_empty()), summary).citing(stale.iter().map(|(_, route)| route.clone()));
    let task = |verb, address: &str| Task::new(["ip", "address", verb, address, "dev", bridge]);
    let step = |verb, back, address: String| task(verb, &address).undone_by_running(task(back, &address)).into();
    let removals = stale.iter().map(|(address, _)| step("delete", "add", address.to_string()));
    let addition = right.is_empty().then(|| step("add", "delete", format!("{gateway}/{}", subnet.prefix_len())));
    let fix = Fix::new(
        format!("replace the stale address of {bridge} with one in this node's pod CIDR"),
        removals.chain(addition),
    );
    Ok(Some((
        view.citing([network.evidence.clone()]),
        fix.risking(Risk::Destructive, Some("a pod that still has an address of the old range is cut off")),
    )))
}

fn leaked_leases(facts: &Facts, subnet: IpNet) -> Known<Option<(View, Fix)>> {
    let leases = cni::leases(facts, subnet)?;
    // The network's own address, the gateway's and the last one are never given out.
    let room = 2_usize.saturating_pow((subnet.max_prefix_len() - subnet.prefix_len()).into()).saturating_sub(3);
    let (all, leaked) = (
        leases.len(),
        leases.into_iter().filter(|(_, is_leaked)| *is_leaked).map(|(file, _)| file).collect::<Vec<_>>(),
    );
    // A few are normal after a power cut. They matter once they take room that pods may need.
    let Some(first) = leaked.first().filter(|_| {
        ((room.saturating_sub(leaked.len())) as u64) < kubelet::max_pods(facts) && leaked.len() * 4 > room
            || all >= room
    }) else {
        return Ok(None);
    };
    let summary =
        format!("{} of the {room} pod addresses in {subnet} are leased to sandboxes that are gone", leaked.len());
    let view = View::new(Status::fault(all >= room), summary).citing([Evidence::new(first, "is one of those leases")]);
    let fix =
        Fix::new("remove the leaked IPAM leases", leaked.iter().map(|file| Change::Remove { path: file.clone() }));
    Ok(Some((view, fix.risking(Risk::Destructive, Some("it deletes the CNI's state")))))
}

#[cfg(test)]
mod tests {
    use super::super::CHECK;
    use super::*;

    fn member(subnet: &str) -> Fixture {
        let config =
            format!(r#"{{"plugins": [{{"type": "bridge", "ipam": {{"type": "host-local", "subnet": "{subnet}"}}}}]}}"#);
        Cluster::new().joined(Fixture::ready().networked()).file("/etc/cni/net.d/20-a.conflist", &config)
    }

    #[test]
    fn a_bridge_keeps_no_address_of_another_range() {
        let with_bridge = |subnet| {
            let host = member(subnet).append(ROUTES, "cni0\t0001F40A\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\t0\t0\n");
            CHECK.on(host.append("/proc/net/fib_trie", "|-- 10.244.1.1\n/32 host LOCAL\n"))
        };
        with_bridge("10.244.1.0/24").is(Status::Pass, "");
        let actions = with_bridge("10.244.2.0/24").is(Status::Fail, "stale address 10.244.1.1/24").actions();
        assert_eq!(
            actions,
            ["run `ip address delete 10.244.1.1/24 dev cni0`", "run `ip address add 10.244.2.1/24 dev cni0`"]
        );
    }

    #[test]
    fn only_the_leases_of_sandboxes_that_are_gone_are_removed() {
        let lease = |host: Fixture, (last, id): (u8, &str)| {
            host.file(&format!("/var/lib/cni/networks/a/10.244.1.{last}"), &format!("{id}\r\neth0"))
        };
        let with = |subnet| (2..).zip(["a", "b", "c", "d", "e"]).fold(member(subnet).running_a_pod(), lease);
        CHECK.on(with("10.244.1.0/24")).is(Status::Pass, "");
        let fixed = CHECK.on(with("10.244.1.0/29")).is(Status::Fail, "4 of the 5").fixed();
        assert_eq!(fixed.host().list("/var/lib/cni/networks/a").unwrap(), ["10.244.1.2"]);
    }

    #[test]
    fn a_cni_that_sorts_first_needs_its_agent() {
        let host = || {
            member("10.244.1.0/24").file("/etc/cni/net.d/10-flannel.conflist", r#"{"plugins": [{"type": "flannel"}]}"#)
        };
        CHECK.on(host()).is(Status::Fail, "sorts first").fixed();
        CHECK.on(host().file("/run/flannel/subnet.env", "FLANNEL_SUBNET=10.244.1.1/24\n")).is(Status::Pass, "");
        CHECK.on(host().folder("/var/log/pods/kube-flannel_kube-flannel-ds-a_1")).is(Status::Pass, "");
    }
}
