use super::Stop;
use super::flags::{Common, Format};
use crate::engine::Exit;
use crate::operations::summary::Summary;
use crate::report::{html, summary};

#[derive(clap::Args)]
pub struct Args {
    /// A report written with `--format json`, or a folder of .json reports (subfolders are not read);
    /// `-` is standard input
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<String>,
}

pub fn run(common: &Common, Args { reports }: &Args) -> Result<Exit, Stop> {
    let merged = Summary::of(reports);
    match common.format {
        Format::Html => common.deliver(&html::render(&merged)),
        _ => common.print(|| summary::text(&merged, common.quiet, common.verbose > 0), || summary::json(&merged)),
    }?;
    Ok(merged.exit())
}
