//! Two hosts side by side.

use serde_json::json;

use super::page::{GREEN, PLAIN, Page, RED, style_of};
use super::{SCHEMA, status_word};
use crate::findings::Status;
use crate::operations::compare::{Comparison, File};
use crate::values::text::count;

const SIDES: [&str; 2] = ["A", "B"];
const INDENT: usize = 6;
const MAX_LINES: usize = 8;

pub fn text(comparison: &Comparison, names: [&str; 2], shows_all: bool) -> String {
    let Comparison { findings, outline, files } = comparison;
    let mut page = Page::default();
    let (label, status, sentence) = match findings.first() {
        Some(first) => {
            let worse = usize::from(first.status[1] >= first.status[0]);
            let (findings, summary) = (count(findings.len(), "finding"), &first.summary[worse]);
            ("DIFFERENT", Status::Fail, format!("in {findings}; on {}, {summary}", SIDES[worse]))
        }
        None if comparison.is_empty() => {
            ("ALIKE", Status::Pass, "no difference was found between the two hosts".to_owned())
        }
        None => {
            ("DIFFERENT", Status::Warn, "the hosts differ, but no check finds a different problem on either".to_owned())
        }
    };
    page.verdict(label, status, &sentence);
    SIDES.iter().zip(names).for_each(|(side, name)| page.line(0, PLAIN, &format!("{side} is {name}")));
    for one in findings {
        page.heading(one.id);
        for (side, (status, summary)) in SIDES.iter().zip(one.status.iter().zip(&one.summary)) {
            page.hanging(2, style_of(*status), &format!("{side}   {}", status_word(*status)), 13, summary);
        }
        one.files.iter().for_each(|own| file(&mut page, own, shows_all));
    }
    if !outline.is_empty() || !files.is_empty() {
        page.heading("Differences that no check accounts for");
    }
    for one in outline {
        page.line(2, PLAIN, one.name);
        for (side, value) in SIDES.iter().zip(&one.value) {
            page.hanging(INDENT, PLAIN, side, 2, value.as_deref().unwrap_or("none, or not known"));
        }
    }
    files.iter().for_each(|own| file(&mut page, own, shows_all));
    page.0
}

fn file(page: &mut Page, File { path, exists, only_in }: &File, shows_all: bool) {
    let lacking = SIDES.iter().zip(exists).find(|(_, exists)| !**exists).map(|(side, _)| format!(" (not on {side})"));
    page.line(2, PLAIN, &format!("{path}{}", lacking.unwrap_or_default()));
    for ((side, style), lines) in SIDES.iter().zip([GREEN, RED]).zip(only_in) {
        let shown = if shows_all { lines.len() } else { lines.len().min(MAX_LINES) };
        lines[..shown].iter().for_each(|line| page.line(INDENT, style, &format!("{side} {line}")));
        if shown < lines.len() {
            page.line(INDENT, PLAIN, &format!("{side} and {} more (-v shows all)", lines.len() - shown));
        }
    }
}

pub fn json(comparison: &Comparison, names: [&str; 2]) -> String {
    let Comparison { findings, outline, files } = comparison;
    super::document(
        &json!({"schema": SCHEMA, "hosts": names, "alike": comparison.is_empty(), "findings": findings, "outline": outline, "files": files}),
    )
}
