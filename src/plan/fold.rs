//! Folds the changes of several fixes into steps: one write per file, and one restart per service.

use serde::{Deserialize, Serialize};

use super::{Action, BootChange, Change, Fix, Service, Step, inverse, privacy};
use crate::facts::Facts;
use crate::facts::fstab::FSTAB;
use crate::facts::services::{self, Init};
use crate::host::Node;
use crate::values::{Error, Known, owner, path};

/// The journal stores a file before and after each edit, and must stay small enough to read back.
const MAX_KEPT_BYTES: usize = 1 << 20;

/// A step, and the checks that it is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Planned {
    pub checks: Vec<String>,
    pub step: Step,
}

/// The steps for these fixes, in order. Those that would change nothing are left out, and under `--root` all actions.
pub fn fold<'a>(facts: &Facts, fixes: impl IntoIterator<Item = (&'static str, &'a Fix)>) -> Known<Vec<Planned>> {
    let mut plan = Folding { facts, steps: Vec::new() };
    for (check, fix) in fixes {
        for change in &fix.changes {
            plan.add(check, change)?;
        }
    }
    let mut steps = plan.steps;
    steps.retain(|planned| !matches!(&planned.step, Step::Write { before, after, .. } if before == after));
    steps.sort_by_key(|planned| planned.step.stage());
    Ok(steps)
}

/// Whether systemd has to be told of a change to this file.
pub fn needs_a_reload(path: &str) -> bool {
    path == FSTAB || path.starts_with("/etc/systemd/system")
}

struct Folding<'a> {
    facts: &'a Facts<'a>,
    steps: Vec<Planned>,
}

impl Folding<'_> {
    fn add(&mut self, check: &str, change: &Change) -> Known<()> {
        let facts = self.facts;
        match change {
            Change::Live(action) => self.act(check, action),
            Change::Edit { path, edit, origins } => self.write(check, &self.facts.canonical(path)?, |path, old| {
                let old = match old {
                    Node::File(content) => content.clone(),
                    Node::Absent => edit.blank(),
                    _ => return Err(Error::failed(format!("{path} is not a file"))),
                };
                let text = edit.apply(path, &old.text)?;
                // k3s never writes a template. One that has k3s's header was copied from the generated config.
                let is_copied = |owner: &str| owner == "k3s" && path.ends_with(".tmpl");
                match owner::named_in(&old.text).filter(|owner| text != old.text && !is_copied(owner)) {
                    Some(owner) => Err(Error::failed(format!(
                        "{owner} manages {path} and would overwrite an edit: make the change there"
                    ))),
                    None if text == old.text => Ok(Node::File(old)),
                    None => privacy::edited(facts, path, &old, text, origins).map(Node::File),
                }
            }),
            Change::Link { path, target } => self.relink(check, path, Node::Link(target.clone())),
            Change::Folder { path } => self.write(check, &self.facts.canonical(path)?, as_folder),
            Change::Remove { path } => self.write(check, &self.resolve_parent(path)?, |path, old| match old {
                Node::Folder => Err(Error::failed(format!("{path} is a folder"))),
                _ => Ok(Node::Absent),
            }),
            Change::Unlink { path } => self.relink(check, path, Node::Absent),
        }
    }

    /// Whether a `leave-alone` pattern matches `path` or a folder above it. The pattern may name a link to either.
    fn covers(&self, pattern: &str, path: &str) -> bool {
        let named = [pattern.to_owned(), self.facts.canonical(pattern).unwrap_or_default()];
        std::iter::successors(Some(path), |path| (*path != "/").then(|| path::parent(path)))
            .any(|path| named.iter().any(|pattern| path::matches(pattern, path)))
    }

    /// The path with its folders' links followed, but not its own.
    fn resolve_parent(&self, path: &str) -> Known<String> {
        Ok(path::join(&self.facts.canonical(path::parent(path))?, path::name(path)))
    }

    fn relink(&mut self, check: &str, path: &str, new: Node) -> Known<()> {
        let path = self.resolve_parent(path)?;
        self.write(check, &path, |path, old| match old {
            Node::Absent | Node::Link(_) => Ok(new),
            _ => Err(Error::failed(format!("{path} is in the way: it exists and is not a symlink"))),
        })
    }

    fn write(&mut self, check: &str, path: &str, change: impl FnOnce(&str, &Node) -> Known<Node>) -> Known<()> {
        if ["/dev/", "/proc/", "/sys/"].iter().any(|kernel| path.starts_with(kernel)) {
            return Err(Error::failed(format!(
                "a symlink points to {path}, which is not a regular file and cannot be edited"
            )));
        }
        let planned = self.steps.iter().enumerate().find_map(|(at, planned)| match &planned.step {
            Step::Write { path: own, before, after } if own == path => Some((at, before.clone(), after.clone())),
            _ => None,
        });
        let (at, before, old) = match planned {
            Some((at, before, old)) => (Some(at), before, old),
            None => self.facts.node(path).map(|node| (None, node.clone(), node.without_mode()))?,
        };
        let after = change(path, &old)?;
        if after == old {
            return Ok(());
        }
        if let Some(rule) = self.facts.settings.leave_alone.iter().find(|rule| self.covers(&rule.pattern, path)) {
            let reason = rule.reason.as_deref().unwrap_or("the `leave-alone` setting lists it");
            return Err(Error::failed(format!("{path} is left alone: {reason}")));
        }
        if matches!(&old, Node::File(content) if content.text.len() > MAX_KEPT_BYTES) {
            let mebibytes = MAX_KEPT_BYTES >> 20;
            return Err(Error::failed(format!(
                "{path} is over {mebibytes} MiB, too large to keep a backup for `undo`"
            )));
        }
        // A rename would break the link. Writing in place is not atomic, and would change the other path too.
        if self.facts.hard_links(path)? > 0 {
            return Err(Error::failed(format!(
                "{path} has a hard link, which this change would break (`find / -xdev -samefile` shows where)"
            )));
        }
        if old == Node::Absent && path != "/" {
            self.write(check, path::parent(path), as_folder)?;
        }
        self.put(at, check, Step::Write { path: path.to_owned(), before, after });
        if services::init(self.facts) == Init::Systemd && needs_a_reload(path) {
            self.act(check, &Action::Reload)?;
        }
        Ok(())
    }

    fn act(&mut self, check: &str, new: &Action) -> Known<()> {
        if !self.facts.is_running_system() {
            return Ok(());
        }
        let mut steps = self.steps.iter().enumerate();
        let merged = steps.find_map(|(at, planned)| Some((Some(at), merge(planned.step.action()?, new)?)));
        let (at, action) = merged.unwrap_or((None, new.clone()));
        let undo = inverse::of(&action, self.facts)?;
        self.put(at, check, Step::Do { action, undo });
        Ok(())
    }

    fn put(&mut self, at: Option<usize>, check: &str, step: Step) {
        match at.and_then(|at| self.steps.get_mut(at)) {
            Some(planned) => {
                planned.step = step;
                if !planned.checks.iter().any(|own| own == check) {
                    planned.checks.push(check.to_owned());
                }
            }
            None => self.steps.push(Planned { checks: vec![check.to_owned()], step }),
        }
    }
}

