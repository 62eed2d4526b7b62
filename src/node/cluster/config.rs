//! The cluster's own configuration.

use std::sync::Arc;

use ipnet::IpNet;
use serde_json::Value;

use super::discovery;
use crate::facts::{Facts, Kept};
use crate::host::{Tracked, note_unread};
use crate::settings::{ProxyMode, Source};
use crate::targets;
use crate::values::{Error, Known, Version};

/// A field is `None` where the cluster does not state it.
pub struct ClusterConfig {
    pub source: Source,
    /// The API server's own version.
    pub server_version: Option<Version>,
    /// The version that was last installed, which differs only during an upgrade.
    pub installed_version: Option<Version>,
    pub image_repository: Option<String>,
    pub pod_ranges: Vec<IpNet>,
    pub service_ranges: Vec<IpNet>,
    pub proxy_mode: Option<ProxyMode>,
    /// Whether further control-plane nodes can join.
    pub has_stable_endpoint: bool,
    pub flannel: Option<Flannel>,
    /// Those parts of kubeadm's ClusterConfiguration.
    pub etcd: Value,
    pub dns: Value,
    /// The KubeletConfiguration that a joining node gets.
    pub kubelet: Option<Value>,
}

/// The CNI that a target runs by itself.
#[derive(Clone, Debug)]
pub struct Flannel {
    pub backend: String,
    pub uses_external_ip: bool,
}

/// Starts the key of each fact that the cluster's configuration is made of.
pub const CONFIG: &str = "cluster config";

/// Nothing unless all of it was read: a fix may have made the server reachable.
pub fn kept_config(facts: &Facts) -> Kept {
    let config = Tracked::during(|| config(facts).is_ok_and(|own| own.source == Source::Cluster));
    if config.unread().is_none() && *config { facts.kept(CONFIG) } else { Kept::default() }
}

pub fn config(facts: &Facts) -> Known<Arc<ClusterConfig>> {
    facts.remember(CONFIG, || {
        let config = targets::of(facts).cluster_config(facts);
        // Without a server, checks go on from the host's own settings: one of them may show why it is out of reach.
        if let Err(why) = &config
            && why.is_grave()
            && !matches!(discovery::reach(facts), Ok(Err(_)))
        {
            note_unread(why);
        }
        config.map(Arc::new)
    })
}

pub fn server_version(facts: &Facts) -> Known<Version> {
    let reply = facts.remember(&format!("{CONFIG} version"), || super::get_as_node(facts, "/version"));
    let version: Value = reply?.body.parse().unwrap_or_default();
    let version = version["gitVersion"].as_str().and_then(|text| text.parse().ok());
    version.ok_or_else(|| Error::failed("the server does not give its version"))
}
