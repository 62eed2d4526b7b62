use super::flags::{Changes, Cluster, Common, Sources};
use super::{Stop, output};
use crate::apply::Session;
use crate::engine::{Confirm, Consent, Engine, Exit, Mode};
use crate::host::terminal;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(common: &Common, Args { changes, cluster, sources }: &Args) -> Result<Exit, Stop> {
    let host = if changes.dry_run { common.host()? } else { common.host_as_root("fix")? };
    let flags = [common.entries(), cluster.entries(), sources.entries(), changes.entries()].concat();
    let settings = Settings::load(&host, common.config.as_deref(), &flags)?;
    let mut consent = Consent::new(&settings, changes.yes)?;
    let mut engine = Engine::new(&host, &settings)?;
    if changes.dry_run {
        return Ok(common.report(&engine.preview(&consent), &flags));
    }
    let confirm: Confirm = terminal::is_interactive().then_some(&output::confirm);
    if confirm.is_none() && !consent.is_given() && engine.preview(&consent).changed() {
        return Err("there is no terminal to ask on: pass --yes to apply the fixes, or --dry-run to see them"
            .to_owned()
            .into());
    }
    let progress = common.progress();
    let outcome = match Session::open(&host, &settings, "fix", &progress) {
        Ok(mut session) => engine.fix(&mut session, &mut consent, confirm).closing(session),
        Err(why) => engine.check(Mode::Apply).failed(why),
    };
    Ok(common.report(&outcome, &flags))
}
