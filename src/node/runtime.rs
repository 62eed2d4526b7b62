//! Which runtime the kubelet uses, and who manages it.

use super::{containerd, kubelet};
use crate::facts::Facts;
use crate::facts::{programs, services};
use crate::targets::{self, Embedded};
use crate::values::path;

#[derive(Clone, Copy)]
pub enum Runtime {
    /// containerd as a service of the host's, whose config is the operator's.
    Containerd,
    /// containerd inside the target, which writes its config at each start.
    Embedded(&'static Embedded),
    /// By its name. No check looks into it.
    Other(&'static str),
}

pub fn in_use(facts: &Facts) -> Runtime {
    facts.remember("runtime", || targets::of(facts).runtime(facts))
}

pub fn embedded(facts: &Facts) -> Option<&'static Embedded> {
    if let Runtime::Embedded(embedded) = in_use(facts) { Some(embedded) } else { None }
}

pub fn is_embedded(facts: &Facts) -> bool {
    embedded(facts).is_some()
}

/// The service that runs containerd.
pub fn service(facts: &Facts) -> String {
    if is_embedded(facts) { kubelet::service(facts) } else { "containerd".to_owned() }
}

/// Where images and containers' own files lie.
pub fn folder(facts: &Facts) -> String {
    if let Some(embedded) = embedded(facts) {
        return (embedded.folder)(facts);
    }
    let config = containerd::config(facts).ok();
    let stated =
        config.and_then(|config| Some(config.entries().rfind(|entry| entry.is(&["root"]))?.value.as_str()?.to_owned()));
    stated.filter(|root| root.starts_with('/')).unwrap_or("/var/lib/containerd".to_owned())
}

pub fn snapshotter(facts: &Facts) -> String {
    match embedded(facts) {
        Some(embedded) => (embedded.snapshotter)(facts),
        None => containerd::config(facts).ok().map(|config| config.settings.snapshotter.clone()),
    }
    .unwrap_or("overlayfs".to_owned())
}

/// Each with its service, and its socket.
const OTHERS: [(&str, &str, &str); 2] =
    [("CRI-O", "crio", "/run/crio/crio.sock"), ("Docker", "cri-docker", "/run/cri-dockerd.sock")];

/// The runtime that an endpoint leads to, unless that is containerd or not known.
pub fn other_at(endpoint: &str) -> Option<&'static str> {
    OTHERS.iter().find(|(_, _, socket)| path::name(socket) == path::name(endpoint)).map(|(name, ..)| *name)
}

/// The socket of another runtime that is installed, where containerd is not.
pub fn socket_of_the_only_other(facts: &Facts) -> Option<&'static str> {
    let is_there = |service| services::definition(facts, service).is_ok_and(|own| own.is_some());
    let (_, _, socket) = OTHERS.iter().find(|(_, service, _)| is_there(service))?;
    programs::find(facts, "containerd").is_none().then_some(socket)
}
