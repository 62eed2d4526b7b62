//! Package transactions. They run without prompts, and are never killed.

use std::time::Duration;

use super::perform::Executor;
use crate::facts::containers;
use crate::facts::packages::{self, Manager};
use crate::host::{Program, clock, locked};
use crate::plan::Risk;
use crate::values::text::{self, and_list};
use crate::values::{Error, ErrorKind, Known};

const LOCK_DEADLINE: Duration = Duration::from_secs(600);

/// One dead source fails a whole refresh, so its error counts only if a package then cannot be had.
pub fn refresh(executor: &Executor, manager: Manager) -> Known<()> {
    let attempt = || {
        let refresh = manager.refresh().however_long();
        let output = executor.guard.run(&refresh)?;
        // apt's own wait covers dpkg's lock, but not that of its lists, and it exits with 100 whatever the cause.
        let kind = if output.stderr.contains("Could not get lock") { ErrorKind::Busy } else { ErrorKind::Failed };
        refresh.stdout(output).map(drop).map_err(|why| Error::new(kind, why).reworded(text::redact))
    };
    let is_busy = |result: &Known<()>| result.as_ref().is_err_and(|why| why.is(ErrorKind::Busy));
    let result = clock::retry(LOCK_DEADLINE, attempt, |result| !is_busy(result));
    if is_busy(&result) {
        return result;
    }
    *locked(&executor.failed_refresh) = result.err();
    Ok(())
}

pub fn run(executor: &Executor, manager: Manager, program: &Program) -> Known<()> {
    let done = manager.stdout(program, executor.guard.run(program)?);
    done.map(drop).map_err(|why| explained(executor, why))
}

/// An expired key or a dead mirror shows later only as a package that is not found.
fn explained(executor: &Executor, why: Error) -> Error {
    let why = why.reworded(text::redact);
    match &*locked(&executor.failed_refresh) {
        Some(refresh) => why.reworded(|why| format!("{why}\nBefore that, {refresh}")),
        None => why,
    }
}

pub fn install(executor: &Executor, manager: Manager, packages: &[String], hold: &[String], up_to: Risk) -> Known<()> {
    let names = packages::locked_by_zypper(&executor.facts(), manager, hold);
    if names.is_empty() {
        return transact(executor, manager, packages, hold, up_to);
    }
    // No flag lets zypper change a locked package.
    executor.run_to_its_end(&Manager::unlock(&names))?;
    transact(executor, manager, packages, hold, up_to)
        .or_else(|why| manager.hold(&names).map_or(Ok(()), |hold| executor.run_to_its_end(&hold)).and(Err(why)))
}

fn transact(executor: &Executor, manager: Manager, packages: &[String], hold: &[String], up_to: Risk) -> Known<()> {
    // Asked again, because the plan was made before the package lists were refreshed.
    let effects =
        packages::transaction(&executor.facts(), manager, packages).map_err(|why| explained(executor, why))?;
    if !effects.removes.is_empty() && up_to < Risk::Destructive {
        return Err(Error::failed(format!(
            "that would remove {}; to permit this, pass --allow with this check's id",
            and_list(effects.removes)
        )));
    }
    if !effects.replaces.is_empty() && up_to < Risk::Restart && containers::any_run(&executor.facts()) != Ok(false) {
        return Err(Error::failed(format!(
            "that would change the version of {} while containers run; to permit this, pass --allow restart",
            and_list(effects.replaces)
        )));
    }
    run(executor, manager, &manager.install(packages).however_long())?;
    manager.hold(hold).filter(|_| !hold.is_empty()).map_or(Ok(()), |hold| executor.run_to_its_end(&hold))?;
    // Nothing flushes what the packages' own scripts have written.
    executor.guard.sync(&["/etc", "/usr", "/var"]);
    Ok(())
}

/// After a transaction that was cut short, readies the manager to run it again.
pub fn repair(executor: &Executor, manager: Manager) -> Known<()> {
    if manager == Manager::Apt {
        let configure = Program::new("dpkg", ["--configure", "--pending", "--force-confdef", "--force-confold"]);
        // It fails over a package that is only half unpacked, which apt then installs anew.
        executor.run_to_its_end(&Manager::unattended(configure)).ok();
    }
    refresh(executor, manager)
}

#[test]
fn an_expired_key_is_named_when_a_package_is_not_found() {
    // apt 2.6.1.
    let refresh = "W: GPG error: file:/r  InRelease: The following signatures were invalid: EXPKEYSIG 0F45104876BCCE00 lab\n\
        E: The repository 'file:/r  InRelease' is not signed.\n";
    let failure = |program: Program, stderr: &str| {
        program
            .stdout(crate::host::Output { code: Some(100), stdout: String::new(), stderr: stderr.into() })
            .unwrap_err()
    };
    let host = crate::host::fixture::Fixture::empty();
    let said = host.with_facts("", |facts| {
        let executor = Executor::lock(facts.host, facts.settings).unwrap();
        *locked(&executor.failed_refresh) = Some(failure(Manager::Apt.refresh(), refresh));
        explained(&executor, failure(Manager::Apt.install(&[]), "E: Unable to locate package kubelet\n")).to_string()
    });
    assert!(said.contains("Unable to locate package kubelet") && said.contains("EXPKEYSIG"), "{said}");
}
