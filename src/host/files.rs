//! Reading files. Links are followed here, a part at a time, so that none leads out of a root.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use jiff::Timestamp;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use serde::{Deserialize, Serialize};

use super::recording::{Entry, Kind, Tape, is_absence};
use super::{Host, cause, stall};
use crate::values::{Known, path};

/// Far above the largest file that is read, a package database.
pub(super) const MAX_FILE_BYTES: u64 = 64 << 20;
/// The kernel's own limit.
const MAX_LINKS: usize = 40;
const NOT_PLAIN: &str = "not a plain file";

pub struct Stat {
    pub is_dir: bool,
    pub is_executable: bool,
    pub bytes: u64,
    pub modified: Timestamp,
}

/// What lies at a path, with a last link not followed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Node {
    Absent,
    Folder,
    Link(String),
    File(Content),
}

/// A file's bytes as editable text. Bytes that are not UTF-8 are held as Latin-1, which gives each one back.
#[derive(Clone, Debug, Default, Eq, Serialize, Deserialize)]
pub struct Content {
    pub text: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    latin1: bool,
    /// The permissions to give it. Without any, a file keeps its own, and a new one is readable by all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
    /// User and group, unless root's. They are given back to a file that was removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) owner: Option<(u32, u32)>,
}

/// A `chmod` is no edit.
impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, self.latin1) == (&other.text, other.latin1)
    }
}

impl Content {
    pub(super) fn from_bytes(bytes: Vec<u8>) -> Self {
        match String::from_utf8(bytes) {
            Ok(text) => Self { text, ..Self::default() },
            Err(error) => Self {
                text: error.as_bytes().iter().map(|&byte| char::from(byte)).collect(),
                latin1: true,
                ..Self::default()
            },
        }
    }

    /// Other text, in this file's encoding.
    pub fn with_text(&self, text: String) -> Self {
        Self { mode: self.mode, ..Self::from_bytes(Self { text, ..*self }.to_bytes()) }
    }

    pub fn with_mode(self, mode: u32) -> Self {
        Self { mode: Some(mode), ..self }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        match self.latin1 {
            true => self.text.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect(),
            false => self.text.clone().into_bytes(),
        }
    }
}

impl Host {
    /// A file's bytes, or `None` where there is no such file.
    pub fn read(&self, path: &str) -> Known<Option<Vec<u8>>> {
        found(path, self.resolve(path, true).and_then(|resolved| self.bytes(&resolved)))
    }

    /// The first bytes of a file that may be large.
    pub fn start_of(&self, path: &str, bytes: u64) -> Known<Option<Vec<u8>>> {
        let read = |resolved: String| {
            self.tape.bytes(&resolved, false, || {
                let mut start = Vec::new();
                open_plain_file(&self.outside(&resolved))?.take(bytes).read_to_end(&mut start).map(|_| start)
            })
        };
        found(path, self.resolve(path, true).and_then(read))
    }

    pub fn text(&self, path: &str) -> Known<Option<String>> {
        Ok(self.read(path)?.map(|bytes| Content::from_bytes(bytes).text))
    }

    /// The names in a folder, sorted; none where there is no such folder.
    pub fn list(&self, folder: &str) -> Known<Vec<String>> {
        let list = |resolved: String| {
            self.tape.names(&resolved, || {
                let entries = fs::read_dir(self.outside(&resolved))?.collect::<io::Result<Vec<_>>>()?;
                Ok(entries.iter().filter_map(|entry| entry.file_name().into_string().ok()).collect())
            })
        };
        let mut names = found(folder, self.resolve(folder, true).and_then(list))?.unwrap_or_default();
        names.sort();
        Ok(names)
    }

    pub fn stat(&self, path: &str) -> Known<Option<Stat>> {
        let entry = found(path, self.resolve(path, true).and_then(|resolved| self.entry(&resolved)))?;
        Ok(entry.map(|Entry { kind, mode, bytes, modified, .. }| Stat {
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
                Kind::Other => return Err(io::Error::other(NOT_PLAIN)),
                Kind::File => {
                    let owner = Some(owner).filter(|owner| *owner != (0, 0));
                    Node::File(Content { owner, ..Content::from_bytes(self.bytes(&resolved)?) }.with_mode(mode))
                }
            })
        };
        Ok(found(path, self.resolve(path, false).and_then(node))?.unwrap_or(Node::Absent))
    }

    /// Whether anything lies at a path, a dead link too.
    pub fn has(&self, path: &str) -> Known<bool> {
        Ok(found(path, self.resolve(path, false).and_then(|resolved| self.entry(&resolved)))?.is_some())
    }

