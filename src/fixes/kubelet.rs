//! Giving this one node a setting of the kubelet's.

use crate::facts::{machine, services};
use crate::findings::prelude::*;
use crate::node::{kubelet, runtime};
use crate::plan::Service;
use crate::targets::{self, KubeletSetting};

/// The restart by which a member takes up a setting.
pub fn then_restart(facts: &Facts, summary: &str, mut changes: Vec<Change>) -> Fix {
    let name = kubelet::service(facts);
    if kubelet::is_member(facts) != Ok(true) || !services::activity(facts, &name).is_ok_and(|activity| activity.running)
    {
        return Fix::new(summary, changes);
    }
    if runtime::is_embedded(facts) {
        return super::containerd::setting::then_restart(facts, summary, changes, false);
    }
    changes.push(Action::Restart(Service::new(&name, services::init(facts))).into());
    Fix::new(format!("{summary}, then restart {name}"), changes)
}

/// Keys of the KubeletConfiguration, for a node that has yet to join.
pub fn before_the_join(facts: &Facts, name: &str, settings: &[KubeletSetting]) -> Fix {
    let (place, change) = targets::of(facts).configure_kubelet(facts, name, settings);
    let keys = and_list(settings.iter().map(|(_, key, _)| key));
    Fix::new(format!("set {keys} in {place}"), Vec::from_iter((!settings.is_empty()).then_some(change)))
}

pub fn as_yaml(settings: &[KubeletSetting]) -> String {
    settings.iter().map(|(_, key, value)| format!("{key}: {value}\n")).collect()
}

/// Runs a check of the `guardrails` profile. A member's kubelet is left as it is.
pub fn guardrail(facts: &Facts, run: impl FnOnce() -> Known<Finding>) -> Known<Finding> {
    match () {
        _ if !facts.settings.guardrails => Ok(Finding::skip("the guardrails profile is not selected")),
        _ if machine::is_image(facts) => {
            Ok(Finding::skip("this is a disk image, and its clones may have a different size"))
        }
        _ if kubelet::is_member(facts)? => {
            Ok(Finding { fix: None, ..run()? }.advise("drain the node, and change the setting in the kubelet's config"))
        }
        _ => run(),
    }
}

/// A repair, after which a member's kubelet has to start whether or not it runs now.
pub fn with_start(facts: &Facts, summary: &str, mut changes: Vec<Change>) -> Fix {
    let (service, embeds_kubelet) =
        (Service::new(&kubelet::service(facts), services::init(facts)), targets::table(facts).embeds_kubelet);
    let summary = format!("{summary}{} restart {}", if changes.is_empty() { ":" } else { ", then" }, service.name);
    if embeds_kubelet && services::activity(facts, &service.name).is_ok_and(|activity| activity.running) {
        return super::containerd::setting::restart(facts, summary, changes, false);
    }
    changes.push(if embeds_kubelet { Action::Launch(service) } else { Action::Restart(service) }.into());
    Fix::new(summary, changes)
}
