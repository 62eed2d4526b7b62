use super::Stop;
use super::flags::{Common, Lock};
use crate::apply::{Refusal, Reverted, Undo};
use crate::engine::Exit;
use crate::report::runs;
use crate::settings::Settings;
use crate::values::Error;

#[derive(clap::Args)]
pub struct Args {
    /// The run's number, from `history` [default: the last one that is not undone]
    run: Option<u32>,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// Undo even if a file was edited, replaced or hard-linked after the run. Those later changes are lost
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    lock: Lock,
}

pub fn run(common: &Common, args: &Args) -> Result<Exit, Stop> {
    let (host, settings) = (common.host_as_root("undo")?, Settings::from_flags(&args.lock.entries())?);
    let undo = match Undo::prepare(&host, &settings, args.run, args.force).map_err(Stop::failed)? {
        Ok(undo) => undo,
        Err(refusal) => return refuse(common, &refusal),
    };
    if !args.yes {
        super::prompts::agree_to(&runs::undo_plan(&undo.run, &undo.steps), "undo this")?;
    }
    let run = undo.run.id;
    let reverted = undo.take(&common.progress());
    common.print(|| runs::undo_text(run, &reverted), || runs::undo_json(Some(run), &reverted))?;
    Ok(if reverted.errors.is_empty() { Exit::Done } else { Exit::Failed })
}

fn refuse(common: &Common, refusal: &Refusal) -> Result<Exit, Stop> {
    let (exit, errors) = match refusal {
        Refusal::NoSuchRun(_) => return Err(Error::usage(runs::refusal_words(refusal)).into()),
        Refusal::NothingToUndo | Refusal::AlreadyUndone(_) => (Exit::Done, Vec::new()),
        Refusal::Joined(_)
        | Refusal::Left(_)
        | Refusal::Upgraded(_)
        | Refusal::EditedSince(..)
        | Refusal::LinkedSince(..) => (Exit::NotReady, vec![runs::refusal_words(refusal)]),
    };
    let reverted = Reverted { errors, ..Reverted::default() };
    common.print(|| runs::refusal_text(refusal), || runs::undo_json(None, &reverted))?;
    Ok(exit)
}
