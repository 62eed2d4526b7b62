//! One pass over logs, in memory that does not grow with them.

use std::collections::{BTreeMap, BTreeSet};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::drivers::{self, Drivers};
use super::errors::EXCERPT_LINES;
use super::errors::{Errors, Need};
use super::found;
use super::innermost;
use super::log_match::{Line, LogMatch};
use super::loops::{self, Loops};
use super::signatures::{self, Kind, Normal, Signature};
use super::stuck_pods::{StuckPod, StuckPods};
use super::{Logged, line};
use crate::formats::log_record::{self, Level, Record};
use crate::values::{Error, Known};
use jiff::Timestamp;

/// What each program logs when it has started, in lower case.
const STARTS: &[(&str, &str)] = &[
    ("kubeadm", "this node has joined the cluster"),
    ("kubelet", "started kubelet\""),
    ("containerd", "msg=\"starting containerd\""),
    ("k3s", "msg=\"starting k3s"),
];
/// What each program logs when it exits, at a level that does not say so.
const DEATHS: &[(&str, &str)] = &[
    ("kubelet", "\"command failed\""),
    ("kubelet", "\"failed to start containermanager\""),
    ("kubeadm", "error execution phase"),
    ("kubeadm", "[error "),
    // Both forms mean a failure: with its cause, or after a line that has it (pkg/signals/signals.go).
    ("k3s", "shutdown request received: "),
    ("k3s", "level=error msg=\"shutdown request received"),
    // Older releases log these as errors, and exit.
    ("k3s", "msg=\"kubelet exited"),
    ("k3s", "msg=\"kube-proxy exited"),
    ("k3s", "msg=\"containerd exited"),
    ("k3s", "msg=\"cri-dockerd exited"),
    ("k3s", "msg=\"flannel exited"),
    ("k3s", "msg=\"apiserver exited"),
    ("k3s", "msg=\"scheduler exited"),
    ("k3s", "controller-manager exited"),
];
/// What a part of k3s says when it is told to stop.
const STOPPED: &str = "context canceled";
const RESTART: &str = ".service: scheduled restart job";
/// Fewer exits than this may just be a race at start-up.
const DEATHS_IN_A_LOOP: u64 = 3;

/// What shows that something works: a pod's need, or else the node's start.
const SUCCESSES: &[(Option<Need>, &str)] = &[
    (None, "successfully registered node"),
    (None, "node was previously registered"),
    (None, "it just became ready"),
    (None, "is up and running"),
    (Some(Need::Sandbox), "returns sandbox id"),
    (Some(Need::Sandbox), "observed pod startup duration"),
    (Some(Need::Volume), "observed pod startup duration"),
    (Some(Need::Image), "returns image reference"),
    (Some(Need::Container), "returns successfully"),
];
/// Only a kubelet that has joined logs these.
const JOINED: &[&str] = &["started kubelet\"", "existing bootstrap client certificate"];
/// From here on, a sieve pays that takes longer to build and more memory, and is twice as fast.
const LONG_LOG_LINES: usize = 20_000;
/// Of a record that has many lines.
const MAX_RECORD_BYTES: usize = 8 << 10;

pub struct Reading {
    pub faults: Vec<Logged>,
    /// The first fatal line that neither a signature nor its innermost error explains.
    pub unknown: Option<LogMatch>,
    pub stuck_pods: Vec<StuckPod>,
    pub lines: usize,
}

/// An error whose further lines may still come.
struct Open {
    program: String,
    line: String,
    number: usize,
    body: String,
    /// The program that exits with it.
    dead: Option<String>,
    known: Option<usize>,
}

