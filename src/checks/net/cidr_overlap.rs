use ipnet::IpNet;

use crate::facts::resolver::{self, RESOLV_CONF};
use crate::facts::routes::{self, Route, is_a_clusters};
use crate::facts::{machine, sysctl};
use crate::findings::prelude::*;
use crate::node::kubelet;
use std::net::IpAddr;

pub const CHECK: Check = Check {
    id: "net.cidr-overlap",
    title: "The pod and service ranges overlap neither each other nor the host's networks",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "Once pods start, the cluster's routes and rules take over its ranges. If the host's own network or its \
        resolver is inside one, the node loses access to it a minute after a join that went well. NetworkManager \
        shares connections on 10.42.0.0/24, and Calico's default, 192.168.0.0/16, holds most small networks.\n\
        The ranges cannot be changed in a running cluster, so move the host's network. Where no cluster is asked, \
        give them as `pod-cidr` and `service-cidr`; an overlap with the service range, or with assumed default \
        ranges, does not fail this check.",
    run: Run::Read(run),
};

fn overlap(one: &IpNet, other: &IpNet) -> bool {
    one.contains(other) || other.contains(one)
}

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if machine::is_image(facts) {
        return Ok(Finding::skip("this is a disk image, and each clone will have its own network"));
    }
    let is_member = kubelet::has_been_admitted(facts)?;
    let status = |breaks: bool| match (*wanted.ranges_are_assumed, wanted.table().pod_range.is_some()) {
        // Few kubeadm clusters on such a network keep the default.
        (true, false) => Status::Unknown,
        (are_assumed, _) => Status::fault(breaks && !are_assumed),
    };
    let all = routes::all(facts)?;
    let near = all.iter().filter(|route| wanted.ranges.iter().any(|range| overlap(range, &route.to)));
    // A member's routes through a gateway may be the CNI's, to the pods of other nodes.
    let routes: Vec<_> = near
        .filter(|route| route.to.prefix_len() > 0 && !is_a_clusters(&route.link) && !(is_member && route.has_gateway))
        .collect();
    let files = [kubelet::pods_resolv_conf(facts).value, RESOLV_CONF.to_owned()];
    let resolvers: Vec<_> =
        files.iter().filter_map(|file| resolver::read(facts, file).ok()?).flat_map(|found| found.servers).collect();
    let mut views = Vec::new();
    for (at, range) in wanted.ranges.iter().enumerate() {
        // Of the service range, only the addresses that Services get are taken.
        let is_routed = wanted.pod_ranges.contains(range);
        for other in wanted.ranges[..at].iter().filter(|other| overlap(range, other)) {
            views.push(View::new(status(true), format!("the cluster's ranges {other} and {range} overlap")));
        }
        // A wider route through a gateway just loses to the cluster's own.
        let clashes = |route: &&&Route| range.contains(&route.to) || !route.has_gateway && route.to.contains(range);
        for route in routes.iter().filter(clashes) {
            let status = status(is_routed && range.contains(&route.to) && !is_member);
            let summary = format!("the cluster's range {range} overlaps {} on {}", route.to, route.link);
            views.push(View::new(status, summary).citing([route.evidence()]));
        }
        // A member may use the cluster's own DNS on purpose.
        for (address, line) in resolvers.iter().filter(|(address, _)| !is_member && range.contains(address)) {
            let summary = format!("the resolver {address} is inside the cluster's range {range}");
            views.push(View::new(status(is_routed), summary).citing([line.clone()]));
        }
    }
    // Whatever the Service range is, it holds the cluster's DNS. A node's own cache has a link-local address.
    let dns = kubelet::setting(facts, "cluster-dns", "clusterDNS").filter(|_| is_member && *wanted.ranges_are_assumed);
    let dns =
        dns.iter().flat_map(|list| list.value.split(['[', ']', '"', ','])).filter_map(|one| one.parse::<IpAddr>().ok());
    for address in dns.filter(|address| wanted.ranges.iter().any(|range| range.contains(address))) {
        for route in routes
            .iter()
            .filter(|route| route.to.contains(&address) && route.to.prefix_len() < route.to.max_prefix_len())
        {
            let summary = format!(
                "the Service range overlaps {} on {}, which holds the cluster's DNS, {address}",
                route.to, route.link
            );
            views.push(View::warn(summary).citing([route.evidence()]));
        }
    }
    if *wanted.ipv6
        && sysctl::current(facts, "net.ipv6.conf.all.disable_ipv6")?.is_none_or(|switch| switch.value != "0")
    {
        let view = View::fail("the cluster uses IPv6, which is turned off on this host");
        return Ok(Finding::from(view)
            .advise("remove net.ipv6.conf.all.disable_ipv6, or ipv6.disable from the kernel's arguments"));
    }
    let view = View::combined(views, format!("nothing overlaps {}", and_list(&*wanted.ranges)));
    let advice = match *wanted.ranges_are_assumed {
        true => "if the cluster has other ranges, set pod-cidr and service-cidr; otherwise ",
        false => "",
    };
    Ok(Finding::from(view).advise(format!("{advice}move the host's network out of the range")))
}

#[test]
fn networks_and_resolvers_count_and_the_clusters_own_links_do_not() {
    let (host, ranges) = (|| Fixture::ready().networked(), "pod-cidr = '10.244.0.0/16'");
    let with = |route: &str| host().append(ROUTES, &format!("{route} 0 0 0\n"));
    CHECK.with(host(), "pod-cidr = '10.0.0.0/16'").is(Status::Fail, "overlaps 10.0.0.0/24 on eth0");
    let nested = "pod-cidr = '10.8.0.0/14'\nservice-cidr = '10.9.0.0/16'";
    CHECK.with(host(), nested).is(Status::Fail, "ranges 10.8.0.0/14 and");
    CHECK.with(with("cni0 0000F40A 00000000 0001 0 0 0 00FFFFFF"), ranges).is(Status::Pass, "");
    CHECK.with(with("eth0 0000000A 0100000A 0003 0 0 0 000000FF"), ranges).is(Status::Pass, "");
    CHECK.on(host().file(RESOLV_CONF, "nameserver 10.100.0.2\n")).is(Status::Unknown, "set pod-cidr");
    CHECK.with(host(), "service-cidr = '10.0.0.0/12'").is(Status::Warn, "overlaps");
    CHECK.with(host(), "pod-cidr = 'fd00::/56'").is(Status::Fail, "IPv6");
    CHECK.on(Fixture::ready()).is(Status::Unknown, "/proc/net/route");
}
