use proptest::prelude::*;
use proptest::sample::select;

use super::hazards;
use crate::host::cri::ForeignSandboxes;
use crate::node::containerd::DEFAULT_SOCKET;
use crate::node::fixture::*;
use crate::targets::kubeadm::control_plane::ADMIN_KUBECONFIG;
use crate::targets::kubeadm::etcd::MANIFEST;
use crate::targets::reset::Reset;

const SCRIPT: &str = "/usr/local/bin/k3s-agent-uninstall.sh";
const K3S_CONFIG: &str = "/etc/rancher/k3s/config.yaml";

fn with_files(host: Fixture, folder: &str, names: &str) -> Fixture {
    names.split(' ').fold(host, |host, name| host.file(&format!("{folder}/{name}"), ""))
}

fn with_sandboxes(host: Fixture, foreign: &[&str]) -> Fixture {
    host.answer(&ForeignSandboxes { runtime: DEFAULT_SOCKET.into() }, foreign.iter().map(ToString::to_string).collect())
}

fn with_a_kubelet(host: Fixture) -> Fixture {
    let own = "pods/a/volumes/kubernetes.io~csi/pvc-1/vol_data.json pki/kubelet.crt cpu_manager_state \
        device-plugins/kubelet_internal_checkpoint plugins/x/csi.sock";
    with_files(host, "/var/lib/kubelet", own).folder("/var/lib/kubelet/lost+found").running_a_pod()
}

fn worker_of(cluster: &Cluster, host: Fixture) -> Fixture {
    let host =
        with_files(cluster.joined(with_a_kubelet(host)), "/etc/kubernetes", "pki/ca.crt manifests/.kubelet-keep");
    with_sandboxes(host, &[]).prints("/usr/bin/kubeadm version -o short", "v1.34.3")
}

fn worker() -> Fixture {
    worker_of(&Cluster::new(), Fixture::ready())
}

/// Its etcd runs on `folder`.
fn control_plane(configuration: &'static str, folder: &str) -> Fixture {
    let host = worker_of(&Cluster { configuration, ..Cluster::new() }, Fixture::ready());
    with_files(host, "/etc/kubernetes", "manifests/kube-apiserver.yaml pki/ca.key pki/sa.pub pki/etcd/peer.key")
        .file(MANIFEST, &format!("spec:\n  volumes:\n  - name: etcd-data\n    hostPath: {{path: {folder}}}\n"))
        .file(&format!("{folder}/member/snap/db"), "")
}

fn agent_on(host: Fixture) -> Fixture {
    let host = with_files(with_a_kubelet(host), "/var/lib/rancher/k3s", "agent/kubelet.kubeconfig data/a/bin/runc");
    with_files(host, "/var/lib/cni", "networks/cbr0/10.42.0.2 networks/podman/lock")
        .file(K3S_CONFIG, "node-name: a\n")
        .program(SCRIPT)
        .append(SCRIPT, "rm -f /usr/local/bin/k3s /usr/local/bin/ctr \"$0\"\ndo_unmount_and_remove /run/k3s\n")
        .program("/usr/local/bin/ctr")
        .folder("/run/k3s/containerd")
        .mounted("/run/k3s/containerd/io.containerd.grpc.v1.cri/sandboxes/a/shm", "tmpfs", "rw")
        .service_is("kubelet", "inactive")
}

fn agent() -> Fixture {
    agent_on(Fixture::ready_for_k3s())
}

fn refusals(host: &Fixture, may_be_control_plane: bool) -> String {
    host.with_facts("", |facts| hazards::assess(facts, may_be_control_plane).1.join("; "))
}

/// One that nothing stands against.
fn reset(host: &Fixture) -> Reset {
    let (reset, refusals) = host.with_facts("", |facts| hazards::assess(facts, true));
    assert_eq!(refusals, [""; 0]);
    reset.unwrap()
}

#[test]
fn a_workers_reset_is_kept_from_etcds_folder_and_lists_the_rest() {
    let host = worker_of(&Cluster::new(), Fixture::ready().link("/var/lib/kubelet", "/data/k"));
    let reset = reset(&host.file("/var/lib/etcd/member/snap/db", ""));
    assert_eq!(reset.command[4..], ["--cert-dir=/etc/kubernetes/pki", "--skip-phases=remove-etcd-member"]);
    assert!(reset.kept[0].starts_with("/var/lib/etcd, "));
    assert_eq!(
        reset.losses()[..4],
        [
            "all that is in /data/k (the target of the symlink /var/lib/kubelet)",
            "all that is in /etc/kubernetes/manifests",
            "all that is in /etc/kubernetes/pki",
            "the file /etc/kubernetes/kubelet.conf"
        ]
    );
}

