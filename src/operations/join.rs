//! Joining: ask the cluster, fix the host, hand over to the target's own program, and wait for the Node.

use super::stages::NEW_CLUSTER;
use super::watch::Watch;
use super::{Operation, Stages};
use crate::apply::{Event, Failure, Session};
use crate::engine::{Exit, Mode, Outcome};
use crate::facts::services;
use crate::host::interrupt;
use crate::node::control_plane;
use crate::node::{cluster, kubelet};
use crate::plan::{Action, Service};
use crate::targets::{Init, Step, Target};
use crate::values::{Error, Known};

pub struct Join<'a> {
    pub(super) stages: Stages<'a>,
    /// With it, this host starts the cluster.
    pub(super) init: Option<&'static dyn Init>,
    target: &'static dyn Target,
    server: String,
    dry_run: bool,
    /// A member's `join` changes nothing, and that includes a reboot.
    was_member: bool,
    is_in_etcd: bool,
    /// The target's own program has done its part.
    has_delegated: bool,
}

impl Operation for Join<'_> {
    type Report = Outcome;
    const COMMAND: &'static str = "join";

    fn admit(&mut self) -> Known<Option<Outcome>> {
        let (settings, mode) = (self.stages.engine.settings, if self.dry_run { Mode::Preview } else { Mode::Apply });
        if self.finds_a_member()? {
            // A service with the kubelet inside that keeps dying says why within seconds.
            let watch = (self.target.table().embeds_kubelet && !self.dry_run).then(|| self.watch()).flatten();
            return Ok(Some(self.stages.wait(watch.as_ref(), mode)));
        }
        if settings.image_build {
            return Err(Error::usage("an image that will be cloned must not join: leave out image-build"));
        }
        match self.init {
            Some(init) => init.validate_init(&self.stages.engine.facts, &self.stages.engine.wanted)?,
            None => self.target.validate(settings)?,
        }
        settings.token.iter().try_for_each(|token| token.get().map(drop))?;
        let stages = &mut self.stages;
        if !self.dry_run && !stages.consent.yes && stages.operator.is_none() {
            return Err(Error::usage(
                "there is no terminal to ask on: pass --yes to join, or --dry-run to see what would happen",
            ));
        }
        let server = cluster::server(&stages.engine.facts)?.unwrap_or(NEW_CLUSTER.to_owned());
        self.is_in_etcd = self.target.is_in_etcd(&stages.engine.facts, &stages.engine.wanted)?;
        if !self.dry_run && !self.is_in_etcd {
            stages.wait_for_server();
        }
        let mut preview = stages.engine.preview(&stages.consent);
        if let Some(why) = preview.refusal().filter(|_| !self.is_in_etcd) {
            return Ok(Some(stages.engine.check(mode).unfinished(why)));
        }
        self.target.validate_host(&stages.engine.facts, &stages.engine.wanted)?;
        (preview.joined, self.server) = (Some(server.clone()), server);
        if self.dry_run {
            return Ok(Some(preview));
        }
        Ok((!stages.confirm_join(preview)).then(|| stages.engine.check(mode).unfinished("the join was declined")))
    }

    fn carry_out(&mut self, session: &mut Session) -> (Outcome, Option<Failure>) {
        let outcome = self.prepare(session).unwrap_or_else(|why| self.stages.engine.check(Mode::Apply).failed(why));
        // Record the failure: later, only the journal can tell a failed k3s join from a member that is down.
        let unfinished =
            outcome.unfinished.as_ref().filter(|_| self.has_delegated && self.target.table().embeds_kubelet);
        let failure = outcome.failure.clone().or(unfinished.map(|why| Error::failed(why).into()));
        (outcome, failure)
    }

    fn finish(&self, outcome: Option<Outcome>, run: Known<Option<u32>>) -> Outcome {
        let outcome = self.stages.closed(outcome, run);
        // To get this far, the operator has agreed to the join.
        if self.was_member { outcome } else { self.stages.reboot(outcome, true) }
    }
}

impl<'a> Join<'a> {
    pub fn new(stages: Stages<'a>, dry_run: bool) -> Known<Self> {
        let (target, was_member) = (stages.engine.wanted.target.value, kubelet::is_member(&stages.engine.facts)?);
        Ok(Self {
            stages,
            init: None,
            target,
            dry_run,
            was_member,
            server: String::new(),
            is_in_etcd: false,
            has_delegated: false,
        })
    }

