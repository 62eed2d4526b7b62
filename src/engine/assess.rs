//! One pass over the catalogue.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Engine, Selection, early, workers};
use crate::apply::Stage;
use crate::apply::{self, Run};
use crate::checks::{self, CATALOGUE};
use crate::facts::Facts;
use crate::findings::{Check, Finding, Status, View};
use crate::host::Tracked;
use crate::node::other_kubernetes;
use crate::node::runtime::Runtime;
use crate::node::{gpu, kubelet, runtime};
use crate::plan::Change;
use crate::plan::{self, Action, Fix, Planned, Risk, Step};
use crate::targets::Target;
use crate::values::{Error, ErrorKind};

pub(super) const BUG: &str = "this check has a bug";

pub struct Assessed {
    pub check: &'static Check,
    pub finding: Finding,
    /// What its fix alone would come to. Under `--root` that may be nothing.
    pub steps: Vec<Planned>,
    /// The earlier run whose fix for this somebody has taken back.
    pub reverted_run: Option<u32>,
}

impl Assessed {
    pub fn status(&self) -> Status {
        self.finding.status()
    }

    /// Whether it could have failed, had we been able to look.
    pub fn may_hide_a_failure(&self) -> bool {
        self.check.worst == Status::Fail && self.finding.hidden_by.is_some()
    }

    /// Its cause, that one's cause, and so on.
    pub fn causes<'a>(&'a self, all: &'a [Self]) -> impl Iterator<Item = &'a Self> {
        let cause = |one: &Self| one.finding.cause.and_then(|id| all.iter().find(|other| other.check.id == id));
        std::iter::successors(cause(self), move |one| cause(one)).take(all.len())
    }
}

pub(super) fn all(engine: &Engine) -> Vec<Assessed> {
    let mut all = with_whole_quotes(engine);
    super::quotes::cut(engine.host, all.iter_mut().map(|one| &mut one.finding));
    all
}

/// Its evidence may hold secrets.
pub(super) fn with_whole_quotes(engine: &Engine) -> Vec<Assessed> {
    let guarded = |check| {
        catch_unwind(AssertUnwindSafe(|| evaluate(engine, check, None)))
            .unwrap_or_else(|_| View::unknown(Error::failed(BUG)).into())
    };
    let of_areas = workers::side_by_side(&workers::areas(), |area| area.iter().map(guarded).collect::<Vec<_>>());
    let findings = of_areas.into_iter().flatten();
    let assessed = |(check, finding)| Assessed { check, finding, steps: Vec::new(), reverted_run: None };
    let mut all: Vec<_> = CATALOGUE.iter().zip(findings).map(assessed).collect();
    link_causes(&mut all);
    drop_bystanders(engine, &mut all);
    name_malformed_files(&mut all);
    all.iter_mut().for_each(|one| plan_fix(engine, one));
    drop_futile_restarts(&mut all);
    if all.iter().any(|one| !one.steps.is_empty()) {
        // Only root can read the journal.
        let history = apply::history(engine.host).unwrap_or_default();
        all.iter_mut().for_each(|one| one.reverted_run = reverted_run(one, &history));
    }
    all
}

pub(super) fn evaluate(engine: &Engine, check: &Check, stage: Option<&Stage>) -> Finding {
    let finding = skipped(&engine.facts, &engine.selection, engine.wanted.target.value, check)
        .or_else(|| early::take(&engine.facts, check))
        .unwrap_or_else(|| check.evaluate(&engine.facts, &engine.wanted, stage));
    debug_assert!(finding.status() <= check.worst, "{} is worse than it declares", check.id);
    finding
}

/// The finding of a check that does not apply.
pub(super) fn skipped(facts: &Facts, selection: &Selection, target: &dyn Target, check: &Check) -> Option<Finding> {
    Some(if let Some(reason) = selection.reason_to_skip(check) {
        Finding { is_excused: true, ..Finding::skip(reason) }
    } else if !selection.evaluates(check) {
        Finding::skip("not selected")
    } else if !(check.scope.targets)(target.table()) {
        Finding::skip(format!("not checked for {target}"))
    } else if let Some(other) = other_kubernetes::running(facts).filter(|_| !checks::is_for_any_kubernetes(check)) {
        Finding::skip(format!("not checked for {}", other.name))
    } else if let Some(Runtime::Other(name)) = check.scope.needs_containerd.then(|| runtime::in_use(facts)) {
        Finding::skip(format!("the runtime is {name}, which is not checked"))
    } else if !check.scope.without_pods && !kubelet::runs_pods(facts) {
        Finding::skip("this server runs no pods")
    } else {
        return None;
    })
}

/// A cause that a check names stands only if it is itself at fault. A check that cannot tell is blocked by a need that fails.
pub(super) fn link_causes(all: &mut [Assessed]) {
    let statuses: HashMap<_, _> = all.iter().map(|one| (one.check.id, one.status())).collect();
    let is_at_fault = |id: &&str| statuses.get(id).is_some_and(|status| status.is_fault());
    for one in all {
        one.finding.cause = match one.status() {
            Status::Unknown => blocker(one.check, &statuses),
            own if own.is_fault() => {
                let suspect = one.finding.suspects.iter().copied().find(|id| statuses.get(id) == Some(&Status::Fail));
                one.finding.cause.filter(is_at_fault).or(suspect)
            }
            _ => None,
        };
    }
}

