//! The journal: an append-only file for each run, with a JSON record on each line.
//! `docs/state.md` describes the format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::originals::Originals;
use crate::facts::{Facts, kernel};
use crate::host::{Attributes, Guard, Host, Node, STATE, clock};
use crate::node::kubelet;
use crate::plan::{Planned, Step};
use crate::values::{Error, Known, text};

const FORMAT: u32 = 1;
/// How many runs that are no longer in effect are kept: this many that changed something, and this many that did not.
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
    Step {
        checks: Vec<String>,
        step: Step,
        /// For a write, the attributes that its path had just before.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        found: Option<Attributes>,
    },
    /// The files of a download, as they were once in their places.
    Installed(BTreeMap<String, Stamp>),
    /// These steps failed or were rolled back.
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
            boot_id: kernel::boot_id(facts),
            member: kubelet::is_member(facts)?,
        })
    }
}

/// Enough to tell that a file too large to keep has been replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    bytes: u64,
    modified: Timestamp,
}

impl Stamp {
    pub fn of(host: &Host, path: &str) -> Option<Self> {
        host.stat(path).ok()?.map(|file| Self { bytes: file.bytes, modified: file.modified })
    }
}

/// How the command that was resumed after a reboot ended.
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
    /// The steps that were taken, and not rolled back.
    pub steps: Vec<Planned>,
    pub(super) originals: Originals,
    pub(super) installed: BTreeMap<String, Stamp>,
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
    pub const UPGRADE: &str = "upgrade";

    /// Whether it, or an `undo` of it, is unfinished, and no later run has cleared up after it.
    pub fn is_loose(&self) -> bool {
        (self.ending.is_none() || self.undo_was_begun) && self.undone.is_none() && !self.was_recovered
    }

    fn has_changed_something(&self) -> bool {
        !self.steps.is_empty() || self.join.is_some() || !self.rebooted_for.is_empty()
    }

    /// Whether some of it is still in effect: a step, a join, or a reboot that is not to be tried twice.
    fn stands(&self) -> bool {
        let has_joined = self.join.is_some() && !matches!(self.ending, Some(Ending::Failed(_)));
        self.undone.is_none() && (!self.steps.is_empty() || has_joined || !self.rebooted_for.is_empty())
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
        Some(format) => Err(Error::failed(format!(
            "{} has journal format {format}, but this release reads only format {FORMAT}: use a newer nodeready",
            format_file()
        ))),
    }
}

fn ids(host: &Host) -> Known<Vec<u32>> {
    has_state(host)?;
    let names = host.list(&format!("{STATE}/runs"))?;
    let mut ids: Vec<_> = names.iter().filter_map(|name| name.strip_suffix(".jsonl")?.parse().ok()).collect();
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
    guard.append(&run_file(id), &format!("\n{}", serde_json::to_string(record).map_err(Error::failed)?))
}

/// Deletes the oldest runs that are no longer in effect. Those that changed nothing never push out one that did.
pub(super) fn prune(guard: &Guard) -> Known<()> {
    let ids = ids(guard.host())?;
    if ids.len() <= KEPT_RUNS {
        return Ok(());
    }
    let mut later = [0; 2];
    // One that cannot be read may still be in effect.
    for run in ids.into_iter().rev().filter_map(|id| read(guard.host(), id).ok()).filter(|run| !run.stands()) {
        let later = &mut later[usize::from(run.has_changed_something())];
        *later += 1;
        if *later > KEPT_RUNS {
            guard.put(&run_file(run.id), &Node::Absent)?;
        }
    }
    Ok(())
}

/// The runs that changed something, oldest first.
pub fn history(host: &Host) -> Known<Vec<Run>> {
    let mut runs = ids(host)?.into_iter().map(|id| read(host, id)).collect::<Known<Vec<_>>>()?;
    runs.retain(Run::has_changed_something);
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
            Ok(Record::Step { checks, step, found }) => steps.push(Some((Planned { checks, step }, found))),
            Ok(Record::Installed(files)) => run.installed.extend(files),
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
            Err(error) => {
                let column = error.column();
                return Err(Error::failed(format!("{path}:{number}: not a journal record (column {column})")));
            }
        }
    }
    for (planned, found) in steps.into_iter().flatten() {
        run.originals.note(&planned.step, found);
        run.steps.push(planned);
    }
    Ok(run)
}
