//! What the kernel tells over netlink: addresses, and nf_tables' rules.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::os::fd::AsRawFd;

use nix::ifaddrs::getifaddrs;
use nix::libc::{NFNL_SUBSYS_NFTABLES, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR};
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};
use serde::Serialize;

use crate::formats::ruleset::netlink::{self, Chain};
use crate::host::{Host, Query, failed, trace};
use crate::values::Known;

const HEADER_BYTES: usize = 16;
/// The kernel fills no part of a listing beyond 32 KiB.
const PART_BYTES: usize = 64 << 10;

impl Host {
    /// True spares a host with no firewall the programs that list its rules. Asking loads nf_tables, so that has to be
    /// in the kernel already.
    pub fn nf_tables_drops_nothing(&self, ignored_tables: &[&str]) -> bool {
        let mut tables = BTreeSet::new();
        let accepts = |message: &[u8]| match Chain::parse(message) {
            Some(chain) if !chain.filters_ip() || ignored_tables.contains(&chain.table) => true,
            Some(Chain { family, table, drops_by_policy: false }) => {
                tables.extend((table != "nat").then(|| (family, table.to_owned())));
                true
            }
            _ => false,
        };
        self.live
            && all_in(netlink::GET_CHAINS, &netlink::request(None), accepts)
            && tables.iter().all(|(family, table)| {
                all_in(netlink::GET_RULES, &netlink::request(Some((*family, table))), netlink::is_harmless)
            })
    }
}

/// The IPv4 addresses of all links. The kernel takes minutes to print fib_trie where there are many routes.
#[derive(Serialize)]
#[serde(tag = "query")]
pub struct Ipv4Addresses {}

impl Query for Ipv4Addresses {
    type Answer = Vec<IpAddr>;

    fn ask(&self) -> Known<Vec<IpAddr>> {
        let all =
            trace::io("list", "the addresses", || Ok(getifaddrs()?)).map_err(failed("list", "the host's addresses"))?;
        Ok(all.filter_map(|one| Some(one.address?.as_sockaddr_in()?.ip().into())).collect())
    }
}

/// Whether each message of a listing passes a test. False also where the listing fails, as without root, or the rules
/// change during it.
fn all_in(kind: u16, request: &[u8], test: impl FnMut(&[u8]) -> bool) -> bool {
    let describe =
        |all: &bool| format!("netlink nf_tables listing {kind} -> {}", if *all { "harmless" } else { "left" });
    trace::timed(|| list(kind, request, test).is_some(), describe)
}

fn list(kind: u16, request: &[u8], mut test: impl FnMut(&[u8]) -> bool) -> Option<()> {
    let kernel =
        socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkNetFilter).ok()?;
    let length = ((HEADER_BYTES + request.len()) as u32).to_ne_bytes();
    let words = [(NFNL_SUBSYS_NFTABLES as u16) << 8 | kind, (NLM_F_REQUEST | NLM_F_DUMP) as u16].map(u16::to_ne_bytes);
    send(kernel.as_raw_fd(), &[&length[..], &words.concat(), &[0; 8], request].concat(), MsgFlags::empty()).ok()?;
    let mut buffer = vec![0; PART_BYTES];
    loop {
        // The kernel queues each part before the call that asks for it returns.
        let filled = recv(kernel.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT).ok().filter(|bytes| *bytes > 0)?;
        let mut part = &buffer[..filled];
        while let Some(&[a, b, c, d, e, f, g, h]) = part.first_chunk() {
            let length = u32::from_ne_bytes([a, b, c, d]) as usize;
            let [kind, flags] = [[e, f], [g, h]].map(|word| i32::from(u16::from_ne_bytes(word)));
            let payload = part.get(HEADER_BYTES..length).filter(|_| flags & NLM_F_DUMP_INTR == 0)?;
            match kind {
                NLMSG_DONE => return payload.starts_with(&[0; 4]).then_some(()),
                NLMSG_ERROR => return None,
                _ => test(payload).then_some(())?,
            }
            part = part.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}
