//! What the operator sees before each question.

use super::page::{BOLD, Page};
use super::{findings, text};
use crate::engine::{Assessed, Outcome};
use crate::plan::{Planned, Step};
use crate::values::text::{and_list, count};

/// The verdict, and the faults that have no fix to ask about.
pub fn opening(preview: &Outcome) -> String {
    let mut page = Page::default();
    text::verdict(&mut page, preview);
    for one in findings::roots(preview).into_iter().filter(|one| one.status().is_fault() && one.steps.is_empty()) {
        page.gap();
        findings::fault(&mut page, preview, one);
    }
    page.0
}

/// `shown` collects the writes that the questions have shown so far.
pub fn fix(preview: &Outcome, one: &Assessed, (place, total): (usize, usize), shown: &mut Vec<Step>) -> String {
    let mut page = Page("\n".to_owned());
    page.line(0, BOLD, &format!("Fix {place} of {total}"));
    findings::fault(&mut page, preview, one);
    page.gap();
    steps(&mut page, preview, one, shown);
    let follows = |other: &&Assessed| other.causes(&preview.findings).any(|cause| cause.check.id == one.check.id);
    let waiting: Vec<_> = preview.findings.iter().filter(follows).map(|other| other.check.id).collect();
    if !waiting.is_empty() {
        page.paragraph(
            2,
            &format!("then check {} again, and apply any fixes of the same or lower risk", and_list(waiting)),
        );
    }
    page.gap();
    page.0
}

/// A file that several fixes edit is shown once, with all their changes, at the first question about it.
fn steps(page: &mut Page, preview: &Outcome, one: &Assessed, shown: &mut Vec<Step>) {
    let (mut new, mut notes) = (Vec::new(), Vec::new());
    for own in &one.steps {
        let Some(path) = own.step.path() else {
            new.push(own.clone());
            continue;
        };
        let is_merged = |other: &&Planned| preview.fixed.contains(&one.check.id) && other.step.path() == Some(path);
        let merged = preview.steps.iter().find(is_merged).unwrap_or(own);
        if shown.contains(&merged.step) {
            notes.push(format!("This fix's change to {path} was shown above."));
            continue;
        }
        if merged.step != own.step {
            let others = and_list(merged.checks.iter().filter(|id| id.as_str() != one.check.id));
            notes.push(format!(
                "The diff includes the changes for {others}. Those of a fix that you skip are not made."
            ));
        }
        shown.push(merged.step.clone());
        new.push(merged.clone());
    }
    page.plan(&new);
    notes.iter().for_each(|note| page.paragraph(2, note));
}

pub fn join(preview: &Outcome) -> String {
    let mut page = Page("\n".to_owned());
    let (changes, server) = (count(preview.steps.len(), "change"), preview.joined.as_deref().unwrap_or_default());
    page.paragraph(
        0,
        &format!(
            "Next: make {changes}, check again, and apply any further fixes of the same or lower risk. Then, if no \
             check fails, join {server}; `undo` cannot revert the join."
        ),
    );
    page.0
}

pub fn work(plan: &Outcome) -> String {
    let mut page = Page::default();
    text::verdict(&mut page, plan);
    super::work::write(&mut page, plan);
    page.gap();
    page.0
}
