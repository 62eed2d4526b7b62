//! A recording as an archive, with an excerpt in the place of each file.

pub mod recording;
pub mod shapes;

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use self::recording::{Entry, Kind, Recorder, Recording};
use crate::excerpt;
use crate::host::{Host, cause, clock, locked};
use crate::values::bytes::{from_text, into_text};
use crate::values::{Error, Known, Secret, masking, path, url};

const FORMAT: u32 = 1;
const INDEX: &str = "snapshot.json";
const FILES: &str = "files";
const MAX_UNPACKED_BYTES: u64 = 64 << 20;
pub(super) const MAX_WRITTEN_BYTES: usize = 32 << 20;

impl Host {
    /// Starts to record every read. A snapshot is returned as it is.
    pub fn recording(self) -> Self {
        let recording = Recording { format: FORMAT, taken: clock::now(), was_live: self.live, ..Recording::default() };
        if self.is_snapshot() { self } else { Self { recorder: Recorder::Records(recording.into()), ..self } }
    }

    pub fn is_snapshot(&self) -> bool {
        matches!(self.recorder, Recorder::Plays(_))
    }

    /// The files that have been read whole.
    pub fn files_read(&self) -> Vec<String> {
        let whole = |recording: &Recording| {
            recording.reads.iter().filter(|(_, read)| **read == Ok(Some(true))).map(|(path, _)| path.clone()).collect()
        };
        match &self.recorder {
            Recorder::None => Vec::new(),
            Recorder::Records(recording) => whole(&locked(recording)),
            Recorder::Plays(recording) => whole(recording),
        }
    }

    /// The recording as a .tar.gz. The `known` secrets are masked wherever they occur.
    pub fn packed(&self, known: &[Secret]) -> Known<Vec<u8>> {
        let Recorder::Records(recording) = &self.recorder else {
            return Err(Error::failed("this is a snapshot already"));
        };
        let mut recording = locked(recording);
        // Masking a short secret would also hit ordinary words.
        let known = known.iter().map(Secret::expose).filter(|secret| secret.len() >= 8);
        let scrub = |text: String| known.clone().fold(text, |text, secret| text.replace(secret, masking::MASK));
        for answer in recording.answers.0.values_mut() {
            match answer {
                Ok(value) => masking::json(value),
                Err(why) => *why = why.clone().reworded(masking::text),
            }
        }
        for (_, seen) in recording.entries.iter_mut().filter(|(path, _)| path::matches("/proc/*/fd/*", path)) {
            // Checks look only for a process's sockets, and its other open files may be private.
            if let Ok(Some(Entry { kind: Kind::Link(target), .. })) = seen
                && !target.starts_with("socket:")
            {
                masking::MASK.clone_into(target);
            }
        }
        let index = serde_json::to_string(&*recording).map_err(Error::failed)?;
        let shapes = locked(&self.shapes);
        let files = recording.files.iter().filter_map(|(path, bytes)| {
            let shape = *shapes.read.get(path)?;
            let text = || from_text(&scrub(excerpt::text(shape, &into_text(bytes.clone()), &shapes.sought)));
            Some((format!("{FILES}{path}"), excerpt::binary(shape, bytes).unwrap_or_else(text)))
        });
        let pack = || {
            let mut archive = tar::Builder::new(Vec::new());
            for (name, bytes) in [(INDEX.to_owned(), scrub(index).into_bytes())].into_iter().chain(files) {
                let mut header = tar::Header::new_gnu();
                header.set_size(bytes.len() as u64);
                header.set_mode(0o644);
                header.set_mtime(recording.taken.as_second().unsigned_abs());
                archive.append_data(&mut header, name, &bytes[..])?;
            }
            archive.into_inner()
        };
        let plain = pack().map_err(|error| cause(&error))?;
        if plain.len() > MAX_WRITTEN_BYTES {
            let largest = recording.files.iter().max_by_key(|(_, bytes)| bytes.len()).map_or("", |(path, _)| path);
            let size = MAX_WRITTEN_BYTES >> 20;
            return Err(Error::failed(format!("it would unpack to over {size} MiB; the largest file is {largest}")));
        }
        read(Ok(&plain[..])).map_err(|why| why.context("the snapshot would be unreadable"))?;
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(&plain).and_then(|()| packed.finish()).map_err(|error| cause(&error))
    }
}

