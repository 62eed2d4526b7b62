//! A made-up cluster for tests: real certificates and signatures, as recorded answers.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};

use super::certificates;
use crate::host::fixture::Fixture;
use crate::host::http::{Credentials, Fault, Get, Reply, Trust};
use crate::targets::kubeadm::discovery::{self, CLUSTER_INFO};
use crate::values::{Secret, digest};

pub struct Cluster {
    pub ca: String,
    pub advertised: String,
    pub version: &'static str,
    pub token_status: u16,
    pub seconds_ahead: Option<i64>,
    pub kubelet: &'static str,
    /// Further lines of its ClusterConfiguration.
    pub configuration: &'static str,
    pub node: Value,
    pub lease_renewed: &'static str,
    pub pods: Value,
    pub client: String,
}

fn certificate(name: &str) -> String {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.self_signed(&KeyPair::generate().unwrap()).unwrap().pem()
}

fn reply(status: u16, body: impl ToString) -> Result<Reply, Fault> {
    Ok(Reply { status, body: body.to_string(), ..Reply::default() })
}

impl Cluster {
    pub const SERVER: &str = "https://api.example:6443";
    pub const TOKEN: &str = "abcdef.0123456789abcdef";

    pub fn new() -> Self {
        Self {
            ca: certificate("kubernetes"),
            advertised: Self::SERVER.to_owned(),
            version: "v1.34.3",
            token_status: 200,
            seconds_ahead: None,
            kubelet: "cgroupDriver: systemd",
            configuration: "",
            lease_renewed: "2999-01-01T00:00:00Z",
            pods: json!([]),
            node: json!({"status": {"nodeInfo": {"bootID": "b1"}, "conditions": [{"type": "Ready", "status": "True"}]}}),
            client: certificate("system:node:worker1"),
        }
    }

    pub fn pin(&self) -> String {
        certificates::pins(&self.ca).remove(0)
    }

    /// Settings that join it.
    pub fn settings(&self) -> String {
        format!("server = 'api.example'\nca-cert-hash = '{}'\ntoken = '{}'\n", self.pin(), Self::TOKEN)
    }

    pub fn request(path: &str, trust: Trust) -> Get {
        Get::new(format!("{}{path}", Self::SERVER), trust)
    }

    /// The host, with this cluster answering.
    pub fn serving(&self, mut host: Fixture) -> Fixture {
        let kubeconfig = self.kubeconfig();
        let signature = discovery::sign(&kubeconfig, "abcdef", "0123456789abcdef");
        let info = json!({"data": {"kubeconfig": kubeconfig, "jws-kubeconfig-abcdef": signature}});
        let version = json!({"gitVersion": self.version});
        let ca = certificates::blocks(&self.ca).remove(0);
        let verified = |credentials| Trust::Ca { pem: ca.clone(), credentials };
        let mut answer = |path: &str, trust, status, body: &Value| {
            let reply = Reply { status, body: body.to_string(), seconds_ahead: self.seconds_ahead, ..Reply::default() };
            host = std::mem::replace(&mut host, Fixture::empty()).answer(&Self::request(path, trust), Ok(reply));
        };
        answer(CLUSTER_INFO, Trust::Unverified, 200, &info);
        answer(CLUSTER_INFO, verified(Credentials::Anonymous), 200, &info);
        answer("/version", verified(Credentials::Anonymous), 200, &version);
        let member = Credentials::Certificate { pem: self.client.clone(), key: Secret::new("") };
        for (credentials, status) in [(Credentials::Bearer(Secret::new("")), self.token_status), (member, 200)] {
            let Self { version: release, configuration, .. } = self;
            let cluster = format!("imageRepository: mirror.example/k8s\nkubernetesVersion: {release}\n{configuration}");
            for (name, data) in [
                ("kubeadm-config", json!({"ClusterConfiguration": cluster})),
                ("kubelet-config", json!({"kubelet": self.kubelet})),
                ("kube-proxy", json!({"config.conf": "mode: ''"})),
            ] {
                let path = format!("/api/v1/namespaces/kube-system/configmaps/{name}");
                answer(&path, verified(credentials.clone()), status, &json!({"data": data}));
            }
            answer("/version", verified(credentials.clone()), status, &version);
            let node_status = if self.node.is_null() { 404 } else { status };
            let lease = json!({"spec": {"renewTime": self.lease_renewed, "leaseDurationSeconds": 40}});
            answer(
                "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/worker1",
                verified(credentials.clone()),
                status,
                &lease,
            );
            answer(
                "/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName%3Dworker1",
                verified(credentials.clone()),
                status,
                &json!({"items": self.pods}),
            );
            answer("/api/v1/nodes/worker1", verified(credentials), node_status, &self.node);
        }
        host
    }

