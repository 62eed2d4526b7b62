use super::Stop;
use super::flags::{BundleOnly, Cluster, Common, Sources};
use crate::engine::Exit;
use crate::facts::Facts;
use crate::host::Host;
use crate::operations::bundle::Bundle;
use crate::report;
use crate::settings::Settings;
use crate::values::Error;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write the bundle to
    #[arg(value_name = "DIR")]
    folder: String,
    #[command(flatten)]
    own: BundleOnly,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(common: &Common, args: &Args) -> Result<Exit, Stop> {
    if common.root.is_some() {
        return Err(Error::usage("`bundle` does not look at a host, so it takes no --root").into());
    }
    let flags = [common.entries(), args.cluster.entries(), args.sources.entries(), args.own.entries()].concat();
    let (host, settings) = (Host::detached(), Settings::load(&Host::live(), common.config.as_deref(), &flags)?);
    let facts = Facts::new(&host, &settings);
    let manifest = Bundle::plan(&facts)?.fetch(&args.folder, &common.progress()).map_err(Stop::failed)?;
    common.print(|| report::bundle::text(&args.folder, &manifest), || report::bundle::json(&manifest))?;
    Ok(Exit::Done)
}
