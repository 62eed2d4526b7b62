use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};

use crate::apply::Stage;
use crate::facts::sysctl::{self, IP_FORWARD};
use crate::facts::{iptables, programs, routes};
use crate::findings::prelude::*;
use crate::host::scratch_network::End;
use crate::settings::Cni;

pub const CHECK: Check = Check {
    id: "rehearsal.network",
    title: "Traffic passes between two simulated pods",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "Pod traffic passes the host's forwarding rules, in iptables and in nftables alike. One rule that drops it, as \
        some clouds' images have, leaves pods running and unable to reach DNS. This makes two network namespaces on a \
        scratch bridge, with addresses from the end of the pod range, and sends a datagram each way.\n\
        By hand: find the rule with `iptables-save` and `nft list ruleset`, and accept the pod range before it, where the \
        rules are loaded at boot too. If your CNI bypasses these rules, name it with --profile.",
    run: Run::Rehearse(run),
};

/// flannel's, where nothing states one.
const USUAL_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16);
/// A rule for one of these does not hold for the scratch bridge.
const REAL_LINKS: &[&str] = &["cni0", "cni+", "cni*", "cali+", "cali*", "lxc+", "lxc*", "cilium_"];

fn run(facts: &Facts, wanted: &Wanted, stage: &Stage) -> Known<Finding> {
    if let Some(cni) = wanted.cni.filter(|cni| *cni != Cni::Flannel) {
        return Ok(Finding::skip(format!("{cni} uses no bridge, and brings its own rules")));
    }
    if programs::find(facts, "ip").is_none_or(|ip| facts.canonical(&ip).is_ok_and(|real| real.ends_with("busybox"))) {
        return Ok(Finding::skip("it needs iproute2"));
    }
    let stated =
        wanted.pod_ranges.iter().find_map(|range| if let IpNet::V4(range) = range { Some(*range) } else { None });
    if stated.is_none() && !wanted.pod_ranges.is_empty() {
        return Ok(Finding::skip("the cluster has no IPv4 pods"));
    }
    let last = Ipv4Net::new_assert(stated.unwrap_or(USUAL_RANGE).broadcast(), 29).trunc();
    // Even for a moment, the bridge must not take somebody's addresses.
    let routes = routes::all(facts)?;
    if let Some(route) = routes.iter().find(|route| route.to.prefix_len() > 1 && route.to.contains(&IpNet::V4(last))) {
        return Ok(Finding::skip(format!("the end of the pod range is in use, on {}", route.link)));
    }
    // k3s turns it on only when it starts.
    let forwards = sysctl::current(facts, IP_FORWARD)?.is_some_and(|sysctl| sysctl.value == "1");
    if stage.guard.traffic_passes(ends(last, forwards))? {
        return Ok(View::pass(format!("traffic passes between two pods on a bridge, in {last}")).into());
    }
    let rules = iptables::filter_rules(facts);
    let range_is_known = stated.is_some() && (!*wanted.ranges_are_assumed || wanted.table().pod_range.is_some());
    let is_flannel = *wanted.cni == Some(Cni::Flannel) || wanted.flannel.is_some();
    let view = judge(&rules, range_is_known, is_flannel);
    Ok(Finding::from(view).advise("accept forwarded traffic from and to the pod range, before the rule that drops it"))
}

/// On two subnets, so that the host routes between them; or else on one.
fn ends(range: Ipv4Net, is_routed: bool) -> [End; 2] {
    let at = |offset: u32| Ipv4Addr::from(u32::from(range.network()) + offset);
    let prefix = if is_routed { 30 } else { 29 };
    let end = |own, gateway| End { address: Ipv4Net::new_assert(at(own), prefix), gateway: at(gateway) };
    [end(2, 1), end(6, if is_routed { 5 } else { 1 })]
}

/// Why nothing got through. It fails only where real pods would fare no better.
fn judge(rules: &[Evidence], range_is_known: bool, is_flannel: bool) -> View {
    let find = |test: &dyn Fn(&str) -> bool| rules.iter().find(|rule| test(&rule.text)).cloned();
    if let Some(rule) = find(&|rule| REAL_LINKS.iter().any(|name| rule.contains(name))) {
        let why = Error::failed("traffic on a scratch bridge is dropped, but the CNI's links have rules of their own");
        return View::unknown(why).citing([rule]);
    }
    let outright = find(&|rule| rule == "-A FORWARD -j DROP" || rule.starts_with("-A FORWARD -j REJECT"));
    match find(&|rule| rule.starts_with(":FORWARD DROP")).filter(|_| outright.is_none()) {
        Some(_) if is_flannel => View::new(Status::Skip, "FORWARD drops by policy, until flannel adds its own rules"),
        Some(policy) => View::warn(
            "FORWARD drops by policy: flannel and Calico allow their own traffic, and a plain bridge does not",
        )
        .citing([policy]),
        None => {
            let drops = |rule: &str| rule.contains("-j DROP") || rule.contains("-j REJECT");
            let likeliest = || {
                find(&|rule| rule.starts_with("-A FORWARD") && drops(rule) && !rule.contains("INVALID"))
                    .or_else(|| find(&|rule| rule.contains("hook forward") && rule.contains("policy drop")))
            };
            let status = Status::fault(range_is_known || outright.is_some());
            View::new(status, "the host's filter rules drop traffic between pods").citing(outright.or_else(likeliest))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drop_fails_only_where_real_pods_would_meet_it() {
        let status = |rules: &str, known| {
            judge(&rules.lines().map(|rule| Evidence::new("", rule)).collect::<Vec<_>>(), known, false).status
        };
        assert_eq!(status("-A FORWARD -j REJECT --reject-with icmp-host-prohibited", false), Status::Fail);
        assert_eq!(status("-A FORWARD -s 10.0.0.0/8 -j DROP", true), Status::Fail);
        assert_eq!(status("-A FORWARD -s 10.0.0.0/8 -j DROP", false), Status::Warn);
        assert_eq!(status(":FORWARD DROP [0:0]\n-A FORWARD -o virbr0 -j REJECT", true), Status::Warn);
        assert_eq!(judge(&[Evidence::new("", ":FORWARD DROP [0:0]")], true, true).status, Status::Skip);
        assert_eq!(status("-A FORWARD -i cni0 -j ACCEPT\n-A FORWARD -j DROP", true), Status::Unknown);
    }

    #[test]
    fn each_end_has_its_gateway_on_its_subnet() {
        for is_routed in [true, false] {
            let [one, other] = ends("10.244.255.248/29".parse().unwrap(), is_routed);
            assert!([one, other].iter().all(|end| end.address.contains(&end.gateway)));
            assert_eq!(one.address.contains(&other.address.addr()), !is_routed);
        }
    }
}
