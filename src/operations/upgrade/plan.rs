//! Whether an upgrade may begin, and its steps in words.

use super::Upgrade;
use crate::engine::{Assessed, Mode, Outcome};
use crate::findings::Status;
use crate::operations::etcd;
use crate::operations::outage::Outage;
use crate::plan::Risk;
use crate::targets::Step;
use crate::values::Known;

impl Upgrade<'_> {
    /// An error is one of usage.
    pub(super) fn plan(&mut self, outage: &Outage) -> Known<Outcome> {
        let mut work = outage.noted_in(self.work.clone());
        let mut today = self.stages.engine.check(Mode::Preview);
        // What only warns today is not the upgrade's to change.
        let is_a_bystander = |one: &&Assessed| one.status() == Status::Warn && !one.check.scope.is_replaced_by_upgrade;
        let bystanders: Vec<_> =
            today.findings.iter().filter(is_a_bystander).map(|one| one.check.id.to_owned()).collect();
        self.stages.consent.skip(&bystanders);
        if self.has_a_change() {
            let steps = self.steps_in_words(outage)?;
            // A node that is half-way is in no state to be judged.
            if !self.upgrading.has_switched {
                work.refusal = self.objection(&mut today)?;
            }
            work.refusal = work.refusal.or(outage.objection(&self.stages.engine.facts)?);
            if work.refusal.is_some() {
                return Ok(today.with(work));
            }
            work.steps = steps;
        }
        work.steps.extend((self.has_a_change() || outage.is_open()).then(|| outage.steps_back()).into_iter().flatten());
        Ok(today.with(work))
    }

    /// If the new version is what stands in the way, `shown` becomes the findings for that.
    fn objection(&mut self, shown: &mut Outcome) -> Known<Option<String>> {
        if let Some(cause) = shown.first_cause() {
            return Ok(Some(format!(
                "it is not READY before the upgrade ({cause}). Fix that first, for example with `nodeready maintain`"
            )));
        }
        let then = self.stages.engine.check_upgrade(&self.to)?;
        self.stages.engine.refresh_wanted();
        let is_mended = |one: &Assessed| {
            let fix = one.finding.fix.as_ref().filter(|fix| fix.risk != Risk::Reboot);
            fix.is_some_and(|fix| self.stages.consent.permits(one.check.id, fix.risk, &self.stages.engine.facts))
        };
        let stays = then.findings.iter().find(|one| {
            (one.status() == Status::Fail || one.may_hide_a_failure())
                && !is_mended(one)
                && !one.causes(&then.findings).any(is_mended)
        });
        let Some(why) = stays.map(|one| format!("at {}, {}", self.to.value, one.finding.summary())) else {
            return Ok(None);
        };
        *shown = then;
        Ok(Some(why))
    }

    fn steps_in_words(&self, outage: &Outage) -> Known<Vec<String>> {
        let (facts, upgrading) = (&self.stages.engine.facts, &self.upgrading);
        if upgrading.failure.is_some() {
            return Ok([outage.steps_out()?, vec![format!("finish rolling back to {}", upgrading.from)]].concat());
        }
        let words = |steps: Vec<Step>| {
            Known::Ok(steps.iter().map(|step| step.words(facts)).collect::<Known<Vec<_>>>()?.concat())
        };
        let snapshot = match etcd::own_endpoint(facts)? {
            _ if upgrading.has_switched => None,
            Some(_) => Some(format!("save a snapshot of etcd as {}", upgrading.snapshot())),
            None => self.is_control_plane.then(|| {
                "take no snapshot, since this node has no etcd member: back up the cluster's datastore yourself first"
                    .to_owned()
            }),
        };
        let failing = match self.is_control_plane {
            true => "if that fails, stop: a control-plane node is not rolled back".to_owned(),
            false => format!("if that fails, roll back to {}", upgrading.from),
        };
        Ok([
            words(self.target.fetch(facts, upgrading)?)?,
            words(vec![Step::Change(self.images(facts))])?,
            outage.steps_out()?,
            Vec::from_iter(snapshot),
            words(self.target.switch(facts, upgrading)?)?,
            vec![format!("fix what {} needs, and restart the kubelet; {failing}", upgrading.to)],
        ]
        .concat())
    }
}
