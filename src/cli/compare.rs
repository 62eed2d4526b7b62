use std::path::Path;

use super::Stop;
use super::flags::Common;
use crate::engine::{Engine, Exit};
use crate::host::Host;
use crate::operations::compare::Comparison;
use crate::report::comparison;
use crate::settings::Settings;
use crate::values::{Error, Known};

#[derive(clap::Args)]
pub struct Args {
    /// The snapshot of the host that works, or a folder with its root filesystem
    a: String,
    /// The snapshot or folder of the host to compare it with
    b: String,
}

pub fn run(common: &Common, Args { a, b }: &Args) -> Result<Exit, Stop> {
    if common.root.is_some() {
        return Err(Error::usage("`compare` takes no --root: give the two snapshots or folders as arguments").into());
    }
    let open = |name: &str| -> Known<_> {
        let host = Host::rooted(Path::new(name))?.recording();
        Ok((Settings::load(&host, common.config.as_deref(), &common.entries())?, host))
    };
    let (one, other, names) = (open(a)?, open(b)?, [a.as_str(), b]);
    let found = Comparison::of([&Engine::new(&one.1, &one.0)?, &Engine::new(&other.1, &other.0)?]);
    common.print(|| comparison::text(&found, names, common.verbose > 0), || comparison::json(&found, names))?;
    Ok(if found.is_empty() { Exit::Done } else { Exit::NotReady })
}