#[test]
fn a_control_plane_loses_only_the_data_of_its_own_etcd() {
    let usual = || control_plane("", "/var/lib/etcd");
    assert!(refusals(&usual(), false).ends_with("pass --control-plane to confirm"));
    assert!(reset(&usual()).losses().contains(&"all that is in /var/lib/etcd".to_owned()));
    assert!(refusals(&usual().file("/var/lib/etcd/backup.db", ""), true).contains("/var/lib/etcd/backup.db"));

    // kubeadm is kept from the cluster's config, which a restore from a backup leaves behind.
    let moved = || control_plane("etcd: {local: {dataDir: /etcd}}", "/restored").file("/etcd/member/snap/db", "");
    let alone = reset(&moved());
    assert_eq!((alone.command[5].as_str(), &*alone.erasures[9].path), ("--kubeconfig=/dev/null", "/restored"));
    assert_eq!(reset(&control_plane("etcd: {external: {}}", "/own")).erasures[9].path, "/own");
}

#[test]
fn k3s_loses_what_its_script_names_and_no_link_is_followed_that_rm_does_not() {
    let host = agent_on(Fixture::ready_for_k3s().link("/var/lib/rancher/k3s", "/data")).file("/data/theirs", "");
    let reset = reset(&host);
    let losses = reset.losses().join("; ");
    assert!(losses.contains(&format!("the files /usr/local/bin/k3s and {SCRIPT}; the link /var/lib/rancher/k3s;")));
    assert!(!losses.contains("/data") && reset.kept[0].starts_with("/data, "), "{losses}");
    // Now the script goes through the folder's entries.
    assert!(refusals(&host.mounted("/var/lib/rancher/k3s2", "ext4", "rw"), false).contains("/data/theirs"));
}

#[test]
fn an_image_that_containerd_has_mounted_for_a_moment_stops_nothing() {
    let point = "/var/lib/rancher/k3s/agent/containerd/tmpmounts/containerd-mount819057993";
    assert_eq!(refusals(&agent().mounted(point, "overlay", "ro"), false), "");
}

#[test]
fn local_path_volumes_are_found_however_their_place_was_set() {
    let unit = "/usr/lib/systemd/system/k3s-agent.service";
    let volume = |host: Fixture, folder: &str| host.folder(&format!("{folder}/pvc-1_default_db"));
    let elsewhere = |host: Fixture| volume(host.file("/data/agent/kubelet.kubeconfig", ""), "/data/storage");
    for host in [
        volume(agent(), "/var/lib/rancher/k3s/storage"),
        volume(agent(), "/opt/local-path-provisioner"),
        elsewhere(agent().file(K3S_CONFIG, "data-dir: /data\n")),
        elsewhere(agent().replace(unit, "k3s agent", "k3s agent --data-dir /data")),
        elsewhere(agent().append(unit, "[Service]\nEnvironmentFile=/env\n").file("/env", "K3S_DATA_DIR=/data\n")),
        volume(agent().file(&format!("{K3S_CONFIG}.d/a.yaml"), "default-local-storage-path: /pv\n"), "/pv"),
        // Only the server knows of these.
        volume(agent(), "/var/lib/rancher/k3s/agent/pv"),
        volume(agent(), "/etc/rancher/k3s/a/b"),
        volume(agent().append(SCRIPT, "K3S_DATA_DIR=/edited\nrm -rf ${K3S_DATA_DIR}\n"), "/edited/storage"),
    ] {
        assert!(refusals(&host, false).contains("local-path volumes (pvc-1_default_db)"), "{}", refusals(&host, false));
    }
}

#[test]
fn what_is_anothers_or_cannot_be_read_stops_it() {
    let admin = |host: Fixture, from: &Fixture| host.file(ADMIN_KUBECONFIG, &from.text("/etc/kubernetes/kubelet.conf"));
    let running = |host: Fixture, name| host.service(name, "ExecStart=/bin/true").service_is(name, "active");
    for (host, words) in [
        (Fixture::ready().running_a_pod(), "another Kubernetes"),
        (worker().file("/etc/kubernetes/manifests/kube-vip.yaml", ""), "kube-vip.yaml"),
        (worker().file("/etc/kubernetes/pki/etcd/server.key", ""), "/etc/kubernetes/pki/etcd"),
        (worker().file(&crate::values::bytes::to_text(b"/var/lib/kubelet/caf\xe9"), ""), "kubelet/caf"),
        (admin(worker(), &worker()), ADMIN_KUBECONFIG),
        (with_sandboxes(worker(), &["0123456789abcdef"]), "(0123456789abc)"),
        (running(worker(), "k3s"), "k3s runs here too"),
        (running(agent(), "rke2-agent"), "rke2-agent runs here too"),
        (agent().file("/var/lib/cni/networks/podman/10.88.0.2", ""), "networks/podman"),
        (
            agent().file("/etc/systemd/system/k3s.service", "").service_is("k3s", "inactive"),
            "while /etc/systemd/system/k3s.service exists",
        ),
        (agent().file("/var/lib/rancher/k3s/agent/pod-manifests/kube-vip.yaml", ""), "(kube-vip.yaml)"),
        (agent().file("/var/lib/kubelet/kubeadm-flags.env", ""), "kubeadm-flags.env"),
        (agent().mounted("/etc/rancher/k3s", "nfs", "rw"), "mounted on /etc/rancher/k3s"),
        (agent().mounted("/run/k3s-data", "ext4", "rw"), "mounted on /run/k3s-data"),
        (agent().mounted("/run/k3s/containerd/io.containerd.a/b/rootfs/data", "nfs", "rw"), "rootfs/data"),
        (agent().mounted("/var/lib/rancher/k3s/agent/containerd", "xfs", "rw"), "agent/containerd"),
        (agent_on(Fixture::ready_for_k3s().link("/var/lib/cni", "/srv")).file("/srv/notes", ""), "/srv/notes"),
        (agent().append(SCRIPT, "rm -f /srv/notes\n").file("/srv/notes", ""), "/srv/notes"),
        (agent().append(SCRIPT, "rm -rf $(cat /x)\n"), "uninstall.sh:3"),
        (agent().file(K3S_CONFIG, "data-dir: [/x\n"), K3S_CONFIG),
        (worker().file(MANIFEST, ""), "no hostPath volume"),
        (worker().remove("/etc/kubernetes/pki").link("/etc/kubernetes/pki", "pki"), "cannot tell what"),
        (worker().remove(MOUNTS), "mountinfo"),
    ] {
        assert!(refusals(&host, false).contains(words), "{words}: {}", refusals(&host, false));
    }
}

