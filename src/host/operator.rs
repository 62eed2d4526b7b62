//! Files and commands that the operator names in flags or settings. They lie outside any `--root`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use super::exec::program;
use super::fs::files;
use super::fs::replace::{overwrite, replace_file};
use super::{cause, download, failed, terminal, trace};
use crate::values::{Error, Known, Secret};

pub use super::base::{is_root, variable};

/// A file that the operator named. It may be a pipe, such as /dev/stdin.
pub fn file(path: &str) -> Known<Vec<u8>> {
    trace::io("read", path, || File::open(path).and_then(files::read_limited)).map_err(failed("read", path))
}

/// Cuts a file of any length before each line that `begins` a part, and gives each part with its line number.
pub fn parts(path: &str, begins: impl Fn(&[u8]) -> bool, mut take: impl FnMut(usize, &[u8])) -> Known<()> {
    let mut read = || {
        let (mut reader, mut part, mut first) = (BufReader::new(File::open(path)?), Vec::new(), 1);
        for number in 1.. {
            let start = part.len();
            if (&mut reader).take(files::MAX_FILE_BYTES).read_until(b'\n', &mut part)? == 0 {
                break;
            }
            if begins(&part[start..]) && start > 0 {
                take(std::mem::replace(&mut first, number), part.drain(..start).as_slice());
            }
            if part.len() as u64 >= files::MAX_FILE_BYTES {
                let megabytes = files::MAX_FILE_BYTES >> 20;
                return Err(std::io::Error::other(format!(
                    "what begins at line {first} is over {megabytes} megabytes"
                )));
            }
        }
        take(first, &part);
        Ok(())
    };
    trace::io("read", path, &mut read).map_err(failed("read", path))
}

/// A file itself, or else those of a folder whose names end so, in order. `-` is standard input.
pub fn files_at(path: &str, ending: &str) -> Known<Vec<String>> {
    if !Path::new(path).is_dir() {
        return Ok(vec![if path == "-" { "/dev/stdin" } else { path }.to_owned()]);
    }
    let list = || std::fs::read_dir(path)?.map(|entry| Ok(entry?.path().to_string_lossy().into_owned())).collect();
    let mut files: Vec<String> = trace::io("list", path, list).map_err(failed("list", path))?;
    files.retain(|file| file.ends_with(ending));
    files.sort();
    if files.is_empty() { Err(Error::absent(format!("{path} has no {ending} files"))) } else { Ok(files) }
}

/// The folders directly in `path`. There are none if it cannot be listed.
pub fn folders_in(path: &str) -> Vec<String> {
    let entries = files_at(path, "").unwrap_or_default().into_iter();
    entries.filter(|entry| Path::new(entry).is_dir()).collect()
}

/// What the operator's command prints. It gets the caller's environment, and its standard error is ours.
pub fn secret_from(program: &str, args: &[String]) -> Known<Secret> {
    let stderr = std::io::stderr().as_fd().try_clone_to_owned().map_err(|error| cause(&error))?;
    let command = duct::cmd(program, args).stderr_file(stderr);
    let output = program::traced(program, || program::run(&command, program, Some(Duration::from_secs(60)), None))?;
    (output.code == Some(0)).then(|| Secret::new(output.stdout)).ok_or(Error::failed(format!("{program} failed")))
}

/// The sum of a file that may be too large to hold.
pub fn sha256(path: &str) -> Known<String> {
    let sum = trace::io("read", path, || download::copy_hashing(&mut File::open(path)?, &mut std::io::sink()));
    sum.map_err(failed("read", path))
}

/// Writes a file that the operator named, so that a reader sees all of the old one or all of the new.
pub fn write(path: &str, mut bytes: &[u8], mode: Option<u32>) -> Known<()> {
    if path == "/dev/stdout" {
        return terminal::print_whole(bytes);
    }
    let place = std::fs::canonicalize(path).or_else(|_| std::path::absolute(path));
    let write = |place: std::path::PathBuf| match std::fs::metadata(&place) {
        Ok(found) if !found.is_file() => std::fs::write(path, bytes),
        // A rename would leave the other name with the old text.
        Ok(found) if found.nlink() > 1 => overwrite(&place, bytes, |own| own & mode.unwrap_or(u32::MAX)),
        _ => replace_file(&place, &mut bytes, mode, None),
    };
    place.and_then(write).map_err(failed("write", path))
}

/// Whether a program is on the operator's own PATH.
pub fn has_program(name: &str) -> bool {
    which::which(name).is_ok()
}

pub fn exists(path: &str) -> bool {
    Path::new(path).exists()
}

/// What an earlier `write` has left there, if it is a plain file.
pub fn earlier_output(path: &str) -> Option<String> {
    String::from_utf8(files::open_plain_file(Path::new(path)).and_then(files::read_limited).ok()?).ok()
}

pub fn absolute(path: &str) -> String {
    std::path::absolute(path).map_or(path.to_owned(), |path| path.to_string_lossy().into_owned())
}
