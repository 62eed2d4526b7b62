//! Moving a member to a later version: fetch, drain, switch, mend, prove. A worker that fails goes back.

mod plan;
mod static_pods;

use self::static_pods::StaticPods;
use super::outage::{self, Outage};
use super::watch::Watch;
use super::{Operation, Stages, etcd, stages};
use crate::apply::{Event, Failure, Reverted, Run, Session, Upgrading};
use crate::checks;
use crate::engine::{Mode, Outcome, Work};
use crate::facts::{Facts, services};
use crate::fixes::kubelet::with_start;
use crate::host::interrupt;
use crate::node::kubelet::startup::PAUSE_FLAG;
use crate::node::{cluster, control_plane, kubelet, runtime};
use crate::plan::{Action, Change};
use crate::settings::Sourced;
use crate::targets::{self, Step};
use crate::values::{Error, Known, Version};

pub struct Upgrade<'a> {
    stages: Stages<'a>,
    target: &'static dyn targets::Upgrade,
    to: Sourced<Version>,
    upgrading: Upgrading,
    /// An earlier run has begun it.
    resumes: bool,
    /// Something on the node runs at an earlier version, whatever is installed.
    is_behind: bool,
    is_control_plane: bool,
    dry_run: bool,
    outage: Option<Outage<'a>>,
    /// As they were before the switch.
    static_pods: Option<StaticPods<'a>>,
    work: Work,
}

impl Operation for Upgrade<'_> {
    type Report = Outcome;
    const COMMAND: &'static str = Run::UPGRADE;

    fn admit(&mut self) -> Known<Option<Outcome>> {
        self.stages.consent.take_as_drained();
        let outage = self.outage.take().ok_or(Error::failed("internal error: the Node has not been looked up"))?;
        let plan = self.plan(&outage)?;
        self.outage = Some(outage);
        self.stages.agree(plan, self.dry_run)
    }

    fn carry_out(&mut self, session: &mut Session) -> (Outcome, Option<Failure>) {
        let done = self.outage.take().ok_or(Error::failed("internal error: the Node has not been looked up")).and_then(
            |mut outage| {
                let done = self.take_steps(session, &mut outage);
                self.work = outage.noted_in(std::mem::take(&mut self.work));
                done
            },
        );
        self.stages.engine.refresh_wanted();
        let mut outcome = done.unwrap_or_else(|why| self.stages.engine.check(Mode::Apply).failed(why));
        (outcome.steps, outcome.withheld) = (session.applied(), Vec::new());
        let failure = outcome.failure.clone();
        (outcome.with(self.work.clone()), failure)
    }

    fn finish(&self, outcome: Option<Outcome>, run: Known<Option<u32>>) -> Outcome {
        self.stages.closed(outcome, run)
    }
}

impl<'a> Upgrade<'a> {
    /// An error is one of usage.
    pub fn new(mut stages: Stages<'a>, to: Sourced<Version>, dry_run: bool) -> Known<Self> {
        let facts = &stages.engine.facts;
        let (admin, target) = (outage::admin(facts, Self::COMMAND)?, targets::of(facts));
        let target = target.upgrade().ok_or(Error::usage(format!("a {target} node cannot be upgraded")))?;
        if to.value.patch.is_none() {
            return Err(Error::usage(format!(
                "--to needs a full version, such as {}",
                targets::table(facts).example_version
            )));
        }
        let pending =
            Upgrading::pending(facts.host)?.filter(|pending| pending.bears_on(&to.value, kubelet::version(facts).ok()));
        if pending.is_some() && !dry_run {
            // The host may have just booted, and the API server with it.
            stages.wait_for_a_server(true);
        }
        let facts = &stages.engine.facts;
        let outage = Outage::find(facts, admin, stages.progress)?;
        // A node that has been given back since was finished in another way, maybe long ago.
        let pending = pending.filter(|_| outage.is_open());
        let is_control_plane = control_plane::runs_here(facts)?;
        let from = pending.as_ref().map_or_else(|| kubelet::version(facts), |pending| Ok(pending.from.clone()))?;
        if to.value.rank() < from.rank() && !from.is(&to.value) {
            return Err(Error::usage(format!(
                "the node is at {from}, and Kubernetes does not support a downgrade to {}",
                to.value
            )));
        }
        let is_behind = |installed: &Version| installed.rank() < to.value.rank();
        let is_first = is_control_plane
            && cluster::config(facts).is_ok_and(|cluster| cluster.installed_version.as_ref().is_some_and(is_behind));
        // Its programs may have been replaced by hand, with no restart and no `kubeadm upgrade`.
        let is_behind = target.api_server_version(facts)?.as_ref().is_some_and(is_behind)
            || cluster::reported_version(facts).is_ok_and(|reported| !reported.is(&to.value));
        let fresh = Upgrading { from, to: to.value.clone(), is_first, has_switched: false, failure: None };
        let resumes = pending.is_some();
        let upgrading = match pending {
            Some(pending) => Upgrading { to: fresh.to, is_first: pending.is_first || is_first, ..pending },
            None => fresh,
        };
        let work = Work::new(Self::COMMAND, format!("is at {}", to.value));
        Ok(Self {
            stages,
            target,
            to,
            upgrading,
            resumes,
            is_behind,
            is_control_plane,
            dry_run,
            outage: Some(outage),
            static_pods: None,
            work,
        })
    }

