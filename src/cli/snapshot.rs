use super::Stop;
use super::flags::{Cluster, Common, Sources};
use crate::engine::{Engine, Exit, Mode};
use crate::facts::{Facts, OF_FILES};
use crate::host::operator;
use crate::node::{capacity, outline};
use crate::report::snapshot;
use crate::settings::{Entry, Settings, Source};
use crate::values::Error;

/// The snapshot may later be checked with these profiles, so the files that they read are recorded too.
const FURTHER_PROFILES: &[&str] =
    &["kubeadm,gpu,guardrails,flannel,ipvs,wireguard", "kubeadm,calico", "kubeadm,cilium", "k3s,gpu,guardrails"];

#[derive(clap::Args)]
pub struct Args {
    /// The archive to write, such as node.tar.gz
    file: String,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(common: &Common, args: &Args) -> Result<Exit, Stop> {
    let host = common.host()?.for_a_report().recording();
    if host.is_snapshot() {
        return Err(Error::usage("the file given to --root is already a snapshot").into());
    }
    let flags = [common.entries(), args.cluster.entries(), args.sources.entries()].concat();
    let settings = Settings::load(&host, common.config.as_deref(), &flags)?;
    let (secrets, engine) = (settings.record(&host)?, Engine::new(&host, &settings)?);
    let outcome = engine.check(Mode::Check);
    // Run only so that the snapshot records what `capacity` and `compare` read.
    drop((capacity::predict(&engine.facts), outline::of_host(&engine.facts, &engine.wanted)));
    let known = engine.facts.kept(OF_FILES);
    drop(engine);
    let host = host.files_only();
    for profiles in FURTHER_PROFILES {
        let settings = Settings::from_flags(&[Entry::new("profile", *profiles, Source::Assumed)])?;
        Engine::with_facts(Facts::new(&host, &settings).knowing(known.clone()))?.read_all();
    }
    let archive = host.packed(&secrets).map_err(Stop::failed)?;
    operator::write(&args.file, &archive, Some(0o600)).map_err(Stop::failed)?;
    let bytes = archive.len();
    if args.file != "/dev/stdout" {
        common.print(|| snapshot::text(&args.file, bytes, &outcome), || snapshot::json(&args.file, bytes, &outcome))?;
    }
    Ok(Exit::Done)
}
