//! Distributions of Kubernetes that are no target, and bring their own kubelet and runtime.

use super::kubelet;
use crate::facts::{Facts, services};
use crate::host::Tracked;
use crate::values::Evidence;

const SERVICES: [(&str, &str); 6] = [
    ("RKE2", "rke2-server"),
    ("RKE2", "rke2-agent"),
    ("k0s", "k0sworker"),
    ("k0s", "k0scontroller"),
    ("MicroK8s", "snap.microk8s.daemon-kubelite"),
    ("Canonical Kubernetes", "snap.k8s.kubelet"),
];

#[derive(Clone)]
pub struct Other {
    pub name: &'static str,
    pub service: &'static str,
    pub evidence: Evidence,
}

/// One that starts at boot, on a host that is no member of the target's cluster.
pub fn running(facts: &Facts) -> Option<Other> {
    facts.remember("other Kubernetes", || {
        let enabled =
            |(name, service)| Some(Other { name, service, evidence: services::starts_at_boot(facts, service).ok()?? });
        Tracked::during(|| SERVICES.into_iter().find_map(enabled).filter(|_| kubelet::is_member(facts) != Ok(true)))
            .unchecked()
    })
}
