//! A path that a reset erases, and what lies there that is not this node's.

use crate::facts::Facts;
use crate::values::{Known, path};

/// For `own`: all that is in the folder is this node's.
pub const ALL: &[&str] = &["*"];
/// For `own`: the file is this node's. If it turns out to be a folder, nothing in it is.
pub const ITSELF: &[&str] = &["."];

/// How local-path-provisioner names a volume's folder.
const VOLUME: &str = "pvc-*_*_*";
const VOLUME_DEPTH: usize = 4;
/// Folders that are large, and where a volume is only ever mounted.
const UNSEARCHED: &[&str] = &["pods", "*plugins", "containerd"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Nothing,
    Link,
    File,
    Folder,
}

/// How much goes with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// All that is in the folder, or in the one that it links to.
    Contents,
    /// The file or folder. Of a link, only the link.
    Whole,
    /// Each mount whose path starts with this text is unmounted, and what lay beneath it goes.
    Mounts,
}

pub struct Erasure {
    /// As the reset names it.
    pub named: String,
    /// With the links followed that the reset follows.
    pub path: String,
    pub reach: Reach,
    pub found: Found,
    /// Patterns for the paths within it that are this node's.
    pub own: Vec<&'static str>,
}

impl Erasure {
    pub fn new(facts: &Facts, named: &str, reach: Reach, own: &[&'static str]) -> Known<Self> {
        let itself = path::join(&facts.canonical(path::parent(named))?, path::name(named));
        let path = match reach {
            Reach::Contents => facts.canonical(named)?,
            Reach::Whole => itself.clone(),
            Reach::Mounts => named.to_owned(),
        };
        let found = if reach == Reach::Mounts { Found::Nothing } else { look(facts, &path)? };
        // A link may lead to a folder that others use too.
        let own = if own == ALL && path != itself { &[] } else { own };
        Ok(Self { named: named.to_owned(), path, reach, found, own: own.to_vec() })
    }

    pub fn holds(&self, path: &str) -> bool {
        self.found == Found::Folder && is_within(path, &self.path)
    }

    /// Files, and folders with files in them, that are not this node's. Of a link only the link would go, and what
    /// is mounted is judged apart.
    pub fn strangers(&self, facts: &Facts, mounts: &[String]) -> Known<Vec<String>> {
        let mut strangers =
            Vec::from_iter((self.found == Found::File && self.own.is_empty()).then(|| self.path.clone()));
        // Each folder, with the stranger that it lies in.
        let mut pending = Vec::from_iter((self.found == Found::Folder).then(|| (self.path.clone(), None::<String>)));
        while let Some((folder, stranger)) = pending.pop() {
            if stranger.is_some() && stranger.as_ref() == strangers.last() {
                continue;
            }
            for entry in entries(facts, &folder, mounts)? {
                let within = entry[self.path.len()..].trim_start_matches('/');
                if self.own.iter().any(|own| path::matches(own, within)) {
                    continue;
                }
                let is_shared = self.own.iter().any(|own| is_within(own, within));
                let top = stranger.clone().unwrap_or(entry.clone());
                match look(facts, &entry)? {
                    Found::Folder => pending.push((entry, (!is_shared).then_some(top))),
                    Found::File if strangers.last() != Some(&top) => strangers.push(top),
                    _ => {}
                }
            }
        }
        strangers.sort();
        Ok(strangers)
    }

    /// Local-path volumes. Where they go is a setting of the server's, so an agent can only look for them.
    pub fn volumes(&self, facts: &Facts, mounts: &[String]) -> Known<Vec<String>> {
        let (mut volumes, mut folders) =
            (Vec::new(), Vec::from_iter((self.found == Found::Folder).then(|| self.path.clone())));
        for _ in 0..VOLUME_DEPTH {
            for folder in std::mem::take(&mut folders) {
                for entry in entries(facts, &folder, mounts)? {
                    let is_called = |pattern: &&str| path::matches(pattern, path::name(&entry));
                    if is_called(&VOLUME) {
                        volumes.push(entry);
                    } else if !UNSEARCHED.iter().any(is_called) && look(facts, &entry)? == Found::Folder {
                        folders.push(entry);
                    }
                }
            }
        }
        Ok(volumes)
    }
}

impl std::fmt::Display for Erasure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.path)?;
        if self.path == self.named { Ok(()) } else { write!(f, " (the target of the symlink {})", self.named) }
    }
}

/// Strictly beneath it.
pub fn is_within(path: &str, folder: &str) -> bool {
    path != folder && path.strip_prefix(folder.trim_end_matches('/')).is_some_and(|rest| rest.starts_with('/'))
}

fn entries(facts: &Facts, folder: &str, mounts: &[String]) -> Known<Vec<String>> {
    let paths = facts.names_in(folder)?.into_iter().map(|name| path::join(folder, &name));
    Ok(paths.filter(|path| !mounts.contains(path)).collect())
}

/// The parents of `path` must be free of symlinks, but `path` itself may be one.
fn look(facts: &Facts, path: &str) -> Known<Found> {
    Ok(match () {
        _ if !facts.has(path)? => Found::Nothing,
        _ if facts.canonical(path)? != path => Found::Link,
        _ if facts.is_folder(path)? => Found::Folder,
        _ => Found::File,
    })
}
