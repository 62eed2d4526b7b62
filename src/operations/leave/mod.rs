//! Leaving: drain, etcd, stop, unmount, the target's own reset, what that leaves, and last the Node object.

mod hazards;
mod remains;
#[cfg(test)]
mod tests;

use self::remains::Remains;
use super::Operation;
use super::etcd::Parting;
use super::node::{FEATURE_LABEL, Node, elsewhere, leads_here};
use crate::apply::{Event, Failure, Progress, Run, Session};
use crate::engine::Exit;
use crate::facts::{Facts, services};
use crate::host::Host;
use crate::node::cluster::Admin;
use crate::node::{self, kubelet};
use crate::plan::{Action, Service};
use crate::settings::Settings;
use crate::targets;
use crate::targets::reset::Reset;
use crate::values::Known;
use crate::values::text::{and_list, count};

const DELETION: &str = "delete the Node and its NodeFeature objects";

/// What leaving takes, and how far it has got.
#[derive(Clone, Default)]
pub struct Departure {
    pub node: String,
    /// In words; once it is under way, what has been done.
    pub steps: Vec<String>,
    /// What cannot be brought back.
    pub losses: Vec<String>,
    /// What the reset is kept from, or leaves though one might not think so.
    pub kept: Vec<String>,
    pub refusals: Vec<String>,
    /// For whoever has the cluster's credentials.
    pub commands: Vec<String>,
    pub is_plan: bool,
    pub run: Option<u32>,
    pub error: Option<String>,
}

impl Departure {
    pub fn exit(&self) -> Exit {
        match (&self.error, self.refusals.is_empty()) {
            (Some(_), _) => Exit::Failed,
            (None, false) => Exit::NotReady,
            (None, true) => Exit::Done,
        }
    }
}

pub struct Leave<'a> {
    host: &'a Host,
    settings: &'a Settings,
    progress: Progress<'a>,
    may_be_control_plane: bool,
    node: Option<Node<'a>>,
    /// The kubeconfig leads to a server that will still be there.
    deletes_the_node: bool,
    parting: Parting,
    stop: Option<Action>,
    reset: Option<Reset>,
    remains: Remains,
    pub plan: Departure,
}

impl Operation for Leave<'_> {
    type Report = Departure;
    const COMMAND: &'static str = Run::LEAVE;

    fn admit(&mut self) -> Known<Option<Departure>> {
        Ok((!self.has_work()).then(|| self.plan.clone()))
    }

    fn carry_out(&mut self, session: &mut Session) -> (Departure, Option<Failure>) {
        let mut departure = self.not_begun();
        let failure = self.steps(session, &mut departure).err().map(Failure::from);
        (Departure { error: failure.clone().map(|failure| failure.error), ..departure }, failure)
    }

    fn finish(&self, departure: Option<Departure>, run: Known<Option<u32>>) -> Departure {
        let departure = departure.unwrap_or_else(|| self.not_begun());
        match run {
            Ok(run) => Departure { run, ..departure },
            Err(why) => Departure { error: Some(why.into()), ..departure },
        }
    }
}

impl<'a> Leave<'a> {
    /// Changes nothing.
    pub fn prepare(
        host: &'a Host,
        settings: &'a Settings,
        admin: Option<Admin<'a>>,
        may_be_control_plane: bool,
        progress: Progress<'a>,
    ) -> Known<Self> {
        let facts = Facts::new(host, settings);
        // A damaged certificate is one of the reasons to leave.
        let given = settings.node_name.as_ref().map(ToString::to_string);
        let name = node::cluster::node_name(&facts)
            .or_else(|why| given.ok_or(why.reworded(|why| format!("{why}: pass --node-name"))))?;
        let (reset, mut refusals) = hazards::assess(&facts, may_be_control_plane);
        let parting = if refusals.is_empty() { Parting::foresee(&facts) } else { Parting::NoMember };
        if let Parting::Refusal(why) = &parting {
            refusals.push(why.clone());
        }
        let plan = Departure { node: name.clone(), refusals, is_plan: true, ..Departure::default() };
        let mut leave = Self {
            host,
            settings,
            progress,
            may_be_control_plane,
            node: None,
            deletes_the_node: false,
            parting,
            stop: None,
            reset,
            remains: Remains::default(),
            plan,
        };
        // What could not be read for the reset would fail here too, and hide the refusal.
        if leave.plan.refusals.is_empty() {
            admin.map(|admin| leave.find_the_node(&facts, admin)).transpose()?;
            leave.lay_out(&facts)?;
        }
        Ok(leave)
    }

    pub fn has_work(&self) -> bool {
        self.plan.refusals.is_empty() && !self.plan.steps.is_empty()
    }

    fn not_begun(&self) -> Departure {
        Departure { node: self.plan.node.clone(), commands: self.plan.commands.clone(), ..Departure::default() }
    }

    fn find_the_node(&mut self, facts: &Facts, admin: Admin<'a>) -> Known<()> {
        let name = &self.plan.node;
        let goes_too = targets::of(facts).runs_control_plane(facts)? && leads_here(facts, &admin, name)?;
        let staying =
            if let Parting::Removal(removal) = &self.parting { removal.servers_that_stay() } else { Vec::new() };
        let other = goes_too.then(|| elsewhere(facts, &admin, name, &staying)).flatten();
        self.deletes_the_node = self.parting != Parting::LastMember && (!goes_too || other.is_some());
        self.node = Some(Node::find(facts, other.unwrap_or(admin), name)?);
        Ok(())
    }

