//! Standard output, standard error and the keyboard. Styles are stripped where they would not show.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

pub use anstream::ColorChoice;
use indicatif::{ProgressBar, ProgressStyle};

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

/// A progress bar on standard error, which shows only on a terminal.
#[derive(Default)]
pub struct Bar(Mutex<Option<ProgressBar>>);

impl Bar {
    /// The bar goes away once all is done.
    pub fn set(&self, label: &'static str, done: usize, total: usize) {
        let mut shown = self.0.lock().unwrap_or_else(PoisonError::into_inner);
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
        match &*self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(bar) => bar.suspend(|| eprint(text)),
            None => eprint(text),
        }
    }
}
