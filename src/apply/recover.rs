//! Clearing up after a run that was cut short. The checks find most of what it left undone; this is the rest.

use std::collections::BTreeSet;

use super::journal::{self, Record, Run};
use super::perform::Executor;
use super::{Event, Progress, packages, resume, stage};
use crate::facts::services::{self, Init};
use crate::host::{Node, STAGED};
use crate::node::{gpu, kubelet};
use crate::plan::{Action, Step};
use crate::values::{Known, path};

/// Returns the numbers of the runs that it has cleared up after. The run `own` has no end yet, since it is under way.
pub fn all(executor: &Executor, own: u32, progress: Progress) -> Known<Vec<u32>> {
    let history = journal::history(executor.guard.host())?;
    if !history.iter().any(|run| !run.rebooted_for.is_empty() && run.resumed.is_none()) {
        resume::remove_leftovers(executor)?;
    }
    // A rehearsal's sandbox that cannot be removed must not block a fix of the runtime. A later run tries again.
    stage::clear(&executor.guard).ok();
    let mut seen = Vec::new();
    for run in history.iter().filter(|run| run.id != own && run.is_loose()) {
        progress(Event::Started(format!("clean up after run {}, which was cut short", run.id)));
        let result = sweep(executor, run).and_then(|()| finish(executor, run));
        // What cannot be finished must not stand in the way of every later run.
        journal::append(&executor.guard, run.id, &Record::Recovered)?;
        result.map_err(|why| why.context(format!("cannot finish run {}", run.id)))?;
        seen.push(run.id);
    }
    Ok(seen)
}

/// Removes the temporary files that were never renamed into place. One under /run may hold a token.
pub fn sweep(executor: &Executor, run: &Run) -> Known<()> {
    let host = executor.guard.host();
    let files = run.steps.iter().flat_map(|planned| match &planned.step {
        Step::Write { path, .. }
        | Step::Do { action: Action::StoreToken { path } | Action::RegenerateGrub { config: path, .. }, .. } => {
            std::slice::from_ref(path)
        }
        Step::Do { action: Action::Install { files, .. }, .. } => files,
        Step::Do { .. } => &[],
    });
    for folder in files.map(|file| path::parent(file)).chain(["/run", "/boot"]).collect::<BTreeSet<_>>() {
        for name in host.list(folder)?.iter().filter(|name| name.starts_with(STAGED)) {
            executor.guard.put(&path::join(folder, name), &Node::Absent)?;
        }
    }
    Ok(())
}

/// Reloads systemd if a unit was written, and repeats a last install, since a partial one would pass the checks.
fn finish(executor: &Executor, run: &Run) -> Known<()> {
    let facts = executor.facts();
    if !facts.is_running_system() {
        return Ok(());
    }
    let writes_a_unit = |step: &Step| matches!(step, Step::Write { path, .. } if crate::plan::needs_a_reload(path));
    if services::init(&facts) == Init::Systemd
        && run.steps.iter().any(|planned| writes_a_unit(&planned.step))
        && !gpu::reload_takes_gpus_away(&facts)
    {
        executor.act(&Action::Reload)?;
    }
    // The last step is out of date once an undo or a join has begun, or the host has joined or left a cluster.
    let is_current = !run.undo_was_begun && run.join.is_none() && kubelet::is_member(&facts)? == run.was_member;
    match run.steps.last().and_then(|planned| planned.step.action()).filter(|_| is_current) {
        Some(action @ Action::InstallPackages { manager, .. }) => {
            packages::repair(executor, *manager)?;
            executor.act(action)
        }
        Some(action @ Action::Install { unpack: true, files, .. }) if files.iter().any(|file| facts.exists(file)) => {
            executor.act(action)
        }
        _ => Ok(()),
    }
}
