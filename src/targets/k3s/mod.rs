//! k3s: one program and one service, with the kubelet, containerd and flannel inside.

mod checks;
mod config;
mod discovery;
mod etcd;
mod init;
mod install;
mod join;
mod kubelet;
mod releases;
mod reset;
mod runtime;
mod server;
mod service;
mod settings;
mod startup;
mod uninstall;
mod upgrade;

use super::{Advice, Eviction, Table, Target};
use crate::facts::{Facts, programs};
use crate::values::Version;

pub const DATA_DIR: &str = "/var/lib/rancher/k3s";

pub struct K3s;

impl Target for K3s {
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

const TABLE: Table = Table {
    name: "k3s",
    version_mark: Some("k3s"),
    example_version: "1.33.4+k3s1",
    token_prefix: Some("K10"),
    token_reads_nodes: false,
    installer_variable: Some("K3S_URL"),
    services: &["k3s", "k3s-agent"],
    has_preflight: false,
    embeds_kubelet: true,
    rewrites_node_files: true,
    shares_kubelet_config: false,
    // pkg/daemons/agent/agent.go
    eviction: Eviction { memory: "0%", nodefs: "5%", imagefs: "5%", inodes: "0%" },
    allows_swap: true,
    pod_range: Some("10.42.0.0/16"),
    service_range: "10.43.0.0/16",
    bundles_containerd: true,
    bundles_cni: true,
    bundles_iptables: true,
    sound_iptables_patch: 5,
    // pkg/agent/syssetup/setup.go
    loads_modules: &["overlay", "nf_conntrack", "br_netfilter"],
    sets_sysctls: true,
    exempts_ranges_from_proxy: true,
    falls_back_to_public_dns: true,
    refuses_nm_cloud_setup: true,
    serves_health_on_loopback: true,
    selinux_module: Some("k3s"),
    checks: &[
        ("containerd.sockets", checks::template::CHECK),
        ("net.proxy", checks::nat::CHECK),
        ("kubelet.installed", checks::config::CHECK),
    ],
    advice: Advice {
        advertised_address_is_unreachable: "make that address reachable, or give the server a node-external-ip or \
            advertise-address that this host can reach",
        anonymous_discovery_is_refused: None,
        ca_is_wrong: "copy the token again from /var/lib/rancher/k3s/server/token on a server",
        ca_is_not_pinned: "use the long form of the token, which starts with K10",
        token_is_malformed: "copy the whole token again: K10, a hash, `::` and the credentials",
        token_rejection: "the server rejects the token",
        token_is_rejected: "copy the token from /var/lib/rancher/k3s/server/token on a server, or run `k3s token \
            create` there",
        certificate_expires: "restart k3s",
        certificate_has_expired: "restart k3s",
    },
};

/// Whether k3s has a feature that came with these minor and patch releases, oldest first. In doubt, it has.
pub fn has_feature(facts: &Facts, since: &[(u32, u32)]) -> bool {
    release(facts).is_none_or(|release| releases::has(&release, since))
}

/// The one that is installed, or else the one that is asked for.
pub(super) fn release(facts: &Facts) -> Option<Version> {
    let installed = programs::find(facts, "k3s").and_then(|program| programs::version_of(facts, &program).ok());
    installed.or(facts.settings.kubernetes_version.clone().map(|version| version.value))
}

pub fn data_dir(facts: &Facts) -> String {
    config::value(facts, "data-dir").unwrap_or(DATA_DIR.to_owned())
}
