//! What is copied from a private place stays private, whatever it looks like. A change says where its values come
//! from, and that decides who may read its file.

use crate::facts::Facts;
use crate::host::Content;
use crate::values::{Error, Known, text};

/// The source of text that a change copies. Names, numbers and addresses that a type has validated need none.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// A file of the host.
    File(String),
    /// A setting, by its key.
    Setting(&'static str),
    /// A login, or our own environment.
    Secret,
}

impl Origin {
    fn is_private(&self, facts: &Facts, written_to: &str) -> Known<bool> {
        Ok(match self {
            Self::File(path) => facts.canonical(path)? != written_to && facts.is_private(path)?,
            Self::Setting(key) => facts.setting_is_private(key),
            Self::Secret => true,
        })
    }
}

/// `old` with its new text. If the text is private, the same step makes the file readable by its owner only.
pub(super) fn edited(facts: &Facts, path: &str, old: &Content, text: String, origins: &[Origin]) -> Known<Content> {
    // A fallback for secrets that no `Origin` declares.
    let secrets = |file: &str| text::redact(file).matches(text::HIDDEN).count();
    let mut is_private = secrets(&text) > secrets(&old.text);
    for origin in origins {
        is_private |= origin.is_private(facts, path)?;
    }
    let new = old.with_text(text);
    if !is_private {
        return Ok(new);
    }
    match facts.foreign_owner(path)? {
        Some(user) => Err(Error::failed(format!(
            "{path} would hold private data, but user {user} owns it: change its owner to root first"
        ))),
        None => Ok(new.with_mode(old.mode.unwrap_or(u32::MAX) & Content::PRIVATE)),
    }
}
