//! The command line: one file for each command.

mod bundle;
mod capacity;
mod check;
mod cloud_init;
mod compare;
mod diagnose;
mod explain;
mod fix;
mod flags;
mod history;
mod init;
mod join;
mod leave;
mod list;
mod maintain;
mod manual;
mod output;
mod prompts;
mod resume;
mod setting_flags;
mod snapshot;
mod summary;
mod undo;
mod upgrade;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::flags::{Common, Format};
use crate::apply::Stage;
use crate::engine::Exit;
use crate::host::{Host, nvml, terminal, trace, watchdog};
use crate::report::progress;
use crate::values::Error;

/// Takes a Linux host to a Ready Kubernetes node, or says exactly why it cannot.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

const EXIT_CODES: &str =
    "Exit codes: 0 ready or done, 1 not ready, 2 bad usage or settings, 3 reboot needed, 4 an operation failed.";

#[derive(Subcommand)]
enum Command {
    /// Check whether this host can be a Kubernetes node, and if not, why. Changes nothing
    Check(check::Args),
    /// Repair what `check` finds. Asks first, and can be undone
    Fix(fix::Args),
    /// Start a cluster on this host: fix it, pull images, run `kubeadm init` or k3s, and print the join command
    Init(Box<init::Args>),
    /// Read the cluster's settings, fix this host, pull images, join, and wait until the Node is Ready
    Join(Box<join::Args>),
    /// Drain this node, upgrade it, and verify that it works. A worker that fails is rolled back
    Upgrade(Box<upgrade::Args>),
    /// Drain this node, apply fixes, reboot or run your command, verify the node, and uncordon it
    Maintain(Box<maintain::Args>),
    /// Remove this node from its cluster, and clean up what `kubeadm reset` or k3s's uninstall script leaves behind
    Leave(leave::Args),
    /// Read the logs to find out why a node is broken or failed to join
    Diagnose(diagnose::Args),
    /// Show the CPU, memory and other resources that will be allocatable to pods
    Capacity(capacity::Args),
    /// Write a redacted archive of this host's state, to check on any machine with --root
    Snapshot(snapshot::Args),
    /// Show what differs between two snapshots
    Compare(compare::Args),
    /// Merge the JSON reports of many hosts by root cause
    Summary(summary::Args),
    /// Print cloud-init user-data that makes a new host join at its first boot
    CloudInit(Box<cloud_init::Args>),
    /// Download the programs and images that `--offline` needs
    Bundle(bundle::Args),
    /// Revert the changes of the last run, or of the run that you name
    Undo(undo::Args),
    /// List the runs that changed this host
    History,
    /// Explain why a check matters, and how to fix the problem by hand
    Explain(explain::Args),
    /// List the checks
    List,
    #[command(name = nvml::COMMAND, hide = true)]
    AskNvml,
    #[command(name = watchdog::COMMAND, hide = true)]
    ClearRehearsal,
    /// Continue a run after the reboot that --reboot-flag requested
    #[command(name = crate::apply::resume::COMMAND)]
    Resume,
    /// Print the completions for a shell
    Completions(manual::Args),
    #[command(hide = true)]
    ManPage,
}

/// Why a command stopped before it had a report.
struct Stop(Exit, String);

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self(Exit::of(&error), error.into())
    }
}

impl Stop {
    /// For an error of any kind that comes once the work has begun.
    fn failed(error: Error) -> Self {
        Self(Exit::Failed, error.into())
    }
}

pub fn main() -> ExitCode {
    crate::host::allocator::grow_in_large_steps();
    terminal::outlive_a_file_size_limit();
    let result = Cli::try_parse().map_or_else(|error| answer_for_clap(&error), run);
    let exit = result.unwrap_or_else(|Stop(exit, message)| {
        terminal::eprint(&progress::error(&message));
        exit
    });
    ExitCode::from(exit as u8)
}

/// Help, the version, or a mistake in the command line. clap's own printing would ignore a failed write.
fn answer_for_clap(error: &clap::Error) -> Result<Exit, Stop> {
    let text = error.render().ansi().to_string();
    if error.use_stderr() {
        terminal::eprint(&text);
        return Ok(Exit::Usage);
    }
    print_and_finish(&text)
}

fn print_and_finish(text: &str) -> Result<Exit, Stop> {
    terminal::print(text).map(|()| Exit::Done).map_err(Stop::failed)
}

fn run(Cli { command, common }: Cli) -> Result<Exit, Stop> {
    common.apply_color();
    if common.verbose > 1 {
        trace::start();
    }
    match command {
        _ if common.format == Format::Html && !matches!(command, Command::Summary(_)) => {
            Err(Error::usage("only `summary` has this --format").into())
        }
        Command::Check(args) => check::run(&common, &args),
        _ if matches!(common.format, Format::Prometheus | Format::Npd | Format::Nfd) => {
            Err(Error::usage("only `check` has this --format").into())
        }
        Command::Fix(args) => fix::run(&common, &args),
        Command::Init(args) => init::run(&common, &args),
        Command::Join(args) => join::run(&common, &args),
        Command::Upgrade(args) => upgrade::run(&common, &args),
        Command::Maintain(args) => maintain::run(&common, &args),
        Command::Leave(args) => leave::run(&common, &args),
        Command::Diagnose(args) => diagnose::run(&common, &args),
        Command::Capacity(args) => capacity::run(&common, &args),
        Command::Snapshot(args) => snapshot::run(&common, &args),
        Command::Compare(args) => compare::run(&common, &args),
        Command::Summary(args) => summary::run(&common, &args),
        Command::ClearRehearsal => Stage::clear_after_a_kill(&Host::live()).map(|()| Exit::Done).map_err(Stop::failed),
        Command::CloudInit(args) => cloud_init::run(&common, &args),
        Command::Completions(args) => manual::completions(&args),
        Command::ManPage => manual::page(),
        Command::Bundle(args) => bundle::run(&common, &args),
        Command::Undo(args) => undo::run(&common, &args),
        Command::History => history::run(&common),
        Command::Explain(args) => explain::run(&common, &args),
        Command::List => list::run(&common),
        Command::Resume => resume::run(&common),
        Command::AskNvml => print_and_finish(&format!("\n{}\n", serde_json::json!(nvml::answer()))),
    }
}
