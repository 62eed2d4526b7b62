//! Runs the checks, links each finding to its cause, and fixes in rounds.

mod assess;
mod consent;
mod outcome;
mod rounds;
mod selection;
#[cfg(test)]
mod tests;

pub use assess::Assessed;
pub use consent::Consent;
pub use outcome::{Exit, Mode, Outcome};
pub use rounds::Confirm;
pub use selection::Selection;

use crate::apply::{self, Ending};
use crate::facts::cluster::Statement;
use crate::facts::{Facts, Wanted};
use crate::host::Host;
use crate::settings::Settings;
use crate::values::Known;

pub struct Engine<'a> {
    pub host: &'a Host,
    pub settings: &'a Settings,
    selection: Selection,
    /// This round's.
    pub facts: Facts<'a>,
    pub wanted: Wanted,
}

impl<'a> Engine<'a> {
    /// An error is one of usage.
    pub fn new(host: &'a Host, settings: &'a Settings) -> Known<Self> {
        let selection = Selection::new(settings)?;
        let facts = Facts::new(host, settings);
        settings.kubeadm_config.iter().try_for_each(|file| Statement::from_kubeadm_config(file).map(drop))?;
        let last_join = apply::history(host).unwrap_or_default().into_iter().rfind(|run| run.join.is_some());
        let resumes_a_join = last_join.is_some_and(|run| run.ending != Some(Ending::Done));
        Ok(Self { host, settings, selection, wanted: Wanted { resumes_a_join, ..Wanted::resolve(&facts) }, facts })
    }

    /// Forgets this round's facts.
    pub fn look_again(&mut self) {
        self.facts = Facts::new(self.host, self.settings);
    }

    pub fn check(&self, mode: Mode) -> Outcome {
        Outcome::new(self, mode, assess::all(self))
    }
}
