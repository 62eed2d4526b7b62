//! The cluster's kubeadm-config, or before there is a cluster, kubeadm's config file for it.

use serde_json::Value;

use super::discovery::ConfigMap;
use crate::facts::Facts;
use crate::formats::yaml;
use crate::host::http::Reply;
use crate::node::cluster::config::ClusterConfig;
use crate::node::{cluster, kubelet, releases};
use crate::settings::{Document, ProxyMode, Ranges, Repository, Source};
use crate::values::{Error, Known};

pub const KUBEADM_CONFIG: &str = "kubeadm-config";

impl ClusterConfig {
    /// From kubeadm's ClusterConfiguration.
    fn of(cluster: &Value, source: Source) -> Known<Self> {
        let repository = cluster["imageRepository"].as_str().unwrap_or(releases::REPOSITORY);
        let repository = repository
            .parse::<Repository>()
            .map_err(|why| Error::failed(why).context(format!("imageRepository in {source}")))?;
        let ranges = |key: &str| {
            let list = cluster["networking"][key].as_str().filter(|list| !list.is_empty());
            let ranges = list.map_or(Ok(Vec::new()), |list| list.parse().map(|Ranges(ranges)| ranges));
            ranges.map_err(|why| Error::malformed(&source.to_string(), None, format!("{key}: {why}")))
        };
        let (pod_ranges, service_ranges) = (ranges("podSubnet")?, ranges("serviceSubnet")?);
        Ok(Self {
            source,
            server_version: None,
            installed_version: cluster["kubernetesVersion"].as_str().and_then(|text| text.parse().ok()),
            image_repository: Some(repository.to_string()),
            pod_ranges,
            service_ranges,
            proxy_mode: (cluster["proxy"]["disabled"] == true).then_some(ProxyMode::None),
            has_stable_endpoint: cluster["controlPlaneEndpoint"].as_str().is_some_and(|endpoint| !endpoint.is_empty()),
            flannel: None,
            etcd: cluster["etcd"].clone(),
            dns: cluster["dns"].clone(),
            kubelet: None,
        })
    }

    pub fn from_kubeadm_config(Document { path, text }: &Document) -> Known<Self> {
        let documents = yaml::parse_all(path, text.expose())?;
        let of_kind = |kind: &str| documents.iter().find(|document| document["kind"] == kind);
        let cluster = of_kind("ClusterConfiguration");
        if cluster.is_none() && of_kind("InitConfiguration").is_none() {
            return Err(Error::absent(format!("{path} has no ClusterConfiguration or InitConfiguration")));
        }
        let config = Self::of(cluster.unwrap_or(&Value::Null), Source::Host(path.clone()))?;
        // kubeadm fills in the driver where the file leaves it out.
        let mut kubelet = of_kind("KubeletConfiguration").and_then(Value::as_object).cloned().unwrap_or_default();
        kubelet.entry("cgroupDriver").or_insert("systemd".into());
        Ok(Self {
            proxy_mode: config.proxy_mode.or(of_kind("KubeProxyConfiguration").map(proxy_mode)),
            kubelet: Some(kubelet.into()),
            ..config
        })
    }
}

fn proxy_mode(config: &Value) -> ProxyMode {
    config["mode"].as_str().and_then(|mode| mode.parse().ok()).unwrap_or(ProxyMode::Iptables)
}

pub fn of_the_cluster(facts: &Facts) -> Known<ClusterConfig> {
    let required = |name, key| {
        config_map(facts, name, key)?
            .ok_or(Error::absent(format!("the ConfigMap {name} is missing from the cluster, or may not be read")))
    };
    let config = ClusterConfig::of(&required(KUBEADM_CONFIG, "ClusterConfiguration")?, Source::Cluster)?;
    let server_version = cluster::server_version(facts)?;
    let proxy_mode = match config_map(facts, "kube-proxy", "config.conf")? {
        Some(config) => Some(proxy_mode(&config)),
        // A member may read that ConfigMap only while a pod of its own uses it.
        None => config.proxy_mode.or((!kubelet::is_member(facts)?).then_some(ProxyMode::None)),
    };
    Ok(ClusterConfig {
        installed_version: config.installed_version.clone().or(Some(server_version.clone())),
        server_version: Some(server_version),
        proxy_mode,
        kubelet: Some(required("kubelet-config", "kubelet")?),
        ..config
    })
}

pub fn config_map_reply(facts: &Facts, name: &str) -> Known<Reply> {
    facts.remember(&format!("{} {name}", cluster::CONFIG), || {
        cluster::get_as_node(facts, &format!("/api/v1/namespaces/kube-system/configmaps/{name}"))
    })
}

/// The YAML under one key; `None` where the ConfigMap is absent or not ours to read.
fn config_map(facts: &Facts, name: &str, key: &str) -> Known<Option<Value>> {
    let reply = config_map_reply(facts, name)?;
    match reply.status {
        200 => {
            let name = format!("ConfigMap {name}");
            let map: ConfigMap = serde_json::from_str(&reply.body)
                .map_err(|_| Error::busy(format!("the server's answer for {name} is not a Kubernetes API response")))?;
            map.data.get(key).map(|text| yaml::parse(&name, text)).transpose()
        }
        403 | 404 => Ok(None),
        401 => Err(Error::failed("the server does not accept this host's credentials")),
        status => Err(Error::failed(format!("the server answers {status} for ConfigMap {name}"))),
    }
}
