//! The steps of a plan. They are stored in the journal, so their serialised form is part of its format.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Action;
use crate::excerpt::diff::{self, Author};
use crate::host::{Content, Node};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// A change on disk. It is refused if the path no longer holds `before`.
    Write { path: String, before: Node, after: Node },
    /// A change to the running host, with the actions that undo it.
    Do { action: Action, undo: Vec<Action> },
}

impl Step {
    pub fn action(&self) -> Option<&Action> {
        if let Self::Do { action, .. } = self { Some(action) } else { None }
    }

    /// The path that it writes, if any.
    pub fn path(&self) -> Option<&str> {
        if let Self::Write { path, .. } = self { Some(path) } else { None }
    }

    /// A unified diff of the lines that change. `author` is who wrote the new text.
    pub fn diff(&self, author: Author) -> Option<String> {
        let Self::Write { path, before, after } = self else { return None };
        let [old, new] = [before, after].map(|node| node.content().map(|file| file.text.as_str()));
        let name = |text: Option<&str>| if text.is_some() { path.as_str() } else { "/dev/null" };
        let hunks = diff::hunks(path, old.unwrap_or_default(), new.unwrap_or_default(), author);
        let hunks = if self.moves_private_text() { diff::names_alone(&hunks) } else { hunks };
        (!hunks.is_empty()).then(|| format!("--- {}\n+++ {}\n{hunks}", name(old), name(new)))
    }

    /// Whether it adds or removes text from a private place. Its diff then shows keys without values.
    fn moves_private_text(&self) -> bool {
        let Self::Write { before, after, .. } = self else { return false };
        let is_private = |node: &Node| node.content().and_then(|file| file.mode).is_some_and(|mode| mode & 0o077 == 0);
        // An edit that leaves the mode alone carries nothing private.
        after.content().is_none_or(|file| file.mode.is_some()) && (is_private(before) || is_private(after))
    }

    /// Says that it failed, and why. A program's error names the command already, which is then not repeated.
    pub fn failure(&self, why: impl fmt::Display) -> String {
        let why = why.to_string();
        let Some(Action::Run(task)) = self.action() else { return format!("cannot {self}: {why}") };
        if why.starts_with(&format!("`{}", task.command.join(" "))) {
            return why;
        }
        let not_started = task.command.first().and_then(|program| why.strip_prefix(&format!("cannot run {program}: ")));
        format!("cannot {self}: {}", not_started.unwrap_or(&why))
    }

    /// Its order within a round. A stage may depend on those before it.
    pub(super) fn stage(&self) -> u8 {
        let Self::Do { action, .. } = self else { return 1 };
        match action {
            Action::Pull { first: true, .. } | Action::RemoveImages { .. } => 0,
            Action::Install { .. }
            | Action::Copy { .. }
            | Action::StoreToken { .. }
            | Action::RemoveFile { .. }
            | Action::SetAside { .. } => 2,
            Action::Reload => 3,
            Action::RefreshPackages { .. } => 4,
            Action::InstallPackages { .. } => 5,
            Action::LoadModule { .. } | Action::UnloadModule { .. } => 6,
            Action::Remount { writable: true, .. } => 7,
            Action::Mount { .. } | Action::Unmount { .. } => 8,
            Action::Remount { .. } => 9,
            Action::SetSysctl { .. }
            | Action::SwapOff { .. }
            | Action::SwapOn { .. }
            | Action::Run(_)
            | Action::Command { .. }
            | Action::RebuildInitramfs { .. }
            | Action::RegenerateGrub { .. }
            | Action::StepClock { .. } => 10,
            Action::Start(_) | Action::Restart(_) | Action::Launch(_) | Action::Stop(_) => 11,
            Action::Import { .. } => 12,
            Action::Pull { .. } => 13,
            Action::Pin { .. } | Action::RestartPod { .. } => 14,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Do { action, .. } => action.fmt(f),
            Self::Write { path, after: Node::Absent, .. } => write!(f, "remove {path}"),
            Self::Write { path, after: Node::Folder, .. } => write!(f, "make the folder {path}"),
            Self::Write { path, after: Node::Link(target), .. } => write!(f, "link {path} to {target}"),
            Self::Write { path, before: Node::Absent, .. } => write!(f, "create {path}"),
            Self::Write { path, before: Node::File(old), after: Node::File(new) }
                if new.mode == Some(Content::PRIVATE) && old.mode.is_some_and(|mode| mode & 0o077 != 0) =>
            {
                write!(f, "edit {path}, and make it private")
            }
            Self::Write { path, .. } => write!(f, "edit {path}"),
        }
    }
}

#[test]
fn a_failure_names_a_tasks_command_once() {
    let step = Step::Do { action: Action::Run(super::Task::new(["ufw", "reload"])), undo: Vec::new() };
    assert_eq!(step.failure("`ufw reload` exited with 1: no"), "`ufw reload` exited with 1: no");
    assert_eq!(step.failure("cannot run ufw: denied"), "cannot run `ufw reload`: denied");
    assert_eq!(step.failure("interrupted"), "cannot run `ufw reload`: interrupted");
    assert_eq!(Step::Do { action: Action::Reload, undo: Vec::new() }.failure("no"), "cannot reload systemd: no");
}
