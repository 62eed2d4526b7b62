//! What iptables-save prints, and iptables-restore reads.

use std::collections::HashMap;

use super::{Condition, End, Hook, Rule, Ruleset, Verdict, addresses, is_zero, ports, protocol};
use crate::values::text::lists;

/// The members of each ipset that holds only addresses, or only ports.
pub type Sets = HashMap<String, Vec<String>>;

/// Options that say nothing about which packets match. One packet stays below any rate limit.
const NO_MATCH: &str = "-m --match --comment --limit --limit-burst -c --set-counters -4 -6 --reject-with";
/// They hand the packet to something that we cannot see.
const OPAQUE_TARGETS: &str = "QUEUE NFQUEUE TPROXY SYNPROXY";

/// `family` is `ip` or `ip6`.
pub fn read(saved: &str, family: &str, sets: &Sets) -> Ruleset {
    let (mut ruleset, mut table) = (Ruleset::default(), "");
    for (line, text) in saved.lines().map(str::trim).enumerate() {
        table = text.strip_prefix('*').unwrap_or(table);
        if table == "nat" || text.starts_with(['#', '*']) {
            continue;
        }
        let words = words(text);
        let words = words.iter().copied().skip_while(|word| word.starts_with('[')).collect::<Vec<_>>();
        let (command, name, rest) = match words[..] {
            [declared, ref rest @ ..] if declared.starts_with(':') => ("-P", &declared[1..], rest),
            [command @ ("-A" | "--append" | "-I" | "--insert" | "-P" | "--policy"), name, ref rest @ ..] => {
                (command, name, rest)
            }
            ["-F" | "--flush", ref only @ ..] => {
                let is_meant = |name: &[String; 3]| name[1] == table && only.iter().all(|only| name[2] == *only);
                ruleset.chains.iter_mut().filter(|(name, _)| is_meant(name)).for_each(|(_, chain)| chain.rules.clear());
                continue;
            }
            _ => continue,
        };
        ruleset.sets_marks |= rest.iter().any(|word| lists("MARK CONNMARK", word));
        let chain = ruleset.chains.entry([family, table, name].map(str::to_owned)).or_default();
        chain.hook = Hook::named(name).filter(|_| name == name.to_uppercase());
        match command {
            "-P" | "--policy" => (chain.drops_by_policy, chain.line) = (rest.first() == Some(&"DROP"), line),
            "-A" | "--append" => {
                chain.rules.extend(rule(rest, line, sets));
                chain.lines.push(line);
            }
            _ => {
                ruleset.crowded.insert(line);
                let place = rest.first().and_then(|number| number.parse::<usize>().ok());
                let at = place.unwrap_or(1).saturating_sub(1).min(chain.rules.len());
                chain.rules.splice(at..at, rule(&rest[place.is_some().into()..], line, sets));
            }
        }
    }
    ruleset
}

/// What `ipset save` prints.
pub fn sets(saved: &str) -> Sets {
    let mut sets = Sets::new();
    for line in saved.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["create", name, "hash:ip" | "hash:net" | "bitmap:ip" | "bitmap:port", ..] => {
                sets.insert(name.to_owned(), Vec::new());
            }
            ["add", name, .., "nomatch"] => drop(sets.remove(name)),
            ["add", name, member, ..] => sets.get_mut(name).into_iter().for_each(|set| set.push(member.to_owned())),
            _ => {}
        }
    }
    sets
}

/// A quoted text is one word, with its quotes.
fn words(mut rest: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while !rest.is_empty() {
        let (mut is_quoted, mut is_escaped) = (false, false);
        let ends = |next: char| {
            is_quoted ^= next == '"' && !is_escaped;
            is_escaped = next == '\\' && !is_escaped;
            next.is_whitespace() && !is_quoted
        };
        let (word, after) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

/// `None` for a rule that only counts.
fn rule(words: &[&str], line: usize, sets: &Sets) -> Option<Rule> {
    let (mut conditions, mut verdict, mut is_negated) = (Vec::new(), None, false);
    for option in words.chunk_by(|_, next| !next.starts_with('-') && *next != "!") {
        match option {
            ["!"] => {
                is_negated = true;
                continue;
            }
            ["-j" | "--jump", "ACCEPT"] => verdict = Some(Verdict::Accept),
            ["-j" | "--jump", "DROP" | "REJECT"] => verdict = Some(Verdict::Drop),
            ["-j" | "--jump", "RETURN"] => verdict = Some(Verdict::Return),
            ["-j" | "--jump", target] if lists(OPAQUE_TARGETS, target) => {
                conditions.push(Condition::Unknown);
                verdict = Some(Verdict::Accept);
            }
            // LOG and its kin are no chain, so the packet comes straight back.
            ["-j" | "--jump", target] => verdict = Some(Verdict::Jump((*target).to_owned())),
            ["-g" | "--goto", target] => verdict = Some(Verdict::Goto((*target).to_owned())),
            [name, ..] if lists(NO_MATCH, name) => {}
            _ => conditions.push(condition(option, sets).unwrap_or(Condition::Unknown).negated_if(is_negated)),
        }
        is_negated = false;
    }
    Some(Rule { conditions, verdict: verdict?, line })
}

fn condition(option: &[&str], sets: &Sets) -> Option<Condition> {
    let lower = |list: &str| list.split(',').map(str::to_lowercase).collect::<Vec<_>>();
    let address =
        |end, list: &str| Some(Condition::Address(end, list.split(',').map(addresses).collect::<Option<_>>()?));
    let port = |end, list: &str| Some(Condition::Port(end, list.split(',').map(ports).collect::<Option<_>>()?));
    let link = |end, name: &str| Some(Condition::Link(end, vec![name.trim_matches('"').replace('+', "*")]));
    match *option {
        ["-p" | "--protocol", "all" | "0"] => Some(Condition::Always),
        ["-p" | "--protocol", name] => Some(Condition::Protocol(vec![protocol(name)])),
        ["-s" | "--source" | "--src" | "--src-range", list] => address(End::Source, list),
        ["-d" | "--destination" | "--dst" | "--dst-range", list] => address(End::Destination, list),
        ["--sport" | "--sports" | "--source-port" | "--source-ports", list] => port(End::Source, list),
        ["--dport" | "--dports" | "--destination-port" | "--destination-ports", list] => port(End::Destination, list),
        ["-i" | "--in-interface", name] => link(End::Source, name),
        ["-o" | "--out-interface", name] => link(End::Destination, name),
        ["--state" | "--ctstate", list] => Some(Condition::State(lower(list))),
        ["--syn"] => Some(Condition::TcpFlags { mask: lower("fin,syn,rst,ack"), set: lower("syn") }),
        ["--tcp-flags", mask, set] => Some(Condition::TcpFlags { mask: lower(mask), set: lower(set) }),
        ["--mark", mark] => Some(Condition::MarkIsZero(is_zero(mark))),
        ["--src-type", "LOCAL"] => Some(Condition::IsLocal(End::Source)),
        ["--dst-type", "LOCAL"] => Some(Condition::IsLocal(End::Destination)),
        ["--src-type" | "--dst-type", "BROADCAST" | "MULTICAST" | "ANYCAST"] | ["-f" | "--fragment"] => {
            Some(Condition::never())
        }
        ["--match-set", name, side @ ("src" | "dst")] => {
            let (end, members) = (if side == "src" { End::Source } else { End::Destination }, sets.get(name)?);
            let list = members.join(",");
            if members.is_empty() { Some(Condition::never()) } else { address(end, &list).or_else(|| port(end, &list)) }
        }
        _ => None,
    }
}
