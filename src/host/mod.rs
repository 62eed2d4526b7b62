//! The only I/O: the live host, or a folder that stands for one.
//!
//! [`Host`] reads. Whatever is not a file is a [`Query`]. Writing needs a [`Guard`], which holds the lock.
//!
//! Each group uses only those before it: `base`, `snapshot`, `fs`, `exec`, `net`, `cri`, `nvml`.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod base;
pub mod cri;
mod exec;
#[cfg(test)]
pub mod fixture;
mod fs;
pub mod net;
pub mod nvml;
pub mod operator;
mod snapshot;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::base::locked;
use self::base::{cause, failed, is_absence, is_root, variable};
use self::snapshot::recording::{Answers, Recorder, Recording, not_held};
use crate::values::{Error, Known};

pub use self::base::unread::{Tracked, note_unread};
pub use self::base::{allocator, clock, failpoint, interrupt, terminal, trace};
pub use self::exec::program::{Output, Processes, Program};
pub use self::exec::{lines, watchdog};
pub use self::fs::node::{Content, Node};
pub use self::fs::space::{Space, SpaceAt};
pub use self::fs::{archive, attributes::Attributes, guard::Guard, replace::STAGED};
pub use self::net::{
    backoff, download, etcd, from_a_pod, grpc, http, netlink::Ipv4Addresses, output_folder, proxy, route::RouteTo,
    scratch_network,
};

pub const STATE: &str = "/var/lib/nodeready";

/// A read that is not a file. Both sides serialise, so that an answer can be recorded and replayed.
pub trait Query: Serialize {
    type Answer: Serialize + DeserializeOwned;

    /// Asks the live host. Returns within the query's own deadline.
    fn ask(&self) -> Known<Self::Answer>;

    /// Cuts an answer down to what a snapshot may keep. Required wherever an answer holds another program's text.
    fn excerpt(&self, _answer: &mut Self::Answer) {}
}

pub struct Host {
    root: PathBuf,
    live: bool,
    recorder: Recorder,
    only_reports: bool,
    self_reports: exec::self_reports::SelfReports,
    shapes: Mutex<snapshot::shapes::Shapes>,
    /// Recorded answers, from a snapshot or a test. A query that has one is not run.
    replayed: Answers,
}

impl Host {
    pub fn live() -> Self {
        Self {
            root: "/".into(),
            live: true,
            recorder: Recorder::None,
            only_reports: false,
            self_reports: Default::default(),
            shapes: Mutex::default(),
            replayed: Answers::default(),
        }
    }

    /// A host with this machine's network and none of its files, for commands that prepare another host.
    pub fn detached() -> Self {
        Self { root: "/dev/null".into(), ..Self::live() }
    }

    /// A folder or a snapshot as the host. Nothing is run, and nothing outside it is touched.
    pub fn rooted(root: &Path) -> Known<Self> {
        let host = match root.canonicalize() {
            Ok(root) if root.is_dir() => Ok(Self { root, ..Self::live() }),
            Ok(file) => snapshot::read(archive::open(&file)).map(Self::replaying),
            Err(error) => Err(cause(&error)),
        };
        host.map(|host| Self { live: false, ..host }).map_err(|why| Error::usage(why).context(root.display()))
    }

    fn replaying(mut recording: Recording) -> Self {
        let replayed = std::mem::take(&mut recording.answers);
        Self { live: false, replayed, recorder: Recorder::Plays(recording), ..Self::detached() }
    }

    /// False for a tree or a snapshot.
    pub fn is_this_machine(&self) -> bool {
        self.live
    }

    /// Whether queries can be answered: on this machine, and in a snapshot of a running host.
    pub fn is_running_system(&self) -> bool {
        self.live || matches!(&self.recorder, Recorder::Plays(recording) if recording.was_live)
    }

    /// Whether we run as root. For a snapshot, whether the run that took it did.
    pub fn is_privileged(&self) -> bool {
        self.recorded_or("run as root", || Ok(!self.live || is_root())).unwrap_or(true)
    }

    /// For a snapshot, when it was taken.
    pub fn now(&self) -> jiff::Timestamp {
        match &self.recorder {
            Recorder::Plays(recording) => recording.taken,
            Recorder::Records(recording) => locked(recording).taken,
            Recorder::None => clock::now(),
        }
    }

    pub fn ask<Q: Query>(&self, query: &Q) -> Known<Q::Answer> {
        let key = recording_key(query);
        if !self.is_running_system() && self.replayed.get(&key).is_none() {
            return Err(Error::absent("this needs a running host, and --root runs nothing"));
        }
        self.recorded_excerpt(&key, || query.ask(), |answer| query.excerpt(answer)).inspect_err(|why| {
            if why.hides() {
                note_unread(why)
            }
        })
    }

    /// Where `shortcut` knows the live host's answer, the query is not run. A snapshot records either alike.
    pub fn ask_unless_known<Q: Query>(
        &self,
        query: &Q,
        shortcut: impl FnOnce() -> Option<Q::Answer>,
    ) -> Known<Q::Answer> {
        match self.live.then(|| Tracked::during(shortcut).unchecked()).flatten() {
            Some(known) => self.recorded_excerpt(&recording_key(query), || Ok(known), |answer| query.excerpt(answer)),
            None => self.ask(query),
        }
    }

    /// Stores the result of `work` in a snapshot under `name`. A replay returns that result, and never runs `work`.
    pub fn recorded<T: Serialize + DeserializeOwned>(&self, name: &str, work: impl FnOnce() -> Known<T>) -> Known<T> {
        self.recorded_excerpt(name, work, |_| ())
    }

    fn recorded_excerpt<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        work: impl FnOnce() -> Known<T>,
        cut: impl FnOnce(&mut T),
    ) -> Known<T> {
        let damaged = |error| Error::failed(format!("the snapshot is damaged: {error}"));
        let result = match self.replayed.get(name) {
            Some(answer) => answer.clone().and_then(|answer| serde_json::from_value(answer).map_err(damaged)),
            None if self.is_snapshot() => Err(Error::failed(not_held("the answer that this needs"))),
            None => work(),
        };
        // A later pass over the files alone knows less than the one that asked the running host.
        if self.live || !self.recorder.has_noted(name) {
            self.recorder.note(name, &result, cut);
        }
        result
    }

    /// For a run that plans no change. It takes a package's word for its program, and simulates no transaction.
    pub fn for_a_report(self) -> Self {
        Self { only_reports: true, ..self }
    }

    pub fn only_reports(&self) -> bool {
        self.only_reports
    }

    /// The same host and recording, but nothing more is run or asked.
    pub fn files_only(self) -> Self {
        Self { live: false, ..self }
    }
}

fn recording_key(query: &impl Query) -> String {
    serde_json::to_string(query).unwrap_or_default()
}
