//! Files from a URL or a local folder, streamed and summed on the way.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};

use sha2::{Digest, Sha256};

use super::http::{Fault, Get};
use crate::host::archive::unpacked;
use crate::host::exec::program;
use crate::host::{Guard, Program, STATE, cause, clock, failed, trace};
use crate::values::{Error, Known, digest, path, text};

const MAX_DOWNLOAD_BYTES: u64 = 16 << 30;
const MAX_DOCUMENT_BYTES: usize = 8 << 20;

pub(in crate::host) fn copy_hashing(from: &mut dyn Read, into: &mut dyn Write) -> io::Result<String> {
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 1 << 18]);
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(digest::hex(&hash.finalize())),
            length => {
                hash.update(&buffer[..length]);
                into.write_all(&buffer[..length])?;
            }
        }
    }
}

/// Fills a file, and gives its sum. `source.url` may be an absolute path.
pub(super) fn fetch(source: &Get, into: &mut File) -> Known<String> {
    let url = &source.url;
    // Each error comes with whether another try could help.
    let attempt = || {
        let permanent = |why| (why, false);
        into.set_len(0).and_then(|()| into.rewind()).map_err(|error| permanent(cause(&error)))?;
        let from: Box<dyn Read> = match url.starts_with('/') {
            true => Box::new(trace::io("read", url, || File::open(url)).map_err(|error| permanent(cause(&error)))?),
            false => match source.open().map_err(permanent)? {
                Ok(reply) if reply.status() == 200 => Box::new(reply.into_body().into_reader()),
                Ok(reply) => return Err(permanent(Error::failed(format!("the server answers {}", reply.status())))),
                Err(fault) => {
                    // `Get` has already retried a dropped connection.
                    let is_transient = !matches!(fault, Fault::Dns | Fault::Certificate(_) | Fault::Dropped);
                    return Err((fault.into(), is_transient));
                }
            },
        };
        let copied = copy_hashing(&mut from.take(MAX_DOWNLOAD_BYTES), into);
        copied.map_err(|error| (cause(&error), error.kind() != io::ErrorKind::StorageFull))
    };
    let sum = clock::thrice(attempt, |(_, is_transient)| *is_transient)
        .map_err(|(why, _)| why.context(format!("cannot fetch {}", text::redact(url))))?;
    into.rewind().map_err(|error| cause(&error))?;
    Ok(sum)
}

/// A small text, such as a list of checksums or an installer.
pub fn document(location: &str) -> Known<String> {
    let mut file = tempfile::tempfile().map_err(|error| cause(&error))?;
    fetch(&Get::public(location), &mut file)?;
    let mut text = String::new();
    let (shown, limit) = (text::redact(location), MAX_DOCUMENT_BYTES >> 20);
    match file.take(MAX_DOCUMENT_BYTES as u64 + 1).read_to_string(&mut text) {
        Ok(..=MAX_DOCUMENT_BYTES) => Ok(text),
        _ => Err(Error::failed(format!("{shown} is not a text of at most {limit} MiB"))),
    }
}

/// Fills a file from `source`, unless its sum differs from the one that `sums` lists for it.
pub(super) fn fetch_verified(source: &str, sums: Option<&str>, into: &mut File) -> Known<String> {
    let name = path::name(source);
    let listed = |sums: &str| {
        digest::listed(&document(sums)?, name)
            .ok_or(Error::failed(format!("{} has no checksum for {name}", text::redact(sums))))
    };
    let expected = sums.map(listed).transpose()?;
    let actual = fetch(&Get::public(source), into)?;
    if let Some(expected) = expected.filter(|expected| *expected != actual) {
        return Err(Error::failed(format!("the checksum of {name} is {actual}, and should be {expected}")));
    }
    Ok(actual)
}

pub struct Download {
    source: String,
    thread: std::thread::JoinHandle<Known<File>>,
}

impl Guard<'_> {
    /// Starts a download into a file with no name, so nothing is left if nobody takes it.
    pub fn start_download(&self, source: &str, sums: Option<&str>) -> Known<Download> {
        self.require_this_machine()?;
        let mut file = tempfile::tempfile_in(STATE).map_err(failed("write in", STATE))?;
        let (own, sums) = (source.to_owned(), sums.map(str::to_owned));
        let fetch = move || fetch_verified(&own, sums.as_deref(), &mut file).map(|_| file);
        let thread = std::thread::Builder::new().spawn(fetch).map_err(|error| cause(&error))?;
        Ok(Download { source: source.to_owned(), thread })
    }

    /// Installs a download at `files[0]`, or with `unpack` the members of that tar archive that have the names of `files`.
    pub fn install(
        &self,
        Download { source, thread }: Download,
        unpack: bool,
        files: &[String],
        mode: u32,
    ) -> Known<()> {
        let mut download = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let place = |file: &String, content: &mut dyn Read| self.fill(file, content, mode);
        if !unpack {
            return files.iter().take(1).try_for_each(|file| place(file, &mut download).map_err(failed("write", file)));
        }
        let extract = |archive: Box<dyn Read>| {
            let mut found = 0;
            for member in tar::Archive::new(archive).entries()? {
                let mut member = member?;
                let name = member.path()?.to_string_lossy().into_owned();
                let wanted = files.iter().find(|file| path::name(file) == path::name(&name));
                if let Some(file) = wanted.filter(|_| member.header().entry_type().is_file()) {
                    place(file, &mut member)?;
                    found += 1;
                }
            }
            if found > 0 { Ok(()) } else { Err(io::Error::other("it holds none of the expected files")) }
        };
        unpacked(BufReader::new(download)).and_then(extract).map_err(failed("unpack", path::name(&source)))
    }

    /// Runs a program with an archive, unpacked, as its input.
    pub fn feed(&self, program: &Program, archive: &str) -> Known<()> {
        self.require_this_machine()?;
        let file = File::open(archive).map_err(failed("read", archive))?;
        let (reader, mut writer) = io::pipe().map_err(failed("read", archive))?;
        let command = program.command()?.stdin_file(reader);
        let feeder =
            std::thread::spawn(move || io::copy(&mut unpacked(BufReader::with_capacity(1 << 18, file))?, &mut writer));
        let deadline = Some(std::time::Duration::from_mins(30));
        let output = program::traced(&program.outline(), || program::run(&command, "the importer", deadline, None));
        // The feeder ends once nobody holds the pipe's other end.
        drop(command);
        match feeder.join() {
            Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(failed("read", archive)(error)),
            _ => program.stdout(output?).map(drop),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    #[test]
    fn a_wrong_checksum_is_refused() {
        let folder = Fixture::empty()
            .file("/k3s", "binary")
            .file("/good", &format!("{}  k3s\n", digest::sha256("binary")))
            .file("/bad", &digest::sha256("other"));
        let at = |name: &str| folder.host().locate(name, true).unwrap().display().to_string();
        let fetch = |sums| fetch_verified(&at("/k3s"), Some(&at(sums)), &mut tempfile::tempfile().unwrap());
        assert_eq!(fetch("/good"), Ok(digest::sha256("binary")));
        assert!(fetch("/bad").unwrap_err().to_string().starts_with("the checksum of k3s is"));
        assert!(fetch("/k3s").unwrap_err().to_string().contains("has no checksum for k3s"));
    }
}
