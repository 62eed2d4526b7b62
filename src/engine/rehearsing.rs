//! Running the checks that need a stage, once the others have their findings.

use std::panic::resume_unwind;

use super::assess;
use super::{Engine, Outcome};
use crate::apply::{Event, Progress, Session, Stage};
use crate::checks::CATALOGUE;
use crate::facts::machine;
use crate::findings::{Check, Finding, Status, View};
use crate::host::{clock, interrupt};
use crate::node::containerd;
use crate::values::{Error, Known};

const CUT_SHORT: &str = "the rehearsal did not finish";

impl Engine<'_> {
    pub fn rehearse(&self, mut outcome: Outcome, session: &Session, progress: Progress) -> Outcome {
        match self.try_each(&mut outcome, session, progress) {
            Ok(()) => outcome,
            Err(why) => outcome.failed(why.context(CUT_SHORT)),
        }
    }

    /// Rehearses again while that shows a fault, for up to `--timeout`.
    pub fn rehearse_until_ready(&self, mut outcome: Outcome, session: &Session, progress: Progress) -> Outcome {
        let is_ready = || self.try_each(&mut outcome, session, progress).map(|()| outcome.first_cause().is_none());
        match clock::retry(self.settings.timeout, is_ready, |is_ready| *is_ready != Ok(false)) {
            Ok(_) => outcome,
            Err(why) => outcome.failed(why.context(CUT_SHORT)),
        }
    }

    fn try_each(&self, outcome: &mut Outcome, session: &Session, progress: Progress) -> Known<()> {
        let chosen: Vec<_> =
            CATALOGUE.iter().filter(|check| check.is_rehearsal() && self.selection.selects(check)).collect();
        if chosen.is_empty() || machine::is_image(&self.facts) {
            return Ok(());
        }
        let socket = containerd::running_cri(&self.facts).ok().map(|_| containerd::cri_socket(&self.facts));
        let stage = Stage::open(session.guard(), socket.as_deref())?;
        progress(Event::Started("rehearse".to_owned()));
        let failing: Vec<_> =
            outcome.findings.iter().filter(|one| one.status() == Status::Fail).map(|one| one.check.id).collect();
        let fails = |id: &&str| failing.contains(id);
        let rehearse = |check: &'static Check| match check.needs.iter().copied().find(fails) {
            Some(need) => Finding::from(View::unknown(Error::failed(format!("it is not tried while {need} fails"))))
                .caused_by(need),
            None => assess::evaluate(self, check, Some(&stage)),
        };
        // None needs another, and each mostly waits: for the runtime, or for a packet.
        let findings: Vec<_> = std::thread::scope(|scope| {
            let running: Vec<_> = chosen.iter().map(|check| scope.spawn(|| rehearse(check))).collect();
            running.into_iter().map(|one| one.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
        });
        for (check, finding) in chosen.into_iter().zip(findings) {
            // Whoever asks for a rehearsal is told of one that has not taken place.
            let is_excused = finding.is_excused || self.settings.rehearse && finding.status() == Status::Skip;
            let cause =
                finding.cause.or(finding.suspects.iter().copied().find(fails).filter(|_| finding.status().is_fault()));
            outcome.put((check.id, Finding { is_excused, cause, ..finding }));
        }
        stage.close().and(interrupt::check())
    }
}
