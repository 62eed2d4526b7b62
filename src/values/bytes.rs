//! Any bytes as text, and back without loss: the names of files, the targets of links, and what files hold.
//!
//! UTF-8 stands for itself. Each other byte is held as a character of a private range, which no parser takes for a
//! space or a quote.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// A byte of 0x80 or above is held as the character `BASE + byte`.
const BASE: u32 = 0x10_FE00;

pub fn to_text(bytes: &[u8]) -> String {
    let hold =
        |bytes: &[u8]| bytes.iter().filter_map(|&byte| char::from_u32(BASE + u32::from(byte))).collect::<String>();
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        // A character of the private range that is really there is held as its four bytes.
        text += &replace_held(chunk.valid(), |c, _| hold(c.to_string().as_bytes()));
        text += &hold(chunk.invalid());
    }
    text
}

/// The same, without a copy for ordinary text.
pub fn into_text(bytes: Vec<u8>) -> String {
    match String::from_utf8(bytes) {
        Ok(text) if !may_hold(&text) => text,
        Ok(text) => to_text(text.as_bytes()),
        Err(error) => to_text(error.as_bytes()),
    }
}

pub fn from_text(text: &str) -> Vec<u8> {
    if !may_hold(text) {
        return text.into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match held(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

pub fn name_to_text(name: impl AsRef<OsStr>) -> String {
    into_text(name.as_ref().as_bytes().to_vec())
}

pub fn name_from_text(text: &str) -> OsString {
    OsString::from_vec(from_text(text))
}

/// For people: each byte that is not UTF-8 as `\xe9`. In JSON, the `backslash` has to be a double one.
pub fn shown(text: &str, backslash: &str) -> String {
    replace_held(text, |_, byte| format!("{backslash}x{byte:02x}")).into_owned()
}

/// Whether a character stands for a byte that is not UTF-8.
pub fn is_held(c: char) -> bool {
    held(c).is_some()
}

fn held(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(BASE)?).ok().filter(|byte| !byte.is_ascii())
}

/// Each held character starts with this byte, which ordinary text never has.
fn may_hold(text: &str) -> bool {
    memchr::memchr(0xf4, text.as_bytes()).is_some()
}

fn replace_held(text: &str, by: impl Fn(char, u8) -> String) -> std::borrow::Cow<'_, str> {
    if !may_hold(text) {
        return text.into();
    }
    text.chars().map(|c| held(c).map_or(c.to_string(), |byte| by(c, byte))).collect::<String>().into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_is_not_utf8_is_shown_as_a_number() {
        assert_eq!(shown(&to_text(b"caf\xe9 caf\xc3\xa9"), "\\"), "caf\\xe9 café");
        assert_eq!(to_text(b"a\xa0\x85").trim().chars().count(), 3, "Latin-1 has these as spaces");
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]
        #[test]
        fn any_bytes_come_back(parts in any::<Vec<(u8, char, u8)>>()) {
            let part = |&(byte, c, private): &(u8, char, u8)| {
                let private = char::from_u32(BASE + u32::from(private)).unwrap();
                [&[byte], format!("{c}{private}").as_bytes()].concat()
            };
            let bytes: Vec<u8> = parts.iter().flat_map(part).collect();
            prop_assert_eq!(from_text(&to_text(&bytes)), bytes);
        }
    }
}
