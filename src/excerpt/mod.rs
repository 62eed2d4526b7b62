//! What may leave the host: of each file and answer, the keys and words that checks use.
//!
//! Every list here says what is kept. All else is dropped, or replaced by `hidden` where the syntax needs a word. An
//! excerpt has the line numbers of its file, and is malformed where its file is.

mod actions;
pub mod answers;
mod assignments;
mod commands;
pub mod diff;
mod documents;
pub mod firewall;
mod kernel;
mod lines;
mod shape;
#[cfg(test)]
mod tests;
mod toml_text;
mod words;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{Read, Write};

use crate::values::{masking, owner};

pub use commands::{K3S_SHORT_FLAGS, flag, log_line, variables_in_values};
pub use kernel::argument as kernel_argument;
pub use lines::{certificates, mount_option};
pub use shape::Shape;

/// Names that checks have looked for, and that no fixed list can have: the host's own, say.
pub type Sought = BTreeSet<String>;

const OUR_HEADER: &str = "# Written by nodeready.";
const GRUB_BLOCK: &str = "# GRUB Environment Block";
const ELF_HEADER_BYTES: usize = 20;
const MAX_UNPACKED_BYTES: u64 = 8 << 20;

/// The excerpt of a text.
pub fn text(shape: Shape, file: &str, sought: &Sought) -> String {
    // A file that a crash has emptied or zeroed holds no secret, and checks have to see the damage.
    if shape == Shape::Whole || file.chars().all(|c| c == '\0' || c.is_whitespace()) {
        return file.to_owned();
    }
    // It comes from the kernel, and holds nothing but numbers and the names of links.
    if shape == Shape::Routes {
        return format!("{}\n", shape.cut(file, sought).trim_end_matches('\n'));
    }
    let body = file.trim_start_matches('\u{feff}');
    let plain: Cow<str> = if body.contains('\r') { body.replace("\r\n", "\n").into() } else { body.into() };
    let kept = masking::text(&shape.cut(&plain, sought));
    let kept = match (header(&plain), kept.split_once('\n')) {
        (Some(header), Some(("", rest))) => format!("{header}\n{rest}"),
        _ => kept,
    };
    // An empty file would mask a unit.
    let kept = format!("{}\n", kept.trim_end_matches('\n'));
    // GRUB fills its block to a fixed size, and an edit needs that room.
    let filling = if body.starts_with(GRUB_BLOCK) { body.len().saturating_sub(kept.len()) } else { 0 };
    let kept = kept + &"#".repeat(filling);
    let uses_crlf = plain.len() < body.len() && plain.len() + plain.matches('\n').count() == body.len();
    file[..file.len() - body.len()].to_owned() + &if uses_crlf { kept.replace('\n', "\r\n") } else { kept }
}

/// The only comment that checks use: the one that says which program manages the file.
fn header(file: &str) -> Option<String> {
    let ours =
        file.lines().next().filter(|line| line.starts_with(OUR_HEADER) || *line == GRUB_BLOCK).map(str::to_owned);
    ours.or_else(|| Some(format!("# Managed by {}", owner::named_in(file)?)))
}

/// The excerpt of a binary file. `None` for a text file.
pub fn binary(shape: Shape, file: &[u8]) -> Option<Vec<u8>> {
    let with_those_of = |start: &[u8], names: &[&str]| {
        let is_there = |name: &&&str| file.windows(name.len()).any(|bytes| bytes == name.as_bytes());
        let found = names.iter().filter(is_there).flat_map(|name| [b"\0", name.as_bytes()].concat());
        start.iter().copied().chain(found).collect()
    };
    match shape {
        _ if file.is_empty() || shape == Shape::Whole => Some(file.to_vec()),
        Shape::Program if file.starts_with(b"\x7fELF") => {
            Some(with_those_of(&file[..file.len().min(ELF_HEADER_BYTES)], &["/usr/lib/cni"]))
        }
        Shape::Program => Some(with_those_of(b"#!", &["/usr/lib/cni"])),
        Shape::LibraryCache => Some(with_those_of(b"ld.so", &["libcuda.so.1", "libnvidia-ml.so.1"])),
        Shape::KernelConfig if file.starts_with(b"\x1f\x8b") => {
            Some(repacked(file).unwrap_or_else(|_| file[..2].to_vec()))
        }
        _ => None,
    }
}

fn repacked(config: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    flate2::read::MultiGzDecoder::new(config).take(MAX_UNPACKED_BYTES).read_to_end(&mut plain)?;
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(text(Shape::KernelConfig, &String::from_utf8_lossy(&plain), &Sought::new()).as_bytes())?;
    packed.finish()
}
