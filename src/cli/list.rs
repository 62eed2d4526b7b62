use super::Stop;
use super::flags::{Common, Format};
use crate::checks::CATALOGUE;
use crate::engine::{Exit, Selection};
use crate::report::catalogue;
use crate::settings::Settings;

pub fn run(common: &Common) -> Result<Exit, Stop> {
    let selection = Selection::new(&Settings::from_flags(&common.entries())?)?;
    let checks: Vec<_> = CATALOGUE.iter().filter(|check| selection.selects(check)).collect();
    match common.format {
        Format::Markdown => common.deliver(&catalogue::list_markdown(&checks)),
        _ => common.print(|| catalogue::list_text(&checks), || catalogue::list_json(&checks)),
    }?;
    Ok(Exit::Done)
}
