//! What is wrong with containerd's config as such, each flaw with its repair.

mod ignored;
mod loading;
mod validation;

use crate::checks::prelude::*;
use crate::facts::containerd::Config;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// A key has no effect.
    Ignored,
    /// Whole tables have no effect, and the repair changes how the files are read.
    Misread,
    /// containerd starts, but without CRI.
    BreaksCri,
    /// containerd does not start.
    Fatal,
}

pub struct Flaw {
    pub harm: Harm,
    pub summary: String,
    pub evidence: Vec<Evidence>,
    /// Empty where only a person can tell what was meant.
    pub repair: Vec<Change>,
    /// The CRI keys that it keeps from having effect.
    pub voids: Vec<Vec<String>>,
}

impl Flaw {
    fn new(harm: Harm, summary: impl Into<String>, evidence: impl IntoIterator<Item = Evidence>) -> Self {
        Self {
            harm,
            summary: summary.into(),
            evidence: evidence.into_iter().collect(),
            repair: Vec::new(),
            voids: Vec::new(),
        }
    }

    fn repaired_by(self, repair: impl IntoIterator<Item = Change>) -> Self {
        Self { repair: repair.into_iter().collect(), ..self }
    }
}

pub fn find(config: &Config) -> Vec<Flaw> {
    let mut flaws = loading::flaws(config);
    if config.load_error.is_none() {
        flaws.extend(validation::flaws(config));
        flaws.extend(ignored::flaws(config));
    }
    flaws
}

pub fn worst(config: &Config) -> Option<Harm> {
    find(config).iter().map(|flaw| flaw.harm).max()
}
