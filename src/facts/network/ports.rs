//! Sockets that listen, and who holds them.

use std::net::{IpAddr, SocketAddr};

use crate::facts::{Facts, OF_FILES};
use crate::formats::proc_net::socket_address;
use crate::host::{Node, Tracked};
use crate::settings::Protocol;
use crate::values::{Evidence, Known, path, text};

#[derive(Clone, Debug)]
pub struct Listener {
    pub protocol: Protocol,
    pub address: IpAddr,
    pub port: u16,
    inode: String,
    pub evidence: Evidence,
}

pub fn listeners(facts: &Facts) -> Known<Vec<Listener>> {
    facts.remember(&format!("{OF_FILES}listeners"), || read_listeners(facts))
}

fn read_listeners(facts: &Facts) -> Known<Vec<Listener>> {
    let mut listeners = Vec::new();
    // The states are TCP's LISTEN, and CLOSE, which is what an unconnected UDP socket shows.
    let (tcp, udp) = ((Protocol::Tcp, "0A"), (Protocol::Udp, "07"));
    for (file, (protocol, listening)) in [("tcp", tcp), ("tcp6", tcp), ("udp", udp), ("udp6", udp)] {
        let file = format!("/proc/net/{file}");
        // A busy host has hundreds of thousands of connections, so those are skipped without being parsed.
        let table =
            if file.ends_with("tcp") { facts.kernel_file(&file)? } else { facts.host.text(&file)?.unwrap_or_default() };
        listeners.extend(text::numbered(&table).filter_map(|(number, line)| {
            let mut fields = line.split_ascii_whitespace();
            let (address, port) = fields.nth(1)?.split_once(':').filter(|_| fields.nth(1) == Some(listening))?;
            let (address, port) = (socket_address(address)?, u16::from_str_radix(port, 16).ok()?);
            let evidence = Evidence::at(&file, number, format!("{} is bound", SocketAddr::new(address, port)));
            Some(Listener { protocol, address, port, inode: fields.nth(5)?.to_owned(), evidence })
        }));
    }
    Ok(listeners)
}

/// The name and id of the process that has a socket open, if that can be seen.
pub fn holder(facts: &Facts, listener: &Listener) -> Option<(String, String)> {
    let socket = Node::Link(format!("socket:[{}]", listener.inode));
    let holds = |pid: &&String| {
        let open = facts.host.list(&format!("/proc/{pid}/fd")).unwrap_or_default();
        open.iter().any(|fd| facts.node(&format!("/proc/{pid}/fd/{fd}")).as_ref() == Ok(&socket))
    };
    let pids = facts.host.list("/proc").ok()?;
    // Not even root may look into every process, and the port is taken whoever has it.
    let pid = Tracked::during(|| pids.iter().filter(|name| name.parse::<u32>().is_ok()).find(holds)).unchecked()?;
    Some((facts.kernel_file(&path::join("/proc", &format!("{pid}/comm"))).ok()?.trim().to_owned(), pid.clone()))
}
