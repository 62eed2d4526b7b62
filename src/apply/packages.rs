//! Package transactions. They run without prompts, and are never killed.

use std::time::Duration;

use super::perform::Hands;
use crate::facts::packages::Manager;
use crate::host::{Program, clock};
use crate::plan::Risk;
use crate::values::Known;
use crate::values::text::{self, and_list};

const LOCK_DEADLINE: Duration = Duration::from_secs(600);

/// One dead source fails a whole refresh. If it is one that we need, the install will say so.
pub fn refresh(hands: &Hands, manager: Manager) -> Known<()> {
    // apt's own wait covers dpkg's lock, but not that of its lists.
    let is_busy = |result: &Known<()>| result.as_ref().is_err_and(|why| why.contains("Could not get lock"));
    let result = clock::retry(LOCK_DEADLINE, || hands.run_to_its_end(&manager.refresh()), |result| !is_busy(result));
    if is_busy(&result) { result } else { Ok(()) }
}

pub fn install(hands: &Hands, manager: Manager, packages: &[String], hold: &[String], up_to: Risk) -> Known<()> {
    // The plan was made from older lists, or none.
    let effects = hands.facts().transaction(manager, packages).map_err(|why| text::redact(&why))?;
    if !effects.removes.is_empty() && up_to < Risk::Destructive {
        return Err(format!(
            "that would remove {}; if it may, pass --allow with this check's id",
            and_list(effects.removes)
        ));
    }
    if !effects.replaces.is_empty() && up_to < Risk::Restart && hands.facts().containers_run() != Ok(false) {
        return Err(format!(
            "that would change the version of {} while containers run; if it may, pass --allow restart",
            and_list(effects.replaces)
        ));
    }
    hands.run_to_its_end(&manager.install(packages))?;
    manager.hold(hold).filter(|_| !hold.is_empty()).map_or(Ok(()), |hold| hands.run_to_its_end(&hold))?;
    // Nothing flushes what the packages' own scripts have written.
    hands.guard.sync(&["/etc", "/usr", "/var"]);
    Ok(())
}

/// After a transaction that was cut short, readies the manager to run it again.
pub fn repair(hands: &Hands, manager: Manager) -> Known<()> {
    if manager == Manager::Apt {
        let configure = Program::new("dpkg", ["--configure", "--pending", "--force-confdef", "--force-confold"]);
        // It fails over a package that is only half unpacked, which apt then installs anew.
        hands.run_to_its_end(&Manager::unattended(configure)).ok();
    }
    refresh(hands, manager)
}
