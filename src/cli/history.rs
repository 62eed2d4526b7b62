use super::Stop;
use super::flags::Common;
use crate::apply;
use crate::engine::Exit;
use crate::report::runs;

pub fn run(common: &Common) -> Result<Exit, Stop> {
    let history = apply::history(&common.host_as_root("history")?).map_err(Stop::failed)?;
    common.print(|| runs::history_text(&history, common.verbose > 0), || runs::history_json(&history))?;
    Ok(Exit::Done)
}
