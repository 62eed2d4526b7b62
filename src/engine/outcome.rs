//! What a command found and did, and the exit code that follows.

use super::Work;
use super::{Assessed, Engine};
use crate::apply::Failure;
use crate::facts::{Facts, kernel, programs};
use crate::findings::scope::Admission;
use crate::findings::{Finding, Status, Summary};
use crate::node::containerd::{self, CriSettings};
use crate::node::{Wanted, gpu, kubelet};
use crate::plan::{Change, Fix, Planned};
use crate::targets;
use crate::values::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    NotReady = 1,
    Usage = 2,
    Reboot = 3,
    Failed = 4,
}

impl Exit {
    /// For an error that stops a command before its work: the operator can mend it, or something has failed.
    pub fn of(error: &Error) -> Self {
        match error.kind {
            ErrorKind::Usage | ErrorKind::Absent | ErrorKind::Denied | ErrorKind::Malformed => Self::Usage,
            ErrorKind::TimedOut | ErrorKind::Busy | ErrorKind::Failed => Self::Failed,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Ready,
    NotReady,
    /// Nothing fails, but something that could was denied or timed out.
    CannotTell,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Check,
    /// Changes are shown and not made: a dry run, or the question before a real one.
    Preview,
    Apply,
}

pub struct Outcome {
    pub mode: Mode,
    pub findings: Vec<Assessed>,
    pub wanted: Wanted,
    pub host_name: Option<String>,
    pub is_member: bool,
    /// Also where that cannot be told, or the host has joined with another target than the wanted one.
    pub may_be_member: bool,
    pub is_running_system: bool,
    pub is_snapshot: bool,
    /// `None` where no GPU check applies.
    pub gpus: Option<gpu::Summary>,
    /// What containerd will make of its files at its next start, where that is known.
    pub runtime: Option<CriSettings>,
    pub(super) strict: bool,

    /// The steps that were taken; in a preview, those of the next round.
    pub steps: Vec<Planned>,
    /// The checks whose fixes those steps are.
    pub fixed: Vec<&'static str>,
    /// In a preview, the checks that will be looked at again once these steps are taken.
    pub deferred: Vec<&'static str>,
    /// Fixes that were not agreed to, each with what would let it through.
    pub withheld: Vec<(&'static str, String)>,
    /// The server that was joined, or would be.
    pub joined: Option<String>,
    pub work: Option<Work>,
    pub run: Option<u32>,
    /// The earlier runs that did not come to their end.
    pub cut_short: Vec<u32>,
    pub failure: Option<Failure>,
    /// The faults, by check and in words, whose fixes were applied and take effect at the next boot.
    pub(super) applied_for_reboot: Vec<(&'static str, String)>,
    pub is_rebooting: bool,
    pub leaves_the_reboot_to_others: bool,
    pub reboot_refused: bool,
    /// The command's own goal was not reached, whatever the findings say.
    pub unfinished: Option<String>,
}

fn may_be_member(facts: &Facts) -> bool {
    let mut installed = targets::ALL.iter().filter(|target| programs::find(facts, target.table().name).is_some());
    kubelet::has_been_admitted(facts) != Ok(false)
        || installed.any(|target| facts.has(&target.kubelet_kubeconfig(facts)) == Ok(true))
}

impl Outcome {
    pub(super) fn new(engine: &Engine, mode: Mode, findings: Vec<Assessed>) -> Self {
        let shows = |summary| {
            findings.iter().any(|one| one.check.scope.shows.contains(&summary) && one.status() != Status::Skip)
        };
        let gpus = shows(Summary::Gpus).then(|| gpu::summary(&engine.facts, shows(Summary::GpuSurvey)));
        Self {
            gpus,
            runtime: shows(Summary::Runtime)
                .then(|| containerd::config_however_broken(&engine.facts).ok())
                .flatten()
                .filter(|config| config.load_error.is_none())
                .map(|config| config.settings.clone()),
            mode,
            findings,
            wanted: engine.wanted.clone(),
            host_name: kernel::host_name(&engine.facts),
            is_member: kubelet::is_member(&engine.facts) == Ok(true),
            may_be_member: may_be_member(&engine.facts),
            is_running_system: engine.facts.is_running_system(),
            is_snapshot: engine.host.is_snapshot(),
            strict: engine.settings.strict,
            steps: Vec::new(),
            fixed: Vec::new(),
            deferred: Vec::new(),
            withheld: Vec::new(),
            joined: None,
            work: None,
            run: None,
            cut_short: engine.cut_short.clone(),
            failure: None,
            applied_for_reboot: Vec::new(),
            is_rebooting: false,
            leaves_the_reboot_to_others: engine.settings.reboot_flag.is_some(),
            reboot_refused: false,
            unfinished: None,
        }
    }

    pub fn number(&self, status: Status) -> usize {
        self.findings.iter().filter(|one| one.status() == status).count()
    }

    /// The first reason given stands.
    pub fn unfinished(self, why: impl Into<String>) -> Self {
        Self { unfinished: self.unfinished.or(Some(why.into())), ..self }
    }

    pub fn failed(self, why: Error) -> Self {
        Self { failure: self.failure.or(Some(why.into())), ..self }
    }

    pub fn with(self, work: Work) -> Self {
        Self { work: Some(work), ..self }
    }

    /// These findings, with what an earlier round of fixes has done.
    pub fn following(self, fixed: &Self) -> Self {
        Self {
            steps: fixed.steps.clone(),
            fixed: fixed.fixed.clone(),
            withheld: fixed.withheld.clone(),
            applied_for_reboot: fixed.applied_for_reboot.clone(),
            ..self
        }
    }

    /// Adds a reason to reboot that no check has.
    pub fn ask_for_a_reboot(&mut self, command: &'static str, why: &str) {
        self.applied_for_reboot.push((command, why.to_owned()));
    }

    /// The root cause of the first finding that counts against being ready, in words.
    pub fn first_cause(&self) -> Option<String> {
        let one = self.findings.iter().find(|one| self.counts(one.status())).or(self.hidden())?;
        let root = one.causes(&self.findings).last().unwrap_or(one);
        Some(format!("{}: {}", root.check.id, root.finding.summary()))
    }

    /// Replaces a check's finding with one from a log or a rehearsal.
    pub fn put(&mut self, (id, finding): (&str, Finding)) {
        if let Some(one) = self.findings.iter_mut().find(|one| one.check.id == id) {
            (one.finding, one.steps) = (finding, Vec::new());
        }
    }

    /// The fixes that `steps` are for.
    pub fn fixes(&self) -> impl Iterator<Item = (&'static str, &Fix)> {
        let fixed = self.findings.iter().filter(|one| self.fixed.contains(&one.check.id));
        fixed.filter_map(|one| Some((one.check.id, one.finding.fix.as_ref()?)))
    }

    /// Whether a status counts against being ready.
    pub fn counts(&self, status: Status) -> bool {
        status == Status::Fail || self.strict && status > Status::Pass
    }

    pub fn verdict(&self) -> Verdict {
        let is_hidden = |one: &Assessed| one.finding.hidden_by.is_some();
        if self.findings.iter().any(|one| self.counts(one.status()) && !is_hidden(one)) {
            Verdict::NotReady
        } else if self.hidden().is_some() {
            Verdict::CannotTell
        } else {
            Verdict::Ready
        }
    }

    /// The first check that could count against the host, had we been able to look.
    pub fn hidden(&self) -> Option<&Assessed> {
        self.findings.iter().find(|one| one.may_hide_a_failure() || self.strict && one.finding.hidden_by.is_some())
    }

    pub fn is_ready(&self) -> bool {
        self.verdict() == Verdict::Ready
    }

    /// Under `--root`, whether the host will be ready once it boots.
    pub fn lasting_side_holds(&self) -> bool {
        self.hidden().is_none() && !self.findings.iter().any(|one| self.counts(one.finding.lasting_status()))
    }

    /// In a preview, whether it would change anything.
    pub fn changed(&self) -> bool {
        let has_worked = self.work.as_ref().is_some_and(|work| !work.steps.is_empty());
        !self.steps.is_empty() || self.joined.is_some() || self.run.is_some() || has_worked
    }

    /// Under `--root`, what the fixes still take that only a running host can do.
    pub fn left_to_do(&self) -> Vec<String> {
        let fixes = self.findings.iter().filter_map(|one| one.finding.fix.as_ref());
        let lasting_action = |change: &Change| match change {
            Change::Live(action) if !self.is_running_system && action.lasts() => Some(action.to_string()),
            _ => None,
        };
        fixes.flat_map(|fix| &fix.changes).filter_map(lasting_action).collect()
    }

    pub fn reboot_required(&self) -> bool {
        self.is_running_system && !self.reboot_reasons().is_empty()
    }

    /// The faults that a reboot is to mend.
    pub fn reboot_reasons(&self) -> Vec<String> {
        let waiting = self.findings.iter().filter(|one| one.finding.awaits_reboot);
        let waiting = waiting.map(|one| (one.check.id, one.finding.summary().to_owned()));
        let mut reasons: Vec<_> =
            waiting.chain(self.applied_for_reboot.clone()).map(|(id, words)| format!("{id}: {words}")).collect();
        reasons.sort();
        reasons.dedup();
        reasons
    }

    /// Why the cluster will not have this host, whatever is fixed on it.
    pub fn refusal(&self) -> Option<String> {
        let refuses = |one: &Assessed| match one.check.scope.admission {
            Admission::Unrelated => false,
            Admission::MustPass if one.status() == Status::Unknown => true,
            _ => one.status() == Status::Fail || one.finding.hidden_by.is_some(),
        };
        let one = self.findings.iter().find(|one| refuses(one) && !self.deferred.contains(&one.check.id))?;
        Some(one.finding.summary().to_owned())
    }

    pub fn exit(&self) -> Exit {
        let is_cured_by_reboot = |one: &Assessed| {
            [one].into_iter().chain(one.causes(&self.findings)).any(|one| {
                one.finding.awaits_reboot || self.applied_for_reboot.iter().any(|(id, _)| *id == one.check.id)
            })
        };
        let verdict = |holds| if holds { Exit::Done } else { Exit::NotReady };
        match self.mode {
            _ if self.failure.is_some() => Exit::Failed,
            _ if self.reboot_refused || self.work.as_ref().is_some_and(|work| work.refusal.is_some()) => Exit::NotReady,
            Mode::Check | Mode::Preview => verdict(self.is_ready()),
            Mode::Apply if !self.is_running_system => verdict(self.lasting_side_holds()),
            Mode::Apply if self.findings.iter().any(|one| self.counts(one.status()) && !is_cured_by_reboot(one)) => {
                Exit::NotReady
            }
            Mode::Apply if self.reboot_required() => Exit::Reboot,
            Mode::Apply => verdict(self.unfinished.is_none() && self.hidden().is_none()),
        }
    }
}
