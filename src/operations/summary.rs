//! The JSON reports of many hosts, merged by root cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::error::Category;

use crate::engine::{Exit, Verdict};
use crate::findings::Status;
use crate::host::operator;
use crate::values::{Error, Known};

/// In place of a check's id, for a run that went wrong where no check is at fault.
const OPERATION: &str = "operation";

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Failed,
    NotReady,
    CannotTell,
    Ready,
}

/// What a summary takes from a report.
#[derive(Deserialize)]
struct Report {
    schema: u32,
    ready: bool,
    verdict: Option<Verdict>,
    host: Option<String>,
    error: Option<String>,
    unfinished: Option<String>,
    operation: Option<Operation>,
    findings: Vec<Found>,
}

#[derive(Deserialize)]
struct Operation {
    refusal: Option<String>,
}

#[derive(Deserialize)]
pub struct Found {
    pub id: String,
    pub status: Status,
    pub summary: String,
    caused_by: Option<String>,
}

pub struct Host {
    /// With its file, where several reports have the same.
    pub name: String,
    pub file: String,
    line: usize,
    pub state: State,
    /// Those that are not skipped.
    pub findings: Vec<Found>,
}

/// One check that is a root cause on some hosts.
pub struct Cause {
    pub id: String,
    /// The worst of its own, and of what follows from it.
    pub status: Status,
    /// What it says, with the hosts on which it says so. The commonest comes first.
    pub wordings: Vec<(String, Vec<String>)>,
}

pub struct Summary {
    /// The worst first.
    pub hosts: Vec<Host>,
    /// The worst first, and of those the one on the most hosts.
    pub causes: Vec<Cause>,
    pub unreadable: Vec<Error>,
}

impl Cause {
    pub fn hosts(&self) -> usize {
        self.wordings.iter().map(|(_, hosts)| hosts.len()).sum()
    }
}

impl Summary {
    /// A folder stands for the `.json` files in it. A report that cannot be read is listed, and costs no other its place.
    pub fn of(paths: &[String]) -> Self {
        let (mut hosts, mut unreadable) = (Vec::new(), Vec::new());
        for path in paths {
            for file in operator::files_at(path, ".json").unwrap_or_else(|why| {
                unreadable.push(why);
                Vec::new()
            }) {
                let (before, begins) =
                    (hosts.len() + unreadable.len(), |line: &[u8]| without_bom(line).starts_with(b"{"));
                let take =
                    |line, part: &[u8]| unreadable.extend(read(&file, line, without_bom(part), &mut hosts).err());
                let whole = operator::parts(&file, begins, take);
                unreadable.extend(whole.err());
                if hosts.len() + unreadable.len() == before {
                    unreadable.push(Error::malformed(&file, None, "it is empty"));
                }
            }
        }
        Self::merging(hosts, unreadable)
    }

    fn merging(mut hosts: Vec<Host>, unreadable: Vec<Error>) -> Self {
        let mut namesakes = BTreeMap::<String, usize>::new();
        hosts.iter().for_each(|host| *namesakes.entry(host.name.clone()).or_default() += 1);
        for host in hosts.iter_mut().filter(|host| namesakes[&host.name] > 1) {
            let line = if host.line > 1 { format!(":{}", host.line) } else { String::new() };
            host.name = format!("{} ({}{line})", host.name, host.file);
        }
        hosts.sort_by(|one, other| (one.state, &one.name).cmp(&(other.state, &other.name)));
        let mut groups = BTreeMap::<_, BTreeMap<&str, Vec<String>>>::new();
        for host in &hosts {
            for (root, status) in host.roots() {
                groups.entry((&root.id, status)).or_default().entry(&root.summary).or_default().push(host.name.clone());
            }
        }
        let cause = |((id, status), wordings): ((&String, Status), BTreeMap<&str, Vec<String>>)| {
            let mut wordings: Vec<_> = wordings.into_iter().map(|(words, hosts)| (words.to_owned(), hosts)).collect();
            wordings.sort_by_key(|(_, hosts)| Reverse(hosts.len()));
            Cause { id: id.clone(), status, wordings }
        };
        let mut causes: Vec<_> = groups.into_iter().map(cause).collect();
        // What hides a verdict matters more than a warning.
        causes.sort_by_key(|cause| (cause.status != Status::Fail, cause.status, Reverse(cause.hosts())));
        Self { hosts, causes, unreadable }
    }

    pub fn number(&self, state: State) -> usize {
        self.hosts.iter().filter(|host| host.state == state).count()
    }

    pub fn exit(&self) -> Exit {
        match () {
            _ if !self.unreadable.is_empty() => Exit::Usage,
            _ if self.number(State::Ready) < self.hosts.len() => Exit::NotReady,
            _ => Exit::Done,
        }
    }
}

impl Host {
    fn new(file: &str, line: usize, report: Report) -> Self {
        let Report { ready, verdict, host, error, unfinished, operation, mut findings, .. } = report;
        let unfinished = unfinished.or(operation.and_then(|operation| operation.refusal));
        let state = match () {
            _ if error.is_some() => State::Failed,
            _ if verdict == Some(Verdict::CannotTell) => State::CannotTell,
            _ if ready && unfinished.is_none() => State::Ready,
            _ => State::NotReady,
        };
        findings.retain(|one| one.status != Status::Skip);
        let operation = |summary| Found { id: OPERATION.to_owned(), status: Status::Fail, summary, caused_by: None };
        findings.extend(error.or(unfinished.filter(|_| ready)).map(operation));
        Self { name: host.unwrap_or(file.to_owned()), file: file.to_owned(), line, state, findings }
    }

    /// The faults that follow from no other. An unknown counts only on a host that it keeps from being ready.
    fn roots(&self) -> Vec<(&Found, Status)> {
        let by_id: BTreeMap<_, _> = self.findings.iter().map(|one| (&one.id, one)).collect();
        let is_unexplained = self.state != State::Ready && self.findings.iter().all(|one| one.status != Status::Fail);
        let counts = |one: &&Found| one.status.is_fault() || one.status == Status::Unknown && is_unexplained;
        let mut roots = BTreeMap::new();
        for one in self.findings.iter().filter(counts) {
            let cause = |one: &&Found| by_id.get(one.caused_by.as_ref()?).copied();
            // A report that somebody has edited may have a circle.
            let root = std::iter::successors(Some(one), cause).take(16).last().unwrap_or(one);
            let (_, worst) = roots.entry(&root.id).or_insert((root, root.status));
            *worst = one.status.max(*worst);
        }
        roots.into_values().collect()
    }
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// The reports in the part of a file that begins at `line`.
fn read(file: &str, line: usize, part: &[u8], hosts: &mut Vec<Host>) -> Known<()> {
    #[derive(Deserialize)]
    struct Head {
        schema: u32,
    }
    let later = |schema| Error::malformed(file, Some(line), format!("it has schema {schema}: use a newer nodeready"));
    for report in serde_json::Deserializer::from_slice(part).into_iter::<Report>() {
        let report = report.map_err(|error| {
            let why = match (serde_json::from_slice(part), error.classify()) {
                (Ok(Head { schema: schema @ 2.. }), _) => return later(schema),
                (_, Category::Eof) => "the report is cut short",
                (_, Category::Data) => "this is not a JSON report from `nodeready check`",
                _ => "this is not valid UTF-8 JSON",
            };
            Error::malformed(file, Some(line + error.line().saturating_sub(1)), why)
        })?;
        if report.schema != 1 {
            return Err(later(report.schema));
        }
        hosts.push(Host::new(file, line, report));
    }
    Ok(())
}
