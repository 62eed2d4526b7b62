use serde::{Deserialize, Serialize};

use super::{text, url};

/// What a finding rests on: a line of a file, or the answer of a program or socket.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Evidence {
    /// A file on the host, or the name of what was asked.
    pub path: String,
    pub line: Option<usize>,
    pub text: String,
}

impl Evidence {
    pub fn new(path: impl Into<String>, text: impl AsRef<str>) -> Self {
        Self { path: url::hide_paths(&path.into()), line: None, text: text::redact(text.as_ref().trim()) }
    }

    /// `line` counts from 1.
    pub fn at(path: impl Into<String>, line: usize, text: impl AsRef<str>) -> Self {
        Self { line: Some(line), ..Self::new(path, text) }
    }

    /// `path:line`, as an editor takes it.
    pub fn place(&self) -> String {
        match self.line {
            Some(line) => format!("{}:{line}", self.path),
            None => self.path.clone(),
        }
    }
}
