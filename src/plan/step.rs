//! The steps of a plan. They are stored in the journal, so their serialised form is part of its format.

use std::fmt;

use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::Action;
use crate::host::Node;
use crate::values::text;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// Lasting. It is refused unless `before` is still what lies at the path.
    Write { path: String, before: Node, after: Node },
    /// Live, with the actions that take it back.
    Do { action: Action, undo: Vec<Action> },
}

impl Step {
    pub fn action(&self) -> Option<&Action> {
        if let Self::Do { action, .. } = self { Some(action) } else { None }
    }

    /// A unified diff of a file's text, with credentials hidden.
    pub fn diff(&self) -> Option<String> {
        let Self::Write { path, before, after } = self else { return None };
        let text = |node: &Node| if let Node::File(content) = node { Some(text::redact(&content.text)) } else { None };
        let (old, new) = (text(before), text(after));
        let name = |text: &Option<String>| if text.is_some() { path.as_str() } else { "/dev/null" };
        let diff = TextDiff::from_lines(old.as_deref().unwrap_or_default(), new.as_deref().unwrap_or_default());
        Some(diff.unified_diff().context_radius(2).header(name(&old), name(&new)).to_string())
            .filter(|diff| !diff.is_empty())
    }

    /// Where it comes in a round. Each stage may need those before it.
    pub(super) fn stage(&self) -> u8 {
        let Self::Do { action, .. } = self else { return 1 };
        match action {
            Action::Pull { first: true, .. } => 0,
            Action::Install { .. } | Action::StoreToken { .. } | Action::RemoveFile { .. } => 2,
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
            | Action::RebuildInitramfs { .. }
            | Action::RegenerateGrub { .. }
            | Action::StepClock { .. } => 10,
            Action::Start(_) | Action::Restart(_) | Action::Launch(_) | Action::Stop(_) => 11,
            Action::Import { .. } => 12,
            Action::Pull { .. } => 13,
            Action::Pin { .. } => 14,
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
            Self::Write { path, .. } => write!(f, "edit {path}"),
        }
    }
}