/// A malformed file fails one check: the one that judges it, or else the first that needs it. The rest sit under that.
pub(super) fn name_malformed_files(all: &mut [Assessed]) {
    for at in 0..all.len() {
        let Some(why) = all[at].finding.hidden_by.clone().filter(|why| why.evidence().is_some()) else { continue };
        match all.iter().find(|one| one.finding.fails_for(&why)) {
            Some(owner) => all[at].finding.cause = Some(owner.check.id),
            None if all[at].check.worst == Status::Fail => all[at].finding = Finding::malformed(&why),
            None => {}
        }
    }
}

/// The first need that fails, or that is itself blocked.
fn blocker(check: &Check, statuses: &HashMap<&str, Status>) -> Option<&'static str> {
    check.needs.iter().copied().find(|need| match statuses.get(need) {
        Some(Status::Fail) => true,
        Some(Status::Unknown) => checks::find(need).is_some_and(|need| blocker(need, statuses).is_some()),
        _ => false,
    })
}

/// A check that was only evaluated for another's sake counts, and is fixed, only if it is that one's cause.
fn drop_bystanders(engine: &Engine, all: &mut [Assessed]) {
    let selected = all.iter().filter(|one| engine.selection.selects(one.check));
    let relevant: Vec<_> =
        selected.flat_map(|one| [one].into_iter().chain(one.causes(all))).map(|one| one.check.id).collect();
    for one in all.iter_mut().filter(|one| one.status() > Status::Pass && !relevant.contains(&one.check.id)) {
        one.finding = Finding::skip("not selected");
    }
}

/// A fix that cannot be carried out on this host becomes advice.
fn plan_fix(engine: &Engine, one: &mut Assessed) {
    let Some(fix) = &one.finding.fix else { return };
    let steps = Tracked::during(|| plan::fold(&engine.facts, [(one.check.id, fix)]));
    // How to undo a step rests on facts too.
    let steps = steps.unread().cloned().map_or(steps.unchecked(), Err);
    let breaks = |steps: &Vec<_>| (runtime::embedded(&engine.facts)?.survives)(&engine.facts, steps).err();
    let advice = match steps {
        Err(why) if why.is(ErrorKind::Denied) => format!("{}; its steps are not known: {why}", fix.summary),
        Err(why) => format!("{} by hand: {why}", fix.summary),
        Ok(steps) => match breaks(&steps) {
            Some(why) => format!("{}, but not yet: {why}", fix.summary),
            None => {
                let actions: Vec<_> = steps.iter().filter_map(|planned| planned.step.action()).cloned().collect();
                one.finding.fix = Some(with_hazards(&engine.facts, fix.clone(), &actions));
                one.steps = steps;
                return;
            }
        },
    };
    one.finding.advice = Some(advice);
    one.finding.fix = None;
}

/// Starting a service mends nothing while its cause stands, and may take down what still runs.
fn drop_futile_restarts(all: &mut [Assessed]) {
    for at in 0..all.len() {
        let is_a_start = |change: &Change| matches!(change, Change::Live(action) if action.service().is_some());
        let only_starts = all[at].finding.fix.as_ref().is_some_and(|fix| fix.changes.iter().all(is_a_start));
        let causes: Vec<_> = all[at].causes(all).collect();
        let root = causes
            .last()
            .filter(|root| root.status() == Status::Fail && causes.iter().all(|one| one.finding.fix.is_none()));
        if let Some(id) = root.filter(|_| only_starts).map(|root| root.check.id) {
            (all[at].finding.fix, all[at].steps) = (None, Vec::new());
            all[at].finding.advice = Some(format!("first fix the problem that {id} reports"));
        }
    }
}

/// Raises a fix's risk class where its actions would disturb pods on this host, whichever check it is for.
pub(super) fn with_hazards(facts: &Facts, fix: Fix, actions: &[Action]) -> Fix {
    // A package's scripts reload systemd too.
    let reloads = actions.iter().any(|action| matches!(action, Action::Reload | Action::InstallPackages { .. }));
    let why = "it reloads systemd, which removes GPU access from containers started by NVIDIA's legacy hook";
    let touches_the_network =
        |action: &Action| matches!(action, Action::SetSysctl { key, .. } if key.starts_with("net"));
    let is_in_use = actions.iter().any(touches_the_network) && kubelet::is_member(facts) == Ok(true);
    fix.risking(
        Risk::Restart,
        is_in_use.then_some("it changes the network of a joined node, which may be running pods"),
    )
    .risking(Risk::Restart, (reloads && gpu::reload_takes_gpus_away(facts)).then_some(why))
}

fn reverted_run(one: &Assessed, history: &[Run]) -> Option<u32> {
    let is_for_this_check = |planned: &Planned| planned.checks.iter().any(|check| check == one.check.id);
    let repeats = |earlier: &Planned| {
        let is_same = |planned: &Planned| match (&planned.step, &earlier.step) {
            (Step::Write { path, before, .. }, Step::Write { path: written, after, .. }) => {
                path == written && before != after
            }
            (Step::Do { action, .. }, Step::Do { action: taken, .. }) => action == taken && action.sets_a_state(),
            _ => false,
        };
        is_for_this_check(earlier) && one.steps.iter().any(is_same)
    };
    let last = history.iter().rfind(|run| run.undone.is_none() && run.steps.iter().any(is_for_this_check))?;
    last.steps.iter().any(repeats).then_some(last.id)
}