    fn has_a_change(&self) -> bool {
        self.resumes || self.is_behind || self.upgrading.is_first || !self.upgrading.from.is(&self.upgrading.to)
    }

    fn take_steps(&mut self, session: &mut Session, outage: &mut Outage) -> Known<Outcome> {
        session.recover()?;
        if !self.has_a_change() {
            return self.prove(session, None).and_then(|outcome| self.given_back(outcome, session, outage));
        }
        let was_open = outage.is_open();
        if !outage.take_a_slot(&self.stages.engine.facts, session.guard(), &mut self.work)? {
            return Ok(self.stages.engine.check(Mode::Apply));
        }
        if self.upgrading.failure.is_some() {
            // Somebody may have uncordoned it since.
            outage.drain(&self.stages.engine.facts, session.guard(), &mut self.work)?;
            return self.go_back(session, outage);
        }
        if let Err(why) = self.prepare(session, outage) {
            // The node still runs as it did.
            if !self.upgrading.has_switched {
                let steps = self.target.withdraw(&self.stages.engine.facts.refreshed(), &self.upgrading);
                let withdrawn = steps.and_then(|steps| self.take(session, steps));
                self.work.notes.extend(withdrawn.err().map(String::from));
                (!was_open).then(|| outage.give_back(session.guard(), &mut self.work)).transpose()?;
            }
            return Err(why);
        }
        let attempt = self.switch(session);
        let failure =
            attempt.as_ref().map_or_else(|why| Some(why.to_string()), |outcome| Some(outcome.failure.clone()?.error));
        match failure {
            None => {
                Upgrading::clear(session.guard())?;
                self.given_back(attempt?, session, outage)
            }
            // etcd and the API's objects may have moved on. After a signal, the next run carries on.
            Some(_) if self.is_control_plane || interrupt::check().is_err() => attempt,
            Some(why) => {
                self.upgrading.failure = Some(format!("the node did not work at {}: {why}", self.upgrading.to));
                self.upgrading.save(session.guard())?;
                self.go_back(session, outage)
            }
        }
    }

    /// All that comes before the programs are replaced.
    fn prepare(&mut self, session: &mut Session, outage: &mut Outage) -> Known<()> {
        if !self.resumes {
            Upgrading::clear(session.guard())?;
        }
        self.upgrading.save(session.guard())?;
        let facts = self.stages.engine.facts.refreshed();
        for file in self
            .target
            .kept_files(&facts)
            .into_iter()
            .filter(|_| !self.is_control_plane && !self.upgrading.has_switched)
        {
            // A program may be replaced before the drain, so its first copy stands. A config may have been edited since.
            let old = self.upgrading.old(&file);
            if facts.has(&file)?
                && !(facts.has(&old)? && facts.host.stat(&file)?.is_some_and(|stat| stat.is_executable))
            {
                session.guard().copy(&file, &old)?;
            }
        }
        self.take(session, self.target.fetch(&facts, &self.upgrading)?)?;
        self.take(session, vec![Step::Change(self.images(&facts.refreshed()))])?;
        outage.drain(&facts, session.guard(), &mut self.work)?;
        let (admin, own_admin) =
            (outage::admin(&facts, Self::COMMAND)?, outage::own_admin(&facts).and_then(Result::ok));
        self.static_pods = Some(StaticPods::find(admin, own_admin, &cluster::node_name(&facts)?)?);
        if let Some(endpoint) = etcd::own_endpoint(&facts)?.filter(|_| !self.upgrading.has_switched) {
            let file = self.upgrading.snapshot();
            session
                .guard()
                .save_etcd_snapshot(&endpoint, &file)
                .map_err(|why| why.context("cannot take a snapshot of etcd"))?;
            self.did(format!("save a snapshot of etcd as {file}"));
        }
        self.upgrading.has_switched = true;
        self.upgrading.save(session.guard())
    }

    /// What gets the new version's images into the runtime's store. k3s fills its own.
    fn images(&self, facts: &Facts) -> Vec<Change> {
        let check =
            checks::find("images.present").filter(|_| matches!(runtime::in_use(facts), runtime::Runtime::Containerd));
        let wanted = self.stages.engine.wanted.upgraded_to(facts, &self.upgrading.to);
        check.and_then(|check| check.evaluate(facts, &wanted, None).fix).map(|fix| fix.changes).unwrap_or_default()
    }

