//! nf_tables' chains and rules as the kernel sends them, by include/uapi/linux/netfilter/nf_tables.h.
//!
//! This only shows that nothing can drop a packet. Whatever may is left to the readers of `iptables-save` and `nft`.

use crate::values::text::lists;

pub const GET_CHAINS: u16 = 4;
pub const GET_RULES: u16 = 7;
/// `inet`, `ip` and `ip6`.
const FAMILIES: [u8; 3] = [1, 2, 10];
const ACCEPT: &[u8] = &1u32.to_be_bytes();
const DROP: &[u8] = &[0; 4];
const EQUAL: u32 = 0;
const NOT_EQUAL: u32 = 1;
/// Expressions that give no verdict of their own.
const PLAIN: &str = "payload cmp meta bitwise range counter ct log limit match fib";
const PLAIN_TARGETS: &str = "MARK CONNMARK CT NOTRACK LOG NFLOG TCPMSS CHECKSUM";

/// The attributes of a message or of a nested attribute, by type. `None` where they are cut off.
fn attributes(mut bytes: &[u8]) -> Option<Vec<(u16, &[u8])>> {
    let mut all = Vec::new();
    while let Some(&[a, b, c, d]) = bytes.first_chunk() {
        let length = usize::from(u16::from_ne_bytes([a, b]));
        // The two highest bits are flags.
        all.push((u16::from_ne_bytes([c, d]) & 0x3fff, bytes.get(4..length)?));
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Some(all)
}

fn nested<'a>(bytes: &'a [u8], path: &[u16]) -> Option<&'a [u8]> {
    path.iter().try_fold(bytes, |bytes, kind| Some(attributes(bytes)?.into_iter().find(|(own, _)| own == kind)?.1))
}

fn name<'a>(bytes: &'a [u8], path: &[u16]) -> Option<&'a str> {
    Some(str::from_utf8(nested(bytes, path)?).ok()?.trim_end_matches('\0'))
}

/// A request's payload: for every table, or for one.
pub fn request(table: Option<(u8, &str)>) -> Vec<u8> {
    let Some((family, name)) = table else { return vec![0; 4] };
    let header = [name.len() as u16 + 5, 1].map(u16::to_ne_bytes).concat();
    let mut bytes = [&[family, 0, 0, 0], &header[..], name.as_bytes(), &[0]].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub struct Chain<'a> {
    pub family: u8,
    pub table: &'a str,
    pub drops_by_policy: bool,
}

impl<'a> Chain<'a> {
    pub fn parse(message: &'a [u8]) -> Option<Self> {
        let (&[family, ..], own) = message.split_first_chunk::<4>()?;
        let drops_by_policy = nested(own, &[5]).is_some_and(|policy| policy != ACCEPT);
        Some(Self { family, table: name(own, &[1])?, drops_by_policy })
    }

    pub fn filters_ip(&self) -> bool {
        FAMILIES.contains(&self.family)
    }
}

/// Whether a rule surely drops none of the node's own traffic. Every member has two that drop other packets.
pub fn is_harmless(rule: &[u8]) -> bool {
    let judge = || {
        // A rule may have no expressions, but one that cannot be read is not harmless.
        let own = attributes(rule.get(4..)?)?;
        let listed = attributes(own.iter().find(|(kind, _)| *kind == 4).map_or(&[], |(_, list)| list))?;
        let all: Vec<_> = listed.into_iter().map(|(_, expression)| expression).collect();
        let is_from_outside_to_loopback =
            tests_for_loopback(&all, 12, NOT_EQUAL) && tests_for_loopback(&all, 16, EQUAL);
        // What comes before the match acts on every packet.
        let mut before = all.iter().take_while(|one| !matches_only_invalid(one));
        Some(
            before.all(|one| never_drops(one))
                || is_from_outside_to_loopback && all.iter().rev().skip(1).all(|one| never_drops(one)),
        )
    };
    judge() == Some(true)
}

/// `-m conntrack --ctstate INVALID`, by `xt_conntrack_mtinfo3`: its flags, those that are inverted, and the states.
fn matches_only_invalid(expression: &[u8]) -> bool {
    let is_conntrack = name(expression, &[1]) == Some("match") && name(expression, &[2, 1]) == Some("conntrack");
    let fields = nested(expression, &[2, 3]).and_then(|info| info.get(146..152));
    is_conntrack && has_number(expression, &[2, 2], 3) && fields == Some(&[1u16, 0, 1].map(u16::to_ne_bytes).concat())
}

/// Whether a rule compares the first byte of an address, at this offset in the IPv4 header, with 127.
fn tests_for_loopback(expressions: &[&[u8]], offset: u32, comparison: u32) -> bool {
    let loads = |one: &[u8]| {
        name(one, &[1]) == Some("payload")
            && [(2, 1), (3, offset), (4, 1)].iter().all(|(kind, value)| has_number(one, &[2, *kind], *value))
    };
    let compares = |one: &[u8]| {
        name(one, &[1]) == Some("cmp")
            && has_number(one, &[2, 2], comparison)
            && nested(one, &[2, 3, 1]) == Some(&[127])
    };
    expressions.windows(2).any(|pair| loads(pair[0]) && compares(pair[1]))
}

fn has_number(bytes: &[u8], path: &[u16], value: u32) -> bool {
    nested(bytes, path) == Some(&value.to_be_bytes())
}

fn never_drops(expression: &[u8]) -> bool {
    match name(expression, &[1]).unwrap_or_default() {
        "immediate" => nested(expression, &[2, 2, 2, 1]) != Some(DROP),
        // With a register to write to, it is a map, and may be one of verdicts.
        "lookup" => nested(expression, &[2, 3]).is_none(),
        "target" => name(expression, &[2, 1]).is_some_and(|target| lists(PLAIN_TARGETS, target)),
        other => lists(PLAIN, other),
    }
}

#[test]
fn a_rule_that_is_cut_off_is_not_harmless() {
    let rule = request(Some((2, "filter")));
    assert!(is_harmless(&rule) && !is_harmless(&rule[..10]));
}
