use std::net::IpAddr;

use crate::facts::routes::Route;
use crate::facts::{machine, routes};
use crate::findings::prelude::*;
use crate::fixes;
use crate::node::kubelet;
use crate::settings::Sourced;
use crate::targets::{self, Key};

pub const CHECK: Check = Check {
    id: "net.default-route",
    title: "There is a default route, and the node's address is one of the host's",
    scope: Scope::EVERY_NODE,
    worst: Status::Fail,
    needs: &[],
    explain: "The kubelet, k3s and flannel take the node's address from the interface of the default route, and stop \
        with \"no default routes found\". Even with --node-ip, the host needs some route that covers the Service \
        range, or its packets to a Service never reach kube-proxy's rules. An address that is given has to be on one \
        of the host's interfaces.\n\
        By hand: add a default route; on an air-gapped host, a route to a dummy interface will do.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if machine::is_image(facts) {
        return Ok(Finding::skip("this is a disk image, and each clone will have its own network"));
    }
    let (route, own) = (routes::default(facts)?, routes::addresses(facts)?);
    let given = kubelet::node_addresses(facts);
    if let Some((foreign, source)) =
        given.iter().find(|(address, _)| !address.is_unspecified() && !own.contains(address))
    {
        let view = View::fail(format!("the node's address, {foreign}, is not on any of the host's interfaces"));
        let finding = Finding::from(view.citing([Evidence::new(source.to_string(), "sets this address")]));
        let candidates = uplink_addresses(facts, &own, *foreign)?;
        // An address of another network may be a VPN's that is down.
        let is_on_our_network = routes::all(facts)?
            .iter()
            .any(|route| !route.has_gateway && route.to.prefix_len() > 0 && route.to.contains(foreign));
        let change = |address: &IpAddr| {
            wanted.target.value.set_kubelet_flag(facts, "node-ip", Key::NodeIp, &address.to_string()).ok()
        };
        return Ok(match (&candidates[..], candidates.first().and_then(change)) {
            ([only], Some(changes))
                if is_on_our_network && given.len() == 1 && !source.is_operator() && kubelet::is_member(facts)? =>
            {
                let fix = fixes::kubelet::with_start(facts, &format!("make {only} the node's address"), changes);
                finding.fix(fix.risking(
                    Risk::Destructive,
                    Some("the old address may be missing only temporarily, and the cluster knows the node by it"),
                ))
            }
            _ => finding.advise(format!(
                "bring up the interface that has that address, or set the node IP to one of the host's addresses: {}",
                and_list(if candidates.is_empty() { own } else { candidates })
            )),
        });
    }
    if let Some(Sourced { value: link, source }) = wanted.target.value.setting(facts, Key::PodNetworkLink)
        && !link.is_empty()
        && !routes::links(facts)?.contains(&link)
    {
        let view = View::fail(format!("flannel is configured to use the interface {link}, which does not exist"));
        let advice = format!("name one of the host's interfaces: {}", and_list(routes::uplinks(facts)?));
        return Ok(
            Finding::from(view.citing([Evidence::new(source.to_string(), "names this interface")])).advise(advice)
        );
    }
    if given.is_empty()
        && let Some(finding) = route.as_ref().and_then(|route| behind_the_hypervisors_nat(facts, route, &own))
    {
        return Ok(finding);
    }
    let state = |route: &Route| facts.value(&format!("/sys/class/net/{}/operstate", route.link));
    let view = match route {
        Some(route) if given.is_empty() && state(&route).is_some_and(|state| state.ends_with("down")) => {
            let view = View::fail(format!("the default route is on {}, which is down", route.link));
            return Ok(
                Finding::from(view.citing([route.evidence()])).advise("bring that interface up, or move the route")
            );
        }
        _ if own.is_empty() => View::fail("the host has only loopback and link-local addresses"),
        Some(route) => View::pass(format!("the default route is on {}", route.link)).citing([route.evidence()]),
        None => View::new(Status::fault(given.is_empty()), "the host has no default route")
            .citing([Evidence::new("/proc/net/route", "has no default route")]),
    };
    Ok(Finding::from(view).advise("add a default route; without a router, a route to a dummy interface will do"))
}

/// The addresses, in the family of `like`, on the links that are no cluster's and not Docker's.
fn uplink_addresses(facts: &Facts, own: &[IpAddr], like: IpAddr) -> Known<Vec<IpAddr>> {
    let (uplinks, all) = (routes::uplinks(facts)?, routes::all(facts)?);
    let is_on_one = |address: &IpAddr| {
        all.iter().any(|route| !route.has_gateway && route.to.contains(address) && uplinks.contains(&route.link))
    };
    Ok(own.iter().copied().filter(|address| address.is_ipv4() == like.is_ipv4() && is_on_one(address)).collect())
}

/// VirtualBox and QEMU give every guest this address. With no second link, there is no second node either.
fn behind_the_hypervisors_nat(facts: &Facts, default: &Route, own: &[IpAddr]) -> Option<Finding> {
    let shared = IpAddr::from([10, 0, 2, 15]);
    let is_the_default = routes::all(facts)
        .ok()?
        .iter()
        .any(|route| route.link == default.link && !route.has_gateway && route.to.contains(&shared));
    let is_told = targets::value(facts, Key::PodNetworkLink).is_some();
    let is_a_guest = facts
        .value("/sys/class/dmi/id/sys_vendor")
        .is_some_and(|vendor| ["innotek GmbH", "QEMU"].contains(&vendor.as_str()));
    let other = uplink_addresses(facts, own, shared).ok()?.into_iter().find(|address| *address != shared)?;
    (own.contains(&shared) && is_the_default && is_a_guest && !is_told).then(|| {
        let view = View::warn(format!(
            "the node would take {shared}, the address that the hypervisor's NAT gives every guest"
        ));
        Finding::from(view.citing([default.evidence()]))
            .advise(format!("pass --node-ip {other}, and configure the CNI to use that address's interface too"))
    })
}

#[test]
fn a_route_or_an_address_of_the_hosts_own() {
    let host = || Fixture::ready().networked();
    let unrouted = || host().drop_lines(ROUTES, "0100000A");
    CHECK.on(host()).is(Status::Pass, "on eth0");
    CHECK.on(unrouted()).is(Status::Fail, "no default route");
    CHECK.with(unrouted(), "node-ip = '10.0.0.2'").is(Status::Warn, "no default route");
    CHECK.with(host(), "node-ip = '10.0.0.3'").is(Status::Fail, "host's addresses: 10.0.0.2");
    let zeros = "0".repeat(32);
    let ipv6_default = format!("{zeros} 00 {zeros} 00 {zeros} 400 1 0 3 eth1\n");
    CHECK.on(unrouted().file("/proc/net/ipv6_route", &ipv6_default)).is(Status::Pass, "eth1");
    CHECK.on(Fixture::ready()).is(Status::Unknown, "/proc/net/route");
}
