//! Cuts a file of nft's into statements, however they are spread over its lines.

use super::{Directive, LineError, Parsed};

#[derive(Debug, PartialEq)]
pub enum Kind {
    Opens,
    Plain,
    Closes,
}

#[derive(Debug)]
pub struct Statement<'a> {
    pub kind: Kind,
    /// A quoted text is one word, with its quotes. A set is its members.
    pub words: Vec<&'a str>,
    /// The indexes of the lines on which it starts and ends.
    pub start: usize,
    pub end: usize,
}

/// Each statement, at the line on which it ends.
pub(super) fn read(text: &str) -> Parsed<Vec<Directive>> {
    let mut open = Vec::new();
    for (line, own) in (1..).zip(text.lines()) {
        for token in tokens(own) {
            match token {
                "{" => open.push(line),
                "}" => drop(open.pop().ok_or(LineError::new(line, "a brace closes nothing"))?),
                _ if token.starts_with('"') && token.matches('"').count() == 1 => {
                    return Err(LineError::new(line, "a quote is not closed on its line"));
                }
                _ => {}
            }
        }
    }
    let plain = |Statement { kind, words, end, .. }| Directive {
        key: format!("{kind:?}"),
        value: words.join(" "),
        line: end + 1,
        ..Directive::default()
    };
    match open.pop() {
        Some(line) => Err(LineError::new(line, "a brace is never closed")),
        None => Ok(statements(text.lines()).into_iter().map(plain).collect()),
    }
}

pub fn statements<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<Statement<'a>> {
    let (mut all, mut words, mut open_sets, mut start) = (Vec::new(), Vec::new(), 0_usize, 0);
    for (line, text) in lines.enumerate() {
        let mut tokens: Vec<_> = tokens(text).collect();
        if tokens.pop_if(|last| *last == "\\").is_none() {
            tokens.push(";");
        }
        for token in tokens {
            if words.is_empty() {
                start = line;
            }
            let mut end = |kind: Kind, words: &mut Vec<_>| {
                if kind != Kind::Plain || !words.is_empty() {
                    all.push(Statement { kind, words: std::mem::take(words), start, end: line });
                }
            };
            match token {
                "{" if open_sets == 0 && declares(&words) => end(Kind::Opens, &mut words),
                "{" => open_sets += 1,
                "}" if open_sets > 0 => open_sets -= 1,
                "}" => {
                    end(Kind::Plain, &mut words);
                    end(Kind::Closes, &mut words);
                }
                ";" if open_sets == 0 => end(Kind::Plain, &mut words),
                ";" | "," => {}
                word => words.push(word),
            }
        }
    }
    all
}

/// Whether a brace after these words opens a block. Any other is read as a set, which is part of its statement.
fn declares(words: &[&str]) -> bool {
    matches!(words, ["table" | "chain", ..] | ["add" | "create", "table" | "chain", ..])
}

fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    const MARKS: [char; 5] = ['{', '}', ';', ',', '\\'];
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let length = match rest.chars().next().filter(|first| *first != '#')? {
            '"' => rest[1..].find('"').map_or(rest.len(), |at| at + 2),
            first if MARKS.contains(&first) => 1,
            _ => rest.find(|c: char| c.is_whitespace() || MARKS.contains(&c) || c == '#').unwrap_or(rest.len()),
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::values::seeded())]

        #[test]
        fn layout_changes_no_statement(end in "(;|\n| # \\}\n|;\n)", gap in "( |\t| \\\\\n)", within in "(| |\n| # a\n)") {
            let text = format!("chain a {{ tcp{gap}dport {{{within}1,{within}2{within}}} comment \"}};#\"{end} drop }}");
            let read: Vec<_> = statements(text.lines()).into_iter().map(|one| (one.kind, one.words.join(" "))).collect();
            let expected = [
                (Kind::Opens, "chain a"),
                (Kind::Plain, "tcp dport 1 2 comment \"};#\""),
                (Kind::Plain, "drop"),
                (Kind::Closes, ""),
            ];
            prop_assert_eq!(read, expected.map(|(kind, words)| (kind, words.to_owned())));
        }

        #[test]
        fn no_word_is_empty(text in "(chain|table|[ {};,#\"\\\\\né])*") {
            prop_assert!(statements(text.lines()).iter().flat_map(|one| &one.words).all(|word| !word.is_empty()));
        }
    }
}
