//! Reading files and folders.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use jiff::Timestamp;
use nix::fcntl::OFlag;

use crate::excerpt;
use crate::host::snapshot::recording::{Entry, Kind};
use crate::host::{Content, Host, Node, failed, is_absence, locked, note_unread, trace};
use crate::values::{Error, ErrorKind, Known, bytes, path};

/// Far above the largest file that is read, a package database.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

pub struct Stat {
    pub is_dir: bool,
    pub is_executable: bool,
    pub bytes: u64,
    pub modified: Timestamp,
}

impl Host {
    /// A file's bytes, or `None` where there is no such file.
    pub fn read(&self, path: &str) -> Known<Option<Vec<u8>>> {
        let read = |file: fs::Metadata| read_sized(open_at_once(&self.outside(path))?, file.len());
        match self.metadata_at_once(path) {
            Some(file) if file.as_ref().map_or(true, fs::Metadata::is_file) => {
                found(path, trace::io("read", path, || file.and_then(read)))
            }
            _ => found(path, self.resolve(path, true).and_then(|resolved| self.bytes(path, &resolved))),
        }
    }

    /// The first bytes of a file that may be large.
    pub fn start_of(&self, path: &str, bytes: u64) -> Known<Option<Vec<u8>>> {
        let read = |resolved: String| {
            self.note_shape(path, &resolved);
            self.recorder.bytes(&resolved, false, || {
                let mut start = Vec::new();
                open_plain_file(&self.outside(&resolved))?.take(bytes).read_to_end(&mut start).map(|_| start)
            })
        };
        found(path, trace::io("read", path, || self.resolve(path, true).and_then(read)))
    }

    /// Lets `work` read a large file in parts, each by its offset and length. A snapshot holds none of it.
    pub fn in_parts<T>(
        &self,
        path: &str,
        work: impl FnOnce(u64, &dyn Fn(u64, usize) -> Option<Vec<u8>>) -> T,
    ) -> Known<Option<T>> {
        let read = |resolved: String| {
            let file = open_plain_file(&self.outside(&resolved))?;
            let part = |at, length: usize| {
                let mut bytes = (length as u64 <= MAX_FILE_BYTES).then(|| vec![0; length])?;
                file.read_exact_at(&mut bytes, at).ok().map(|()| bytes)
            };
            Ok(work(file.metadata()?.len(), &part))
        };
        if self.is_snapshot() {
            return Ok(None);
        }
        found(path, trace::io("read", path, || self.resolve(path, true).and_then(read)))
    }

    pub fn text(&self, path: &str) -> Known<Option<String>> {
        Ok(self.read(path)?.map(bytes::into_text))
    }

    /// What may be shown of a file that has been read. `None` where nothing may, or there is no such file.
    pub fn excerpt(&self, path: &str) -> Known<Option<String>> {
        let read = locked(&self.shapes).read.get(path).copied();
        let (text, sought) = (self.text(path)?, locked(&self.shapes).sought.clone());
        Ok(text.zip(read.or(self.shape_of(path))).map(|(text, shape)| excerpt::text(shape, &text, &sought)))
    }

    /// The names in a folder, sorted by their bytes; none where there is no such folder.
    pub fn list(&self, folder: &str) -> Known<Vec<String>> {
        let list = |resolved: String| {
            self.recorder.names(&resolved, || {
                let entries = fs::read_dir(self.outside(&resolved))?.collect::<io::Result<Vec<_>>>()?;
                Ok(entries.iter().map(|entry| bytes::name_to_text(entry.file_name())).collect())
            })
        };
        let resolve = || match self.metadata_at_once(folder) {
            Some(there) => there.map(|_| folder.to_owned()),
            None => self.resolve(folder, true),
        };
        let mut names = found(folder, trace::io("list", folder, || resolve().and_then(list)))?.unwrap_or_default();
        names.sort_by_cached_key(|name| bytes::from_text(name));
        Ok(names)
    }

    pub fn stat(&self, path: &str) -> Known<Option<Stat>> {
        let entry = match self.metadata_at_once(path) {
            Some(metadata) => metadata.and_then(|metadata| entry_of(&self.outside(path), &metadata)),
            None => self.resolve(path, true).and_then(|resolved| self.entry(&resolved)),
        };
        Ok(found(path, entry)?.map(|Entry { kind, mode, bytes, modified, .. }| Stat {
            is_dir: kind == Kind::Folder,
            is_executable: kind == Kind::File && mode & 0o111 != 0,
            bytes,
            modified,
        }))
    }

    pub fn node(&self, path: &str) -> Known<Node> {
        let node = |resolved: String| {
            let Entry { kind, mode, owner, .. } = self.entry(&resolved)?;
            Ok(match kind {
                Kind::Link(target) => Node::Link(target),
                Kind::Folder => Node::Folder,
                Kind::Other => return Err(not_plain()),
                Kind::File => {
                    let owner = Some(owner).filter(|owner| *owner != (0, 0));
                    Node::File(Content { owner, ..Content::from_bytes(self.bytes(path, &resolved)?) }.with_mode(mode))
                }
            })
        };
        Ok(found(path, self.resolve(path, false).and_then(node))?.unwrap_or(Node::Absent))
    }

