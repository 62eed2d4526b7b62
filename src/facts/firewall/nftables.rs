//! The base chains that nftables.service loads, as far as plain rules tell what they accept.

use super::{Openings, network};
use crate::facts::Facts;
use crate::facts::files::Line;
use crate::values::{Evidence, Known, path};

const CONFIGS: [&str; 3] = ["/etc/nftables.conf", "/etc/sysconfig/nftables.conf", "/etc/nftables.nft"];
const MAX_INCLUDES: usize = 4;

#[derive(Clone, Debug)]
pub struct Chain {
    /// Family, table and chain.
    pub name: [String; 3],
    pub is_forward: bool,
    pub openings: Openings,
    /// It has jumps, sets or variables, which may accept more.
    pub has_logic: bool,
    /// The line with its hook, whole.
    pub hook: Line,
}

impl Facts<'_> {
    /// The input and forward chains that drop what they do not accept.
    pub fn nftables_chains(&self) -> Known<Vec<Chain>> {
        let config = CONFIGS.iter().find(|config| self.exists(config));
        Ok(chains(&config.map_or(Ok(Vec::new()), |config| self.nftables_lines(config, MAX_INCLUDES))?))
    }

    pub fn running_nftables_chains(&self) -> Known<Vec<Chain>> {
        let mut lines = Vec::new();
        // Its own tables only: the whole rule set of a node can be many megabytes.
        let mut tables: Vec<_> = self.nftables_chains()?.into_iter().map(|chain| chain.name[..2].to_vec()).collect();
        tables.dedup();
        for table in tables {
            let listing = self.output("nft", &["list", "table", &table[0], &table[1]])?;
            lines.extend(
                listing
                    .lines()
                    .map(|text| Line { text: text.trim().to_owned(), evidence: Evidence::new("nft list table", text) }),
            );
        }
        Ok(chains(&lines))
    }

    fn nftables_lines(&self, file: &str, depth: usize) -> Known<Vec<Line>> {
        let mut lines = Vec::new();
        for line in self.lines(file)? {
            match line.text.strip_prefix("include ").filter(|_| depth > 0) {
                Some(pattern) => {
                    for included in self.glob(&path::join("/etc", pattern.trim().trim_matches(['"', ';'])))? {
                        lines.extend(self.nftables_lines(&included, depth - 1)?);
                    }
                }
                None => lines.push(line),
            }
        }
        Ok(lines)
    }
}

fn chains(lines: &[Line]) -> Vec<Chain> {
    let (mut name, mut chains, mut is_within) = (<[String; 3]>::default(), Vec::<Chain>::new(), false);
    for line in lines {
        let rule = line.text.split('#').next().unwrap_or_default();
        let words: Vec<_> =
            rule.split([' ', '\t', ';']).filter(|word| !word.is_empty() && *word != "counter").collect();
        match (&words[..], chains.last_mut().filter(|_| is_within)) {
            (["table", table, "{"], _) => name = ["ip", table, ""].map(str::to_owned),
            (["table", family, table, ..], _) => name = [family, table, ""].map(|word| word.to_string()),
            (["chain", chain, ..], _) => (name[2], is_within) = ((*chain).to_owned(), false),
            (["type", "filter", "hook", hook @ ("input" | "forward"), ..], _) if name[0] != "bridge" => {
                let openings = Openings { everything: !rule.contains("policy drop"), ..Openings::default() };
                chains.push(Chain {
                    name: name.clone(),
                    is_forward: *hook == "forward",
                    openings,
                    has_logic: false,
                    hook: line.clone(),
                });
                is_within = true;
            }
            (["policy", "drop"] | ["drop"] | ["reject", ..], Some(chain)) => chain.openings.everything = false,
            (_, Some(chain)) => read_rule(&words, chain),
            _ => {}
        }
    }
    chains.retain(|chain| !chain.openings.everything);
    chains
}

fn read_rule(words: &[&str], chain: &mut Chain) {
    chain.has_logic |= words.iter().any(|word| ["jump", "goto", "vmap"].contains(word) || word.starts_with(['$', '@']));
    let Some(verdict) = words.iter().position(|word| *word == "accept") else { return };
    let after = |key: &str| {
        words[..verdict].iter().position(|word| *word == key).map(|at| (at, words[at + 1..verdict].join(" ")))
    };
    match (after("dport"), after("saddr")) {
        (Some((at, ports)), _) => {
            chain.openings.open(words[at.saturating_sub(1)], ports.split(" ip").next().unwrap_or_default())
        }
        (None, Some((_, sources))) => {
            chain.openings.sources.extend(sources.split([',', ' ', '{', '}']).filter_map(network))
        }
        // All that comes in by some link, which may well be the right one.
        _ => chain.has_logic |= words.len() > 1 && words[0].starts_with("iif") && words[1].trim_matches('"') != "lo",
    }
}
