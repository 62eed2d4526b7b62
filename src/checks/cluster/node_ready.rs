use crate::facts::services;
use crate::findings::prelude::*;
use crate::fixes;
use crate::node::cluster::{self, NodeState};
use crate::node::logs;
use crate::node::{containerd, kubelet};

pub const CHECK: Check = Check {
    id: "cluster.node-ready",
    title: "A member's Node is Ready, and its Lease is fresh",
    scope: Scope { without_pods: false, needs_ready_node: true, settles: true, ..Scope::CLUSTER },
    worst: Status::Fail,
    needs: &["cluster.reachable", "cluster.ca", "kubelet.certificate", "kubelet.service", "host.hostname"],
    explain: "This reads the Node's status from the API server, with the kubelet's certificate. A Node keeps its last \
        status for most of a minute after its kubelet has stopped, so a status from before the last boot does not \
        count, nor does one whose Lease has expired. A kubelet registers a deleted Node again only when it is \
        restarted.\n\
        \"cni plugin not initialized\" means that the cluster has no CNI add-on, or that its pod cannot start here. \
        By hand: `kubectl describe node NAME`, and `journalctl -u kubelet` on the node.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if !kubelet::is_member(facts)? {
        return Ok(Finding::skip("the host has not joined a cluster"));
    }
    let name = cluster::member_name(facts)?;
    let service = kubelet::service(facts);
    let stopped = services::activity(facts, &service).ok().filter(|activity| !activity.running);
    let stopped = stopped.filter(|activity| !activity.starting || !wanted.table().embeds_kubelet);
    let state = cluster::node_state(facts)?;
    let (problem, advice) = match &state {
        NodeState::Ready if stopped.is_none() => match cluster::lease_is_overdue(facts) {
            Ok(Some(seconds)) => (
                format!("still shows Ready, but its kubelet has not renewed its Lease for {seconds} s"),
                logs::RUN_DIAGNOSE,
            ),
            Err(why) if why.hides() => return Err(why),
            // The kubelet makes its Lease within seconds, and the Node would not stay Ready without one.
            _ => return Ok(View::pass(format!("the Node {name} is Ready")).into()),
        },
        NodeState::Ready => ("still shows Ready, but its kubelet is not running".to_owned(), logs::RUN_DIAGNOSE),
        NodeState::Stale => ("has not reported since this host booted".to_owned(), logs::RUN_DIAGNOSE),
        NodeState::NotReady(why) if why.contains("NetworkPluginNotReady") => (
            format!("is not Ready: {why}"),
            "install a CNI add-on in the cluster, or see why its pod does not start on this node",
        ),
        NodeState::NotReady(why) => (format!("is not Ready: {why}"), logs::RUN_DIAGNOSE),
        NodeState::Missing => ("does not exist in the cluster".to_owned(), logs::RUN_DIAGNOSE),
        NodeState::Unauthorized => (
            "cannot authenticate: the server rejects the kubelet's certificate".to_owned(),
            "see the check kubelet.certificate",
        ),
    };
    let lacks_cri = containerd::cri(facts).is_ok() && containerd::running_cri(facts).is_err();
    let cause = if lacks_cri { "containerd.cri" } else { "kubelet.service" };
    let is_deleted = state == NodeState::Missing && stopped.is_none();
    let view = View::fail(format!("the Node {name} {problem}")).citing(stopped.map(|activity| activity.evidence));
    let suspects = ["host.hostname", "kubelet.certificate", "kubelet.config", "net.cni-plugins", "net.default-route"];
    let finding = Finding::from(view).advise(advice).caused_by(cause).suspecting(suspects);
    Ok(if is_deleted {
        finding.fix(fixes::kubelet::with_start(facts, "register the Node again", Vec::new()))
    } else {
        finding
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_conditions_reason_is_passed_on() {
        let with_node = |node| CHECK.on(Cluster { node, ..Cluster::new() }.joined(Fixture::ready()));
        let condition = json!({"type": "Ready", "status": "False", "reason": "KubeletNotReady", "message": "NetworkPluginNotReady"});
        with_node(json!({"status": {"conditions": [condition]}})).is(Status::Fail, "CNI add-on");
        assert_eq!(with_node(json!(null)).is(Status::Fail, "does not exist").actions(), ["restart kubelet"]);
    }

    #[test]
    fn an_old_ready_does_not_count() {
        let member = || Cluster::new().joined(Fixture::ready());
        CHECK.on(member().file("/proc/sys/kernel/random/boot_id", "b1\n")).is(Status::Pass, "worker1 is Ready");
        CHECK.on(member().file("/proc/sys/kernel/random/boot_id", "b2\n")).is(Status::Fail, "since this host booted");
        let silent = Cluster { lease_renewed: "2026-01-01T00:00:00Z", ..Cluster::new() }.joined(Fixture::ready());
        let finding = silent.with_facts("", |facts| CHECK.evaluate(facts, &Wanted::resolve(facts), None));
        assert!(finding.summary().contains("has not renewed its Lease"), "{finding:?}");
        CHECK.on(member().service_is("kubelet", "failed")).is(Status::Fail, "not running");
    }

    #[test]
    fn it_is_for_members_whose_files_can_be_read() {
        CHECK.on(Fixture::ready()).is(Status::Skip, "not joined");
        CHECK.on(Cluster::new().joined(Fixture::ready()).remove("/pki/client.pem")).is(Status::Unknown, "client.pem");
    }
}