    /// Whether the host has joined. If a failed join is to be retried, it counts as not joined from here on.
    fn finds_a_member(&mut self) -> Known<bool> {
        let engine = &mut self.stages.engine;
        if kubelet::is_member(&engine.facts)? && self.target.is_retried(&engine.facts, &engine.wanted)? {
            engine.facts = engine.facts.retrying_a_join(true);
            engine.refresh_wanted();
        }
        kubelet::is_member(&engine.facts)
    }

    /// Fixes and rehearses, and hands over if the host is then ready.
    fn prepare(&mut self, session: &mut Session) -> Known<Outcome> {
        // The run that held the lock may have been a join.
        if session.has_waited() {
            self.stages.engine.facts = self.stages.engine.facts.retrying_a_join(false);
            self.stages.engine.refresh_wanted();
            if self.finds_a_member() == Ok(true) {
                let mut outcome = self.stages.wait(None, Mode::Apply);
                outcome.cut_short.clear();
                return Ok(outcome);
            }
        }
        // A service that dies again and again would hold its ports for some checks, and not for others.
        if self.target.table().embeds_kubelet && !self.is_in_etcd {
            self.stop_an_earlier_try(session)?;
            self.stages.engine.refresh_facts();
        }
        self.stages.engine.needs_admission = !self.is_in_etcd;
        let mut fixed = self.stages.fix(session);
        if fixed.exit() == Exit::Done && !self.is_in_etcd {
            fixed = self.stages.engine.rehearse(fixed, session, self.stages.progress);
        }
        if fixed.exit() != Exit::Done && !self.is_in_etcd || interrupt::check().is_err() {
            return Ok(fixed.unfinished("the host is not ready, so the join was not tried"));
        }
        Ok(self.hand_over(session, fixed))
    }

    fn hand_over(&mut self, session: &mut Session, mut fixed: Outcome) -> Outcome {
        let goal = format!("{} {}", if self.init.is_some() { "start" } else { "join" }, self.server);
        (self.stages.progress)(Event::Started(goal.clone()));
        if let Err(why) = self.stop_an_earlier_try(session) {
            return fixed.failed(why);
        }
        let (watch, stages) = (self.watch(), &mut self.stages);
        let (facts, wanted, flags) = (&stages.engine.facts, &stages.engine.wanted, &stages.resume.flags);
        let steps =
            self.init.map_or_else(|| self.target.join(facts, wanted, flags), |init| init.init(facts, wanted, flags));
        if let Err(why) = steps.and_then(|steps| stages.delegate(session, steps, watch.as_ref())) {
            let cause = watch.as_ref().and_then(Watch::cause);
            stages.engine.refresh_facts();
            let why = control_plane::dying_pod(&stages.engine.facts).into_iter().fold(why, Error::context);
            let cleared =
                cause.map_or(Err(why), |_| stages.delegate(session, self.target.clear_up(&stages.engine.facts)?, None));
            cause.into_iter().for_each(|cause| fixed.put(cause.as_finding()));
            fixed.steps = session.applied();
            return match cleared {
                Ok(()) => fixed.unfinished("the kubelet died, so the join was stopped"),
                Err(why) => fixed.failed(why),
            };
        }
        self.has_delegated = true;
        (stages.progress)(Event::Finished(goal));
        stages.engine.facts = stages.engine.facts.retrying_a_join(false);
        let mut outcome = stages.wait(watch.as_ref(), Mode::Apply);
        let rehearsed = fixed.findings.into_iter().filter(|one| one.check.is_rehearsal());
        rehearsed.for_each(|one| outcome.put((one.check.id, one.finding)));
        (outcome.steps, outcome.fixed, outcome.joined) = (session.applied(), fixed.fixed, Some(self.server.clone()));
        outcome
    }

    /// If the log cannot be read, the join goes on, but cannot stop early on a fatal line.
    fn watch(&self) -> Option<Watch> {
        Watch::start(&self.stages.engine.facts, &kubelet::service(&self.stages.engine.facts), false).ok()
    }

    /// Stops a service that still crashes on its old settings, since its log would make this join look failed.
    fn stop_an_earlier_try(&self, session: &mut Session) -> Known<()> {
        let facts = &self.stages.engine.facts;
        let service = Service::new(&kubelet::service(facts), services::init(facts));
        let has_files = || [kubelet::CONFIG, kubelet::FLAGS].iter().any(|file| facts.exists(file));
        let is_up = || services::activity(facts, &service.name).is_ok_and(|unit| unit.running || unit.starting);
        if (self.target.table().embeds_kubelet || has_files()) && is_up() {
            self.stages.delegate(session, vec![Step::Change(vec![Action::Stop(service).into()])], None)?;
        }
        Ok(())
    }
}
