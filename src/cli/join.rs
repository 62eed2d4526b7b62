use super::flags::{Changes, Cluster, Common, Node, Sources};
use super::resume::carry_out;
use super::{Stop, prompts};
use crate::apply::Resume;
use crate::engine::Exit;
use crate::facts::Facts;
use crate::host::terminal;
use crate::node::kubelet;
use crate::settings::Settings;
use crate::targets::pasted::Pasted;
use crate::values::Error;

#[derive(clap::Args)]
pub struct Args {
    /// A `kubeadm join …` or `k3s agent …` command, or k3s's install command, after `--`
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pasted: Vec<String>,
    #[command(flatten)]
    node: Node,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(common: &Common, Args { pasted, node, changes, cluster, sources }: &Args) -> Result<Exit, Stop> {
    let flags = [common.entries(), cluster.entries(), sources.entries(), changes.entries(), node.entries()].concat();
    let load = |pasted: &Pasted| Settings::load_for_join(&common.host()?, common.config.as_deref(), &pasted.settings);
    let mut pasted = Pasted::parse(pasted, flags)?;
    let mut settings = load(&pasted)?;
    if common.root.is_some() {
        return Err(
            Error::usage("`join` needs a running host; to prepare an image or a folder, use `fix --root`").into()
        );
    }
    let host = common.host_as_root("join")?;
    if terminal::is_interactive() && !changes.yes && kubelet::is_member(&Facts::new(&host, &settings)) != Ok(true) {
        while prompts::fill_one_gap(&Facts::new(&host, &settings), &mut pasted)? {
            settings = load(&pasted)?;
        }
    }
    let run = Resume::first("join", changes.yes, pasted.flags);
    common.report(&carry_out(common, &host, &settings, run, changes.dry_run)?, &common.entries())
}
