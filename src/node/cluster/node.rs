//! This host's Node object.

use std::time::Duration;

use serde_json::Value;

use super::member;
use crate::facts::{Facts, kernel};
use crate::host::http::{FirstLine, Reply};
use crate::node::kubelet;
use crate::settings::NodeName;
use crate::targets::{self, Key};
use crate::values::Version;
use crate::values::{Error, Known};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeState {
    Ready,
    /// With the Ready condition's reason and message.
    NotReady(String),
    /// The Node's status dates from before the last boot.
    Stale,
    Missing,
    /// The server turns down the kubelet's certificate.
    Unauthorized,
}

/// The name that the Node has, or would get.
pub fn node_name(facts: &Facts) -> Known<String> {
    if kubelet::is_member(facts)? {
        return member::member_name(facts);
    }
    let given =
        facts.settings.node_name.as_ref().map(ToString::to_string).or_else(|| targets::value(facts, Key::NodeName));
    let name =
        given.or_else(|| Some(kubelet::flag(facts, "hostname-override")?.value)).or_else(|| kernel::host_name(facts));
    let id = targets::of(facts).node_id(facts);
    let name = name.ok_or(Error::absent("the host has no name"))?;
    let name: Result<NodeName, _> = id.map_or(name.clone(), |id| format!("{name}-{}", id.trim())).parse();
    Ok(name.map_err(|why| Error::failed(why).context("the hostname is not a valid node name"))?.to_string())
}

fn node_reply(facts: &Facts) -> Known<Reply> {
    facts.remember("node", || super::get_as_node(facts, &format!("/api/v1/nodes/{}", node_name(facts)?)))
}

/// The field manager of our cordon. The API server forgets it once anybody has lifted that.
pub const CORDON_MANAGER: &str = "nodeready-cordon";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cordon {
    None,
    Ours,
    Theirs,
}

impl Cordon {
    pub fn of(node: &Value) -> Self {
        let mut managers = node["metadata"]["managedFields"].as_array().into_iter().flatten();
        match (node["spec"]["unschedulable"] == true, managers.any(|one| one["manager"] == CORDON_MANAGER)) {
            (false, _) => Self::None,
            (true, true) => Self::Ours,
            (true, false) => Self::Theirs,
        }
    }
}

/// As the kubelet may read it. `None` where there is no such Node.
pub fn node_object(facts: &Facts) -> Known<Option<Value>> {
    let reply = node_reply(facts)?;
    match reply.status {
        200 => reply.body.parse().map(Some).map_err(|_| Error::failed("the server's answer is not JSON")),
        404 => Ok(None),
        status => Err(Error::failed(format!("the server answers {status} for the Node"))),
    }
}

/// What the running kubelet has told the cluster.
pub fn reported_version(facts: &Facts) -> Known<Version> {
    let node = node_object(facts)?.unwrap_or_default();
    let version = node["status"]["nodeInfo"]["kubeletVersion"].as_str().and_then(|text| text.parse().ok());
    version.ok_or(Error::absent("the Node reports no version"))
}

pub fn cordon(facts: &Facts) -> Known<Option<Cordon>> {
    Ok(node_object(facts)?.as_ref().map(Cordon::of))
}

/// Returns when a member's Node differs from how this round saw it, or after `patience`.
pub fn watch_node(facts: &Facts, patience: Duration) -> Known<()> {
    let member = member::member(facts)?.ok_or(Error::absent("the host has not joined a cluster"))?;
    let node: Value = node_reply(facts)?.body.parse().unwrap_or_default();
    let seen = node["metadata"]["resourceVersion"].as_str().ok_or(Error::absent("there is no Node to watch"))?;
    let path = format!(
        "/api/v1/nodes?watch=true&fieldSelector=metadata.name%3D{}&resourceVersion={seen}&timeoutSeconds={}",
        node_name(facts)?,
        patience.as_secs()
    );
    let event =
        facts.host.ask(&FirstLine(super::request(facts, &path, super::trust_with(facts, || member.credentials)?)?))?;
    // A server that no longer has that version says so at once, and would again.
    match event.parse::<Value>().unwrap_or_default()["type"].as_str() {
        Some("ERROR") => Err(Error::failed("the server ends the watch")),
        _ => Ok(()),
    }
}

/// The state of the Node of that name.
pub fn node_state(facts: &Facts) -> Known<NodeState> {
    let reply = node_reply(facts)?;
    let node: Value = match reply.status {
        200 => reply.body.parse().map_err(|_| Error::failed("the server's answer is not JSON"))?,
        401 => return Ok(NodeState::Unauthorized),
        404 => return Ok(NodeState::Missing),
        status => return Err(Error::failed(format!("the server answers {status} for the Node"))),
    };
    let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
    let Some(ready) = conditions.find(|condition| condition["type"] == "Ready") else {
        return Ok(NodeState::NotReady("the kubelet has posted no status yet".to_owned()));
    };
    if ready["status"] != "True" {
        let said = ["reason", "message"].map(|key| ready[key].as_str().unwrap_or_default());
        return Ok(NodeState::NotReady(said.join(": ")));
    }
    let reported = node["status"]["nodeInfo"]["bootID"].as_str().filter(|id| !id.is_empty());
    let is_stale = reported.zip(kernel::boot_id(facts)).is_some_and(|(reported, own)| reported != own);
    Ok(if is_stale { NodeState::Stale } else { NodeState::Ready })
}

#[test]
fn k3s_adds_the_nodes_id_to_its_name() {
    let host = crate::node::fixture::Fixture::ready_for_k3s().file("/etc/rancher/node/id", "0a1b2c3d\n");
    let name = |settings| host.with_facts(settings, |facts| node_name(facts).unwrap());
    assert_eq!(["node-name = 'a'", "node-name = 'a'\nk3s-arg = 'with-node-id'"].map(name), ["a", "a-0a1b2c3d"]);
}
