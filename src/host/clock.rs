//! Time: reading it, and waiting.

use std::time::{Duration, Instant};

use jiff::Timestamp;

pub fn now() -> Timestamp {
    Timestamp::now()
}

/// Calls `attempt` until its result is `settled` or `limit` has passed, and returns the last result.
pub fn retry<T>(limit: Duration, mut attempt: impl FnMut() -> T, settled: impl Fn(&T) -> bool) -> T {
    let started = Instant::now();
    let mut pause = Duration::from_millis(100);
    loop {
        let result = attempt();
        let left = limit.saturating_sub(started.elapsed());
        if settled(&result) || left.is_zero() {
            return result;
        }
        std::thread::sleep(pause.min(left));
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}

/// Tries up to three times, unless an error is permanent. The pauses are random, so that a fleet does not retry in step.
pub fn thrice<T, E>(mut attempt: impl FnMut() -> Result<T, E>, may_pass: impl Fn(&E) -> bool) -> Result<T, E> {
    for pause in [1000, 3000] {
        match attempt() {
            Err(error) if may_pass(&error) => {
                std::thread::sleep(Duration::from_millis(fastrand::u64(pause / 2..pause * 3 / 2)))
            }
            result => return result,
        }
    }
    attempt()
}
