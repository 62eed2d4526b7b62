use crate::findings::prelude::*;
use crate::node::cluster::{self, NodeState};
use crate::node::kubelet;

pub const CHECK: Check = Check {
    id: "cluster.node-name",
    title: "No other or stale Node has this name",
    scope: Scope { without_pods: false, ..Scope::CLUSTER },
    worst: Status::Fail,
    needs: &["cluster.reachable", "cluster.ca", "cluster.token"],
    explain: "Clones of one image share a host name. kubeadm refuses a name whose Node is Ready, and silently takes \
        over one that is not, with its labels, taints and pod range. k3s keeps a password for each name, and keeps \
        rejecting a new host of the same name with \"Node password rejected\"; nothing shows that beforehand, so \
        `join` watches the agent's log for it.\n\
        By hand: `kubectl delete node NAME` if the old one is gone, or pass --node-name.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if cluster::server(facts)?.is_none() {
        return super::no_server();
    }
    let is_member = kubelet::is_member(facts)?;
    if !wanted.table().token_reads_nodes {
        return Ok(Finding::skip(format!("a {} token has no permission to read Nodes", wanted.target.value)));
    }
    if is_member {
        return Ok(Finding::skip("the host has already joined, so the Node with this name is its own"));
    }
    let name = cluster::node_name(facts)?;
    let view = match cluster::node_state(facts)? {
        NodeState::Missing => View::pass(format!("no Node is called {name}")),
        NodeState::Ready | NodeState::Stale => {
            View::fail(format!("the cluster already has a Ready Node called {name}"))
        }
        NodeState::NotReady(_) => View::warn(format!(
            "the cluster has a Node called {name} that is not Ready, and the join would take it over"
        )),
        NodeState::Unauthorized => return Err(Error::failed("the token is not accepted")),
    };
    Ok(Finding::from(view)
        .advise(format!("if that machine is gone, run `kubectl delete node {name}`; otherwise pass --node-name")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_ready_namesake_fails_and_a_stale_one_warns() {
        let with = |cluster: Cluster| {
            CHECK.with(cluster.serving(Fixture::ready().file("/etc/hostname", "Worker1\n")), &cluster.settings())
        };
        with(Cluster { node: json!(null), ..Cluster::new() }).is(Status::Pass, "worker1");
        with(Cluster::new()).is(Status::Fail, "kubectl delete node worker1");
        with(Cluster { node: json!({}), ..Cluster::new() }).is(Status::Warn, "take it over");
        with(Cluster { token_status: 401, ..Cluster::new() }).is(Status::Unknown, "not accepted");
    }
}
