//! Reaching a Service from within a sandbox's network namespace.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use nix::sched::{CloneFlags, setns};

use crate::host::Guard;
use crate::values::Known;

/// TCP and ARP both try again after a second.
const PATIENCE: Duration = Duration::from_millis(1200);
/// For the address of `kubernetes.default`. Any answer will do.
const DNS_QUERY: &[u8] =
    b"nr\x01\0\0\x01\0\0\0\0\0\0\x0akubernetes\x07default\x03svc\x07cluster\x05local\0\0\x01\0\x01";

#[derive(Clone, Copy)]
pub enum Probe {
    Tcp(SocketAddr),
    Dns(SocketAddr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reached {
    Yes,
    Refused,
    No,
}

impl Guard<'_> {
    /// `None` where the process has ended too soon to tell.
    pub fn reach_from(&self, process: u64, probe: Probe) -> Known<Option<Reached>> {
        self.require_this_machine()?;
        let path = format!("/proc/{process}/ns/net");
        let attempt = || {
            setns(File::open(&path).ok()?, CloneFlags::CLONE_NEWNET).ok()?;
            match send(probe).map_err(|error| error.kind()) {
                Ok(()) => Some(Reached::Yes),
                // The runtime takes the network down only after it has killed the process.
                Err(_) if File::open(&path).is_err() => None,
                Err(ErrorKind::ConnectionRefused) => Some(Reached::Refused),
                Err(_) => Some(Reached::No),
            }
        };
        Ok(std::thread::scope(|scope| scope.spawn(attempt).join()).ok().flatten())
    }
}

fn send(probe: Probe) -> io::Result<()> {
    match probe {
        Probe::Tcp(address) => TcpStream::connect_timeout(&address, PATIENCE).map(drop),
        Probe::Dns(address) => {
            let socket = UdpSocket::bind(if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
            socket.connect(address)?;
            socket.set_read_timeout(Some(PATIENCE))?;
            socket.send(DNS_QUERY)?;
            socket.recv(&mut [0; 512]).map(drop)
        }
    }
}
