use super::Stop;
use super::flags::{Cluster, Common};
use crate::engine::Exit;
use crate::facts::Facts;
use crate::node::capacity::{self, GPU, Resource};
use crate::report::capacity::Forecast;
use crate::settings::Settings;
use crate::values::{Error, Known, Quantity};

#[derive(clap::Args)]
pub struct Args {
    /// Exit with 1 unless a pod with these requests fits, such as cpu=2,memory=3Gi
    #[arg(long, value_name = "NAME=AMOUNT", value_delimiter = ',', value_parser = request)]
    fits: Vec<(String, u64)>,
    /// The instance type's advertised memory, such as 4Gi, to work out Karpenter's vmMemoryOverheadPercent
    #[arg(long, value_name = "AMOUNT")]
    nominal_memory: Option<Quantity>,
    #[command(flatten)]
    cluster: Cluster,
}

fn request(text: &str) -> Known<(String, u64)> {
    let (name, amount) = text.split_once('=').ok_or(Error::usage("expected NAME=AMOUNT, such as memory=3Gi"))?;
    let name = match name.trim() {
        "gpu" => GPU,
        "storage" => "ephemeral-storage",
        name if Resource::is_known_name(name) => name,
        _ => {
            return Err(Error::usage(format!(
                "expected cpu, memory, ephemeral-storage, hugepages-SIZE, pods or {GPU}"
            )));
        }
    };
    Ok((name.to_owned(), Resource::amount(name, amount.parse().map_err(Error::usage)?)))
}

pub fn run(common: &Common, args: &Args) -> Result<Exit, Stop> {
    let host = common.host()?;
    let settings =
        Settings::load(&host, common.config.as_deref(), &[common.entries(), args.cluster.entries()].concat())?;
    let facts = Facts::new(&host, &settings);
    let forecast = Forecast {
        resources: capacity::predict(&facts),
        caveat: capacity::caveat(&facts),
        requests: args.fits.clone(),
        nominal_memory: args.nominal_memory.map(Quantity::whole),
    };
    if forecast.memory_overhead().is_some_and(|overhead| overhead < 0.0) {
        return Err(Error::usage("--nominal-memory is less than the host has; clouds count in Gi, not G").into());
    }
    common.print(|| forecast.text(common.quiet), || forecast.json())?;
    Ok(if forecast.misfits().is_empty() { Exit::Done } else { Exit::NotReady })
}
