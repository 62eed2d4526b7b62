//! Standard output, standard error and the keyboard. Styles are stripped where they would not show.

use std::io::{IsTerminal, Write};

pub use anstream::ColorChoice;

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
