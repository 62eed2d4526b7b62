//! Waiting for a member's Node.

use crate::apply::{Event, Progress};
use crate::checks::{Finding, Status};
use crate::engine::{Engine, Mode, Outcome};
use crate::facts::Facts;
use crate::facts::cluster::{Identity, NodeState};
use crate::host::clock;
use crate::settings::Wait;
use crate::values::Known;

const NODE_READY: &str = "cluster.node-ready";

/// Follows the Node as far as the settings ask, and then checks the host. It changes nothing.
pub fn for_node(engine: &mut Engine, mode: Mode, progress: Progress) -> Outcome {
    let (wait, timeout) = (engine.settings.wait, engine.settings.timeout);
    let is_there = |state: &Known<NodeState>| match wait {
        Wait::Ready => *state == Ok(NodeState::Ready),
        Wait::Registered => matches!(state, Ok(NodeState::Ready | NodeState::NotReady(_) | NodeState::Stale)),
        Wait::None => true,
    };
    let mut state = engine.facts.node_state();
    // Waiting mends neither a dead server nor the wrong cluster.
    let is_ours = matches!(engine.facts.identity(), Ok(Identity::Verified { .. }));
    if !is_there(&state) && is_ours && mode == Mode::Apply {
        let goal = format!("wait for the Node to be {}", if wait == Wait::Ready { "Ready" } else { "registered" });
        progress(Event::Started(format!("{goal}, for up to {} s", timeout.as_secs())));
        state = clock::retry(timeout, || Facts::new(engine.host, engine.settings).node_state(), is_there);
        if is_there(&state) {
            progress(Event::Finished(goal));
        }
        engine.look_again();
    }
    let mut outcome = engine.check(mode);
    if !is_there(&state) {
        let why = state.err().unwrap_or(format!("the Node was not {wait} within {} s", timeout.as_secs()));
        return outcome.unfinished(why);
    }
    for one in outcome
        .findings
        .iter_mut()
        .filter(|one| wait != Wait::Ready && one.check.id == NODE_READY && one.status() != Status::Pass)
    {
        one.finding = Finding::skip(format!("not waited for; {}", one.finding.summary()));
    }
    outcome
}
