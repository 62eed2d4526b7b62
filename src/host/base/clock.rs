//! Time: reading it, and waiting.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;

use super::deadline::Deadline;
use crate::host::Query;
use crate::values::{Error, Known};

const FIRST_PAUSE: Duration = Duration::from_millis(100);

pub fn now() -> Timestamp {
    Timestamp::now()
}

/// Whether a time daemon, whichever it is, has told the kernel that the clock is right.
#[derive(Serialize)]
#[serde(tag = "query")]
pub struct Synchronised {}

impl Query for Synchronised {
    type Answer = bool;

    /// Neither nix nor rustix wraps adjtimex(2).
    #[allow(unsafe_code)]
    fn ask(&self) -> Known<bool> {
        // SAFETY: the struct holds only integers. With `modes` zero, the call only fills it in.
        let mut state: nix::libc::timex = unsafe { std::mem::zeroed() };
        match unsafe { nix::libc::adjtimex(&mut state) } {
            -1 => Err(Error::failed("the kernel does not report the clock's sync status")),
            // timedatectl's test. Without a time daemon, the kernel's error estimate grows to 16 s and stays there.
            _ => Ok(state.maxerror < 16_000_000),
        }
    }
}

/// For a call that cannot be cancelled: past the limit, its thread is left behind.
pub(in crate::host) fn within<T: Send + 'static>(
    limit: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(call()).is_ok()).ok()?;
    Deadline::after(limit).receive(&receiver)
}

/// Calls `attempt` until its result is `settled` or `limit` has passed, and returns the last result.
pub fn retry<T>(limit: Duration, attempt: impl FnMut() -> T, settled: impl Fn(&T) -> bool) -> T {
    follow(limit, attempt, settled, |_| false)
}

/// Like [`retry`], but `has_waited` may block on a watch. If it returns true, that replaces the pause.
pub fn follow<T>(
    limit: Duration,
    mut attempt: impl FnMut() -> T,
    settled: impl Fn(&T) -> bool,
    has_waited: impl Fn(&T) -> bool,
) -> T {
    let started = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        let result = attempt();
        let left = limit.saturating_sub(started.elapsed());
        if settled(&result) || left.is_zero() {
            return result;
        }
        let asked = Instant::now();
        if has_waited(&result) {
            // A watch that ends at once, again and again, must not make this a busy loop.
            std::thread::sleep(FIRST_PAUSE.saturating_sub(asked.elapsed()));
        } else {
            std::thread::sleep(pause.min(left));
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }
}

/// Waits until `holds`, for up to `limit`. The pauses grow and are random, so that a fleet does not rush a new server.
pub fn back_off(limit: Duration, holds: impl Fn() -> bool) {
    let (started, mut pause) = (Instant::now(), 500);
    while started.elapsed() < limit && !holds() {
        let random = Duration::from_millis(fastrand::u64(pause / 2..pause * 3 / 2));
        std::thread::sleep(random.min(limit.saturating_sub(started.elapsed())));
        pause = (pause * 2).min(10_000);
    }
}

/// Tries up to three times, unless an error is permanent. The pauses are random, so that a fleet does not retry in step.
pub fn thrice<T, E>(mut attempt: impl FnMut() -> Result<T, E>, is_transient: impl Fn(&E) -> bool) -> Result<T, E> {
    for pause in [1000, 3000] {
        match attempt() {
            Err(error) if is_transient(&error) => {
                std::thread::sleep(Duration::from_millis(fastrand::u64(pause / 2..pause * 3 / 2)))
            }
            result => return result,
        }
    }
    attempt()
}

#[test]
fn a_call_that_hangs_is_left_behind() {
    let (_never, receiver) = mpsc::channel::<()>();
    assert_eq!(within(Duration::from_millis(1), move || receiver.recv()), None);
    assert_eq!(within(Duration::from_secs(60), || 1), Some(1));
}

#[test]
fn news_that_never_settles_makes_no_busy_loop() {
    let mut attempts = 0;
    follow(FIRST_PAUSE * 2, || attempts += 1, |()| false, |()| true);
    assert!(attempts <= 4, "{attempts}");
}
