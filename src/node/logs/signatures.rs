//! The known lines of `signatures/`, and the harmless ones.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use serde::Deserialize;

use super::errors::Need;
use super::log_match::LogMatch;
use super::{Logged, end_of, innermost, masked};
use crate::values::{Error, Known};

/// In the order in which they are tried.
pub const FILES: [&str; 9] = [
    include_str!("signatures/containerd.toml"),
    include_str!("signatures/containers.toml"),
    include_str!("signatures/network.toml"),
    include_str!("signatures/storage.toml"),
    include_str!("signatures/kubeadm.toml"),
    include_str!("signatures/k3s.toml"),
    include_str!("signatures/kubelet.toml"),
    include_str!("signatures/host.toml"),
    include_str!("signatures/nvidia.toml"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Root,
    Symptom,
    Noise,
}

/// When a line is normal.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Normal {
    /// The host is known not to have joined.
    BeforeTheJoin,
    /// Neither the host nor the log shows that it has.
    UnlessJoined,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Signature {
    /// In lower case, and without quotes, which logs escape. `…` is any text.
    pieces: String,
    /// Whose new start ends it: kubeadm, kubelet, containerd or k3s. Else nvidia, pod or kernel.
    pub from: String,
    /// A root names a fault, and a symptom has several causes.
    pub kind: Kind,
    /// Those that can confirm it, the likeliest first.
    #[serde(default)]
    pub checks: Vec<String>,
    pub cause: String,
    /// The line's innermost error is said after the cause.
    #[serde(default)]
    detail: bool,
    pub advice: Option<String>,
    /// Waiting does not mend it, so `join` stops.
    #[serde(default)]
    pub stops: bool,
    /// A piece of a line that shows it to be over.
    pub ends: Option<String>,
    /// It is logged once, and lasts.
    #[serde(default)]
    pub once: bool,
    /// Fewer lines than this are normal.
    #[serde(default)]
    pub at_least: u64,
    pub normal: Option<Normal>,
    /// A made-up line of this kind, for the tests.
    #[cfg_attr(not(test), expect(dead_code))]
    pub sample: String,
}

impl Signature {
    /// The first that fits a line counts, so the narrower of two comes first.
    pub fn all() -> Known<&'static [Self]> {
        #[derive(Deserialize)]
        struct File {
            signature: Vec<Signature>,
        }
        static ALL: LazyLock<Known<File>> = LazyLock::new(|| toml::from_str(&FILES.concat()).map_err(Error::failed));
        ALL.as_ref().map(|file| &file.signature[..]).map_err(Clone::clone)
    }

    pub fn first_piece(&self) -> &str {
        self.pieces.split('…').next().unwrap_or_default()
    }

    pub fn fits(&self, lower: &str) -> bool {
        end_of(&self.pieces, lower).is_some()
    }

    pub fn summary(&self, chain: &str) -> String {
        match self.detail.then(|| innermost::plain(chain).words).filter(|words| !words.is_empty()) {
            Some(words) => format!("{}: {}", self.cause, masked(&words)),
            None => self.cause.clone(),
        }
    }

    pub fn logged(&'static self, summary: &str, seen: &LogMatch) -> Logged {
        let checks = self.checks.iter().map(String::as_str).collect();
        Logged { kind: self.kind, summary: summary.to_owned(), checks, advice: self.advice.clone(), seen: seen.clone() }
    }
}

/// Whether an error says nothing of the node's health, however often it comes.
pub fn is_harmless(lower: &str) -> bool {
    static ALL: LazyLock<Vec<&str>> = LazyLock::new(|| {
        include_str!("signatures/harmless.txt")
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .collect()
    });
    static SIEVE: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
        AhoCorasick::new(ALL.iter().filter_map(|pieces| pieces.trim_start_matches('!').split('…').next())).ok()
    });
    let lacks_a_sandbox = || Need::of(lower) == Some(Need::Sandbox);
    let holds = |at: usize| ALL[at].strip_prefix('!').or_else(|| (!lacks_a_sandbox()).then_some(ALL[at]));
    SIEVE
        .iter()
        .flat_map(|sieve| super::found(sieve, lower))
        .filter_map(holds)
        .any(|pieces| end_of(pieces, lower).is_some())
}