#[test]
fn the_hosts_own_tailscale_routes_are_advertised_again() {
    let repairs = |routes: &str| {
        let host = (agent().program("/usr/bin/tailscale"))
            .file("/run/flannel/subnet.env", "FLANNEL_NETWORK=10.42.0.0/16\nFLANNEL_SUBNET=10.42.3.1/24\n")
            .prints("tailscale debug prefs", &format!(r#"{{"WantRunning": true, "AdvertiseRoutes": {routes}}}"#));
        reset(&host).repairs.concat().join(" ")
    };
    assert_eq!(
        repairs(r#"["0.0.0.0/0", "10.42.3.0/24", "192.168.1.0/24", "fd00::/64"]"#),
        "tailscale set --advertise-routes=192.168.1.0/24,fd00::/64"
    );
    assert_eq!(repairs("null"), "");
}

#[test]
fn what_appears_after_the_plan_is_not_erased() {
    let host = agent();
    let shown = reset(&host);
    let later = reset(&host.folder("/run/flannel"));
    assert_eq!(later.beyond(Some(&shown)).iter().map(|one| &one.path).collect::<Vec<_>>(), ["/run/flannel"]);
    assert!(shown.beyond(Some(&later)).is_empty());
}

#[test]
fn volumes_are_found_through_a_link_and_the_folders_own_disk_is_none() {
    let host = Fixture::ready().link("/var/lib/kubelet", "/data/k");
    let host = ["/data/k", "/data/k/pods/a", "/data/k/pods/a/b", "/data/k/theirs", "/data/k2"]
        .into_iter()
        .fold(host, |host, point| host.mounted(point, "ext4", "rw"));
    assert_eq!(host.with_facts("", hazards::volumes).unwrap(), ["/data/k/pods/a/b", "/data/k/pods/a"]);
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 80, ..crate::values::seeded() })]

    #[test]
    fn only_data_within_the_resets_reach_stops_it(
        (is_k3s, folder) in select(&[
            (false, "/var/lib/kubelet"),
            (false, "/etc/kubernetes/manifests"),
            (false, "/etc/kubernetes/pki"),
            (true, "/var/lib/kubelet"),
            (true, "/var/lib/rancher/k3s"),
        ][..]),
        (is_linked, parent_is_linked, is_a_disk, is_mounted, is_beside) in any::<(bool, bool, bool, bool, bool)>(),
        name in "[.xé][a-z*\\[]{0,4}x",
        below in "(/[a-z]{1,3}){0,3}",
    ) {
        let mut host = if is_k3s { Fixture::ready_for_k3s() } else { Fixture::ready() };
        if parent_is_linked {
            let parent = crate::values::path::parent(folder);
            host = host.folder(parent).remove(parent).link(parent, "/moved");
        }
        if is_linked {
            host = host.link(folder, "/data/real");
        }
        let real = host.host().canonical(folder).unwrap();
        host = if is_k3s { agent_on(host) } else { worker_of(&Cluster::new(), host) };
        if is_a_disk {
            host = host.mounted(&real, "ext4", "rw");
        }
        prop_assert_eq!(refusals(&host, false), "");

        let stranger = format!("{real}{}{name}", if is_beside { "-" } else { "/" });
        host = host.file(&format!("{stranger}{below}/file"), "precious");
        if is_mounted {
            host = host.mounted(&stranger, "ext4", "rw");
        }
        // kubeadm empties what a link leads to, and `rm -rf` takes only the link.
        let is_reached = !(is_beside || is_k3s && is_linked);
        prop_assert!(!host.with_facts("", hazards::volumes).unwrap().contains(&stranger));
        let said = refusals(&host, false);
        prop_assert!(if is_reached { said.contains(&stranger) } else { said.is_empty() }, "{said}");
    }
}
