//! `leave`: its plan, and how it went.

use serde_json::json;

use super::SCHEMA;
use super::page::{PLAIN, Page};
use crate::engine::Exit;
use crate::findings::Status;
use crate::operations::leave::Departure;
use crate::values::text::count;

pub fn text(departure: &Departure) -> String {
    let Departure { node, steps, losses, kept, refusals, commands, is_plan, error, .. } = departure;
    let mut page = Page::default();
    let (label, status, sentence) = match departure.exit() {
        Exit::Failed => ("FAILED", Status::Fail, error.clone().unwrap_or_default()),
        Exit::NotReady => ("REFUSED", Status::Fail, format!("{node} was not reset: {}", refusals.join("; and "))),
        _ if steps.is_empty() => {
            ("NOTHING TO DO", Status::Pass, format!("{node} is not in a cluster, and has no leftovers from one"))
        }
        _ if *is_plan => ("PLAN", Status::Warn, format!("{node} will leave its cluster; `undo` cannot revert that")),
        _ => ("LEFT", Status::Pass, format!("{node} has left its cluster, in {}", count(steps.len(), "step"))),
    };
    page.verdict(label, status, &sentence);
    let mut list = |title: &str, lines: &[String], wraps: bool| {
        if !lines.is_empty() {
            page.heading(title);
        }
        for line in lines {
            if wraps { page.hanging(2, PLAIN, "-", 2, line) } else { page.line(2, PLAIN, line) }
        }
    };
    match label {
        "PLAN" => {
            list("The steps", steps, true);
            list("Will be deleted permanently", losses, true);
            list("Kept", kept, true);
            let (first, afterwards) = commands.split_at_checked(1).unwrap_or_default();
            list("Without --kubeconfig the Node is not drained. First run this with kubectl access", first, false);
            list("Afterwards, run", afterwards, false);
        }
        "REFUSED" => {}
        _ => {
            list(if error.is_some() { "The reset may have deleted" } else { "Deleted permanently" }, losses, true);
            list("Kept", kept, true);
            list("The cluster still has the Node. To remove it, run this with kubectl access", commands, false);
        }
    }
    page.0
}

pub fn json(departure: &Departure) -> String {
    let Departure { node, steps, losses, kept, refusals, commands, is_plan, run, error } = departure;
    let steps = if *is_plan && !refusals.is_empty() { &[][..] } else { steps };
    super::document(&json!({
        "schema": SCHEMA, "node": node, "changed": !steps.is_empty(), "dry_run": is_plan, "exit_code": departure.exit() as u8, "run": run,
        "changes": steps, "losses": losses, "kept": kept, "refusals": refusals, "commands": commands, "error": error,
    }))
}
