//! What the checks of single settings share: two views from one rule, and a fix that ends in a restart.

use super::config_errors::{self, Severity};
use crate::facts::{containers, programs, services, unit};
use crate::findings::prelude::*;
use crate::host::cri::Answer;
use crate::node::containerd::{self, Config, CriSettings, Handler};
use crate::node::gpu;
use crate::node::runtime;
use crate::plan::Service;
use crate::settings::Operated;

/// Runs a check of containerd's config, whoever writes that.
pub fn for_any_target(facts: &Facts, run: impl FnOnce() -> Known<Finding>) -> Known<Finding> {
    let finding = run()?;
    Ok(match runtime::embedded(facts) {
        Some(embedded) if finding.lasting_status() != Status::Pass => (embedded.advise_instead)(facts, finding),
        _ => finding,
    })
}

/// The GPU Operator writes its handlers anew at each start.
pub fn is_ours(facts: &Facts, handler: &Handler) -> bool {
    !(gpu::operator_owns(facts, Operated::Toolkit) && handler.name.starts_with("nvidia"))
}

/// What to do about a faulty handler that the GPU Operator wrote.
pub fn advice_on_the_operators(facts: &Facts, handler: &Handler) -> Option<String> {
    let runs_its_copy = handler.binary_name.as_ref().is_some_and(|name| name.value.starts_with(gpu::OPERATORS_TOOLKIT));
    (runs_its_copy || !is_ours(facts, handler)).then(|| {
        format!(
            "the GPU Operator wrote the handler {}, as a copy of runc's. Fix the runc handler first, and then delete \
                this node's nvidia-container-toolkit-daemonset pod, which rewrites the handler. If that pod cannot \
                run, or the Operator is gone, remove the nvidia handlers from {} and make runc the default",
            handler.name, handler.runtime_type.evidence.path
        )
    })
}

/// Judges the running containerd for now, and its files for the next start. `keys` are the ones that `rule` looks at.
pub fn both_views(facts: &Facts, config: &Config, keys: &[&str], rule: impl Fn(&CriSettings) -> View) -> Finding {
    let now = View::or_unknown(containerd::running_cri(facts).map(|running| rule(&running)));
    let mut later = rule(&config.settings);
    let spoils = |error: &config_errors::ConfigError| {
        error.severity == Severity::Misread && !error.repair.is_empty()
            || error.voids.iter().flatten().any(|part| keys.contains(&part.as_str()))
    };
    let cause = match later.is_fault() {
        true => config_errors::find(config).iter().any(spoils).then_some("containerd.config"),
        false => now.is_fault().then_some("containerd.service"),
    };
    if later.is_fault() && now.status == Status::Pass {
        later.summary = format!("once containerd restarts, {}", later.summary);
    }
    Finding::new(now, later).caused_by(cause)
}

pub fn service(facts: &Facts, must_answer: bool) -> Service {
    let answers = matches!(containerd::cri(facts), Ok(Answer::Ready { .. }));
    Service {
        cri_socket: Some(containerd::cri_socket(facts)),
        must_answer: must_answer || answers,
        ..Service::new(&runtime::service(facts), services::init(facts))
    }
}

/// The fix for a finding of `both_views`: the edits if the files are at fault, and a restart if the running one is.
pub fn mend(facts: &Facts, finding: &Finding, summary: &str, edits: impl FnOnce() -> Vec<Change>) -> Fix {
    match finding.after_reboot.as_ref().is_some_and(View::is_fault) {
        true => then_restart(facts, summary, edits(), false),
        false => restart(
            facts,
            "restart containerd to load its config, which is already correct".to_owned(),
            Vec::new(),
            false,
        ),
    }
}

/// Edits, and the restart that makes them count. There is no fix without an edit.
pub fn then_restart(facts: &Facts, summary: &str, edits: Vec<Change>, must_answer: bool) -> Fix {
    let is_stopped = services::activity(facts, &runtime::service(facts)).is_ok_and(|activity| !activity.running);
    if edits.is_empty() || is_stopped {
        return Fix::new(summary, edits);
    }
    if services::init(facts) == Init::Other {
        return Fix::new(format!("{summary}; you then have to restart containerd yourself"), edits);
    }
    restart(facts, format!("{summary}, then restart {}", runtime::service(facts)), edits, must_answer)
}

pub fn restart(facts: &Facts, summary: String, mut changes: Vec<Change>, must_answer: bool) -> Fix {
    changes.extend((services::init(facts) != Init::Other).then(|| Action::Restart(service(facts, must_answer)).into()));
    let containers_run = containers::any_run(facts) == Ok(true);
    let unit = unit::find(facts, &format!("{}.service", runtime::service(facts))).ok().flatten();
    let kill_mode = unit.map(|unit| unit.value("KillMode").unwrap_or("control-group").to_owned());
    let kills = kill_mode.filter(|mode| containers_run && mode != "process" && mode != "none");
    let kills = kills.map(|mode| format!("the unit has KillMode={mode}, so a restart kills every container"));
    let docker = programs::find(facts, "dockerd").filter(|_| !runtime::is_embedded(facts));
    Fix::new(summary, changes)
        .risking(Risk::Restart, containers_run.then_some("containers are running; they keep running through a restart"))
        .risking(Risk::Restart, docker.map(|_| "Docker uses this service too"))
        .risking(Risk::Destructive, kills)
}
