//! The ports that this node needs.

use super::{Wanted, kubelet};
use crate::facts::Facts;
use crate::settings::Protocol::{self, Tcp, Udp};
use crate::settings::{Cni, Port, ProxyMode, Role};

pub struct Needed {
    pub port: Port,
    pub user: &'static str,
    /// It is bound on the loopback address alone.
    pub is_local: bool,
    /// Other nodes connect to it.
    pub is_public: bool,
    /// Pods or the cluster break if other nodes cannot connect.
    pub is_vital: bool,
    /// Pods connect to it too.
    pub is_for_pods: bool,
}

pub fn local(number: u16, user: &'static str) -> Needed {
    Needed {
        port: Port { number, protocol: Tcp },
        user,
        is_local: true,
        is_public: false,
        is_vital: false,
        is_for_pods: false,
    }
}

pub fn public(protocol: Protocol, number: u16, user: &'static str) -> Needed {
    Needed {
        port: Port { number, protocol },
        user,
        is_local: false,
        is_public: true,
        is_vital: true,
        is_for_pods: false,
    }
}

pub fn ports(facts: &Facts, wanted: &Wanted) -> Vec<Needed> {
    let of_kubelet =
        |flag, key, usual| kubelet::setting(facts, flag, key).and_then(|port| port.value.parse().ok()).unwrap_or(usual);
    let mut ports = vec![
        Needed { is_vital: false, is_for_pods: true, ..public(Tcp, of_kubelet("port", "port", 10250), "the kubelet") },
        local(of_kubelet("healthz-port", "healthzPort", 10248), "the kubelet"),
    ];
    if wanted.proxy_mode.value != ProxyMode::None {
        ports.extend([
            local(10249, "kube-proxy"),
            Needed { is_local: wanted.table().serves_health_on_loopback, ..local(10256, "kube-proxy") },
        ]);
    }
    let target = wanted.target.value;
    ports.extend(target.ports(facts));
    let has_module = |name: &str| facts.settings.modules.iter().any(|module| &**module == name);
    ports.extend(match (wanted.flannel.as_ref().map(|flannel| flannel.value.backend.as_str()), *wanted.cni) {
        (Some("vxlan"), _) => Some(public(Udp, 8472, "flannel")),
        (Some("wireguard-native"), _) => Some(public(Udp, 51820, "flannel")),
        (None, Some(Cni::Flannel)) => Some(public(Udp, if has_module("wireguard") { 51820 } else { 8472 }, "flannel")),
        (None, Some(Cni::Cilium)) => Some(public(Udp, 8472, "Cilium")),
        (None, Some(Cni::Calico)) if has_module("vxlan") => Some(public(Udp, 4789, "Calico")),
        // Its default is BGP, which it may also do without.
        (None, Some(Cni::Calico)) => Some(Needed { is_vital: false, ..public(Tcp, 179, "Calico") }),
        _ => None,
    });
    if !kubelet::runs_pods(facts) {
        ports.clear();
    }
    if facts.settings.role == Role::ControlPlane
        || target.runs_as_server(facts) && kubelet::is_member(facts) == Ok(true)
    {
        ports.push(Needed { is_for_pods: true, ..public(Tcp, target.api_server_port(facts), "the API server") });
        ports.extend(target.etcd_ports(facts));
        ports.extend([local(10257, "the controller manager"), local(10259, "the scheduler")]);
    }
    ports.extend(facts.settings.ports.iter().map(|port| public(port.protocol, port.number, "the `ports` setting")));
    ports
}

#[cfg(test)]
fn public_ports(facts: &Facts) -> Vec<u16> {
    let public = ports(facts, &Wanted::resolve(facts)).into_iter().filter(|needed| needed.is_public);
    public.map(|needed| needed.port.number).collect()
}

#[test]
fn a_k3s_server_needs_its_own_port_and_etcds() {
    let host = super::fixture::Fixture::ready_for_k3s();
    let open = |args: &str| host.with_facts(&format!("role = 'control-plane'\nk3s-arg = [{args}]"), public_ports);
    assert_eq!(open(""), [10250, 8472, 6443, 2379, 2380]);
    assert_eq!(open("'https-listen-port=443', 'datastore-endpoint=postgres://db'"), [10250, 8472, 443]);
}

#[test]
fn a_k3s_member_is_what_its_unit_starts() {
    use super::fixture::*;
    let open = |flags: &str| {
        let host = Cluster::new().joined_by_k3s(Fixture::ready_for_k3s(), Cluster::SERVER);
        let host = host.service("k3s-agent", &format!("ExecStart=/usr/local/bin/k3s server {flags}"));
        host.folder("/var/lib/rancher/k3s/server/db/etcd/member").with_facts("", public_ports)
    };
    assert!(open("").starts_with(&[10250]) && open("").ends_with(&[6443]));
    assert_eq!(open("--disable-agent --server https://a"), [6443, 2379, 2380]);
}
