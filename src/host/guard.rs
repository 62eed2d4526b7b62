//! Writing. Every change to the host is a method of [`Guard`], and there is one guard at a time.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink};
use std::path::Path;

use nix::mount::{MsFlags, mount, umount};
use tempfile::NamedTempFile;

use super::{Host, Node, Output, Program, Query, cause};
use crate::values::{Known, path};

pub const STATE: &str = "/var/lib/nodeready";

pub struct Guard<'a> {
    host: &'a Host,
    _lock: File,
}

/// A file that only root can read, on a file system that a reboot clears. Dropping it deletes it.
pub struct PrivateFile(NamedTempFile);

impl PrivateFile {
    pub fn path(&self) -> String {
        self.0.path().to_string_lossy().into_owned()
    }
}

impl Host {
    /// Takes the lock, and makes the state folder if there is none.
    pub fn lock(&self) -> Known<Guard<'_>> {
        let open = || {
            fs::create_dir_all(self.locate(path::parent(STATE), true)?)?;
            make_private_folder(&self.locate(STATE, true)?)?;
            File::options().create(true).append(true).mode(0o600).open(self.locate(&format!("{STATE}/lock"), true)?)
        };
        let lock = open().map_err(failed("lock", STATE))?;
        match lock.try_lock() {
            Ok(()) => Ok(Guard { host: self, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                Err(format!("another nodeready is changing this host: it holds {STATE}/lock"))
            }
            Err(TryLockError::Error(error)) => Err(failed("lock", STATE)(error)),
        }
    }
}

impl<'a> Guard<'a> {
    pub fn host(&self) -> &'a Host {
        self.host
    }

    /// Makes `node` lie at `path`, in one step that survives a power cut whole or not at all.
    pub fn put(&self, path: &str, node: &Node) -> Known<()> {
        let put = || {
            let place = self.host.locate(path, false)?;
            let folder = place.parent().unwrap_or(&place);
            match node {
                Node::Absent if fs::symlink_metadata(&place)?.is_dir() => fs::remove_dir(&place)?,
                Node::Absent => fs::remove_file(&place)?,
                Node::Folder => {
                    fs::create_dir(&place)?;
                    fs::set_permissions(&place, Permissions::from_mode(0o755))?;
                }
                Node::Link(target) => sibling().make_in(folder, |link| symlink(target, link))?.persist(&place)?,
                Node::File(content) => replace_file(&place, &mut &content.to_bytes()[..], content.mode)?,
            }
            File::open(folder)?.sync_all()
        };
        put().map_err(failed(if *node == Node::Absent { "remove" } else { "write" }, path))
    }

    /// Copies the running program.
    pub fn copy_self(&self, to: &str) -> Known<()> {
        self.running()?;
        let copy = || replace_file(Path::new(to), &mut File::open("/proc/self/exe")?, Some(0o700));
        copy().and_then(|()| File::open(path::parent(to))?.sync_all()).map_err(failed("write", to))
    }

    pub fn step_clock(&self, seconds: i64) -> Known<()> {
        self.running()?;
        let time = nix::sys::time::TimeSpec::new(super::clock::now().as_second().saturating_add(seconds), 0);
        nix::time::clock_settime(nix::time::ClockId::CLOCK_REALTIME, time)
            .map_err(|errno| failed("set", "the clock")(errno.into()))
    }

    /// Has a file that a program has made take the place and the mode of another in the same folder.
    pub fn move_over(&self, new: &str, old: &str) -> Known<()> {
        self.running()?;
        let replace = || {
            let file = File::open(new)?;
            if file.metadata()?.len() == 0 {
                return Err(io::Error::other("the new one is empty"));
            }
            file.set_permissions(fs::metadata(old)?.permissions())?;
            file.sync_all()?;
            fs::rename(new, old)?;
            File::open(path::parent(old))?.sync_all()
        };
        replace().map_err(failed("replace", old))
    }

    /// Adds to a private file of the state folder, and returns once that is on disk.
    pub fn append(&self, path: &str, text: &str) -> Known<()> {
        let append = || {
            let place = self.host.locate(path, true)?;
            let folder = place.parent().unwrap_or(&place);
            make_private_folder(folder)?;
            let mut file = File::options().create(true).append(true).mode(0o600).open(&place)?;
            let is_new = file.metadata()?.len() == 0;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            if is_new { File::open(folder)?.sync_all() } else { Ok(()) }
        };
        append().map_err(failed("write", path))
    }

    pub fn private_file(&self, text: &str) -> Known<PrivateFile> {
        self.running()?;
        let write = || {
            let mut file = sibling().tempfile_in("/run")?;
            file.write_all(text.as_bytes())?;
            Ok(PrivateFile(file))
        };
        write().map_err(failed("write in", "/run"))
    }

    /// Sets a value under /proc or /sys.
    pub fn set_kernel_value(&self, path: &str, value: &str) -> Known<()> {
        self.running()?;
        let write = || File::options().write(true).open(path)?.write_all(value.as_bytes());
        write().map_err(failed("write", path))
    }

    /// Mounts a kernel file system, such as cgroup or tmpfs, on a folder that it makes if need be.
    pub fn mount(&self, kind: &str, options: &str, path: &str) -> Known<()> {
        self.running()?;
        let attach = || {
            fs::create_dir_all(path)?;
            Ok(mount(Some(kind), path, Some(kind), NO_PROGRAMS, Some(options))?)
        };
        attach().map_err(failed("mount", path))
    }

    pub fn unmount(&self, path: &str) -> Known<()> {
        self.running()?;
        umount(path).map_err(|errno| failed("unmount", path)(errno.into()))
    }

    /// `options` are the file system's own, which a remount would otherwise reset.
    pub fn remount(&self, path: &str, options: &str, writable: bool) -> Known<()> {
        self.running()?;
        let flags = MsFlags::MS_REMOUNT | NO_PROGRAMS | if writable { MsFlags::empty() } else { MsFlags::MS_RDONLY };
        mount(None::<&str>, path, None::<&str>, flags, Some(options))
            .map_err(|errno| failed("remount", path)(errno.into()))
    }

    /// Runs a program that changes the host. It is the caller's to judge the exit code.
    pub fn run(&self, program: &Program) -> Known<Output> {
        self.running()?;
        program.ask()
    }

    pub(super) fn running(&self) -> Known<()> {
        if self.host.live { Ok(()) } else { Err("--root changes only files".to_owned()) }
    }
}

