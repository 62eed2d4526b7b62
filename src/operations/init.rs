//! Starting a cluster: a join with no server, that ends with the line by which others join.

use super::stages::NEW_CLUSTER;
use super::{Join, Operation, Stages};
use crate::apply::{Failure, Session};
use crate::engine::{Exit, Mode, Outcome, Work};
use crate::node::cluster::{self, NodeState};
use crate::node::{control_plane, kubelet};
use crate::targets;
use crate::values::{Error, Known};

pub struct Init<'a> {
    join: Join<'a>,
    target: &'static dyn targets::Init,
    prints_token: bool,
}

impl Operation for Init<'_> {
    type Report = Outcome;
    const COMMAND: &'static str = "init";

    fn admit(&mut self) -> Known<Option<Outcome>> {
        let engine = &self.join.stages.engine;
        if engine.settings.server.is_some() || engine.settings.discovery_file.is_some() {
            return Err(Error::usage(
                "`init` starts a new cluster, but a server is given: remove --server or the `server` setting, or run \
                 `nodeready join`",
            ));
        }
        let refusal = match kubelet::is_member(&engine.facts)? {
            true if !control_plane::runs_here(&engine.facts)? => {
                Some("it is already a worker of a cluster: run `nodeready leave` first")
            }
            // A target that holds its kubelet goes on trying by itself.
            true if engine.wanted.resumes_a_join && !engine.wanted.table().embeds_kubelet => {
                Some("an earlier `init` did not finish: run `nodeready leave --control-plane`, and then `init` again")
            }
            _ => None,
        };
        match refusal {
            Some(why) => Ok(Some(engine.check(Mode::Apply).with(Work { refusal: Some(why.to_owned()), ..work() }))),
            None => Ok(self.join.admit()?.map(|outcome| self.described(outcome))),
        }
    }

    fn carry_out(&mut self, session: &mut Session) -> (Outcome, Option<Failure>) {
        let (outcome, failure) = self.join.carry_out(session);
        // The control plane's files are half-way, and only the journal can tell.
        let stopped =
            outcome.unfinished.as_ref().filter(|_| outcome.joined.is_none()).map(|why| Error::failed(why).into());
        (outcome, failure.or(stopped.filter(|_| session.has_joined())))
    }

    fn finish(&self, outcome: Option<Outcome>, run: Known<Option<u32>>) -> Outcome {
        self.described(self.join.finish(outcome, run))
    }
}

fn work() -> Work {
    Work::new(Init::COMMAND, "runs the cluster's control plane")
}

impl<'a> Init<'a> {
    pub fn new(stages: Stages<'a>, prints_token: bool, dry_run: bool) -> Known<Self> {
        let target = stages.engine.wanted.target.value;
        let target = target.first_node().ok_or(Error::usage(format!("{target} cannot start a cluster")))?;
        let mut join = Join::new(stages, dry_run)?;
        (join.init, join.stages.starts_a_cluster) = (Some(target), true);
        Ok(Self { join, target, prints_token })
    }

    fn described(&self, mut outcome: Outcome) -> Outcome {
        let (facts, mut work) = (self.join.stages.engine.facts.refreshed(), work());
        if outcome.joined.is_some() && outcome.mode == Mode::Preview {
            work.steps = vec![
                "apply the fixes below, and any that turn out to be needed after them".to_owned(),
                format!(
                    "if no check fails, run a test pod sandbox, and start {NEW_CLUSTER} with {}",
                    outcome.wanted.target.value
                ),
            ];
        }
        if outcome.is_member && outcome.exit() == Exit::Done {
            outcome.joined = outcome.joined.and(cluster::server(&facts).ok().flatten());
            if matches!(cluster::node_state(&facts), Ok(NodeState::NotReady(_))) && !outcome.wanted.table().bundles_cni
            {
                work.notes.push("the cluster still needs a CNI add-on: no Node is Ready, and no pod gets an address, until one is applied".to_owned());
            }
            if let Err(why) = self.invite(&mut work) {
                work.notes.push(format!("cannot print the join command for other nodes: {why}"));
            }
        }
        outcome.with(work)
    }

    fn invite(&self, work: &mut Work) -> Known<()> {
        let facts = self.join.stages.engine.facts.refreshed();
        let (flags, token_command) = self.target.join_flags(&facts)?;
        let token = match self.prints_token.then(|| self.target.join_token(&facts)) {
            Some(Ok(token)) => ["--token".to_owned(), token.expose().to_owned()],
            unknown => {
                let why =
                    unknown.and_then(Result::err).map_or("pass --print-token to include it".to_owned(), String::from);
                work.notes.push(format!(
                    "the token is left out of the join command: {why}. To get a token for --token-file, run \
                     `{token_command}` on this node"
                ));
                ["--token-file".to_owned(), "FILE".to_owned()]
            }
        };
        let words = ["nodeready", "join"].into_iter().chain(flags.iter().chain(&token).map(String::as_str));
        work.join_command = Some(shlex::try_join(words).map_err(Error::failed)?);
        Ok(())
    }
}
