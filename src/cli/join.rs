use super::flags::{Changes, Cluster, Common, Sources, entries};
use super::{Stop, output};
use crate::apply::Resume;
use crate::engine::{Consent, Engine, Exit, Outcome};
use crate::host::{Host, terminal};
use crate::join::{Join, K3s, Kubeadm, Pasted};
use crate::settings::{Entry, Settings, Source};
use crate::values::Known;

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
    /// A line for k3s's config. Repeats
    #[arg(long, value_name = "NAME[=VALUE]", allow_hyphen_values = true)]
    k3s_arg: Vec<String>,
    /// Join as a control-plane node, or k3s server: short for --role control-plane
    #[arg(long)]
    control_plane: bool,
    /// A file with the key of the uploaded control-plane certificates
    #[arg(long, value_name = "FILE")]
    certificate_key_file: Option<String>,
    /// The address that this control-plane node advertises
    #[arg(long, value_name = "ADDRESS")]
    advertise_address: Option<String>,
    /// How far to follow the Node: ready, registered or none [default: ready]
    #[arg(long, value_name = "STATE")]
    wait: Option<String>,
    /// How long to wait for that [default: 5m]
    #[arg(long, value_name = "TIME")]
    timeout: Option<String>,
    /// A `kubeadm join …` or `k3s agent …` command, after `--`
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pasted: Vec<String>,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(common: &Common, args: &Args) -> Result<Exit, Stop> {
    let mut own = entries!(args; node_name, node_ip, node_label, node_taint, k3s_arg, certificate_key_file, advertise_address, wait, timeout);
    own.extend(
        args.control_plane.then(|| Entry::new("role", "control-plane", Source::Flag("control-plane".to_owned()))),
    );
    let flags =
        [common.entries(), args.cluster.entries(), args.sources.entries(), args.changes.entries(), own].concat();
    let pasted = Pasted::parse(&args.pasted, flags)?;
    let settings = Settings::load_for_join(&common.host()?, common.config.as_deref(), &pasted.settings)?;
    if common.root.is_some() {
        return Err("`join` needs a running host; prepare a tree with `fix --root`".to_owned().into());
    }
    let host = common.host_as_root("join")?;
    let run = Resume::first("join", args.changes.yes, pasted.flags);
    Ok(common.report(&carry_out(common, &host, &settings, run, args.changes.dry_run)?, &common.entries()))
}

/// An error is one of usage.
pub fn carry_out(common: &Common, host: &Host, settings: &Settings, run: Resume, dry_run: bool) -> Known<Outcome> {
    let (consent, engine) = (Consent::new(settings, run.yes)?, Engine::new(host, settings)?);
    let (k3s, kubeadm) = (K3s::default(), Kubeadm { flags: run.flags.clone() });
    // A member's `join` changes nothing, and that includes a reboot.
    let is_member = engine.facts.is_member()?;
    let join = Join {
        target: if engine.wanted.is_k3s() { &k3s } else { &kubeadm },
        consent,
        confirm: terminal::is_interactive().then_some(&output::confirm),
        progress: &common.progress(),
        dry_run,
        has_just_booted: run.reboots > 0,
    };
    let outcome = join.run(engine)?;
    // To get as far as a reboot, the operator has agreed to the join.
    Ok(if is_member { outcome } else { outcome.rebooting(host, settings, Resume { yes: true, ..run }) })
}
