//! `kubeadm reset`, after cmd/kubeadm/app/cmd/reset.go and phases/reset/{removeetcdmember,cleanupnode}.go.

use super::Kubeadm;
use super::etcd::{self, MANIFEST};
use crate::facts::{Facts, programs};
use crate::node::{cluster, containerd, kubelet};
use crate::targets::Etcd;
use crate::targets::erasure::{ALL, Erasure, ITSELF, Reach};
use crate::targets::reset::{KUBELETS, Reset};
use crate::targets::{Leave, kubeadm};
use crate::values::text::and_list;
use crate::values::{Error, Known};

const PKI: &str = "/etc/kubernetes/pki";
const USUAL_ETCD: &str = "/var/lib/etcd";

const IN_THE_KUBELETS_FOLDER: &[&str] = &["config.yaml*", "instance-config.yaml*", "kubeadm-flags.env*"];
const CONTROL_PLANE_PODS: &[&str] =
    &["kube-apiserver.yaml", "kube-controller-manager.yaml", "kube-scheduler.yaml", "etcd.yaml"];
const CONTROL_PLANE_KEYS: &[&str] = &["ca.*", "apiserver*", "front-proxy-*", "sa.key", "sa.pub", "etcd/ca.crt"];
const ETCD_KEYS: &[&str] = &["etcd/ca.*", "etcd/server.*", "etcd/peer.*", "etcd/healthcheck-client.*"];

impl Leave for Kubeadm {
    fn reset(&self, facts: &Facts, is_control_plane: bool) -> Known<Option<Reset>> {
        if !kubelet::is_member(facts)?
            && !facts.has(kubelet::CONFIG)?
            && kubeadm::kubelet::join_leftovers(facts)?.is_empty()
        {
            return Ok(None);
        }
        let kubeadm = programs::find(facts, "kubeadm").ok_or_else(|| {
            Error::absent(
                "kubeadm is not installed, so the node has joined in another way: reset it with the tool that joined \
                 it",
            )
        })?;
        let socket = containerd::cri_socket(facts);
        let mut reset = Reset {
            // Unless it is told the folder, it may empty the one that the cluster's config names.
            command: vec![
                kubeadm.clone(),
                "reset".to_owned(),
                "--force".to_owned(),
                format!("--cri-socket=unix://{socket}"),
                format!("--cert-dir={PKI}"),
            ],
            further_losses: vec![format!("every pod in the runtime at {socket}, with its emptyDir data")],
            ..Reset::default()
        };
        let etcd = etcd::folder(facts)?;
        let only_if = |is_so: bool, own: &'static [&'static str]| if is_so { own } else { &[] };
        let mut emptied = vec![
            (kubelet::FOLDER, [KUBELETS, IN_THE_KUBELETS_FOLDER].concat()),
            ("/etc/kubernetes/manifests", [&[".kubelet-keep"], only_if(is_control_plane, CONTROL_PLANE_PODS)].concat()),
            (
                PKI,
                [&["ca.crt"], only_if(is_control_plane, CONTROL_PLANE_KEYS), only_if(etcd.is_some(), ETCD_KEYS)]
                    .concat(),
            ),
        ];
        if !programs::version_of(facts, &kubeadm)?.at_least(1, 25, 0) {
            emptied
                .extend(["/var/lib/dockershim", "/var/run/kubernetes", "/var/lib/cni"].map(|old| (old, ALL.to_vec())));
        }
        for (folder, own) in emptied {
            reset.erasures.push(Erasure::new(facts, folder, Reach::Contents, &own)?);
        }
        for name in ["kubelet", "bootstrap-kubelet", "admin", "super-admin", "controller-manager", "scheduler"] {
            let file = format!("/etc/kubernetes/{name}.conf");
            // A worker has the last four only if somebody has put them there.
            let is_own = is_control_plane || name.ends_with("kubelet") || cluster::is_for_own_cluster(facts, &file)?;
            reset.erasures.push(Erasure::new(facts, &file, Reach::Whole, only_if(is_own, ITSELF))?);
        }
        match etcd {
            // The member is gone by then. With the cluster's config, that phase might empty another folder than this.
            Some(folder) => {
                reset.command.push("--kubeconfig=/dev/null".to_owned());
                reset.erasures.push(Erasure::new(facts, &folder, Reach::Contents, &["member"])?);
            }
            // Without a manifest, that phase empties the usual folder, whoever's it is.
            None => {
                reset.command.push("--skip-phases=remove-etcd-member".to_owned());
                let why = "since this node does not run the cluster's etcd";
                reset.kept.extend(facts.has(USUAL_ETCD)?.then(|| format!("{USUAL_ETCD}, {why}")));
            }
        }
        if let strangers @ [_, ..] = &containerd::foreign_sandboxes(facts)?[..] {
            reset.refusals.push(format!(
                "kubeadm would remove pod sandboxes that the kubelet did not create ({}): remove them with `crictl \
                 rmp`",
                and_list(strangers.iter().map(|id| id.get(..13).unwrap_or(id)))
            ));
        }
        Ok(Some(reset))
    }

    fn etcd(&self) -> Option<&dyn Etcd> {
        Some(self)
    }

    fn control_plane_paths(&self, _: &Facts) -> Known<Vec<String>> {
        Ok([super::control_plane::API_SERVER, MANIFEST].map(str::to_owned).into())
    }
}
