//! What a member's settings name and has to exist, and its checkpoints against those settings.

use serde_json::Value;

use super::Objection;
use crate::facts::{Facts, machine};
use crate::node::containerd;
use crate::node::kubelet::{self, setting};
use crate::node::runtime::{self, Runtime};
use crate::settings::Sourced;
use crate::targets;
use crate::values::{Evidence, Known, path};

/// What a crash or a full disk leaves empty. The kubelet writes each anew where it is missing.
const CHECKPOINTS: [&str; 5] =
    ["cpu_manager_state", "memory_manager_state", "dra_manager_state", "allocated_pods_state", "actuated_pods_state"];
/// A checkpoint, the flag and key of the policy that it was written under, and that policy's default.
const POLICIES: [[&str; 4]; 2] = [
    ["cpu_manager_state", "cpu-manager-policy", "cpuManagerPolicy", "none"],
    ["memory_manager_state", "memory-manager-policy", "memoryManagerPolicy", "None"],
];
/// A flag, its key, and whether a tree may lack the file for being secret.
const PATHS: [(&str, &str, bool); 4] = [
    ("image-credential-provider-config", "", false),
    ("image-credential-provider-bin-dir", "", false),
    ("tls-cert-file", "tlsCertFile", true),
    ("tls-private-key-file", "tlsPrivateKeyFile", true),
];

pub(super) fn objections(facts: &Facts) -> Known<Vec<Objection>> {
    let mut all = Vec::new();
    for name in CHECKPOINTS {
        let file = path::join(&kubelet::folder(facts), name);
        let Some(why) = facts.config_file(&file)?.and_then(|text| checkpoint(facts, name, &text)) else { continue };
        let objection = Objection::new(
            format!("the kubelet exits, since its checkpoint {name} {why}"),
            Evidence::new(&file, &why),
            "drain the node, and delete that file",
        );
        all.push(Objection { is_checkpoint: true, ..objection });
    }
    for (flag, key, is_secret) in PATHS {
        let named = setting(facts, flag, key)
            .filter(|set| set.value.starts_with('/') && (!is_secret || facts.is_running_system()));
        if let Some(Sourced { value, source }) = named
            && !facts.has(&value)?
        {
            all.push(Objection::of_setting(format!("the kubelet exits, since {value} does not exist"), flag, &source));
        }
    }
    all.extend([endpoint(facts), reserved_cpus(facts)].into_iter().flatten().chain(reserved_cgroups(facts)));
    Ok(all)
}

/// By pkg/kubelet/cm/cpumanager/state, and the static policy's validateState.
fn checkpoint(facts: &Facts, name: &str, text: &str) -> Option<String> {
    let Ok(state @ Value::Object(_)) = text.parse() else { return Some("is corrupt".to_owned()) };
    let [_, flag, key, usual] = POLICIES.into_iter().find(|[own, ..]| *own == name)?;
    let wanted =
        setting(facts, flag, key).map(|set| set.value).filter(|own| !own.is_empty()).unwrap_or(usual.to_owned());
    let written = state["policyName"].as_str()?;
    if written != wanted {
        return Some(format!("was written under the policy {written}, and {key} is now {wanted}"));
    }
    let pinned =
        state["entries"].as_object().into_iter().flatten().flat_map(|(_, pod)| pod.as_object().into_iter().flatten());
    let lists = pinned.map(|(_, cpus)| cpus).chain([&state["defaultCpuSet"]]).filter_map(Value::as_str);
    let highest = lists
        .filter_map(last_cpu)
        .max()
        .filter(|_| setting(facts, "cpu-manager-policy-options", "cpuManagerPolicyOptions").is_none())?;
    let online = last_online_cpu(facts)?;
    (highest != online).then(|| format!("is for CPUs up to {highest}, and the host's CPUs now go up to {online}"))
}

fn last_cpu(list: &str) -> Option<u32> {
    list.split([',', '-']).filter_map(|cpu| cpu.trim().parse().ok()).max()
}

fn last_online_cpu(facts: &Facts) -> Option<u32> {
    last_cpu(&facts.value("/sys/devices/system/cpu/online")?)
}

fn reserved_cpus(facts: &Facts) -> Option<Objection> {
    let set = setting(facts, "reserved-cpus", "reservedSystemCPUs")?;
    let why = format!(
        "the kubelet exits, since it reserves a CPU that is not among the host's {} CPUs",
        machine::cpus(facts).ok()?
    );
    (last_cpu(&set.value)? > last_online_cpu(facts)?)
        .then(|| Objection::of_setting(why, "reservedSystemCPUs", &set.source))
}

fn reserved_cgroups(facts: &Facts) -> impl Iterator<Item = Objection> {
    let enforced =
        setting(facts, "enforce-node-allocatable", "enforceNodeAllocatable").map(|set| set.value).unwrap_or_default();
    [("kube-reserved", "kubeReservedCgroup"), ("system-reserved", "systemReservedCgroup")].into_iter().filter_map(
        move |(part, key)| {
            let set = setting(facts, &format!("{part}-cgroup"), key)
                .filter(|_| enforced.contains(part) && facts.is_booted())?;
            // The systemd driver adds `.slice`, and a nested slice lies within its parents.
            let name = path::name(&set.value).trim_end_matches(".slice");
            let patterns = ["", "*/", "*/*/"].map(|within| format!("/sys/fs/cgroup/{within}*{name}*"));
            let why = format!("the kubelet exits, since the cgroup {} does not exist", set.value);
            facts.glob_all(patterns).ok()?.is_empty().then(|| Objection::of_setting(why, key, &set.source))
        },
    )
}

fn endpoint(facts: &Facts) -> Option<Objection> {
    let set = setting(facts, "container-runtime-endpoint", "containerRuntimeEndpoint")?;
    let socket = set.value.strip_prefix("unix://").unwrap_or(&set.value);
    let own = containerd::cri_socket(facts);
    let is_containerds = socket.trim_start_matches("/var").replace("//", "/") == own.trim_start_matches("/var");
    let is_wrong = matches!(runtime::in_use(facts), Runtime::Containerd)
        && socket.starts_with('/')
        && !is_containerds
        && !facts.exists(socket);
    let why = format!("the kubelet exits, since it looks for the runtime at {socket}, and containerd listens at {own}");
    is_wrong.then(|| Objection::of_setting(why, "containerRuntimeEndpoint", &set.source))
}

/// Without its kubeconfig a host counts as not joined. That is wrong where neither a join nor the kubelet would write it.
pub(super) fn lost_kubeconfig(facts: &Facts) -> Known<Vec<Objection>> {
    let is_written = |file: &str| file == kubelet::KUBECONFIG || kubelet::flag(facts, "bootstrap-kubeconfig").is_some();
    let Some(Sourced { value, source }) = kubelet::flag(facts, "kubeconfig") else { return Ok(Vec::new()) };
    let is_lost = value.starts_with('/')
        && !is_written(&value)
        && !targets::table(facts).rewrites_node_files
        && !facts.has(&value)?;
    let why = format!("the kubelet exits, since its kubeconfig {value} does not exist");
    Ok(Vec::from_iter(is_lost.then(|| Objection::of_setting(why, "--kubeconfig", &source))))
}
