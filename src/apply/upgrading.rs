//! An upgrade that has begun and not ended, and the files that it keeps. `docs/state.md` lists them.

use serde::{Deserialize, Serialize};

use crate::host::{Content, Guard, Host, Node, STATE};
use crate::values::{Error, Known, Version, path};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upgrading {
    #[serde(with = "as_text")]
    pub from: Version,
    #[serde(with = "as_text")]
    pub to: Version,
    /// This node takes the cluster's own config to that version.
    pub is_first: bool,
    /// The programs may have been replaced.
    pub has_switched: bool,
    /// Why the node is on its way back to `from`.
    pub failure: Option<String>,
}

mod as_text {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(version: &super::Version, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(version)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<super::Version, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

fn folder() -> String {
    format!("{STATE}/upgrade")
}

fn file() -> String {
    format!("{}/upgrade.json", folder())
}

fn make(guard: &Guard, folder: &str) -> Known<()> {
    if guard.host().has(folder)? { Ok(()) } else { guard.put(folder, &Node::Folder) }
}

impl Upgrading {
    pub fn pending(host: &Host) -> Known<Option<Self>> {
        let Some(text) = host.text(&file())? else { return Ok(None) };
        let upgrading = serde_json::from_str(&text).map(Some);
        upgrading.map_err(|error| {
            Error::malformed(&file(), Some(error.line()), "this file does not describe an upgrade that can be resumed")
        })
    }

    pub fn save(&self, guard: &Guard) -> Known<()> {
        make(guard, &folder())?;
        let text = serde_json::to_string(self).map_err(Error::failed)?;
        guard.put(&file(), &Node::File(Content::default().with_text(text).with_mode(0o600)))
    }

    /// Whether a run towards `to` has to take it up. Somebody may have finished it by hand, long ago.
    pub fn bears_on(&self, to: &Version, installed: Option<Version>) -> bool {
        let is_in_between = installed.is_none_or(|own| own.is(&self.from) || self.has_switched && own.is(&self.to));
        is_in_between && (self.failure.is_some() || self.to.series() == to.series())
    }

    /// Where the copy of a file lies as it was before.
    pub fn old(&self, file: &str) -> String {
        format!("{}/{}-{}", folder(), self.from, path::name(file))
    }

    /// Where a download waits for its turn.
    pub fn fetched(&self, file: &str) -> String {
        format!("{}/{}-{}", folder(), self.to, path::name(file))
    }

    /// It outlasts the upgrade.
    pub fn snapshot(&self) -> String {
        format!("{STATE}/etcd-before-{}.db", self.to)
    }

    /// The record goes first, since without it the copies mean nothing.
    pub fn clear(guard: &Guard) -> Known<()> {
        let files = guard.host().list(&folder())?.into_iter().map(|name| path::join(&folder(), &name));
        for path in [file()].into_iter().chain(files).chain([folder()]) {
            guard.host().has(&path)?.then(|| guard.put(&path, &Node::Absent)).transpose()?;
        }
        Ok(())
    }
}

#[test]
fn an_upgrade_that_was_overtaken_is_not_resumed() {
    let stored = r#"{"from":"1.33.4","to":"1.34.3","is_first":false,"has_switched":true,"failure":null}"#;
    let pending: Upgrading = serde_json::from_str(stored).unwrap();
    let bears_on = |to: &str, installed: &str| pending.bears_on(&to.parse().unwrap(), installed.parse().ok());
    assert!(bears_on("1.34.3", "1.33.4") && bears_on("1.34.4", "1.34.3") && bears_on("1.34.3", "it does not run"));
    assert!(!bears_on("1.35.0", "1.34.3") && !bears_on("1.34.9", "1.34.5"));
}
