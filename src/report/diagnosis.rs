//! What `diagnose` has found.

use serde_json::{Value, json};

use super::SCHEMA;
use super::page::{BOLD, COMMAND_COLUMN, DIM, PLAIN, Page, style_of};
use super::text::Again;
use crate::findings::Status;
use crate::node::logs::{Kind, LogMatch, RUN_DIAGNOSE};
use crate::operations::diagnose::{Cause, Diagnosis};
use crate::values::text::{and_list, count};

const INDENT: usize = 6;
/// A crowded node may have a crash loop for each pod.
const MAX_LISTED: usize = 12;

pub fn text(diagnosis: &Diagnosis, is_brief: bool, Again { program, flags, .. }: &Again) -> String {
    let mut page = Page::default();
    let first = diagnosis.present().next();
    let (label, status, sentence) = match first {
        Some(cause) if cause.kind == Kind::Root => ("CAUSE", Status::Fail, cause.summary.clone()),
        Some(cause) => ("UNKNOWN", Status::Warn, format!("no root cause was found, only a symptom: {}", cause.summary)),
        None if diagnosis.causes.is_empty() => {
            ("NO FAULT", Status::Pass, format!("none found in {}", count(diagnosis.lines, "line")))
        }
        None => ("NO FAULT", Status::Pass, "the logs show earlier errors, but they have since stopped".to_owned()),
    };
    page.verdict(label, status, &sentence);
    if is_brief {
        return page.0;
    }
    diagnosis.causes.iter().take(MAX_LISTED).for_each(|one| cause(&mut page, one));
    page.gap();
    let more = diagnosis.causes.len().saturating_sub(MAX_LISTED);
    let more = if more > 0 { format!(" --format json lists {more} more causes.") } else { String::new() };
    page.paragraph(0, &format!("Read {}.{more}", count(diagnosis.lines, "line")));
    if let Some(cause) = first {
        let confirmed_by = cause.verdict.as_ref().filter(|_| cause.is_confirmed()).map(|(id, _)| *id);
        let id = confirmed_by.or(cause.checks.first().copied());
        let can_fix = cause.verdict.as_ref().map_or(cause.advice.is_none(), |(_, finding)| finding.fix.is_some());
        let by_hand = advice(cause);
        page.gap();
        id.iter().for_each(|id| page.command("Why it matters", &format!("nodeready explain {id}")));
        match (id.filter(|_| can_fix), by_hand) {
            (Some(id), _) => {
                let label = if cause.verdict.is_some() { "Fix it" } else { "On that host" };
                page.command(label, &format!("{program} fix --only {id}{flags}"));
            }
            (None, advice) => advice.iter().for_each(|advice| page.hanging(0, PLAIN, "Fix it", COMMAND_COLUMN, advice)),
        }
    }
    page.0
}

fn cause(page: &mut Page, cause: &Cause) {
    let (label, style) = match cause.kind {
        _ if cause.is_past() => ("PAST", DIM),
        Kind::Root => ("ROOT", style_of(Status::Fail)),
        _ => ("HINT", BOLD),
    };
    page.entry(style, label, &cause.summary);
    cause.seen.iter().for_each(|seen| log_match(page, seen));
    match &cause.verdict {
        Some((id, _)) if cause.seen.is_none() => page.field(INDENT, "found by", id),
        Some((id, finding)) => {
            let label = if cause.is_confirmed() { "confirmed" } else { "unconfirmed" };
            page.field(INDENT, label, &format!("{id}: {}", finding.summary()))
        }
        None if cause.checks.is_empty() => {}
        None => page.field(INDENT, "checked by", &and_list(&cause.checks)),
    }
    cause.symptoms.iter().take(MAX_LISTED).for_each(|symptom| page.field(INDENT, "causes", &symptom.summary));
    let finding = cause.verdict.as_ref().filter(|_| cause.is_confirmed()).map(|(_, finding)| finding);
    finding.iter().flat_map(|finding| &finding.fix).for_each(|fix| page.field(INDENT, "fix", &fix.summary));
    advice(cause).iter().filter(|_| !cause.is_past()).for_each(|advice| page.field(INDENT, "to do", advice));
}

fn advice(cause: &Cause) -> Option<&String> {
    let finding = cause.verdict.as_ref().filter(|_| cause.is_confirmed()).map(|(_, finding)| finding);
    cause.advice.as_ref().or(finding?.advice.as_ref()).filter(|advice| *advice != RUN_DIAGNOSE)
}

fn log_match(page: &mut Page, seen: &LogMatch) {
    let when = match (&seen.from, &seen.until) {
        (Some(from), Some(until)) if from != until => format!(", from {from} to {until}"),
        (Some(from), _) => format!(", at {from}"),
        _ => String::new(),
    };
    page.field(INDENT, "seen", &format!("{}{when}", count(seen.count as usize, "time")));
    page.field(INDENT, "first", &seen.first.place());
    page.field(INDENT, "", &seen.first.text);
}

pub fn json(diagnosis: &Diagnosis) -> String {
    let causes: Value = diagnosis.causes.iter().map(cause_json).collect();
    let unknown = diagnosis.unknown.as_ref().map(log_match_json);
    super::document(&json!({"schema": SCHEMA, "lines": diagnosis.lines, "causes": causes, "unknown": unknown}))
}

fn cause_json(cause: &Cause) -> Value {
    let verdict = cause.verdict.as_ref();
    let finding = verdict.map(|(id, one)| json!({"id": id, "status": one.status(), "summary": one.summary()}));
    json!({
        "kind": if cause.kind == Kind::Root { "root" } else { "symptom" },
        "summary": cause.summary,
        "checks": cause.checks,
        "past": cause.is_past(),
        "confirmed": verdict.map(|_| cause.is_confirmed()),
        "finding": finding,
        "advice": cause.advice,
        "seen": cause.seen.as_ref().map(log_match_json),
        "symptoms": cause.symptoms.iter().map(cause_json).collect::<Value>(),
    })
}

fn log_match_json(seen: &LogMatch) -> Value {
    json!({"count": seen.count, "from": seen.from, "until": seen.until, "first": seen.first})
}
