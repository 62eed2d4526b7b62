//! Values that the kubelet refuses, by its pkg/kubelet/apis/config/validation and cmd/kubelet/app/options.

use std::net::IpAddr;

use jiff::SignedDuration;
use serde_json::Value;

use super::Objection;
use crate::facts::Facts;
use crate::node::kubelet::{self, setting};
use crate::settings::Sourced;
use crate::values::Quantity;
use crate::values::text::{and_list, lists};

/// A flag, its key, and the values that it takes.
const CHOICES: &[(&str, &str, &str)] = &[
    ("cpu-manager-policy", "cpuManagerPolicy", "none static"),
    ("memory-manager-policy", "memoryManagerPolicy", "None Static"),
    ("topology-manager-policy", "topologyManagerPolicy", "none best-effort restricted single-numa-node"),
    ("topology-manager-scope", "topologyManagerScope", "container pod"),
    ("hairpin-mode", "hairpinMode", "promiscuous-bridge hairpin-veth none"),
];
const SIGNALS: &str = "memory.available allocatableMemory.available nodefs.available nodefs.inodesFree imagefs.available \
    imagefs.inodesFree containerfs.available containerfs.inodesFree pid.available";
/// By k8s.io/kubelet/pkg/apis/well_known_labels.go.
const ALLOWED_LABELS: &str = "kubernetes.io/hostname kubernetes.io/os kubernetes.io/arch beta.kubernetes.io/os \
    beta.kubernetes.io/arch beta.kubernetes.io/instance-type topology.kubernetes.io/zone topology.kubernetes.io/region \
    failure-domain.beta.kubernetes.io/zone failure-domain.beta.kubernetes.io/region";

pub(super) fn objections(facts: &Facts, minor: Option<u32>) -> Vec<Objection> {
    let mut all = Vec::new();
    let mut judge = |flag: &str, key: &str, rule: &dyn Fn(&str) -> Option<String>| {
        let Some(Sourced { value, source }) = setting(facts, flag, key).filter(|set| !set.value.is_empty()) else {
            return;
        };
        let name = if key.is_empty() { format!("--{flag}") } else { key.to_owned() };
        all.extend(
            rule(&value)
                .map(|why| Objection::of_setting(format!("the kubelet exits, since {name} {why}"), &name, &source)),
        );
    };
    let get = |flag, key| setting(facts, flag, key).map(|set| set.value).filter(|value| !value.is_empty());
    let unless = |holds: bool, why: &str| (!holds).then(|| why.to_owned());
    for (flag, key, choices) in CHOICES {
        judge(flag, key, &|value| {
            unless(lists(choices, value), &format!("is none of {}", and_list(choices.split(' '))))
        });
    }
    judge("tls-min-version", "tlsMinVersion", &|version| {
        unless(version.starts_with("VersionTLS1"), "is not a TLS version name, such as VersionTLS12")
    });
    judge("container-log-max-size", "containerLogMaxSize", &|size| {
        unless(size.parse::<Quantity>().is_ok(), "is not a quantity, such as 10Mi")
    });
    judge("node-labels", "", &|labels| labels.split(',').find_map(label_objection));
    judge("register-with-taints", "", &|taints| {
        let has_an_effect = |taint: &str| {
            taint.rsplit_once(':').is_some_and(|(_, effect)| lists("NoSchedule PreferNoSchedule NoExecute", effect))
        };
        unless(
            taints.split(',').all(has_an_effect),
            "has a taint that does not end in :NoSchedule, :PreferNoSchedule or :NoExecute",
        )
    });
    judge("node-ip", "", &|list| {
        let families: Vec<_> =
            list.split(',').filter_map(|one| Some(one.trim().parse::<IpAddr>().ok()?.is_ipv4())).collect();
        unless(
            matches!(families[..], [] | [_] | [true, false] | [false, true]),
            "has more than one address of the same IP family",
        )
    });
    judge("cloud-provider", "", &|name| {
        unless(name == "external" || minor.is_some_and(|minor| minor < 31), "may only be `external`")
    });
    let number = |flag, key, usual: i64| get(flag, key).and_then(|own| own.parse().ok()).unwrap_or(usual);
    let low = number("image-gc-low-threshold", "imageGCLowThresholdPercent", 80);
    let high = number("image-gc-high-threshold", "imageGCHighThresholdPercent", 85);
    judge("image-gc-high-threshold", "imageGCHighThresholdPercent", &|_| {
        unless(low < high && high <= 100, &format!("must be above the low threshold, {low}, and at most 100"))
    });
    judge("image-gc-low-threshold", "imageGCLowThresholdPercent", &|_| {
        unless(low < high, &format!("is not below the high threshold, {high}"))
    });
    judge("container-log-max-files", "containerLogMaxFiles", &|files| unless(files != "1", "must be 2 or more"));
    let serializes = get("serialize-image-pulls", "serializeImagePulls").as_deref() == Some("true");
    judge("", "maxParallelImagePulls", &|pulls| {
        unless(pulls == "1" || !serializes, "needs serializeImagePulls to be false")
    });
    let span = |text: &str| text.parse::<SignedDuration>().ok();
    let grace = get("", "shutdownGracePeriod").map_or(Some(SignedDuration::ZERO), |own| span(&own));
    judge("", "shutdownGracePeriodCriticalPods", &|own| {
        unless(span(own).zip(grace).is_none_or(|(own, whole)| own <= whole), "is longer than shutdownGracePeriod")
    });
    let reserves = |flag, key| kubelet::item(facts, flag, key, "cpu").is_some();
    let has_cpus = get("reserved-cpus", "reservedSystemCPUs").is_some();
    let reserves_cpus =
        has_cpus || reserves("kube-reserved", "kubeReserved") || reserves("system-reserved", "systemReserved");
    judge("cpu-manager-policy", "cpuManagerPolicy", &|policy| {
        unless(policy != "static" || reserves_cpus, "is static, and no CPU is reserved")
    });
    for (part, flag, key) in [
        ("kube-reserved", "kube-reserved-cgroup", "kubeReservedCgroup"),
        ("system-reserved", "system-reserved-cgroup", "systemReservedCgroup"),
    ] {
        let has_a_cgroup = get(flag, key).is_some();
        judge("enforce-node-allocatable", "enforceNodeAllocatable", &|parts| {
            unless(has_a_cgroup || !parts.contains(part), &format!("has {part}, which needs {key}"))
        });
        judge(flag, key, &|_| unless(!has_cpus, "cannot be set together with reservedSystemCPUs"));
    }
    for (flag, key) in [("eviction-hard", "evictionHard"), ("eviction-soft", "evictionSoft")] {
        judge(flag, key, &|all| {
            Some(format!("has the unknown signal {}", keys(all).into_iter().find(|own| !lists(SIGNALS, own))?))
        });
    }
    let graces = keys(&get("eviction-soft-grace-period", "evictionSoftGracePeriod").unwrap_or_default());
    judge("eviction-soft", "evictionSoft", &|all| {
        Some(format!("has no grace period for {}", keys(all).into_iter().find(|own| !graces.contains(own))?))
    });
    all
}

