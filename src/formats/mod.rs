//! Pure readers of other programs' files, each by its owner's grammar. Checks and edits read with the same ones.

pub mod bolt;
pub mod boot_menu;
pub mod cited_lines;
pub mod dbus;
pub mod environment_file;
pub mod fstab;
pub mod go_template;
pub mod go_types;
mod grammar;
pub mod histogram;
pub mod ini;
pub mod k3s_template;
pub mod kernel_config;
pub mod kubelet_config;
pub mod kubelet_flags;
pub mod lines;
pub mod log_record;
pub mod module_list;
pub mod multipath;
pub mod nftables;
pub mod proc_net;
pub mod rpmdb;
pub mod ruleset;
pub mod shell;
pub mod sysctl;
pub mod toml_file;
pub mod words;
pub mod xml;
pub mod yaml;

use std::hash::{Hash, Hasher};
use std::ops::Range;

use crate::values::Error;

pub use grammar::Grammar;

/// One thing that a file says. A file's meaning is the list of them: comments and layout are no part of it.
#[derive(Clone, Debug, Default)]
pub struct Directive {
    pub key: String,
    pub value: String,
    /// The line on which it starts, counted from 1.
    pub line: usize,
    /// The bytes in which the value is written.
    pub span: Range<usize>,
}

impl PartialEq for Directive {
    fn eq(&self, other: &Self) -> bool {
        (&self.key, &self.value) == (&other.key, &other.value)
    }
}

impl Eq for Directive {}

impl Hash for Directive {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.key, &self.value).hash(state);
    }
}

/// One character of a value, and its bytes in the file. `span` is `None` if an edit cannot change it.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceChar {
    pub character: char,
    pub span: Option<Range<usize>>,
}

impl SourceChar {
    /// The characters of a part of a file that has no quoting or escapes.
    pub fn all_in(file: &str, span: Range<usize>) -> impl Iterator<Item = Self> {
        file[span.clone()].char_indices().map(move |(at, character)| Self::at(span.start + at, character))
    }

    fn at(start: usize, character: char) -> Self {
        Self { character, span: Some(start..start + character.len_utf8()) }
    }

    /// A character that is escaped by the backslash at `start`.
    fn escaped(start: usize, character: char) -> Self {
        Self { character, span: Some(start..start + 1 + character.len_utf8()) }
    }

    pub fn text(chars: &[Self]) -> String {
        chars.iter().map(|one| one.character).collect()
    }
}

/// Why a file cannot be read or edited, and where. It never quotes a value, which may be a secret.
#[derive(Clone, Debug, PartialEq)]
pub struct LineError {
    /// Set where the cause lies in a file that was read before this one.
    file: Option<String>,
    pub line: usize,
    pub cause: String,
}

pub type Parsed<T> = Result<T, LineError>;

impl LineError {
    pub fn new(line: usize, cause: impl Into<String>) -> Self {
        Self { file: None, line, cause: cause.into() }
    }

    /// The kind is not `malformed`, because the program that owns the file may accept what we cannot parse.
    pub fn in_file(self, path: &str) -> Error {
        Error::failed(format!("{}:{}: {}", self.file.as_deref().unwrap_or(path), self.line, self.cause))
    }
}
