//! Small helpers for text that comes from the host and goes to people.

use std::fmt::Display;

pub const HIDDEN: &str = "(hidden)";

/// Hides what looks like a credential. It is the fallback for text that has no excerpt, such as an error.
pub fn redact(text: &str) -> String {
    super::url::hide_paths(&super::masking::with(HIDDEN, text))
}

/// One line that cannot move a terminal's cursor or reorder what it shows.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in super::bytes::shown(text, "\\").chars() {
        match c {
            '\t' => line.push(' '),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' => line.extend(c.escape_unicode()),
            _ if c.is_control() => line.extend(c.escape_default()),
            _ => line.push(c),
        }
    }
    line
}

/// `str::find` takes long to set up for each search, which counts where there are millions of short ones.
pub fn find(text: &str, piece: &str) -> Option<usize> {
    let Some(first) = piece.bytes().next() else { return Some(0) };
    memchr::memchr_iter(first, text.as_bytes()).find(|at| text.as_bytes()[*at..].starts_with(piece.as_bytes()))
}

/// As `str::split_once`, by [`find`].
pub fn split_once<'a>(text: &'a str, piece: &str) -> Option<(&'a str, &'a str)> {
    find(text, piece).map(|at| (&text[..at], &text[at + piece.len()..]))
}

/// Where each line lies, without its `\n`. For files of many thousands of lines.
pub fn line_ranges(text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    ends.map(move |end| std::mem::replace(&mut start, end + 1)..end)
}

/// Whether a list of words, separated by spaces, has this one.
pub fn lists(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|own| own == word)
}

/// The candidate that `word` most resembles.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness =
        |other: &str| strsim::jaro_winkler(&word, other) + strsim::normalized_damerau_levenshtein(&word, other);
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// "a", "a and b", "a, b and c".
pub fn and_list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// "1 change", "2 changes".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The lines of a text, numbered from 1.
pub fn numbered(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines())
}

/// The line, counted from 1, on which a byte offset falls.
pub fn line_of(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// The last few lines of a program's output, where it says why it stopped.
pub fn tail(output: &str, lines: usize) -> String {
    let all: Vec<_> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    all[all.len().saturating_sub(lines)..].join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn hides_credentials_and_nothing_else() {
        for line in [
            r#"  password = "hunter2""#,
            r#"auth = { username = "u", password = "hunter2" }"#,
            r#""Authorization" = ["Basic hunter2"]"#,
            "//nas/x /mnt cifs user=u,pass=hunter2 0 0",
            "Environment=HTTPS_PROXY=http://u:hunter2@proxy:3128",
        ] {
            assert!(!redact(line).contains("hunter2"), "{line}");
        }
        for line in [r#"sandbox_image = "r.example:5000/pause:3.10""#, r#"[registry.configs."r.example".auth]"#] {
            assert_eq!(redact(line), line);
        }
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]
        #[test]
        fn printable_text_has_no_control_characters(text in any::<Vec<char>>()) {
            let text: String = text.into_iter().collect();
            prop_assert!(!printable(&redact(&text)).chars().any(char::is_control));
        }
    }
}
