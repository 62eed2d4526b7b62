use crate::facts::downloads::{self, CNI_PLUGINS};
use crate::facts::{packages, programs};
use crate::findings::prelude::*;
use crate::fixes::install;
use crate::host::Tracked;
use crate::node::cluster::{self, Pod};
use crate::node::{cni, containerd, kubelet};
use crate::settings::Need;
use crate::values::text::lists;
use std::collections::BTreeSet;

pub const CHECK: Check = Check {
    id: "net.cni-plugins",
    title: "The plugins that the CNI calls are in its folder, and a member has its config",
    scope: Scope { targets: |target| !target.bundles_cni, needs_ready_node: true, settles: true, ..Scope::CONTAINERD },
    worst: Status::Fail,
    needs: &["containerd.config", "containerd.cni-dir", "kubelet.installed"],
    explain: "flannel installs only its own plugin, and calls the standard bridge, host-local and portmap plugins for \
        the rest. The kubernetes-cni package puts those in /opt/cni/bin, but a kubelet that was installed by hand has \
        none. The Node turns Ready all the same, and each pod fails with \"failed to find plugin\". Calico and Cilium \
        bring their own. A CNI's pod installs its config and its plugin once, at its start, so a deleted file does \
        not come back until that pod is restarted.\n\
        By hand: unpack a release of github.com/containernetworking/plugins into the CNI folder.",
    // containerd's own config is another check's to fail.
    run: Run::Read(|facts, wanted| containerd::config(facts).and_then(|_| Finding::or_malformed(run(facts, wanted)))),
};

/// How long after its start a pod may still be copying plugins.
const INSTALL_SECONDS: i64 = 20;

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let config = containerd::config(facts)?;
    let network = cni::network(facts, &config.settings.cni_conf_dir)?;
    let mut needed: Vec<&str> = network.iter().flat_map(|network| &network.plugins).map(String::as_str).collect();
    if needed.contains(&"flannel") || network.is_none() && facts.settings.bridge_netfilter == Need::Required {
        needed.extend(["bridge", "host-local", "portmap"]);
    }
    if network.is_none()
        && let Some(restart) = restart(facts, &installers(facts))
    {
        let view =
            View::fail(format!("{} has no CNI config, though the CNI's pod is ready", config.settings.cni_conf_dir));
        return Ok(Finding::from(view).fix(restart));
    }
    // A running member has its Node to say so.
    if network.is_none() && !facts.is_running_system() && facts.is_booted() && kubelet::is_member(facts)? {
        let view = View::fail(format!("{} has no CNI config, so the Node is not Ready", config.settings.cni_conf_dir));
        return Ok(Finding::from(view)
            .advise("install a CNI add-on in the cluster, or see why its pod does not start on this node"));
    }
    if let Some(network) =
        network.as_ref().filter(|network| network.plugins == ["loopback"] && kubelet::is_member(facts) == Ok(true))
    {
        let view = View::fail("the first CNI config has only loopback, so no pod gets an address")
            .citing([network.evidence.clone()]);
        return Ok(Finding::from(view)
            .advise("get the CNI's pod running on this node; its config file has to sort before the loopback one"));
    }
    if needed.is_empty() {
        return Ok(Finding::skip("no CNI that needs the standard plugins is configured or named"));
    }
    // The runtime itself calls this for each pod.
    needed.extend(config.given(&["cni", "use_internal_loopback"]).is_none().then_some("loopback"));
    let folders =
        [config.settings.cni_bin_dirs.value.clone(), vec![wanted.cni_bin_dir.value.clone()]].concat().join(":");
    let is_missing = |plugin: &&str| programs::find_in(facts, plugin, &folders).is_none();
    // A tree may have been taken without the plugins that the cluster brings.
    let is_judged = |plugin: &&str| {
        lists(CNI_PLUGINS, plugin) || facts.is_running_system() && kubelet::is_member(facts) == Ok(true)
    };
    let missing: BTreeSet<_> = needed.into_iter().filter(is_judged).filter(is_missing).collect();
    if missing.is_empty() {
        return Ok(View::pass("the CNI plugins are installed").into());
    }
    let are_standard = missing.iter().all(|plugin| lists(CNI_PLUGINS, plugin));
    let folder = &wanted.cni_bin_dir.value;
    let view = View::fail(format!("{folder} is missing the CNI plugins {}", and_list(missing)))
        .citing(network.as_ref().map(|network| network.evidence.clone()));
    // flannel calls the standard plugins, and does not bring them.
    let is_flannel = network.iter().flat_map(|network| &network.plugins).any(|plugin| plugin == "flannel");
    let installers = if are_standard && is_flannel { Vec::new() } else { installers(facts) };
    let changed = facts.modified(folder);
    let was_removed_since = |pod: &Pod| {
        pod.started.zip(changed).is_some_and(|(start, change)| change.duration_since(start).as_secs() > INSTALL_SECONDS)
    };
    match restart(facts, &installers) {
        // If the folder is as the pod has left it, the pod does not bring that plugin.
        Some(_) if are_standard && !installers.iter().any(was_removed_since) => {}
        Some(restart) => return Ok(Finding::from(view).fix(restart)),
        None if are_standard && installers.is_empty() => {}
        None => return Ok(Finding::from(view).advise("get the CNI's pod running on this node, or remove its config")),
    }
    let has_package = folder == "/opt/cni/bin" && packages::has_source(facts, "/core:/stable:/");
    let fix = match install::manager(facts).filter(|_| has_package) {
        Some(manager) => install::packages(facts, CHECK.id, manager, vec!["kubernetes-cni".to_owned()], &[]),
        None => install::into_folder(facts, [downloads::cni(facts)], folder, 0o755),
    };
    // Installing the kubelet brings them along.
    Ok(Finding::from(view).fix(fix).caused_by(kubelet::program(facts).is_none().then_some("kubelet.installed")))
}

