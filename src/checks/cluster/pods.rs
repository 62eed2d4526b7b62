use crate::findings::prelude::*;
use crate::host::Tracked;
use crate::node::logs::{self, StuckPod};
use crate::node::{cluster, kubelet};

pub const CHECK: Check = Check {
    id: "cluster.pods",
    title: "No pod keeps failing to start for a reason on this node",
    scope: Scope { needs_ready_node: true, settles: true, ..Scope::PODS },
    worst: Status::Fail,
    needs: &["cluster.reachable", "cluster.ca", "kubelet.certificate"],
    explain: "A Node is Ready as long as its kubelet reports, even if no pod can start on it. This reads the last \
        five minutes of the kubelet's log for pods that fail to get a sandbox, a volume, an image or a container, and \
        asks the cluster whether they are still waiting. A pod's own faults do not count: a wrong image name, a \
        missing ConfigMap, a crash.\n\
        By hand: `kubectl describe pod`, and `nodeready diagnose` on the node.",
    run: Run::Early(run),
};

/// Once or twice is a race, as with a CNI that is still starting.
const TRIES: u32 = 3;
/// What stops every pod, whatever the error says.
const USUAL: [&str; 6] =
    ["containerd.cri", "net.cni-plugins", "net.leftovers", "storage.space", "images.registry", "net.resolv-conf"];

fn run(facts: &Facts) -> Known<Finding> {
    if !kubelet::is_member(facts)? {
        return Ok(Finding::skip("the host has not joined a cluster"));
    }
    // The log is read only if a pod is not ready, or the cluster cannot say.
    let pods = Tracked::during(|| cluster::pods(facts)).unchecked();
    let all_run = facts.host.is_this_machine() && pods.is_ok_and(|pods| pods.iter().all(|pod| pod.is_ready));
    let mut stuck = logs::stuck_pods(facts, all_run)?;
    stuck.retain(|pod| pod.tries >= TRIES);
    let pods = if stuck.is_empty() { Vec::new() } else { cluster::pods(facts)? };
    let waits = |own: &StuckPod| {
        let needs_a_sandbox = ["sandbox", "volume"].contains(&own.lacks.as_str());
        pods.iter().any(|pod| pod.name == own.name && if needs_a_sandbox { !pod.has_a_sandbox } else { !pod.is_ready })
    };
    stuck.retain(waits);
    let Some(first) = stuck.first() else { return Ok(View::pass("no pod keeps failing to start").into()) };
    let others = match stuck.len() - 1 {
        0 => String::new(),
        more => format!(", and {more} more are stuck"),
    };
    let view = View::fail(format!("the pod {} gets no {}{others}: {}", first.name, first.lacks, first.why));
    let suspects = first.checks.iter().filter_map(|id| Some(crate::checks::find(id)?.id)).chain(USUAL);
    Ok(Finding::from(view.citing([first.evidence.clone()])).advise(&first.advice).suspecting(suspects))
}

#[test]
fn a_pod_counts_while_it_fails_and_still_waits() {
    use serde_json::json;

    let on = |tries: u32, conditions: serde_json::Value| {
        let line = |minute| {
            format!(
                "2026-03-10T09:0{minute}:00+00:00 a kubelet[1]: E0310 09:00:00.1 1 a.go:1] \"Failed to create sandbox for pod\" err=\"the moon is full\" pod=\"shop/web\"\n"
            )
        };
        let pods = json!([{"metadata": {"name": "web", "uid": "1"}, "status": {"conditions": conditions}}]);
        let host = Cluster { pods, ..Cluster::new() }.joined(Fixture::ready());
        let command = "journalctl --since=-5min --boot --all --quiet --output=short-iso --lines 5000 _SYSTEMD_UNIT=kubelet.service";
        CHECK.on(host.prints(command, &(0..tries).map(line).collect::<String>()))
    };
    on(3, json!([])).is(Status::Fail, "the pod web gets no sandbox: the moon is full");
    on(2, json!([])).is(Status::Pass, "");
    on(3, json!([{"type": "PodReadyToStartContainers", "status": "True"}])).is(Status::Pass, "");
}
