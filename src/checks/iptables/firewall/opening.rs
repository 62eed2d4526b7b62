//! The rule that lets one flow pass, in each program's words.

use crate::formats::ruleset::Path;
use crate::node::flows::{Flow, Match};

pub fn nft(flow: &Flow) -> String {
    let family = if flow.packet.is_ipv6 { "ip6" } else { "ip" };
    let spell = |one: &Match| match one {
        Match::Port(port) => format!("{} dport {} ", port.protocol, port.number),
        Match::From(range) => format!("{family} saddr {range} "),
        Match::To(range) => format!("{family} daddr {range} "),
        Match::Loopback => if flow.packet.path == Path::In { "iifname lo " } else { "oifname lo " }.to_owned(),
        Match::Established => "ct state established,related ".to_owned(),
    };
    flow.opening.iter().map(spell).collect::<String>() + "accept"
}

pub fn iptables(flow: &Flow) -> String {
    let spell = |one: &Match| match one {
        Match::Port(port) => format!("-p {0} -m {0} --dport {1} ", port.protocol, port.number),
        Match::From(range) => format!("-s {range} "),
        Match::To(range) => format!("-d {range} "),
        Match::Loopback => if flow.packet.path == Path::In { "-i lo " } else { "-o lo " }.to_owned(),
        Match::Established => "-m conntrack --ctstate RELATED,ESTABLISHED ".to_owned(),
    };
    flow.opening.iter().map(spell).collect::<String>() + "-j ACCEPT"
}
