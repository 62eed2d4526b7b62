//! Taking back a whole run.

use std::collections::{HashMap, HashSet};

use super::journal::{self, Record, Run, Stamp};
use super::perform::Executor;
use super::{Event, Progress, Reverted, recover, revert};
use crate::facts::kernel;
use crate::host::{Host, Node, clock, interrupt};
use crate::node::kubelet;
use crate::plan::{Action, Step};
use crate::settings::Settings;
use crate::values::Known;

/// Why a run is not undone. Nothing has been touched.
#[derive(Debug)]
pub enum Refusal {
    NothingToUndo,
    NoSuchRun(u32),
    AlreadyUndone(u32),
    /// The host has joined a cluster since the run began, and its pods depend on what the run did.
    Joined(u32),
    /// The run took the node out of its cluster.
    Left(u32),
    /// The run changed the node's version.
    Upgraded(u32),
    /// Each step goes from what the run wrote to what somebody has made of it.
    EditedSince(u32, Vec<Step>),
    /// These files have been given a hard link, which putting them back would break.
    LinkedSince(u32, Vec<String>),
}

/// An undo that is ready to go, and holds the lock.
pub struct Undo<'a> {
    executor: Executor<'a>,
    pub run: Run,
    pub steps: Vec<Step>,
    /// Downloads that somebody has replaced since, and that stay.
    replaced: Vec<String>,
}

impl<'a> Undo<'a> {
    /// Prepares to undo a run, by default the last that is not undone. With `force`, later edits to its files are lost.
    pub fn prepare(
        host: &'a Host,
        settings: &'a Settings,
        id: Option<u32>,
        force: bool,
    ) -> Known<Result<Self, Refusal>> {
        let is_wanted = |run: &Run| id.map_or(run.undone.is_none() && run.command != Run::LEAVE, |id| id == run.id);
        let find = || journal::history(host).map(|runs| runs.into_iter().rfind(is_wanted));
        let not_found = id.map_or(Refusal::NothingToUndo, Refusal::NoSuchRun);
        // The lock would make the state folder on a host that has none.
        if find()?.is_none() {
            return Ok(Err(not_found));
        }
        let executor = Executor::lock(host, settings)?;
        let mut run = match find()? {
            Some(run) if run.undone.is_some() => return Ok(Err(Refusal::AlreadyUndone(run.id))),
            Some(run) if run.command == Run::LEAVE => return Ok(Err(Refusal::Left(run.id))),
            Some(run) if run.command == Run::UPGRADE => return Ok(Err(Refusal::Upgraded(run.id))),
            Some(run) if !run.was_member && kubelet::is_member(&executor.facts())? => {
                return Ok(Err(Refusal::Joined(run.id)));
            }
            Some(run) => run,
            None => return Ok(Err(not_found)),
        };
        let same_boot = run.boot_id == kernel::boot_id(&executor.facts());
        let mut steps = revert::inverse(run.steps.iter().map(|planned| &planned.step), same_boot);
        steps.retain(|step| host.is_this_machine() || matches!(step, Step::Write { .. }));
        let edits = start_from_the_present(host, &mut steps)?;
        let linked = linked_since(host, &steps)?;
        if !force && !edits.is_empty() {
            return Ok(Err(Refusal::EditedSince(run.id, edits)));
        }
        if !force && !linked.is_empty() {
            return Ok(Err(Refusal::LinkedSince(run.id, linked)));
        }
        edits.iter().filter_map(Step::path).for_each(|path| run.originals.note_an_edit_by_others(path));
        let replaced = if force { Vec::new() } else { spare_what_was_replaced(host, &run, &mut steps) };
        Ok(Ok(Self { executor, run, steps, replaced }))
    }

    pub fn take(self, progress: Progress) -> Reverted {
        if self.run.is_loose() {
            progress(Event::Started(format!("clean up after run {}, which was cut short", self.run.id)));
        }
        let append = |record| journal::append(&self.executor.guard, self.run.id, &record);
        // The undo goes ahead even if a full disk keeps this from being recorded.
        append(Record::Undoing).ok();
        let swept = recover::sweep(&self.executor, &self.run);
        let steps = self.steps.iter().take_while(|_| interrupt::check().is_ok());
        let mut reverted = revert::take(&self.executor, steps, &self.run.originals, progress);
        reverted.left.extend(self.replaced.iter().map(|path| format!("{path}, which has been replaced since")));
        reverted.errors.extend(swept.and(interrupt::check()).err().map(String::from));
        reverted.left.extend(revert::remainders(self.run.steps.iter().map(|planned| &planned.step)));
        let of_the_join = |server| format!("whatever kubeadm or k3s's installer created while trying to join {server}");
        reverted.left.extend(self.run.join.as_ref().map(of_the_join));
        if reverted.errors.is_empty() {
            reverted.errors.extend(append(Record::Undone { time: clock::now() }).err().map(String::from));
        }
        reverted
    }
}

fn linked_since(host: &Host, steps: &[Step]) -> Known<Vec<String>> {
    let mut linked = Vec::new();
    for step in steps {
        let Step::Write { path, before, after: after @ Node::File(_) } = step else { continue };
        linked.extend((before != after && host.hard_links(path)? > 0).then(|| path.clone()));
    }
    Ok(linked)
}

/// Drops the removal of each installed file that is no longer the run's, such as after an upgrade, and gives their paths.
pub(super) fn spare_what_was_replaced(host: &Host, run: &Run, steps: &mut Vec<Step>) -> Vec<String> {
    let differs = |(path, ours): &(&String, &Stamp)| Stamp::of(host, path).is_some_and(|present| present != **ours);
    let replaced: Vec<_> = run.installed.iter().filter(differs).map(|(path, _)| path.clone()).collect();
    steps.retain(|step| !matches!(step.action(), Some(Action::RemoveFile { path }) if replaced.contains(path)));
    replaced
}

/// Makes each file's writes into one, from what is there now to what was there first. Returns what others have changed.
fn start_from_the_present(host: &Host, steps: &mut Vec<Step>) -> Known<Vec<Step>> {
    // Every state that each file had in the run, the latest first.
    let mut states = HashMap::<String, Vec<Node>>::new();
    for step in steps.iter() {
        let Step::Write { path, before, after } = step else { continue };
        states.entry(path.clone()).or_default().extend([before.clone(), after.clone()]);
    }
    // The last inverse of a file is that of its first write.
    let mut seen = HashSet::new();
    steps.reverse();
    steps.retain(|step| !matches!(step, Step::Write { path, .. } if !seen.insert(path.clone())));
    steps.reverse();
    let mut edits = Vec::new();
    for step in steps {
        let Step::Write { path, before, .. } = step else { continue };
        let ours = &states[path.as_str()];
        // A run or an undo that was cut short leaves a file in any of the states that we gave it.
        let current = host.node(path)?;
        if !ours.contains(&current) {
            edits.push(Step::Write { path: path.clone(), before: ours[0].clone(), after: current.clone() });
        }
        *before = current;
    }
    Ok(edits)
}
