//! Taking a member out of service, and giving it back. The cluster holds all of that state, so any later run finds it.

use super::budget::{Budget, LEASE};
use super::etcd;
use super::node::Node;
use crate::apply::{Event, Progress};
use crate::engine::Work;
use crate::facts::Facts;
use crate::host::{Guard, clock, failpoint, interrupt, operator};
use crate::node::cluster::{self, Admin, Cordon};
use crate::node::{control_plane, kubelet};
use crate::targets;
use crate::values::text::{and_list, count};
use crate::values::{Error, Known};

pub struct Outage<'a> {
    node: Node<'a>,
    budget: Budget<'a>,
    progress: Progress<'a>,
    /// As last seen or made.
    pub cordon: Cordon,
    pub holds_a_slot: bool,
}

/// The kubeconfig that is given, or else a control-plane node's own. An error is one of usage.
pub fn admin<'a>(facts: &Facts<'a>, command: &str) -> Known<Admin<'a>> {
    if !kubelet::is_member(facts)? {
        return Err(Error::usage(format!(
            "`{command}` is for a node that has joined a cluster, and this host has not"
        )));
    }
    let given = facts.settings.kubeconfig.as_deref().map(|file| admin_in(facts, file));
    given.or_else(|| own_admin(facts)).ok_or(Error::usage(format!(
        "`{command}` drains the node, which the kubelet's credentials do not allow: pass --kubeconfig FILE"
    )))?
}

/// `None` on a worker.
pub fn own_admin<'a>(facts: &Facts<'a>) -> Option<Known<Admin<'a>>> {
    let own = targets::of(facts).admin_kubeconfig(facts).filter(|_| control_plane::runs_here(facts) == Ok(true));
    own.map(|file| admin_in(facts, &file))
}

fn admin_in<'a>(facts: &Facts<'a>, file: &str) -> Known<Admin<'a>> {
    cluster::admin(facts, file, &String::from_utf8_lossy(&operator::file(file)?))
}

impl<'a> Outage<'a> {
    pub fn find(facts: &Facts, admin: Admin<'a>, progress: Progress<'a>) -> Known<Self> {
        let name = cluster::node_name(facts)?;
        // Two at once could cost etcd its quorum.
        let size = if control_plane::runs_here(facts)? { 1 } else { facts.settings.budget.get().into() };
        let (node, budget) = (Node::find(facts, admin.clone(), &name)?, Budget { admin, node: name, size });
        Ok(Self {
            cordon: node.cordon()?,
            holds_a_slot: budget.holders()?.contains(&budget.node),
            node,
            budget,
            progress,
        })
    }

    /// Whether an earlier run has taken the node out, and not given it back.
    pub fn is_open(&self) -> bool {
        self.holds_a_slot || self.cordon == Cordon::Ours
    }

    /// Why the node is not to be taken out now.
    pub fn objection(&self, facts: &Facts) -> Known<Option<String>> {
        let bare: Vec<_> = self.node.pods()?.into_iter().filter(|pod| pod.is_bare).collect();
        if !bare.is_empty() && !facts.settings.evict_unmanaged {
            return Ok(Some(format!(
                "no controller would recreate {}: pass --evict-unmanaged to evict anyway",
                and_list(bare)
            )));
        }
        let holders = self.budget.holders()?;
        Ok(match self.budget.has_room(&holders) {
            true => etcd::objection_to_an_outage(facts),
            false => facts.settings.budget_timeout.is_zero().then(|| self.held_back(&holders)),
        })
    }

    fn held_back(&self, holders: &[String]) -> String {
        format!(
            "the maintenance budget ({} out of service at once) is used by {}. A node that has failed keeps its slot: \
             run `nodeready maintain` on it, or if it is gone, remove its name with `kubectl -n kube-system edit \
             lease {LEASE}`",
            count(self.budget.size, "node"),
            and_list(holders)
        )
    }

