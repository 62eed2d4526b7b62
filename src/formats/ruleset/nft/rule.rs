//! One rule of nftables. Its sets have lost their braces, so a list of values ends at the next keyword.

use crate::formats::ruleset::{Condition, End, Rule, Verdict, addresses, is_zero, ports, protocol};
use crate::values::text::lists;

/// The elements of a named set or map.
pub type Names<'a, 'b> = &'b dyn Fn(&'a str) -> Option<Vec<&'a str>>;

const VERDICTS: &str = "accept drop reject return jump goto queue continue";
/// What starts a match or a statement. A protocol's name does so only before one of `FIELDS`.
const KEYWORDS: &str = "ip ip6 th ct meta iif oif iifname oifname iiftype oiftype iifgroup oifgroup fib mark limit counter \
    log comment vmap ether pkttype skuid skgid socket rt numgen quota meter update add flow notrack set map xt nftrace .";
const PROTOCOLS: &str = "tcp udp sctp icmp icmpv6 igmp";
const FIELDS: &str = "sport dport flags type code option length";

#[derive(Clone, Copy)]
enum Field {
    Family,
    Protocol,
    Address(End),
    AddressType(End),
    Port(End),
    Link(End),
    State,
    Mark,
}

/// A verdict map is a rule for each of its elements.
pub fn read<'a>(mut words: &[&'a str], line: usize, sets: Names<'a, '_>) -> Vec<Rule> {
    let mut conditions = Vec::new();
    while let Some(first) = words.first() {
        if lists(VERDICTS, first) {
            return Vec::from_iter(ending(words, conditions, line));
        }
        let Some((field, implied, length)) = field(words) else {
            if *first == "vmap" {
                return Vec::from_iter(ending(&["queue"], conditions, line));
            }
            let (condition, length) = other(words);
            conditions.push(condition);
            words = &words[length..];
            continue;
        };
        conditions.extend(implied);
        words = &words[length..];
        if let ["vmap", elements @ ..] = words {
            return mapped(field, &conditions, elements, line, sets);
        }
        let is_negated = matches!(words.first(), Some(&("!=" | "ne")));
        words = &words[usize::from(is_negated || matches!(words.first(), Some(&("==" | "eq"))))..];
        let (values, rest) = words.split_at(until_a_keyword(words));
        let values = match values {
            [name] if name.starts_with('@') => sets(&name[1..]),
            _ => Some(values.to_vec()).filter(|values| !values.is_empty()),
        };
        let is_assigned = matches!(rest.first(), Some(&"set"));
        let condition = values.and_then(|values| condition(field, &values)).unwrap_or(Condition::Unknown);
        conditions.extend((!is_assigned).then(|| condition.negated_if(is_negated)));
        words = &rest[if is_assigned { rest.len().min(2) } else { 0 }..];
        // What is joined with a dot is compared as one, which is not followed.
        if words.first() == Some(&".") {
            conditions.push(Condition::Unknown);
            words =
                &words[words.iter().position(|word| lists(VERDICTS, word) || *word == "vmap").unwrap_or(words.len())..];
        }
    }
    Vec::new()
}

fn until_a_keyword(words: &[&str]) -> usize {
    let starts = |at: &usize| {
        let has_a_field = lists(PROTOCOLS, words[*at]) && words.get(at + 1).is_some_and(|next| lists(FIELDS, next));
        lists(KEYWORDS, words[*at]) || lists(VERDICTS, words[*at]) || has_a_field
    };
    (0..words.len()).find(starts).unwrap_or(words.len())
}

/// What a match looks at, what it implies about the packet, and how many words name it.
fn field(words: &[&str]) -> Option<(Field, Option<Condition>, usize)> {
    let end = |word: &str| if word.starts_with(['s', 'i']) { End::Source } else { End::Destination };
    let family = |word: &str| Some(Condition::IsIpv6(word == "ip6"));
    Some(match *words {
        [own @ ("ip" | "ip6"), side @ ("saddr" | "daddr"), ..] => (Field::Address(end(side)), family(own), 2),
        [own @ "ip", "protocol", ..] | [own @ "ip6", "nexthdr", ..] => (Field::Protocol, family(own), 2),
        [own @ ("tcp" | "udp" | "sctp" | "th"), side @ ("sport" | "dport"), ..] => {
            (Field::Port(end(side)), (own != "th").then(|| Condition::Protocol(vec![own.to_owned()])), 2)
        }
        ["meta", "l4proto", ..] => (Field::Protocol, None, 2),
        ["meta", "nfproto", ..] => (Field::Family, None, 2),
        ["meta", "iif" | "oif" | "iifname" | "oifname" | "mark", ..] => (field(&words[1..])?.0, None, 2),
        [side @ ("iif" | "oif" | "iifname" | "oifname"), ..] => (Field::Link(end(side)), None, 1),
        ["mark", ..] => (Field::Mark, None, 1),
        ["ct", "state" | "status", ..] => (Field::State, None, 2),
        ["fib", side @ ("saddr" | "daddr"), "type", ..] => (Field::AddressType(end(side)), None, 3),
        _ => return None,
    })
}

