//! Findings for the programs that watch a node: node_exporter, node-problem-detector, Node Feature Discovery and the
//! API server.

use std::collections::BTreeMap;
use std::fmt::Write;

use jiff::Timestamp;

use super::status_word;
use crate::engine::{Assessed, Exit, Outcome, Verdict};
use crate::findings::Status;
use crate::values::text::printable;
use serde_json::{Value, json};

/// node-problem-detector cuts a longer message, even in the middle of a character.
const NPD_BYTES: usize = 80;
const CONDITION: &str = "NodereadyChecks";
const LABELS: &str = "nodeready.feature.node.kubernetes.io/";
const EXPIRY: &str = "# +expiry-time=";

/// No sample has a timestamp, since node_exporter would reject the file.
pub fn prometheus(outcome: &Outcome, now: Timestamp) -> String {
    let mut text = String::new();
    let mut gauge = |name: &str, help: &str, samples: Vec<(String, i64)>| {
        writeln!(text, "# HELP nodeready_{name} {help}\n# TYPE nodeready_{name} gauge").ok();
        text.extend(samples.iter().map(|(labels, value)| format!("nodeready_{name}{labels} {value}\n")));
    };
    let plain = |value: i64| vec![(String::new(), value)];
    let number = |status| (format!("{{status=\"{}\"}}", status_word(status)), outcome.number(status) as i64);
    let judged = outcome.findings.iter().filter(|one| one.status() != Status::Skip);
    let cannot_tell = outcome.verdict() == Verdict::CannotTell;
    // A 0 would page somebody, and a 1 would be a guess.
    gauge("ready", "1 if no check fails.", if cannot_tell { Vec::new() } else { plain(outcome.is_ready().into()) });
    gauge("cannot_tell", "1 if no check fails, but one that might could not be completed.", plain(cannot_tell.into()));
    gauge("reboot_required", "1 if a fix needs a reboot to take effect.", plain(outcome.reboot_required().into()));
    let numbers = [Status::Fail, Status::Warn, Status::Unknown, Status::Pass, Status::Skip].map(number);
    gauge("findings", "The number of checks with each status.", numbers.into());
    let sample =
        |one: &Assessed| (format!("{{check=\"{}\",status=\"{}\"}}", one.check.id, status_word(one.status())), 1);
    gauge("check_status", "1 for the status of each check that is not skipped.", judged.map(sample).collect());
    gauge(
        "last_check_timestamp_seconds",
        "When the checks last ran, in seconds since the epoch.",
        plain(now.as_second()),
    );
    text
}

/// One line, and the exit code. To node-problem-detector, any code but 0 and 1 means "unknown".
pub fn npd(outcome: &Outcome) -> (String, Exit) {
    let [pass, warn, unknown] = [Status::Pass, Status::Warn, Status::Unknown].map(|status| outcome.number(status));
    let roots = super::findings::roots(outcome);
    let words = |one: &Assessed| format!("{}: {}", one.check.id, one.finding.summary());
    let first = |test: &dyn Fn(Status) -> bool| roots.iter().copied().find(|one| test(one.status())).map(words);
    let fails = outcome.findings.iter().any(|one| one.status().is_fault() && outcome.counts(one.status()));
    let cannot_tell = unknown > 0 && (!outcome.is_ready() || pass + warn == 0);
    let (line, exit) = match (fails, cannot_tell) {
        (true, _) => (first(&Status::is_fault), Exit::NotReady),
        (_, true) => (outcome.hidden().map(words).or(first(&|status| status == Status::Unknown)), Exit::Failed),
        _ => (Some(format!("{pass} pass, {warn} warn, {unknown} unknown")), Exit::Done),
    };
    let ascii = |c: char| if c.is_ascii_graphic() || c == ' ' { c } else { '?' };
    let line: String = line.unwrap_or_default().chars().map(ascii).take(NPD_BYTES).collect();
    (line + "\n", exit)
}

/// A Node condition. Its reason is the root cause's id, in the form that Kubernetes wants.
pub fn condition(outcome: &Outcome) -> Value {
    let (status, cause) = match outcome.verdict() {
        Verdict::Ready => ("True", None),
        Verdict::NotReady => ("False", super::findings::roots(outcome).first().copied()),
        Verdict::CannotTell => ("Unknown", outcome.hidden()),
    };
    let capital =
        |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect::<String>();
    let reason = cause.map_or("ChecksPass".to_owned(), |one| one.check.id.split(['.', '-']).map(capital).collect());
    let message = cause.map_or(format!("{} checks pass", outcome.number(Status::Pass)), |one| {
        format!("{}: {}", one.check.id, printable(one.finding.summary()))
    });
    json!({"type": CONDITION, "status": status, "reason": reason, "message": message})
}

/// A label for each fault, and `ready`. A check that cannot tell keeps the label that `earlier` has for it, until that expires.
pub fn nfd(outcome: &Outcome, earlier: &str, now: Timestamp, expiry: Timestamp) -> String {
    let earlier = labels_in(earlier);
    let kept = |name: &str| earlier.get(name).copied().filter(|(_, until)| *until > now);
    let fault_named =
        |value: &str| [Status::Fail, Status::Warn].into_iter().find(|status| status_word(*status) == value);
    let mut faults = Vec::new();
    for one in &outcome.findings {
        let id = one.check.id;
        faults.extend(match one.status() {
            Status::Unknown => kept(id).and_then(|(value, until)| Some((id, fault_named(value)?, until))),
            status => status.is_fault().then_some((id, status, expiry)),
        });
    }
    let not_ready_until =
        faults.iter().filter(|(_, status, _)| outcome.counts(*status)).map(|(.., until)| *until).max();
    let label = |name: &str, value: &str, until: Timestamp| format!("{EXPIRY}{until:.0}\n{LABELS}{name}={value}\n");
    let ready = match not_ready_until {
        Some(until) => Some(("false", until)),
        None if outcome.verdict() == Verdict::CannotTell => kept("ready").filter(|(value, _)| *value == "true"),
        None => Some(("true", expiry)),
    };
    let ready = ready.map(|(value, until)| label("ready", value, until)).unwrap_or_default();
    ready + &faults.iter().map(|(id, status, until)| label(id, &status_word(*status), *until)).collect::<String>()
}

fn labels_in(file: &str) -> BTreeMap<&str, (&str, Timestamp)> {
    let lines: Vec<_> = file.lines().collect();
    let labels = lines.windows(2).filter_map(|pair| {
        let (id, value) = pair[1].strip_prefix(LABELS)?.split_once('=')?;
        Some((id, (value, pair[0].strip_prefix(EXPIRY)?.parse().ok()?)))
    });
    labels.collect()
}
