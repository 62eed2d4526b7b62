//! How a target starts or joins a cluster, moves to another version, and leaves.

use crate::apply::Upgrading;
use crate::facts::Facts;
use crate::host::etcd::Endpoint;
use crate::host::{Output, Program};
use crate::node::Wanted;
use crate::plan::{self, Fix};
use crate::plan::{Action, Change};
use crate::settings::{Server, Settings};
use crate::targets::pasted::{Call, Pasted};
use crate::targets::reset::Reset;
use crate::values::{Known, Secret, Version};

/// Its join, as steps for the pipeline to take.
pub trait Join {
    /// Turns its own join command, or its installer's line, into settings.
    fn read_pasted(&self, pasted: &mut Pasted, call: Call) -> Known<()>;
    /// Says what is missing from the settings. An error is one of usage.
    fn validate(&self, settings: &Settings) -> Known<()>;
    /// `flags` are the pasted ones that have no place in its config.
    fn join(&self, facts: &Facts, wanted: &Wanted, flags: &[String]) -> Known<Vec<Step>>;

    /// Fails for a token that no cluster of its kind has made.
    fn validate_token(&self, _: &Settings) -> Known<()> {
        Ok(())
    }

    /// What on the host stands against the settings, once the cluster has answered. An error is one of usage.
    fn validate_host(&self, _: &Facts, _: &Wanted) -> Known<()> {
        Ok(())
    }

    /// Whether a host that looks like a member is one whose join has failed, and is to be joined again.
    fn is_retried(&self, _: &Facts, _: &Wanted) -> Known<bool> {
        Ok(false)
    }

    /// Whether a failed join has got this host into etcd. The cluster may then have no quorum until it runs again, so
    /// nothing can be asked of the cluster, and nothing may keep the host from starting.
    fn is_in_etcd(&self, _: &Facts, _: &Wanted) -> Known<bool> {
        Ok(false)
    }

    /// What leaves the host ready for another try, once a join was stopped because the kubelet died.
    fn clear_up(&self, _: &Facts) -> Known<Vec<Step>> {
        Ok(Vec::new())
    }
}

/// How it starts a cluster. The pipeline is that of a join.
pub trait Init {
    /// Says what in the settings stands against it. An error is one of usage.
    fn validate_init(&self, facts: &Facts, wanted: &Wanted) -> Known<()>;

    fn init(&self, facts: &Facts, wanted: &Wanted, flags: &[String]) -> Known<Vec<Step>>;

    /// The flags with which `nodeready join` finds this cluster, and a command that prints a token for it.
    fn join_flags(&self, facts: &Facts) -> Known<(Vec<String>, String)>;

    /// One that is there, and valid.
    fn join_token(&self, facts: &Facts) -> Known<Secret>;
}

pub enum Step {
    /// It is only said.
    Note(String),
    /// `undo` can take these back.
    Change(Vec<Change>),
    /// The same, for what can be known only after the steps before it.
    ChangeLater(fn(&Facts) -> Known<Vec<Change>>),
    /// From here on, the journal has this run as a join.
    Begin,
    /// It is never undone.
    ForGood(Action),
    Run(Delegation),
}

/// One of the target's own programs.
pub struct Delegation {
    /// The text of a file that only root can read. `program` is given its path.
    pub input: String,
    pub program: Box<dyn Fn(String) -> Program>,
    /// It waits for the kubelet, so it is stopped once the kubelet's log shows a fatal error.
    pub waits_for_kubelet: bool,
    /// An error must not repeat a secret.
    pub judge: Box<dyn Fn(Output) -> Known<()>>,
}

/// Its upgrade, as steps for the pipeline to take. Each list may be asked for again, after a run that was cut short.
pub trait Upgrade {
    /// That of this node's own API server, where that does not come with the kubelet.
    fn api_server_version(&self, _: &Facts) -> Known<Option<Version>> {
        Ok(None)
    }

    /// Before the drain: gets the new programs. An error says why it cannot be upgraded.
    fn fetch(&self, facts: &Facts, upgrading: &Upgrading) -> Known<Vec<Step>>;

    /// For an upgrade that stops before the switch: takes back whatever could move the kubelet later.
    fn withdraw(&self, _: &Facts, _: &Upgrading) -> Known<Vec<Step>> {
        Ok(Vec::new())
    }

    /// Puts the new programs in place. The pipeline then restarts the service.
    fn switch(&self, facts: &Facts, upgrading: &Upgrading) -> Known<Vec<Step>>;

    /// The files that a worker gets back as they were, if it fails.
    fn kept_files(&self, facts: &Facts) -> Vec<String>;

    /// What else goes back, once the node runs on those.
    fn revert(&self, _: &Facts, _: &Upgrading) -> Known<Vec<Step>> {
        Ok(Vec::new())
    }
}

/// What leaving takes.
pub trait Leave {
    /// `None` where no join has left anything to reset.
    fn reset(&self, facts: &Facts, is_control_plane: bool) -> Known<Option<Reset>>;
    /// Paths that only a control-plane node has. Every target is asked, since another's may be left on the host.
    fn control_plane_paths(&self, facts: &Facts) -> Known<Vec<String>>;

    /// Where the provisioner that it brings keeps volumes. Every target is asked here too.
    fn volume_folders(&self, _: &Facts) -> Known<Vec<String>> {
        Ok(Vec::new())
    }

    /// The other servers that a server knows of.
    fn other_servers(&self, _: &Facts) -> Vec<Server> {
        Vec::new()
    }

    fn etcd(&self) -> Option<&dyn Etcd> {
        None
    }
}

/// The etcd member that a target runs on a control-plane node.
pub trait Etcd {
    fn folder(&self, facts: &Facts) -> String;
    /// The name of the member whose data is here, unless that has been removed.
    fn member(&self, facts: &Facts) -> Known<Option<String>>;
    /// Whether this server keeps the cluster in SQLite instead.
    fn has_sqlite(&self, facts: &Facts) -> Known<bool>;
    fn own_url(&self, facts: &Facts) -> String;
    /// The URLs of the other members, as far as they are known without asking one.
    fn peers(&self, facts: &Facts) -> Vec<String>;
    fn endpoint(&self, facts: &Facts, url: &str) -> Known<Endpoint>;
}

impl Step {
    /// For a plan.
    pub fn words(&self, facts: &Facts) -> Known<Vec<String>> {
        Ok(match self {
            Self::Change(changes) => {
                let steps = plan::fold(facts, [("", &Fix::new("", changes.clone()))])?;
                steps.iter().map(|planned| planned.step.to_string()).collect()
            }
            Self::ForGood(action) => vec![action.to_string()],
            Self::Run(Delegation { program, .. }) => vec![format!("run `{}`", program("FILE".to_owned()))],
            Self::Note(words) => vec![words.clone()],
            Self::ChangeLater(_) | Self::Begin => Vec::new(),
        })
    }
}
