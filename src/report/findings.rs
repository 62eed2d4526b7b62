//! Findings as text: each cause once, with what follows from it underneath.

use super::page::{LABEL_WIDTH, PLAIN, Page, style_of};
use crate::engine::{Assessed, Outcome};
use crate::findings::scope::Admission;
use crate::findings::{Status, View};
use crate::values::text::{and_list, count};

const INDENT: usize = 6;
const MAX_EVIDENCE: usize = 6;
const MAX_QUOTE: usize = 300;

pub fn write(page: &mut Page, outcome: &Outcome, verbose: bool) {
    for one in roots(outcome).into_iter().filter(|one| one.status().is_fault()) {
        page.gap();
        fault(page, outcome, one);
    }
    for status in [Status::Unknown, Status::Pass, Status::Skip] {
        let some: Vec<_> = outcome
            .findings
            .iter()
            .filter(|one| one.status() == status && one.finding.cause.is_none())
            .filter(|one| status != Status::Skip || verbose || one.finding.is_excused)
            .collect();
        if some.is_empty() {
            continue;
        }
        page.gap();
        if status == Status::Pass && !verbose {
            let mut areas: Vec<_> = some.iter().map(|one| one.check.area()).collect();
            areas.dedup();
            headline(page, status, &format!("{}: {} (-v lists them)", count(some.len(), "check"), areas.join(", ")));
            continue;
        }
        for one in some {
            headline(page, status, &format!("{}  {}", one.check.id, one.finding.summary()));
            one.finding.advice.iter().for_each(|advice| page.field(INDENT, "to do", advice));
        }
    }
}

/// The findings that follow from no other, those that do the most harm first.
pub fn roots(outcome: &Outcome) -> Vec<&Assessed> {
    let harm = |root: &Assessed| consequences(outcome, root).map(Assessed::status).chain([root.status()]).max();
    let mut roots: Vec<_> = outcome.findings.iter().filter(|one| one.finding.cause.is_none()).collect();
    // Where the cluster will not have the host, nothing else matters yet.
    let is_refusal =
        |root: &Assessed| root.check.scope.admission != Admission::Unrelated && !root.check.scope.needs_ready_node;
    roots.sort_by_cached_key(|root| {
        std::cmp::Reverse((harm(root), is_refusal(root), consequences(outcome, root).count()))
    });
    roots
}

fn consequences<'a>(outcome: &'a Outcome, root: &'a Assessed) -> impl Iterator<Item = &'a Assessed> {
    outcome.findings.iter().filter(|one| one.causes(&outcome.findings).any(|cause| cause.check.id == root.check.id))
}

fn headline(page: &mut Page, status: Status, text: &str) {
    let label = if status == Status::Unknown { "?".to_owned() } else { format!("{status:?}").to_uppercase() };
    page.hanging(0, style_of(status), &label, INDENT, text);
}

pub(super) fn fault(page: &mut Page, outcome: &Outcome, one: &Assessed) {
    let finding = &one.finding;
    headline(page, one.status(), &format!("{}  {}", one.check.id, finding.summary()));
    let has_evidence = |view: &&View| !view.evidence.is_empty();
    match (finding.now.as_ref().filter(has_evidence), finding.after_reboot.as_ref().filter(has_evidence)) {
        (Some(now), Some(later)) if now.evidence != later.evidence => {
            evidence(page, "now", now);
            evidence(page, "after reboot", later);
        }
        (now, later) => now.or(later).into_iter().for_each(|view| evidence(page, "evidence", view)),
    }
    let (blocked, broken): (Vec<_>, Vec<_>) =
        consequences(outcome, one).partition(|other| other.status() == Status::Unknown);
    for other in broken {
        page.field(INDENT, "causes", &format!("{}: {}", other.check.id, other.finding.summary()));
    }
    if !blocked.is_empty() {
        let ids = and_list(blocked.iter().map(|other| other.check.id));
        page.field(INDENT, "blocks", &format!("{ids} (not checked until this is fixed)"));
    }
    if let Some(run) = one.reverted_run {
        page.field(INDENT, "note", &format!("run {run} fixed this, and something has changed it back since"));
    }
    match &finding.fix {
        Some(_) if one.steps.is_empty() && !outcome.is_running_system && finding.lasting_status() == Status::Pass => {
            page.field(INDENT, "fix", "no file needs to change; the next boot fixes this")
        }
        Some(fix) => {
            page.field(INDENT, "fix", &fix.summary);
            let risk = fix.reason.as_ref().map_or(fix.risk.to_string(), |reason| format!("{}: {reason}", fix.risk));
            page.field(INDENT, "risk", &risk);
        }
        None => {}
    }
    finding.advice.iter().for_each(|advice| page.field(INDENT, "to do", advice));
}

fn evidence(page: &mut Page, mut label: &str, view: &View) {
    let mut last_file = None;
    for piece in view.evidence.iter().take(MAX_EVIDENCE) {
        let text: String = piece.text.chars().take(MAX_QUOTE).collect();
        // A value under /proc/sys is a whole file, and its line number says nothing.
        match piece.line.filter(|_| !piece.path.starts_with("/proc/sys/")) {
            Some(line) => {
                if last_file.replace(&piece.path) != Some(&piece.path) {
                    page.field(INDENT, std::mem::take(&mut label), &piece.place());
                }
                page.line(INDENT + LABEL_WIDTH, PLAIN, &format!("{line:>4} | {text}"));
            }
            None => page.field(INDENT, std::mem::take(&mut label), &format!("{}: {text}", piece.path)),
        }
    }
    if view.evidence.len() > MAX_EVIDENCE {
        page.field(INDENT, "", &format!("and {} more (--format json lists all)", view.evidence.len() - MAX_EVIDENCE));
    }
}
