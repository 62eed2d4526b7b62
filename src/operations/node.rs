//! This host's Node, as an administrator changes it: the cordon, the drain, and the objects that name it.

use std::net::IpAddr;
use std::time::Duration;

use serde_json::{Value, json};

use crate::facts::{Facts, machine, routes};
use crate::host::http::Method;
use crate::host::{Guard, clock, interrupt};
use crate::node::cluster::{Admin, CORDON_MANAGER, Cordon};
use crate::node::kubelet;
use crate::settings::Server;
use crate::targets;
use crate::values::text::and_list;
use crate::values::{Error, Known};

const NODE_FEATURES: &str = "/apis/nfd.k8s-sigs.io/v1alpha1";
pub const FEATURE_LABEL: &str = "nfd.node.kubernetes.io/node-name";
/// The answer to an eviction that a disruption budget does not allow yet.
const NOT_YET: u16 = 429;

pub struct Node<'a> {
    admin: Admin<'a>,
    name: String,
}

pub struct Pod {
    pub namespace: String,
    pub name: String,
    /// Nothing will start it elsewhere.
    pub is_bare: bool,
    uid: Option<String>,
    is_ending: bool,
}

impl std::fmt::Display for Pod {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Whether the kubeconfig leads to a server on this host, as k3s's own does.
pub fn leads_here(facts: &Facts, admin: &Admin, node: &str) -> Known<bool> {
    let Ok(server) = admin.server().parse::<Server>() else { return Ok(false) };
    Ok(match server.host().parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || routes::addresses(facts)?.contains(&address),
        Err(_) => ["localhost", node].contains(&server.host()),
    })
}

/// The same credentials at the first other server that takes them.
pub fn elsewhere<'a>(facts: &Facts, admin: &Admin<'a>, node: &str, hosts: &[Server]) -> Option<Admin<'a>> {
    let known = targets::of(facts).other_servers(facts).into_iter();
    let urls = hosts.iter().map(|host| host.url_at(targets::of(facts).api_server_port(facts)));
    let others = urls.chain(known.map(|server| server.url_at(server.port()))).map(|url| admin.at(url));
    others.filter(|other| leads_here(facts, other, node) == Ok(false)).find(|other| other.get("/version").is_ok())
}

impl<'a> Node<'a> {
    /// Another cluster may have a Node of the same name, so that is not enough.
    pub fn find(facts: &Facts, admin: Admin<'a>, name: &str) -> Known<Self> {
        let node = Self { admin, name: name.to_owned() };
        let own_id = machine::id(facts)?;
        match node.admin.get(&node.path())? {
            _ if node.admin.is_own_cluster => Ok(node),
            Some(object) if own_id.is_some() && object["status"]["nodeInfo"]["machineID"] == json!(own_id) => Ok(node),
            None if !kubelet::is_member(facts)? => Ok(node),
            _ => Err(Error::failed(format!(
                "the kubeconfig is for another cluster: that cluster has no Node {name} that matches this machine"
            ))),
        }
    }

    fn path(&self) -> String {
        format!("/api/v1/nodes/{}", self.name)
    }

    pub fn cordon(&self) -> Known<Cordon> {
        Ok(Cordon::of(
            &self.admin.get(&self.path())?.ok_or(Error::absent(format!("the cluster has no Node {}", self.name)))?,
        ))
    }

    /// A cordon that is there already stays whoever's it is.
    pub fn set_our_cordon(&self, guard: &Guard, is_set: bool) -> Known<()> {
        let address = self.admin.address(&format!("{}?fieldManager={CORDON_MANAGER}", self.path()));
        let patch = json!({"spec": {"unschedulable": is_set.then_some(true)}});
        Admin::body(guard.request(Method::PATCH, &address, Some(&patch))?).map(drop)
    }

    /// Those that a drain moves: not a DaemonSet's, nor static ones, nor those that have ended.
    pub fn pods(&self) -> Known<Vec<Pod>> {
        let pod = |object: &Value| {
            let metadata = &object["metadata"];
            let owner =
                metadata["ownerReferences"].as_array().into_iter().flatten().find(|owner| owner["controller"] == true);
            let is_ending = metadata["deletionTimestamp"].is_string();
            // An evicted pod ends a moment before its kubelet deletes it, and nothing else would.
            let has_ended =
                !is_ending && ["Succeeded", "Failed"].iter().any(|phase| object["status"]["phase"] == *phase);
            let stays = has_ended || owner.is_some_and(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node");
            let (namespace, name) = (metadata["namespace"].as_str()?.to_owned(), metadata["name"].as_str()?.to_owned());
            let uid = metadata["uid"].as_str().map(str::to_owned);
            (!stays).then(|| Pod { namespace, name, is_bare: owner.is_none(), uid, is_ending })
        };
        Ok(self.admin.pods_on(&self.name)?.iter().filter_map(pod).collect())
    }

    /// Only a kubelet that runs reports that a pod is gone.
    pub fn drain(&self, guard: &Guard, patience: Duration, kubelet_runs: bool) -> Known<()> {
        let cordon = json!({"spec": {"unschedulable": true}});
        Admin::body(guard.request(Method::PATCH, &self.admin.address(&self.path()), Some(&cordon))?)?;
        // As kubectl does: a pod that tolerates the cordon would be replaced here, and evicted again, without end.
        let first: Vec<_> = self.pods()?.into_iter().map(|pod| pod.uid).collect();
        let evict_all = || {
            interrupt::check()?;
            let mut waiting = Vec::new();
            for pod in self.pods()?.into_iter().filter(|pod| first.contains(&pod.uid)) {
                if !pod.is_ending && !self.evict(guard, &pod)? {
                    waiting.push(format!("{pod} (its PodDisruptionBudget allows no eviction)"));
                } else if kubelet_runs {
                    waiting.push(pod.to_string());
                }
            }
            Known::Ok(waiting)
        };
        let is_settled = |waiting: &Known<Vec<String>>| !waiting.as_ref().is_ok_and(|waiting| !waiting.is_empty());
        let waiting = clock::retry(patience, evict_all, is_settled)?;
        if waiting.is_empty() {
            return Ok(());
        }
        let (seconds, pods) = (patience.as_secs(), and_list(waiting));
        Err(Error::timed_out(format!("after {seconds} s, the Node is cordoned and still has {pods}")))
    }

    fn evict(&self, guard: &Guard, Pod { namespace, name, .. }: &Pod) -> Known<bool> {
        let address = self.admin.address(&format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction"));
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": namespace, "name": name}});
        let reply = guard.request(Method::POST, &address, Some(&eviction))?;
        match reply.status {
            NOT_YET => Ok(false),
            // The pod goes with its namespace.
            403 if reply.body.contains("NamespaceTerminating") => Ok(true),
            _ => Admin::body(reply).map(|_| true),
        }
    }

    pub fn delete(&self, guard: &Guard) -> Known<()> {
        let delete =
            |path: &str| Admin::body(guard.request(Method::DELETE, &self.admin.address(path), None)?).map(drop);
        delete(&self.path())?;
        let features = format!("{NODE_FEATURES}/nodefeatures?labelSelector={FEATURE_LABEL}%3D{}", self.name);
        for feature in self.admin.list(&features)? {
            let [namespace, name] =
                ["namespace", "name"].map(|key| feature["metadata"][key].as_str().unwrap_or_default());
            delete(&format!("{NODE_FEATURES}/namespaces/{namespace}/nodefeatures/{name}"))?;
        }
        Ok(())
    }
}
