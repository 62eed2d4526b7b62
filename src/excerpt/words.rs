//! Going through a text by line and by word, leaving its line breaks and quotes where they are.

pub use crate::values::masking::QUOTES;

use crate::values::masking::{self, MASK};
use crate::values::url;

pub use crate::values::text::lists;

pub fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with(['#', ';'])
}

/// `cut` is given each line that is neither blank nor a comment. `None` leaves an empty line.
pub fn each_line(text: &str, mut cut: impl FnMut(&str) -> Option<String>) -> String {
    let line = |line: &str| {
        Some(line)
            .filter(|line| !matches!(line.trim_start().bytes().next(), None | Some(b'#' | b';')))
            .and_then(&mut cut)
    };
    let mut kept = String::new();
    for own in crate::values::text::line_ranges(text).map(|range| &text[range]).map(line) {
        kept += own.as_deref().unwrap_or_default();
        kept.push('\n');
    }
    kept.pop();
    kept
}

/// Nothing but a text's line breaks.
pub fn blank(text: &str) -> String {
    "\n".repeat(text.matches('\n').count())
}

/// `keep` maps each word, less its quotes, to its replacement. `None` hides it. Comments are always hidden.
pub fn each(text: &str, mut keep: impl FnMut(&str) -> Option<String>) -> String {
    let (mut kept, mut is_in_a_comment) = (String::new(), false);
    for piece in text.split_inclusive(char::is_whitespace) {
        let word = piece.trim_end().trim_end_matches('\\');
        let bare = word.replace("\\\"", "").replace(QUOTES, "");
        is_in_a_comment |= word.starts_with('#');
        match (bare.is_empty() || bare == "#", is_in_a_comment) {
            (true, _) => kept += word,
            (_, true) => kept += &in_the_quotes_of(word, if word.starts_with('#') { "#" } else { MASK }),
            _ => match keep(&bare) {
                Some(same) if same == bare => kept += word,
                other => kept += &in_the_quotes_of(word, other.as_deref().unwrap_or(MASK)),
            },
        }
        kept += &piece[word.len()..];
        is_in_a_comment &= !piece.ends_with('\n');
    }
    kept
}

/// `new` with the quotes that `word` opens or closes, so that the text still parses.
fn in_the_quotes_of(word: &str, new: &str) -> String {
    let inner = word.trim_start_matches(QUOTES);
    let unescaped = inner.replace("\\\\", "").replace("\\\"", "").replace("\\'", "");
    let mut odd: Vec<_> = QUOTES.into_iter().filter(|quote| unescaped.matches(*quote).count() % 2 == 1).collect();
    odd.sort_by_key(|quote| unescaped.rfind(*quote));
    format!("{}{new}{}", &word[..word.len() - inner.len()], String::from_iter(odd))
}

pub fn none(text: &str) -> String {
    each(text, |_| None)
}

/// Keeps every word up to a comment or a `=`. An unclosed quote may have pulled in another variable's value.
pub fn all(text: &str) -> String {
    let mut has_run_on = false;
    each(text, |word| {
        has_run_on |= word.contains('=');
        (!has_run_on).then(|| address(word))
    })
}

pub fn first(text: &str, count: usize) -> String {
    let mut counted = 0..;
    each(text, |word| (counted.next() < Some(count)).then(|| word.to_owned()))
}

/// A value that may be a URL, without its login, path and query.
pub fn address(value: &str) -> String {
    let login = masking::split_login(value).filter(|(scheme, login, _)| !scheme.is_empty() || login.contains(':'));
    let value = login.map_or(value.to_owned(), |(scheme, _, rest)| format!("{scheme}{MASK}@{rest}"));
    url::hide_paths(value.split_once('?').filter(|(start, _)| start.contains("://")).map_or(&value, |(start, _)| start))
}

/// The same for a mirror or a proxy, which is a URL even without a scheme.
pub fn endpoint(value: &str) -> String {
    url::hide_path(&address(value))
}
