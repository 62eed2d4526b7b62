use crate::findings::prelude::*;
use crate::node::cluster::{self, Cordon};
use crate::node::kubelet;

pub const CHECK: Check = Check {
    id: "cluster.cordon",
    title: "A member's Node is not cordoned",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &["cluster.reachable", "cluster.ca", "kubelet.certificate"],
    explain: "A cordoned Node is Ready and gets no new pods. It is easily forgotten after maintenance, and the cluster then \
        has less room than it seems. `maintain` and `upgrade` leave their own cordon on a node that has failed.\n\
        By hand: `kubectl uncordon NAME`.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    if !kubelet::is_member(facts)? {
        return Ok(Finding::skip("the host has not joined a cluster"));
    }
    let (summary, advice) = match cluster::cordon(facts)? {
        None => return Ok(Finding::skip("the cluster has no such Node")),
        Some(Cordon::None) => return Ok(View::pass("the Node is not cordoned").into()),
        Some(Cordon::Ours) => (
            "nodeready has cordoned the Node, and has not uncordoned it",
            "if no run is under way, repeat the `maintain` or `upgrade` that cordoned it".to_owned(),
        ),
        Some(Cordon::Theirs) => (
            "the Node is cordoned, so it gets no new pods",
            format!("once its maintenance is over, run `kubectl uncordon {}`", cluster::member_name(facts)?),
        ),
    };
    Ok(Finding::from(View::warn(summary)).advise(advice))
}

#[test]
fn a_cordon_warns_and_says_whose_it_is() {
    use serde_json::json;

    let on = |node| CHECK.on(Cluster { node, ..Cluster::new() }.joined(Fixture::ready()));
    let marked = json!({"managedFields": [{"manager": "kubelet"}, {"manager": cluster::CORDON_MANAGER}]});
    on(json!({"metadata": marked})).is(Status::Pass, "");
    on(json!({"spec": {"unschedulable": true}})).is(Status::Warn, "kubectl uncordon worker1");
    on(json!({"metadata": marked, "spec": {"unschedulable": true}})).is(Status::Warn, "nodeready has cordoned");
}
