use super::Stop;
use super::flags::{Cluster, Common, Sources};
use crate::engine::{Engine, Exit, Mode};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(common: &Common, args: &Args) -> Result<Exit, Stop> {
    let (host, flags) = (common.host()?, [common.entries(), args.cluster.entries(), args.sources.entries()].concat());
    let settings = Settings::load(&host, common.config.as_deref(), &flags)?;
    Ok(common.report(&Engine::new(&host, &settings)?.check(Mode::Check), &flags))
}
