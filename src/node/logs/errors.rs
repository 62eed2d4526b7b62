//! Errors that no signature knows. They are grouped by shape, and count if they are fatal or keep recurring.

use std::collections::HashMap;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::innermost::{self, Plain};
use super::log_match::{Line, LogMatch};
use super::{Kind, Logged, masked};

/// Bounds the memory.
const MAX_SHAPES: usize = 2048;
/// A log this short is an excerpt that somebody has picked, so each error in it counts.
pub const EXCERPT_LINES: usize = 24;
const RECURRING_TIMES: u64 = 3;
/// A burst that is shorter is a race, as at each start.
const RECURRING_SECONDS: i64 = 120;

/// What a pod can fail to get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Sandbox,
    Volume,
    Image,
    Container,
}

/// How errors name each, in lower case. The first that an error has counts.
const NEEDS: &[(&str, Need)] = &[
    ("runpodsandbox", Need::Sandbox),
    ("createpodsandbox", Need::Sandbox),
    ("failed to create sandbox", Need::Sandbox),
    ("create pod sandbox", Need::Sandbox),
    ("generate sandbox config", Need::Sandbox),
    ("mountvolume.", Need::Volume),
    ("mapvolume.", Need::Volume),
    ("mount failed", Need::Volume),
    ("pullimage", Need::Image),
    ("errimagepull", Need::Image),
    ("failed to pull", Need::Image),
    ("startcontainer", Need::Container),
    ("createcontainer", Need::Container),
];

impl Need {
    pub fn of(lower: &str) -> Option<Self> {
        static SIEVE: LazyLock<Option<AhoCorasick>> =
            LazyLock::new(|| AhoCorasick::new(NEEDS.iter().map(|(piece, _)| piece)).ok());
        let mut needs = super::found(SIEVE.as_ref()?, lower).into_iter().map(|at| NEEDS[at].1);
        needs.find(|need| *need != Self::Volume || !lower.contains("unmountvolume"))
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Sandbox => "sandbox",
            Self::Volume => "volume",
            Self::Image => "image",
            Self::Container => "container",
        }
    }

    fn failure(self) -> &'static str {
        match self {
            Self::Sandbox => "a pod gets no sandbox",
            Self::Volume => "a volume cannot be mounted",
            Self::Image => "an image cannot be pulled",
            Self::Container => "a container cannot be started",
        }
    }
}

struct Shape {
    /// The program that it has killed, if any.
    dead: Option<String>,
    need: Option<Need>,
    plain: Plain,
    seen: LogMatch,
    /// How often it came again after a success. That was then another pod's, and says nothing of this one.
    relapses: u64,
}

#[derive(Default)]
pub struct Errors(HashMap<String, Shape>);

impl Errors {
    pub fn note(&mut self, line: Line, chain: &str, dead: Option<&str>) {
        let (plain, need) = (innermost::plain(chain), Need::of(&chain.to_ascii_lowercase()));
        // One fault is logged by each layer that it passes, and with other numbers each time.
        let innermost = plain.words.rsplit(": ").next().unwrap_or_default();
        let words = innermost.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
        let key = words.fold(format!("{dead:?} {need:?}"), |key, word| key + word);
        if self.0.len() >= MAX_SHAPES {
            self.0.retain(|_, shape| shape.seen.count > 1 || shape.dead.is_some());
        }
        if self.0.len() < MAX_SHAPES || self.0.contains_key(&key) {
            let new = || Shape { dead: dead.map(str::to_owned), need, plain, seen: LogMatch::new(line), relapses: 0 };
            let Shape { seen, relapses, .. } = self.0.entry(key).or_insert_with(new);
            *relapses += u64::from(seen.is_past && need.is_some());
            // Errors that are far apart are each on their own.
            if dead.is_none() && seen.was_long_before(line) {
                (*seen, *relapses) = (LogMatch::new(line), 0);
            }
            seen.again(line);
        }
    }

    /// A program has come up, which ends its deaths.
    pub fn end_deaths(&mut self, program: &str) {
        self.end(|shape| shape.dead.as_ref().is_some_and(|dead| dead.is_empty() || dead == program));
    }

    /// Something has succeeded: what a pod needs, or else the node's start.
    pub fn end_failures(&mut self, need: Option<Need>) {
        self.end(|shape| shape.dead.is_none() && shape.need == need && shape.relapses < RECURRING_TIMES);
    }

    fn end(&mut self, test: impl Fn(&Shape) -> bool) {
        self.0.values_mut().filter(|shape| test(shape)).for_each(|shape| shape.seen.is_past = true);
    }

    /// At the end of a log. A death lasts until the next start.
    pub fn lapse(&mut self, end: Option<i64>) {
        self.0.values_mut().filter(|shape| shape.dead.is_none()).for_each(|shape| shape.seen.lapse_by_its_pace(end));
    }

    /// The deaths that still stand, the first first.
    pub fn deaths(&self) -> Vec<(&str, Logged)> {
        let standing = self.0.values().filter(|shape| !shape.seen.is_past);
        let mut all: Vec<_> = standing.filter_map(|shape| Some((shape.dead.as_deref()?, shape.logged()))).collect();
        all.sort_by_key(|(_, death)| death.seen.number);
        all
    }

    pub fn has_died(&self, program: &str) -> impl Iterator<Item = &LogMatch> {
        self.0.values().filter(move |shape| shape.dead.as_deref() == Some(program)).map(|shape| &shape.seen)
    }

    /// The first death whose innermost error is of no known kind.
    pub fn unknown(&self) -> Option<LogMatch> {
        let unknown =
            self.0.values().filter(|shape| shape.dead.is_some() && shape.plain.kind.is_none() && !shape.seen.is_past);
        unknown.map(|shape| shape.seen.clone()).min_by_key(|seen| seen.number)
    }

    /// Those that still go on, in a log of this many lines and seconds.
    pub fn recurring(&self, lines: usize, seconds: i64) -> Vec<Logged> {
        let counts = |Shape { dead, need, seen, .. }: &&Shape| {
            // A log may have been cut down to the time of the fault.
            let lasts = seen.span().is_none_or(|own| own >= RECURRING_SECONDS.min(seconds / 2));
            let recurs = seen.count >= RECURRING_TIMES && (lasts || need.is_some());
            dead.is_none() && !seen.is_past && (recurs || lines <= EXCERPT_LINES)
        };
        let mut all: Vec<_> = self.0.values().filter(counts).map(Shape::logged).collect();
        all.sort_by_key(|one| (one.seen.number, one.summary.clone()));
        all
    }
}

impl Shape {
    fn logged(&self) -> Logged {
        let Plain { words, kind } = &self.plain;
        let summary = match (self.dead.as_deref(), self.need) {
            (Some(""), _) => format!("a service exits: {words}"),
            (Some(program), _) => format!("{program} exits: {words}"),
            (None, Some(need)) => format!("{}: {words}", need.failure()),
            (None, None) => words.clone(),
        };
        Logged {
            kind: if kind.is_some() || self.dead.is_some() || self.need.is_some() { Kind::Root } else { Kind::Symptom },
            summary: masked(&summary),
            checks: kind.map_or(Vec::new(), |kind| kind.checks.to_vec()),
            advice: Some(kind.map_or("correct the problem that the error reports", |kind| kind.advice).to_owned()),
            seen: self.seen.clone(),
        }
    }
}
