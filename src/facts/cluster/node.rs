//! This host's Node object.

use serde_json::Value;

use crate::facts::Facts;
use crate::settings::NodeName;
use crate::values::Known;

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

impl Facts<'_> {
    /// The name that the Node has, or would get.
    pub fn node_name(&self) -> Known<String> {
        if self.is_member()? {
            return self.member_name();
        }
        let given = self.settings.node_name.as_ref().map(ToString::to_string).or_else(|| self.k3s_value("node-name"));
        let name = given.or_else(|| Some(self.kubelet_flag("hostname-override")?.value)).or_else(|| self.host_name());
        Ok(name
            .ok_or("the host has no name")?
            .parse::<NodeName>()
            .map_err(|why| format!("the host's name is no node name: {why}"))?
            .to_string())
    }

    pub fn node_is_cordoned(&self) -> Known<bool> {
        let node: Value =
            self.get_as_node(&format!("/api/v1/nodes/{}", self.node_name()?))?.body.parse().unwrap_or_default();
        Ok(node["spec"]["unschedulable"] == true)
    }

    /// The state of the Node of that name.
    pub fn node_state(&self) -> Known<NodeState> {
        self.remember("node", || {
            let reply = self.get_as_node(&format!("/api/v1/nodes/{}", self.node_name()?))?;
            let node: Value = match reply.status {
                200 => reply.body.parse().map_err(|_| "the server's answer is not JSON")?,
                401 => return Ok(NodeState::Unauthorized),
                404 => return Ok(NodeState::Missing),
                status => return Err(format!("the server answers {status} for the Node")),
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
            let is_stale = reported.zip(self.boot_id()).is_some_and(|(reported, own)| reported != own);
            Ok(if is_stale { NodeState::Stale } else { NodeState::Ready })
        })
    }
}
