//! The join token, from whichever of its three settings is strongest.

use std::sync::OnceLock;

use super::layer::{self, Source, Sourced};
use super::reader::Reader;
use crate::host::{clock, operator};
use crate::values::{Known, Secret, text};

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
    pub(super) fn read(reader: &mut Reader) -> Known<Option<Self>> {
        let mut given = Vec::new();
        let mut add = |key, make: fn(String) -> Origin| -> Known<()> {
            given.extend(reader.one(key)?.map(|one| Sourced::new(make(one.value), one.source)));
            Ok(())
        };
        add("token", |token| Origin::Given(Secret::new(token)))?;
        add("token-file", Origin::File)?;
        add("token-command", Origin::Command)?;
        given.sort_by_key(|one| strength(&one.source));
        match &given[..] {
            [.., a, b] if strength(&a.source) == strength(&b.source) => {
                Err(format!("{} and {} both give the token; keep one", a.source, b.source))
            }
            _ => Ok(given.pop().map(|origin| Self { origin, fetched: OnceLock::new() })),
        }
    }

    pub fn get(&self) -> Known<&Secret> {
        let Sourced { value, source } = &self.origin;
        let fetch = || value.fetch().map_err(|why| format!("{source}: {why}"));
        self.fetched.get_or_init(fetch).as_ref().map_err(Clone::clone)
    }

    pub fn command(&self) -> Option<&str> {
        if let Origin::Command(line) = &self.origin.value { Some(line) } else { None }
    }
}

impl Origin {
    fn fetch(&self) -> Known<Secret> {
        let token = match self {
            Self::Given(token) => token.clone(),
            Self::File(path) => {
                Secret::new(layer::decode(&operator::file(path)?).map_err(|_| format!("{path} is not UTF-8 text"))?)
            }
            Self::Command(line) => match shlex::split(line).as_deref() {
                // At first boot, a secret store or the role to read it may not be there at once.
                Some([program, args @ ..]) => {
                    clock::thrice(|| operator::secret_from(program, args), |why| why.ends_with("failed"))?
                }
                _ => return Err("expected a program and its arguments, with quotes closed".to_owned()),
            },
        };
        match token.expose().trim() {
            "" => Err("the token is empty".to_owned()),
            token => Ok(Secret::new(token)),
        }
    }
}

fn strength(source: &Source) -> u8 {
    match source {
        Source::Flag(_) | Source::Pasted => 3,
        Source::Variable(name) => 1 + u8::from(name.starts_with("NODEREADY_")),
        _ => 0,
    }
}
