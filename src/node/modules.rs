//! The modules that this node needs, and what the checks of modules and sysctls both ask of them.

use super::{Wanted, runtime};
use crate::facts::modules::{Module, Presence};
use crate::facts::{Facts, containers, iptables};
use crate::settings::{Need, ProxyMode, Source};
use crate::values::text::and_list;

pub const BR_NETFILTER: &str = "br_netfilter";

pub struct Needed {
    pub name: String,
    /// Pods break without it, whichever CNI the cluster has.
    pub is_required: bool,
}

pub fn modules(facts: &Facts, wanted: &Wanted) -> Vec<Needed> {
    const XTABLES: &str = "xt_addrtype xt_comment xt_conntrack xt_mark xt_MASQUERADE";
    let for_proxy = match wanted.proxy_mode.value {
        ProxyMode::Iptables => [XTABLES, "xt_statistic"],
        ProxyMode::Ipvs => [XTABLES, "ip_vs ip_vs_rr ip_set xt_set"],
        ProxyMode::Nftables => ["nf_tables", "nft_ct nft_masq nft_nat nft_numgen"],
        ProxyMode::None => ["", ""],
    };
    let for_flannel: &[&str] = match wanted.flannel.as_ref().map(|flannel| flannel.value.backend.as_str()) {
        Some("vxlan") => &["bridge", "vxlan"],
        Some("wireguard-native") => &["bridge", "wireguard"],
        Some(_) => &["bridge"],
        None => &[],
    };
    // The backend that the server states replaces a profile's guess.
    let stated = wanted.flannel.as_ref().filter(|flannel| flannel.source != Source::Assumed);
    let uses_overlay = runtime::snapshotter(facts) == "overlayfs";
    let listed = facts.settings.modules.iter().map(|name| &**name);
    let required = (uses_overlay.then_some("overlay").into_iter())
        .chain(["veth", "nf_conntrack", "nf_nat"])
        .chain(for_proxy.iter().flat_map(|names| names.split_whitespace()))
        .chain(listed.filter(|name| stated.is_none() || !["vxlan", "wireguard"].contains(name)))
        .chain(for_flannel.iter().copied().filter(|_| stated.is_some()))
        .chain((facts.settings.bridge_netfilter == Need::Required).then_some(BR_NETFILTER));
    let likely = (facts.settings.bridge_netfilter == Need::Likely).then_some(BR_NETFILTER);
    let optional = likely.into_iter().chain(for_flannel.iter().copied());
    let drivers = super::storage_drivers::in_use(facts).into_iter();
    let for_volumes = drivers.flat_map(|(driver, is_named)| driver.modules.iter().map(move |name| (*name, is_named)));
    let mut needed: Vec<Needed> = Vec::new();
    for (name, is_required) in
        required.map(|name| (name, true)).chain(for_volumes).chain(optional.map(|name| (name, false)))
    {
        if !needed.iter().any(|other| other.name == name) {
            needed.push(Needed { name: name.to_owned(), is_required });
        }
    }
    needed
}

/// Whether the kernel loads a module when it is first used. Nothing ever asks for br_netfilter.
pub fn loads_on_demand(module: &Module) -> bool {
    module.name != BR_NETFILTER
}

/// Whether the target runs `modprobe` on it at each start.
pub fn is_probed_by_target(module: &Module, wanted: &Wanted) -> bool {
    wanted.table().loads_modules.contains(&module.name.as_str())
}

pub fn is_there_after_reboot(module: &Module, wanted: &Wanted) -> bool {
    let is_probed = module.probed.is_some() || is_probed_by_target(module, wanted);
    match module.presence {
        Presence::BuiltIn => true,
        Presence::Installed if is_probed => module.bars.iter().all(|bar| bar.is_blacklist),
        Presence::Installed => module.bars.is_empty() && (loads_on_demand(module) || module.listed.is_some()),
        Presence::NotInstalled | Presence::NotBuilt => false,
    }
}

/// Why sending bridged traffic through iptables would cut somebody off, if it would.
pub fn bridge_hazard(facts: &Facts) -> Option<String> {
    let bridges = containers::foreign_bridges(facts).unwrap_or_default();
    (!bridges.is_empty() && iptables::forwarding_is_filtered(facts)).then(|| {
        format!("the traffic of {} would become subject to a filter that drops forwarded packets", and_list(bridges))
    })
}
