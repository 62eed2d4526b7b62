//! What the host's firewall lets in.

pub mod firewalld;
pub mod rulesets;
pub mod ufw;

pub use firewalld::Zone;

use ipnet::IpNet;

use crate::settings::{Port, Protocol};

/// What a set of rules accepts.
#[derive(Clone, Debug, Default)]
pub struct Openings {
    pub everything: bool,
    /// The first and the last port. `None` is both protocols.
    ports: Vec<(Option<Protocol>, u16, u16)>,
    /// All traffic from these.
    pub sources: Vec<IpNet>,
}

impl Openings {
    pub fn has_port(&self, port: Port) -> bool {
        let holds = |(protocol, first, last): &(Option<Protocol>, u16, u16)| {
            protocol.is_none_or(|own| own == port.protocol) && (*first..=*last).contains(&port.number)
        };
        self.everything || self.ports.iter().any(holds)
    }

    pub fn has_source(&self, range: &IpNet) -> bool {
        self.everything || self.sources.iter().any(|own| own.contains(range))
    }

    /// `ports` is one, a range, or a list of them.
    fn open(&mut self, protocol: &str, ports: &str) {
        for range in ports.split([',', ' ', '{', '}']) {
            let (first, last) = range.split_once(['-', ':']).unwrap_or((range, range));
            if let (Ok(first), Ok(last)) = (first.parse(), last.parse()) {
                self.ports.push((protocol.parse().ok(), first, last));
            }
        }
    }
}

/// A network, or one address.
fn network(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| Some(text.parse::<std::net::IpAddr>().ok()?.into()))
}
