//! Logs, a line at a time, however large they are.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;

use super::program::in_its_own_group;
use crate::host::fs::files::open_plain_file;
use crate::host::{Host, Program, failed, trace};
use crate::values::{Error, Known};

/// The rest of a longer line is passed over.
const MAX_LINE_BYTES: u64 = 64 << 10;

pub struct Lines {
    name: String,
    /// The name for `-vv`, where it differs.
    outline: Option<String>,
    bytes: Box<dyn Read + Send>,
    program: Option<Arc<duct::ReaderHandle>>,
}

/// Ends the program that a [`Lines`] reads from, when it is dropped.
pub struct KillOnDrop(Option<Arc<duct::ReaderHandle>>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(|program| drop(program.kill()));
    }
}

struct Shared(Arc<duct::ReaderHandle>);

impl Read for Shared {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl Lines {
    /// A file of the operator's, or for `-` standard input.
    pub fn of_the_operator(path: &str) -> Known<Self> {
        let bytes: Box<dyn Read + Send> = match path {
            "-" => Box::new(io::stdin()),
            _ => Box::new(File::open(path).map_err(failed("read", path))?),
        };
        Ok(Self { name: path.to_owned(), outline: None, bytes, program: None })
    }

    pub fn kill_on_drop(&self) -> KillOnDrop {
        KillOnDrop(self.program.clone())
    }

    /// Gives each line to `take`, until that returns false. gzip input is unpacked.
    pub fn each(self, mut take: impl FnMut(&str) -> bool) -> Known<()> {
        let read = || {
            let mut bytes = BufReader::with_capacity(1 << 16, self.bytes);
            let mut lines: Box<dyn BufRead> = match bytes.fill_buf()? {
                [0x1f, 0x8b, ..] => Box::new(BufReader::with_capacity(1 << 16, MultiGzDecoder::new(bytes))),
                _ => Box::new(bytes),
            };
            let mut line = Vec::new();
            while (&mut lines).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
                if line.last() != Some(&b'\n') {
                    lines.skip_until(b'\n')?;
                }
                // In a log that Windows has saved as UTF-16, every other byte is zero.
                if memchr::memchr(0, &line).is_some() {
                    line.retain(|byte| *byte != 0 && *byte < 0xfe);
                }
                let text = str::from_utf8(&line).map_or_else(|_| String::from_utf8_lossy(&line), Into::into);
                if !take(text.strip_prefix('\u{feff}').unwrap_or(&text).trim_end()) {
                    break;
                }
                line.clear();
            }
            Ok(())
        };
        let (verb, shown) = self.outline.as_ref().map_or(("read", &self.name), |outline| ("run", outline));
        trace::io(verb, shown, read).map_err(failed("read", &self.name))
    }
}

impl Host {
    /// `None` where there is no such file.
    pub fn lines_in(&self, path: &str) -> Known<Option<Lines>> {
        if self.is_snapshot() || self.stat(path)?.is_none() {
            return Ok(None);
        }
        let file = self.locate(path, true).and_then(|place| open_plain_file(&place)).map_err(failed("read", path))?;
        Ok(Some(Lines { name: path.to_owned(), outline: None, bytes: Box::new(file), program: None }))
    }

    /// Streams a program's output. It has no deadline: end it with [`Lines::kill_on_drop`].
    pub fn lines_from(&self, program: &Program) -> Known<Lines> {
        self.live.then_some(()).ok_or(Error::absent("this needs a running host, and --root runs nothing"))?;
        let name = format!("what `{program}` prints");
        let command = in_its_own_group(&program.command()?.stderr_null());
        let reader = Arc::new(command.reader().map_err(failed("read", &name))?);
        let bytes = Box::new(Shared(Arc::clone(&reader)));
        Ok(Lines { name, outline: Some(program.outline()), bytes, program: Some(reader) })
    }
}