/// A statement, or a match that has no `Field`, and its length in words.
fn other(words: &[&str]) -> (Condition, usize) {
    let condition = match *words {
        ["limit", "rate", "over", ..] => Condition::never(),
        ["counter" | "log" | "comment" | "limit" | "notrack", ..] => Condition::Always,
        ["icmp" | "icmpv6" | "igmp" | "esp" | "ah", ..] => Condition::never(),
        _ => Condition::Unknown,
    };
    // The second word belongs to it, even if it could start another: `ct mark`, `log flags`.
    let own =
        if lists("counter notrack", words[0]) || words.get(1).is_none_or(|next| lists(VERDICTS, next)) { 1 } else { 2 };
    (condition, own + until_a_keyword(&words[own..]))
}

fn condition(field: Field, values: &[&str]) -> Option<Condition> {
    let each = || values.iter().map(|value| value.trim_matches('"'));
    if each().any(|value| value.starts_with(['$', '@', '&', '<', '>', '!']) || lists("and lt gt le ge", value)) {
        return None;
    }
    Some(match field {
        Field::Family if values.len() == 1 => Condition::IsIpv6(values == ["ipv6"]),
        Field::Family => Condition::Always,
        Field::Protocol => Condition::Protocol(each().map(protocol).collect()),
        Field::Address(end) => Condition::Address(end, each().map(addresses).collect::<Option<_>>()?),
        Field::AddressType(_) if values.contains(&"unicast") => return None,
        Field::AddressType(end) if values.contains(&"local") => Condition::IsLocal(end),
        Field::AddressType(_) => Condition::never(),
        Field::Port(end) => Condition::Port(end, each().map(ports).collect::<Option<_>>()?),
        // A link's index says nothing without the running kernel.
        Field::Link(_) if each().any(|name| name.parse::<u32>().is_ok()) => return None,
        Field::Link(end) => Condition::Link(end, each().map(str::to_owned).collect()),
        Field::State if each().all(|state| lists("new established related invalid untracked dnat |", state)) => {
            Condition::State(each().map(str::to_owned).collect())
        }
        Field::State => return None,
        Field::Mark => Condition::MarkIsZero(each().any(is_zero)),
    })
}

fn ending(words: &[&str], mut conditions: Vec<Condition>, line: usize) -> Option<Rule> {
    let verdict = match *words {
        ["accept", ..] => Verdict::Accept,
        // Rejecting with a TCP reset, or with one family's message, implies that kind of packet.
        ["reject", "with", "tcp", ..] => {
            conditions.push(Condition::Protocol(vec!["tcp".to_owned()]));
            Verdict::Drop
        }
        ["reject", "with", kind @ ("icmp" | "icmpv6"), ..] => {
            conditions.push(Condition::IsIpv6(kind == "icmpv6"));
            Verdict::Drop
        }
        ["drop" | "reject", ..] => Verdict::Drop,
        ["return", ..] => Verdict::Return,
        ["jump", chain] | ["jump", chain, "comment", _] => Verdict::Jump(chain.to_owned()),
        ["goto", chain] | ["goto", chain, "comment", _] => Verdict::Goto(chain.to_owned()),
        ["continue", ..] => return None,
        _ => {
            conditions.push(Condition::Unknown);
            Verdict::Accept
        }
    };
    Some(Rule { conditions, verdict, line })
}

fn mapped<'a>(field: Field, before: &[Condition], elements: &[&'a str], line: usize, sets: Names<'a, '_>) -> Vec<Rule> {
    let named = elements.first().and_then(|first| first.strip_prefix('@')).map(sets);
    let elements = named.unwrap_or(Some(elements.to_vec())).unwrap_or(vec!["$unknown", "queue"]);
    // The colon may stand alone, or at the end of its key.
    let words: Vec<_> = elements
        .iter()
        .filter(|word| **word != ":")
        .map(|word| word.strip_suffix(':').filter(|key| !key.ends_with(':')).unwrap_or(word))
        .collect();
    let (mut rules, mut rest) = (Vec::new(), &words[..]);
    while let [key, verdict, ..] = rest {
        let length = if lists("jump goto", verdict) { rest.len().min(3) } else { 2 };
        if *key != "comment" {
            let conditions = [before, &[condition(field, &[key]).unwrap_or(Condition::Unknown)]].concat();
            rules.extend(ending(&rest[1..length], conditions, line));
        }
        rest = &rest[length..];
    }
    rules
}