    pub fn k3s_settings(&self) -> String {
        format!("server = 'api.example'\ntoken = 'K10{}::server:pw'\n", digest::sha256(&self.ca))
    }

    /// The host, with this cluster answering as k3s does.
    pub fn serving_k3s(&self, host: Fixture, config: Value) -> Fixture {
        let verified = |credentials| Trust::Ca { pem: self.ca.clone(), credentials };
        let login = || verified(Credentials::Basic(Secret::new("")));
        let config_status = if self.token_status == 503 { 200 } else { self.token_status };
        let answers = [
            ("/cacerts", Trust::Unverified, 200, self.ca.clone()),
            ("/ping", verified(Credentials::Anonymous), 200, "pong".to_owned()),
            ("/v1-k3s/readyz", login(), self.token_status, String::new()),
            ("/v1-k3s/encrypt/status", login(), 403, String::new()),
            ("/v1-k3s/config", login(), config_status, config.to_string()),
        ];
        answers.into_iter().fold(host, |host, (path, trust, status, body)| {
            host.answer(&Self::request(path, trust), reply(status, body))
        })
    }

    /// The host, as a member of this cluster.
    pub fn joined(&self, host: Fixture) -> Fixture {
        let user =
            "users:\n- name: a\n  user:\n    client-certificate: /pki/client.pem\n    client-key: /pki/client.pem\n";
        self.serving(host)
            .file("/etc/kubernetes/kubelet.conf", &(self.kubeconfig() + user))
            .file("/pki/client.pem", &self.client)
            .file("/var/lib/kubelet/config.yaml", &crate::node::fixture::kubelet_config(self.kubelet))
    }

    /// The host, as a k3s member whose kubelet speaks to `server`. The cluster answers it at its own address.
    pub fn joined_by_k3s(&self, host: Fixture, server: &str) -> Fixture {
        let member = Credentials::Certificate { pem: self.client.clone(), key: Secret::new("") };
        let node = Self::request("/api/v1/nodes/worker1", Trust::Ca { pem: self.ca.clone(), credentials: member });
        let status = if self.node.is_null() { 404 } else { 200 };
        let user = "users:\n- user:\n    client-certificate: client-kubelet.crt\n    client-key: client-kubelet.crt\n";
        let kubeconfig = self.kubeconfig().replace(&self.advertised, server) + user;
        self.serving_k3s(host, json!({}))
            .answer(&node, reply(status, &self.node))
            .file("/var/lib/rancher/k3s/agent/kubelet.kubeconfig", &kubeconfig)
            .file("/var/lib/rancher/k3s/agent/client-kubelet.crt", &self.client)
    }

    /// The host, with the server's address answering in this way.
    pub fn failing(host: Fixture, answer: Result<Reply, Fault>) -> Fixture {
        host.answer(&Self::request(CLUSTER_INFO, Trust::Unverified), answer)
    }

    /// The host, with a verified request to `server` failing.
    pub fn failing_verified(&self, host: Fixture, server: &str, fault: Fault) -> Fixture {
        let trust = Trust::Ca { pem: self.ca.clone(), credentials: Credentials::Anonymous };
        host.answer(&Get::new(format!("{server}/version"), trust), Err(fault))
    }

    fn kubeconfig(&self) -> String {
        let (server, ca) = (&self.advertised, BASE64_STANDARD.encode(&self.ca));
        format!("clusters:\n- name: ''\n  cluster:\n    server: {server}\n    certificate-authority-data: {ca}\n")
    }
}
