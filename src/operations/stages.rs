//! The stages of which operations on a node are made: ask, fix, rehearse, delegate, wait and reboot.

use super::watch::Watch;
use crate::apply::{Event, Progress, Resume, Session};
use crate::engine::{Consent, Engine, Mode, Operator, Outcome};
use crate::facts::Facts;
use crate::host::{Host, Program};
use crate::node::cluster;
use crate::plan::{self, Change, Fix};
use crate::settings::Settings;
use crate::targets::{Delegation, Step};
use crate::values::{Error, Known};

/// In place of the server, for a first node.
pub const NEW_CLUSTER: &str = "a new cluster";

pub struct Stages<'a> {
    pub engine: Engine<'a>,
    pub consent: Consent,
    pub operator: Option<&'a dyn Operator>,
    pub progress: Progress<'a>,
    /// This command, as it would be carried on after a reboot.
    pub resume: Resume,
    pub starts_a_cluster: bool,
}

impl<'a> Stages<'a> {
    /// An error is one of usage.
    pub fn new(
        host: &'a Host,
        settings: &'a Settings,
        resume: Resume,
        operator: Option<&'a dyn Operator>,
        progress: Progress<'a>,
    ) -> Known<Self> {
        let mut consent = Consent::new(settings, resume.yes)?;
        consent.skip(&resume.skipped);
        Ok(Self { engine: Engine::new(host, settings)?, consent, operator, progress, resume, starts_a_cluster: false })
    }

    /// Asks about each fix, and then about the join. Without anybody to ask, `--yes` has answered.
    pub fn confirm_join(&mut self, mut preview: Outcome) -> bool {
        let Some(operator) = self.operator.filter(|_| !self.consent.yes) else { return true };
        let (joined, mut answered) = (preview.joined.clone(), Some(true));
        while answered == Some(true) {
            answered = self.consent.ask(operator, &preview, &self.engine.facts);
            preview = self.engine.preview(&self.consent);
        }
        preview.joined = joined;
        let is_confirmed = answered.is_none() && operator.confirm_join(&preview);
        if is_confirmed {
            self.consent.confirm_join();
        }
        is_confirmed
    }

    pub fn fix(&mut self, session: &mut Session) -> Outcome {
        self.engine.fix(session, &mut self.consent, self.operator)
    }

    /// Takes a target's steps.
    pub fn delegate(&self, session: &mut Session, steps: Vec<Step>, watch: Option<&Watch>) -> Known<()> {
        let facts = &self.engine.facts;
        for step in steps {
            match step {
                Step::Note(words) => (self.progress)(Event::Finished(words)),
                Step::Change(changes) => change(facts, session, changes)?,
                Step::ChangeLater(changes) => change(facts, session, changes(facts)?)?,
                Step::Begin => session.begin_join(&cluster::server(facts)?.unwrap_or(NEW_CLUSTER.to_owned()))?,
                Step::ForGood(action) => session.take_for_good(action)?,
                Step::Run(Delegation { input, program, waits_for_kubelet, judge }) => {
                    let alarm = watch.filter(|_| waits_for_kubelet).map(Watch::alarm);
                    judge(session.delegate(&input, |file| alarm.into_iter().fold(program(file), Program::unless))?)?;
                }
            }
        }
        Ok(())
    }

    /// Adds how the journal was closed to the outcome.
    pub fn closed(&self, outcome: Option<Outcome>, run: Known<Option<u32>>) -> Outcome {
        let mut outcome = outcome.unwrap_or_else(|| self.engine.check(Mode::Apply));
        outcome.run = run.clone().unwrap_or_default();
        run.err().into_iter().fold(outcome, Outcome::failed)
    }
}

pub fn change(facts: &Facts, session: &mut Session, changes: Vec<Change>) -> Known<()> {
    let steps = plan::fold(facts, [("cluster.node-ready", &Fix::new("", changes))])?;
    session.round(&steps).map_err(|failure| Error::failed(failure.error))
}
