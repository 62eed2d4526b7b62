//! Waiting for the static pods. Their UID is a hash that differs between kubelet versions, so a new kubelet replaces
//! them all, and does so only after it has reported the Node as Ready.

use serde_json::Value;

use crate::node::cluster::Admin;
use crate::values::text::and_list;
use crate::values::{Error, Known};

pub struct StaticPods<'a> {
    admin: Admin<'a>,
    /// A control-plane node's own kubeconfig, which may ask the kubelet where the given one may not.
    own_admin: Option<Admin<'a>>,
    node: String,
    awaited: Vec<String>,
}

/// Each static pod, or its mirror pod, with its `namespace/name`.
fn among(pods: &[Value]) -> impl Iterator<Item = (String, &Value)> {
    pods.iter().filter_map(|pod| {
        let metadata = &pod["metadata"];
        metadata["annotations"]["kubernetes.io/config.source"].as_str().filter(|source| *source != "api")?;
        Some((format!("{}/{}", metadata["namespace"].as_str()?, metadata["name"].as_str()?), pod))
    })
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

impl<'a> StaticPods<'a> {
    /// Notes those that have to come back: the control plane's, and any other that works now.
    pub fn find(admin: Admin<'a>, own_admin: Option<Admin<'a>>, node: &str) -> Known<Self> {
        let pods = admin.pods_on(node)?;
        let awaited =
            among(&pods).filter(|(_, pod)| is_ready(pod) || pod["metadata"]["labels"]["tier"] == "control-plane");
        Ok(Self { awaited: awaited.map(|(name, _)| name).collect(), admin, own_admin, node: node.to_owned() })
    }

    pub fn are_back(&self) -> Known<()> {
        if self.awaited.is_empty() {
            return Ok(());
        }
        // A mirror pod stays Ready until the new kubelet gets to it, so it counts only where the kubelet cannot be asked.
        let of_kubelet =
            self.own_admin.as_ref().unwrap_or(&self.admin).get(&format!("/api/v1/nodes/{}/proxy/pods", self.node));
        let pods = match of_kubelet {
            Ok(Some(list)) => list["items"].as_array().cloned().unwrap_or_default(),
            _ => self.admin.pods_on(&self.node)?,
        };
        let is_back = |awaited: &String| among(&pods).any(|(name, pod)| name == *awaited && is_ready(pod));
        match Vec::from_iter(self.awaited.iter().filter(|name| !is_back(name))) {
            late if late.is_empty() => Ok(()),
            late => Err(Error::timed_out(format!("these static pods are not Ready: {}", and_list(late)))),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::host::http::Reply;
    use crate::node::cluster;
    use crate::node::fixture::*;

    fn pod(name: &str, source: &str, ready: &str) -> Value {
        let tier = (name == "etcd").then_some("control-plane");
        let annotations = json!({"kubernetes.io/config.source": source});
        json!({
            "metadata": {"namespace": "a", "name": name, "labels": {"tier": tier}, "annotations": annotations},
            "status": {"conditions": [{"type": "Ready", "status": ready}]},
        })
    }

    /// With these pods in the API, and this answer to the question for the kubelet's.
    fn are_back(in_api: &[Value], status: u16, of_kubelet: &[Value]) -> Result<(), String> {
        const FILE: &str = "/etc/kubernetes/kubelet.conf";
        let cluster = Cluster::new();
        let mut host = cluster.joined(Fixture::ready());
        let text = host.host().text(FILE).unwrap().unwrap();
        for (path, status, items) in [
            ("/api/v1/pods?fieldSelector=spec.nodeName%3Dworker1", 200, in_api),
            ("/api/v1/nodes/worker1/proxy/pods", status, of_kubelet),
        ] {
            let request = host.with_facts("", |facts| cluster::admin(facts, FILE, &text).unwrap().address(path));
            host = host
                .answer(&request, Ok(Reply { status, body: json!({"items": items}).to_string(), ..Reply::default() }));
        }
        host.with_facts("", |facts| {
            let pods = StaticPods::find(cluster::admin(facts, FILE, &text).unwrap(), None, "worker1").unwrap();
            pods.are_back().map_err(String::from)
        })
    }

    #[test]
    fn a_ready_mirror_pod_does_not_stand_for_the_new_kubelets_pod() {
        let ready = [pod("vip", "file", "True")];
        for of_kubelet in [vec![], vec![pod("vip", "file", "False")]] {
            assert_eq!(are_back(&ready, 200, &of_kubelet).unwrap_err(), "these static pods are not Ready: a/vip");
        }
        assert_eq!(are_back(&ready, 200, &ready), Ok(()));
    }

    #[test]
    fn a_pod_that_did_not_work_before_is_awaited_only_if_it_is_the_control_planes() {
        assert_eq!(are_back(&[pod("broken", "file", "False"), pod("web", "api", "True")], 200, &[]), Ok(()));
        assert!(are_back(&[pod("etcd", "file", "False")], 200, &[]).unwrap_err().ends_with("a/etcd"));
    }

    #[test]
    fn the_mirror_pods_count_where_the_kubelet_may_not_be_asked() {
        assert_eq!(are_back(&[pod("vip", "file", "True")], 403, &[]), Ok(()));
        assert!(are_back(&[pod("etcd", "file", "False")], 403, &[]).is_err());
    }
}
