use super::pod;
use crate::apply::Stage;
use crate::facts::downloads::CNI_PLUGINS;
use crate::findings::prelude::*;
use crate::host::cri::Network;
use crate::host::from_a_pod::{Probe, Reached};
use crate::node::{cluster, cni, containerd, kubelet};
use crate::values::text::lists;

pub const CHECK: Check = Check {
    id: "rehearsal.cni",
    title: "A pod gets a network from the node's CNI, and reaches the API's Service and cluster DNS",
    scope: Scope::CONTAINERD,
    worst: Status::Fail,
    needs: &["containerd.cri", "containerd.runtimes", "net.cni-plugins"],
    explain: "Running pods do not prove a new one starts. This asks containerd for a sandbox on the real pod network, \
        connects from it to the Service `kubernetes`, and sends a query to `kube-dns`. That passes through the CNI, \
        kube-proxy's rules, the firewall and the overlay. It needs a member, and a CNI that serves a pod which the API server \
        does not know: flannel or the standard plugins.\n\
        By hand: `kubectl run -it --rm test --image=busybox --overrides='{\"spec\":{\"nodeName\":\"NODE\"}}' -- nslookup kubernetes`.",
    run: Run::Rehearse(run),
};

/// The kubelet removes a sandbox that it does not know within two seconds, which may cut a probe short.
const MAX_SANDBOXES: usize = 12;
/// One lost packet proves nothing.
const FAILURES: usize = 2;

fn run(facts: &Facts, wanted: &Wanted, stage: &Stage) -> Known<Finding> {
    if !kubelet::is_member(facts)? {
        return Ok(Finding::skip("the CNI is not installed until the node joins"));
    }
    if let Some(why) = pod::obstacle(facts)? {
        return Ok(Finding::skip(why));
    }
    let Some(network) = cni::network(facts, &cni::folder(facts))? else {
        return Ok(Finding::skip("no CNI is configured"));
    };
    if let Some(plugin) = network.plugins.iter().find(|plugin| *plugin != "flannel" && !lists(CNI_PLUGINS, plugin)) {
        return Ok(Finding::skip(format!("{plugin} gives a network only to pods that the API server knows")));
    }
    let api = cluster::service_address(facts, "default", "kubernetes", 443)?;
    let dns = cluster::service_address(facts, "kube-system", "kube-dns", 53)?;
    let mut trials: Vec<_> =
        [api.map(|at| ("the API's Service", at, Probe::Tcp(at))), dns.map(|at| ("cluster DNS", at, Probe::Dns(at)))]
            .into_iter()
            .flatten()
            .map(|(name, address, probe)| (format!("{name} at {address}"), probe, Vec::new()))
            .collect();
    let (handler, driver) = (containerd::running_cri(facts)?.default_handler.value, pod::driver(facts, wanted)?);
    let is_open = |answers: &[Reached]| !answers.contains(&Reached::Yes) && answers.len() < FAILURES;
    for _ in 0..MAX_SANDBOXES {
        let process = match pod::start(facts, stage, &handler, driver, Network::Pod) {
            Ok(sandbox) => sandbox.process(),
            Err(why) => {
                let view = View::fail(format!("no pod gets a network: {}", pod::gist(&why.to_string())));
                let finding = Finding::from(view.citing([network.evidence]))
                    .advise("fix the problem that the CNI plugin's error reports");
                return Ok(finding.suspecting(["net.leftovers", "kernel.modules"]));
            }
        };
        for (_, probe, answers) in &mut trials {
            while let Some(process) = process.filter(|_| is_open(answers)) {
                let Some(answer) = stage.guard.reach_from(process, *probe)? else { break };
                answers.push(answer);
            }
        }
        if !trials.iter().any(|(.., answers)| is_open(answers)) {
            break;
        }
    }
    let view = |(name, _, answers): &(String, Probe, Vec<Reached>)| match answers.last() {
        _ if is_open(answers) => {
            View::unknown(Error::failed(format!("the kubelet removed each sandbox before {name} could answer")))
        }
        Some(Reached::Yes) => View::pass(""),
        Some(Reached::Refused) => {
            View::warn(format!("{name} refuses a pod's connection: no endpoint is ready, or a firewall rejects it"))
        }
        _ => View::fail(format!("a pod cannot reach {name}")),
    };
    let no_dns = if dns.is_none() { "; the cluster has no Service kube-dns" } else { "" };
    let fine = format!("a pod gets a network, and reaches {}{no_dns}", and_list(trials.iter().map(|(name, ..)| name)));
    let finding = Finding::from(View::combined(trials.iter().map(view).collect(), fine));
    let finding =
        finding.advise("check kube-proxy on this node, the firewalls between the nodes, and the overlay's MTU");
    Ok(finding.suspecting(["iptables.firewall", "sysctl.ip-forward", "sysctl.bridge-nf-call", "net.leftovers"]))
}
