//! Laying out text for a terminal of 80 columns. All text passes through here, so none can carry control characters.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use crate::excerpt::diff::Author;
use crate::findings::Status;
use crate::plan::{Planned, Step};
use crate::values::text::{and_list, printable};

const WIDTH: usize = 80;
pub const LABEL_WIDTH: usize = 14;
/// Where a suggested command starts, after its label.
pub const COMMAND_COLUMN: usize = 17;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();

pub fn style_of(status: Status) -> Style {
    match status {
        Status::Fail => RED.bold(),
        Status::Warn => AnsiColor::Yellow.on_default().bold(),
        Status::Pass => GREEN.bold(),
        Status::Unknown => AnsiColor::Cyan.on_default().bold(),
        Status::Skip => DIM,
    }
}

#[derive(Default)]
pub struct Page(pub String);

impl Page {
    /// One blank line, unless there is one already.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    /// A line that is not wrapped, such as one to copy.
    pub fn line(&mut self, indent: usize, style: Style, text: &str) {
        writeln!(self.0, "{:indent$}{style}{}{style:#}", "", printable(text)).ok();
    }

    pub fn paragraph(&mut self, indent: usize, text: &str) {
        self.hanging(indent, PLAIN, "", 0, text);
    }

    /// The line that opens a report.
    pub fn verdict(&mut self, label: &str, status: Status, sentence: &str) {
        self.hanging(0, style_of(status), label, label.len() + 2, &format!("{sentence}."));
    }

    pub fn heading(&mut self, title: &str) {
        self.gap();
        self.line(0, BOLD, title);
    }

    /// A paragraph of its own, after a label of up to four letters.
    pub fn entry(&mut self, style: Style, label: &str, text: &str) {
        self.gap();
        self.hanging(0, style, label, 6, text);
    }

    /// A command to copy, after what it is for.
    pub fn command(&mut self, label: &str, command: &str) {
        self.line(0, PLAIN, &format!("{label:COMMAND_COLUMN$}{command}"));
    }

    /// A label, and text that wraps under itself.
    pub fn field(&mut self, indent: usize, label: &str, text: &str) {
        self.hanging(indent, DIM, label, LABEL_WIDTH, text);
    }

    /// Paths and image names are never broken, so that they can be copied.
    pub fn hanging(&mut self, indent: usize, style: Style, label: &str, label_width: usize, text: &str) {
        let label = printable(label);
        let options = textwrap::Options::new(WIDTH.saturating_sub(indent + label_width).max(30))
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for (at, line) in textwrap::wrap(&printable(text), options).iter().enumerate() {
            let label = if at == 0 { label.as_str() } else { "" };
            writeln!(self.0, "{:indent$}{style}{label:label_width$}{style:#}{line}", "").ok();
        }
    }

    /// A step in words, with its diff if it has one.
    pub fn step(&mut self, step: &Step, author: Author) {
        self.paragraph(2, &step.to_string());
        self.diff(step, author);
    }

    /// Steps that are yet to be taken, and what `undo` could not take back.
    pub fn plan(&mut self, steps: &[Planned]) {
        steps.iter().for_each(|planned| self.step(&planned.step, Author::Nodeready));
        let lasting: Vec<_> = steps.iter().filter_map(|planned| planned.step.action()?.remainder()).collect();
        if !lasting.is_empty() {
            self.paragraph(2, &format!("`undo` would leave these as they are: {}", and_list(lasting)));
        }
    }

    pub fn diff(&mut self, step: &Step, author: Author) {
        for line in step.diff(author).unwrap_or_default().lines().skip(2) {
            let style = match line.chars().next() {
                Some('+') => GREEN,
                Some('-') => RED,
                _ => DIM,
            };
            self.line(6, style, line);
        }
    }
}
