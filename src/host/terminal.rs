//! Standard output, standard error and the keyboard. Styles are stripped where they would not show.

use std::io::{BufRead, IsTerminal, Write};
use std::sync::Mutex;
use std::time::Duration;

pub use anstream::ColorChoice;
use indicatif::{ProgressBar, ProgressStyle};
use nix::sys::termios::{self, LocalFlags, SetArg, SpecialCharacterIndices};

use super::recording::locked;

/// A reader that has gone away, such as `head`, is no reason to stop.
pub fn print(text: &str) {
    anstream::stdout().write_all(text.as_bytes()).ok();
}

pub fn eprint(text: &str) {
    anstream::stderr().write_all(text.as_bytes()).ok();
}

/// Whether somebody is there to answer a question.
pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Asks for a yes or no. Anything but yes is no.
pub fn confirm(question: &str) -> bool {
    let prompt = dialoguer::Confirm::new().with_prompt(question).default(false).wait_for_newline(true);
    matches!(prompt.interact_opt(), Ok(Some(true)))
}

/// Asks for a line. `None` for Ctrl-C, or a terminal that has gone.
pub fn ask(question: &str, default: Option<&str>) -> Option<String> {
    let prompt = dialoguer::Input::<String>::new().with_prompt(question);
    let prompt = default.into_iter().fold(prompt, |prompt, default| prompt.default(default.to_owned()));
    let answer = prompt.interact_text().inspect_err(|_| eprint("\n"));
    answer.ok().map(|answer| answer.trim().to_owned())
}

/// The same without an echo, for text that may hold a token. A line that ends in a backslash goes on.
///
/// dialoguer's password prompt reads one line, and would throw the rest of a paste away.
pub fn ask_unseen(question: &str) -> Option<String> {
    const CTRL_C: u8 = 3;
    let keyboard = std::io::stdin();
    let usual = termios::tcgetattr(&keyboard).ok()?;
    let mut unseen = usual.clone();
    // Ctrl-C ends the line, and not the process, which would leave the echo off.
    unseen.local_flags.remove(LocalFlags::ECHO | LocalFlags::ISIG);
    unseen.control_chars[SpecialCharacterIndices::VEOL as usize] = CTRL_C;
    termios::tcsetattr(&keyboard, SetArg::TCSANOW, &unseen).ok()?;
    eprint(&format!("{question}: "));
    let (mut text, mut lines) = (String::new(), keyboard.lock());
    let answer = loop {
        let Some(line) = lines.fill_buf().ok().filter(|line| !line.is_empty() && !line.contains(&CTRL_C)) else {
            break None;
        };
        let (length, line) = (line.len(), String::from_utf8_lossy(line).trim().to_owned());
        lines.consume(length);
        match line.strip_suffix('\\') {
            Some(start) => text += &format!("{start} "),
            // CRLF comes as two line ends.
            None if line.is_empty() && !text.is_empty() => {}
            None => break Some(text + &line),
        }
    };
    termios::tcsetattr(&keyboard, SetArg::TCSAFLUSH, &usual).ok();
    eprint("\n");
    answer
}

/// A progress bar on standard error, which shows only on a terminal.
#[derive(Default)]
pub struct Bar(Mutex<Option<ProgressBar>>);

impl Bar {
    /// The bar goes away once all is done.
    pub fn set(&self, label: &'static str, done: usize, total: usize) {
        let mut shown = locked(&self.0);
        if done >= total {
            return shown.take().into_iter().for_each(|bar| bar.finish_and_clear());
        }
        let bar = shown.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg} [{bar:40}] {pos}/{len} {elapsed}")
                .unwrap_or(ProgressStyle::default_bar());
            let bar = ProgressBar::new(total as u64).with_style(style.progress_chars("=> ")).with_message(label);
            bar.enable_steady_tick(Duration::from_millis(500));
            bar
        });
        bar.set_position(done as u64);
    }

    /// Prints above the bar.
    pub fn eprint(&self, text: &str) {
        match &*locked(&self.0) {
            Some(bar) => bar.suspend(|| eprint(text)),
            None => eprint(text),
        }
    }
}