/// Of a setting that is a map, from a file or a flag. A threshold of 0% or 100% is left out, as the kubelet does.
fn keys(setting: &str) -> Vec<String> {
    let pairs: Vec<(String, String)> = match setting.parse() {
        Ok(Value::Object(map)) => {
            map.into_iter().map(|(key, value)| (key, value.as_str().unwrap_or_default().to_owned())).collect()
        }
        _ => setting
            .split(',')
            .filter_map(|pair| pair.split_once(['=', '<']))
            .map(|(key, value)| (key.trim().to_owned(), value.to_owned()))
            .collect(),
    };
    pairs.into_iter().filter(|(_, value)| !lists("0% 100%", value)).map(|(key, _)| key).collect()
}

/// Why a kubelet may not start with this `KEY=VALUE`.
pub fn label_objection(label: &str) -> Option<String> {
    let (key, value) = label.trim().split_once('=').unwrap_or((label.trim(), ""));
    let (prefix, name) = key.rsplit_once('/').unwrap_or(("", key));
    let is_under =
        |domains: [&str; 2]| domains.iter().any(|own| prefix == *own || prefix.ends_with(&format!(".{own}")));
    let is_valid = |text: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        text.len() <= 63 && text.chars().all(is_allowed) && text.trim_matches(['-', '_', '.']) == text
    };
    match () {
        _ if key.is_empty() || label.contains(['$', '%']) => None,
        _ if !is_valid(name) || !is_valid(value.trim()) => {
            Some(format!("has the label {key}, whose name or value is not valid"))
        }
        _ if lists(ALLOWED_LABELS, key) || is_under(["kubelet.kubernetes.io", "node.kubernetes.io"]) => None,
        _ => is_under(["kubernetes.io", "k8s.io"])
            .then(|| format!("has the label {key}, which a node may not give itself")),
    }
}
