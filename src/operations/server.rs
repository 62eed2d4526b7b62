//! Waiting for a server that is still coming up.

use std::time::Duration;

use super::Stages;
use crate::apply::Event;
use crate::facts::Facts;
use crate::host::{clock, interrupt};
use crate::node::cluster::{self, TokenVerdict, Unreachable};
use crate::node::kubelet;
use crate::values::ErrorKind;

/// A new API server answers before its controller has signed `cluster-info` for any bootstrap token.
const FIRST_SIGNING: Duration = Duration::from_secs(120);

impl Stages<'_> {
    /// A server may answer for some time before it takes nodes. Just after a boot, any server may be out of reach.
    pub fn wait_for_server(&mut self) {
        self.wait_for_a_server(self.resume.reboots > 0);
    }

    pub fn wait_for_a_server(&mut self, has_just_booted: bool) {
        let (engine, progress) = (&mut self.engine, self.progress);
        let settings = engine.settings;
        let is_asked_to = settings.wait_for_server.is_some();
        let is_coming = |facts: &Facts| match cluster::reach(facts) {
            Ok(Err(Unreachable::Starting)) => true,
            Ok(Err(Unreachable::Fault(_) | Unreachable::Status(500..))) => has_just_booted || is_asked_to,
            Ok(Err(_)) => is_asked_to,
            Err(why) => why.is(ErrorKind::Busy),
            Ok(Ok(())) => false,
        };
        let limit = settings.wait_for_server.unwrap_or(settings.timeout);
        if is_coming(&engine.facts) {
            progress(Event::Started(format!("wait for the server to start, for up to {} s", limit.as_secs())));
            clock::back_off(limit, || interrupt::check().is_err() || !is_coming(&engine.facts.refreshed()));
            engine.refresh_wanted();
        }
        let is_unsigned = |facts: &Facts| {
            kubelet::is_member(facts) == Ok(false)
                && matches!(cluster::token_verdict(facts), Ok(TokenVerdict::NoSuchId(_)))
        };
        if is_asked_to && is_unsigned(&engine.facts) {
            let limit = limit.min(FIRST_SIGNING);
            let goal = format!("wait for the cluster to accept the token, for up to {} s", limit.as_secs());
            progress(Event::Started(goal));
            clock::back_off(limit, || interrupt::check().is_err() || !is_unsigned(&engine.facts.refreshed()));
            engine.refresh_wanted();
        }
    }
}
