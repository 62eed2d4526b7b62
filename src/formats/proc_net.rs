//! The kernel's tables under /proc/net, which give addresses in hexadecimal.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::values::Evidence;

pub const ROUTES: [&str; 2] = ["/proc/net/route", "/proc/net/ipv6_route"];
const RTF_GATEWAY: u32 = 0x2;
const RTF_REJECT: u32 = 0x200;

#[derive(Clone, Debug)]
pub struct Route {
    pub to: IpNet,
    pub link: String,
    pub has_gateway: bool,
    pub metric: u32,
    line: usize,
}

impl Route {
    pub fn evidence(&self) -> Evidence {
        let file = if self.to.addr().is_ipv4() { ROUTES[0] } else { ROUTES[1] };
        Evidence::at(file, self.line, format!("{} dev {}", self.to, self.link))
    }
}

fn hex(field: &str) -> Option<u32> {
    u32::from_str_radix(field, 16).ok()
}

pub fn ipv6(field: &str) -> Option<IpAddr> {
    Some(Ipv6Addr::from(u128::from_str_radix(field, 16).ok()?).into())
}

pub fn route(line: usize, text: &str) -> Option<Route> {
    let mut fields = Vec::with_capacity(11);
    fields.extend(text.trim_ascii_end().split_ascii_whitespace());
    let (link, to, flags, metric) = match fields[..] {
        [link, to, _, flags, _, _, metric, mask, _, _, _] => {
            let address = Ipv4Addr::from(hex(to)?.to_ne_bytes());
            (link, IpNet::new(address.into(), hex(mask)?.count_ones() as u8), hex(flags)?, metric.parse().ok()?)
        }
        [to, length, _, _, _, metric, _, _, flags, link] => {
            (link, IpNet::new(ipv6(to)?, hex(length)? as u8), hex(flags)?, hex(metric)?)
        }
        _ => return None,
    };
    let to = to.ok().filter(|_| flags & RTF_REJECT == 0 && link != "lo" && link != "*")?;
    Some(Route { to, link: link.to_owned(), has_gateway: flags & RTF_GATEWAY != 0, metric, line })
}

/// The host's own IPv4 addresses in fib_trie, where a leaf's routes follow the line with its address.
pub fn local_addresses(trie: &str) -> impl Iterator<Item = IpAddr> {
    memchr::memmem::find_iter(trie.as_bytes(), "/32 host LOCAL").filter_map(|at| {
        let leaf = trie[..at].lines().rev().find_map(|line| line.trim().strip_prefix("|-- "))?;
        leaf.parse().ok()
    })
}

/// Words of 32 bits, each in the machine's own byte order.
pub fn socket_address(hex: &str) -> Option<IpAddr> {
    let word = |digits| Some(u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?.to_ne_bytes());
    let bytes = hex.as_bytes().chunks(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(ipv4) => Some(ipv4.into()),
        Err(_) => Some(IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical()),
    }
}