fn as_folder(path: &str, old: &Node) -> Known<Node> {
    match old {
        Node::Absent | Node::Folder => Ok(Node::Folder),
        _ => Err(Error::failed(format!("{path} is not a folder"))),
    }
}

/// The one action that does the work of both, if there is one.
fn merge(old: &Action, new: &Action) -> Option<Action> {
    match (old, new) {
        _ if old == new => Some(old.clone()),
        (Action::RegenerateGrub { config, meant: Some(one) }, Action::RegenerateGrub { meant: Some(other), .. }) => {
            let arguments = one.arguments.clone().and(&other.arguments);
            let release = one.release.clone().or(other.release.clone());
            Some(Action::RegenerateGrub { config: config.clone(), meant: Some(BootChange { arguments, release }) })
        }
        (Action::Pull { socket, image, .. }, Action::Pull { image: other, .. }) if image == other => {
            Some(Action::Pull { socket: socket.clone(), image: image.clone(), first: true })
        }
        (Action::Start(one) | Action::Restart(one), Action::Start(other) | Action::Restart(other))
            if one.name == other.name =>
        {
            let service = Service { must_answer: one.must_answer || other.must_answer, ..one.clone() };
            let was_down = matches!(old, Action::Start(_)) || matches!(new, Action::Start(_));
            Some(if was_down { Action::Start(service) } else { Action::Restart(service) })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::Grammar;
    use crate::node::fixture::Fixture;
    use crate::plan::Edit;

    fn error(host: &Fixture, fix: &Fix) -> String {
        host.with_facts("", |facts| fold(facts, [("x", fix)]).unwrap_err().to_string())
    }

    fn append(path: &str, line: &str) -> Fix {
        Fix::new("", [Change::edit(path, Edit::Append(Grammar::Lines, line.to_owned()))])
    }

    #[test]
    fn edits_to_one_file_become_one_write_after_its_folders() {
        let host = Fixture::empty().folder("/etc").link("/alias", "/etc/a/b/list");
        let (one, two) = (append("/etc/a/b/list", "one"), append("/alias", "two"));
        let steps = host.with_facts("", |facts| fold(facts, [("x", &one), ("y", &two), ("z", &one)]).unwrap());
        let described: Vec<_> = steps.iter().map(|planned| planned.step.to_string()).collect();
        assert_eq!(described, ["make the folder /etc/a", "make the folder /etc/a/b", "create /etc/a/b/list"]);
        assert_eq!(steps[2].checks, ["x", "y"]);
        assert!(steps[2].step.diff(crate::excerpt::diff::Author::Nodeready).unwrap().ends_with("+one\n+two\n"));
    }

    #[test]
    fn a_managed_or_masked_file_is_not_edited() {
        let host = Fixture::empty().file("/etc/owned", "# Managed by Puppet\n").link("/etc/masked", "/dev/null");
        assert!(error(&host, &append("/etc/owned", "a")).starts_with("Puppet manages /etc/owned"));
        assert!(error(&host, &append("/etc/masked", "a")).contains("/dev/null"));
    }

    #[test]
    fn a_file_too_large_to_keep_is_not_touched() {
        let host = Fixture::empty().file("/big", &"x".repeat(2 << 20));
        let remove = Fix::new("", [Change::Remove { path: "/big".into() }]);
        assert!(error(&host, &remove).contains("too large to keep"));
    }

    #[test]
    fn a_service_restarts_once_and_must_answer_if_anybody_says_so() {
        let restart = |name, must_answer| Action::Restart(Service { must_answer, ..Service::new(name, Init::Systemd) });
        let (strict, lenient) = (restart("containerd", true), restart("containerd", false));
        assert_eq!(merge(&strict, &lenient), Some(strict));
        assert_eq!(merge(&lenient, &restart("kubelet", false)), None);
    }
}
