//! The log lines that match one signature: how many, the first of them, and whether they have stopped.

use super::{JOURNAL, LOG_OF, line};
use crate::formats::log_record::Record;
use crate::values::Evidence;

/// A repeating error has stopped after this much silence. The kubelet backs off for five minutes at most.
const SILENCE_SECONDS: i64 = 15 * 60;
const MAX_QUOTE: usize = 700;

/// A line, and where it stands.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub log: &'a str,
    pub number: usize,
    pub text: &'a str,
}

#[derive(Clone, Debug)]
pub struct LogMatch {
    pub count: u64,
    pub first: Evidence,
    /// That of the first line, by which matches are put in order.
    pub number: usize,
    /// The times of the first and the last, as the log writes them.
    pub from: Option<String>,
    pub until: Option<String>,
    /// The same, as seconds.
    times: [Option<i64>; 2],
    /// The log in which it was last seen has ended.
    is_closed: bool,
    /// A later line shows that it has stopped.
    pub is_past: bool,
}

impl LogMatch {
    pub(super) fn new(line: Line) -> Self {
        let quote: String = super::masked(line.text).chars().take(MAX_QUOTE).collect();
        let from = line::time(line.text).map(|(text, _)| text.to_owned());
        // Not `Evidence::at`, which would hide all after a word such as "token:".
        let (path, number) = place(line);
        let first = Evidence { path, line: number, text: quote };
        Self {
            count: 0,
            number: line.number,
            first,
            from,
            until: None,
            times: [None; 2],
            is_closed: false,
            is_past: false,
        }
    }

    pub(super) fn again(&mut self, line: Line) {
        let time = line::time(line.text);
        let seconds = time.map(|(_, seconds)| seconds);
        // What has stopped and starts again has not gone on in between.
        let since = self.times[0].filter(|_| !self.is_past && !self.is_closed).or(seconds);
        (self.until, self.times) = (time.map(|(text, _)| text.to_owned()), [since, seconds]);
        (self.count, self.is_past, self.is_closed) = (self.count + 1, false, false);
    }

    pub(super) fn was_long_before(&self, line: Line) -> bool {
        line::time(line.text).zip(self.times[1]).is_some_and(|((_, now), last)| now - last > SILENCE_SECONDS)
    }

    /// For how many seconds it has gone on.
    pub(super) fn span(&self) -> Option<i64> {
        Some(self.times[1]? - self.times[0]?)
    }

    /// Marks it as stopped if it was last seen long before `end`, the time at which its log ends.
    pub(super) fn lapse(&mut self, end: Option<i64>) {
        self.lapse_after(SILENCE_SECONDS, end);
    }

    /// The same, once it has missed several of its turns.
    pub(super) fn lapse_by_its_pace(&mut self, end: Option<i64>) {
        let pace = self.span().unwrap_or_default() / i64::try_from(self.count).unwrap_or(1).max(1);
        self.lapse_after((pace * 8).clamp(60, SILENCE_SECONDS), end);
    }

    fn lapse_after(&mut self, silence: i64, end: Option<i64>) {
        let was_closed = std::mem::replace(&mut self.is_closed, true);
        self.is_past |= !was_closed && end.zip(self.times[1]).is_some_and(|(end, last)| end - last > silence);
    }
}

/// Only a file has line numbers that anybody can look up. The journal is searched by unit and time.
fn place(Line { log, number, text }: Line) -> (String, Option<usize>) {
    let at =
        |zone| line::time(text).map(|(time, _)| format!(" at {}{zone}", time.replace('T', " "))).unwrap_or_default();
    match Record::parse(text).program {
        "" if log == JOURNAL => (format!("{log}{}", at(" UTC")), None),
        program if log == JOURNAL => (format!("{log} of {program}{}", at(" UTC")), None),
        _ if log.starts_with(LOG_OF) => (format!("{log}{}", at("")), None),
        _ => (log.to_owned(), Some(number)),
    }
}

#[test]
fn the_journal_is_cited_by_unit_and_time_and_a_file_by_line() {
    let text = "2026-03-10T09:15:00+00:00 worker1 kubelet[530]: E0310 09:15:00.1 530 run.go:72] failed";
    let place = |log| LogMatch::new(Line { log, number: 1297, text }).first.place();
    assert_eq!(place(JOURNAL), "the journal of kubelet at 2026-03-10 09:15:00 UTC");
    assert_eq!(place("/var/log/k3s.log"), "/var/log/k3s.log:1297");
}
