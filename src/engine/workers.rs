//! Areas of checks, side by side.

use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::checks::CATALOGUE;
use crate::findings::Check;

/// A thread costs about as much as an area takes, so there are few while nothing hangs.
const AT_FIRST: usize = 3;
/// Where no area has ended for this long, they wait for a server or a program, and the rest get another thread.
const PATIENCE: Duration = Duration::from_millis(60);

/// The checks of an area mostly wait for the same facts, so they share a thread.
pub(super) fn areas() -> Vec<&'static [Check]> {
    CATALOGUE.chunk_by(|one, other| one.area() == other.area()).collect()
}

/// The results, in the order of the items.
pub(super) fn side_by_side<T: Sync, R: Send + Sync>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let results: Vec<OnceLock<R>> = items.iter().map(|_| OnceLock::new()).collect();
    let (next, (ended, endings)) = (AtomicUsize::new(0), mpsc::channel());
    // From the last on, since the catalogue ends with the areas that wait for servers.
    let worker = || {
        while let Some((item, result)) = items.iter().zip(&results).rev().nth(next.fetch_add(1, Ordering::Relaxed)) {
            result.get_or_init(|| work(item));
            ended.send(()).ok();
        }
    };
    std::thread::scope(|scope| {
        let mut workers: Vec<_> = (0..AT_FIRST.min(items.len())).map(|_| scope.spawn(worker)).collect();
        while next.load(Ordering::Relaxed) < items.len() {
            if endings.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                workers.push(scope.spawn(worker));
            }
        }
        workers.into_iter().for_each(|one| one.join().unwrap_or_else(|panic| resume_unwind(panic)));
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

#[test]
fn items_that_wait_hold_up_no_other() {
    let items: Vec<_> = (0..2 * AT_FIRST).collect();
    let all_have_begun = std::sync::Barrier::new(items.len());
    assert_eq!(side_by_side(&items, |item| (all_have_begun.wait(), *item).1), items);
}
