//! The rules that the kernel filters by, and those that the next boot will load.

use crate::excerpt::{Shape, firewall};
use crate::facts::files::Line;
use crate::facts::iptables::{self, Backend};
use crate::facts::{Facts, programs, services};
use crate::formats::ruleset::{self, Ruleset};
use crate::values::{Error, Evidence, Known, path};

const NFT_CONFIGS: [&str; 3] = ["/etc/nftables.conf", "/etc/sysconfig/nftables.conf", "/etc/nftables.nft"];
const MAX_INCLUDES: usize = 4;
/// The service that restores a file, and the family of its rules.
const SAVED: &[(&str, &str, &str)] = &[
    ("netfilter-persistent", "/etc/iptables/rules.v4", "ip"),
    ("netfilter-persistent", "/etc/iptables/rules.v6", "ip6"),
    ("iptables", "/etc/sysconfig/iptables", "ip"),
    ("iptables", "/etc/iptables/iptables.rules", "ip"),
    ("iptables", "/etc/iptables/rules-save", "ip"),
    ("ip6tables", "/etc/sysconfig/ip6tables", "ip6"),
    ("ip6tables", "/etc/iptables/ip6tables.rules", "ip6"),
    ("ip6tables", "/etc/iptables/rules6-save", "ip6"),
];
const SAVED_SETS: [&str; 3] = ["/etc/iptables/ipsets", "/etc/sysconfig/ipset", "/etc/ipset.conf"];
/// firewalld is judged by its zones. The others can be many megabytes, and drop only what the cluster tells them to.
const OTHERS_TABLES: [&str; 3] = ["firewalld", "kube-proxy", "calico"];
const CLUSTERS_SETS: [&str; 4] = ["KUBE-", "inet6:KUBE-", "cali", "cilium"];

pub struct Listing {
    /// The program that adds a rule to it: `nft`, `iptables`, `ip6tables-legacy`.
    pub program: String,
    pub ruleset: Ruleset,
    lines: Lines,
}

enum Lines {
    /// Of a file and those that it includes.
    Cited(Vec<Line>),
    File {
        path: String,
        text: String,
    },
    Printed {
        command: String,
        text: String,
    },
}

impl Listing {
    /// The line at an index, as it is written.
    pub fn text(&self, at: usize) -> &str {
        match &self.lines {
            Lines::Cited(lines) => lines.get(at).map(|line| line.text.as_str()),
            Lines::File { text, .. } | Lines::Printed { text, .. } => text.lines().nth(at),
        }
        .unwrap_or_default()
    }

    pub fn evidence(&self, at: usize) -> Evidence {
        let (path, line) = match &self.lines {
            Lines::Cited(lines) => lines.get(at).map_or(("", None), |line| (&line.evidence.path, line.evidence.line)),
            Lines::File { path, .. } => (path.as_str(), Some(at + 1)),
            Lines::Printed { command, .. } => (command.as_str(), None),
        };
        Evidence { line, ..Evidence::new(path, firewall::rule(self.text(at))) }
    }
}

pub fn at_boot(facts: &Facts) -> Known<Vec<Listing>> {
    let mut all = Vec::new();
    for (service, file, family) in SAVED.iter().filter(|(_, file, _)| facts.exists(file)) {
        if services::starts_at_boot(facts, service)?.is_some() {
            let text = facts.host.expect(file, Shape::Iptables).text(file)?.unwrap_or_default();
            let saved_sets =
                SAVED_SETS.iter().filter(|_| text.contains("--match-set")).filter_map(|file| facts.value(file));
            let ruleset = ruleset::iptables::read(
                &text,
                family,
                &ruleset::iptables::sets(&Vec::from_iter(saved_sets).join("\n")),
            );
            all.push(Listing {
                program: format!("{family}tables"),
                ruleset,
                lines: Lines::File { path: (*file).to_owned(), text },
            });
        }
    }
    if let Some(config) = NFT_CONFIGS.iter().find(|config| facts.exists(config))
        && services::starts_at_boot(facts, "nftables")?.is_some()
    {
        let lines = with_includes(facts, config, MAX_INCLUDES)?;
        let ruleset = ruleset::nft::read(lines.iter().map(|line| line.text.as_str()));
        all.push(Listing { program: "nft".to_owned(), ruleset, lines: Lines::Cited(lines) });
    }
    Ok(all)
}

