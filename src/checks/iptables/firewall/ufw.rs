use super::Traffic;
use crate::facts::firewall::ufw;
use crate::findings::prelude::*;
use crate::plan::Task;

pub(super) fn judge(facts: &Facts, needed: &Traffic) -> Known<Option<Finding>> {
    let Some(switch) = ufw::is_on(facts)? else { return Ok(None) };
    let shut = needed.not_let_in_by(&ufw::openings(facts)?, facts);
    let ports = shut.ports.iter().map(|(port, _)| format!("allow {port}"));
    let rules = ports.chain(shut.ranges.iter().map(|range| format!("allow from {range}")));
    let task = |words: String| Task::new(["ufw"].into_iter().chain(words.split(' ')));
    let changes =
        rules.map(|rule| task(rule.clone()).lasting().undone_by_running(task(format!("delete {rule}"))).into());
    Ok(Some(
        Finding::from(shut.view("ufw", switch))
            .fix(Fix::new("allow only the blocked ports and ranges in ufw", changes)),
    ))
}
