//! What the cluster states about itself.

use std::sync::Arc;

use serde_json::Value;

use super::discovery::ConfigMap;
use crate::facts::{Facts, releases, yaml};
use crate::host::http::Reply;
use crate::settings::{ProxyMode, Repository};
use crate::values::{Known, Version};

pub(super) const KUBEADM_CONFIG: &str = "kubeadm-config";

pub struct Statement {
    /// The API server's own version.
    pub server_version: Version,
    /// The version that kubeadm last installed, which differs only during an upgrade.
    pub installed_version: Version,
    pub image_repository: String,
    pub has_ipv6: bool,
    /// `None` where the cluster does not say.
    pub proxy_mode: Option<ProxyMode>,
    /// The KubeletConfiguration that a joining node gets.
    pub(in crate::facts) kubelet: Value,
}

impl Facts<'_> {
    pub fn statement(&self) -> Known<Arc<Statement>> {
        self.remember("statement", || {
            let required = |name, key| {
                self.config_map(name, key)?.ok_or(format!("the cluster does not give out its ConfigMap {name}"))
            };
            let cluster = required(KUBEADM_CONFIG, "ClusterConfiguration")?;
            let version: Value = self.get_as_node("/version")?.body.parse().unwrap_or_default();
            let version_in = |value: &Value| value.as_str().and_then(|text| text.parse::<Version>().ok());
            let server_version = version_in(&version["gitVersion"]).ok_or("the server does not give its version")?;
            let repository = cluster["imageRepository"].as_str().unwrap_or(releases::REPOSITORY);
            let proxy_mode = match self.config_map("kube-proxy", "config.conf")? {
                Some(proxy) => {
                    Some(proxy["mode"].as_str().and_then(|mode| mode.parse().ok()).unwrap_or(ProxyMode::Iptables))
                }
                // A member may read that ConfigMap only while a pod of its own uses it.
                None => (!self.is_member()? || cluster["proxy"]["disabled"] == true).then_some(ProxyMode::None),
            };
            Ok(Arc::new(Statement {
                installed_version: version_in(&cluster["kubernetesVersion"]).unwrap_or(server_version.clone()),
                server_version,
                image_repository: repository
                    .parse::<Repository>()
                    .map_err(|why| format!("the cluster's imageRepository: {why}"))?
                    .to_string(),
                has_ipv6: ["podSubnet", "serviceSubnet"]
                    .iter()
                    .any(|key| cluster["networking"][key].as_str().is_some_and(|ranges| ranges.contains(':'))),
                proxy_mode,
                kubelet: required("kubelet-config", "kubelet")?,
            }))
        })
    }

    pub(super) fn config_map_reply(&self, name: &str) -> Known<Reply> {
        self.remember(name, || self.get_as_node(&format!("/api/v1/namespaces/kube-system/configmaps/{name}")))
    }

    /// The YAML under one key; `None` where the ConfigMap is absent or not ours to read.
    fn config_map(&self, name: &str, key: &str) -> Known<Option<Value>> {
        let reply = self.config_map_reply(name)?;
        match reply.status {
            200 => {
                let map: ConfigMap = serde_json::from_str(&reply.body).unwrap_or_default();
                map.data.get(key).map(|text| yaml::parse(&format!("ConfigMap {name}"), text)).transpose()
            }
            403 | 404 => Ok(None),
            401 => Err("the server does not accept our credentials".to_owned()),
            status => Err(format!("the server answers {status} for ConfigMap {name}")),
        }
    }
}
