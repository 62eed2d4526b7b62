//! What can lie at a path. The journal stores these, so their serialised form is part of its format.

use serde::{Deserialize, Serialize};

/// What lies at a path, with a last link not followed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Node {
    Absent,
    Folder,
    Link(String),
    File(Content),
}

/// A file's bytes as editable text. Bytes that are not UTF-8 are held as Latin-1, which gives each one back.
#[derive(Clone, Debug, Default, Eq, Serialize, Deserialize)]
pub struct Content {
    pub text: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) latin1: bool,
    /// The permissions to give it. Without any, a file keeps its own, and a new one is readable by all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
    /// User and group, unless root's. They are given back to a file that was removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) owner: Option<(u32, u32)>,
}

/// A `chmod` is no edit.
impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, self.latin1) == (&other.text, other.latin1)
    }
}

impl Content {
    pub(super) fn from_bytes(bytes: Vec<u8>) -> Self {
        match String::from_utf8(bytes) {
            Ok(text) => Self { text, ..Self::default() },
            Err(error) => Self {
                text: error.as_bytes().iter().map(|&byte| char::from(byte)).collect(),
                latin1: true,
                ..Self::default()
            },
        }
    }

    /// Other text, in this file's encoding.
    pub fn with_text(&self, text: String) -> Self {
        Self { mode: self.mode, ..Self::from_bytes(Self { text, ..*self }.to_bytes()) }
    }

    pub fn with_mode(self, mode: u32) -> Self {
        Self { mode: Some(mode), ..self }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        match self.latin1 {
            true => self.text.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect(),
            false => self.text.clone().into_bytes(),
        }
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::values::seeded())]
    #[test]
    fn any_bytes_survive_an_edit(bytes in proptest::prelude::any::<Vec<u8>>()) {
        let content = Content::from_bytes(bytes.clone());
        let edited = content.with_text(format!("{}\n", content.text));
        proptest::prop_assert_eq!(edited.to_bytes(), [bytes, b"\n".to_vec()].concat());
    }
}
