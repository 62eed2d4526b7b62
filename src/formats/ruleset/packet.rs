//! The packet that is asked about, and whether a condition holds for it.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;

use super::{Condition, End, Hook};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    In,
    Out,
    Forward,
}

impl Path {
    pub(super) fn hooks(self) -> &'static [Hook] {
        match self {
            Self::In => &[Hook::Prerouting, Hook::Input],
            Self::Out => &[Hook::Output, Hook::Postrouting],
            Self::Forward => &[Hook::Prerouting, Hook::Forward, Hook::Postrouting],
        }
    }
}

#[derive(Clone, Debug)]
pub enum Address {
    Known(IpAddr),
    /// Any in this network.
    Within(IpNet),
    /// Another node's. It is taken to be on any network that holds `near`, and is in none of `outside`.
    Peer {
        near: IpAddr,
        outside: Vec<IpNet>,
    },
    Unknown,
}

/// The first packet of a connection, or the first reply.
#[derive(Clone, Debug)]
pub struct Packet {
    pub path: Path,
    pub is_ipv6: bool,
    /// `tcp` or `udp`.
    pub protocol: String,
    /// The source's, and the destination's.
    pub addresses: [Address; 2],
    pub ports: [u16; 2],
    /// By which it comes, and goes. `None` where that is not known.
    pub links: [Option<String>; 2],
    pub is_reply: bool,
    /// It was sent to a Service.
    pub is_dnat: bool,
}

/// No host sends from these to another.
const SPECIAL: [&str; 7] =
    ["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "::/127", "fe80::/10", "ff00::/8"];

impl Packet {
    pub fn reply(&self) -> Self {
        let path = match self.path {
            Path::In => Path::Out,
            Path::Out => Path::In,
            Path::Forward => Path::Forward,
        };
        let mut reply = Self { path, is_reply: true, ..self.clone() };
        reply.addresses.reverse();
        reply.ports.reverse();
        reply.links.reverse();
        reply
    }

    /// `None` where that cannot be told.
    pub(super) fn meets(&self, condition: &Condition, hook: Hook, may_have_a_mark: bool) -> Option<bool> {
        Some(match condition {
            Condition::Not(own) => !self.meets(own, hook, may_have_a_mark)?,
            Condition::Always => true,
            Condition::IsIpv6(is_ipv6) => self.is_ipv6 == *is_ipv6,
            Condition::Protocol(names) => names.contains(&self.protocol),
            Condition::Address(end, ranges) => {
                let mut answers = ranges.iter().filter(|range| range.start().is_ipv6() == self.is_ipv6);
                let address = &self.addresses[*end as usize];
                let is_within = answers.clone().any(|range| address.is_within(range) == Some(true));
                (is_within || answers.all(|range| address.is_within(range).is_some())).then_some(is_within)?
            }
            Condition::IsLocal(end) => {
                self.links.iter().flatten().any(|link| link == "lo")
                    || self.path == if *end == End::Source { Path::Out } else { Path::In }
            }
            Condition::Port(end, ranges) => ranges.iter().any(|range| range.contains(&self.ports[*end as usize])),
            Condition::Link(end, patterns) => self.has_link(*end, patterns, hook)?,
            Condition::State(states) => states.iter().any(|state| match state.as_str() {
                "new" => !self.is_reply,
                "established" => self.is_reply,
                own => own == "dnat" && self.is_dnat,
            }),
            Condition::TcpFlags { mask, set } => ["syn", "ack", "fin", "rst", "psh", "urg"].iter().all(|flag| {
                let has = |list: &[String]| list.iter().any(|own| own == flag || own == "all");
                (has(mask) && (*flag == "syn" || *flag == "ack" && self.is_reply)) == has(set)
            }),
            Condition::MarkIsZero(is_zero) if !may_have_a_mark => *is_zero,
            Condition::MarkIsZero(_) | Condition::Unknown => return None,
        })
    }

    fn has_link(&self, end: End, patterns: &[String], hook: Hook) -> Option<bool> {
        let has_none = match end {
            End::Source => self.path == Path::Out,
            End::Destination => matches!(hook, Hook::Prerouting | Hook::Input),
        };
        let fits = |link: &str, pattern: &str| {
            pattern.strip_suffix('*').map_or(link == pattern, |start| link.starts_with(start))
        };
        match &self.links[end as usize] {
            _ if has_none => Some(patterns.iter().any(|pattern| fits("", pattern))),
            Some(link) => Some(patterns.iter().any(|pattern| fits(link, pattern))),
            None => patterns.iter().all(|pattern| pattern == "lo").then_some(false),
        }
    }
}

impl Address {
    fn is_within(&self, range: &RangeInclusive<IpAddr>) -> Option<bool> {
        let holds = |network: &IpNet| network.contains(range.start()) && network.contains(range.end());
        match self {
            Self::Known(address) => Some(range.contains(address)),
            Self::Within(own) if range.contains(&own.network()) && range.contains(&own.broadcast()) => Some(true),
            Self::Within(own) => (*range.end() < own.network() || *range.start() > own.broadcast()).then_some(false),
            _ if SPECIAL.iter().any(|special| special.parse().is_ok_and(|special| holds(&special))) => Some(false),
            Self::Peer { near, .. } if range.contains(near) => Some(range.start() != range.end()),
            Self::Peer { outside, .. } if outside.iter().any(holds) => Some(false),
            Self::Peer { near, .. } if is_private(near) && !is_private(range.start()) => Some(false),
            _ => range.start().is_unspecified().then_some(true),
        }
    }
}

fn is_private(address: &IpAddr) -> bool {
    match address {
        // Tailscale and carriers use 100.64.0.0/10.
        IpAddr::V4(own) => own.is_private() || own.octets()[0] == 100,
        IpAddr::V6(own) => own.is_unique_local(),
    }
}
