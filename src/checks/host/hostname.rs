use crate::facts::{kernel, machine};
use crate::findings::prelude::*;
use crate::fixes;
use crate::node::{cluster, kubelet};
use crate::settings::NodeName;
use crate::targets::{self, Key};

const FLAG: &str = "hostname-override";

pub const CHECK: Check = Check {
    id: "host.hostname",
    title: "The node's name is valid, is not localhost, and survives a reboot",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "The kubelet takes the host's name at each start, and its certificate is for one name only. After \
        `hostname NEW` without /etc/hostname, the next boot brings the old name back, and the kubelet is denied \
        access to its own Node. A name with an underscore is not a valid Node name, and `localhost` is the default \
        name of every unnamed host.\n\
        By hand: `hostnamectl set-hostname NAME`, or pass --node-name. The fix pins the node's name in the kubelet's \
        or k3s's settings. It never renames the host, or a member's Node.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if machine::is_image(facts) {
        return Ok(Finding::skip("this is a disk image, and each clone gets its own name"));
    }
    let is_member = kubelet::is_member(facts)?;
    let pinned = kubelet::flag(facts, FLAG).map(|flag| flag.value).or_else(|| targets::value(facts, Key::NodeName));
    let pin =
        |finding: Finding, name: &str| match wanted.target.value.set_kubelet_flag(facts, FLAG, Key::NodeName, name) {
            // A restart applies it. Where only the next boot would change the name, none is needed.
            Ok(changes) if is_member && finding.now.as_ref().is_some_and(View::is_fault) => {
                finding.fix(fixes::kubelet::with_start(facts, &format!("pin the node's name as {name}"), changes))
            }
            Ok(changes) => finding.fix(Fix::new(format!("pin the node's name as {name}"), changes)),
            Err(why) => finding.advise(format!("pass --node-name {name}, or set the host's name permanently; {why}")),
        };
    if let Some(given) = facts.settings.node_name.as_deref().filter(|_| !is_member) {
        let later = wanted.target.value.overriding_node_name(facts)?;
        let told = kubelet::flag(facts, FLAG).map(|flag| flag.value).or(later);
        return Ok(match told.filter(|told| !told.eq_ignore_ascii_case(given)) {
            Some(other) => pin(
                View::fail(format!("the kubelet is configured with the node name {other}, not {given}")).into(),
                given,
            ),
            None => View::pass(format!("the node's name is given: {given}")).into(),
        });
    }
    let name = pinned.clone().or(kernel::host_name(facts)).ok_or(Error::absent("the host has no name"))?.to_lowercase();
    let own = if is_member { cluster::member_name(facts).unwrap_or(name.clone()) } else { name.clone() };
    if !is_member && ["localhost", "(none)"].contains(&name.split('.').next().unwrap_or_default()) {
        return Ok(Finding::from(View::fail(format!(
            "the host is called {name}, which is the default name of every unnamed host"
        )))
        .advise("set a host name, or pass --node-name"));
    }
    if !is_member && name.parse::<NodeName>().is_err() {
        let finding = Finding::from(View::fail(format!("{name} is not a valid Node name")));
        let dashed = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        return Ok(match dashed.trim_matches(['-', '.']).parse::<NodeName>() {
            Ok(valid) => pin(finding, &valid),
            Err(_) => finding.advise("pass --node-name"),
        });
    }
    // A cloud provider, or k3s's with-node-id, makes the name from more than the host's.
    let is_derived = kubelet::flag(facts, "cloud-provider").is_some_and(|provider| provider.value != "external")
        || own.starts_with(&format!("{name}-"));
    // A wrapper may add flags, and systemd fills in its specifiers.
    let is_started_plainly = wanted.table().embeds_kubelet
        || kubelet::words(facts).first().is_some_and(|word| word.text.ends_with("kubelet"));
    if own != name && !is_derived && is_started_plainly && !name.contains(['$', '%']) {
        let view = View::fail(format!(
            "the kubelet is now called {name}, and its certificate and its Node are for {own}: the host was renamed"
        ));
        return Ok(pin(
            Finding::from(
                view.citing([Evidence::new(kubelet::kubeconfig(facts), format!("is for system:node:{own}"))]),
            ),
            &own,
        ));
    }
    let now = View::pass(format!("the node's name is {own}"));
    if pinned.is_some() || own != name {
        return Ok(Finding::new(now.clone(), now));
    }
    let later = match machine::lasting_host_name(facts) {
        Some((lasting, line)) if lasting.eq_ignore_ascii_case(&own) => now.clone().citing([line]),
        // cloud-init and DHCP set the name anew at each boot.
        Some((lasting, line))
            if !lasting.starts_with("localhost") && !own.starts_with(&format!("{}.", lasting.to_lowercase())) =>
        {
            View::fail(format!("the host will be called {lasting} after a reboot, not {own}")).citing([line])
        }
        _ => View::unknown(Error::failed("the host name comes from DHCP or the cloud")),
    };
    Ok(pin(Finding::new(now, later), &own))
}

#[test]
fn the_node_is_pinned_and_the_host_is_not_renamed() {
    let named = |now, lasting| Fixture::ready().sysctl("kernel.hostname", now).file("/etc/hostname", lasting);
    CHECK.on(named("Web1", "web1\n")).is(Status::Pass, "is web1");
    CHECK.on(named("web1", "localhost\n")).is(Status::Pass, "");
    CHECK.on(named("localhost.localdomain", "")).is(Status::Fail, "--node-name").has_no_fix();
    let invalid = CHECK.on(named("gpu_07", "gpu_07")).is(Status::Fail, "not a valid Node name").fixed();
    assert!(invalid.text("/etc/default/kubelet").contains("override=gpu-07"));
    let pinned = CHECK.on(named("new", "old")).is(Status::Warn, "called old").risks(Risk::Safe).fixed();
    CHECK.with(pinned, "node-name = 'other'").is(Status::Fail, "with the node name new").fixed();
    let renamed = CHECK
        .on(Cluster::new().joined(named("other", "other")))
        .is(Status::Fail, "was renamed")
        .risks(Risk::Restart)
        .fixed();
    assert!(renamed.text("/etc/default/kubelet").contains("override=worker1"));
    CHECK.on(Fixture::ready()).is(Status::Unknown, "no name");
}

#[test]
fn a_corrected_name_beats_the_one_that_was_pinned_for_k3s() {
    let with = |host| CHECK.with(host, "node-name = 'other'");
    let pinned = CHECK.on(Fixture::ready_for_k3s().sysctl("kernel.hostname", "gpu_07")).fixed();
    with(pinned).is(Status::Fail, "with the node name gpu-07").fixed();
    with(Fixture::ready_for_k3s().file("/etc/rancher/k3s/config.yaml", "node-name: taken")).is(Status::Pass, "other");
    let flagged = Fixture::ready_for_k3s().service("k3s-agent", "ExecStart=/usr/local/bin/k3s agent --node-name taken");
    with(flagged).is(Status::Fail, "k3s-agent.service:2 sets it").has_no_fix();
}
