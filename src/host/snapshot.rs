//! A recording as an archive, without its secrets.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::archive::unpacked;
use super::recording::{Recording, Tape, locked};
use super::{Content, Host, cause, clock};
use crate::values::{Known, Secret, digest, masking};

const FORMAT: u32 = 1;
const INDEX: &str = "snapshot.json";
const FILES: &str = "files";
const MAX_UNPACKED_BYTES: u64 = 64 << 20;
const MAX_BINARY_BYTES: usize = 2 << 20;
/// How files start that hold no text of the operator's, and that masking would spoil.
const BINARY: &[&[u8]] = &[b"\x1f\x8b", b"\x7fELF", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"glibc-ld.so", b"ld.so-"];

impl Host {
    /// From here on it keeps all that it reads. A snapshot has that already.
    pub fn recording(self) -> Self {
        let recording = Recording { format: FORMAT, taken: clock::now(), was_live: self.live, ..Recording::default() };
        if self.is_snapshot() { self } else { Self { tape: Tape::Records(recording.into()), ..self } }
    }

    pub fn is_snapshot(&self) -> bool {
        matches!(self.tape, Tape::Plays(_))
    }

    /// The files that have been read whole.
    pub fn files_read(&self) -> Vec<String> {
        let whole = |recording: &Recording| {
            recording.reads.iter().filter(|(_, read)| **read == Ok(Some(true))).map(|(path, _)| path.clone()).collect()
        };
        match &self.tape {
            Tape::None => Vec::new(),
            Tape::Records(recording) => whole(&locked(recording)),
            Tape::Plays(recording) => whole(recording),
        }
    }

    /// What has been recorded, as a .tar.gz. `known` are taken out wherever they stand.
    pub fn packed(&self, known: &[Secret]) -> Known<Vec<u8>> {
        let Tape::Records(recording) = &self.tape else { return Err("this is a snapshot already".to_owned()) };
        let mut recording = locked(recording);
        // A short one would spoil ordinary words.
        let known = known.iter().map(Secret::expose).filter(|secret| secret.len() >= 8);
        let scrub = |text: String| known.clone().fold(text, |text, secret| text.replace(secret, masking::MASK));
        for answer in recording.answers.values_mut() {
            match answer {
                Ok(value) => masking::json(value),
                Err(why) => *why = masking::text(why, false),
            }
        }
        let index = serde_json::to_string(&*recording).map_err(|error| error.to_string())?;
        let files = recording
            .files
            .iter()
            .filter_map(|(path, bytes)| Some((format!("{FILES}{path}"), masked(path, bytes, scrub)?)));
        let pack = || {
            let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
            for (name, bytes) in [(INDEX.to_owned(), scrub(index).into_bytes())].into_iter().chain(files) {
                let mut header = tar::Header::new_gnu();
                header.set_size(bytes.len() as u64);
                header.set_mode(0o644);
                header.set_mtime(recording.taken.as_second().unsigned_abs());
                archive.append_data(&mut header, name, &bytes[..])?;
            }
            archive.into_inner()?.finish()
        };
        pack().map_err(|error| cause(&error))
    }
}

fn masked(path: &str, bytes: &[u8], scrub: impl Fn(String) -> String) -> Option<Vec<u8>> {
    if BINARY.iter().any(|start| bytes.starts_with(start)) {
        return (bytes.len() <= MAX_BINARY_BYTES).then(|| bytes.to_vec());
    }
    let content = Content::from_bytes(bytes.to_vec());
    let text = match content.text.trim() {
        // Equal ids stay equal.
        id if path.ends_with("/machine-id") && id.len() == 32 && id.contains(|c| c != '0') => {
            format!("{:.32}\n", digest::sha256(id))
        }
        _ => scrub(masking::text(&content.text, path.ends_with("/fstab") || path.ends_with("/mountinfo"))),
    };
    Some(content.with_text(text).to_bytes())
}

/// Nothing of it is written to disk.
pub(super) fn open(path: &Path) -> Known<Recording> {
    let read = || {
        let mut archive = tar::Archive::new(unpacked(BufReader::new(File::open(path)?))?.take(MAX_UNPACKED_BYTES));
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
    let (index, files) = read().map_err(|error| format!("{neither}: {}", cause(&error)))?;
    let index: Value = serde_json::from_slice(&index.ok_or(neither)?).map_err(|error| format!("{INDEX}: {error}"))?;
    if index["format"] != FORMAT {
        return Err(format!(
            "it has format {}, and this release reads only {FORMAT}: use a newer nodeready",
            index["format"]
        ));
    }
    Ok(Recording { files, ..serde_json::from_value(index).map_err(|error| format!("{INDEX}: {error}"))? })
}
