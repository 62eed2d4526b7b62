//! A control-plane node: its static pods and their certificates.

use super::{Kubeadm, etcd};
use crate::facts::Facts;
use crate::node::cluster;
use crate::targets::ControlPlane;
use crate::values::Known;

pub const ADMIN_KUBECONFIG: &str = "/etc/kubernetes/admin.conf";
pub const API_SERVER: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
/// Those that `kubeadm certs check-expiration` lists, less the administrators' own.
const CERTIFICATES: &str = "pki/ca.crt pki/apiserver.crt pki/apiserver-kubelet-client.crt pki/apiserver-etcd-client.crt \
    pki/front-proxy-ca.crt pki/front-proxy-client.crt pki/etcd/ca.crt pki/etcd/server.crt pki/etcd/peer.crt \
    controller-manager.conf scheduler.conf";

impl ControlPlane for Kubeadm {
    fn api_server_port(&self, facts: &Facts) -> u16 {
        facts.settings.bind_port.unwrap_or(6443)
    }

    fn etcd_data(&self, facts: &Facts) -> Known<(String, Vec<String>)> {
        let etcd = cluster::config(facts).map(|cluster| cluster.etcd.clone()).unwrap_or_default();
        let folder = etcd["local"]["dataDir"].as_str().filter(|folder| !folder.is_empty()).unwrap_or("/var/lib/etcd");
        Ok((folder.to_owned(), facts.names_in(folder)?))
    }

    fn runs_control_plane(&self, facts: &Facts) -> Known<bool> {
        facts.has(API_SERVER)
    }

    fn admin_kubeconfig(&self, _: &Facts) -> Option<String> {
        Some(ADMIN_KUBECONFIG.to_owned())
    }

    fn certificates(&self, _: &Facts) -> (Vec<String>, &'static str) {
        let files = CERTIFICATES.split(' ').map(|name| format!("/etc/kubernetes/{name}")).collect();
        (files, "run `kubeadm certs renew all`, and restart the control plane's pods. That does not renew the CAs")
    }

    fn etcd_metrics(&self, facts: &Facts) -> Known<Option<String>> {
        let urls = etcd::flag(facts, "listen-metrics-urls")?.unwrap_or_default();
        let plain = urls.split(',').find(|url| url.starts_with("http://"));
        Ok(plain.map(|url| url.replace("0.0.0.0", "127.0.0.1")))
    }
}
