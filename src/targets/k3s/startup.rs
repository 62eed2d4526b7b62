//! What k3s would exit or wait for ever over, though it can read its files.

use super::{config, service};
use crate::facts::Facts;
use crate::facts::services;
use crate::node::kubelet::{
    self,
    startup::{Objection, label_objection},
};
use crate::node::runtime;
use crate::settings::Role;
use crate::values::text::{self, lists};
use crate::values::{Evidence, Known};

// By pkg/cli/cmds of k3s 1.34.
const AGENT_FLAGS: &str = "airgap-extra-registry alsologtostderr bind-address c config container-runtime-endpoint d data-dir debug \
    default-runtime disable-apiserver-lb disable-default-registry-endpoint docker enable-pprof flannel-cni-conf \
    flannel-conf flannel-iface i image-credential-provider-bin-dir image-credential-provider-config \
    image-service-endpoint kube-proxy-arg kubelet-arg l lb-server-port log node-external-dns node-external-ip \
    node-internal-dns node-ip node-label node-name node-taint nonroot-devices pause-image prefer-bundled-bin \
    private-registry protect-kernel-defaults resolv-conf rootless s selinux server snapshotter t token token-file \
    v vmodule vpn-auth vpn-auth-file with-node-id";
const SERVER_FLAGS: &str = "advertise-address advertise-port agent-token agent-token-file apiserver-bind-address apiserver-port \
    cluster-cidr cluster-dns cluster-domain cluster-init cluster-reset cluster-reset-restore-path datastore-cafile \
    datastore-certfile datastore-endpoint datastore-keyfile default-local-storage-path disable disable-agent \
    disable-apiserver disable-cloud-controller disable-controller-manager disable-etcd disable-helm-controller \
    disable-kube-proxy disable-network-policy disable-scheduler egress-selector-mode embedded-registry etcd-arg \
    etcd-disable-snapshots etcd-expose-metrics etcd-s3 etcd-s3-access-key etcd-s3-bucket \
    etcd-s3-bucket-lookup-type etcd-s3-config-secret etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-folder \
    etcd-s3-insecure etcd-s3-proxy etcd-s3-region etcd-s3-retention etcd-s3-secret-key etcd-s3-session-token \
    etcd-s3-skip-ssl-verify etcd-s3-timeout etcd-snapshot-compress etcd-snapshot-dir etcd-snapshot-name \
    etcd-snapshot-reconcile-interval etcd-snapshot-retention etcd-snapshot-schedule-cron flannel-backend \
    flannel-external-ip flannel-ipv6-masq helm-controller-arg helm-job-image https-listen-port kine-tls \
    kube-apiserver-arg kube-cloud-controller-arg kube-cloud-controller-manager-arg kube-controller-arg \
    kube-controller-manager-arg kube-scheduler-arg o secrets-encryption secrets-encryption-provider service-cidr \
    service-node-port-range servicelb-namespace supervisor-metrics supervisor-port system-default-registry tls-san \
    tls-san-security write-kubeconfig write-kubeconfig-group write-kubeconfig-mode";
/// A key that names a file, and whether a tree may lack that for being secret.
const FILES: [(&str, bool); 5] = [
    ("token-file", true),
    ("agent-token-file", true),
    ("vpn-auth-file", true),
    ("flannel-conf", false),
    ("flannel-cni-conf", false),
];

