use super::Stop;
use super::flags::{Common, Lock, entries};
use crate::engine::Exit;
use crate::facts::Facts;
use crate::host::operator;
use crate::node::cluster;
use crate::operations;
use crate::operations::leave::Leave;
use crate::report::departure;
use crate::settings::Settings;
use crate::values::Error;

#[derive(clap::Args)]
pub struct Args {
    /// An administrator's kubeconfig, with which to drain and delete the Node [default: print the commands]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// Allow removing a control-plane node
    #[arg(long)]
    control_plane: bool,
    /// Another k3s server of the cluster. Needed if k3s is down here and no other server is configured
    #[arg(long, value_name = "HOST")]
    server: Option<String>,
    /// The Node's name, if it cannot be read from the kubelet's certificate [default: the host name]
    #[arg(long, value_name = "NAME")]
    node_name: Option<String>,
    /// How long the drain may take [default: 5m]
    #[arg(long, value_name = "TIME")]
    timeout: Option<String>,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    lock: Lock,
}

pub fn run(common: &Common, args: &Args) -> Result<Exit, Stop> {
    if common.root.is_some() {
        return Err(Error::usage("`leave` needs a running host").into());
    }
    let host = common.host_as_root("leave")?;
    let flags = [common.entries(), entries!(args; server, node_name, timeout), args.lock.entries()].concat();
    let settings = Settings::load(&host, common.config.as_deref(), &flags)?;
    let admin = args.kubeconfig.as_ref().map(|file| {
        let text = operator::file(file)?;
        cluster::admin(&Facts::new(&host, &settings), &operator::absolute(file), &String::from_utf8_lossy(&text))
    });
    let progress = common.progress();
    let leave = Leave::prepare(&host, &settings, admin.transpose()?, args.control_plane, &progress)?;
    if leave.has_work() && !args.dry_run && !args.yes {
        super::prompts::agree_to(&departure::text(&leave.plan), "leave")?;
    }
    let ending = if args.dry_run { leave.plan } else { operations::run(leave, &host, &settings, &progress)? };
    common.print(|| departure::text(&ending), || departure::json(&ending))?;
    Ok(ending.exit())
}
