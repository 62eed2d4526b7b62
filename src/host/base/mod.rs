//! What every kind of I/O uses: time, signals, the terminal, our own environment, and errors.

pub mod allocator;
pub mod clock;
pub mod deadline;
pub mod failpoint;
pub mod interrupt;
pub mod terminal;
pub mod trace;
pub mod unread;

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::values::{Error, ErrorKind};

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// An environment variable, unless it is unset or empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()).filter(|value| !value.is_empty())
}

pub fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// An I/O error in plain words, without its number.
pub fn cause(error: &io::Error) -> Error {
    if let Some(ours) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        return ours.clone();
    }
    let kind = match error.kind() {
        io::ErrorKind::PermissionDenied if !is_root() => {
            return Error::denied("permission denied (run it with sudo)");
        }
        io::ErrorKind::PermissionDenied => ErrorKind::Denied,
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ErrorKind::Absent,
        io::ErrorKind::TimedOut => ErrorKind::TimedOut,
        io::ErrorKind::ResourceBusy | io::ErrorKind::WouldBlock => ErrorKind::Busy,
        _ => ErrorKind::Failed,
    };
    Error::new(kind, error.to_string().split(" (os error").next().unwrap_or_default().to_lowercase())
}

pub fn failed(verb: &str, path: &str) -> impl Fn(io::Error) -> Error {
    let what = format!("cannot {verb} {path}");
    move |error| cause(&error).context(&what)
}
