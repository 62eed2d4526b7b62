use super::Stop;
use super::flags::{Changes, Common, Outage, Sources, entries};
use super::prompts::Prompts;
use crate::apply::Resume;
use crate::engine::Exit;
use crate::operations::{self, Maintain, Operation, Stages};
use crate::settings::{Entry, Settings, Source};
use crate::values::Error;

#[derive(clap::Args)]
pub struct Args {
    /// Your own command to run on the drained node, instead of the fixes. It is run without a shell
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
    /// Like --reboot, but reboot even if no fix or installed update needs it
    #[arg(long)]
    force_reboot: bool,
    /// How long to wait for the drain, and then for the node to be READY again [default: 5m]
    #[arg(long, value_name = "TIME")]
    timeout: Option<String>,
    #[command(flatten)]
    outage: Outage,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(common: &Common, args: &Args) -> Result<Exit, Stop> {
    if common.root.is_some() {
        return Err(Error::usage("`maintain` needs a running host").into());
    }
    let host = common.host_as_root(Maintain::COMMAND)?;
    let reboot =
        Vec::from_iter(args.force_reboot.then(|| Entry::new("reboot", "true", Source::Flag("force-reboot".into()))));
    let own = [args.outage.entries(), args.changes.entries(), args.sources.entries(), entries!(args; timeout), reboot];
    let settings = Settings::load(&host, common.config.as_deref(), &[common.entries(), own.concat()].concat())?;
    let (prompts, progress) = (Prompts::default(), common.progress());
    let run = Resume::first(Maintain::COMMAND, args.changes.yes, Vec::new());
    let stages = Stages::new(&host, &settings, run, prompts.if_anybody_is_there(), &progress)?;
    let maintain = Maintain::new(stages, args.command.clone(), args.force_reboot, args.changes.dry_run);
    common.report(&operations::run(maintain, &host, &settings, &progress)?, &common.entries())
}
