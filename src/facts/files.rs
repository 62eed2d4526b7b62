//! Plain questions about files, which the other subjects build on.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Facts;
use crate::excerpt::Shape;
use crate::host::{Node, Space, SpaceAt};
use crate::values::{Error, ErrorKind, Evidence, Known, path};

pub use crate::formats::cited_lines::Line;

/// Where systemd and kmod look for settings, strongest first. /run is left out, since a reboot empties it.
const LASTING_PREFIXES: [&str; 4] = ["/etc", "/usr/local/lib", "/usr/lib", "/lib"];

impl Facts<'_> {
    pub fn exists(&self, path: &str) -> bool {
        matches!(self.host.stat(path), Ok(Some(_)))
    }

    /// Whether anything lies at a path, a dead link too. What cannot be seen is an error.
    pub fn has(&self, path: &str) -> Known<bool> {
        self.host.has(path)
    }

    pub fn is_folder(&self, path: &str) -> Known<bool> {
        Ok(self.host.stat(path)?.is_some_and(|stat| stat.is_dir))
    }

    pub fn node(&self, path: &str) -> Known<Node> {
        self.host.node(path)
    }

    /// The last part of a symlink's target, such as the driver that a device is bound to.
    pub fn link_name(&self, link: &str) -> Option<String> {
        let Ok(Node::Link(target)) = self.node(link) else { return None };
        Some(path::name(&target).to_owned())
    }

    pub fn canonical(&self, path: &str) -> Known<String> {
        self.host.canonical(path)
    }

    pub fn modified(&self, path: &str) -> Option<Timestamp> {
        Some(self.host.stat(path).ok()??.modified)
    }

    pub fn space(&self, folder: &str) -> Known<Space> {
        // Resolving the path first gives an error for a hung mount.
        self.canonical(folder)?;
        self.host.ask(&SpaceAt { folder: folder.to_owned() })
    }

    pub fn pem_file(&self, path: &str) -> Known<Option<String>> {
        self.host.expect(path, Shape::Certificates).text(path)
    }

    /// What a file of one value holds, as under /sys.
    pub fn value(&self, path: &str) -> Option<String> {
        Some(self.host.text(path).ok()??.trim_matches(|c: char| c.is_whitespace() || c == '\0').to_owned())
    }

    /// Whether the host is running, as against an image or a mounted disk.
    pub fn is_booted(&self) -> bool {
        self.remember("booted", || self.host.list("/proc").is_ok_and(|names| !names.is_empty()))
    }

    /// Fails in an image.
    pub fn require_a_kernel(&self) -> Known<()> {
        self.remember("has a kernel", || self.kernel_file("/proc/cmdline").map(drop))
    }

    /// A file under /proc or /sys that every running host has.
    pub fn kernel_file(&self, path: &str) -> Known<String> {
        let missing =
            || if self.is_booted() { format!("{path} does not exist") } else { "the host is not running".into() };
        self.host.text(path)?.ok_or_else(|| Error::absent(missing()))
    }

    /// The lines that are neither blank nor comments; none where there is no such file.
    pub fn lines(&self, path: &str) -> Known<Vec<Line>> {
        Ok(Line::all_in(path, &self.host.text(path)?.unwrap_or_default()))
    }

    /// The lines of several files, one file after another.
    pub(super) fn lines_of(&self, files: &[String]) -> Known<Vec<Line>> {
        Ok(files.iter().map(|file| self.lines(file)).collect::<Known<Vec<_>>>()?.concat())
    }

    /// The `.conf` files of a folder such as `sysctl.d`, in the order in which the next boot reads them.
    pub(super) fn drop_ins(&self, folder: &str) -> Known<Vec<String>> {
        self.lasting_files(folder, ".conf")
    }

    pub(super) fn lasting_files(&self, folder: &str, suffix: &str) -> Known<Vec<String>> {
        self.merged_files(LASTING_PREFIXES.map(|prefix| format!("{prefix}/{folder}")), suffix)
    }

    pub fn merged_conf_files(&self, folders: impl IntoIterator<Item = String>) -> Known<Vec<String>> {
        self.merged_files(folders, ".conf")
    }

    /// A config file that stops its program if it is a folder or a device, which is then reported as malformed.
    pub fn config_file(&self, file: &str) -> Known<Option<String>> {
        self.host.text(file).map_err(|why| match why.is(ErrorKind::Malformed) {
            true => Error::malformed(file, None, "it is not a file that can be read"),
            false => why,
        })
    }

    /// In name order. Of two with one name, that in the earlier folder hides the other.
    pub(super) fn merged_files(&self, folders: impl IntoIterator<Item = String>, suffix: &str) -> Known<Vec<String>> {
        let mut files = BTreeMap::new();
        for folder in folders {
            for name in self.host.list(&folder)? {
                let file = path::join(&folder, &name);
                let is_folder = || matches!(self.host.stat(&file), Ok(Some(stat)) if stat.is_dir);
                if name.ends_with(suffix) && !name.starts_with('.') && !files.contains_key(&name) && !is_folder() {
                    files.entry(name).or_insert(file);
                }
            }
        }
        Ok(files.into_values().collect())
    }

    /// The last line that passes a test, in the files that match some patterns. `//` starts a comment too.
    pub fn last_line(&self, patterns: &[&str], test: impl Fn(&str) -> bool) -> Known<Option<Evidence>> {
        let lines = self.lines_of(&self.glob_all(patterns)?)?;
        Ok(lines.into_iter().rfind(|line| !line.text.starts_with("//") && test(&line.text)).map(|line| line.evidence))
    }

    /// The paths that match each pattern in turn.
    pub fn glob_all(&self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Known<Vec<String>> {
        Ok(patterns.into_iter().map(|pattern| self.glob(pattern.as_ref())).collect::<Known<Vec<_>>>()?.concat())
    }

    /// The paths that match a pattern, sorted.
    pub fn glob(&self, pattern: &str) -> Known<Vec<String>> {
        let is_a_pattern = |part: &str| part.contains(['*', '?', '[']);
        let mut found = vec![String::new()];
        for part in pattern.split('/').filter(|part| !part.is_empty()) {
            let mut deeper = Vec::new();
            for folder in &found {
                let names = if is_a_pattern(part) { self.host.list(folder)? } else { vec![part.to_owned()] };
                let matching = names.iter().filter(|name| path::matches(part, name));
                deeper.extend(matching.map(|name| format!("{folder}/{name}")));
            }
            found = deeper;
        }
        // A name that came from a listing is known to exist.
        found.retain(|path| is_a_pattern(path::name(pattern)) || self.host.has(path) != Ok(false));
        Ok(found)
    }

    pub fn names_in(&self, folder: &str) -> Known<Vec<String>> {
        self.host.list(folder)
    }
}
