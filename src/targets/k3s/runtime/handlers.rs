//! The handlers that k3s adds by itself, NVIDIA's among them.

use super::templates;
use crate::findings::prelude::*;
use crate::fixes::containerd::setting;
use crate::node::gpu::{HANDLER, Toolkit};
use crate::node::{containerd, kubelet};
use crate::targets::k3s::{self, config, releases};

/// By minor release of Kubernetes: the `+k3s1` that fails to start beside NVIDIA's runtime.
const BROKEN_K3S: &[(u32, u32)] = &[(25, 15), (26, 10), (27, 7), (28, 3)];

/// k3s stops at its start when its default runtime is not one that it has found by itself.
pub fn judge_default(facts: &Facts) -> Known<Option<Finding>> {
    let Some(setting) = config::setting(facts, "default-runtime").ok().flatten() else { return Ok(None) };
    let name = setting.values.last().map_or("", String::as_str);
    let (why, remedy) = match k3s::has_feature(facts, releases::DEFAULT_RUNTIME) {
        true if name.is_empty() || templates::detected_runtimes(facts)?.iter().any(|found| found.name == name) => {
            return Ok(None);
        }
        true => (
            format!("it does not find its default runtime, {name}"),
            format!("install the binary of the {name} runtime"),
        ),
        // A server skips the keys of config.yaml that it does not know, and an agent stops at them.
        false if kubelet::service(facts) == "k3s" && setting.evidence.path.starts_with("/etc/rancher/") => {
            return Ok(None);
        }
        false => ("this release has no default-runtime option".to_owned(), "upgrade k3s".to_owned()),
    };
    let now = View::or_unknown(containerd::running_cri(facts).map(|_| View::pass("k3s is still running")));
    let later = View::fail(format!("k3s will not start: {why}")).citing([setting.evidence]);
    Ok(Some(Finding::new(now, later).advise(format!("{remedy}, or remove default-runtime"))))
}

pub fn refuses_nvidia(wanted: &Wanted) -> Option<String> {
    let version = &wanted.version.as_ref()?.value;
    (version.suffix == "+k3s1" && BROKEN_K3S.contains(&(version.minor, version.patch?))).then(|| {
        format!("k3s {version} does not start when {} is installed; the +k3s2 release fixes that", Toolkit::RUNTIME)
    })
}

/// k3s writes the handler anew at each start, so this judges the template and k3s's settings, not the last config.
pub fn judge_nvidia(facts: &Facts, wanted: &Wanted, finding: Finding) -> Known<Finding> {
    if let Some(why) = refuses_nvidia(wanted) {
        return Ok(Finding { after_reboot: Some(View::fail(why)), ..finding }.advise("upgrade k3s"));
    }
    let template = templates::find(facts)?.0;
    if let Some(template) = template.filter(|one| one.base_line().is_none() && !one.text.contains("ExtraRuntimes")) {
        let advice = format!("edit {} to extend k3s's base template, which detects the NVIDIA runtime", template.path);
        return Ok(Finding { cause: Some("containerd.k3s-template"), ..finding }.advise(advice));
    }
    let (set, mut changes) = (config::setting(facts, "default-runtime")?, Vec::new());
    let later = match set {
        _ if !facts.settings.gpus.is_default_runtime => View::pass("k3s finds NVIDIA's runtime when it starts"),
        Some(set) if set.values.last().is_some_and(|name| name == HANDLER) => {
            View::pass("k3s makes nvidia the default runtime").citing([set.evidence])
        }
        _ => {
            let is_a_flag = set.as_ref().is_some_and(|set| set.is_flag);
            changes.extend(config::nvidia_as_default(facts).filter(|_| !is_a_flag));
            View::fail("nvidia is not k3s's default runtime").citing(set.map(|set| set.evidence))
        }
    };
    let finding = Finding { after_reboot: Some(later.clone()), cause: None, ..finding };
    Ok(match (later.is_fault(), changes.is_empty()) {
        (true, true) => finding.advise("set `default-runtime: nvidia` for k3s, which needs k3s 1.28.5 or a backport"),
        (true, false) => finding.fix(setting::then_restart(facts, "set default-runtime: nvidia", changes, false)),
        (false, _) => finding.fix(setting::restart(
            facts,
            "restart k3s, which then detects the NVIDIA runtime".to_owned(),
            changes,
            false,
        )),
    })
}
