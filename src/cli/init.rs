use super::Stop;
use super::flags::{Changes, Cluster, Common, Node, Sources};
use super::prompts::Prompts;
use crate::apply::Resume;
use crate::engine::{Exit, Outcome};
use crate::facts::Facts;
use crate::host::Host;
use crate::operations::{self, Init, Operation, Stages};
use crate::settings::{Settings, Wait};
use crate::targets;
use crate::targets::pasted::Pasted;
use crate::values::{Error, Known};

#[derive(clap::Args)]
pub struct Args {
    /// A `kubeadm init …` or `k3s server …` command, or k3s's install command, after `--`
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pasted: Vec<String>,
    /// Include the token in the `nodeready join` command that is printed at the end
    #[arg(long)]
    print_token: bool,
    #[command(flatten)]
    node: Node,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(
    common: &Common,
    Args { pasted, print_token, node, changes, cluster, sources }: &Args,
) -> Result<Exit, Stop> {
    let flags = [common.entries(), cluster.entries(), sources.entries(), changes.entries(), node.entries()].concat();
    let pasted = Pasted::parse_init(pasted, flags)?;
    let settings = Settings::load_for_join(&common.host()?, common.config.as_deref(), &pasted.settings)?;
    if common.root.is_some() {
        return Err(
            Error::usage("`init` needs a running host; to prepare an image or a folder, use `fix --root`").into()
        );
    }
    let (host, run) = (common.host_as_root(Init::COMMAND)?, Resume::first(Init::COMMAND, changes.yes, pasted.flags));
    common.report(&carry_out(common, &host, settings, run, *print_token, changes.dry_run)?, &common.entries())
}

pub fn carry_out(
    common: &Common,
    host: &Host,
    mut settings: Settings,
    run: Resume,
    prints_token: bool,
    dry_run: bool,
) -> Known<Outcome> {
    // No Node is Ready before the cluster has a CNI.
    if settings.wait == Wait::Ready && !targets::table(&Facts::new(host, &settings)).bundles_cni {
        settings.wait = Wait::Registered;
    }
    let (prompts, progress) = (Prompts::default(), common.progress());
    let stages = Stages::new(host, &settings, run, prompts.if_anybody_is_there(), &progress)?;
    operations::run(Init::new(stages, prints_token, dry_run)?, host, &settings, &progress)
}
