//! The join token, from whichever of its three settings is strongest.

use super::layer::{self, Source, Sourced};
use super::reader::Reader;
use crate::host::operator;
use crate::values::{Known, Secret};

/// Where the token is to be had.
pub enum TokenSource {
    Given(Secret),
    File(String),
    Command(String),
}

impl TokenSource {
    pub fn read(reader: &mut Reader) -> Known<Option<Sourced<Self>>> {
        let mut given = Vec::new();
        let mut add = |key, make: fn(String) -> Self| -> Known<()> {
            given.extend(reader.one(key)?.map(|one| Sourced::new(make(one.value), one.source)));
            Ok(())
        };
        add("token", |token| Self::Given(Secret::new(token)))?;
        add("token-file", Self::File)?;
        add("token-command", Self::Command)?;
        given.sort_by_key(|one| strength(&one.source));
        match &given[..] {
            [.., a, b] if strength(&a.source) == strength(&b.source) => {
                Err(format!("{} and {} both give the token; keep one", a.source, b.source))
            }
            _ => Ok(given.pop()),
        }
    }

    pub fn fetch(&self) -> Known<Secret> {
        let token = match self {
            Self::Given(token) => token.clone(),
            Self::File(path) => {
                Secret::new(layer::decode(&operator::file(path)?).map_err(|_| format!("{path} is not UTF-8 text"))?)
            }
            Self::Command(line) => match shlex::split(line).as_deref() {
                Some([program, args @ ..]) => operator::secret_from(program, args)?,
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
