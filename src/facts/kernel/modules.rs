//! Kernel modules: whether one is there, can be loaded, and will be after a reboot.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Built, modprobe};
use crate::facts::services::containers;
use crate::facts::{Facts, OF_FILES};
use crate::formats::module_list::ModuleList;
use crate::values::{Error, Evidence, Known, path};

pub use super::modprobe::Bar;

/// Each module's config symbols. Any one will do, since kernels have renamed some.
const SYMBOLS: &[(&str, &[&str])] = &[
    ("overlay", &["OVERLAY_FS"]),
    ("br_netfilter", &["BRIDGE_NETFILTER"]),
    ("bridge", &["BRIDGE"]),
    ("veth", &["VETH"]),
    ("vxlan", &["VXLAN"]),
    ("ipip", &["NET_IPIP"]),
    ("nf_conntrack", &["NF_CONNTRACK"]),
    ("nf_nat", &["NF_NAT"]),
    ("nf_tables", &["NF_TABLES"]),
    ("nft_compat", &["NFT_COMPAT"]),
    ("nft_ct", &["NFT_CT"]),
    ("nft_masq", &["NFT_MASQ"]),
    ("nft_nat", &["NFT_NAT"]),
    ("nft_numgen", &["NFT_NUMGEN"]),
    ("iptable_filter", &["IP_NF_FILTER"]),
    ("iptable_nat", &["IP_NF_NAT", "NF_NAT_IPV4"]),
    ("ip_set", &["IP_SET"]),
    ("ip_vs", &["IP_VS"]),
    ("ip_vs_rr", &["IP_VS_RR"]),
    ("xt_addrtype", &["NETFILTER_XT_MATCH_ADDRTYPE"]),
    ("xt_comment", &["NETFILTER_XT_MATCH_COMMENT"]),
    ("xt_conntrack", &["NETFILTER_XT_MATCH_CONNTRACK"]),
    ("xt_mark", &["NETFILTER_XT_MARK"]),
    ("xt_multiport", &["NETFILTER_XT_MATCH_MULTIPORT"]),
    ("xt_set", &["NETFILTER_XT_SET"]),
    ("xt_statistic", &["NETFILTER_XT_MATCH_STATISTIC"]),
    ("xt_MASQUERADE", &["NETFILTER_XT_TARGET_MASQUERADE", "IP_NF_TARGET_MASQUERADE"]),
    ("ipt_rpfilter", &["IP_NF_MATCH_RPFILTER"]),
    ("cls_bpf", &["NET_CLS_BPF"]),
    ("sch_ingress", &["NET_SCH_INGRESS"]),
];

/// What older kernels call a module.
const OLD_NAMES: &[(&str, &str)] = &[("xt_MASQUERADE", "ipt_MASQUERADE")];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    BuiltIn,
    /// It is a file among the kernel's modules.
    Installed,
    /// The kernel was built with it as a module, or may have been, and there is no such file.
    NotInstalled,
    NotBuilt,
}

#[derive(Clone, Debug)]
pub struct Module {
    pub name: String,
    pub presence: Presence,
    /// The evidence for `presence`.
    pub evidence: Evidence,
    pub loaded: bool,
    /// The modules that loading it would bring in and that are not loaded yet, itself first.
    pub brings: Vec<String>,
    /// The bans on it, or on a module that it needs.
    pub bars: Vec<Bar>,
    /// The list that has it loaded at boot.
    pub listed: Option<Evidence>,
    /// The unit that runs `modprobe` on it at boot.
    pub probed: Option<Evidence>,
}

impl Module {
    pub fn is_in_kernel(&self) -> bool {
        self.loaded || self.presence == Presence::BuiltIn
    }

    /// Whether the running kernel has it, or can load it.
    pub fn is_available(&self) -> bool {
        self.is_in_kernel() || self.presence == Presence::Installed && self.bars.is_empty()
    }
}

/// The kernel's modules folder.
#[derive(Default)]
struct Index {
    folder: String,
    exists: bool,
    built_in: ModuleList,
    dependencies: ModuleList,
}

/// A module's name from its name or file. Dashes count as underscores.
pub(super) fn normal_name(name: &str) -> String {
    let name = path::name(name);
    name.split_once(".ko").map_or(name, |(stem, _)| stem).replace('-', "_")
}

pub fn find(facts: &Facts, name: &str) -> Known<Module> {
    facts.remember(name, || look_up(facts, name))
}

fn look_up(facts: &Facts, name: &str) -> Known<Module> {
    let index = index(facts)?;
    let loaded = loaded(facts);
    let name = normal_name(name);
    let renamed = OLD_NAMES.iter().find(|(new, old)| *new == name && index.dependencies.has(old));
    let name = renamed.map_or(name, |(_, old)| (*old).to_owned());
    let (presence, evidence) = presence(facts, &name, &index)?;
    let files = index.dependencies.needs(&name).into_iter().flat_map(|files| files.split_whitespace());
    let needed: Vec<_> = [name.clone()].into_iter().chain(files.map(normal_name)).collect();
    let mut bars = Vec::from_iter(modprobe::alias_bar(facts, &name)?);
    for module in &needed {
        // A blacklist does not stop a module from being loaded as another's dependency.
        bars.extend(modprobe::bars(facts, module)?.into_iter().filter(|bar| *module == name || !bar.is_blacklist));
    }
    Ok(Module {
        presence,
        evidence,
        loaded: loaded.contains_key(&name),
        brings: needed.into_iter().filter(|module| !loaded.contains_key(module)).collect(),
        bars,
        listed: modprobe::listed_for_boot(facts, &name)?,
        probed: modprobe::probed_by_a_unit(facts, &name),
        name,
    })
}