const NO_PROGRAMS: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV).union(MsFlags::MS_NOEXEC);

/// Hidden and without a suffix, so that no program takes a half-written file for a drop-in.
fn sibling() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".nodeready-");
    builder
}

/// Writes beside the file, gives the copy its owner, mode and attributes (SELinux label, ACL), syncs, renames.
pub(super) fn replace_file(place: &Path, content: &mut dyn io::Read, mode: Option<u32>) -> io::Result<()> {
    let mut new = sibling().tempfile_in(place.parent().unwrap_or(place))?;
    io::copy(content, &mut new)?;
    let old = fs::symlink_metadata(place).ok().filter(fs::Metadata::is_file);
    if let Some(old) = &old {
        fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
        // IMA and EVM attributes are digests of the old content.
        for name in
            xattr::list(place).into_iter().flatten().filter(|name| name != "security.ima" && name != "security.evm")
        {
            xattr::set(new.path(), &name, &xattr::get(place, &name)?.unwrap_or_default())?;
        }
    }
    new.as_file().set_permissions(Permissions::from_mode(mode.or(old.map(|old| old.mode())).unwrap_or(0o644)))?;
    new.as_file().sync_all()?;
    new.persist(place)?;
    Ok(())
}

fn make_private_folder(folder: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| File::open(folder.parent().unwrap_or(folder))?.sync_all()),
    }
}

pub(super) fn failed(verb: &str, path: &str) -> impl Fn(io::Error) -> String {
    let what = format!("cannot {verb} {path}");
    move |error| format!("{what}: {}", cause(&error))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Content;
    use crate::host::fixture::Fixture;

    #[test]
    fn there_is_one_guard_at_a_time() {
        let tree = Fixture::empty();
        let _first = tree.host().lock().unwrap();
        assert!(tree.host().lock().err().unwrap().contains("another nodeready"));
        assert_eq!(fs::metadata(tree.host().locate(STATE, true).unwrap()).unwrap().mode() & 0o777, 0o700);
    }

    #[test]
    fn a_rewritten_file_keeps_its_mode_and_leaves_nothing_beside_it() {
        let tree = Fixture::empty().file("/etc/secret.toml", "old");
        let place = tree.host().locate("/etc/secret.toml", true).unwrap();
        fs::set_permissions(&place, Permissions::from_mode(0o640)).unwrap();
        let new = Node::File(Content::default().with_text("new".to_owned()));
        tree.host().lock().unwrap().put("/etc/secret.toml", &new).unwrap();
        assert_eq!(fs::metadata(&place).unwrap().mode() & 0o777, 0o640);
        assert_eq!(tree.host().node("/etc/secret.toml"), Ok(new));
        assert_eq!(tree.host().list("/etc").unwrap(), ["secret.toml"]);
    }

    #[test]
    fn a_root_runs_nothing() {
        let tree = Fixture::empty();
        assert!(tree.host().lock().unwrap().run(&Program::new("true", [""; 0])).is_err());
    }
}
