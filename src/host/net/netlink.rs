//! Listings from the kernel's nf_tables.

use std::os::fd::AsRawFd;

use nix::libc::{NFNL_SUBSYS_NFTABLES, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR};
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};

use crate::host::{Host, trace};

const HEADER_BYTES: usize = 16;
/// The kernel fills no part of a listing beyond 32 KiB.
const PART_BYTES: usize = 64 << 10;

impl Host {
    /// Whether each message of a listing passes a test. False also where the listing fails, as without root, or the
    /// rules change during it. Asking loads nf_tables, so that has to be in the kernel.
    pub fn all_in_nf_tables(&self, kind: u16, request: &[u8], test: impl FnMut(&[u8]) -> bool) -> bool {
        let describe =
            |all: &bool| format!("netlink nf_tables listing {kind} -> {}", if *all { "read" } else { "left" });
        self.live && trace::timed(|| list(kind, request, test).is_some(), describe)
    }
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
