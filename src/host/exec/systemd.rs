//! systemd, over the socket that `systemctl` uses as root. It needs no D-Bus daemon.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::formats::dbus::{self, Header};
use crate::host::{Host, clock, trace};

const SOCKET: &str = "/run/systemd/private";
const DEADLINE: Duration = Duration::from_secs(3);
const MAX_MESSAGE_BYTES: usize = 1 << 20;

impl Host {
    /// What `systemctl show` prints for these properties. `None` where that has to be run, as without root.
    pub fn unit_properties(&self, unit: &str, properties: &'static [&'static str]) -> Option<String> {
        let own = self.live.then(|| unit.to_owned())?;
        trace::timed(
            || clock::within(DEADLINE, move || ask(&own, properties)).flatten(),
            |shown| format!("D-Bus {SOCKET} {unit} -> {}", shown.as_deref().unwrap_or("no answer").replace('\n', " ")),
        )
    }
}

fn ask(unit: &str, properties: &[&str]) -> Option<String> {
    let stream = UnixStream::connect(SOCKET).ok()?;
    let mut replies = BufReader::new(&stream);
    // The identity is root's, "0", in hexadecimal. No call is sent before the OK, as with systemd's own client.
    (&stream).write_all(b"\0AUTH EXTERNAL 30\r\nBEGIN\r\n").ok()?;
    let mut greeting = String::new();
    replies.read_line(&mut greeting).ok().filter(|_| greeting.starts_with("OK "))?;
    let calls: Vec<_> = (1..).zip(properties).flat_map(|(serial, name)| dbus::get(serial, unit, name)).collect();
    (&stream).write_all(&calls).ok()?;
    properties.iter().map(|name| Some(format!("{name}={}\n", next_value(&mut replies)?))).collect()
}

/// Replies come in the order of the calls. Signals come between them, unasked.
fn next_value(replies: &mut impl Read) -> Option<String> {
    loop {
        let mut start = [0; dbus::FIXED_BYTES];
        replies.read_exact(&mut start).ok()?;
        let header = Header::parse(&start).filter(|header| header.rest_bytes <= MAX_MESSAGE_BYTES)?;
        let mut rest = vec![0; header.rest_bytes];
        replies.read_exact(&mut rest).ok()?;
        if !header.is_signal {
            return header.value(&rest);
        }
    }
}
