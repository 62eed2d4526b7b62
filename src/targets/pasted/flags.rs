//! The words after the program, read as Go's flag parsers read them.

use std::iter::Peekable;
use std::vec::IntoIter;

use crate::formats::go_types;
use crate::values::{Error, Known, placeholder};

/// A word, or the value of a flag or variable.
#[derive(Clone)]
pub struct Value {
    pub text: String,
    /// It holds a variable or a command that was not expanded.
    pub is_open: bool,
}

impl Value {
    pub fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), is_open: false }
    }

    /// `of` names it in an error.
    pub fn real(&self, of: &str) -> Known<&str> {
        match self.text.as_str() {
            "" => Err(refusal(of, "is empty. Was a variable not set?")),
            text if self.is_open || placeholder::is_in(text) => Err(refusal(
                of,
                "holds a variable, a command or a placeholder, which nodeready does not expand. Put the real value in \
                 its place, in single quotes if it has a `$`",
            )),
            text => Ok(text),
        }
    }

    pub fn boolean(&self, of: &str) -> Known<bool> {
        go_types::boolean(self.real(of)?).ok_or(refusal(of, "takes true or false"))
    }
}

pub fn refusal(what: &str, why: &str) -> Error {
    Error::usage(format!("the pasted command's {what} {why}"))
}

pub enum Argument {
    /// With its dashes. What it takes is still to be asked for.
    Flag(String),
    Plain(Value),
}

pub struct Arguments {
    words: Peekable<IntoIter<Value>>,
    /// What followed the `=` of the last flag.
    attached: Option<Value>,
    /// After `--`, nothing is a flag.
    has_flags: bool,
}

impl Arguments {
    pub fn new(words: Vec<Value>) -> Self {
        Self { words: words.into_iter().peekable(), attached: None, has_flags: true }
    }

    pub fn next(&mut self) -> Known<Option<Argument>> {
        if self.has_flags && self.words.next_if(|word| word.text == "--").is_some() {
            self.has_flags = false;
        }
        let Some(word) = self.words.next() else { return Ok(None) };
        if !self.has_flags || !word.text.starts_with('-') {
            return Ok(Some(Argument::Plain(word)));
        }
        let (flag, attached) = word.text.split_once('=').map_or((&*word.text, None), |(flag, text)| (flag, Some(text)));
        self.attached = attached.map(|text| Value { text: text.to_owned(), ..word });
        // Errors name the flag, so it must not be a value that has lost its space.
        match is_a_flag(flag) {
            true => Ok(Some(Argument::Flag(flag.to_owned()))),
            false => Err(Error::usage("a word of the pasted command starts with a dash, but is not a valid flag")),
        }
    }

    /// A switch never takes the next word.
    pub fn boolean(&mut self, flag: &str) -> Known<bool> {
        self.attached.take().map_or(Ok(true), |value| value.boolean(flag))
    }

    /// Takes the next word, even one with a dash. If that word is a flag, the value is missing: a variable was empty.
    pub fn value(&mut self, flag: &str) -> Known<String> {
        let is_a_value = |word: &Value| {
            flag.ends_with("-arg")
                || !word.text.starts_with("--")
                || !word.text.split('=').next().is_some_and(is_a_flag)
        };
        let value = self.attached.take().or_else(|| self.words.next_if(is_a_value));
        value.ok_or_else(|| refusal(flag, "has no value"))?.real(flag).map(str::to_owned)
    }
}

/// Digits come singly in a flag's name, as in `--etcd-s3`, and seldom so in a secret.
fn is_a_flag(word: &str) -> bool {
    let name = word.strip_prefix("--").or(word.strip_prefix('-')).unwrap_or_default();
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        && name.matches(|c: char| c.is_ascii_digit()).count() <= 2
}
