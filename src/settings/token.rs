//! The join token, from whichever of its three settings is strongest.

use std::sync::OnceLock;

use super::Settings;
use super::layer::{self, Source, Sourced};
use crate::host::{clock, operator};
use crate::values::{Error, ErrorKind, Known, Secret, placeholder, text};

/// It is fetched when first needed: a member has no use for it, and its file may be long gone.
pub struct Token {
    origin: Sourced<Origin>,
    fetched: OnceLock<Known<Secret>>,
}

impl std::fmt::Debug for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(text::HIDDEN)
    }
}

enum Origin {
    Given(Secret),
    File(String),
    Command(String),
}

impl Token {
    /// Takes the three settings out of `settings`, so that only `Token` holds them.
    pub(super) fn take_from(settings: &mut Settings) -> Known<Option<Self>> {
        let mut given = Vec::new();
        given.extend(settings.token_text.take().map(|one| Sourced::new(Origin::Given(one.value), one.source)));
        given.extend(settings.token_file.take().map(|one| Sourced::new(Origin::File(one.value), one.source)));
        given.extend(settings.token_command.take().map(|one| Sourced::new(Origin::Command(one.value), one.source)));
        given.sort_by_key(|one| strength(&one.source));
        match &given[..] {
            [.., a, b] if strength(&a.source) == strength(&b.source) => {
                Err(Error::usage(format!("{} and {} both give the token; keep one", a.source, b.source)))
            }
            _ => Ok(given.pop().map(|origin| Self { origin, fetched: OnceLock::new() })),
        }
    }

    pub fn get(&self) -> Known<&Secret> {
        let Sourced { value, source } = &self.origin;
        let fetch = || value.fetch(source.is_operator()).map_err(|why| why.context(source));
        self.fetched.get_or_init(fetch).as_ref().map_err(Clone::clone)
    }

    pub fn command(&self) -> Option<&str> {
        if let Origin::Command(line) = &self.origin.value { Some(line) } else { None }
    }
}

impl Origin {
    fn fetch(&self, is_the_operators: bool) -> Known<Secret> {
        let (token, empty) = match self {
            Self::Given(token) if is_the_operators && placeholder::is_in(token.expose()) => {
                return Err(Error::usage(
                    "the token is a variable, a command or a placeholder that was not expanded. If that really is the \
                     token, pass it with --token-file",
                ));
            }
            Self::Given(token) => (token.clone(), Error::usage("the token is empty")),
            Self::File(path) => {
                let bytes = operator::file(path)
                    .map_err(|why| if why.is(ErrorKind::Failed) { Error::usage(why) } else { why })?;
                let text = layer::decode(&bytes).map_err(|_| Error::usage(format!("{path} is not UTF-8 text")))?;
                (Secret::new(text), Error::usage("the token is empty"))
            }
            Self::Command(line) => {
                let words = shlex::split(line).unwrap_or_default();
                let (program, args) = words
                    .split_first()
                    .ok_or_else(|| Error::usage("expected a program and its arguments, with no unclosed quote"))?;
                // At first boot, a secret store or the role to read it may not be there at once.
                let printed = clock::thrice(|| operator::secret_from(program, args), |why| why.is(ErrorKind::Failed));
                let printed =
                    printed.map_err(|why| if why.is(ErrorKind::TimedOut) { why } else { Error::failed(why) })?;
                (printed, Error::failed(format!("{program} printed no token")))
            }
        };
        Some(token.expose().trim()).filter(|token| !token.is_empty()).map(Secret::new).ok_or(empty)
    }
}

fn strength(source: &Source) -> u8 {
    match source {
        Source::Flag(_) | Source::Pasted => 3,
        Source::Variable(name) => 1 + u8::from(name.starts_with("NODEREADY_")),
        _ => 0,
    }
}