#[derive(Default)]
pub struct Reader {
    signatures: &'static [Signature],
    /// Finds the few lines that are worth a closer look. It starts with a piece of each signature.
    sieve: Option<AhoCorasick>,
    pieces: Vec<&'static str>,
    /// By index into `signatures`, with the cause in words.
    seen: BTreeMap<usize, (String, LogMatch)>,
    /// The signatures that matched a line with which k3s exited.
    fatal: BTreeSet<usize>,
    drivers: Drivers,
    loops: Loops,
    errors: Errors,
    stuck_pods: StuckPods,
    open: Option<Open>,
    restarts: BTreeMap<&'static str, LogMatch>,
    is_member: Option<bool>,
    shows_a_member: bool,
    waits_for_its_join: bool,
    log: String,
    line_number: usize,
    first_time: Option<i64>,
    last_time: Option<i64>,
    /// Those of the longest log.
    seconds: i64,
    lines: usize,
}

impl Reader {
    /// `is_member` is `None` for a log whose host is not at hand.
    pub fn new(is_member: Option<bool>) -> Known<Self> {
        let signatures = Signature::all()?;
        let own = signatures
            .iter()
            .map(Signature::first_piece)
            .chain(signatures.iter().filter_map(|one| one.ends.as_deref()));
        let marks =
            STARTS.iter().chain(DEATHS).map(|(_, piece)| *piece).chain(SUCCESSES.iter().map(|(_, piece)| *piece));
        let pieces: Vec<_> =
            own.chain(marks).chain([drivers::PIECES, loops::PIECES, JOINED, &[RESTART]].concat()).collect();
        Ok(Self { signatures, sieve: Some(sieve(&pieces, None)?), pieces, is_member, ..Self::default() })
    }

    /// Begins another log.
    pub fn open(&mut self, name: &str) {
        self.close_record();
        let end = self.last_time.take();
        self.seconds = self.first_time.take().zip(end).map_or(0, |(first, last)| last - first).max(self.seconds);
        let repeating = self.seen.iter_mut().filter(|(at, _)| !self.signatures[**at].once).map(|(_, (_, seen))| seen);
        for seen in repeating.chain(self.loops.seen.values_mut()).chain(self.restarts.values_mut()) {
            seen.lapse(end);
        }
        self.errors.lapse(end);
        (self.log, self.line_number) = (name.to_owned(), 0);
    }

    /// The log that is open reaches up to this moment, however long it has been silent. Its times are in UTC.
    pub fn reach(&mut self, now: Timestamp) {
        self.last_time = line::time(&now.to_string()).map(|(_, seconds)| seconds);
    }

    pub fn meet_pod(&mut self, uid: &str, pod: String) {
        self.loops.meet(uid, pod);
    }

    pub fn read(&mut self, text: &str) {
        let text = line::plain(text);
        (self.lines, self.line_number) = (self.lines + 1, self.line_number + 1);
        if self.lines == LONG_LOG_LINES {
            self.sieve = sieve(&self.pieces, Some(AhoCorasickKind::DFA)).ok().or(self.sieve.take());
        }
        self.last_time = line::time(&text).map(|(_, seconds)| seconds).or(self.last_time);
        self.first_time = self.first_time.or(self.last_time);
        let record = Record::parse(&text);
        match &mut self.open {
            Some(open)
                if record.level.is_none() && record.program == open.program && open.body.len() < MAX_RECORD_BYTES =>
            {
                open.body.extend(["\n", record.body.trim()]);
            }
            _ => self.close_record(),
        }
        let (mut known, mut dead) = (None, None);
        let found = self.found_in(&text);
        if !found.is_empty() {
            let log = std::mem::take(&mut self.log);
            (known, dead) =
                self.look_at(Line { log: &log, number: self.line_number, text: &text }, record.body, &found);
            self.log = log;
        }
        let is_fatal = record.level == Some(Level::Fatal) || dead.is_some() && self.open.is_none();
        // An excerpt may be kubectl's output or a status message, which has no header.
        let is_bare_error = || {
            let may_be = record.level.is_none() && self.open.is_none() && self.lines <= EXCERPT_LINES;
            may_be && record.program.is_empty() && innermost::plain(record.body).kind.is_some()
        };
        if is_fatal || record.level == Some(Level::Error) || is_bare_error() {
            let is_stopped = is_fatal && text.contains(STOPPED);
            let dead = is_fatal.then(|| dead.unwrap_or(program_of(&record, &text)).to_owned());
            let (program, body) = (record.program.to_owned(), record.body.to_owned());
            self.open = (!is_stopped).then(|| Open {
                program,
                line: text.to_string(),
                number: self.line_number,
                body,
                dead,
                known,
            });
        } else if let Some(open) = &mut self.open {
            open.known = open.known.or(known);
        }
        // Whoever follows a log must not wait for the line after a death.
        if is_fatal && !record.body.starts_with("panic") && !record.body.ends_with(['<', ':']) {
            self.close_record();
        }
    }

