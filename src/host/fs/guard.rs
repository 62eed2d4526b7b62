//! Writing. Every change to the host is a method of [`Guard`], and there is one guard at a time.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use nix::mount::{MsFlags, mount, umount};
use tempfile::NamedTempFile;

use super::attributes::lstat;
use super::files::not_plain;
use super::label;
use super::replace::{
    move_over, overwrite, replace_file, replace_link, replace_unless_changed, staged_file, sync_parent,
};
use crate::host::{Attributes, Content, Host, Node, STATE, clock, failed, failpoint, interrupt};
use crate::values::{Error, Known, path};

pub struct Guard<'a> {
    host: &'a Host,
    _lock: File,
    /// Another run held the lock first, and may have changed the host.
    pub has_waited: bool,
}

/// A file that only root can read, on a file system that a reboot clears. Dropping it deletes it.
pub struct PrivateFile(NamedTempFile);

impl PrivateFile {
    pub fn path(&self) -> String {
        self.0.path().to_string_lossy().into_owned()
    }
}

impl Host {
    /// Takes the lock, waiting up to `timeout` for it, and makes the state folder if there is none.
    pub fn lock(&self, timeout: Duration) -> Known<Guard<'_>> {
        if self.is_snapshot() {
            return Err(Error::failed("a snapshot is read-only"));
        }
        let open = || {
            fs::create_dir_all(self.locate(path::parent(STATE), true)?)?;
            make_private_folder(&self.locate(STATE, true)?)?;
            open_to_append(&self.locate(&format!("{STATE}/lock"), true)?)
        };
        let lock = open().map_err(failed("lock", STATE))?;
        let has_waited = lock.try_lock().is_err();
        match clock::retry(timeout, || lock.try_lock(), |taken| !matches!(taken, Err(TryLockError::WouldBlock))) {
            Ok(()) => {
                interrupt::defer();
                Ok(Guard { host: self, _lock: lock, has_waited })
            }
            Err(TryLockError::WouldBlock) => Err(Error::busy(format!(
                "another nodeready is changing this host: it holds {STATE}/lock. --lock-timeout waits for it"
            ))),
            Err(TryLockError::Error(error)) => Err(failed("lock", STATE)(error)),
        }
    }
}

impl<'a> Guard<'a> {
    pub fn host(&self) -> &'a Host {
        self.host
    }

    /// Puts `node` at `path` atomically, and syncs it.
    pub fn put(&self, path: &str, node: &Node) -> Known<()> {
        self.put_with(path, node, None)
    }

    /// Like `put`, but with these attributes in place of those of the file or link that is there.
    pub fn put_with(&self, path: &str, node: &Node, attributes: Option<&Attributes>) -> Known<()> {
        let put = || {
            let place = self.host.locate(path, false)?;
            let is_new = lstat(&place)?.is_none();
            match node {
                Node::Absent if fs::symlink_metadata(&place)?.is_dir() => fs::remove_dir(&place)?,
                Node::Absent => fs::remove_file(&place)?,
                Node::Folder => make_folder(&place)?,
                Node::Link(target) => replace_link(&place, target, attributes)?,
                Node::File(content) => self.put_file(&place, content, attributes)?,
            }
            if !self.host.live && attributes.is_none() && is_new {
                label::inherit(&place);
            }
            sync_parent(&place)
        };
        put().map_err(failed(if *node == Node::Absent { "remove" } else { "write" }, path))
    }

    fn put_file(&self, place: &Path, content: &Content, attributes: Option<&Attributes>) -> io::Result<()> {
        let bytes = content.to_bytes();
        let mode = |present: u32| attributes.map_or(present & content.mode.unwrap_or(u32::MAX), |given| given.mode);
        match replace_unless_changed(place, &bytes, content.mode, attributes) {
            // In a tree, a bind mount leads to a file outside.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy && self.host.live => {
                overwrite(place, &bytes, mode)
            }
            replaced => replaced,
        }
    }

    /// Flushes what other programs have written.
    pub fn sync(&self, folders: &[&str]) {
        // Not sync(2), which would wait for every mount, a hung one too.
        for folder in folders.iter().flat_map(File::open) {
            nix::unistd::syncfs(&folder).ok();
        }
    }

    /// Copies the running program.
    pub fn copy_self(&self, to: &str) -> Known<()> {
        self.require_this_machine()?;
        File::open("/proc/self/exe").and_then(|mut own| self.fill(to, &mut own, 0o700)).map_err(failed("write", to))
    }

    /// Copies a file of any size. One that is there keeps its owner and labels.
    pub fn copy(&self, from: &str, to: &str) -> Known<()> {
        self.require_this_machine()?;
        let mut source = File::open(from).map_err(failed("read", from))?;
        let mode = source.metadata().map(|source| source.permissions().mode() & 0o777);
        mode.and_then(|mode| self.fill(to, &mut source, mode)).map_err(failed("write", to))
    }

    /// Streams a file of this machine into place, and syncs it.
    pub(in crate::host) fn fill(&self, path: &str, content: &mut dyn Read, mode: u32) -> io::Result<()> {
        replace_file(Path::new(path), content, Some(mode), None)?;
        sync_parent(Path::new(path))
    }

    pub fn step_clock(&self, seconds: i64) -> Known<()> {
        self.require_this_machine()?;
        let time = nix::sys::time::TimeSpec::new(crate::host::clock::now().as_second().saturating_add(seconds), 0);
        nix::time::clock_settime(nix::time::ClockId::CLOCK_REALTIME, time)
            .map_err(|errno| failed("set", "the clock")(errno.into()))
    }

    /// Renames `new` over `old` in the same folder, and gives it the attributes of `old`.
    pub fn move_over(&self, new: &str, old: &str) -> Known<()> {
        self.require_this_machine()?;
        let replace = || {
            let place = self.host.locate(old, false)?;
            move_over(&self.host.locate(new, false)?, &place).and_then(|()| sync_parent(&place))
        };
        replace().map_err(failed("replace", old))
    }

    /// Within one folder. It replaces nothing.
    pub fn rename(&self, from: &str, to: &str) -> Known<()> {
        self.require_this_machine()?;
        let rename = || {
            let (from, to) = (self.host.locate(from, false)?, self.host.locate(to, false)?);
            if fs::symlink_metadata(&to).is_ok() {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            fs::rename(from, &to).and_then(|()| sync_parent(&to))
        };
        rename().map_err(failed("rename", from))
    }

    /// Adds to a private file of the state folder, and returns once that is on disk.
    pub fn append(&self, path: &str, text: &str) -> Known<()> {
        let append = || {
            let place = self.host.locate(path, true)?;
            let folder = place.parent().unwrap_or(&place);
            make_private_folder(folder)?;
            let mut file = open_to_append(&place)?;
            let is_new = file.metadata()?.len() == 0;
            file.write_all(text.as_bytes())?;
            failpoint::pass(format_args!("appended to {path}"));
            file.sync_all()?;
            if is_new { File::open(folder)?.sync_all() } else { Ok(()) }
        };
        append().map_err(failed("write", path))
    }

    pub fn private_file(&self, text: &str) -> Known<PrivateFile> {
        self.require_this_machine()?;
        let write = || {
            let mut file = staged_file().tempfile_in("/run")?;
            file.write_all(text.as_bytes())?;
            Ok(PrivateFile(file))
        };
        write().map_err(failed("write in", "/run"))
    }

    /// Sets a value under /proc or /sys.
    pub fn set_kernel_value(&self, path: &str, value: &str) -> Known<()> {
        self.require_this_machine()?;
        let write = || File::options().write(true).open(path)?.write_all(value.as_bytes());
        write().map_err(failed("write", path))
    }

    /// Mounts a kernel file system, such as cgroup or tmpfs, on a folder that it makes if need be.
    pub fn mount(&self, kind: &str, options: &str, path: &str) -> Known<()> {
        self.require_this_machine()?;
        let attach = || {
            fs::create_dir_all(path)?;
            Ok(mount(Some(kind), path, Some(kind), NO_PROGRAMS, Some(options))?)
        };
        attach().map_err(failed("mount", path))
    }

    pub fn unmount(&self, path: &str) -> Known<()> {
        self.require_this_machine()?;
        umount(path).map_err(|errno| failed("unmount", path)(errno.into()))
    }

    /// `options` are the file system's own, which a remount would otherwise reset.
    pub fn remount(&self, path: &str, options: &str, writable: bool) -> Known<()> {
        self.require_this_machine()?;
        let flags = MsFlags::MS_REMOUNT | NO_PROGRAMS | if writable { MsFlags::empty() } else { MsFlags::MS_RDONLY };
        mount(None::<&str>, path, None::<&str>, flags, Some(options))
            .map_err(|errno| failed("remount", path)(errno.into()))
    }

    pub(in crate::host) fn require_this_machine(&self) -> Known<()> {
        if self.host.live { Ok(()) } else { Err(Error::failed("--root changes only files")) }
    }
}

