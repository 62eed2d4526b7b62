//! The only I/O: the live host, or a folder that stands for one.
//!
//! [`Host`] reads. Whatever is not a file is a [`Query`]. Writing needs a [`Guard`], which holds the lock.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod archive;
pub mod clock;
pub mod cri;
pub mod download;
pub mod failpoint;
mod files;
#[cfg(test)]
pub mod fixture;
mod guard;
pub mod http;
pub mod interrupt;
pub mod nvml;
pub mod operator;
pub mod output_folder;
mod process;
pub mod proxy;
mod replace;
mod route;
mod space;
mod stall;
pub mod terminal;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use files::{Content, Node};
pub use guard::{Guard, STATE};
pub use process::{Output, Processes, Program};
pub use replace::STAGED;
pub use route::RouteTo;
pub use space::{Space, SpaceAt};
pub use stall::Watched;

use crate::values::Known;

/// A read that is not a file. Both sides serialise, so that an answer can be recorded and replayed.
pub trait Query: Serialize {
    type Answer: Serialize + DeserializeOwned;

    /// Asks the live host. Returns within the query's own deadline.
    fn ask(&self) -> Known<Self::Answer>;
}

pub struct Host {
    root: PathBuf,
    live: bool,
    recorded: HashMap<String, serde_json::Value>,
}

impl Host {
    pub fn live() -> Self {
        Self { root: "/".into(), live: true, recorded: HashMap::new() }
    }

    /// The network without this machine's files, for work that is done on another host's behalf.
    pub fn detached() -> Self {
        Self { root: "/dev/null".into(), ..Self::live() }
    }

    /// A folder as the host. Nothing is run, and nothing outside it is touched.
    pub fn rooted(root: &Path) -> Known<Self> {
        match root.canonicalize() {
            Ok(root) if root.is_dir() => Ok(Self { root, live: false, recorded: HashMap::new() }),
            Ok(_) => Err(format!("--root {}: not a folder", root.display())),
            Err(error) => Err(format!("--root {}: {}", root.display(), cause(&error))),
        }
    }

    pub fn is_live(&self) -> bool {
        self.live
    }

    pub fn ask<Q: Query>(&self, query: &Q) -> Known<Q::Answer> {
        match self.recorded.get(&recording_key(query)) {
            Some(answer) => serde_json::from_value(answer.clone()).map_err(|error| error.to_string()),
            None if self.live => query.ask(),
            None => Err("this needs a running host, and --root runs nothing".to_owned()),
        }
    }
}

fn recording_key(query: &impl Query) -> String {
    serde_json::to_string(query).unwrap_or_default()
}

/// An I/O error in plain words, without its number.
fn cause(error: &std::io::Error) -> String {
    if error.kind() == std::io::ErrorKind::PermissionDenied && !operator::is_root() {
        return "permission denied (run as root)".to_owned();
    }
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_lowercase()
}