    fn bytes(&self, resolved: &str) -> io::Result<Vec<u8>> {
        // A link to /dev/null masks a file, also in a tree that has no /dev.
        if resolved == "/dev/null" {
            return Ok(Vec::new());
        }
        self.tape.bytes(resolved, true, || read_limited(open_plain_file(&self.outside(resolved))?))
    }

    fn entry(&self, resolved: &str) -> io::Result<Entry> {
        self.tape.entry(resolved, || {
            let place = self.outside(resolved);
            let metadata = fs::symlink_metadata(&place)?;
            let kind = match metadata.file_type() {
                kind if kind.is_symlink() => Kind::Link(fs::read_link(place)?.to_string_lossy().into_owned()),
                kind if kind.is_dir() => Kind::Folder,
                kind if kind.is_file() => Kind::File,
                _ => Kind::Other,
            };
            let modified = metadata.modified().ok().and_then(|time| time.try_into().ok()).unwrap_or_default();
            Ok(Entry {
                kind,
                mode: metadata.mode() & 0o7777,
                bytes: metadata.len(),
                modified,
                owner: (metadata.uid(), metadata.gid()),
            })
        })
    }

    /// The path with every link followed. It need not exist.
    pub fn canonical(&self, path: &str) -> Known<String> {
        self.resolve(path, true).map_err(|error| format!("cannot read {path}: {}", cause(&error)))
    }

    /// Where a path of the host lies for this process.
    pub(super) fn locate(&self, path: &str, follow_last: bool) -> io::Result<PathBuf> {
        Ok(self.outside(&self.resolve(path, follow_last)?))
    }

    fn outside(&self, resolved: &str) -> PathBuf {
        self.root.join(resolved.trim_start_matches('/'))
    }

    fn resolve(&self, path: &str, follow_last: bool) -> io::Result<String> {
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
                stall::enter(&self.outside(&so_far))?;
            }
            if pending.is_empty() && !follow_last {
                break;
            }
            let Some(target) = self.link_target(&so_far) else { continue };
            links += 1;
            if links > MAX_LINKS {
                return Err(io::Error::other("too many levels of symbolic links"));
            }
            done.truncate(if target.starts_with('/') { 0 } else { done.len() - 1 });
            pending.extend::<Vec<String>>(parts(&target));
        }
        Ok(format!("/{}", done.join("/")))
    }

    fn link_target(&self, resolved: &str) -> Option<String> {
        if matches!(self.tape, Tape::None) {
            return Some(fs::read_link(self.outside(resolved)).ok()?.to_string_lossy().into_owned());
        }
        if let Kind::Link(target) = self.entry(resolved).ok()?.kind { Some(target) } else { None }
    }

    /// Most paths have no link in them, which from Linux 5.6 on takes one call to see, and not one a part.
    fn without_links(&self, path: &str, follow_last: bool) -> Option<String> {
        if !matches!(self.tape, Tape::None) || path.contains("..") {
            return None;
        }
        let plain = path::join("/", path);
        let place = self.outside(&plain);
        if stall::lies_in_a_served_mount(&place) {
            return None;
        }
        let flags = if follow_last { OFlag::O_PATH } else { OFlag::O_PATH | OFlag::O_NOFOLLOW };
        let how = OpenHow::new().flags(flags | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
        matches!(openat2(AT_FDCWD, &place, how), Ok(_) | Err(Errno::ENOENT)).then_some(plain)
    }
}

/// Refuses FIFOs and devices, which could hang a read or act on being opened.
pub(super) fn open_plain_file(path: &std::path::Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other(NOT_PLAIN));
    }
    File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)
}

pub(super) fn read_limited(file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let fits = file.metadata()?.len() <= MAX_FILE_BYTES
        && file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_FILE_BYTES;
    if fits { Ok(bytes) } else { Err(io::Error::other(format!("larger than {} megabytes", MAX_FILE_BYTES >> 20))) }
}

fn found<T>(path: &str, result: io::Result<T>) -> Known<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if is_absence(&error) => Ok(None),
        Err(error) => Err(format!("cannot read {path}: {}", cause(&error))),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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
        assert!(tree.host().text("/loop").unwrap_err().contains("too many levels"));
    }

    #[test]
    fn a_fifo_is_refused_and_not_waited_for() {
        let tree = Fixture::empty();
        nix::unistd::mkfifo(&tree.host().outside("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        assert_eq!(tree.host().text("/fifo"), Err("cannot read /fifo: not a plain file".to_owned()));
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]
        #[test]
        fn any_bytes_survive_an_edit(bytes in any::<Vec<u8>>()) {
            let content = Content::from_bytes(bytes.clone());
            let edited = content.with_text(format!("{}\n", content.text));
            prop_assert_eq!(edited.to_bytes(), [bytes, b"\n".to_vec()].concat());
        }
    }
}
