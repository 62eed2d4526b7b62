//! Runs the checks, links each finding to its cause, and fixes in rounds.

mod assess;
mod consent;
mod early;
#[cfg(test)]
mod fuzz;
mod outcome;
mod quotes;
mod rehearsing;
mod rounds;
mod selection;
#[cfg(test)]
mod tests;
mod upgrade;
mod waiting;
mod work;
mod workers;

pub use assess::Assessed;
pub use consent::{Answer, Consent, Operator};
pub use outcome::{Exit, Mode, Outcome, Verdict};
pub use selection::Selection;
pub use work::Work;

use crate::apply::{self, Ending};
use crate::facts::Facts;
use crate::host::Host;
use crate::node::{Wanted, cluster};
use crate::settings::Settings;
use crate::targets;
use crate::values::Known;

pub struct Engine<'a> {
    pub host: &'a Host,
    pub settings: &'a Settings,
    selection: Selection,
    /// Cached for one round of fixes.
    pub facts: Facts<'a>,
    pub wanted: Wanted,
    /// The host is to be changed only if the cluster will have it.
    pub needs_admission: bool,
    cut_short: Vec<u32>,
}

impl<'a> Engine<'a> {
    /// An error is one of usage.
    pub fn new(host: &'a Host, settings: &'a Settings) -> Known<Self> {
        Self::with_facts(Facts::new(host, settings))
    }

    pub fn with_facts(facts: Facts<'a>) -> Known<Self> {
        let (host, settings) = (facts.host, facts.settings);
        let selection = Selection::new(settings)?;
        targets::ALL.iter().try_for_each(|target| target.validate_files(settings))?;
        let history = apply::history(host).unwrap_or_default();
        let last_join = history.iter().rfind(|run| run.join.is_some());
        let resumes_a_join = last_join.is_some_and(|run| run.ending != Some(Ending::Done));
        let wanted = Wanted { resumes_a_join, ..early::resolve_beside_checks(&facts, &selection) };
        Ok(Self {
            needs_admission: false,
            cut_short: history.iter().filter(|run| run.is_loose()).map(|run| run.id).collect(),
            host,
            settings,
            selection,
            wanted,
            facts,
        })
    }

    /// Forgets this round's facts.
    pub fn refresh_facts(&mut self) {
        self.facts = self.facts.refreshed();
    }

    /// The same after fixes. They change this host alone, so the cluster's configuration is not read again.
    fn refresh_local_facts(&mut self) {
        self.facts = self.facts.refreshed().knowing(cluster::kept_config(&self.facts));
    }

    /// Also resolves `Wanted` again, for a cluster that could not be asked before.
    pub fn refresh_wanted(&mut self) {
        self.refresh_facts();
        self.wanted = Wanted { resumes_a_join: self.wanted.resumes_a_join, ..self.resolve() };
    }

    /// `Wanted` by this round's facts.
    pub fn resolve(&self) -> Wanted {
        early::resolve_beside_checks(&self.facts, &self.selection)
    }

    /// Reads all that `check` would, for a snapshot to record it.
    pub fn read_all(&self) {
        Outcome::new(self, Mode::Check, assess::with_whole_quotes(self));
    }

    pub fn check(&self, mode: Mode) -> Outcome {
        Outcome::new(self, mode, assess::all(self))
    }
}