    /// The numbers of the pieces that a text has.
    fn found_in(&self, text: &str) -> Vec<usize> {
        self.sieve.as_ref().map_or(Vec::new(), |sieve| found(sieve, text))
    }

    /// Gives the signature that fits, and the program that exits with this line.
    fn look_at(&mut self, line: Line, body: &str, found: &[usize]) -> (Option<usize>, Option<&'static str>) {
        let lower = &line.text.to_ascii_lowercase();
        let pieces: Vec<_> = found.iter().map(|at| self.pieces[*at]).collect();
        let has = |piece: &str| pieces.contains(&piece);
        let program =
            |marks: &[(&'static str, &str)]| marks.iter().find(|(_, piece)| has(piece)).map(|(program, _)| *program);
        let started = program(STARTS);
        for (at, (_, seen)) in &mut self.seen {
            let Signature { from, ends, .. } = &self.signatures[*at];
            seen.is_past |= started == Some(from) || ends.as_ref().is_some_and(|piece| has(piece));
        }
        started.into_iter().for_each(|program| self.errors.end_deaths(program));
        SUCCESSES.iter().filter(|(_, piece)| has(piece)).for_each(|(need, _)| self.errors.end_failures(*need));
        self.shows_a_member |= JOINED.iter().any(|piece| has(piece));
        if drivers::PIECES.iter().any(|piece| has(piece)) {
            self.drivers.read(line, lower);
        }
        if loops::PIECES.iter().any(|piece| has(piece)) {
            self.loops.read(line, lower);
        }
        let is_restarted = |name: &&str| has(RESTART) && lower.contains(&format!("{name}{RESTART}"));
        let restarted = ["kubelet", "containerd", "k3s-agent", "k3s"].into_iter().find(is_restarted);
        if let Some(service) = restarted.filter(|service| *service != "kubelet" || !self.waits_for_its_join) {
            self.restarts.entry(service).or_insert_with(|| LogMatch::new(line)).again(line);
        }
        (self.count_signature(line, lower, body, found), program(DEATHS))
    }

    fn count_signature(&mut self, line: Line, lower: &str, body: &str, found: &[usize]) -> Option<usize> {
        let at = found.iter().copied().find(|at| self.signatures.get(*at).is_some_and(|one| one.fits(lower)))?;
        if !self.is_normal(at) {
            let new = || (self.signatures[at].summary(&log_record::chain(body)), LogMatch::new(line));
            self.seen.entry(at).or_insert_with(new).1.again(line);
        }
        Some(at)
    }

    fn is_normal(&self, at: usize) -> bool {
        match self.signatures[at].normal {
            None => self.signatures[at].kind == Kind::Noise,
            Some(Normal::BeforeTheJoin) => self.is_member == Some(false),
            Some(Normal::UnlessJoined) => !self.is_member.unwrap_or(self.shows_a_member),
        }
    }

    fn close_record(&mut self) {
        let Some(Open { line, number, body, dead, known, .. }) = self.open.take() else { return };
        let log = std::mem::take(&mut self.log);
        let (line, lower) = (Line { log: &log, number, text: &line }, body.to_ascii_lowercase());
        let known = known.or_else(|| {
            body.contains('\n').then(|| self.count_signature(line, &lower, &body, &self.found_in(&lower)))?
        });
        let is_normal = known.is_some_and(|at| self.is_normal(at));
        if let Some(dead) = &dead {
            self.fatal.extend(known.filter(|at| dead == "k3s" && self.signatures[*at].kind == Kind::Root));
            self.waits_for_its_join = is_normal;
        }
        if !is_normal && (known.is_some() || dead.is_some() || !signatures::is_harmless(&lower)) {
            // A panic's further lines are its stack.
            let chain = log_record::chain(body.split("\ngoroutine ").next().unwrap_or_default());
            self.stuck_pods.note(line, &body, &chain, known.map(|at| &self.signatures[at]));
            if known.is_none() {
                self.errors.note(line, &chain, dead.as_deref());
            }
        }
        self.log = log;
    }

    /// What makes it useless to wait for a service: a known cause, or that it keeps dying.
    pub fn reason_to_stop(&self) -> Option<Logged> {
        let stops = |at: &usize| self.signatures[*at].stops || self.fatal.contains(at);
        if let Some((at, (summary, seen))) = self.seen.iter().find(|(at, (_, seen))| stops(at) && !seen.is_past) {
            return Some(self.signatures[*at].logged(summary, seen));
        }
        // k3s retries temporary errors without exiting, so one exit is enough.
        let is_final = |(program, death): &(&str, Logged)| *program == "k3s" || death.seen.count >= DEATHS_IN_A_LOOP;
        let (_, death) = self.errors.deaths().into_iter().find(is_final)?;
        Some(Logged { checks: vec!["kubelet.service"], ..death })
    }

    pub fn finish(mut self) -> Reading {
        self.open("");
        let known = self.seen.iter().map(|(at, (summary, seen))| (&self.signatures[*at], summary, seen));
        // A few lines that somebody has picked cannot show how often one comes.
        let enough = if self.lines <= EXCERPT_LINES { self.lines as u64 / 8 + 1 } else { u64::MAX };
        let known = known.filter(|(signature, _, seen)| seen.count >= signature.at_least.min(enough));
        let mut faults: Vec<_> = known.map(|(signature, summary, seen)| signature.logged(summary, seen)).collect();
        if let Some((seen, words)) = &self.drivers.clash {
            faults.push(Logged::new(Kind::Root, words, &["containerd.cgroup-driver"], seen));
        }
        faults.extend(self.errors.deaths().into_iter().map(|(_, death)| death));
        faults.extend(self.errors.recurring(self.lines, self.seconds));
        faults.extend(self.loops.causes());
        for (service, seen) in self.restarts.iter().filter(|(_, seen)| seen.count >= DEATHS_IN_A_LOOP) {
            // The restart loop has stopped once every error that killed the service has.
            let kills_it = |signature: &Signature| signature.stops && service.starts_with(&signature.from);
            let known = self.seen.iter().filter(|(at, _)| kills_it(&self.signatures[**at])).map(|(_, (_, seen))| seen);
            let deaths: Vec<_> = known.chain(self.errors.has_died(service.trim_end_matches("-agent"))).collect();
            let mut seen = seen.clone();
            seen.is_past |= !deaths.is_empty() && deaths.iter().all(|death| death.is_past);
            faults.push(Logged::new(Kind::Symptom, &format!("{service} is restarted again and again"), &[], &seen));
        }
        Reading { faults, unknown: self.errors.unknown(), stuck_pods: self.stuck_pods.all(), lines: self.lines }
    }
}

fn sieve(pieces: &[&str], kind: Option<AhoCorasickKind>) -> Known<AhoCorasick> {
    AhoCorasick::builder().ascii_case_insensitive(true).kind(kind).build(pieces).map_err(Error::failed)
}

/// Where the log does not name it, a fatal line of logrus is taken for k3s's.
fn program_of<'a>(record: &Record<'a>, line: &str) -> &'a str {
    match record.program {
        "" | "-" if record.body.starts_with("containerd: ") => "containerd",
        "" | "-" if line.contains("level=fatal") || line.contains("FATA[") => "k3s",
        "-" => "",
        own => own,
    }
}
