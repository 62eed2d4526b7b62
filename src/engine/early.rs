//! The local work that is done while the cluster answers.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use super::{Selection, assess, workers};
use crate::facts::Facts;
use crate::findings::{Check, Finding, Run};
use crate::host::locked;
use crate::node::Wanted;
use crate::targets;

/// Resolves `Wanted`, while other threads run the checks that need none, and read the others' slow facts.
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
    let of_area = |area: &&'static [Check]| {
        let own = area.iter().filter(has_work).filter(|check| selection.evaluates(check));
        // A check with a bug is run again with the rest, and reported there.
        catch_unwind(AssertUnwindSafe(|| own.for_each(work))).ok();
    };
    std::thread::scope(|scope| {
        scope.spawn(|| workers::side_by_side(&workers::areas(), of_area));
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
