//! Editing a list of arguments within a line of somebody's file.

use crate::values::{Arguments, Known};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// The whole line.
    Plain,
    /// `options …`, `APPEND …`.
    Keyword,
    /// `NAME="…"`, for a shell or for systemd.
    Shell,
    /// `name=…`, in a block that is padded to its size with `#`.
    GrubEnvironment,
}

pub fn edit(line: &str, syntax: Syntax, edit: &Arguments) -> Known<String> {
    let after = |separators: &[char]| {
        let indent = line.len() - line.trim_start().len();
        line[indent..].find(separators).map_or(line.len(), |at| indent + at + 1)
    };
    let (start, rest) = line.split_at(match syntax {
        Syntax::Plain => 0,
        Syntax::Keyword => after(&[' ', '\t']),
        Syntax::Shell | Syntax::GrubEnvironment => after(&['=']),
    });
    let quote = rest.chars().next().filter(|c| syntax == Syntax::Shell && "\"'".contains(*c));
    let Some(quote) = quote else {
        return Ok(match edit.apply(rest) {
            same if same == rest => line.to_owned(),
            new if syntax == Syntax::Shell && new.contains(' ') && !new.contains(['"', '#']) => {
                format!("{start}\"{new}\"")
            }
            new if syntax == Syntax::Keyword && rest.is_empty() => format!("{} {new}", start.trim_end()),
            new => format!("{start}{new}"),
        });
    };
    match rest[1..].match_indices(quote).find(|(at, _)| !rest[..=*at].ends_with('\\')) {
        Some((end, _)) => Ok(format!("{start}{quote}{}{}", edit.apply(&rest[1..=end]), &rest[end + 1..])),
        None if edit.apply(&rest[1..]) == rest[1..] => Ok(line.to_owned()),
        None => Err("the value goes on over several lines".to_owned()),
    }
}

/// Pads an edited environment block to the size that it had.
pub fn pad(block: &str, size: usize) -> Known<String> {
    let content = block.trim_end_matches('#');
    let room = size.checked_sub(content.len()).ok_or("GRUB's environment block is full")?;
    Ok(content.to_owned() + &"#".repeat(room))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::values::seeded())]

        #[test]
        fn an_edit_with_nothing_to_do_changes_no_byte(line in "[ \tAé='\"\\\\#$]{0,12}", syntax in prop::sample::select(&[Syntax::Plain, Syntax::Keyword, Syntax::Shell][..])) {
            prop_assert_eq!(edit(&line, syntax, &Arguments::removing("z")), Ok(line));
        }
    }
}
