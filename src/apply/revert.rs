//! Taking steps back, for a round that failed and for `undo`.

use super::originals::Originals;
use super::perform::Executor;
use super::{Event, Progress};
use crate::facts::{containers, mounts, services, sysctl};
use crate::host::{Node, failpoint};
use crate::plan::{Action, Step};
use crate::values::{Error, path};

#[derive(Clone, Debug, Default)]
pub struct Reverted {
    pub done: Vec<String>,
    /// What could not be taken back, and does no harm.
    pub left: Vec<String>,
    pub errors: Vec<String>,
}

/// The steps that take these back. Files come before restarts, so that a service starts on its old config.
pub fn inverse<'a>(steps: impl DoubleEndedIterator<Item = &'a Step>, same_boot: bool) -> Vec<Step> {
    let (mut files, mut reload, mut live, mut services) = (Vec::new(), None, Vec::new(), Vec::<Action>::new());
    let act = |action| Step::Do { action, undo: Vec::new() };
    for step in steps.rev() {
        let undo = match step {
            Step::Write { path, before, after } => {
                files.push(Step::Write { path: path.clone(), before: after.clone(), after: before.clone() });
                continue;
            }
            Step::Do { undo, .. } => undo.iter().cloned(),
        };
        for action in undo {
            match (&action, action.service()) {
                (Action::Reload, _) => reload = Some(action),
                (Action::RemoveFile { .. }, _) => files.push(act(action)),
                // What is mounted after a reboot was mounted by the init system, not by us.
                (Action::Unmount { .. } | Action::Remount { .. }, _) if !same_boot => {}
                // The earliest step knows how the service was to begin with.
                (_, Some(service)) => {
                    services.retain(|other| other.service().is_none_or(|other| other.name != service.name));
                    services.insert(0, action);
                }
                _ => live.push(action),
            }
        }
    }
    // A service is stopped while its unit and its program are still there.
    let (stops, services): (Vec<_>, Vec<_>) =
        services.into_iter().partition(|action| matches!(action, Action::Stop(_)));
    files.splice(0..0, stops.into_iter().map(act));
    files.extend(reload.into_iter().chain(live).chain(services).map(act));
    files
}

/// What these steps leave behind for good: images and packages.
pub fn remainders<'a>(steps: impl Iterator<Item = &'a Step>) -> Vec<String> {
    steps.filter_map(|step| step.action()?.remainder()).collect()
}

/// Takes every step, going on after one that fails.
pub fn take<'a>(
    executor: &Executor,
    steps: impl IntoIterator<Item = &'a Step>,
    originals: &Originals,
    progress: Progress,
) -> Reverted {
    let mut reverted = Reverted::default();
    for step in steps {
        let result = match step {
            Step::Write { path, after, .. } if executor.guard.host().node(path).as_ref() == Ok(after) => continue,
            Step::Do { action, .. } if is_moot(executor, action) => continue,
            Step::Do { action: Action::UnloadModule { name }, .. }
                if containers::has_link_of_kind(&executor.facts(), name) =>
            {
                Err(Error::busy("a network interface uses it"))
            }
            // The folder is not made again: its mode is not known, and may have been what kept the file private.
            Step::Write { path, .. } if executor.facts().has(path::parent(path)) == Ok(false) => {
                Err(Error::absent(format!("{} is gone. Create that folder, and run `undo` again", path::parent(path))))
            }
            Step::Write { path, before, after } => executor.guard.host().attributes(path).and_then(|now| {
                executor.write(path, before, after, originals.to_put_back(path, before, after, now).as_ref())
            }),
            Step::Do { action, .. } => executor.act(action),
        };
        match (result, harmless_remainder(step)) {
            (Ok(()), _) => {
                failpoint::pass(format_args!("did {step}"));
                progress(Event::Finished(step.to_string()));
                reverted.done.push(step.to_string());
            }
            (Err(why), Some(what)) => reverted.left.push(format!("{what}: {why}")),
            (Err(why), None) => reverted.errors.push(step.failure(why)),
        }
    }
    reverted
}

/// Whether there is nothing to take back: the value is as it was, or gone with its module or link.
fn is_moot(executor: &Executor, action: &Action) -> bool {
    let facts = executor.facts();
    match action {
        Action::SetSysctl { key, value } => {
            sysctl::current(&facts, key).is_ok_and(|now| now.is_none_or(|now| now.value == *value))
        }
        Action::RemoveFile { path } => !facts.exists(path),
        Action::Restart(service) | Action::Stop(service) => {
            services::definition(&facts, &service.name).is_ok_and(|unit| unit.is_none())
        }
        Action::Unmount { path } => {
            mounts::all(&facts).is_ok_and(|mounts| !mounts.iter().any(|mount| mount.point == *path))
        }
        _ => false,
    }
}

fn harmless_remainder(step: &Step) -> Option<String> {
    match step {
        Step::Write { path, before: Node::Folder, .. } => Some(format!("the folder {path}")),
        Step::Do { action: Action::UnloadModule { name }, .. } => Some(format!("the module {name}")),
        Step::Do { action: Action::Unmount { path }, .. } => Some(format!("the mount at {path}")),
        Step::Do { action: Action::SwapOn { device, .. }, .. } => {
            Some(format!("swap on {device} stays off until the next boot"))
        }
        Step::Do { action: Action::Pin { image, .. }, .. } => Some(format!("the pin on {image}")),
        _ => None,
    }
}