    fn switch(&mut self, session: &mut Session) -> Known<Outcome> {
        let facts = self.stages.engine.facts.refreshed();
        self.take(session, self.target.switch(&facts, &self.upgrading)?)?;
        // kubeadm leaves the old pause image in that flag, and the checks go by it.
        let (facts, wanted) = (facts.refreshed(), self.stages.engine.wanted.upgraded_to(&facts, &self.upgrading.to));
        let pause = wanted.sandbox_image.as_ref().ok().map(|pause| pause.value.to_string());
        let flag = pause.and_then(|pause| wanted.target.value.rewrite_kubelet_flag(&facts, PAUSE_FLAG, Some(&pause)));
        self.take(session, Vec::from_iter(flag.map(Step::Change)))?;
        self.prove(session, Some(self.upgrading.to.clone()))
    }

    /// With a version, it first mends what that needs, and restarts the kubelet.
    fn prove(&mut self, session: &mut Session, version: Option<Version>) -> Known<Outcome> {
        self.stages.engine.refresh_wanted();
        let (mut fixed, mut watch) = (self.stages.engine.check(Mode::Apply), None);
        if version.is_some() {
            // A package may have brought a new unit.
            let reload =
                (services::init(&self.stages.engine.facts) == services::Init::Systemd).then_some(Action::Reload);
            reload.map(|reload| session.take_for_good(reload)).transpose()?;
            fixed = self.stages.fix(session);
            // Whether the node can do without that fix is for the checks to say.
            self.work.notes.extend(fixed.failure.take().map(|failure| failure.error));
            let facts = self.stages.engine.facts.refreshed();
            watch = Watch::start(&facts, &kubelet::service(&facts), true).ok();
            let restarted = stages::change(&facts, session, with_start(&facts, "", Vec::new()).changes);
            restarted.map_err(|why| {
                watch.as_ref().and_then(Watch::cause).map_or(why, |cause| Error::failed(&cause.summary))
            })?;
            self.work.steps.push(format!("restart {}", kubelet::service(&facts)));
        }
        let runs_it = |facts: &Facts| match version.as_ref().filter(|_| kubelet::runs_pods(facts)) {
            Some(version) => {
                let reported = cluster::reported_version(facts)?;
                if !reported.is(version) {
                    return Err(Error::timed_out(format!("the Node still reports {reported}")));
                }
                self.static_pods.as_ref().map_or(Ok(()), StaticPods::are_back)
            }
            None => Ok(()),
        };
        let healthy = self.stages.await_health(&fixed, watch.as_ref(), runs_it);
        Ok(self.stages.prove(healthy, session))
    }

    fn given_back(&mut self, outcome: Outcome, session: &Session, outage: &mut Outage) -> Known<Outcome> {
        outcome.failure.is_none().then(|| outage.give_back(session.guard(), &mut self.work)).transpose()?;
        Ok(outcome)
    }

    /// The node takes pods again, and keeps its slot, so that no other node tries the same.
    fn go_back(&mut self, session: &mut Session, outage: &mut Outage) -> Known<Outcome> {
        let (why, from) = (self.upgrading.failure.clone().unwrap_or_default(), self.upgrading.from.clone());
        (self.stages.progress)(Event::Started(format!("roll back to {from}, since {why}")));
        let stuck =
            |error: Error| error.context(format!("{why}\nThe node does not work after the rollback to {from} either"));
        let facts = self.stages.engine.facts.refreshed();
        let files = self.target.kept_files(&facts).into_iter().map(|to| (self.upgrading.old(&to), to));
        let copies =
            files.filter(|(old, _)| facts.exists(old)).map(|(from, to)| Step::ForGood(Action::Copy { from, to }));
        self.take(session, copies.collect()).map_err(stuck)?;
        // The node runs on the copies, even if the packages cannot be had.
        let reverted =
            self.target.revert(&facts.refreshed(), &self.upgrading).and_then(|steps| self.take(session, steps));
        let mut outcome = self.prove(session, Some(from.clone())).map_err(stuck)?;
        if let Some(failure) = outcome.failure.take() {
            return Ok(outcome.failed(stuck(Error::failed(failure.error))));
        }
        Upgrading::clear(session.guard())?;
        outage.uncordon(session.guard(), &mut self.work)?;
        let done = vec![format!("the node is Ready at {from} again")];
        let rolled_back = Reverted { done, errors: Vec::from_iter(reverted.err().map(String::from)), left: Vec::new() };
        outcome.failure = Some(Failure { error: why, rolled_back });
        Ok(outcome)
    }

    /// Each step sees what those before it have done.
    fn take(&mut self, session: &mut Session, steps: Vec<Step>) -> Known<()> {
        for step in steps {
            self.stages.engine.refresh_facts();
            let words = step.words(&self.stages.engine.facts)?;
            let is_silent = matches!(step, Step::Run(_));
            words.iter().filter(|_| is_silent).for_each(|words| (self.stages.progress)(Event::Started(words.clone())));
            self.stages.delegate(session, vec![step], None)?;
            self.work.steps.extend(words);
        }
        Ok(())
    }

    fn did(&mut self, step: String) {
        (self.stages.progress)(Event::Finished(step.clone()));
        self.work.steps.push(step);
    }
}
