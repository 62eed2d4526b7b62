//! What `maintain`, `upgrade` and `init` add to a report.

use serde_json::{Value, json};

use super::page::{PLAIN, Page, style_of};
use crate::engine::{Exit, Mode, Outcome, Work};
use crate::findings::Status;

/// `None` where the findings, a failure or a reboot have more to say.
pub fn verdict(outcome: &Outcome, host: &str) -> Option<(&'static str, Status, String)> {
    let Work { name, result, refusal, .. } = outcome.work.as_ref().filter(|_| outcome.failure.is_none())?;
    Some(match (refusal, outcome.mode, outcome.changed()) {
        (Some(why), ..) => ("REFUSED", Status::Fail, format!("`{name}` did not change {host}: {why}")),
        (_, Mode::Preview, true) => ("PLAN", Status::Warn, format!("this is what `{name}` will do on {host}")),
        _ if outcome.exit() != Exit::Done => return None,
        (.., true) => ("DONE", Status::Pass, format!("{host} {result}")),
        (.., false) => ("READY", Status::Pass, format!("{host} {result}, and `{name}` has nothing to do")),
    })
}

pub fn write(page: &mut Page, outcome: &Outcome) {
    let Some(work) = &outcome.work else { return };
    let is_plan = outcome.mode == Mode::Preview;
    if !work.steps.is_empty() {
        page.heading(if is_plan { "The steps" } else { "The steps that were taken" });
    }
    work.steps.iter().for_each(|step| page.hanging(2, PLAIN, "-", 2, step));
    if is_plan && !outcome.steps.is_empty() {
        page.heading("The fixes");
        page.plan(&outcome.steps);
    }
    let state = match (work.is_cordoned, work.holds_a_slot) {
        _ if outcome.is_rebooting || is_plan => None,
        (true, true) => {
            Some("the Node stays cordoned, and keeps its slot in the maintenance budget, which blocks other nodes")
        }
        (false, true) => Some("the Node keeps its slot in the maintenance budget, which blocks other nodes"),
        _ => None,
    };
    let state = state.map(|state| {
        format!("{state}. Fix the cause, then run `nodeready {}` again to put the node back in service", work.name)
    });
    work.notes.iter().chain(&state).for_each(|note| page.entry(style_of(Status::Warn), "NOTE", note));
}

pub fn json(work: &Work) -> Value {
    json!({
        "name": work.name, "steps": work.steps, "refusal": work.refusal, "notes": work.notes,
        "cordoned": work.is_cordoned, "holds_slot": work.holds_a_slot, "join_command": work.join_command,
    })
}
