//! `history` and `undo`.

use serde_json::{Value, json};

use super::SCHEMA;
use super::page::{BOLD, PLAIN, Page};
use crate::apply::{Ending, Refusal, Reverted, Run};
use crate::excerpt::diff::Author;
use crate::plan::Step;
use crate::values::text::{and_list, count};

fn state(run: &Run) -> &'static str {
    match (&run.ending, run.undone) {
        (_, Some(_)) => "undone",
        (Some(Ending::Done), _) => "done",
        (Some(Ending::Failed(_)), _) => "failed",
        (None, _) => "cut short",
    }
}

fn checks(run: &Run) -> Vec<&String> {
    let mut checks: Vec<_> = run.steps.iter().flat_map(|planned| &planned.checks).collect();
    checks.sort();
    checks.dedup();
    checks
}

fn changes(run: &Run) -> Vec<String> {
    let join = run.join.iter().map(|server| format!("join {server}"));
    run.steps.iter().map(|planned| planned.step.to_string()).chain(join).collect()
}

fn error(run: &Run) -> Option<&str> {
    if let Some(Ending::Failed(error)) = &run.ending { Some(error) } else { None }
}

pub fn history_text(runs: &[Run], verbose: bool) -> String {
    let mut page = Page::default();
    if runs.is_empty() {
        page.paragraph(0, "No run has changed this host.");
    }
    for run in runs {
        let summary = format!("{}, {}", count(changes(run).len(), "change"), state(run));
        page.line(0, BOLD, &format!("{:<4} {:.0}  {}: {summary}", run.id, run.started, run.command));
        if verbose {
            changes(run).iter().for_each(|change| page.paragraph(5, change));
        } else if !checks(run).is_empty() {
            page.paragraph(5, &and_list(checks(run)));
        }
        if !run.rebooted_for.is_empty() {
            page.paragraph(5, &format!("rebooted for {}", run.rebooted_for.join("; ")));
            let ending = run
                .resumed
                .as_ref()
                .map(|end| format!("resumed after the reboot, and exited with {}. {}", end.exit, end.verdict));
            page.paragraph(5, ending.as_deref().unwrap_or("the resumed run has not ended"));
        }
        error(run).into_iter().flat_map(str::lines).for_each(|line| page.paragraph(5, line));
    }
    page.0
}

pub fn history_json(runs: &[Run]) -> String {
    let run = |run: &Run| {
        json!({
            "id": run.id, "started": run.started, "command": run.command, "state": state(run), "undone": run.undone,
            "error": error(run), "checks": checks(run), "changes": changes(run),
            "rebooted_for": run.rebooted_for, "resumed": run.resumed,
        })
    };
    super::document(&json!({"schema": SCHEMA, "runs": runs.iter().map(run).collect::<Value>()}))
}

/// What an undo would do.
pub fn undo_plan(run: &Run, steps: &[Step]) -> String {
    let mut page = Page::default();
    page.line(0, BOLD, &format!("To undo run {} ({} of {:.0})", run.id, run.command, run.started));
    steps.iter().for_each(|step| page.step(step, Author::Other));
    page.0
}

pub fn undo_text(run: u32, result: &Reverted) -> String {
    let mut page = Page::default();
    let verdict = if result.errors.is_empty() {
        "is undone"
    } else {
        "is only partly undone; fix the errors below, then run `undo` again"
    };
    page.line(0, BOLD, &format!("Run {run} {verdict}."));
    reverted(&mut page, "", &Reverted { done: Vec::new(), ..result.clone() });
    page.0
}

pub(super) fn reverted(page: &mut Page, label: &str, reverted: &Reverted) {
    for (label, lines) in [(label, &reverted.done), ("left", &reverted.left), ("error", &reverted.errors)] {
        for (at, line) in lines.iter().flat_map(|text| text.lines()).enumerate() {
            page.field(0, if at == 0 { label } else { "" }, line);
        }
    }
}

pub fn undo_json(run: Option<u32>, result: &Reverted) -> String {
    let Reverted { done, left, errors } = result;
    super::document(
        &json!({"schema": SCHEMA, "run": run, "changed": !done.is_empty(), "changes": done, "left": left, "errors": errors}),
    )
}

pub fn refusal_words(refusal: &Refusal) -> String {
    match refusal {
        Refusal::NothingToUndo => "There is nothing to undo.".to_owned(),
        Refusal::NoSuchRun(run) => format!("There is no run {run}; `nodeready history` lists them."),
        Refusal::AlreadyUndone(run) => format!("Run {run} has already been undone."),
        Refusal::Joined(run) => format!(
            "Run {run} was not undone: the host has joined a cluster since it began, and pods depend on its changes. \
             Run `nodeready leave` first."
        ),
        Refusal::Left(run) => {
            format!("Run {run} took the node out of its cluster. Only `nodeready join` brings it back.")
        }
        Refusal::Upgraded(run) => {
            format!("Run {run} was an upgrade, which `undo` cannot revert. Name an earlier run.")
        }
        Refusal::EditedSince(run, edits) => format!(
            "Run {run} was not undone: {} changed after it. Undo any later run first, or pass --force to lose those \
             changes.",
            and_list(edits.iter().filter_map(Step::path))
        ),
        Refusal::LinkedSince(run, paths) => format!(
            "Run {run} was not undone: that would break a hard link to {}. Remove the other name first, or pass \
             --force to leave that name with what the run wrote.",
            and_list(paths)
        ),
    }
}

pub fn refusal_text(refusal: &Refusal) -> String {
    let mut page = Page::default();
    page.paragraph(0, &refusal_words(refusal));
    if let Refusal::EditedSince(_, edits) = refusal {
        for edit in edits {
            page.line(2, PLAIN, &format!("changed since the run: {edit}"));
            page.diff(edit, Author::Other);
        }
    }
    page.0
}