fn with_includes(facts: &Facts, file: &str, depth: usize) -> Known<Vec<Line>> {
    let mut lines = Vec::new();
    facts.host.expect(file, Shape::Nftables);
    for line in facts.lines(file)? {
        match line.text.strip_prefix("include ").filter(|_| depth > 0) {
            Some(pattern) => {
                for included in facts.glob(&path::join("/etc", pattern.split('"').nth(1).unwrap_or(pattern)))? {
                    lines.extend(with_includes(facts, &included, depth - 1)?);
                }
            }
            None => lines.push(line),
        }
    }
    Ok(lines)
}

/// Of both of iptables' backends, and of nftables' other tables.
pub fn running(facts: &Facts, with_ipv6: bool) -> Known<Vec<Listing>> {
    if facts.host.is_snapshot() {
        return Err(Error::absent("the snapshot does not hold the running rules"));
    }
    let (mut all, mut listed) = (Vec::new(), Vec::new());
    let needs_nft = !facts.remember("nf_tables drops nothing", || {
        facts.host.is_this_machine()
            && iptables::backend_in_use(facts, "iptables", Backend::Nft).is_ok_and(|(in_use, _)| in_use)
            && facts.host.nf_tables_drops_nothing(&OTHERS_TABLES)
    });
    for family in ["ip"].into_iter().chain(with_ipv6.then_some("ip6")) {
        for backend in needs_nft.then_some(Backend::Nft).into_iter().chain([Backend::Legacy]) {
            let command = format!("{family}tables");
            let save = iptables::program(facts, &command, backend, "save");
            let Some(save) = save.filter(|_| facts.is_booted()) else { continue };
            let text = iptables::rules(facts, &command, backend)?.listing()?.to_owned();
            let tables = text.lines().filter_map(|line| line.strip_prefix('*')).filter(|_| backend == Backend::Nft);
            listed.extend(tables.map(|table| format!("table {family} {table}")));
            let ruleset = ruleset::iptables::read(&text, family, &running_sets(facts, &text));
            let program = save.trim_end_matches("-save").to_owned();
            all.push(Listing { program, ruleset, lines: Lines::Printed { command: save, text } });
        }
    }
    let tables =
        programs::find(facts, "nft").filter(|_| needs_nft).and_then(|_| iptables::nft(facts, &["list", "tables"]));
    if tables.is_none() && !facts.is_running_system() && all.iter().all(|listing| listing.ruleset.chains.is_empty()) {
        return Err(Error::absent("the rules can be read only on a running host"));
    }
    for line in tables.unwrap_or_default().lines().filter(|line| !listed.iter().any(|own| own == line)) {
        let ["table", family @ ("ip" | "ip6" | "inet"), table] = line.split(' ').collect::<Vec<_>>()[..] else {
            continue;
        };
        if !OTHERS_TABLES.contains(&table) && table != "nat" && (with_ipv6 || family != "ip6") {
            let text = programs::output(facts, "nft", &["list", "table", family, table])?;
            let (ruleset, command) = (ruleset::nft::read(text.lines()), format!("nft list {line}"));
            all.push(Listing { program: "nft".to_owned(), ruleset, lines: Lines::Printed { command, text } });
        }
    }
    Ok(all)
}

fn running_sets(facts: &Facts, saved: &str) -> ruleset::iptables::Sets {
    let names = saved.split("--match-set ").skip(1).filter_map(|rest| rest.split(' ').next());
    let mut own = names.filter(|name| !CLUSTERS_SETS.iter().any(|start| name.starts_with(start)));
    let listing = own
        .next()
        .and_then(|_| programs::find(facts, "ipset"))
        .and_then(|_| programs::output(facts, "ipset", &["save"]).ok());
    ruleset::iptables::sets(&listing.unwrap_or_default())
}
