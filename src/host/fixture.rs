//! A made-up host for tests: a temporary tree, and recorded answers to queries.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use serde_json::Value;

use super::{Answers, Host, Output, Program, Query, recording_key};

pub struct Fixture {
    host: Host,
    _folder: tempfile::TempDir,
}

pub struct Texts {
    files: BTreeMap<PathBuf, String>,
    answers: Answers,
}

impl Fixture {
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { host: Host::rooted(folder.path()).unwrap(), _folder: folder }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The host as a snapshot has it, which is taken while `look` runs.
    pub fn snapshot(&self, look: impl FnOnce(&Host)) -> Host {
        Host::replaying(self.recording(look))
    }

    /// The same, as if it had been taken of a running host.
    pub fn running(&self, look: impl FnOnce(&Host)) -> Host {
        let mut recording = self.recording(look);
        recording.was_live = true;
        Host::replaying(recording)
    }

    fn recording(&self, look: impl FnOnce(&Host)) -> super::Recording {
        let host = Host { replayed: self.host.replayed.clone(), ..Host::rooted(&self.host.root).unwrap() }.recording();
        look(&host);
        let packed = host.packed(&[]).unwrap();
        super::snapshot::read(Ok(flate2::read::GzDecoder::new(&packed[..]))).unwrap()
    }

    pub fn text(&self, path: &str) -> String {
        self.host.text(path).unwrap().unwrap_or_else(|| panic!("{path} does not exist"))
    }

    pub fn file(self, path: &str, text: &str) -> Self {
        fs::write(self.place(path), text).unwrap();
        self
    }

    pub fn append(self, path: &str, text: &str) -> Self {
        self.append_bytes(path, text.as_bytes())
    }

    pub fn append_bytes(self, path: &str, bytes: &[u8]) -> Self {
        let old = self.host.read(path).unwrap().unwrap_or_default();
        fs::write(self.place(path), [&old, bytes].concat()).unwrap();
        self
    }

    pub fn replace(self, path: &str, old: &str, new: &str) -> Self {
        let text = self.text(path);
        assert!(text.contains(old), "{path} does not contain {old}");
        self.file(path, &text.replace(old, new))
    }

    /// Drops every line that contains `part`.
    pub fn drop_lines(self, path: &str, part: &str) -> Self {
        let text: String = self.text(path).split_inclusive('\n').filter(|line| !line.contains(part)).collect();
        self.file(path, &text)
    }

    pub fn program(self, path: &str) -> Self {
        let fixture = self.file(path, "");
        fs::set_permissions(fixture.place(path), fs::Permissions::from_mode(0o755)).unwrap();
        fixture
    }

    pub fn folder(self, path: &str) -> Self {
        fs::create_dir_all(self.place(path)).unwrap();
        self
    }

    pub fn link(self, path: &str, target: &str) -> Self {
        fs::remove_file(self.place(path)).ok();
        symlink(target, self.place(path)).unwrap();
        self
    }

    pub fn remove(self, path: &str) -> Self {
        fs::remove_file(self.place(path)).or_else(|_| fs::remove_dir_all(self.place(path))).unwrap();
        self
    }

    /// Makes a file seem to have been written some time ago.
    pub fn aged(self, path: &str, seconds: u64) -> Self {
        let then = std::time::SystemTime::now() - std::time::Duration::from_secs(seconds);
        fs::File::open(self.place(path)).unwrap().set_modified(then).unwrap();
        self
    }

    pub fn answer<Q: Query>(mut self, query: &Q, answer: Q::Answer) -> Self {
        self.host.replayed.insert(&recording_key(query), Ok(serde_json::json!(answer)));
        self
    }

    /// Records what a command line prints.
    pub fn prints(self, command: &str, stdout: &str) -> Self {
        self.ends(command, Output { code: Some(0), stdout: stdout.to_owned(), ..Output::default() })
    }

    pub fn fails(self, command: &str, stderr: &str) -> Self {
        self.ends(command, Output { code: Some(1), stderr: stderr.to_owned(), ..Output::default() })
    }

    fn ends(self, command: &str, output: Output) -> Self {
        let mut words = command.split(' ');
        self.answer(&Program::new(words.next().unwrap(), words), output)
    }

    /// A copy of each tree in a folder.
    pub fn copies_of(folder: &str) -> Vec<Self> {
        let copy = |tree: PathBuf| {
            let fixture = Self::empty();
            duct::cmd!("cp", "--archive", "--no-target-directory", tree, &fixture.host.root).run().unwrap();
            fixture
        };
        let trees = glob::glob(&format!("{folder}/*/")).unwrap();
        trees.map(|tree| copy(tree.unwrap())).collect()
    }

    /// The text of each file and of each recorded answer.
    pub fn texts(&self) -> Texts {
        let (mut files, mut pending) = (BTreeMap::new(), vec![self.host.root.clone()]);
        while let Some(path) = pending.pop() {
            let metadata = path.symlink_metadata().unwrap();
            if metadata.is_dir() {
                pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else if metadata.is_file() {
                files.extend(fs::read_to_string(&path).ok().map(|text| (path, text)));
            }
        }
        Texts { files, answers: self.host.replayed.clone() }
    }

    /// Runs `work` while one file is unreadable, in a thread without capabilities so that root is denied too.
    pub fn denying<T: Send>(&self, texts: &Texts, at: usize, work: impl FnOnce() -> T + Send) -> (String, T) {
        use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
        let file = texts.files.keys().nth(at % texts.files.len()).unwrap();
        let before = fs::metadata(file).unwrap().permissions();
        fs::set_permissions(file, fs::Permissions::from_mode(before.mode() & 0o111)).unwrap();
        let unprivileged = || {
            let none = CapabilitySet::empty();
            set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none }).unwrap();
            work()
        };
        let result = std::thread::scope(|scope| scope.spawn(unprivileged).join().unwrap());
        fs::set_permissions(file, before).unwrap();
        (file.display().to_string(), result)
    }

    pub fn rewrite(&mut self, texts: &Texts, mut change: impl FnMut(&str) -> String) {
        texts.files.iter().for_each(|(path, text)| fs::write(path, change(text)).unwrap());
        self.host.replayed = texts.answers.clone();
        for answer in self.host.replayed.0.values_mut().flatten() {
            for place in ["/stdout", "/Ok/body"] {
                if let Some(Value::String(text)) = answer.pointer_mut(place) {
                    *text = change(text);
                }
            }
        }
    }

    fn place(&self, path: &str) -> PathBuf {
        let place = self.host.locate(path, false).unwrap();
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        place
    }
}