pub fn objections(facts: &Facts) -> Known<Vec<Objection>> {
    facts.host.recorded_or("what k3s would exit over", || {
        let mut all = flags(facts);
        all.extend(two_services(facts)?);
        let mut judge = |key: &str, rule: &dyn Fn(&str) -> Option<String>| {
            let Some(set) = config::setting(facts, key)? else { return Known::Ok(()) };
            let evidence = Evidence { text: format!("sets {key}"), ..set.evidence };
            let why = set.values.iter().find_map(|value| rule(value));
            all.extend(why.map(|why| Objection::new(format!("{key} {why}"), evidence, format!("correct {key}"))));
            Ok(())
        };
        judge("node-label", &|labels| labels.split(',').find_map(label_objection))?;
        judge("node-taint", &|taint| {
            let is_valid = taint
                .rsplit_once(':')
                .is_some_and(|(_, effect)| lists("NoSchedule PreferNoSchedule NoExecute", effect));
            (!is_valid && !taint.is_empty() && !taint.contains('$'))
                .then(|| "does not end in :NoSchedule, :PreferNoSchedule or :NoExecute".to_owned())
        })?;
        for key in ["node-ip", "node-external-ip"] {
            let is_valid = |one: &str| one.is_empty() || one.contains('$') || one.parse::<std::net::IpAddr>().is_ok();
            judge(key, &|list| (!list.split(',').all(is_valid)).then(|| "is not an IP address".to_owned()))?;
        }
        judge("server", &|url| {
            (!url.is_empty() && !url.contains('$') && !url.starts_with("https://"))
                .then(|| "does not start with https://".to_owned())
        })?;
        // Before the join, a file may be on its way.
        for (key, _) in FILES
            .iter()
            .filter(|(_, is_secret)| kubelet::is_member(facts) == Ok(true) && (!is_secret || facts.is_running_system()))
        {
            judge(key, &|file| {
                (file.starts_with('/') && !facts.exists(file)).then(|| format!("names {file}, which does not exist"))
            })?;
        }
        all.extend(if runtime::is_embedded(facts) { registry_files(facts)? } else { Vec::new() });
        Ok(all)
    })
}

/// k3s skips a key of its files that it does not know, and exits over such a flag. A later release may have more.
fn flags(facts: &Facts) -> Vec<Objection> {
    let is_an_agent = service::role(facts) == Some(Role::Worker);
    let judge = |word: &crate::facts::unit::Word| {
        let name =
            word.text.strip_prefix('-')?.trim_start_matches('-').split('=').next().filter(|name| !name.is_empty())?;
        let known = AGENT_FLAGS.split_whitespace().chain(SERVER_FLAGS.split_whitespace());
        let near =
            text::nearest(name, known).filter(|near| name.len() > 4 && strsim::damerau_levenshtein(name, near) <= 2);
        let (why, advice) = match near {
            _ if lists(AGENT_FLAGS, name) => return None,
            _ if lists(SERVER_FLAGS, name) => {
                (is_an_agent.then_some("is a server's flag, and this is an agent")?, "remove it".to_owned())
            }
            _ if lists("no-deploy no-flannel", name) && super::has_feature(facts, &[(25, 0)]) => {
                ("has been removed", "use --disable, or --flannel-backend=none".to_owned())
            }
            near => ("is not a k3s flag", format!("write --{}", near?)),
        };
        Some(Objection::new(
            format!("--{name} {why}"),
            Evidence { text: format!("--{name}"), ..word.evidence.clone() },
            advice,
        ))
    };
    service::start(facts).words.iter().filter_map(judge).collect()
}

/// containerd opens them for each pull from that registry.
fn registry_files(facts: &Facts) -> Known<Vec<Objection>> {
    let (registries, file) = (config::registries(facts)?, super::runtime::registries::file(facts));
    let settings = registries["configs"].as_object().into_iter().flatten().map(|(_, own)| &own["tls"]);
    let named = settings.flat_map(|tls| ["ca_file", "cert_file", "key_file"].map(|key| tls[key].as_str())).flatten();
    let missing = named.filter(|path| {
        path.starts_with('/') && (facts.is_running_system() || !path.contains("key")) && !facts.exists(path)
    });
    let object = |path| {
        Objection::new(
            format!("registries.yaml names {path}, which does not exist"),
            Evidence::new(&file, format!("names {path}")),
            "put that file in place, or correct the path",
        )
    };
    Ok(missing.map(object).collect())
}

fn two_services(facts: &Facts) -> Known<Option<Objection>> {
    let links = [services::starts_at_boot(facts, "k3s")?, services::starts_at_boot(facts, "k3s-agent")?];
    let why = "k3s.service and k3s-agent.service are both enabled, and compete for the same ports";
    Ok(links[0]
        .clone()
        .filter(|_| links[1].is_some())
        .map(|link| Objection::new(why, link, "disable the one that this node is not meant to run")))
}
