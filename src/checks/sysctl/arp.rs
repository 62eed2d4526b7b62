use crate::facts::routes;
use crate::findings::prelude::*;
use crate::fixes::sysctl::requirement::{self, Rule, SysctlRequirement};

pub const CHECK: Check = Check {
    id: "sysctl.arp",
    title: "The node answers its pods' ARP requests",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &[],
    explain: "A pod asks by ARP for a gateway that is not in the subnet of the link that it asks on, or whose route \
        back is another link. With arp_filter = 1, or arp_ignore above 1, the node does not answer, and pods reach \
        nothing. Guides for InfiniBand and for load balancers set these for `all`, which covers the pods' links too. \
        arp_ignore = 1, which kube-proxy's strictARP sets, is fine.\n\
        By hand: set them to 0 for `all` and `default`, and to your value for the links that need it.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    let requirements = ["all", "default"].map(|links| {
        [("arp_filter", 0), ("arp_ignore", 1)].map(|(name, most)| {
            SysctlRequirement::new(&format!("net.ipv4.conf.{links}.{name}"), Rule::AtMost(most)).by_default(0)
        })
    });
    let finding = requirement::judge(facts, requirements.as_flattened(), "the node answers its pods' ARP requests");
    let has_several_uplinks = routes::uplinks(facts).is_ok_and(|links| links.len() > 1);
    let hazard =
        has_several_uplinks.then_some("the host has several interfaces, which may rely on the current ARP settings");
    Ok(Finding { fix: finding.fix.map(|fix| fix.risking(Risk::Destructive, hazard)), ..finding })
}

#[test]
fn strict_arp_is_fine_and_a_filter_is_not() {
    let with = |name: &str| {
        let key = format!("net.ipv4.conf.all.{name}");
        Fixture::ready().networked().sysctl(&key, "1").file("/etc/sysctl.d/ib.conf", &format!("{key} = 1\n"))
    };
    CHECK.on(with("arp_ignore")).is(Status::Pass, "answers");
    CHECK.on(with("arp_filter")).is(Status::Warn, "ib.conf:1").risks(Risk::Safe).fixed();
    let two_links = with("arp_filter").append(ROUTES, "ib0 0001000A 00000000 0001 0 0 0 00FFFFFF 0 0 0\n");
    CHECK.on(two_links).risks(Risk::Destructive);
    CHECK.on(Fixture::ready().link("/etc/sysctl.d/a.conf", "a.conf")).is(Status::Unknown, "links");
}