const NO_PROGRAMS: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV).union(MsFlags::MS_NOEXEC);

/// Opens a file of the state folder. In a tree, a FIFO or a device might lie in its place.
fn open_to_append(place: &Path) -> io::Result<File> {
    if fs::metadata(place).is_ok_and(|found| !found.is_file()) {
        return Err(not_plain());
    }
    File::options().create(true).append(true).mode(0o600).open(place)
}

/// Readable by all whatever the umask, and with the set-group-ID bit that it has inherited.
fn make_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o755).create(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(fs::metadata(folder)?.permissions().mode() | 0o755))
}

fn make_private_folder(folder: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| File::open(folder.parent().unwrap_or(folder))?.sync_all()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::MetadataExt;

    use crate::host::Program;
    use crate::host::fixture::Fixture;

    #[test]
    fn there_is_one_guard_at_a_time() {
        let tree = Fixture::empty();
        let _first = tree.host().lock(Duration::ZERO).unwrap();
        assert!(tree.host().lock(Duration::ZERO).err().unwrap().to_string().contains("another nodeready"));
        assert_eq!(fs::metadata(tree.host().locate(STATE, true).unwrap()).unwrap().mode() & 0o777, 0o700);
    }

    #[test]
    fn a_rewritten_file_keeps_its_mode_and_leaves_nothing_beside_it() {
        let tree = Fixture::empty().file("/etc/secret.toml", "old");
        let place = tree.host().locate("/etc/secret.toml", true).unwrap();
        fs::set_permissions(&place, Permissions::from_mode(0o640)).unwrap();
        let has_attributes = xattr::set(&place, "user.label", b"ours").is_ok();
        let new = Node::File(Content::default().with_text("new".to_owned()));
        tree.host().lock(Duration::ZERO).unwrap().put("/etc/secret.toml", &new).unwrap();
        assert_eq!(fs::metadata(&place).unwrap().mode() & 0o777, 0o640);
        assert!(!has_attributes || xattr::get(&place, "user.label").unwrap() == Some(b"ours".to_vec()));
        assert_eq!(tree.host().node("/etc/secret.toml"), Ok(new));
        assert_eq!(tree.host().list("/etc").unwrap(), ["secret.toml"]);
    }

    #[test]
    fn a_root_runs_nothing() {
        let tree = Fixture::empty();
        assert!(tree.host().lock(Duration::ZERO).unwrap().run(&Program::new("true", [""; 0])).is_err());
    }
}