/// Unpacks a snapshot in memory.
pub(super) fn read(archive: io::Result<impl Read>) -> Known<Recording> {
    let read = || {
        let mut archive = tar::Archive::new(archive?.take(MAX_UNPACKED_BYTES));
        let (mut index, mut files) = (None, std::collections::BTreeMap::new());
        let members = archive.entries()?.try_for_each(|member| {
            let (mut member, mut bytes) = (member?, Vec::new());
            let name = member.path()?.to_string_lossy().trim_start_matches("./").to_owned();
            member.read_to_end(&mut bytes)?;
            match name.strip_prefix(FILES) {
                Some(path) => drop(files.insert(path.to_owned(), bytes)),
                None => index = index.take().or((name == INDEX).then_some(bytes)),
            }
            io::Result::Ok(())
        });
        if archive.into_inner().limit() == 0 {
            return Err(io::Error::other(format!("it unpacks to more than {} megabytes", MAX_UNPACKED_BYTES >> 20)));
        }
        members.map(|()| (index, files))
    };
    let neither = "neither a folder nor an archive of `nodeready snapshot`";
    let (index, files) = read().map_err(|error| Error::failed(format!("{neither}: {}", cause(&error))))?;
    let damaged = |error| Error::failed(format!("{INDEX}: {error}"));
    let index: Value = serde_json::from_slice(&index.ok_or(Error::absent(neither))?).map_err(damaged)?;
    if index["format"] != FORMAT {
        return Err(Error::failed(format!(
            "it has format {}, and this release reads only {FORMAT}: use a newer nodeready",
            index["format"]
        )));
    }
    let mut recording: Recording = serde_json::from_value(index).map_err(damaged)?;
    // Release 0.1.0 kept the paths of URLs in its keys.
    recording.answers.0 = recording.answers.0.into_iter().map(|(key, one)| (url::hide_paths(&key), one)).collect();
    Ok(Recording { files, ..recording })
}

#[test]
fn a_request_is_replayed_without_its_path_or_the_scope_that_repeats_it() {
    use crate::host::http::{Get, Reply};
    let request = Get::public("https://m.example/v2/SECRET/pause/manifests/1");
    let challenge = Some(r#"Bearer realm="https://m.example/SECRET",scope="repository:SECRET",a="SECRET""#.to_owned());
    let host = crate::host::fixture::Fixture::empty().answer(&request, Ok(Reply { challenge, ..Reply::default() }));
    let snapshot = host.snapshot(|host| drop(host.ask(&request)));
    assert!(!serde_json::json!(snapshot.replayed).to_string().contains("SECRET"));
    assert!(snapshot.ask(&request).unwrap().unwrap().challenge.unwrap().contains("scope="));
}

#[test]
fn a_pass_over_the_files_alone_replaces_no_answer_of_the_running_host() {
    let host = Host::detached().recording();
    assert_eq!(host.recorded("a", || Ok(1)), Ok(1));
    assert_eq!(host.recorded("a", || Ok(2)), Ok(2));
    let host = host.files_only();
    assert!(host.recorded::<u8>("a", || Err(Error::absent("nothing runs"))).is_err());
    assert_eq!(host.recorded("b", || Ok(3)), Ok(3));
    let Recorder::Records(recording) = &host.recorder else { panic!("it records") };
    let answers = locked(recording).answers.clone();
    assert_eq!([answers.get("a"), answers.get("b")], [Some(&Ok(2.into())), Some(&Ok(3.into()))]);
}
