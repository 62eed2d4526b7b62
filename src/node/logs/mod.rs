//! The logs of a node's services: where they are, and the faults that they show.

mod drivers;
mod errors;
mod innermost;
mod line;
mod log_match;
mod loops;
mod reader;
mod signatures;
mod sources;
mod stuck_pods;
#[cfg(test)]
mod tests;

use aho_corasick::AhoCorasick;
pub use log_match::LogMatch;
pub use reader::{Reader, Reading};
#[cfg(test)]
pub use signatures::FILES;
pub use signatures::Kind;
pub use sources::*;
pub use stuck_pods::StuckPod;

use crate::excerpt;
use crate::values::{self, masking};

/// The advice of a check whose fault only a log explains. `diagnose` itself leaves it out.
pub const RUN_DIAGNOSE: &str = "run `nodeready diagnose`, which finds the cause in the log";

/// A fault that a log shows.
#[derive(Clone, Debug)]
pub struct Logged {
    pub kind: Kind,
    pub summary: String,
    /// The checks that can confirm it, the likeliest first.
    pub checks: Vec<&'static str>,
    pub advice: Option<String>,
    pub seen: LogMatch,
}

impl Logged {
    fn new(kind: Kind, summary: &str, checks: &[&'static str], seen: &LogMatch) -> Self {
        Self { kind, summary: summary.to_owned(), checks: checks.to_vec(), advice: None, seen: seen.clone() }
    }
}

/// Where the last of some pieces ends, if a text has all in their order. `…` stands between them.
fn end_of(pieces: &str, text: &str) -> Option<usize> {
    pieces.split('…').try_fold(0, |from, piece| Some(from + values::text::find(&text[from..], piece)? + piece.len()))
}

fn masked(text: &str) -> String {
    masking::text(&excerpt::log_line(text))
}

/// The numbers of a sieve's pieces that a text has, in order.
fn found(sieve: &AhoCorasick, text: &str) -> Vec<usize> {
    // This search is the quicker one, and for most lines the only one.
    let Some(first) = sieve.find(text) else { return Vec::new() };
    let from = first.end().saturating_sub(sieve.max_pattern_len());
    let mut all: Vec<_> =
        sieve.find_overlapping_iter(&text.as_bytes()[from..]).map(|one| one.pattern().as_usize()).collect();
    all.sort_unstable();
    all.dedup();
    all
}
