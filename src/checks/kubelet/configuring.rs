//! Giving this one node a setting of the kubelet's or of k3s's. An error says why that has to be done by hand.

use serde_json::Value;

use crate::checks::prelude::*;
use crate::facts::gpu;
use crate::facts::kubelet_overlays::EXTRA_ARGS;
use crate::plan::{Service, Syntax};
use crate::values::Arguments;

/// A line for k3s's config, in a drop-in of its own. JSON is YAML that needs no thought about quoting.
pub fn of_k3s(name: &str, key: &str, value: impl Into<Value>) -> Change {
    let file = format!("/etc/rancher/k3s/config.yaml.d/91-nodeready-{name}.yaml");
    Change::edit(file, Edit::ours(&format!("{key}: {}\n", value.into())))
}

/// `None` for a k3s that has no such setting.
pub fn nvidia_as_k3s_default(facts: &Facts) -> Option<Change> {
    facts.k3s_has(&[(26, 12), (27, 9), (28, 5)]).then(|| of_k3s("gpu", "default-runtime", gpu::HANDLER))
}

/// A flag, where it has the last word. For k3s, its own key of the same meaning.
pub fn flag(facts: &Facts, flag: &str, key_of_k3s: &str, value: &str) -> Known<Vec<Change>> {
    if facts.is_k3s() {
        let in_unit = facts.k3s_setting(key_of_k3s)?.filter(|set| !set.evidence.path.starts_with("/etc/rancher/"));
        let stronger =
            facts.kubelet_flag(flag).map(|set| set.source.to_string()).or(in_unit.map(|set| set.evidence.place()));
        return stronger
            .map_or(Ok(vec![of_k3s(key_of_k3s, key_of_k3s, value)]), |place| Err(format!("{place} sets it")));
    }
    let (file, line) = facts.kubelet_extra_args()?;
    let edit = match line.and_then(|line| Some((line.line?, line.text))) {
        Some((_, text)) if text.contains(&format!("--{flag} ")) => return Err(format!("{file} sets it")),
        Some((line, _)) => {
            Edit::Arguments { line, syntax: Syntax::Shell, edit: Arguments::setting(&format!("--{flag}"), value) }
        }
        None => Edit::Append(format!("{EXTRA_ARGS}=--{flag}={value}")),
    };
    Ok(vec![Change::edit(file, edit)])
}

/// The restart by which a member takes up a setting.
pub fn then_restart(facts: &Facts, summary: &str, mut changes: Vec<Change>) -> Fix {
    let name = facts.node_service();
    if facts.is_member() != Ok(true) || !facts.activity(name).is_ok_and(|activity| activity.running) {
        return Fix::new(summary, changes);
    }
    if facts.has_embedded_runtime() {
        return crate::checks::containerd::judging::then_restart(facts, summary, changes, false);
    }
    changes.push(Action::Restart(Service::new(name, facts.init())).into());
    Fix::new(format!("{summary}, then restart {name}"), changes)
}

/// Keys of the KubeletConfiguration, each with its flag, for a node that has yet to join.
pub fn before_the_join(facts: &Facts, name: &str, settings: &[(&str, &str, Value)]) -> Fix {
    let body: String = settings.iter().map(|(_, key, value)| format!("{key}: {value}\n")).collect();
    let as_flag = |(flag, _, value): &(&str, &str, Value)| {
        let sign = if flag.starts_with("eviction") { '<' } else { '=' };
        let item = |(name, value): (&String, &Value)| format!("{name}{sign}{}", value.as_str().unwrap_or_default());
        let list = value.as_object().map(|items| items.iter().map(item).collect::<Vec<_>>().join(","));
        format!("{flag}={}", list.unwrap_or(value.to_string()))
    };
    let keys = and_list(settings.iter().map(|(_, key, _)| key));
    let (place, change) = match (facts.is_k3s(), facts.k3s_kubelet_drop_ins()) {
        (false, _) => {
            let file = format!("{}/kubeletconfiguration0{name}+merge.yaml", facts.kubeadm_patches());
            let place = format!(
                "a patch; give `kubeadm upgrade node` --patches {} too, or it is lost",
                facts.kubeadm_patches()
            );
            (place, Change::edit(file, Edit::ours(&body)))
        }
        (true, Some(folder)) => {
            let body = format!("apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n{body}");
            (folder.clone(), Change::edit(format!("{folder}/10-nodeready-{name}.conf"), Edit::ours(&body)))
        }
        (true, None) => {
            ("k3s's config".to_owned(), of_k3s(name, "kubelet-arg+", settings.iter().map(as_flag).collect::<Value>()))
        }
    };
    Fix::new(format!("set {keys} in {place}"), Vec::from_iter((!settings.is_empty()).then_some(change)))
}

/// Runs a check of the `guardrails` profile. A member's kubelet is left as it is.
pub fn guardrail(facts: &Facts, run: impl FnOnce() -> Known<Finding>) -> Known<Finding> {
    match () {
        _ if !facts.settings.guardrails => Ok(Finding::skip("the guardrails profile is not named")),
        _ if facts.is_image() => Ok(Finding::skip("a clone may have another size")),
        _ if facts.is_member()? => {
            Ok(Finding { fix: None, ..run()? }.advise("drain the node, and set it in the kubelet's config"))
        }
        _ => run(),
    }
}
