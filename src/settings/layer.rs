//! Settings as they were given: text, with where it came from.

use std::fmt;

use serde::{Deserialize, Serialize};
use toml::de::{DeTable, DeValue};

use crate::values::{Error, Known, text};

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// A default.
    Assumed,
    Profile(String),
    File {
        path: String,
        line: usize,
    },
    Variable(String),
    Flag(String),
    /// The join command that the operator pasted.
    Pasted,
    /// Found on the host; the text says where.
    Host(String),
    Cluster,
}

impl Source {
    pub fn is_operator(&self) -> bool {
        matches!(self, Self::File { .. } | Self::Variable(_) | Self::Flag(_) | Self::Pasted)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Assumed => f.write_str("assumed"),
            Self::Profile(name) => write!(f, "profile {name}"),
            Self::File { path, line } => write!(f, "{path}:{line}"),
            Self::Variable(name) | Self::Host(name) => f.write_str(name),
            Self::Flag(name) => write!(f, "--{name}"),
            Self::Pasted => f.write_str("the pasted command"),
            Self::Cluster => f.write_str("the cluster"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sourced<T> {
    pub value: T,
    pub source: Source,
}

impl<T> Sourced<T> {
    pub fn new(value: T, source: Source) -> Self {
        Self { value, source }
    }
}

/// One value for one key. A list is an entry for each item.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub key: String,
    pub text: String,
    pub source: Source,
    /// It was written as an item of a list.
    pub listed: bool,
}

impl Entry {
    pub fn new(key: &str, text: impl Into<String>, source: Source) -> Self {
        Self { key: key.to_owned(), text: text.into(), source, listed: false }
    }
}

pub fn parse_file(path: &str, bytes: &[u8]) -> Known<Vec<Entry>> {
    parse(path, bytes, |line| Source::File { path: path.to_owned(), line })
}

/// Reads a settings file or a profile. Errors never quote it, since it may hold a token.
pub fn parse(path: &str, bytes: &[u8], source: impl Fn(usize) -> Source) -> Known<Vec<Entry>> {
    let file =
        decode(bytes).map_err(|line| Error::usage(format!("{path}:{line}: not UTF-8 text; save the file as UTF-8")))?;
    let table = DeTable::parse(&file).map_err(|error| {
        Error::malformed(path, Some(text::line_of(&file, error.span().map_or(0, |span| span.start))), error.message())
    })?;
    let mut pairs: Vec<_> = table.get_ref().iter().collect();
    pairs.sort_by_key(|(key, _)| key.span().start);
    let (mut entries, mut line, mut counted) = (Vec::new(), 1, 0);
    for (key, value) in pairs {
        line += text::line_of(&file[counted..], key.span().start - counted) - 1;
        counted = key.span().start;
        let (items, listed) = match value.get_ref() {
            DeValue::Array(items) => (items.iter().collect(), true),
            _ => (vec![value], false),
        };
        // An empty list still has a key, which may be misspelt.
        if items.is_empty() {
            entries.push(Entry { listed, ..Entry::new(key.get_ref(), "", source(line)) });
        }
        for item in items {
            let text = match item.get_ref() {
                DeValue::String(text) => text.to_string(),
                // As written: `1.30` is a version, not the number 1.3.
                DeValue::Integer(_) | DeValue::Float(_) | DeValue::Boolean(_) => file[item.span()].to_owned(),
                _ => {
                    let why =
                        format!("{path}:{line}: `{key}` must be text or a list; the settings file has no TOML tables");
                    return Err(Error::usage(why));
                }
            };
            entries.push(Entry { listed, ..Entry::new(key.get_ref(), text, source(line)) });
        }
    }
    Ok(entries)
}

/// UTF-8 text without its byte order mark, or the first line that is not UTF-8.
pub fn decode(bytes: &[u8]) -> Result<String, usize> {
    match str::from_utf8(bytes) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) => Err(text::line_of(&String::from_utf8_lossy(bytes), error.valid_up_to())),
    }
}
