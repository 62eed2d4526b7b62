//! A k3s server.

use super::{K3s, config, discovery, etcd, service};
use crate::facts::Facts;
use crate::findings::{Finding, View};
use crate::node::ports::{self, Needed};
use crate::settings::{Protocol, Role};
use crate::targets::{ControlPlane, Etcd};
use crate::values::Known;

impl ControlPlane for K3s {
    fn api_server_port(&self, facts: &Facts) -> u16 {
        config::value(facts, "https-listen-port").and_then(|port| port.parse().ok()).unwrap_or(6443)
    }

    fn etcd_data(&self, facts: &Facts) -> Known<(String, Vec<String>)> {
        let folder = self.folder(facts);
        let members = facts.names_in(&folder)?.into_iter().filter(|name| name == "member").collect();
        Ok((folder, members))
    }

    fn runs_as_server(&self, facts: &Facts) -> bool {
        service::role(facts) == Some(Role::ControlPlane)
    }

    fn runs_control_plane(&self, facts: &Facts) -> Known<bool> {
        Ok(self.runs_as_server(facts))
    }

    fn admin_kubeconfig(&self, facts: &Facts) -> Option<String> {
        Some(config::value(facts, "write-kubeconfig").unwrap_or("/etc/rancher/k3s/k3s.yaml".to_owned()))
    }

    /// pkg/daemons/control/deps/deps.go
    fn certificates(&self, facts: &Facts) -> (Vec<String>, &'static str) {
        const NAMES: &str = "server-ca client-ca request-header-ca serving-kube-apiserver client-kube-apiserver \
            client-controller client-scheduler client-auth-proxy etcd/server-ca etcd/peer-ca etcd/server-client \
            etcd/peer-server-client etcd/client";
        let files = NAMES.split(' ').map(|name| format!("{}/server/tls/{name}.crt", super::data_dir(facts)));
        (files.collect(), "restart k3s, which renews them. To renew a CA, run `k3s certificate rotate-ca`")
    }

    fn etcd_metrics(&self, facts: &Facts) -> Known<Option<String>> {
        Ok(etcd::is_run_here(facts).then(|| "http://127.0.0.1:2381".to_owned()))
    }

    fn etcd_ports(&self, facts: &Facts) -> Vec<Needed> {
        // A first server may be the only one.
        let has_peers = || facts.settings.role == Role::ControlPlane || config::value(facts, "server").is_some();
        if !etcd::is_run_here(facts) || !has_peers() {
            return Vec::new();
        }
        let public = [2379, 2380].map(|port| ports::public(Protocol::Tcp, port, "etcd"));
        public.into_iter().chain([2381, 2382].map(|port| ports::local(port, "etcd"))).collect()
    }

    fn judge_further_server(&self, facts: &Facts) -> Known<Option<Finding>> {
        if config::value(facts, "datastore-endpoint").is_none() && !discovery::has_etcd(facts)? {
            let view = View::fail("the cluster has no embedded etcd, so another server cannot join it yet");
            return Ok(Some(Finding::from(view).advise(
            "if it runs on SQLite, restart its server with `cluster-init: true`, which moves the data to etcd. If it has \
            an external database, pass --k3s-arg datastore-endpoint=URL",
        )));
        }
        let view =
            View::warn("the cluster's agents have a token of their own, and this server is not configured with it");
        let finding = Finding::from(view)
            .advise("pass --k3s-arg agent-token-file=FILE, with the same agent token as the other servers");
        Ok((!discovery::takes_agent_login(facts)?).then_some(finding))
    }
}
