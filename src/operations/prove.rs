//! Proving a member before it is given back.

use super::Stages;
use super::watch::Watch;
use crate::apply::{Event, Session};
use crate::engine::{Exit, Mode, Outcome};
use crate::facts::Facts;
use crate::findings::Finding;
use crate::host::{clock, interrupt};
use crate::values::{Error, Known};

impl Stages<'_> {
    /// Checks until nothing fails that a reboot would not mend and `also` holds, the log shows a cause, or the time is up.
    pub fn await_health(
        &mut self,
        fixed: &Outcome,
        watch: Option<&Watch>,
        also: impl Fn(&Facts) -> Known<()>,
    ) -> Outcome {
        let (timeout, engine) = (self.engine.settings.timeout, &mut self.engine);
        (self.progress)(Event::Started(format!("wait until the node is READY, for up to {} s", timeout.as_secs())));
        let look = || {
            engine.refresh_wanted();
            let mut outcome = engine.check(Mode::Apply).following(fixed);
            outcome.put(("cluster.cordon", Finding::skip("nodeready is doing maintenance on the node")));
            // Only this run is under way.
            outcome.cut_short.clear();
            let why = match outcome.exit() {
                Exit::Done | Exit::Reboot => also(&engine.facts).err(),
                _ => Some(Error::failed(outcome.first_cause().unwrap_or_default())),
            };
            (outcome, why)
        };
        let cause = || watch.and_then(Watch::cause);
        let (mut outcome, why) =
            clock::retry(timeout, look, |(_, why)| why.is_none() || cause().is_some() || interrupt::check().is_err());
        let Some(why) = why else { return outcome };
        cause().into_iter().for_each(|cause| outcome.put(cause.as_finding()));
        outcome.failed(interrupt::check().err().or(cause().map(|cause| Error::failed(&cause.summary))).unwrap_or(why))
    }

    /// Starts a pod on a node that `await_health` has passed. Anything but READY is a failure.
    pub fn prove(&self, healthy: Outcome, session: &Session) -> Outcome {
        if healthy.failure.is_some() {
            return healthy;
        }
        // After a boot, the Node is Ready before kube-proxy has written its rules.
        let outcome = self.engine.rehearse_until_ready(healthy, session, self.progress);
        match outcome.first_cause() {
            Some(cause) => outcome.failed(Error::failed(cause)),
            None => outcome,
        }
    }

    /// Ends a command at its plan, unless that has work in it and the operator agrees. An error is one of usage.
    pub fn agree(&self, mut plan: Outcome, dry_run: bool) -> Known<Option<Outcome>> {
        let Some(mut work) = plan.work.clone().filter(|work| work.refusal.is_none() && plan.changed() && !dry_run)
        else {
            plan.mode = if dry_run { Mode::Preview } else { Mode::Apply };
            return Ok(Some(plan));
        };
        let no_terminal =
            || Error::usage("there is no terminal to ask on: pass --yes to go ahead, or --dry-run to see the plan");
        if self.resume.yes || self.operator.ok_or_else(no_terminal)?.confirm_work(&plan) {
            return Ok(None);
        }
        (work.steps, work.refusal) = (Vec::new(), Some("the plan was declined".to_owned()));
        Ok(Some(self.engine.check(Mode::Apply).with(work)))
    }
}
