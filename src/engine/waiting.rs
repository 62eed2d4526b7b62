//! Riding out a start-up: checking again until the node has caught up.

use std::time::Duration;

use super::{Engine, Mode, Outcome};
use crate::findings::Status;
use crate::host::{clock, interrupt};

/// A kubelet tries a pod again after at most 15 s, and a pull or a certificate takes a few more.
const SETTLING: Duration = Duration::from_secs(90);

impl Engine<'_> {
    /// The last outcome: the first that is ready, or else that after `limit`.
    pub fn check_until_ready(&mut self, limit: Duration) -> Outcome {
        self.check_until(limit, Mode::Check, Outcome::is_ready)
    }

    /// Gives a member time, if all that fails is what takes a moment after a start or a repair.
    pub fn settle(&mut self, outcome: Outcome) -> Outcome {
        if outcome.is_settling() {
            self.check_until(SETTLING, outcome.mode, |outcome| !outcome.is_settling())
        } else {
            outcome
        }
    }

    fn check_until(&mut self, limit: Duration, mode: Mode, is_done: fn(&Outcome) -> bool) -> Outcome {
        let limit = if self.host.is_this_machine() { limit } else { Duration::ZERO };
        let look = || {
            self.refresh_wanted();
            self.check(mode)
        };
        clock::retry(limit, look, |outcome| is_done(outcome) || interrupt::check().is_err())
    }
}

impl Outcome {
    pub(super) fn is_settling(&self) -> bool {
        let mut roots =
            self.findings.iter().filter(|one| one.status() == Status::Fail && one.finding.cause.is_none()).peekable();
        self.is_member && roots.peek().is_some() && roots.all(|one| one.check.scope.settles)
    }
}
