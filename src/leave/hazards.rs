//! What a reset would destroy that is not Kubernetes' to destroy.

use crate::facts::{Facts, kubelet};
use crate::values::text::and_list;
use crate::values::{Known, path};

const LOCAL_PATH: &str = "/opt/local-path-provisioner";

/// Why the node is not to be reset as it stands.
pub fn refusals(facts: &Facts, may_be_control_plane: bool) -> Known<Vec<String>> {
    let mut reasons = Vec::new();
    let signs = [
        "/etc/kubernetes/manifests/kube-apiserver.yaml",
        "/etc/kubernetes/manifests/etcd.yaml",
        &format!("{}/server/tls", facts.k3s_data_dir()),
    ];
    if let Some(sign) = signs.iter().find(|sign| !may_be_control_plane && facts.exists(sign)) {
        reasons.push(format!("it is a control-plane node ({sign}), and its share of etcd would go too: pass --control-plane if that is meant"));
    }
    let of_k3s = facts.k3s_value("default-local-storage-path").unwrap_or(format!("{}/storage", facts.k3s_data_dir()));
    for folder in [of_k3s.as_str(), LOCAL_PATH] {
        let mut names = facts.names_in(folder)?;
        names.retain(|name| name != "lost+found");
        if !names.is_empty() {
            reasons.push(format!(
                "{folder} holds the data of local-path volumes ({}): delete their claims, or move it away",
                and_list(names)
            ));
        }
    }
    if !facts.is_member()? && facts.pods_run() {
        reasons.push("pods run here, but not for a kubeadm or k3s node that has joined: their rules and volumes may be another Kubernetes'".to_owned());
    }
    Ok(reasons)
}

/// What is mounted within the kubelet's folder, the last first. The folder may be a disk of its own, which stays.
pub fn volumes(facts: &Facts) -> Known<Vec<String>> {
    let within = |folder: &str| facts.canonical(folder).map(|real| format!("{}/", path::join("/", &real)));
    // Whatever the kubelet is told, the resets empty the usual folder.
    let folders = [within(&facts.kubelet_folder())?, within(kubelet::FOLDER)?];
    let points = facts.mounts()?.iter().rev().map(|mount| mount.point.clone()).collect::<Vec<_>>();
    Ok(points.into_iter().filter(|point| folders.iter().any(|folder| point.starts_with(folder))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::fixture::*;

    #[test]
    fn a_control_plane_local_data_and_foreign_pods_stop_it() {
        let reasons =
            |host: Fixture, is_told| host.with_facts("", |facts| refusals(facts, is_told)).unwrap().join("; ");
        let control_plane = || Fixture::ready().file("/etc/kubernetes/manifests/etcd.yaml", "");
        assert!(reasons(control_plane(), false).contains("--control-plane"));
        assert_eq!(reasons(control_plane().folder("/opt/local-path-provisioner/lost+found"), true), "");
        assert!(reasons(Fixture::ready().folder("/var/lib/rancher/k3s/storage/pvc-1"), true).contains("(pvc-1)"));
        assert!(reasons(Fixture::ready().running_a_pod(), true).contains("another Kubernetes"));
        assert_eq!(reasons(Cluster::new().joined(Fixture::ready().running_a_pod()), false), "");
    }

    #[test]
    fn volumes_are_found_through_a_link_and_the_folders_own_disk_is_none() {
        let host = Fixture::ready().link("/var/lib/kubelet", "/data/k");
        let host = ["/data/k", "/data/k/pods/a", "/data/k/pods/a/b", "/data/k2"]
            .into_iter()
            .fold(host, |host, point| host.mounted(point, "ext4", "rw"));
        assert_eq!(host.with_facts("", volumes).unwrap(), ["/data/k/pods/a/b", "/data/k/pods/a"]);
    }
}
