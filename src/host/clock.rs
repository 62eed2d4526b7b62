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
