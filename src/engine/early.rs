//! The local work that is done while the cluster answers.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use super::{Selection, assess};
use crate::checks::CATALOGUE;
use crate::facts::Facts;
use crate::findings::{Check, Finding, Run};
use crate::host::locked;
use crate::node::Wanted;
use crate::targets;

/// Resolves `Wanted`, while a thread for each area runs the checks that need none, and reads the others' slow facts.
pub(super) fn resolve_beside_checks(facts: &Facts, selection: &Selection) -> Wanted {
    let has_work = |check: &&Check| check.scope.prefetch.is_some() || matches!(check.run, Run::Early(_));
    let work = |check: &'static Check| {
        if assess::skipped(facts, selection, targets::of(facts), check).is_none() {
            check.scope.prefetch.inspect(|prefetch| prefetch(facts));
            if let Run::Early(run) = check.run {
                let finding = Finding::of(|| run(facts));
                locked(&findings(facts)).insert(check.id, finding);
            }
        }
    };
    std::thread::scope(|scope| {
        for area in CATALOGUE.chunk_by(|one, other| one.area() == other.area()) {
            let own: Vec<_> = area.iter().filter(has_work).filter(|check| selection.evaluates(check)).collect();
            if !own.is_empty() {
                // A check with a bug is run again with the rest, and reported there.
                scope.spawn(move || catch_unwind(AssertUnwindSafe(|| own.into_iter().for_each(work))).is_ok());
            }
        }
        Wanted::resolve(facts)
    })
}

/// Each finding serves one pass. A later one looks at the host again.
pub(super) fn take(facts: &Facts, check: &Check) -> Option<Finding> {
    locked(&findings(facts)).remove(check.id)
}

fn findings(facts: &Facts) -> Arc<Mutex<HashMap<&'static str, Finding>>> {
    facts.remember("early findings", Arc::default)
}