/// The installed modules whose names pass a test, sorted.
pub fn named(facts: &Facts, release: &str, test: impl Fn(&str) -> bool) -> Known<Vec<String>> {
    let mut names: Vec<_> = index_of(facts, release)?.dependencies.names().filter(|name| test(name)).collect();
    names.sort();
    names.dedup();
    Ok(names)
}

pub fn are_gone(facts: &Facts) -> bool {
    index(facts).is_ok_and(|index| !index.exists)
}

/// When the running kernel last gained or lost a module.
pub fn changed_at(facts: &Facts) -> Option<jiff::Timestamp> {
    facts.modified(&format!("{}/modules.dep", index(facts).ok()?.folder))
}

/// The loaded modules, each with the number of its users.
pub fn loaded(facts: &Facts) -> Arc<HashMap<String, u32>> {
    facts.remember("loaded modules", || {
        let file = facts.kernel_file("/proc/modules").unwrap_or_default();
        let module = |line: &str| {
            let mut fields = line.split_whitespace();
            Some((fields.next()?.to_owned(), fields.nth(1)?.parse().unwrap_or(0)))
        };
        Arc::new(file.lines().filter_map(module).collect())
    })
}

fn presence(facts: &Facts, name: &str, index: &Index) -> Known<(Presence, Evidence)> {
    let listing = |file: &str, text: &str| Evidence::new(format!("{}/{file}", index.folder), format!("{name} {text}"));
    if index.built_in.has(name) {
        return Ok((Presence::BuiltIn, listing("modules.builtin", "is built in")));
    }
    if index.dependencies.has(name) {
        return Ok((Presence::Installed, listing("modules.dep", "is installed")));
    }
    if !loaded(facts).contains_key(name)
        && let Some(evidence) = sign_of(facts, name)
    {
        return Ok((Presence::BuiltIn, evidence));
    }
    let symbols = SYMBOLS.iter().find(|(module, _)| *module == name).map_or(&[][..], |(_, symbols)| symbols);
    if let (Ok(config), Some(first)) = (super::build_config(facts), symbols.first()) {
        match symbols.iter().find(|symbol| config.built(symbol) != Built::Not) {
            Some(symbol) if config.built(symbol) == Built::In => {
                return Ok((Presence::BuiltIn, config.evidence(symbol)));
            }
            None => return Ok((Presence::NotBuilt, config.evidence(first))),
            // In a container the modules are the outer host's, which loads them on demand.
            Some(_) if !index.exists && !containers::is_container(facts) => {
                let evidence = Evidence::new(&index.folder, "the running kernel's modules are gone");
                return Ok((Presence::NotInstalled, evidence));
            }
            Some(_) => {}
        }
    }
    if index.exists || loaded(facts).contains_key(name) {
        return Ok((Presence::NotInstalled, listing("modules.dep", "is not listed")));
    }
    let folder = &index.folder;
    Err(Error::absent(format!("{folder} does not exist, and nothing else shows whether the kernel has {name}")))
}

/// What a running kernel shows of a module that is part of it.
fn sign_of(facts: &Facts, name: &str) -> Option<Evidence> {
    let folder = format!("/sys/module/{name}");
    let file_systems = facts.kernel_file("/proc/filesystems").unwrap_or_default();
    match name {
        "br_netfilter" if facts.exists("/proc/sys/net/bridge") => Some(Evidence::new("/proc/sys/net/bridge", "exists")),
        "overlay" if file_systems.split_whitespace().any(|kind| kind == name) => {
            Some(Evidence::new("/proc/filesystems", name))
        }
        _ => (facts.exists(&folder) && !facts.exists(&format!("{folder}/initstate")))
            .then(|| Evidence::new(folder, "exists")),
    }
}

/// Whether another kernel has a module that the running one has.
pub fn is_in(facts: &Facts, release: &str, name: &str) -> Known<bool> {
    let (index, name) = (index_of(facts, release)?, normal_name(name));
    let has = |name: &str| index.built_in.has(name) || index.dependencies.has(name);
    Ok(has(&name) || OLD_NAMES.iter().any(|(new, old)| *old == name && has(new)))
}

fn index(facts: &Facts) -> Known<Arc<Index>> {
    index_of(facts, &super::release(facts)?)
}

fn index_of(facts: &Facts, release: &str) -> Known<Arc<Index>> {
    facts.remember(&format!("{OF_FILES}modules of {release}"), || {
        let folder = format!("{}/{release}", super::modules_base(facts));
        let built_in = facts.host.text(&format!("{folder}/modules.builtin"))?.unwrap_or_default();
        let Some(dependencies) = facts.host.text(&format!("{folder}/modules.dep"))? else {
            return Ok(Arc::new(Index { folder, ..Index::default() }));
        };
        Ok(Arc::new(Index {
            folder,
            exists: true,
            built_in: ModuleList::built_in(built_in),
            dependencies: ModuleList::dependencies(dependencies),
        }))
    })
}
