//! The host's links, addresses and routes, from /proc and /sys.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use crate::facts::files::Line;
use crate::facts::system::programs;
use crate::facts::{Facts, OF_FILES};
use crate::formats::proc_net::{ROUTES, ipv6, local_addresses, route};
use crate::host::Ipv4Addresses;
use crate::values::{Evidence, Known, path, text};

pub use crate::formats::proc_net::Route;

/// The links that CNIs and kube-proxy make once for a node.
pub const CLUSTER_LINKS: &[&str] = &[
    "cni0",
    "flannel.*",
    "flannel-*",
    "vxlan.calico",
    "vxlan-v6.calico",
    "wireguard.cali",
    "wg-v6.cali",
    "cilium_*",
    "kube-ipvs0",
    "kube-bridge",
    "kube-dummy-if",
    "nodelocaldns",
    "weave",
    "antrea-gw0",
];
/// The links that they make for each pod. tunl0 comes with its module, and cannot be removed.
pub const POD_LINKS: &[&str] = &["veth*", "cali*", "lxc*", "tunl0"];

pub fn is_a_clusters(link: &str) -> bool {
    CLUSTER_LINKS.iter().chain(POD_LINKS).any(|pattern| path::matches(pattern, link))
}

pub fn all(facts: &Facts) -> Known<Arc<Vec<Route>>> {
    facts.remember(&format!("{OF_FILES}routes"), || {
        let tables = [facts.kernel_file(ROUTES[0])?, facts.host.text(ROUTES[1])?.unwrap_or_default()];
        let lines = tables.iter().flat_map(|table| text::numbered(table));
        Ok(Arc::new(lines.filter_map(|(number, line)| route(number, line)).collect()))
    })
}

/// The default route with the lowest metric, IPv4 before IPv6.
pub fn default(facts: &Facts) -> Known<Option<Route>> {
    let all = all(facts)?;
    let defaults = all.iter().filter(|route| route.to.prefix_len() == 0);
    Ok(defaults.min_by_key(|route| (route.to.addr().is_ipv6(), route.metric)).cloned())
}

/// The links with an IPv4 route that are neither a cluster's nor Docker's.
pub fn uplinks(facts: &Facts) -> Known<Vec<String>> {
    let all = all(facts)?;
    let links: BTreeSet<_> = all.iter().filter(|route| route.to.addr().is_ipv4()).map(|route| &route.link).collect();
    Ok(links.into_iter().filter(|link| !is_a_clusters(link) && !link.starts_with("docker")).cloned().collect())
}

/// The host's addresses, without loopback and link-local ones.
pub fn addresses(facts: &Facts) -> Known<Vec<IpAddr>> {
    facts.remember(&format!("{OF_FILES}addresses"), || read_addresses(facts))
}

fn read_addresses(facts: &Facts) -> Known<Vec<IpAddr>> {
    let mut addresses = facts.host.recorded_or("the IPv4 addresses", || match facts.host.is_this_machine() {
        true => facts.host.ask(&Ipv4Addresses {}),
        false => Ok(local_addresses(&facts.kernel_file("/proc/net/fib_trie")?).collect()),
    })?;
    addresses.retain(|address| !address.is_loopback());
    let global = |line: &Line| match line.text.split_whitespace().collect::<Vec<_>>()[..] {
        [address, _, _, "00", ..] => ipv6(address),
        _ => None,
    };
    addresses.extend(facts.lines("/proc/net/if_inet6")?.iter().filter_map(global));
    addresses.sort();
    addresses.dedup();
    Ok(addresses)
}

pub fn links(facts: &Facts) -> Known<Vec<String>> {
    facts.require_a_kernel()?;
    facts.host.list("/sys/class/net")
}

pub fn mtu(facts: &Facts, link: &str) -> Option<(u32, Evidence)> {
    let file = format!("/sys/class/net/{link}/mtu");
    let mtu: u32 = facts.value(&file)?.parse().ok()?;
    Some((mtu, Evidence::new(file, mtu.to_string())))
}

pub fn link_driver(facts: &Facts, link: &str) -> Option<String> {
    facts.link_name(&format!("/sys/class/net/{link}/device/driver"))
}

/// ethtool's line for one of a link's features, such as `tx-checksumming: on`.
pub fn link_feature(facts: &Facts, link: &str, feature: &str) -> Known<String> {
    let features = programs::output(facts, "ethtool", &["--show-features", link])?;
    let line = features.lines().map(str::trim).find(|line| line.starts_with(&format!("{feature}:")));
    Ok(line.map_or(format!("{feature}: off [fixed]"), str::to_owned))
}