    /// Whether anything lies at a path, a dead link too.
    pub fn has(&self, path: &str) -> Known<bool> {
        Ok(found(path, self.resolve(path, false).and_then(|resolved| self.entry(&resolved)))?.is_some())
    }

    /// Whether its mode, or that of a folder on the way to it, keeps other users from reading a file.
    pub fn is_private(&self, path: &str) -> Known<bool> {
        let judge = |resolved: String| {
            let mut is_private = self.entry(&resolved)?.mode & 0o004 == 0;
            let folders = std::iter::successors(Some(path::parent(&resolved)), |folder| Some(path::parent(folder)));
            // The mode of a --root folder itself is not that of the future host's `/`.
            for folder in folders.take_while(|folder| *folder != "/") {
                is_private |= self.entry(folder)?.mode & 0o001 == 0;
            }
            Ok(is_private)
        };
        Ok(found(path, self.resolve(path, true).and_then(judge))?.unwrap_or(false))
    }

    fn bytes(&self, path: &str, resolved: &str) -> io::Result<Vec<u8>> {
        // A link to /dev/null masks a file, also in a tree that has no /dev.
        if resolved == "/dev/null" {
            return Ok(Vec::new());
        }
        self.note_shape(path, resolved);
        let read = || read_limited(open_plain_file(&self.outside(resolved))?);
        trace::io("read", path, || self.recorder.bytes(resolved, true, read))
    }

    pub(super) fn entry(&self, resolved: &str) -> io::Result<Entry> {
        self.recorder.entry(resolved, || {
            let place = self.outside(resolved);
            entry_of(&place, &fs::symlink_metadata(&place)?)
        })
    }
}

fn entry_of(place: &Path, metadata: &fs::Metadata) -> io::Result<Entry> {
    let kind = match metadata.file_type() {
        kind if kind.is_symlink() => Kind::Link(bytes::name_to_text(fs::read_link(place)?)),
        kind if kind.is_dir() => Kind::Folder,
        kind if kind.is_file() => Kind::File,
        _ => Kind::Other,
    };
    let modified = metadata.modified().ok().and_then(|time| time.try_into().ok()).unwrap_or_default();
    let owner = (metadata.uid(), metadata.gid());
    Ok(Entry { kind, mode: metadata.mode() & 0o7777, bytes: metadata.len(), modified, owner })
}

/// Refuses FIFOs and devices, which could hang a read or act on being opened.
pub fn open_plain_file(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(not_plain());
    }
    open_at_once(path)
}

fn open_at_once(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)
}

pub fn read_limited(file: File) -> io::Result<Vec<u8>> {
    let size = file.metadata()?.len();
    read_sized(file, size)
}

fn read_sized(file: File, size: u64) -> io::Result<Vec<u8>> {
    // The kernel's files have no size. With room to spare, most take one call.
    let mut bytes = Vec::with_capacity(size.min(MAX_FILE_BYTES) as usize + 1024);
    let fits =
        size <= MAX_FILE_BYTES && file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_FILE_BYTES;
    if fits { Ok(bytes) } else { Err(io::Error::other(format!("larger than {} megabytes", MAX_FILE_BYTES >> 20))) }
}

pub(super) fn not_plain() -> io::Error {
    io::Error::other(Error::new(ErrorKind::Malformed, "not a plain file"))
}

/// Also marks the current result as incomplete, in case the caller goes on without the file.
pub fn unreadable(path: &str, error: io::Error) -> Error {
    let error = failed("read", path)(error);
    // The kernel has many files that fail by design, such as the speed of a link that is down.
    let is_the_kernels = path.starts_with("/proc/") || path.starts_with("/sys/");
    if error.hides() || error.is(ErrorKind::Failed) && !is_the_kernels {
        note_unread(&error);
    }
    error
}

fn found<T>(path: &str, result: io::Result<T>) -> Known<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if is_absence(&error) => Ok(None),
        Err(error) => Err(unreadable(path, error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn links_resolve_inside_the_root() {
        let tree = Fixture::empty()
            .file("/etc/passwd", "inside")
            .link("/absolute", "/etc/passwd")
            .link("/a/climbing", "../../../../../etc/passwd")
            .link("/folder", "/etc")
            .link("/loop", "loop");
        for path in ["/absolute", "/a/climbing", "/folder/passwd", "/../../etc/passwd"] {
            assert_eq!(tree.host().text(path), Ok(Some("inside".to_owned())), "{path}");
        }
        assert!(tree.host().text("/loop").unwrap_err().to_string().contains("too many levels"));
    }

    #[test]
    fn a_fifo_is_refused_and_not_waited_for() {
        let tree = Fixture::empty();
        nix::unistd::mkfifo(&tree.host().outside("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let refusal = Error::new(ErrorKind::Malformed, "cannot read /fifo: not a plain file");
        assert_eq!(tree.host().text("/fifo"), Err(refusal));
    }
}
