use super::Stop;
use super::flags::{Common, Lock, Outage, Sources, entries};
use super::prompts::Prompts;
use crate::apply::Resume;
use crate::engine::Exit;
use crate::operations::{self, Operation, Stages, Upgrade};
use crate::settings::{Settings, Source, Sourced};
use crate::values::{Error, Version};

#[derive(clap::Args)]
pub struct Args {
    /// The version to upgrade to, such as 1.34.3 or 1.34.3+k3s1
    #[arg(long, value_name = "VERSION")]
    to: Version,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// Also apply the destructive fix of this check, if the new version needs it. Can be repeated
    #[arg(long, value_name = "ID")]
    allow: Vec<String>,
    /// How long to wait for the drain, and then for the node to be READY again [default: 5m]
    #[arg(long, value_name = "TIME")]
    timeout: Option<String>,
    #[command(flatten)]
    lock: Lock,
    #[command(flatten)]
    outage: Outage,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(common: &Common, args: &Args) -> Result<Exit, Stop> {
    if common.root.is_some() {
        return Err(Error::usage(
            "`upgrade` needs a running host; to check an image or a snapshot, use `check --upgrade-to`",
        )
        .into());
    }
    let host = common.host_as_root(Upgrade::COMMAND)?;
    let own = [args.outage.entries(), args.lock.entries(), args.sources.entries(), entries!(args; allow, timeout)];
    let mut settings = Settings::load(&host, common.config.as_deref(), &[common.entries(), own.concat()].concat())?;
    // The node's version is the one that it has at each moment.
    let stated = settings.kubernetes_version.take().filter(|_| settings.installing.offline.is_some());
    if let Some(Sourced { value, .. }) = stated.filter(|stated| !stated.value.is(&args.to)) {
        return Err(Error::usage(format!("the bundle is for version {value}, but --to is {}", args.to)).into());
    }
    settings.reboot = false;
    let (prompts, progress) = (Prompts::default(), common.progress());
    let run = Resume::first(Upgrade::COMMAND, args.yes, Vec::new());
    let stages = Stages::new(&host, &settings, run, prompts.if_anybody_is_there(), &progress)?;
    let upgrade = Upgrade::new(stages, Sourced::new(args.to.clone(), Source::Flag("to".to_owned())), args.dry_run)?;
    common.report(&operations::run(upgrade, &host, &settings, &progress)?, &common.entries())
}
