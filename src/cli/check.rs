use super::Stop;
use super::flags::{Cluster, Common, ImageBuild, Sources, entries};
use crate::engine::{Engine, Exit, Mode};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// Report only what would block or break at this later version
    #[arg(long, value_name = "VERSION")]
    upgrade_to: Option<String>,
    #[command(flatten)]
    image: ImageBuild,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(common: &Common, args: &Args) -> Result<Exit, Stop> {
    let (host, flags) = (
        common.host()?,
        [
            common.entries(),
            args.cluster.entries(),
            args.sources.entries(),
            args.image.entries(),
            entries!(args; upgrade_to),
        ]
        .concat(),
    );
    let settings = Settings::load(&host, common.config.as_deref(), &flags)?;
    let mut engine = Engine::new(&host, &settings)?;
    let outcome = match &settings.upgrade_to {
        Some(version) => engine.check_upgrade(version)?,
        None => engine.check(Mode::Check),
    };
    Ok(common.report(&outcome, &flags))
}
