//! Check, plan, apply, and again on fresh facts, since one fix uncovers the next.

use super::{Assessed, Consent, Engine, Mode, Operator, Outcome};
use crate::apply::{Session, Stage};
use crate::facts::machine;
use crate::findings::{Status, View};
use crate::plan::{self, Action, Planned, Risk};

const MAX_FIXES_A_CHECK: usize = 3;

impl Engine<'_> {
    /// The next round, as it would be if the operator said yes to whatever can be asked.
    pub fn preview(&self, consent: &Consent) -> Outcome {
        self.next_round(consent, true, &[])
    }

    /// Repeats until no permitted fix is left. Each is tried once at most, so a fix that does not hold cannot loop.
    /// A check may come back with another: a package that was installed may turn out not to be enabled.
    pub fn fix(&mut self, session: &mut Session, consent: &mut Consent, operator: Option<&dyn Operator>) -> Outcome {
        let (mut tried, mut for_reboot, mut failure, mut unfinished) = (Vec::new(), Vec::new(), None, None);
        let (mut has_stepped, mut has_repaired) = (false, false);
        let was_rehearsing = self.facts.exists(&Stage::folder());
        let recovered = if consent.is_given() || operator.is_some() { session.recover() } else { Ok(Vec::new()) };
        if session.has_waited() || was_rehearsing || recovered != Ok(Vec::new()) {
            self.refresh_wanted();
        }
        self.cut_short = recovered.unwrap_or_else(|why| {
            failure = Some(why.into());
            Vec::new()
        });
        let last = loop {
            let mut round = self.next_round(consent, operator.is_some(), &tried);
            // The cluster's answer could not be verified until the clock was corrected.
            if std::mem::take(&mut has_stepped) && self.needs_admission {
                unfinished = round.refusal();
            }
            let may_ask = operator.filter(|_| failure.is_none() && unfinished.is_none());
            match may_ask.and_then(|operator| consent.ask(operator, &round, &self.facts)) {
                // The answers may have changed what waits for what.
                Some(true) => continue,
                Some(false) => unfinished = Some("the changes were declined".to_owned()),
                None => {}
            }
            if round.steps.is_empty()
                && failure.is_none()
                && unfinished.is_none()
                && round.is_settling()
                && std::mem::take(&mut has_repaired)
            {
                self.settle(round);
                continue;
            }
            if round.steps.is_empty() || failure.is_some() || unfinished.is_some() {
                failure = failure.or(round.failure.take());
                break round;
            }
            match session.round(&round.steps) {
                Ok(()) => {
                    let is_for_now = |one: &&Assessed| {
                        one.finding.now.as_ref().is_some_and(View::is_fault) && !machine::is_image(&self.facts)
                    };
                    let needs_a_boot =
                        |one: &&Assessed| round.fixes().any(|(id, fix)| id == one.check.id && fix.risk == Risk::Reboot);
                    let waiting = round.findings.iter().filter(is_for_now).filter(needs_a_boot);
                    for_reboot.extend(waiting.map(|one| (one.check.id, one.finding.summary().to_owned())));
                }
                Err(failed) => failure = Some(failed),
            }
            tried.extend(round.fixes().map(|(id, fix)| (id, fix.summary.clone())));
            has_repaired |=
                round.findings.iter().any(|one| one.status() == Status::Fail && round.fixed.contains(&one.check.id));
            has_stepped = steps_the_clock(&round.steps);
            if has_stepped {
                self.refresh_wanted()
            } else {
                self.refresh_local_facts()
            }
            self.wanted = self.wanted.with_gaps_filled(&self.facts);
        };
        let steps = session.applied();
        let is_fixed = |id: &&str| steps.iter().any(|planned| planned.checks.iter().any(|check| check == id));
        let mut fixed = Vec::new();
        for id in tried.into_iter().map(|(id, _)| id).filter(is_fixed) {
            fixed.extend((!fixed.contains(&id)).then_some(id));
        }
        Outcome {
            mode: Mode::Apply,
            steps,
            fixed,
            deferred: Vec::new(),
            applied_for_reboot: for_reboot,
            failure,
            unfinished,
            ..last
        }
    }

    fn next_round(&self, consent: &Consent, can_ask: bool, tried: &[(&str, String)]) -> Outcome {
        let mut round = self.check(Mode::Preview);
        let is_spent = |one: &Assessed| {
            let own: Vec<_> = tried.iter().filter(|(id, _)| *id == one.check.id).map(|(_, summary)| summary).collect();
            own.len() >= MAX_FIXES_A_CHECK || one.finding.fix.as_ref().is_some_and(|fix| own.contains(&&fix.summary))
        };
        let open = round.findings.iter().filter(|one| !one.steps.is_empty() && !is_spent(one));
        let (agreed, withheld): (Vec<_>, Vec<_>) = open
            .filter_map(|one| Some((one.check.id, one.finding.fix.as_ref()?.risk)))
            .partition(|(id, risk)| consent.permits(id, *risk, &self.facts) || can_ask && consent.presumes(id, *risk));
        let is_agreed = |one: &Assessed| agreed.iter().any(|(id, _)| *id == one.check.id);
        // A finding whose cause is being mended may look quite different afterwards.
        // And with a wrong date, so may every other.
        let is_first = |one: &Assessed| is_agreed(one) && steps_the_clock(&one.steps);
        let has_a_first = round.findings.iter().any(is_first);
        let waits = |one: &Assessed| {
            one.status() > Status::Pass
                && (has_a_first && !is_first(one) && is_agreed(one) || one.causes(&round.findings).any(is_agreed))
        };
        round.deferred = round.findings.iter().filter(|one| waits(one)).map(|one| one.check.id).collect();
        round.fixed =
            round.findings.iter().filter(|one| is_agreed(one) && !waits(one)).map(|one| one.check.id).collect();
        round.withheld = withheld.into_iter().map(|(id, risk)| (id, consent.what_it_needs(id, risk))).collect();
        match plan::fold(&self.facts, round.fixes()) {
            Ok(steps) => round.steps = steps,
            Err(why) => round.failure = Some(why.into()),
        }
        round
    }
}

fn steps_the_clock(steps: &[Planned]) -> bool {
    steps.iter().any(|planned| matches!(planned.step.action(), Some(Action::StepClock { .. })))
}