    /// In words, for a plan.
    pub fn steps_out(&self) -> Known<Vec<String>> {
        let slot = (!self.holds_a_slot).then(|| format!("take a slot in the maintenance budget (the Lease {LEASE})"));
        let cordon = (self.cordon == Cordon::None).then(|| "cordon the Node".to_owned());
        let pods = self.node.pods()?.len();
        let drain = (pods > 0).then(|| format!("evict {}, whose emptyDir data is lost", count(pods, "pod")));
        Ok([slot, cordon, drain].into_iter().flatten().collect())
    }

    pub fn steps_back(&self) -> Vec<String> {
        let uncordon = if self.cordon == Cordon::Theirs {
            "leave the Node cordoned, as it was before"
        } else {
            "uncordon the Node"
        };
        vec![
            "wait until the node is READY, and run a test pod sandbox".to_owned(),
            format!("{uncordon}, and give up the slot"),
        ]
    }

    /// False where the node is held back, which `work` then says.
    pub fn take_a_slot(&mut self, facts: &Facts, guard: &Guard, work: &mut Work) -> Known<bool> {
        let is_in = |holders: &Vec<String>| holders.contains(&self.budget.node);
        let (mut holders, patience) = (self.budget.take(guard)?, facts.settings.budget_timeout);
        if !is_in(&holders) && !patience.is_zero() {
            let goal = format!("wait for {} to be back, for up to {} s", and_list(&holders), patience.as_secs());
            (self.progress)(Event::Started(goal));
            clock::back_off(patience, || {
                interrupt::check().is_err() || self.budget.take(guard).is_ok_and(|all| is_in(&all))
            });
            holders = self.budget.holders()?;
        }
        if !is_in(&holders) {
            work.refusal = Some(self.held_back(&holders));
        } else if !std::mem::replace(&mut self.holds_a_slot, true) {
            self.did(work, "take a slot");
            // The wait may have been long.
            work.refusal = etcd::objection_to_an_outage(&facts.refreshed());
            work.refusal.is_some().then(|| self.give_back(guard, work)).transpose()?;
        }
        Ok(work.refusal.is_none())
    }

    pub fn drain(&mut self, facts: &Facts, guard: &Guard, work: &mut Work) -> Known<()> {
        self.cordon = self.node.cordon()?;
        if self.cordon == Cordon::None {
            self.node.set_our_cordon(guard, true)?;
            self.cordon = Cordon::Ours;
            self.did(work, "cordon the Node");
        }
        (self.progress)(Event::Started("drain the Node".to_owned()));
        let kubelet_runs = kubelet::complaint(facts) == Ok(None);
        self.node.drain(guard, facts.settings.timeout, kubelet_runs).map_err(|why| why.context("cannot drain"))?;
        self.did(work, "drain the Node");
        Ok(())
    }

    /// Lifts a cordon of ours, and no other.
    pub fn uncordon(&mut self, guard: &Guard, work: &mut Work) -> Known<()> {
        self.cordon = self.node.cordon()?;
        if self.cordon == Cordon::Ours {
            self.node.set_our_cordon(guard, false).map_err(|why| why.context("cannot uncordon the Node"))?;
            self.cordon = Cordon::None;
            self.did(work, "uncordon the Node");
        }
        Ok(())
    }

    pub fn give_back(&mut self, guard: &Guard, work: &mut Work) -> Known<()> {
        self.uncordon(guard, work)?;
        self.budget.release(guard).map_err(|why| why.context("cannot give up the slot"))?;
        if std::mem::take(&mut self.holds_a_slot) {
            self.did(work, "give up the slot");
        }
        Ok(())
    }

    /// The work, with how it leaves the node.
    pub fn noted_in(&self, work: Work) -> Work {
        Work { is_cordoned: self.cordon != Cordon::None, holds_a_slot: self.holds_a_slot, ..work }
    }

    fn did(&self, work: &mut Work, step: &str) {
        failpoint::pass(format_args!("did {step}"));
        (self.progress)(Event::Finished(step.to_owned()));
        work.steps.push(step.to_owned());
    }
}
