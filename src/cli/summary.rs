use std::path::Path;

use super::Stop;
use super::flags::{Common, Format};
use crate::engine::Exit;
use crate::host::{operator, terminal};
use crate::operations::summary::Summary;
use crate::report::{html, progress, summary};
use crate::values::Error;

#[derive(clap::Args)]
pub struct Args {
    /// A report written with `--format json`, or a folder of .json reports (subfolders are not read);
    /// `-` is standard input
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<String>,
}

pub fn run(common: &Common, Args { reports }: &Args) -> Result<Exit, Stop> {
    if let Some(entry) = common.entries().first() {
        let why = format!("`summary` merges finished reports, so it takes no --{}: pass that to `check`", entry.key);
        return Err(Error::usage(why).into());
    }
    let is_named = |folder: &str| reports.iter().any(|path| Path::new(path) == Path::new(folder));
    for folder in reports.iter().flat_map(|path| operator::folders_in(path)).filter(|own| !is_named(own)) {
        terminal::eprint(&progress::note(&format!(
            "the subfolder {folder} is not read; name it to include its reports"
        )));
    }
    let merged = Summary::of(reports);
    match common.format {
        Format::Html => common.deliver(&html::render(&merged)),
        _ => common.print(|| summary::text(&merged, common.quiet, common.verbose > 0), || summary::json(&merged)),
    }?;
    Ok(merged.exit())
}
