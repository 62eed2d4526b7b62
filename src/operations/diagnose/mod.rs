//! Finds the cause in a node's logs: sorts causes from symptoms, and confirms them by checks.

#[cfg(test)]
mod tests;

use crate::checks;
use crate::findings::{Finding, Status, View};
use crate::node::logs::{Kind, LogMatch, Logged, Reading};

#[derive(Clone, Debug)]
pub struct Cause {
    pub kind: Kind,
    pub summary: String,
    /// The checks that can confirm it, the likeliest first.
    pub checks: Vec<&'static str>,
    pub advice: Option<String>,
    /// `None` for one that only a check has found.
    pub seen: Option<LogMatch>,
    /// The worst finding of those checks, traced to its root cause. `None` if they were not run.
    pub verdict: Option<(&'static str, Finding)>,
    pub symptoms: Vec<Cause>,
}

impl From<Logged> for Cause {
    fn from(Logged { kind, summary, mut checks, advice, seen }: Logged) -> Self {
        checks.retain(|id| checks::find(id).is_some());
        Self { advice, seen: Some(seen), ..Self::new(kind, summary, checks) }
    }
}

impl Cause {
    fn new(kind: Kind, summary: String, checks: Vec<&'static str>) -> Self {
        Self { kind, summary, checks, advice: None, seen: None, verdict: None, symptoms: Vec::new() }
    }

    pub fn is_past(&self) -> bool {
        self.seen.as_ref().is_some_and(|seen| seen.is_past)
    }

    pub fn is_confirmed(&self) -> bool {
        self.verdict.as_ref().is_some_and(|(_, finding)| finding.status().is_fault())
    }

    /// As a finding of the check that it belongs to.
    pub fn as_finding(&self) -> (&'static str, Finding) {
        let id = self.checks.first().copied().unwrap_or("kubelet.service");
        let view = View::fail(&self.summary).citing(self.seen.iter().map(|seen| seen.first.clone()));
        (id, Finding::from(view).advise(self.advice.clone().unwrap_or(format!("see `nodeready explain {id}`"))))
    }
}

pub struct Diagnosis {
    /// The likeliest first, and those that have stopped last.
    pub causes: Vec<Cause>,
    /// The first fatal line that neither a signature nor its innermost error explains.
    pub unknown: Option<LogMatch>,
    pub lines: usize,
}

impl From<Reading> for Diagnosis {
    fn from(Reading { faults, unknown, lines, .. }: Reading) -> Self {
        Self { causes: faults.into_iter().map(Cause::from).collect(), unknown, lines }.arranged()
    }
}

impl Diagnosis {
    /// Compares each cause with the host's findings, and adds the failures that the logs do not show.
    pub fn confirmed_by(mut self, findings: &[(&'static str, &Finding)]) -> Self {
        let symptoms: Vec<_> = self.causes.iter_mut().flat_map(|cause| std::mem::take(&mut cause.symptoms)).collect();
        self.causes.extend(symptoms);
        let find = |id: &'static str| findings.iter().find(|(own, _)| *own == id).copied();
        let cause_of = |(_, finding): &(_, &Finding)| find(finding.cause?);
        let root_of = |own| std::iter::successors(Some(own), cause_of).take(findings.len()).last();
        for cause in &mut self.causes {
            // `max_by_key` takes the last of equals, so the reversed list favours the likeliest check.
            let worst = cause.checks.iter().rev().filter_map(|id| find(id)).max_by_key(|(_, finding)| finding.status());
            cause.verdict = worst.and_then(root_of).map(|(id, finding)| (id, finding.clone()));
        }
        for (id, finding) in findings.iter().filter(|(_, finding)| finding.status() == Status::Fail) {
            let Some((id, finding)) = root_of((*id, *finding)) else { continue };
            let is_told = |cause: &Cause| {
                let has_this_verdict = cause.verdict.as_ref().is_some_and(|(own, _)| *own == id);
                cause.kind == Kind::Root && !cause.is_past() && has_this_verdict
            };
            // A node that is down is what we are diagnosing, so it is never the root cause.
            let kind = if ["kubelet.service", "cluster.node-ready", "cluster.pods"].contains(&id) {
                Kind::Symptom
            } else {
                Kind::Root
            };
            if !self.causes.iter().any(is_told) {
                let (summary, verdict) = (finding.summary().to_owned(), Some((id, finding.clone())));
                self.causes.push(Cause { verdict, ..Cause::new(kind, summary, vec![id]) });
            }
        }
        self.arranged()
    }

    /// Puts each symptom under the root that explains it.
    fn arranged(mut self) -> Self {
        self.causes.sort_by_key(|cause| (cause.is_past(), cause.kind, cause.seen.is_none(), !cause.is_confirmed()));
        let mut arranged: Vec<Cause> = Vec::new();
        for cause in self.causes {
            let confirmed_by = cause.verdict.as_ref().filter(|_| cause.is_confirmed()).map(|(id, _)| *id);
            let explains = |root: &&mut Cause| {
                let is_shared = root.checks.iter().any(|id| cause.checks.contains(id) || confirmed_by == Some(id));
                let is_general = cause.checks.is_empty() || cause.seen.is_none();
                let kinds_fit = cause.kind == Kind::Symptom && root.kind == Kind::Root;
                kinds_fit && root.is_past() == cause.is_past() && (is_shared || is_general)
            };
            match arranged.iter_mut().find(explains) {
                Some(root) => root.symptoms.push(cause),
                None => arranged.push(cause),
            }
        }
        Self { causes: arranged, ..self }
    }

    pub fn present(&self) -> impl Iterator<Item = &Cause> {
        self.causes.iter().filter(|cause| !cause.is_past())
    }

    pub fn is_clean(&self) -> bool {
        self.present().next().is_none() && self.unknown.is_none()
    }
}
