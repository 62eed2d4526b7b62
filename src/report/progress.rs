//! The lines that go to standard error.

use super::page::{DIM, GREEN, Page, RED};
use crate::apply::Event;

pub fn line(event: &Event) -> String {
    let mut page = Page::default();
    match event {
        Event::Started(what) => page.hanging(0, DIM, "...", 6, what),
        Event::Pulled { .. } => {}
        Event::Finished(what) => page.hanging(0, GREEN, "done", 6, what),
    }
    page.0
}

pub fn note(message: &str) -> String {
    format!("{DIM}note:{DIM:#} {}\n", crate::values::text::printable(message))
}

/// Not wrapped, so that an editor or a script finds the file and line at its start.
pub fn error(message: &str) -> String {
    format!("{RED}error:{RED:#} {}\n", crate::values::text::printable(message))
}