/// The pods that install the CNI on a member.
fn installers(facts: &Facts) -> Vec<Pod> {
    // Without the cluster's answer, a fault stands all the same.
    let pods =
        Tracked::during(|| (kubelet::is_member(facts) == Ok(true)).then(|| cluster::pods(facts).ok())).unchecked();
    pods.flatten().unwrap_or_default().into_iter().filter(|pod| pod.installs_a_cni).collect()
}

/// One that is not ready may still be at its work.
fn restart(facts: &Facts, installers: &[Pod]) -> Option<Fix> {
    let summary = format!("restart {}, to install the CNI again", and_list(installers.iter().map(|pod| &pod.name)));
    let socket = containerd::cri_socket(facts);
    let restart =
        |pod: &Pod| Action::RestartPod { socket: socket.clone(), uid: pod.uid.clone(), name: pod.name.clone() }.into();
    (!installers.is_empty() && installers.iter().all(|pod| pod.is_ready))
        .then(|| Fix::new(summary, installers.iter().map(restart)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_cni_calls_is_needed() {
        let with = |names: &[&str]| {
            names.iter().fold(Fixture::ready(), |host, name| host.program(&format!("/opt/cni/bin/{name}")))
        };
        CHECK.on(with(&[])).is(Status::Skip, "no CNI");
        let trial =
            CHECK.with(with(&["bridge"]), "profile = 'flannel'").is(Status::Fail, "host-local, loopback and portmap");
        assert!(trial.risks(Risk::Safe).actions()[0].ends_with(".tgz into /opt/cni/bin"));
        CHECK.on(with(&["loopback"]).file("/etc/cni/net.d/10.conf", r#"{"type": "calico"}"#)).is(Status::Pass, "");
        CHECK.on(with(&[]).file("/etc/cni/net.d/10.conf", "{")).is(Status::Unknown, "10.conf");
    }
}

#[test]
fn no_plugins_are_installed_on_a_guess_of_their_folder() {
    CHECK.on(Fixture::ready().append(CONTAINERD_CONFIG, "oops\n")).is(Status::Unknown, "not valid TOML").has_no_fix();
}

#[test]
fn a_members_tree_without_a_cni_config_is_not_ready() {
    CHECK.on(Cluster::new().joined(Fixture::ready())).is(Status::Fail, "has no CNI config");
}