    fn lay_out(&mut self, facts: &Facts) -> Known<()> {
        let Self { node, deletes_the_node, parting, stop, reset, remains, plan, .. } = self;
        let service = Service::new(&kubelet::service(facts), services::init(facts));
        *stop =
            (reset.is_some() && services::definition(facts, &service.name)?.is_some()).then_some(Action::Stop(service));
        *remains = Remains::foresee(facts)?;
        let volumes = hazards::volumes(facts)?.len();

        if let Some(pods) = node.as_ref().map(Node::pods).transpose()? {
            plan.steps.push(format!("cordon the Node, and evict {}", count(pods.len(), "pod")));
            plan.losses.extend(
                pods.iter()
                    .filter(|pod| pod.is_bare)
                    .map(|pod| format!("the pod {pod}, which no controller will recreate")),
            );
        }
        match parting {
            Parting::Removal(removal) => plan.steps.push(removal.to_string()),
            Parting::LastMember => plan.losses.push("the whole cluster, since no other server has its data".to_owned()),
            Parting::NoMember | Parting::Refusal(_) => {}
        }
        plan.steps.extend(stop.iter().map(ToString::to_string));
        plan.steps.extend(
            (volumes > 0).then(|| format!("unmount {}, and stop if any stays mounted", count(volumes, "volume"))),
        );
        plan.steps
            .extend(reset.iter().flat_map(Reset::actions).chain(remains.actions(facts)?).map(|step| step.to_string()));
        plan.steps.extend(deletes_the_node.then(|| DELETION.to_owned()));
        plan.losses.extend(reset.iter().flat_map(Reset::losses));
        plan.kept.extend(reset.iter().flat_map(|reset| reset.kept.clone()));
        if !*deletes_the_node && *parting != Parting::LastMember && kubelet::is_member(facts)? {
            plan.commands = commands(&plan.node).split_off(usize::from(node.is_some()));
        }
        Ok(())
    }

    fn steps(&self, session: &mut Session, departure: &mut Departure) -> Known<()> {
        let (facts, progress) = (|| Facts::new(self.host, self.settings), self.progress);
        let done = &mut departure.steps;
        if let Some(node) = &self.node {
            progress(Event::Started("drain the Node".to_owned()));
            let kubelet_runs = kubelet::is_member(&facts())? && kubelet::complaint(&facts()) == Ok(None);
            node.drain(session.guard(), self.settings.timeout, kubelet_runs)
                .map_err(|why| why.context("cannot drain"))?;
            done.push("drain the Node".to_owned());
        }
        if self.parting != Parting::NoMember {
            progress(Event::Started("leave etcd".to_owned()));
            match Parting::carry_out(facts, session.guard()).map_err(|why| why.context("cannot leave etcd"))? {
                Parting::Removal(removal) => done.push(removal.to_string()),
                Parting::Refusal(why) => departure.refusals.push(why),
                Parting::LastMember if self.parting != Parting::LastMember => {
                    departure
                        .refusals
                        .push("its etcd member is now the last one: run `nodeready leave` again".to_owned());
                }
                Parting::LastMember | Parting::NoMember => {}
            }
            if !departure.refusals.is_empty() {
                return Ok(());
            }
        }
        let mut take = |action: &Action| session.take_for_good(action.clone()).map(|()| done.push(action.to_string()));
        self.stop.iter().try_for_each(&mut take)?;
        // One may go along with another, so only what stays counts.
        let errors: Vec<_> =
            hazards::volumes(&facts())?.into_iter().filter_map(|path| take(&Action::Unmount { path }).err()).collect();
        // The question may have stood open for long, and a volume may have hidden something.
        let reset;
        (reset, departure.refusals) = hazards::assess(&facts(), self.may_be_control_plane);
        if let Some(more @ [_, ..]) = reset.as_ref().map(|reset| reset.beyond(self.reset.as_ref())).as_deref() {
            departure.refusals.push(format!(
                "the reset would now erase {}, which the plan did not list: run `nodeready leave` again",
                and_list(more)
            ));
        }
        if let staying @ [_, ..] = &hazards::volumes(&facts())?[..] {
            departure.refusals.push(format!(
                "a reset would erase what is still mounted, on {} ({}). The kubelet is stopped; unmount that, and run \
                 `nodeready leave` again",
                and_list(staying),
                errors.first().map_or("it was mounted again".to_owned(), ToString::to_string)
            ));
        }
        if !departure.refusals.is_empty() {
            return Ok(());
        }
        if let Some(reset) = reset {
            (departure.losses, departure.kept) = (reset.losses(), reset.kept.clone());
            reset.actions().iter().try_for_each(&mut take)?;
        }
        self.remains.actions(&facts())?.iter().try_for_each(&mut take)?;
        if let Some(node) = self.node.as_ref().filter(|_| self.deletes_the_node) {
            node.delete(session.guard()).map_err(|why| {
                departure.commands = commands(&departure.node).split_off(1);
                why.context("the host has left the cluster, but its Node could not be deleted")
            })?;
            done.push(DELETION.to_owned());
        }
        Ok(())
    }
}

fn commands(node: &str) -> Vec<String> {
    let node = shlex::try_quote(node).unwrap_or_default();
    vec![
        format!("kubectl drain {node} --ignore-daemonsets --delete-emptydir-data"),
        format!("kubectl delete node {node}"),
        format!("kubectl delete nodefeatures -A -l {FEATURE_LABEL}={node}"),
    ]
}
