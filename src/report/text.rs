//! The report for a tired operator: verdict and root cause first, and what to type last.

use super::findings;
use super::page::{DIM, LABEL_WIDTH, Page, RED, style_of};
use crate::engine::{Assessed, Exit, Mode, Outcome, Verdict};
use crate::findings::Status;
use crate::settings::{Source, Sourced};
use crate::values::ErrorKind;
use crate::values::text::{and_list, count};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Verdict,
    Usual,
    All,
}

/// How to call the tool again on the same host with the same settings.
pub struct Again {
    /// `nodeready`, with `sudo` if that is needed.
    pub program: String,
    /// The flags to repeat, quoted for a shell, with a space in front.
    pub flags: String,
    /// Only the `--root` flag, in the same form.
    pub root: String,
}

pub fn render(outcome: &Outcome, detail: Detail, again: &Again) -> String {
    let mut page = Page::default();
    verdict(&mut page, outcome);
    failure(&mut page, outcome);
    if detail != Detail::Verdict {
        findings::write(&mut page, outcome, detail == Detail::All);
        outcome.gpus.iter().for_each(|gpus| super::gpus::write(&mut page, gpus));
        super::work::write(&mut page, outcome);
        changes(&mut page, outcome);
        tally(&mut page, outcome);
        next_steps(&mut page, outcome, again);
    }
    page.0
}

pub fn verdict_in_words(outcome: &Outcome) -> String {
    let (label, _, sentence) = judge(outcome);
    let error = outcome.failure.as_ref().map_or(String::new(), |failure| format!(": {}", failure.error));
    format!("{label}: {sentence}{error}")
}

pub(super) fn verdict(page: &mut Page, outcome: &Outcome) {
    let (label, status, sentence) = judge(outcome);
    page.verdict(label, status, &sentence);
}

fn judge(outcome: &Outcome) -> (&'static str, Status, String) {
    let host = outcome.host_name.as_deref().unwrap_or("this host");
    if let Some(own) = super::work::verdict(outcome, host) {
        return own;
    }
    let target = outcome.wanted.target.value;
    let is_counted = |one: &&Assessed| outcome.counts(one.status()) || one.status().is_fault() && !outcome.is_ready();
    let is_fixed_tree = !outcome.is_running_system && outcome.mode == Mode::Apply;
    // After `fix --root`, a fault that the next boot mends is the last choice for the cause.
    let is_mended = |one: &&Assessed| is_fixed_tree && one.finding.lasting_status() < one.status();
    let cause = findings::roots(outcome).into_iter().filter(is_counted).min_by_key(is_mended);
    let cause = cause.map(|one| one.finding.summary()).filter(|_| !outcome.is_ready() && !outcome.reboot_refused);
    // Nor does such a fault take precedence over "cannot tell".
    let is_lasting = |one: &Assessed| one.finding.hidden_by.is_none() && outcome.counts(one.finding.lasting_status());
    let is_all_else_fine =
        outcome.verdict() == Verdict::CannotTell || is_fixed_tree && !outcome.findings.iter().any(is_lasting);
    if let Some(hidden) = outcome.hidden().filter(|_| is_all_else_fine && outcome.exit() == Exit::NotReady) {
        return ("CANNOT TELL", Status::Unknown, format!("whether {host} is ready: {}", hidden.finding.summary()));
    }
    let ready = |sentence| ("READY", Status::Pass, sentence);
    let not_ready = |sentence| ("NOT READY", Status::Fail, sentence);
    match (outcome.exit(), cause.or(outcome.unfinished.as_deref())) {
        (Exit::Failed, _) => ("FAILED", Status::Fail, format!("an operation on {host} failed")),
        (Exit::Reboot, _) => {
            let is_rebooting = outcome.is_rebooting && !outcome.leaves_the_reboot_to_others;
            let state = if is_rebooting { "is rebooting" } else { "needs a reboot" };
            ("REBOOT", Status::Warn, format!("{host} {state}, for {}", outcome.reboot_reasons().join("; ")))
        }
        (Exit::Done, Some(_)) if !outcome.is_running_system => {
            ("DONE", Status::Pass, format!("{host} will be ready for {target} once it boots"))
        }
        (Exit::Done, _) if outcome.joined.is_some() && outcome.mode == Mode::Apply => {
            ("JOINED", Status::Pass, format!("{host} is a member of the cluster"))
        }
        (Exit::Done, _) if outcome.wanted.is_upgrade => {
            ready(format!("nothing that was checked keeps {host} from being upgraded"))
        }
        (Exit::Done, _) if outcome.is_member => ready(format!("{host} is a member of a {target} cluster")),
        (Exit::Done, _) if outcome.may_be_member => ready(format!("{host} passes the checks for {target}")),
        (Exit::Done, _) => ready(format!("nothing that was checked keeps {host} from joining with {target}")),
        (_, Some(why)) if outcome.is_member => not_ready(format!("{host}: {why}")),
        (_, Some(why)) if outcome.may_be_member => not_ready(format!("{host} is not ready for {target}: {why}")),
        (_, None) if outcome.may_be_member => not_ready(format!("{host} will not be ready after a reboot")),
        (_, Some(why)) => not_ready(format!("{host} cannot join with {target}: {why}")),
        (_, None) => not_ready(format!("{host} cannot join with {target}: it will not be ready after a reboot")),
    }
}

