//! Leaving: drain, stop, unmount, the target's own reset, what that leaves, and last the Node object.

mod cluster;
mod hazards;
mod remains;

use self::cluster::{FEATURE_LABEL, Node};
use self::remains::Remains;
use crate::apply::{Event, Failure, Progress, Run, Session};
use crate::engine::Exit;
use crate::facts::cluster::Admin;
use crate::facts::{Facts, kubelet};
use crate::host::Host;
use crate::plan::{Action, Service, Task};
use crate::settings::Settings;
use crate::values::Known;
use crate::values::text::{and_list, count};

/// What leaving takes, and how far it has got.
#[derive(Clone, Default)]
pub struct Departure {
    pub node: String,
    /// In words; once it is under way, what has been done.
    pub steps: Vec<String>,
    /// What cannot be brought back.
    pub losses: Vec<String>,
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
    may_be_control_plane: bool,
    node: Option<Node<'a>>,
    stop: Option<Action>,
    reset: Option<Action>,
    remains: Remains,
    pub plan: Departure,
}

impl<'a> Leave<'a> {
    /// Changes nothing.
    pub fn prepare(
        host: &'a Host,
        settings: &'a Settings,
        admin: Option<Admin<'a>>,
        may_be_control_plane: bool,
    ) -> Known<Self> {
        let facts = Facts::new(host, settings);
        // A damaged certificate is one of the reasons to leave.
        let given = settings.node_name.as_ref().map(ToString::to_string);
        let name = facts.node_name().or_else(|why| given.ok_or(format!("{why}: pass --node-name")))?;
        let mut plan = Departure {
            refusals: hazards::refusals(&facts, may_be_control_plane)?,
            is_plan: true,
            ..Departure::default()
        };
        let node = admin.map(|admin| Node::find(&facts, admin, &name)).transpose()?;
        let reset = reset(&facts).unwrap_or_else(|why| {
            plan.refusals.push(why);
            None
        });
        let service = Service::new(facts.node_service(), facts.init());
        let stop = (reset.is_some() && facts.definition(&service.name)?.is_some()).then_some(Action::Stop(service));
        let (remains, volumes) = (Remains::foresee(&facts)?, hazards::volumes(&facts)?.len());

        if let Some(pods) = node.as_ref().map(Node::pods).transpose()? {
            plan.steps.push(format!("cordon the Node, and evict {}", count(pods.len(), "pod")));
            plan.losses.extend(
                pods.iter()
                    .filter(|pod| pod.is_bare)
                    .map(|pod| format!("the pod {pod}, which nothing will start elsewhere")),
            );
        }
        plan.steps.extend(stop.iter().map(ToString::to_string));
        plan.steps
            .extend((volumes > 0).then(|| format!("unmount {}, and stop if one stays", count(volumes, "volume"))));
        plan.steps.extend(reset.iter().chain(&remains.actions(&facts)?).map(ToString::to_string));
        plan.steps.extend(node.as_ref().map(|_| "delete the Node and its NodeFeature objects".to_owned()));
        plan.losses.extend(reset.as_ref().map(|_| {
            match facts.is_k3s() {
                true => "the pods here with their emptyDir data, and k3s itself with its images and /etc/rancher/k3s"
                    .to_owned(),
                false => {
                    "the pods here with their emptyDir data, the node's certificates, and /etc/kubernetes/manifests"
                        .to_owned()
                }
            }
        }));
        if reset.is_some() && facts.is_k3s() && facts.program("tailscale").is_some() {
            plan.losses.push("the routes that Tailscale advertises from here, which k3s's script clears".to_owned());
        }
        if node.is_none() && facts.is_member()? {
            plan.commands = commands(&name);
        }
        Ok(Self {
            host,
            settings,
            may_be_control_plane,
            node,
            stop,
            reset,
            remains,
            plan: Departure { node: name, ..plan },
        })
    }

