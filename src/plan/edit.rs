//! Edits: old text in, new text out. Those that name a line move none, so one file can take several.

use super::{Syntax, TomlEdit, argument_line};
use crate::facts::sysctl::key_path;
use crate::values::{Arguments, Known, text};

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Gives a sysctl this value on each line that has it, or else on a new last line.
    Sysctl {
        key: String,
        value: String,
    },
    /// Adds a last line, unless the file has that line.
    Append(String),
    /// The same, for a file that cannot have comments.
    List(String),
    CommentOut {
        line: usize,
    },
    Replace {
        line: usize,
        text: String,
    },
    /// Adds an option to an fstab entry.
    MountOption {
        line: usize,
        option: String,
    },
    Arguments {
        line: usize,
        syntax: Syntax,
        edit: Arguments,
    },
    /// Adds lines before the last place that has this text. It moves those below.
    Before {
        mark: String,
        lines: String,
    },
    DropByteOrderMark,
    /// All of a file that is ours alone.
    Whole(String),
    /// The same, for a program.
    Script(String),
    Toml(TomlEdit),
}

impl From<TomlEdit> for Edit {
    fn from(edit: TomlEdit) -> Self {
        Self::Toml(edit)
    }
}

/// The first line of each file that we make.
pub const HEADER: &str = "# Written by nodeready. `nodeready history` says when, and `nodeready undo` takes it back.\n";

impl Edit {
    /// A whole file of ours, in a format that has `#` comments.
    pub fn ours(body: &str) -> Self {
        Self::Whole(format!("{HEADER}{body}"))
    }

    /// The file keeps its byte order mark and its kind of line ending.
    pub fn apply(&self, file: &str) -> Known<String> {
        let body = file.trim_start_matches('\u{feff}');
        let mark = if *self == Self::DropByteOrderMark { "" } else { &file[..file.len() - body.len()] };
        let uses_crlf = body.contains('\n') && body.matches('\n').count() == body.matches("\r\n").count();
        let edited = match uses_crlf {
            true => self.apply_to_plain(&body.replace("\r\n", "\n"))?.replace('\n', "\r\n"),
            false => self.apply_to_plain(body)?,
        };
        Ok(format!("{mark}{edited}"))
    }

    fn apply_to_plain(&self, file: &str) -> Known<String> {
        let at = |wanted: usize, change: &dyn Fn(&str) -> String| {
            map_lines(file, |number, line| (number == wanted).then(|| change(line)))
        };
        Ok(match self {
            Self::Sysctl { key, value } => {
                let assignment = |line: &str| {
                    let (own, old) = line.split_once('=')?;
                    (key_path(own.trim().trim_start_matches('-')) == key_path(key))
                        .then(|| format!("{own}={}{value}", &old[..old.len() - old.trim_start().len()]))
                };
                match file.lines().any(|line| assignment(line).is_some()) {
                    true => map_lines(file, |_, line| assignment(line)),
                    false => append(file, &format!("{key} = {value}")),
                }
            }
            Self::Append(new) | Self::List(new) if file.lines().any(|line| line.trim() == new) => file.to_owned(),
            Self::Append(new) | Self::List(new) => append(file, new),
            Self::CommentOut { line } => {
                at(*line, &|old| if old.starts_with('#') { old.to_owned() } else { format!("# {old}") })
            }
            Self::Replace { line, text } => at(*line, &|_| text.clone()),
            Self::MountOption { line, option } => at(*line, &|old| with_mount_option(old, option)),
            Self::DropByteOrderMark => file.to_owned(),
            Self::Arguments { line, syntax, edit } => {
                let new =
                    argument_line::edit(file.lines().nth(line.saturating_sub(1)).unwrap_or_default(), *syntax, edit)?;
                let edited = at(*line, &|_| new.clone());
                if *syntax == Syntax::GrubEnvironment { argument_line::pad(&edited, file.len())? } else { edited }
            }
            Self::Before { lines, .. } if file.contains(lines) => file.to_owned(),
            Self::Before { mark, lines } => {
                let (start, end) = file.split_at(file.rfind(mark).ok_or(format!("it has no {mark}"))?);
                format!("{start}{lines}{end}")
            }
            Self::Whole(text) | Self::Script(text) => text.clone(),
            Self::Toml(edit) => edit.apply(file)?,
        })
    }
}

fn map_lines(file: &str, change: impl Fn(usize, &str) -> Option<String>) -> String {
    let lines = text::numbered(file).zip(file.split_inclusive('\n'));
    lines
        .map(|((number, line), whole)| change(number, line).map_or(whole.to_owned(), |new| new + &whole[line.len()..]))
        .collect()
}

fn append(file: &str, line: &str) -> String {
    format!("{file}{}{line}\n", if file.is_empty() || file.ends_with('\n') { "" } else { "\n" })
}

fn with_mount_option(entry: &str, option: &str) -> String {
    let mut end = 0;
    for field in entry.split_whitespace().take(4) {
        end += entry[end..].find(field).unwrap_or_default() + field.len();
    }
    match entry.split_whitespace().nth(3) {
        Some(options) if options.rsplit(',').next() == Some(option) => entry.to_owned(),
        Some(_) => format!("{},{option}{}", &entry[..end], &entry[end..]),
        None => format!("{} {option}", &entry[..end]),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn forward() -> Edit {
        Edit::Sysctl { key: "net.ipv4.ip_forward".into(), value: "1".into() }
    }

    #[test]
    fn a_sysctl_keeps_its_spelling_and_spacing() {
        let file = "#net.ipv4.ip_forward=0\r\n net/ipv4/ip_forward\t=  0\r\nkernel.x=0";
        assert_eq!(
            forward().apply(file).unwrap(),
            "#net.ipv4.ip_forward=0\r\n net/ipv4/ip_forward\t=  1\r\nkernel.x=0"
        );
        assert_eq!(forward().apply("kernel.x=0").unwrap(), "kernel.x=0\nnet.ipv4.ip_forward = 1\n");
    }

    #[test]
    fn a_mount_option_goes_into_the_fourth_field() {
        let noauto = |entry| Edit::MountOption { line: 1, option: "noauto".into() }.apply(entry).unwrap();
        assert_eq!(noauto("/sw\tswap  swap sw  0 0\n"), "/sw\tswap  swap sw,noauto  0 0\n");
        assert_eq!(noauto("/sw none swap\n"), "/sw none swap noauto\n");
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]
        #[test]
        fn an_edit_is_idempotent_and_keeps_the_other_lines(
            file in "\u{feff}?((# é|a b c d|net.ipv4.ip_forward ?= ?0|x=1| |)\r?\n){0,6}(last)?",
            line in 1..7_usize,
        ) {
            let option = Edit::MountOption { line, option: "noauto".into() };
            let has_entry = file.lines().nth(line - 1) == Some("a b c d");
            for edit in [forward(), Edit::Append("veth".into()), Edit::CommentOut { line }].into_iter().chain(has_entry.then_some(option)) {
                let once = edit.apply(&file).unwrap();
                prop_assert_eq!(&edit.apply(&once).unwrap(), &once);
                for ((number, old), new) in text::numbered(&file).zip(once.lines()) {
                    prop_assert!(old == new || number == line || old.contains("ip_forward") || old == "\u{feff}", "{old:?} became {new:?}");
                }
            }
        }
    }
}
