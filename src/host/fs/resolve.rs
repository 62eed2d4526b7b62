//! Following links, a part of the path at a time, so that none leads out of a root.

use std::path::PathBuf;
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};

use super::files::unreadable;
use super::hung_mounts;
use crate::host::Host;
use crate::host::snapshot::recording::{Kind, Recorder};
use crate::values::{Error, ErrorKind, Known, bytes, path};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

impl Host {
    /// The path with every link followed. It need not exist.
    pub fn canonical(&self, path: &str) -> Known<String> {
        self.resolve(path, true).map_err(|error| unreadable(path, error))
    }

    /// Where a path of the host lies for this process.
    pub(in crate::host) fn locate(&self, path: &str, follow_last: bool) -> io::Result<PathBuf> {
        Ok(self.outside(&self.resolve(path, follow_last)?))
    }

    pub(super) fn outside(&self, resolved: &str) -> PathBuf {
        self.root.join(bytes::name_from_text(resolved.trim_start_matches('/')))
    }

    pub(in crate::host) fn resolve(&self, path: &str, follow_last: bool) -> io::Result<String> {
        if let Some(plain) = self.without_links(path, follow_last) {
            return Ok(plain);
        }
        let parts = |path: &str| path.rsplit('/').filter(|part| !matches!(*part, "" | ".")).map(String::from).collect();
        let (mut done, mut pending): (Vec<String>, Vec<String>) = (Vec::new(), parts(path));
        let mut links = 0;
        while let Some(part) = pending.pop() {
            if part == ".." {
                done.pop();
                continue;
            }
            done.push(part);
            let so_far = format!("/{}", done.join("/"));
            if !self.is_snapshot() {
                hung_mounts::probe(&self.outside(&so_far))?;
            }
            if pending.is_empty() && !follow_last {
                break;
            }
            let Some(target) = self.link_target(&so_far) else { continue };
            links += 1;
            if links > MAX_LINKS {
                return Err(io::Error::other(Error::new(ErrorKind::Malformed, "too many levels of symbolic links")));
            }
            done.truncate(if target.starts_with('/') { 0 } else { done.len() - 1 });
            pending.extend::<Vec<String>>(parts(&target));
        }
        Ok(format!("/{}", done.join("/")))
    }

    fn link_target(&self, resolved: &str) -> Option<String> {
        if matches!(self.recorder, Recorder::None) {
            return Some(bytes::name_to_text(fs::read_link(self.outside(resolved)).ok()?));
        }
        if let Kind::Link(target) = self.entry(resolved).ok()?.kind { Some(target) } else { None }
    }

    /// On the live host the kernel may follow the links itself, where they cannot lead into a mount that hangs: within
    /// the root file system, and within the kernel's own. `None` for every other path, and for a snapshot that is taken.
    pub(super) fn metadata_at_once(&self, path: &str) -> Option<io::Result<fs::Metadata>> {
        if !self.live || !matches!(self.recorder, Recorder::None) || path.contains("..") || path.ends_with(['/', '.']) {
            return None;
        }
        let place = Some(self.outside(path)).filter(|place| !hung_mounts::is_in_a_remote_mount(place))?;
        if ["/sys/", "/proc/sys/", "/proc/net/"].iter().any(|kernel| path.starts_with(kernel)) {
            return Some(fs::metadata(place));
        }
        if path.starts_with("/proc/") || path.starts_with("/run/") {
            return None;
        }
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_XDEV);
        match openat2(AT_FDCWD, &place, how) {
            Ok(found) => Some(fs::File::from(found).metadata()),
            Err(Errno::ENOENT) => Some(Err(Errno::ENOENT.into())),
            Err(_) => None,
        }
    }

    /// The fast path: most paths have no link in them, and from Linux 5.6 on one openat2(2) shows that.
    fn without_links(&self, path: &str, follow_last: bool) -> Option<String> {
        if !matches!(self.recorder, Recorder::None) || path.contains("..") {
            return None;
        }
        let plain = path::join("/", path);
        let place = self.outside(&plain);
        if hung_mounts::is_in_a_remote_mount(&place) {
            return None;
        }
        let flags = if follow_last { OFlag::O_PATH } else { OFlag::O_PATH | OFlag::O_NOFOLLOW };
        let how = OpenHow::new().flags(flags | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
        matches!(openat2(AT_FDCWD, &place, how), Ok(_) | Err(Errno::ENOENT)).then_some(plain)
    }
}