    pub fn carry_out(self, progress: Progress) -> Departure {
        let mut departure = Departure { is_plan: false, steps: Vec::new(), losses: Vec::new(), ..self.plan.clone() };
        let ended = Session::open(self.host, self.settings, Run::LEAVE, progress).and_then(|mut session| {
            let failure = self.steps(&mut session, &mut departure, progress).err().map(Failure::from);
            departure.run = session.close(failure.as_ref())?;
            failure.map_or(Ok(()), |failure| Err(failure.error))
        });
        Departure { error: ended.err(), ..departure }
    }

    fn steps(&self, session: &mut Session, departure: &mut Departure, progress: Progress) -> Known<()> {
        let facts = || Facts::new(self.host, self.settings);
        let done = &mut departure.steps;
        if let Some(node) = &self.node {
            progress(Event::Started("drain the Node".to_owned()));
            let kubelet_runs = facts().is_member()? && facts().kubelet_complaint() == Ok(None);
            node.drain(session.guard(), self.settings.timeout, kubelet_runs)
                .map_err(|why| format!("cannot drain: {why}"))?;
            done.push("drain the Node".to_owned());
        }
        let mut take = |action: &Action| session.take_for_good(action.clone()).map(|()| done.push(action.to_string()));
        self.stop.iter().try_for_each(&mut take)?;
        // One may go along with another, so only what stays counts.
        let errors: Vec<_> =
            hazards::volumes(&facts())?.into_iter().filter_map(|path| take(&Action::Unmount { path }).err()).collect();
        // The question may have stood open for long.
        departure.refusals = hazards::refusals(&facts(), self.may_be_control_plane)?;
        if let staying @ [_, ..] = &hazards::volumes(&facts())?[..] {
            departure.refusals.push(format!(
                "a reset would erase what is still mounted, on {} ({}). The kubelet is stopped; unmount that, and leave again",
                and_list(staying),
                errors.first().map_or("it was mounted again", |error| error.rsplit(": ").next().unwrap_or(error))
            ));
        }
        if !departure.refusals.is_empty() {
            return Ok(());
        }
        self.reset.iter().try_for_each(&mut take)?;
        self.remains.actions(&facts())?.iter().try_for_each(&mut take)?;
        if let Some(node) = &self.node {
            node.delete(session.guard()).map_err(|why| {
                departure.commands = commands(&departure.node).split_off(1);
                format!("the host has left, but its Node is not deleted: {why}")
            })?;
            done.push("delete the Node and its NodeFeature objects".to_owned());
        }
        Ok(())
    }
}

/// `None` where no join has left anything to reset.
fn reset(facts: &Facts) -> Known<Option<Action>> {
    let task = if facts.is_k3s() {
        let name = format!("{}-uninstall.sh", facts.node_service());
        match facts.program(&name) {
            None if !facts.is_member()? => return Ok(None),
            script => Task::new([script
                .ok_or(format!("{name} is not installed, so k3s was set up in another way: remove it in that way"))?]),
        }
    } else if facts.is_member()? || facts.exists(kubelet::CONFIG) || !facts.join_leftovers()?.is_empty() {
        let kubeadm = facts
            .program("kubeadm")
            .ok_or("kubeadm is not installed, so the node has joined in another way: reset it in that way")?;
        Task::new([
            kubeadm,
            "reset".to_owned(),
            "--force".to_owned(),
            format!("--cri-socket=unix://{}", facts.cri_socket()),
        ])
    } else {
        return Ok(None);
    };
    Ok(Some(Action::Run(task.lasting())))
}

fn commands(node: &str) -> Vec<String> {
    let node = shlex::try_quote(node).unwrap_or_default();
    vec![
        format!("kubectl drain {node} --ignore-daemonsets --delete-emptydir-data"),
        format!("kubectl delete node {node}"),
        format!("kubectl delete nodefeatures -A -l {FEATURE_LABEL}={node}"),
    ]
}
