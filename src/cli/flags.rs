//! The flags that several commands share. Those that are settings come from `settings/declarations.rs`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::setting_flags::Flags;
use crate::host::{Host, operator};
use crate::settings::{Entry, Group, Settings, Source};
use crate::targets::pasted::Pasted;
use crate::values::{Error, Known};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// For pasting into a bug report
    Markdown,
    /// One page with a grid of hosts by checks (`summary` only)
    Html,
    /// For node_exporter's textfile collector (`check` only)
    Prometheus,
    /// For node-problem-detector (`check` only)
    Npd,
    /// For Node Feature Discovery (`check` only)
    Nfd,
}

#[derive(Args)]
#[command(next_help_heading = "Common options", next_display_order = 100)]
pub struct Common {
    #[command(flatten)]
    profile: Flags<{ Group::Profile as u8 }>,
    /// The settings file [default: /etc/nodeready/config.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<String>,
    #[command(flatten)]
    settings: Flags<{ Group::Common as u8 }>,
    /// Work on this folder or snapshot instead of the running host. Nothing is run, and nothing outside it is touched
    #[arg(long, global = true, value_name = "PATH")]
    pub root: Option<PathBuf>,
    /// The format of the report
    #[arg(long, global = true, value_enum, default_value_t = Format::Text)]
    pub format: Format,
    /// Write the report to this file, atomically
    #[arg(long, global = true, value_name = "FILE")]
    pub output: Option<String>,
    /// Also list the checks that passed. -vv also shows each file read, program run and request made
    #[arg(short, long, global = true, action = clap::ArgAction::Count, conflicts_with = "quiet")]
    pub verbose: u8,
    /// Print only the verdict
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value_t)]
    pub color: clap::ColorChoice,
}

pub type Cluster = Flags<{ Group::Cluster as u8 }>;
pub type Sources = Flags<{ Group::Sources as u8 }>;
pub type Outage = Flags<{ Group::Outage as u8 }>;
pub type Lock = Flags<{ Group::Lock as u8 }>;
pub type ImageBuild = Flags<{ Group::ImageBuild as u8 }>;
pub type CheckOnly = Flags<{ Group::Check as u8 }>;
pub type BundleOnly = Flags<{ Group::Bundle as u8 }>;

/// A join command that is only read, for what it says of the cluster and the Node.
#[derive(Args)]
pub struct JoinCommand {
    /// A `kubeadm join …` or `k3s agent …` command, or k3s's install command, to read the cluster's settings from.
    /// It is not run
    #[arg(last = true, value_name = "COMMAND", help_heading = None)]
    pasted: Vec<String>,
}

impl JoinCommand {
    /// The settings, and `flags` with what the command has added to them.
    pub fn settings(&self, common: &Common, host: &Host, flags: Vec<Entry>) -> Known<(Settings, Vec<Entry>)> {
        let flags = Pasted::parse(&self.pasted, flags)?.settings;
        let load = if self.pasted.is_empty() { Settings::load } else { Settings::load_for_join };
        Ok((load(host, common.config.as_deref(), &flags)?, flags))
    }
}

/// What the Node is to be.
#[derive(Args)]
#[command(next_help_heading = "Node")]
pub struct Node {
    #[command(flatten)]
    node: Flags<{ Group::Node as u8 }>,
    /// Join as a control-plane node, or k3s server: short for --role control-plane
    #[arg(long)]
    control_plane: bool,
    #[command(flatten)]
    join: Flags<{ Group::Join as u8 }>,
}

/// What may be changed.
#[derive(Args)]
#[command(next_help_heading = "Changes")]
pub struct Changes {
    /// Show the plan with its diffs, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask. Applies the safe fixes, and those that restart a service if no containers are running
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    settings: Flags<{ Group::Changes as u8 }>,
    #[command(flatten)]
    lock: Lock,
}

/// For a command that has its own wording for a setting's flag: turns the fields into settings of the same name.
macro_rules! entries {
    ($flags:expr; $($field:ident),+) => {{
        let mut entries = Vec::new();
        $(
            let key = stringify!($field).replace('_', "-");
            let flag = || $crate::settings::Source::Flag(key.clone());
            entries.extend($flags.$field.iter().map(|text| $crate::settings::Entry::new(&key, text, flag())));
        )+
        entries
    }};
}
pub(super) use entries;

impl Common {
    pub fn entries(&self) -> Vec<Entry> {
        [self.profile.entries(), self.settings.entries()].concat()
    }

    pub fn host(&self) -> Known<Host> {
        self.root.as_deref().map_or_else(|| Ok(Host::live()), Host::rooted)
    }

    /// The host, for a command that changes it or reads its journal.
    pub fn host_as_root(&self, command: &str) -> Known<Host> {
        match self.host()? {
            host if host.is_this_machine() && !operator::is_root() => {
                Err(Error::usage(format!("`{command}` needs root: run it with sudo")))
            }
            host => Ok(host),
        }
    }
}

impl Node {
    pub fn entries(&self) -> Vec<Entry> {
        let role =
            self.control_plane.then(|| Entry::new("role", "control-plane", Source::Flag("control-plane".into())));
        [self.node.entries(), self.join.entries(), Vec::from_iter(role)].concat()
    }
}

impl Changes {
    pub fn entries(&self) -> Vec<Entry> {
        [self.settings.entries(), self.lock.entries()].concat()
    }
}
