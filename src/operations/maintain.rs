//! A drain around the fixes, a reboot, or the operator's own command.

use super::outage::{self, Outage};
use super::{Operation, Stages, reboot};
use crate::apply::{Failure, Session};
use crate::engine::{Mode, Outcome, Work};
use crate::facts::boot;
use crate::findings::Status;
use crate::host::operator;
use crate::plan::Risk;
use crate::values::{Error, Known};

pub struct Maintain<'a> {
    stages: Stages<'a>,
    command: Vec<String>,
    forces_a_reboot: bool,
    dry_run: bool,
    outage: Option<Outage<'a>>,
    /// Without one, an earlier run is only finished.
    has_a_change: bool,
}

impl Operation for Maintain<'_> {
    type Report = Outcome;
    const COMMAND: &'static str = "maintain";

    fn admit(&mut self) -> Known<Option<Outcome>> {
        if let Some(program) = self.command.first().filter(|program| !operator::has_program(program)) {
            return Err(Error::usage(format!("{program} is not a program on the PATH")));
        }
        let admin = outage::admin(&self.stages.engine.facts, Self::COMMAND)?;
        self.stages.consent.take_as_drained();
        let has_rebooted = self.stages.resume.reboots > 0;
        if has_rebooted {
            self.stages.wait_for_server();
        }
        let outage = Outage::find(&self.stages.engine.facts, admin, self.stages.progress)?;
        let ending = if has_rebooted { None } else { Some(self.plan(&outage)?) };
        self.outage = Some(outage);
        ending.map_or(Ok(None), |plan| self.stages.agree(plan, self.dry_run))
    }

    fn carry_out(&mut self, session: &mut Session) -> (Outcome, Option<Failure>) {
        let mut work = work();
        let done = self.take_steps(session, &mut work);
        let mut outcome = done.unwrap_or_else(|why| self.stages.engine.check(Mode::Apply).failed(why));
        outcome.steps = session.applied();
        let failure = outcome.failure.clone();
        (outcome.with(self.outage.iter().fold(work, |work, outage| outage.noted_in(work))), failure)
    }

    fn finish(&self, outcome: Option<Outcome>, run: Known<Option<u32>>) -> Outcome {
        let outcome = self.stages.closed(outcome, run);
        // A node that has been given back has pods again.
        if outcome.work.as_ref().is_some_and(|work| work.holds_a_slot) {
            self.stages.reboot(outcome, true)
        } else {
            outcome
        }
    }
}

fn work() -> Work {
    Work::new(Maintain::COMMAND, "is healthy")
}

impl<'a> Maintain<'a> {
    pub fn new(mut stages: Stages<'a>, command: Vec<String>, forces_a_reboot: bool, dry_run: bool) -> Self {
        stages.resume.without_fixes |= !command.is_empty();
        Self { stages, command, forces_a_reboot, dry_run, outage: None, has_a_change: false }
    }

