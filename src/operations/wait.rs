//! Waiting for the Node.

use std::time::Duration;

use super::Stages;
use super::watch::Watch;
use crate::apply::Event;
use crate::engine::{Assessed, Mode, Outcome};
use crate::facts::{Facts, Kept, services};
use crate::findings::{Finding, Status};
use crate::host::{clock, interrupt};
use crate::node::cluster::{self, Identity, NodeState};
use crate::node::kubelet;
use crate::settings::Wait;
use crate::targets;
use crate::values::{Error, Known};

/// How long a signal, or a cause in the log, may go unseen.
const WATCH: Duration = Duration::from_secs(2);

fn own_state(facts: &Facts) -> Known<NodeState> {
    let table = targets::table(facts);
    if !kubelet::is_member(facts)? {
        return Err(Error::failed(format!(
            "{} has not received its certificate from the server",
            kubelet::service(facts)
        )));
    }
    let activity = || services::activity(facts, &kubelet::service(facts));
    let state = match kubelet::runs_pods(facts) {
        true => cluster::node_state(facts)?,
        false if activity()?.running => NodeState::Ready,
        false => NodeState::NotReady(format!("{} is not running", table.name)),
    };
    // The Node turns Ready before k3s has started its network, which may still crash k3s.
    if state == NodeState::Ready && table.embeds_kubelet && activity().is_ok_and(|own| own.starting) {
        return Ok(NodeState::NotReady(format!("{} is still starting", table.name)));
    }
    Ok(state)
}

impl Stages<'_> {
    /// Follows the Node as far as the settings ask, and then checks the host. It changes nothing.
    pub fn wait(&mut self, watch: Option<&Watch>, mode: Mode) -> Outcome {
        let (engine, progress) = (&mut self.engine, self.progress);
        let (wait, timeout) = (engine.settings.wait, engine.settings.timeout);
        let is_there = |state: &Known<NodeState>| match wait {
            Wait::Ready => *state == Ok(NodeState::Ready),
            Wait::Registered => matches!(state, Ok(NodeState::Ready | NodeState::NotReady(_) | NodeState::Stale)),
            Wait::None => true,
        };
        let (mut state, mut cause) = (own_state(&engine.facts), None);
        // Waiting mends neither a dead server nor the wrong cluster. A first node's own server is still starting.
        let is_ours =
            self.starts_a_cluster || matches!(cluster::identity(&engine.facts), Ok(Identity::Verified { .. }));
        if !is_there(&state) && is_ours && mode == Mode::Apply {
            let goal = format!("wait for the Node to be {}", if wait == Wait::Ready { "Ready" } else { "registered" });
            progress(Event::Started(format!("{goal}, for up to {} s", timeout.as_secs())));
            let mut identity = Kept::default();
            let look = || {
                let facts = Facts::new(engine.host, engine.settings).knowing(std::mem::take(&mut identity));
                let state = own_state(&facts);
                // TLS verifies the server at each request anyway.
                if state.is_ok() {
                    identity = facts.kept(cluster::IDENTITY);
                }
                (state, watch.and_then(Watch::cause), facts)
            };
            (state, cause, _) = clock::follow(
                timeout,
                look,
                |(state, cause, _)| is_there(state) || cause.is_some() || interrupt::check().is_err(),
                |(_, _, facts)| cluster::watch_node(facts, WATCH).is_ok(),
            );
            if is_there(&state) {
                progress(Event::Finished(goal));
            }
            engine.refresh_facts();
        }
        // A new member has its own kubelet config and certificate, which now speak for the cluster.
        engine.wanted = engine.resolve();
        let mut outcome = engine.check(mode);
        if !is_there(&state) {
            cause.into_iter().for_each(|cause| outcome.put(cause.as_finding()));
            let why = interrupt::check()
                .and(cause.map_or(Ok(()), |cause| Err(Error::failed(&cause.summary))))
                .and(state)
                .err()
                .unwrap_or(Error::timed_out(format!("the Node was not {wait} within {} s", timeout.as_secs())));
            return outcome.unfinished(why);
        }
        if wait == Wait::Ready && mode == Mode::Apply {
            outcome = engine.settle(outcome);
        }
        let needs_ready_node = |one: &&mut Assessed| one.check.scope.needs_ready_node && one.status() != Status::Pass;
        for one in outcome.findings.iter_mut().filter(|one| wait != Wait::Ready && needs_ready_node(one)) {
            one.finding = Finding::skip(format!("not waited for; {}", one.finding.summary()));
        }
        outcome
    }
}
