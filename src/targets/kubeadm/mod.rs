//! kubeadm: the kubelet and containerd are the host's own services, and the cluster hands out the kubelet's config.

mod config;
pub mod control_plane;
pub mod discovery;
pub mod etcd;
mod init;
mod install;
mod join;
mod kubelet;
mod leftovers;
mod repair;
mod reset;
mod run;
mod upgrade;

use super::{Advice, Config, Eviction, Table, Target};
use crate::node::cluster::config::ClusterConfig;
use crate::settings::Settings;
use crate::values::Known;

pub struct Kubeadm;

impl Target for Kubeadm {
    fn table(&self) -> &'static Table {
        &TABLE
    }

    fn first_node(&self) -> Option<&dyn super::Init> {
        Some(self)
    }

    fn upgrade(&self) -> Option<&dyn super::Upgrade> {
        Some(self)
    }
}

pub const TABLE: Table = Table {
    name: "kubeadm",
    version_mark: None,
    example_version: "1.34.3",
    token_prefix: None,
    token_reads_nodes: true,
    installer_variable: None,
    services: &["kubelet"],
    has_preflight: true,
    embeds_kubelet: false,
    rewrites_node_files: false,
    shares_kubelet_config: true,
    // pkg/kubelet/eviction/defaults_linux.go
    eviction: Eviction { memory: "100Mi", nodefs: "10%", imagefs: "15%", inodes: "5%" },
    allows_swap: false,
    // cmd/kubeadm/app/apis/kubeadm/v1beta4/defaults.go
    pod_range: None,
    service_range: "10.96.0.0/12",
    bundles_containerd: false,
    bundles_cni: false,
    bundles_iptables: false,
    sound_iptables_patch: 4,
    loads_modules: &[],
    sets_sysctls: false,
    exempts_ranges_from_proxy: false,
    falls_back_to_public_dns: false,
    refuses_nm_cloud_setup: false,
    serves_health_on_loopback: false,
    selinux_module: None,
    checks: &[("kubelet.pid-limit", leftovers::CHECK)],
    advice: Advice {
        advertised_address_is_unreachable: "make that address reachable, or correct it in the cluster-info ConfigMap in kube-public",
        anonymous_discovery_is_refused: Some(
            "let anonymous users read cluster-info: run `kubeadm init phase bootstrap-token` on a control-plane node",
        ),
        ca_is_wrong: "get a fresh join command: `kubeadm token create --print-join-command` on a control-plane node",
        ca_is_not_pinned: "pass --ca-cert-hash",
        token_is_malformed: "copy the token again: it must be 6 lowercase letters or digits, a dot, and 16 more",
        token_rejection: "the token has expired, or may not be used for authentication",
        token_is_rejected: "create a new token: run `kubeadm token create` on a control-plane node",
        certificate_expires: "look for a pending request with `kubectl get csr`",
        certificate_has_expired: "make a token on a control-plane node with `kubeadm token create`, and pass it to `nodeready fix --token-file`",
    },
};

/// All that it sets for a node goes to the kubelet.
impl Config for Kubeadm {
    fn validate_files(&self, settings: &Settings) -> Known<()> {
        settings.kubeadm_config.iter().try_for_each(|file| ClusterConfig::from_kubeadm_config(file).map(drop))
    }
}
