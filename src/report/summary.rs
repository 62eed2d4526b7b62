//! `summary` as text and as JSON.

use serde_json::{Value, json};

use super::page::{DIM, Page, style_of};
use super::{SCHEMA, status_word};
use crate::findings::Status;
use crate::operations::summary::{Cause, Host, State, Summary};
use crate::values::text::{and_list, count};

/// Without -v, a cause shows this many of its wordings, and each this many hosts.
const WORDINGS: usize = 3;
const HOSTS: usize = 4;

pub(super) fn state_words(state: State) -> &'static str {
    match state {
        State::Failed => "failed",
        State::NotReady => "not ready",
        State::CannotTell => "cannot tell",
        State::Ready => "ready",
    }
}

pub(super) fn verdict(summary: &Summary) -> (&'static str, Status, String) {
    let states = [State::Ready, State::NotReady, State::CannotTell, State::Failed];
    let present = states.into_iter().filter(|state| summary.number(*state) > 0);
    let parts: Vec<_> = present.map(|state| format!("{} {}", summary.number(state), state_words(state))).collect();
    let mut sentence = count(summary.hosts.len(), "host");
    sentence.extend((!parts.is_empty()).then(|| format!(": {}", parts.join(", "))));
    let unread = summary.unreadable.len();
    sentence.extend((unread > 0).then(|| format!("; {} cannot be read", count(unread, "report"))));
    match summary.hosts.first().map(|worst| worst.state) {
        Some(State::Failed | State::NotReady) => ("NOT READY", Status::Fail, sentence),
        Some(State::Ready) if unread == 0 => ("READY", Status::Pass, sentence),
        _ => ("CANNOT TELL", Status::Unknown, sentence),
    }
}

pub fn text(summary: &Summary, quiet: bool, verbose: bool) -> String {
    let (mut page, (label, status, sentence)) = (Page::default(), verdict(summary));
    page.verdict(label, status, &sentence);
    if quiet {
        return page.0;
    }
    let [most_wordings, most_hosts] = if verbose { [usize::MAX; 2] } else { [WORDINGS, HOSTS] };
    for cause in &summary.causes {
        let label = if cause.status == Status::Unknown { "?".to_owned() } else { status_word(cause.status) };
        let headline = format!("{}  on {}", cause.id, count(cause.hosts(), "host"));
        page.entry(style_of(cause.status), &label.to_uppercase(), &headline);
        for (words, hosts) in cause.wordings.iter().take(most_wordings) {
            page.paragraph(6, words);
            let more = hosts.len().checked_sub(most_hosts).filter(|more| *more > 0).map(|more| format!("{more} more"));
            page.hanging(8, DIM, "on", 3, &and_list(hosts.iter().take(most_hosts).chain(&more)));
        }
        let others: usize = cause.wordings.iter().skip(most_wordings).map(|(_, hosts)| hosts.len()).sum();
        if others > 0 {
            page.paragraph(6, &format!("and with a different message on {} (-v lists them)", count(others, "host")));
        }
    }
    if !summary.unreadable.is_empty() {
        page.heading("Reports that cannot be read");
    }
    summary.unreadable.iter().for_each(|why| page.paragraph(2, &why.to_string()));
    page.0
}

pub fn json(summary: &Summary) -> String {
    let cause = |cause: &Cause| {
        let wordings = cause.wordings.iter().map(|(words, hosts)| json!({"summary": words, "hosts": hosts}));
        json!({"id": cause.id, "status": cause.status, "count": cause.hosts(), "summaries": wordings.collect::<Value>()})
    };
    let host = |host: &Host| json!({"host": host.name, "file": host.file, "verdict": host.state});
    let number = |state| summary.number(state);
    super::document(&json!({
        "schema": SCHEMA,
        "exit_code": summary.exit() as u8,
        "counts": {
            "ready": number(State::Ready),
            "not_ready": number(State::NotReady),
            "cannot_tell": number(State::CannotTell),
            "failed": number(State::Failed),
        },
        "causes": summary.causes.iter().map(cause).collect::<Value>(),
        "hosts": summary.hosts.iter().map(host).collect::<Value>(),
        "unreadable": summary.unreadable.iter().map(ToString::to_string).collect::<Value>(),
    }))
}
