//! What the operator hands to this process. It comes from outside any `--root`.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use super::{cause, files, process};
use crate::values::{Known, Secret};

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// An environment variable, unless it is unset or empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()).filter(|value| !value.is_empty())
}

/// A file that the operator named. It may be a pipe, such as /dev/stdin.
pub fn file(path: &str) -> Known<Vec<u8>> {
    File::open(Path::new(path))
        .and_then(files::read_limited)
        .map_err(|error| format!("cannot read {path}: {}", cause(&error)))
}

/// What the operator's command prints. It gets the caller's environment, and its complaints go to the terminal.
pub fn secret_from(program: &str, args: &[String]) -> Known<Secret> {
    let output = process::run(&duct::cmd(program, args), program, Duration::from_secs(60))?;
    if output.code == Some(0) { Ok(Secret::new(output.stdout)) } else { Err(format!("{program} failed")) }
}
