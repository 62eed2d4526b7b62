//! Mounts that may never answer. A call into a hung one cannot be cancelled, so each is first tried by a thread
//! that can be left behind.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;
use std::{fs, io};

const DEADLINE: Duration = Duration::from_secs(5);
/// File systems whose names start like this depend on a server or a daemon.
const SERVED: &[&str] =
    &["nfs", "cifs", "smb", "ceph", "fuse", "9p", "virtiofs", "afs", "autofs", "lustre", "gpfs", "beegfs", "wekafs"];

/// Each such mount, and whether it has answered.
static MOUNTS: LazyLock<HashMap<PathBuf, OnceLock<bool>>> = LazyLock::new(|| {
    let table = fs::read("/proc/self/mounts").unwrap_or_default();
    let served = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, point, kind, ..] if SERVED.iter().any(|start| kind.starts_with(start)) => {
            Some((point.replace("\\040", " ").into(), OnceLock::new()))
        }
        _ => None,
    };
    String::from_utf8_lossy(&table).lines().filter_map(served).collect()
});

thread_local! {
    static MET: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub(super) fn lies_in_a_served_mount(place: &Path) -> bool {
    place.ancestors().any(|place| MOUNTS.contains_key(place))
}

/// Fails if `place` is a mount that hangs.
pub(super) fn enter(place: &Path) -> io::Result<()> {
    let answers = || {
        let place = place.to_owned();
        // Unlike stat, this is not answered from a cache.
        super::clock::within(DEADLINE, move || nix::sys::statvfs::statvfs(&place).is_ok()).is_some()
    };
    if MOUNTS.get(place).is_none_or(|known| *known.get_or_init(answers)) {
        return Ok(());
    }
    Err(doubt(format!("the mount at {} did not answer within {} s", place.display(), DEADLINE.as_secs())))
}

/// An error that also casts doubt on whatever is being watched.
pub(super) fn doubt(why: String) -> io::Error {
    MET.set(Some(why.clone()));
    io::Error::other(why)
}

/// A result, and the hung mount that was met on the way to it. Then it is not to be trusted: a file that could not
/// be seen may have been taken for missing.
#[derive(Clone)]
pub struct Watched<T>(pub T, pub Option<String>);

impl<T> Watched<T> {
    pub fn during(work: impl FnOnce() -> T) -> Self {
        let before = MET.take();
        let result = work();
        Self(result, MET.replace(before))
    }

    /// The result. Whatever is being watched on this thread inherits the doubt.
    pub fn into_inner(self) -> T {
        if self.1.is_some() {
            MET.set(self.1);
        }
        self.0
    }
}
