//! Packet filter rules, of iptables and of nftables alike, and what they do to one packet.

pub mod iptables;
pub mod netlink;
pub mod nft;
mod packet;
#[cfg(test)]
mod tests;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
pub use packet::{Address, Packet, Path};

/// Family, table and chain. The families are nftables': `ip`, `ip6` and `inet`.
pub type ChainName = [String; 3];

/// The chains that filter. Those for NAT are left out: a packet is walked with the addresses that it has after them.
#[derive(Debug, Default)]
pub struct Ruleset {
    pub chains: BTreeMap<ChainName, Chain>,
    /// Without that, every packet's mark is 0.
    sets_marks: bool,
    /// The lines above which a new line would not be the rule before theirs.
    crowded: BTreeSet<usize>,
}

impl Ruleset {
    pub fn has_room_above(&self, line: usize) -> bool {
        !self.crowded.contains(&line)
    }
}

#[derive(Debug, Default)]
pub struct Chain {
    /// `None` for a chain that is only jumped to.
    pub hook: Option<Hook>,
    drops_by_policy: bool,
    /// The index of the line that declares it.
    pub line: usize,
    /// That of the brace that closes it.
    pub end: Option<usize>,
    /// Those of all its rules, also the ones that only count.
    pub lines: Vec<usize>,
    rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Prerouting,
    Input,
    Forward,
    Output,
    Postrouting,
}

impl Hook {
    fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "prerouting" => Self::Prerouting,
            "input" => Self::Input,
            "forward" => Self::Forward,
            "output" => Self::Output,
            "postrouting" => Self::Postrouting,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug)]
struct Rule {
    conditions: Vec<Condition>,
    verdict: Verdict,
    line: usize,
}

#[derive(Clone, Debug, PartialEq)]
enum Verdict {
    Accept,
    /// Or reject.
    Drop,
    Return,
    Jump(String),
    Goto(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Source,
    Destination,
}

#[derive(Clone, Debug)]
enum Condition {
    Not(Box<Condition>),
    Always,
    IsIpv6(bool),
    Protocol(Vec<String>),
    Address(End, Vec<RangeInclusive<IpAddr>>),
    /// The address is one of the host's own.
    IsLocal(End),
    Port(End, Vec<RangeInclusive<u16>>),
    /// The link by which it comes or goes. A last `*` stands for any ending.
    Link(End, Vec<String>),
    /// States of conntrack, in lower case.
    State(Vec<String>),
    /// Of the flags in the mask, just these are set.
    TcpFlags {
        mask: Vec<String>,
        set: Vec<String>,
    },
    MarkIsZero(bool),
    /// A match that is not followed.
    Unknown,
}

impl Condition {
    fn negated_if(self, is_negated: bool) -> Self {
        if is_negated { Self::Not(Box::new(self)) } else { self }
    }

    fn never() -> Self {
        Self::Always.negated_if(true)
    }
}

/// An address, a network or a range.
fn addresses(text: &str) -> Option<RangeInclusive<IpAddr>> {
    let network = match text.split_once('/') {
        Some((address, mask)) if mask.contains('.') => {
            IpNet::with_netmask(address.parse().ok()?, mask.parse().ok()?).ok()
        }
        _ => text.parse::<IpNet>().ok(),
    };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    network.map(|own| own.network()..=own.broadcast()).or_else(|| Some(first.parse().ok()?..=last.parse().ok()?))
}

/// The names in /etc/services that rules are commonly written with.
const SERVICES: &[(&str, u16)] = &[
    ("ftp", 21),
    ("ssh", 22),
    ("telnet", 23),
    ("smtp", 25),
    ("domain", 53),
    ("bootps", 67),
    ("bootpc", 68),
    ("http", 80),
    ("ntp", 123),
    ("snmp", 161),
    ("bgp", 179),
    ("https", 443),
    ("dhcpv6-client", 546),
    ("nfs", 2049),
    ("mdns", 5353),
];

/// A port, or a range with either program's sign.
fn ports(text: &str) -> Option<RangeInclusive<u16>> {
    if let Some((_, port)) = SERVICES.iter().find(|(name, _)| *name == text) {
        return Some(*port..=*port);
    }
    let (first, last) = text.split_once([':', '-']).unwrap_or((text, text));
    let number = |text: &str, open_end| if text.is_empty() { Some(open_end) } else { text.parse().ok() };
    Some(number(first, 0)?..=number(last, u16::MAX)?)
}

fn protocol(text: &str) -> String {
    match text {
        "6" => "tcp".to_owned(),
        "17" => "udp".to_owned(),
        _ => text.to_lowercase(),
    }
}

/// Whether a mark of 0 equals `VALUE` or `VALUE/MASK`.
fn is_zero(mark: &str) -> bool {
    mark.split('/').next().unwrap_or_default().trim_start_matches("0x").chars().all(|digit| digit == '0')
}
