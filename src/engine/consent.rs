//! Which fixes the operator has agreed to.

use std::collections::HashMap;

use super::{Assessed, Outcome, Selection};
use crate::checks;
use crate::facts::{Facts, containers, machine};
use crate::plan::Risk;
use crate::settings::{Settings, Sourced};
use crate::values::{Error, Known};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Apply,
    Skip,
    /// Apply the safe ones that are still open, and skip the others.
    AllSafe,
    Quit,
}

/// Somebody who is there to be asked.
pub trait Operator {
    /// `place` is this fix's number, from 1, and the total. `is_usual` is whether `--yes` would apply this fix.
    fn choose(&self, preview: &Outcome, one: &Assessed, place: (usize, usize), is_usual: bool) -> Answer;

    fn confirm_join(&self, preview: &Outcome) -> bool;

    /// Shows a whole plan, and asks once.
    fn confirm_work(&self, plan: &Outcome) -> bool;
}

#[derive(Clone)]
pub struct Consent {
    pub yes: bool,
    /// Classes and check ids.
    allowed: Vec<String>,
    /// What the operator has said, by check: the highest class agreed to, or `None` to skip it.
    answers: HashMap<&'static str, Option<Risk>>,
    /// A yes to a join stands for the checks that were not asked about, up to this class.
    confirmed: Option<Risk>,
}

impl Consent {
    pub fn new(settings: &Settings, yes: bool) -> Known<Self> {
        let check = |Sourced { value, source }: &Sourced<String>| match value.as_str() {
            "safe" | "restart" | "reboot" => Ok(value.clone()),
            "destructive" => {
                Err(Error::usage(format!("{source}: allow each destructive fix by its check's id, as in --allow ID")))
            }
            id if checks::find(id).is_some() => Ok(value.clone()),
            id => {
                let unknown = Selection::unknown_id(id);
                Err(Error::usage(format!("{source} takes restart, reboot or a check's id, and {unknown}")))
            }
        };
        let reboot = settings.reboot.then(|| Ok(Risk::Reboot.to_string()));
        let allowed = settings.allow.iter().map(check).chain(reboot).collect::<Known<_>>()?;
        Ok(Self { yes, allowed, answers: HashMap::new(), confirmed: None })
    }

    /// Whether anything at all may be applied without a question.
    pub fn is_given(&self) -> bool {
        self.yes || !self.allowed.is_empty()
    }

    /// Whether a run that carries on after a reboot may do so as with `--yes`.
    pub fn outlasts_a_reboot(&self) -> bool {
        self.yes || !self.answers.is_empty()
    }

    /// The checks whose fixes the operator has said no to.
    pub fn skipped(&self) -> Vec<String> {
        self.answers.iter().filter(|(_, risk)| risk.is_none()).map(|(id, _)| (*id).to_owned()).collect()
    }

    pub fn skip(&mut self, ids: &[String]) {
        self.answers.extend(ids.iter().filter_map(|id| Some((checks::find(id)?.id, None))));
    }

    /// Asks about each fix that is neither permitted nor skipped. `None` if there is none, and `false` for a quit.
    pub fn ask(&mut self, operator: &dyn Operator, preview: &Outcome, facts: &Facts) -> Option<bool> {
        let is_offered = |id| preview.fixed.contains(&id) || preview.withheld.iter().any(|(own, _)| *own == id);
        let mut open: Vec<_> = (preview.findings.iter())
            .filter_map(|one| Some((one, one.check.id, one.finding.fix.as_ref()?.risk)))
            .filter(|(_, id, risk)| is_offered(id) && !self.is_skipped(id) && !self.permits(id, *risk, facts))
            .filter(|(_, id, _)| !preview.deferred.contains(id))
            .collect();
        if self.yes || open.is_empty() {
            return None;
        }
        open.sort_by_key(|(one, _, risk)| (std::cmp::Reverse(one.status()), *risk));
        let mut only_safe = false;
        for (at, (one, id, risk)) in open.iter().enumerate() {
            let answer = match only_safe {
                true => Answer::AllSafe,
                false => operator.choose(preview, one, (at + 1, open.len()), is_usual(*risk, facts)),
            };
            only_safe = answer == Answer::AllSafe;
            match answer {
                Answer::Quit => return Some(false),
                Answer::Apply => self.agree(preview, id, *risk),
                Answer::AllSafe if *risk == Risk::Safe => self.agree(preview, id, *risk),
                Answer::AllSafe | Answer::Skip => drop(self.answers.insert(id, None)),
            }
        }
        self.confirmed = self.confirmed.max(only_safe.then_some(Risk::Safe));
        Some(true)
    }

    /// A yes also covers the checks that wait for this fix, up to its class. Riskier fixes are always asked about.
    fn agree(&mut self, preview: &Outcome, id: &'static str, risk: Risk) {
        self.answers.insert(id, Some(risk));
        let waiting =
            preview.findings.iter().filter(|one| one.causes(&preview.findings).any(|cause| cause.check.id == id));
        for one in waiting {
            self.answers.entry(one.check.id).or_insert(Some(risk.min(Risk::Restart)));
        }
    }

    pub fn confirm_join(&mut self) {
        let highest = self.answers.values().flatten().max().map_or(Risk::Safe, |risk| Risk::Restart.min(*risk));
        self.confirmed = Some(highest);
    }

    /// On a drained node, a restart disturbs no more than a safe fix does.
    pub fn take_as_drained(&mut self) {
        self.yes = true;
        self.allowed.push(Risk::Restart.to_string());
    }

    pub(super) fn is_skipped(&self, id: &str) -> bool {
        self.answers.get(id) == Some(&None)
    }

    pub fn permits(&self, id: &str, risk: Risk, facts: &Facts) -> bool {
        let is_allowed = self.allowed.iter().any(|allowed| *allowed == id || *allowed == risk.to_string());
        let agreed = self.answers.get(id).copied().flatten().max(self.confirmed);
        !self.is_skipped(id) && (is_allowed || Some(risk) <= agreed || self.yes && is_usual(risk, facts))
    }

    /// Whether a preview shows a fix as planned, though nobody has agreed to it yet.
    pub(super) fn presumes(&self, id: &str, risk: Risk) -> bool {
        !self.yes && risk <= Risk::Restart && !self.is_skipped(id)
    }

    /// What would let a fix through.
    pub(super) fn what_it_needs(&self, id: &str, risk: Risk) -> String {
        match risk {
            _ if self.is_skipped(id) => "your confirmation".to_owned(),
            Risk::Safe => "--yes".to_owned(),
            Risk::Restart | Risk::Reboot => format!("--allow {risk}"),
            Risk::Destructive => format!("--allow {id}"),
        }
    }
}

/// Whether `--yes` covers a class on this host. Under --root nothing is restarted or rebooted.
fn is_usual(risk: Risk, facts: &Facts) -> bool {
    match risk {
        Risk::Safe => true,
        Risk::Restart => !facts.is_running_system() || containers::any_run(facts) == Ok(false),
        Risk::Reboot => !facts.is_running_system() || machine::is_image(facts),
        Risk::Destructive => false,
    }
}