fn failure(page: &mut Page, outcome: &Outcome) {
    let Some(failure) = &outcome.failure else { return };
    page.gap();
    for (at, line) in failure.error.lines().enumerate() {
        page.hanging(0, RED, if at == 0 { "error" } else { "" }, LABEL_WIDTH, line);
    }
    let reverted = &failure.rolled_back;
    if reverted.done.is_empty() {
        page.field(0, "rolled back", "nothing");
    }
    super::runs::reverted(page, "rolled back", reverted);
}

fn changes(page: &mut Page, outcome: &Outcome) {
    for run in &outcome.cut_short {
        let state = match outcome.mode {
            Mode::Apply if outcome.failure.is_none() => "was cut short",
            _ => "is still running, or was cut short; `fix` finishes it, and `undo` reverts it",
        };
        page.entry(style_of(Status::Warn), "NOTE", &format!("run {run} {state}"));
    }
    if outcome.mode == Mode::Preview && outcome.changed() && outcome.work.is_none() {
        page.heading("The plan");
        page.plan(&outcome.steps);
        if !outcome.deferred.is_empty() {
            page.paragraph(2, &format!("then check {} again, and fix what is found", and_list(&outcome.deferred)));
        }
        if let Some(server) = &outcome.joined {
            page.paragraph(2, &format!("then, if no check fails, join {server}; `undo` cannot revert the join"));
        }
    } else if !outcome.fixed.is_empty() && outcome.mode != Mode::Preview {
        let changes = count(outcome.steps.len(), "change");
        page.entry(style_of(Status::Pass), "DID", &format!("{changes} for {}", and_list(&outcome.fixed)));
    }
    for what in outcome.left_to_do().iter().filter(|_| outcome.mode != Mode::Check) {
        page.entry(style_of(Status::Warn), "LEFT", &format!("still to do once the host is running: {what}"));
    }
    if !outcome.withheld.is_empty() {
        page.gap();
    }
    for (id, flags) in &outcome.withheld {
        page.hanging(0, style_of(Status::Warn), "HELD", 6, &format!("the fix for {id} needs {flags}"));
    }
}

