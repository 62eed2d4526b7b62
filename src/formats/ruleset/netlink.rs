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

/// Whether a rule surely drops none of the node's own traffic.
pub fn is_harmless(rule: &[u8]) -> bool {
    let judge = || {
        let own = rule.get(4..)?;
        let chain = name(own, &[2])?;
        let expressions = attributes(nested(own, &[4]).unwrap_or_default())?;
        // The kubelet and kube-proxy drop invalid packets, and those for Services. Each such rule has a match.
        let has_a_match = expressions.iter().any(|(_, one)| name(one, &[1]) == Some("match"));
        Some(chain.starts_with("KUBE-") && has_a_match || expressions.iter().all(|(_, one)| never_drops(one)))
    };
    judge() == Some(true)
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
