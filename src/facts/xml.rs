//! XML, with a limit on its depth, since the parser takes a stack frame for each level.

use roxmltree::{Document, ParsingOptions};

use crate::values::Known;

const MAX_DEPTH: usize = 64;

pub fn parse(text: &str) -> Known<Document<'_>> {
    let mut depth = 0_usize;
    for tag in text.split('<').skip(1).map(|rest| rest.split('>').next().unwrap_or_default()) {
        if tag.starts_with('/') {
            depth = depth.saturating_sub(1);
        } else if !tag.starts_with(['?', '!']) && !tag.ends_with('/') {
            depth += 1;
        }
        if depth > MAX_DEPTH {
            return Err(format!("it nests deeper than {MAX_DEPTH} levels"));
        }
    }
    Document::parse_with_options(text, ParsingOptions { allow_dtd: true, ..ParsingOptions::default() })
        .map_err(|error| error.to_string())
}

#[test]
fn depth_is_limited_and_length_is_not() {
    assert!(parse(&"<a>".repeat(100_000)).unwrap_err().contains("nests deeper"));
    assert!(parse(&format!("<a>{}</a>", "<b/><c></c><!-- d -->".repeat(1000))).is_ok());
}
