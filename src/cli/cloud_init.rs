use super::Stop;
use super::flags::{Cluster, Common, Node, Sources, entries};
use crate::engine::{Consent, Exit, Selection};
use crate::facts::Facts;
use crate::host::{Host, operator, terminal};
use crate::report::held_secrets;
use crate::report::user_data::UserData;
use crate::settings::Settings;
use crate::targets;
use crate::targets::pasted::Pasted;
use crate::values::{Error, digest};

#[derive(clap::Args)]
pub struct Args {
    /// The URL of the nodeready binary or tarball for the new host [default: use the one in the image]
    #[arg(long, value_name = "URL", requires = "binary_sha256")]
    binary_url: Option<String>,
    /// The SHA-256 checksum of the file at --binary-url
    #[arg(long, value_name = "HEX", requires = "binary_url")]
    binary_sha256: Option<String>,
    /// Also apply fixes of this risk class (restart), or this check's fix whatever its risk. Can be repeated
    #[arg(long, value_name = "CLASS|ID")]
    allow: Vec<String>,
    /// Fail instead of rebooting if the host needs a reboot
    #[arg(long)]
    no_reboot: bool,
    /// A `kubeadm join …` or `k3s agent …` command, after `--`
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pasted: Vec<String>,
    #[command(flatten)]
    node: Node,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(common: &Common, args: &Args) -> Result<Exit, Stop> {
    if common.root.is_some() {
        return Err(Error::usage("`cloud-init` does not look at a host, so it takes no --root").into());
    }
    let flags = [common.entries(), args.node.entries(), args.cluster.entries(), args.sources.entries()].concat();
    let pasted = Pasted::parse(&args.pasted, flags)?;
    if !pasted.flags.is_empty() {
        return Err(Error::usage("--v and --skip-phases are not supported in user-data").into());
    }
    let host = Host::detached();
    let settings = Settings::load_for_join(&host, common.config.as_deref(), &pasted.settings)?;
    // A mistake is cheaper here than on a host that nobody watches.
    Selection::new(&settings)?;
    Consent::new(&settings, true).and(Consent::new(&Settings::from_flags(&entries!(args; allow))?, true))?;
    let target = targets::of(&Facts::new(&host, &settings));
    target.validate(&settings).and_then(|()| target.validate_token(&settings))?;
    let sum = args.binary_sha256.as_deref().map(|sum| sum.trim().trim_start_matches("sha256:").to_lowercase());
    if sum.as_deref().is_some_and(|sum| !digest::is_sha256(sum)) {
        return Err(Error::usage("--binary-sha256: expected 64 hexadecimal digits").into());
    }
    let is_url = |url: &str| ["https://", "http://", "file://"].iter().any(|start| url.starts_with(start));
    if args.binary_url.as_deref().is_some_and(|url| !is_url(url)) {
        return Err(Error::usage("--binary-url: expected an address that starts with https://").into());
    }
    // These are for the first boot only, and so stay out of the settings file.
    let patience = settings.wait_for_server.is_none().then(|| "--wait-for-server=20m".to_owned());
    let user_data = UserData {
        settings: settings.for_another_host()?,
        download: args.binary_url.as_deref().zip(sum.as_deref()),
        may_reboot: !args.no_reboot,
        words: args.allow.iter().map(|what| format!("--allow={what}")).chain(patience).collect(),
    };
    let text = user_data.render()?;
    match &common.output {
        // It may hold the token.
        Some(file) => operator::write(file, text.as_bytes(), Some(0o600)),
        None => terminal::print_whole(text.as_bytes()),
    }
    .map_err(Stop::failed)?;
    terminal::eprint(&held_secrets::note(&user_data));
    Ok(Exit::Done)
}
