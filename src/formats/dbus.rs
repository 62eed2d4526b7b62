//! The one D-Bus call that is needed, `Properties.Get` on a systemd unit, in little-endian wire format.

/// Of a message, up to the length of its header fields.
pub const FIXED_BYTES: usize = 16;
const SIGNAL: u8 = 4;
const METHOD_RETURN: u8 = 2;

fn align(bytes: &mut Vec<u8>, to: usize) {
    bytes.resize(bytes.len().next_multiple_of(to), 0);
}

fn put_string(bytes: &mut Vec<u8>, text: &str) {
    align(bytes, 4);
    bytes.extend((text.len() as u32).to_le_bytes());
    bytes.extend(text.bytes().chain([0]));
}

fn number(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// As `bus_label_escape` in systemd has it.
fn object_path(unit: &str) -> String {
    let escaped = |(at, byte): (usize, u8)| match byte.is_ascii_alphabetic() || at > 0 && byte.is_ascii_digit() {
        true => char::from(byte).to_string(),
        false => format!("_{byte:02x}"),
    };
    format!("/org/freedesktop/systemd1/unit/{}", unit.bytes().enumerate().map(escaped).collect::<String>())
}

pub fn get(serial: u32, unit: &str, property: &str) -> Vec<u8> {
    let mut body = Vec::new();
    put_string(
        &mut body,
        &format!("org.freedesktop.systemd1.{}", if property == "MainPID" { "Service" } else { "Unit" }),
    );
    put_string(&mut body, property);
    // The signature, then the path, interface, member and destination.
    let mut fields = b"\x08\x01g\0\x02ss\0".to_vec();
    let path = object_path(unit);
    for (code, kind, value) in [
        (1, b'o', path.as_str()),
        (2, b's', "org.freedesktop.DBus.Properties"),
        (3, b's', "Get"),
        (6, b's', "org.freedesktop.systemd1"),
    ] {
        align(&mut fields, 8);
        fields.extend([code, 1, kind, 0]);
        put_string(&mut fields, value);
    }
    let mut message = b"l\x01\0\x01".to_vec();
    message.extend([body.len() as u32, serial, fields.len() as u32].into_iter().flat_map(u32::to_le_bytes));
    message.extend(fields);
    align(&mut message, 8);
    [message, body].concat()
}

/// What the fixed start of a message says.
pub struct Header {
    pub is_signal: bool,
    is_return: bool,
    fields_bytes: usize,
    /// Of the header fields and the body.
    pub rest_bytes: usize,
}

impl Header {
    pub fn parse(start: &[u8; FIXED_BYTES]) -> Option<Self> {
        let fields_bytes = number(start, 12).filter(|_| start[0] == b'l')?.checked_next_multiple_of(8)?;
        let rest_bytes = fields_bytes.checked_add(number(start, 4)?)?;
        Some(Self { is_signal: start[1] == SIGNAL, is_return: start[1] == METHOD_RETURN, fields_bytes, rest_bytes })
    }

    /// The string or number that is returned, as `systemctl show` prints it. `None` for an error.
    pub fn value(&self, rest: &[u8]) -> Option<String> {
        let body = rest.get(self.fields_bytes..).filter(|_| self.is_return)?;
        match body.first_chunk()? {
            b"\x01u\0" => Some(number(body, 4)?.to_string()),
            b"\x01s\0" => Some(str::from_utf8(body.get(8..)?.get(..number(body, 4)?)?).ok()?.to_owned()),
            _ => None,
        }
    }
}

#[test]
fn a_reply_of_systemd_257_is_read_and_one_that_is_cut_off_is_not() {
    let fields =
        b"\x05\x01u\0\x01\0\0\0\x07\x01s\0\x18\0\0\0org.freedesktop.systemd1\0\0\0\0\0\0\0\0\x08\x01g\0\x01v\0\0";
    for (start, body, value) in [
        (b"l\x02\x01\x01\x0f\0\0\0\x01\0\0\0\x37\0\0\0", &b"\x01s\0\0\x06\0\0\0active\0"[..], "active"),
        (b"l\x02\x01\x01\x08\0\0\0\x03\0\0\0\x37\0\0\0", b"\x01u\0\0\xbf\x03\0\0", "959"),
    ] {
        let (header, rest) = (Header::parse(start).unwrap(), [fields, body].concat());
        assert_eq!((header.rest_bytes, header.value(&rest).unwrap().as_str()), (rest.len(), value));
        assert!((0..rest.len() - 1).all(|length| header.value(&rest[..length]).is_none()));
    }
    assert_eq!(object_path("k3s-agent.service"), "/org/freedesktop/systemd1/unit/k3s_2dagent_2eservice");
}
