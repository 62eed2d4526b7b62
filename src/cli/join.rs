use super::flags::{Changes, Cluster, Common, entries};
use super::{Stop, output};
use crate::engine::{Consent, Engine, Exit};
use crate::host::terminal;
use crate::join::{Join, Kubeadm, Pasted};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// The Node's name [default: the host name]
    #[arg(long, value_name = "NAME")]
    node_name: Option<String>,
    /// The Node's address, or one of each family with a comma between
    #[arg(long, value_name = "ADDRESS")]
    node_ip: Option<String>,
    /// A label for the Node. Repeats
    #[arg(long, value_name = "KEY=VALUE")]
    node_label: Vec<String>,
    /// A taint for the Node. Repeats
    #[arg(long, value_name = "KEY[=VALUE]:EFFECT")]
    node_taint: Vec<String>,
    /// How far to follow the Node: ready, registered or none [default: ready]
    #[arg(long, value_name = "STATE")]
    wait: Option<String>,
    /// How long to wait for that [default: 5m]
    #[arg(long, value_name = "TIME")]
    timeout: Option<String>,
    /// A `kubeadm join …` command, after `--`
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pasted: Vec<String>,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    cluster: Cluster,
}

pub fn run(common: &Common, args: &Args) -> Result<Exit, Stop> {
    let own = entries!(args; node_name, node_ip, node_label, node_taint, wait, timeout);
    let flags = [common.entries(), args.cluster.entries(), args.changes.entries(), own].concat();
    let pasted = Pasted::parse(&args.pasted, &flags)?;
    let settings = Settings::load(&common.host()?, common.config.as_deref(), &[flags, pasted.settings].concat())?;
    if common.root.is_some() {
        return Err("`join` needs a running host; prepare a tree with `fix --root`".to_owned().into());
    }
    let host = common.host_as_root("join")?;
    let consent = Consent::new(&settings, args.changes.yes)?;
    let engine = Engine::new(&host, &settings)?;
    if engine.wanted.is_k3s() {
        return Err("only kubeadm clusters can be joined; prepare a k3s node with `fix`, then run its installer"
            .to_owned()
            .into());
    }
    let join = Join {
        target: &Kubeadm { flags: pasted.flags },
        consent,
        confirm: terminal::is_interactive().then_some(&output::confirm),
        progress: &common.progress(),
        dry_run: args.changes.dry_run,
    };
    Ok(common.report(&join.run(engine)?, &common.entries()))
}
