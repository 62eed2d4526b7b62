//! Mounts that may never answer. A call into a hung one cannot be cancelled, so each is first tried by a thread
//! that can be left behind.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;
use std::{fs, io};

use crate::values::Error;

const DEADLINE: Duration = Duration::from_secs(5);
/// File systems whose names start like this depend on a server or a daemon.
const REMOTE: &[&str] =
    &["nfs", "cifs", "smb", "ceph", "fuse", "9p", "virtiofs", "afs", "autofs", "lustre", "gpfs", "beegfs", "wekafs"];

/// Each such mount, and whether it has answered.
static MOUNTS: LazyLock<HashMap<PathBuf, OnceLock<bool>>> = LazyLock::new(|| {
    let table = fs::read("/proc/self/mounts").unwrap_or_default();
    let remote = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, point, kind, ..] if REMOTE.iter().any(|start| kind.starts_with(start)) => {
            Some((point.replace("\\040", " ").into(), OnceLock::new()))
        }
        _ => None,
    };
    String::from_utf8_lossy(&table).lines().filter_map(remote).collect()
});

pub(super) fn is_in_a_remote_mount(place: &Path) -> bool {
    let bytes = place.as_os_str().as_bytes();
    // Comparing bytes is much quicker than comparing paths, and rules out nearly all.
    let is_plain = !bytes.windows(2).any(|pair| pair == b"//" || pair == b"/.");
    MOUNTS
        .keys()
        .any(|mount| (!is_plain || bytes.starts_with(mount.as_os_str().as_bytes())) && place.starts_with(mount))
}

/// Fails if `place` is a mount that hangs.
pub(super) fn probe(place: &Path) -> io::Result<()> {
    let answers = || {
        let place = place.to_owned();
        // Unlike stat, this is not answered from a cache.
        crate::host::clock::within(DEADLINE, move || nix::sys::statvfs::statvfs(&place).is_ok()).is_some()
    };
    if MOUNTS.get(place).is_none_or(|known| *known.get_or_init(answers)) {
        return Ok(());
    }
    let (place, seconds) = (place.display(), DEADLINE.as_secs());
    Err(io::Error::other(Error::timed_out(format!("the mount at {place} did not answer within {seconds} s"))))
}
