//! Repairs of a member that keep its pods.

use serde_json::json;

use super::kubelet::patches;
use crate::facts::programs;
use crate::findings::prelude::*;
use crate::fixes::kubelet::with_start;
use crate::node::cluster::{self, Kubeconfig, certificates};
use crate::node::kubelet::{self, CERTIFICATE};
use crate::plan::{HEADER, Task};

/// A reboot removes it.
const TOKEN_FILE: &str = "/run/nodeready-bootstrap-token";

/// A file with anything in it may hold the operator's own settings, and is left to them.
pub fn fetch_kubelet_config(facts: &Facts) -> Option<Fix> {
    let is_blank = |text: String| text.trim_matches(|c: char| c == '\0' || c.is_whitespace()).is_empty();
    let is_usual = kubelet::flag(facts, "config").is_some_and(|flag| flag.value == kubelet::CONFIG);
    (is_usual && facts.host.text(kubelet::CONFIG).ok()?.is_none_or(is_blank)).then_some(())?;
    let mut command = vec![programs::find(facts, "kubeadm")?];
    command.extend(["upgrade", "node", "phase", "kubelet-config"].map(String::from));
    command
        .extend((!facts.names_in(&patches(facts)).ok()?.is_empty()).then(|| format!("--patches={}", patches(facts))));
    // kubeadm first backs the file up, and fails without one.
    let placeholder = (!facts.exists(kubelet::CONFIG)).then(|| Task::new(["touch", kubelet::CONFIG]).into());
    let fetch = Task::new(command).lasting().leaving(&format!("the new {}", kubelet::CONFIG));
    Some(with_start(
        facts,
        "fetch the kubelet's config from the cluster",
        placeholder.into_iter().chain([fetch.into()]).collect(),
    ))
}

fn kubeconfig(facts: &Facts) -> Option<Kubeconfig> {
    let file = kubelet::kubeconfig(facts);
    Kubeconfig::parse(&file, &facts.host.text(&file).ok()??).ok()
}

/// `kubeadm init` before 1.17, and some installers, embed the first certificate. The kubelet renews only the file.
pub fn use_rotated_certificate(facts: &Facts) -> Option<Fix> {
    let embedded = kubeconfig(facts)?.embedded("user", "client-certificate")?;
    let rotated = facts.pem_file(CERTIFICATE).ok()??;
    let (from, until) = certificates::validity(&rotated)?;
    let is_this_nodes = certificates::common_name(&rotated) == certificates::common_name(&embedded);
    let edit = Change::edit(kubelet::kubeconfig(facts), Edit::ClientCertificate(CERTIFICATE.to_owned()));
    (is_this_nodes && (from..until).contains(&facts.host.now()))
        .then(|| with_start(facts, "point kubelet.conf at the rotated certificate", vec![edit]))
}

fn bootstrap_file(facts: &Facts) -> Option<String> {
    Some(kubelet::flag(facts, "bootstrap-kubeconfig")?.value)
}

/// The kubelet falls back on its bootstrap kubeconfig where its own is not valid (pkg/kubelet/certificate/bootstrap).
pub fn bootstrap_again(facts: &Facts) -> Option<Fix> {
    facts.settings.token.as_ref()?;
    let (own, file) = (kubeconfig(facts)?, bootstrap_file(facts)?);
    cluster::member(facts).ok()??;
    // The token goes only to the server and the CA that the member already trusts.
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "cluster", "cluster": own.current("cluster")}],
        "users": [{"name": "bootstrap", "user": {"tokenFile": TOKEN_FILE}}],
        "contexts": [{"name": "bootstrap", "context": {"cluster": "cluster", "user": "bootstrap"}}],
        "current-context": "bootstrap",
    });
    let written = Change::edit(file, Edit::ours(Grammar::Yaml, &format!("{config:#}\n"))).carrying([Origin::Secret]);
    let is_damaged = facts.pem_file(CERTIFICATE).ok()?.is_some_and(|pem| !cluster::has_certificate(&pem));
    let damaged = is_damaged.then(|| Action::set_aside(CERTIFICATE, facts.host.now()).into());
    let changes = [written, Action::StoreToken { path: TOKEN_FILE.to_owned() }.into()].into_iter().chain(damaged);
    Some(with_start(facts, "request a new kubelet client certificate with the token", changes.collect()))
}

pub fn remove_bootstrap_files(facts: &Facts) -> Option<Fix> {
    let file = bootstrap_file(facts)
        .filter(|file| facts.value(file).is_some_and(|text| text.starts_with(HEADER.trim_end())))?;
    let token = Action::RemoveFile { path: TOKEN_FILE.to_owned() };
    Some(Fix::new("remove the bootstrap kubeconfig and its token", [Change::Remove { path: file }, token.into()]))
}
