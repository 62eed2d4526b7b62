//! The journal: a file a run, a line of JSON a record, only ever added to. `docs/state.md` describes the format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::facts::Facts;
use crate::host::{Guard, Host, Node, STATE, clock};
use crate::plan::Planned;
use crate::values::{Known, text};

const FORMAT: u32 = 1;
const KEPT_RUNS: usize = 100;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Record {
    Begin {
        time: Timestamp,
        command: String,
        boot_id: Option<String>,
        member: bool,
    },
    /// Written before the step is taken. Steps are numbered from 0.
    Step(Planned),
    /// These steps failed or were rolled back, and no longer stand.
    Void {
        steps: Vec<usize>,
    },
    /// Written before the target's own program is run.
    Join {
        server: String,
    },
    End(Ending),
    /// Written before the reboot. Without reasons, it could not be started after all.
    Reboot {
        reasons: Vec<String>,
    },
    Resumed(Resumed),
    /// A later run has cleared up after this one, or after an `undo` of it.
    Recovered,
    /// Written before `undo` takes its first step.
    Undoing,
    Undone {
        time: Timestamp,
    },
}

impl Record {
    pub fn begin(facts: &Facts, command: &str) -> Known<Self> {
        Ok(Self::Begin {
            time: clock::now(),
            command: command.to_owned(),
            boot_id: facts.boot_id(),
            member: facts.is_member()?,
        })
    }
}

/// How the command ended that carried on after a reboot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resumed {
    pub exit: u8,
    pub verdict: String,
    /// Its own run, if it changed anything.
    pub run: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Done,
    Failed(String),
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    pub id: u32,
    pub started: Timestamp,
    pub command: String,
    pub(super) boot_id: Option<String>,
    /// The host had joined a cluster before this run began.
    pub(super) was_member: bool,
    /// The steps that stand.
    pub steps: Vec<Planned>,
    /// The server that it joined, or tried to.
    pub join: Option<String>,
    /// `None` for a run that was cut short, or is still going.
    pub ending: Option<Ending>,
    pub undone: Option<Timestamp>,
    pub rebooted_for: Vec<String>,
    pub resumed: Option<Resumed>,
    pub(super) undo_was_begun: bool,
    was_recovered: bool,
}

impl Run {
    pub const LEAVE: &str = "leave";

    /// Whether it, or an `undo` of it, has not come to its end, and nothing has cleared up since.
    pub fn is_loose(&self) -> bool {
        (self.ending.is_none() || self.undo_was_begun) && self.undone.is_none() && !self.was_recovered
    }
}

fn format_file() -> String {
    format!("{STATE}/format")
}

fn run_file(id: u32) -> String {
    format!("{STATE}/runs/{id:06}.jsonl")
}

/// Whether there is any state. State of a later release is refused, since we might misread it.
fn has_state(host: &Host) -> Known<bool> {
    match host.text(&format_file())?.as_deref().map(str::trim) {
        None | Some("") => Ok(false),
        Some(format) if format.parse() == Ok(FORMAT) => Ok(true),
        Some(format) => Err(format!(
            "{} says {format}, and this release reads only format {FORMAT}: use a newer nodeready",
            format_file()
        )),
    }
}

fn ids(host: &Host) -> Known<Vec<u32>> {
    has_state(host)?;
    let mut ids: Vec<_> = host
        .list(&format!("{STATE}/runs"))?
        .iter()
        .filter_map(|name| name.strip_suffix(".jsonl")?.parse().ok())
        .collect();
    ids.sort_unstable();
    Ok(ids)
}

pub(super) fn next_id(host: &Host) -> Known<u32> {
    Ok(ids(host)?.last().map_or(1, |last| last.saturating_add(1)))
}

pub(super) fn append(guard: &Guard, id: u32, record: &Record) -> Known<()> {
    if !has_state(guard.host())? {
        guard.append(&format_file(), &format!("{FORMAT}\n"))?;
    }
    // The line break comes first, so that a record never runs on from one that a power cut tore.
    guard.append(&run_file(id), &format!("\n{}", serde_json::to_string(record).map_err(|error| error.to_string())?))
}

/// Forgets the oldest runs, but for those that keep a reboot from being tried twice.
pub(super) fn prune(guard: &Guard) -> Known<()> {
    for id in ids(guard.host())?.into_iter().rev().skip(KEPT_RUNS) {
        if read(guard.host(), id)?.rebooted_for.is_empty() {
            guard.put(&run_file(id), &Node::Absent)?;
        }
    }
    Ok(())
}

/// The runs that changed something, oldest first.
pub fn history(host: &Host) -> Known<Vec<Run>> {
    let mut runs = ids(host)?.into_iter().map(|id| read(host, id)).collect::<Known<Vec<_>>>()?;
    runs.retain(|run| !run.steps.is_empty() || run.join.is_some() || !run.rebooted_for.is_empty());
    Ok(runs)
}

fn read(host: &Host, id: u32) -> Known<Run> {
    let (path, mut run, mut steps) = (run_file(id), Run { id, ..Run::default() }, Vec::new());
    // A torn record may end in half a character.
    for (number, line) in text::numbered(&String::from_utf8_lossy(&host.read(&path)?.unwrap_or_default())) {
        match serde_json::from_str(line.trim_end_matches('\0')) {
            Ok(Record::Begin { time, command, boot_id, member }) => {
                run = Run { started: time, command, boot_id, was_member: member, ..run }
            }
            Ok(Record::Step(planned)) => steps.push(Some(planned)),
            Ok(Record::Void { steps: void }) => {
                void.into_iter().for_each(|at| drop(steps.get_mut(at).map(Option::take)))
            }
            Ok(Record::Join { server }) => run.join = Some(server),
            Ok(Record::End(ending)) => run.ending = Some(ending),
            Ok(Record::Reboot { reasons }) => run.rebooted_for = reasons,
            Ok(Record::Resumed(resumed)) => run.resumed = Some(resumed),
            Ok(Record::Recovered) => run.was_recovered = true,
            Ok(Record::Undoing) => (run.undo_was_begun, run.was_recovered) = (true, false),
            Ok(Record::Undone { time }) => run.undone = Some(time),
            // A torn record was never synced, so its step was never taken.
            Err(error) if error.is_eof() => {}
            Err(error) => return Err(format!("{path}:{number}: not a journal record (column {})", error.column())),
        }
    }
    Ok(Run { steps: steps.into_iter().flatten().collect(), ..run })
}
