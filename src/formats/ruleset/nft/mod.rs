//! What `nft list` prints and `nft -f` reads, whether it is nested in blocks or made of commands.

mod rule;

use std::collections::HashMap;

use self::rule::Names;
use super::{Chain, Hook, Ruleset};
use crate::formats::nftables::{Kind, Statement, statements};

const FAMILIES: [&str; 6] = ["ip", "ip6", "inet", "arp", "bridge", "netdev"];
/// Variables that are made of variables could otherwise double with each line.
const MAX_WORDS: usize = 1 << 16;

/// Includes are the caller's to fill in.
pub fn read<'a>(lines: impl Iterator<Item = &'a str>) -> Ruleset {
    let all = statements(lines);
    let mut reader = Reader::default();
    reader.ruleset.crowded = all.windows(2).filter(|two| two[0].end == two[1].start).map(|two| two[1].start).collect();
    // A set may be filled below the rule that uses it.
    for is_for_rules in [false, true] {
        let mut blocks: Vec<[&str; 3]> = Vec::new();
        for (at, Statement { kind, words, .. }) in all.iter().enumerate() {
            let words = words.strip_prefix(&["add"]).or(words.strip_prefix(&["create"])).unwrap_or(words);
            match (kind, words, blocks.last().copied()) {
                (Kind::Opens, ["chain", chain], Some([family, table, _])) => blocks.push([family, table, chain]),
                (Kind::Opens, ..) => blocks.push(named(words.get(1..).unwrap_or_default()).0),
                (Kind::Closes, ..) => {
                    let closed = blocks.pop().map(|name| name.map(str::to_owned));
                    if let Some(chain) = closed.and_then(|name| reader.ruleset.chains.get_mut(&name)) {
                        chain.end = Some(all[at].start);
                    }
                }
                (Kind::Plain, _, block) if is_for_rules => reader.take(words, block, all[at].start),
                (Kind::Plain, _, block) => reader.learn(words, block),
            }
        }
    }
    reader.ruleset
}

#[derive(Default)]
struct Reader<'a> {
    ruleset: Ruleset,
    variables: HashMap<&'a str, Vec<&'a str>>,
    /// The elements of sets and maps, by family, table and name.
    sets: HashMap<[&'a str; 3], Vec<&'a str>>,
}

impl<'a> Reader<'a> {
    fn learn(&mut self, words: &[&'a str], block: Option<[&'a str; 3]>) {
        match (words, block) {
            (["define" | "redefine", name, "=", values @ ..], _) => {
                let values = self.filled_in(values);
                self.variables.insert(name, values);
            }
            (["set" | "map", name, rest @ ..], Some([family, table, _])) => self.declare([family, table, name], rest),
            (["set" | "map", rest @ ..], None) => self.declare(named(rest).0, named(rest).1),
            (["element", rest @ ..], None) => {
                let elements = self.filled_in(named(rest).1);
                self.sets.entry(named(rest).0).or_default().extend(elements);
            }
            _ => {}
        }
    }

    fn declare(&mut self, name: [&'a str; 3], body: &[&'a str]) {
        let elements = body.iter().copied().skip_while(|word| *word != "elements").skip(2);
        let elements = elements.take_while(|word| !["type", "typeof", "flags", "size", "auto-merge"].contains(word));
        let elements = self.filled_in(&elements.collect::<Vec<_>>());
        self.sets.insert(name, elements);
    }

    fn filled_in(&self, words: &[&'a str]) -> Vec<&'a str> {
        let value = |word: &&'a str| word.strip_prefix('$').and_then(|name| self.variables.get(name));
        words
            .iter()
            .flat_map(|word| value(word).map_or(std::slice::from_ref(word), Vec::as_slice))
            .copied()
            .take(MAX_WORDS)
            .collect()
    }

    fn take(&mut self, words: &[&'a str], block: Option<[&'a str; 3]>, line: usize) {
        match (words, block) {
            (["flush", "ruleset"], None) => self.ruleset.chains.clear(),
            (["delete" | "destroy", "table", table @ ..], None) => {
                self.ruleset.chains.retain(|name, _| name[..2] != named(table).0[..2])
            }
            (["rule", rule @ ..] | ["insert", "rule", rule @ ..], None) => {
                self.ruleset.crowded.insert(line);
                self.add(named(rule).0, named(rule).1, line, words[0] == "insert");
            }
            (_, None | Some([_, _, ""])) | (["comment", ..], _) => {}
            (["type", kind, "hook", hook, ..], Some(name)) => {
                let chain = self.chain(name);
                (chain.hook, chain.line) = (Hook::named(hook).filter(|_| *kind != "nat"), line);
            }
            (["policy", policy], Some(name)) => self.chain(name).drops_by_policy = *policy == "drop",
            (_, Some(name)) => self.add(name, words, line, false),
        }
    }

    fn add(&mut self, name @ [family, table, _]: [&'a str; 3], words: &[&'a str], line: usize, is_first: bool) {
        let words = self.filled_in(words);
        self.ruleset.sets_marks |= words.windows(2).any(|pair| pair == ["mark", "set"]);
        let sets: Names = &|set| self.sets.get(&[family, table, set]).cloned();
        let new = rule::read(&words, line, sets);
        let Chain { rules, lines, .. } = self.chain(name);
        lines.push(line);
        let at = if is_first { 0 } else { rules.len() };
        rules.splice(at..at, new);
    }

    fn chain(&mut self, name: [&str; 3]) -> &mut Chain {
        self.ruleset.chains.entry(name.map(str::to_owned)).or_default()
    }
}

/// The family, table and chain or set that a command starts with, and its other words.
fn named<'a, 'b>(words: &'b [&'a str]) -> ([&'a str; 3], &'b [&'a str]) {
    let has_family = words.first().is_some_and(|first| FAMILIES.contains(first));
    let (family, rest) = if has_family { (words[0], &words[1..]) } else { ("ip", words) };
    let word = |at| rest.get(at).copied().unwrap_or_default();
    ([family, word(0), word(1)], rest.get(2..).unwrap_or_default())
}