    /// One that no fix has. It counts once.
    fn own_reason_to_reboot(&self) -> Known<Option<&'static str>> {
        Ok(match () {
            _ if !self.stages.engine.settings.reboot || self.stages.resume.reboots > 0 => None,
            _ if self.forces_a_reboot => Some("--force-reboot"),
            _ => boot::asks_for_a_reboot(&self.stages.engine.facts)?.map(|_| "installed updates need it"),
        })
    }

    fn plan(&mut self, outage: &Outage) -> Known<Outcome> {
        let (engine, mut work) = (&self.stages.engine, outage.noted_in(work()));
        let plan =
            if self.command.is_empty() { engine.preview(&self.stages.consent) } else { engine.check(Mode::Preview) };
        let fixes_need_a_boot = plan.reboot_required() || plan.fixes().any(|(_, fix)| fix.risk == Risk::Reboot);
        let reboots = engine.settings.reboot && fixes_need_a_boot || self.own_reason_to_reboot()?.is_some();
        self.has_a_change = reboots || !self.command.is_empty() || !plan.steps.is_empty();
        if self.has_a_change {
            // The command may be what mends a hazard.
            let hazard = || reboot::hazard(&engine.facts).or(broken_by_a_boot(&plan));
            let hazard = match self.command.is_empty() {
                true => reboots.then(hazard),
                false => engine.settings.reboot.then(|| reboot::obstacle(&engine.facts)),
            };
            let hazard = hazard.flatten();
            work.refusal =
                hazard.map(|why| format!("it is not safe to reboot, since {why}")).or(outage.objection(&engine.facts)?);
            if work.refusal.is_some() {
                return Ok(engine.check(Mode::Preview).with(work));
            }
            work.steps = outage.steps_out()?;
        } else if engine.settings.reboot {
            work.notes
                .push("no fix or installed update needs a reboot; pass --force-reboot to reboot anyway".to_owned());
        }
        work.steps.extend(self.command.first().map(|program| format!("run {program}")));
        work.steps.extend(
            (!plan.steps.is_empty())
                .then(|| "apply the fixes below, and any that turn out to be needed after them".to_owned()),
        );
        work.steps.extend(match (reboots, engine.settings.reboot && !self.command.is_empty()) {
            (true, _) => Some("reboot, unless the checks show that the node would not come back".to_owned()),
            (_, may) => may.then(|| "reboot, if installed updates then need it".to_owned()),
        });
        work.steps.extend((self.has_a_change || outage.is_open()).then(|| outage.steps_back()).into_iter().flatten());
        Ok(plan.with(work))
    }

    fn take_steps(&mut self, session: &mut Session, work: &mut Work) -> Known<Outcome> {
        let outage = self.outage.as_mut().ok_or(Error::failed("internal error: the Node has not been looked up"))?;
        if self.has_a_change {
            let (facts, was_open) = (&self.stages.engine.facts, outage.is_open());
            if !outage.take_a_slot(facts, session.guard(), work)? {
                return Ok(self.stages.engine.check(Mode::Apply));
            }
            if let Err(why) = outage.drain(facts, session.guard(), work) {
                // Nothing has been done to the node.
                return (!was_open).then(|| outage.give_back(session.guard(), work)).transpose().and(Err(why));
            }
        }
        if let [program, args @ ..] = &self.command[..] {
            session.run_command(program, args)?;
            work.steps.push(format!("run {program}"));
        }
        self.stages.engine.refresh_wanted();
        let mut fixed = self.fix(session);
        if fixed.failure.is_some() {
            return Ok(fixed);
        }
        self.own_reason_to_reboot()?.into_iter().for_each(|why| fixed.ask_for_a_reboot(Self::COMMAND, why));
        let healthy = self.stages.await_health(&fixed, None, |_| Ok(()));
        if healthy.failure.is_none() && healthy.reboot_required() && self.stages.engine.settings.reboot && self.is_out()
        {
            let why = broken_by_a_boot(&healthy).map(|why| Error::failed(format!("it was not rebooted, since {why}")));
            return Ok(why.into_iter().fold(healthy, Outcome::failed));
        }
        let outcome = self.stages.prove(healthy, session);
        match self
            .outage
            .as_mut()
            .filter(|_| outcome.failure.is_none())
            .map(|outage| outage.give_back(session.guard(), work))
        {
            Some(Err(why)) => Ok(outcome.failed(why)),
            _ => Ok(outcome),
        }
    }

    fn is_out(&self) -> bool {
        self.outage.as_ref().is_some_and(|outage| outage.holds_a_slot)
    }

    /// Only on a node that is drained.
    fn fix(&mut self, session: &mut Session) -> Outcome {
        let is_drained = self.has_a_change || self.stages.resume.reboots > 0 && self.is_out();
        if self.stages.resume.without_fixes || !is_drained {
            return self.stages.engine.check(Mode::Apply);
        }
        // Just after a boot, the services that are still starting would be taken for broken.
        if self.stages.resume.reboots > 0 {
            self.stages.engine.check_until_ready(self.stages.engine.settings.timeout);
        }
        self.stages.fix(session)
    }
}

/// The node works now, so such a finding only warns. In a plan, one that is about to be fixed does not count.
fn broken_by_a_boot(outcome: &Outcome) -> Option<String> {
    let is_planned =
        |id| outcome.mode == Mode::Preview && (outcome.fixed.contains(id) || outcome.deferred.contains(id));
    let mut open = outcome.findings.iter().filter(|one| !is_planned(&one.check.id));
    let view = open.find_map(|one| one.finding.after_reboot.as_ref().filter(|view| view.status == Status::Fail))?;
    Some(format!("it would not be READY afterwards: {}", view.summary))
}