fn tally(page: &mut Page, outcome: &Outcome) {
    let is_blocked = |one: &&Assessed| one.status() == Status::Unknown && one.finding.cause.is_some();
    let blocked = outcome.findings.iter().filter(is_blocked).count();
    let parts = [
        (outcome.number(Status::Fail), "failed"),
        (outcome.number(Status::Warn), "warned"),
        (blocked, "blocked"),
        (outcome.number(Status::Unknown) - blocked, "unknown"),
        (outcome.number(Status::Pass), "passed"),
        (outcome.number(Status::Skip), "skipped"),
    ];
    let parts: Vec<_> =
        parts.iter().filter(|(number, _)| *number > 0).map(|(number, word)| format!("{number} {word}")).collect();
    let done = match outcome.run {
        Some(run) => format!("This was run {run}."),
        None if outcome.mode == Mode::Apply && outcome.changed() => "No file was changed.".to_owned(),
        None => "Nothing was changed.".to_owned(),
    };
    page.gap();
    page.paragraph(0, &format!("{}. {done}", parts.join(", ")));
    let target = with_source(&outcome.wanted.target);
    let version = outcome.wanted.version.as_ref().map_or("of an unknown version".to_owned(), with_source);
    page.hanging(0, DIM, "", 0, &format!("Checked for {target} and Kubernetes {version}."));
}

fn with_source(Sourced { value, source }: &Sourced<impl std::fmt::Display>) -> String {
    match source {
        Source::Assumed => format!("{value} (assumed)"),
        Source::Host(_) | Source::Cluster => format!("{value} (from {source})"),
        _ => value.to_string(),
    }
}

fn next_steps(page: &mut Page, outcome: &Outcome, Again { program, flags, root }: &Again) {
    let mut steps = Vec::new();
    if let Some(first) = findings::roots(outcome).into_iter().find(|one| one.status().is_fault()) {
        steps.push(("Why it matters", format!("nodeready explain {}", first.check.id)));
    }
    if let Some(run) =
        outcome.run.filter(|_| outcome.joined.is_none() && outcome.work.is_none() && !outcome.steps.is_empty())
    {
        steps.push(("Undo it", format!("{program} undo {run}{root}")));
    }
    let can_fix = outcome.findings.iter().any(|one| !one.steps.is_empty());
    match outcome.mode {
        Mode::Check if can_fix && outcome.is_snapshot => {
            steps.push(("On that host", format!("sudo nodeready fix{}", flags.replacen(root, "", 1))));
        }
        Mode::Check if can_fix => {
            steps.push(("See the diffs", format!("{program} fix --dry-run{flags}")));
            steps.push(("Fix it", format!("{program} fix{flags}")));
        }
        Mode::Preview if outcome.changed() => steps.push(("Do it", "the same command without --dry-run".to_owned())),
        Mode::Apply if outcome.is_rebooting && outcome.leaves_the_reboot_to_others => {
            steps.push(("After the boot", format!("{program} resume")))
        }
        Mode::Apply if outcome.is_rebooting => steps.push(("After the boot", format!("{program} history"))),
        Mode::Apply if outcome.exit() == Exit::Reboot => {
            steps.push(("Finish", "the same command with --reboot; or reboot, and run it again".to_owned()))
        }
        Mode::Apply if outcome.is_member && can_fix && outcome.withheld.is_empty() && outcome.run.is_none() => {
            steps.push(("Fix it", format!("{program} fix{flags}")));
        }
        _ => {}
    }
    steps.extend(
        outcome.work.iter().filter_map(|work| Some(("On a worker", format!("sudo {}", work.join_command.as_ref()?)))),
    );
    let is_denied = |one: &Assessed| one.finding.hidden_by.as_ref().is_some_and(|why| why.is(ErrorKind::Denied));
    let would_sudo_help = program.starts_with("sudo") && outcome.findings.iter().any(is_denied);
    if outcome.mode == Mode::Check && !outcome.is_snapshot && would_sudo_help {
        steps.push(("Check as root", format!("{program} check{flags}")));
    }
    if !steps.is_empty() {
        page.gap();
    }
    steps.iter().for_each(|(label, command)| page.command(label, command));
}
