use super::Stop;
use super::flags::Common;
use crate::checks;
use crate::engine::{Exit, Selection};
use crate::report::catalogue;
use crate::values::Error;

#[derive(clap::Args)]
pub struct Args {
    /// A check's id, as shown by `nodeready list`
    id: String,
}

pub fn run(common: &Common, Args { id }: &Args) -> Result<Exit, Stop> {
    let check = checks::find(id).ok_or_else(|| Error::usage(Selection::unknown_id(id)))?;
    common.print(|| catalogue::explain_text(check), || catalogue::explain_json(check))?;
    Ok(Exit::Done)
}
