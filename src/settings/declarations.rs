//! Every setting, declared once. Its flag, its key in the schema and its row in the manual are made from this.
//!
//! The first line of a comment is the flag's help. The manual has all lines. Both keep the order of this file.
//! The options in braces are the fields of `Setting`.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;

use super::choices::*;
use super::field::settings;
use super::reader::Given;
use super::registries::ForHost;
use super::setting::Group::*;
use super::setting::{Carry, Commas, NO_VALUE, Snapshot};
use super::token::Token;
use super::types::*;
use super::{Document, Port, Skip, Sourced, Sysctl, recorded};
use crate::values::{Image, Known, Secret, Version};
use std::num::NonZeroU16;

settings! {
    pub struct Settings {
        /// Profiles, by name or path: kubeadm, k3s, gpu, guardrails, flannel, wireguard, calico, cilium, ipvs, longhorn, iscsi, nfs, ceph, kubespray, kubespray-base.
        /// See [profiles](#profiles).
        pub(super) profile: Vec<Sourced<String>> =
            "profile" { flag: (Profile, "NAME[,NAME…]"), carry: Carry::Resolved },
        /// The Kubernetes installer that the host is prepared for.
        pub target: Option<Sourced<TargetName>> = "target" { otherwise: "the one installed, else `kubeadm`" },
        /// The Kubernetes version that the node will run.
        pub kubernetes_version: Option<Sourced<Version>> =
            "kubernetes-version" { flag: (Common, "VERSION"), otherwise: "the cluster's, else the installed one" },
        /// The node's role: worker or control-plane.
        pub role: Role = "role" { flag: (Common, "ROLE"), default: "worker" },
        /// Run only these checks, and those that they depend on. Accepts `area.*`. Can be repeated.
        /// See [checks](checks.md).
        pub only: Vec<Sourced<String>> = "only" { flag: (Common, "ID") },
        /// Skip these checks. Accepts `area.*`. Can be repeated.
        /// With `ID: reason`, the report shows the reason.
        pub skip: Vec<Sourced<Skip>> = "skip" { flag: (Common, "ID"), commas: Commas::KeptInReason },
        /// Check the [guardrails](#guardrails).
        pub guardrails: bool = "guardrails",
        /// Also start a test pod sandbox and send traffic over a temporary bridge, then remove both. Needs root.
        /// See [rehearsals](checks.md#rehearsals).
        pub rehearse: bool = "rehearse" { flag: (Check, NO_VALUE) },
        /// Report only what would block an upgrade to this Kubernetes version, or break after it.
        /// See [before an upgrade](maintaining.md#before-an-upgrade).
        pub upgrade_to: Option<Sourced<Version>> =
            "upgrade-to" { flag: (Check, "VERSION"), conflicts_with: "rehearse" },
        /// Prepare an image for cloning: write no machine id, name, address or reservation, and require no GPU.
        /// See [golden images](fixing.md#golden-images). It is implied in a root with no `proc/`.
        pub image_build: bool = "image-build" { flag: (ImageBuild, NO_VALUE) },

        /// Also apply fixes of this risk class (restart, reboot), or this check's fix at any risk. Can be repeated.
        /// See [fixing](fixing.md).
        pub allow: Vec<Sourced<String>> = "allow" { flag: (Changes, "CLASS|ID") },
        /// Also apply fixes that need a reboot, then reboot and continue this command.
        /// See [rebooting](rebooting.md).
        pub reboot: bool = "reboot" { flag: (Changes, NO_VALUE), carry: Carry::Never },
        /// Like --reboot, but create this file instead. Your own tooling then reboots and runs `nodeready resume`.
        /// See [rebooting](rebooting.md#--reboot-flag).
        pub reboot_flag: Option<AbsolutePath> = "reboot-flag" { flag: (Changes, "FILE"), carry: Carry::Never },
        /// Files and folders that no fix may write, as `PATH: reason`. Accepts `*`. Such fixes are shown as advice.
        pub leave_alone: Vec<Skip> = "leave-alone" { commas: Commas::KeptInReason },
        /// How long to wait for another run that is changing the host.
        pub lock_timeout: Duration =
            "lock-timeout" { flag: (Lock, "TIME"), default: "0", otherwise: "no waiting; 20m under cloud-init" },

        /// The address of the cluster's API server.
        /// `HOST` without a port means 6443, and `https://HOST` means 443. A node that has joined uses its own server.
        pub server: Option<Server> = "server" { flag: (Cluster, "HOST:PORT") },
        /// The CA certificate hash, as sha256:HEX (kubeadm's --discovery-token-ca-cert-hash). Can be repeated.
        pub pins: Vec<Pin> = "ca-cert-hash" { flag: (Cluster, "HASH") },
        /// Join without verifying the cluster's CA against a hash.
        pub skip_ca_verification: bool = "unsafe-skip-ca-verification",
        /// A file that holds the join token. NODEREADY_TOKEN works too.
        pub(super) token_file: Option<Sourced<String>> =
            "token-file" { flag: (Cluster, "FILE"), carry: Carry::Resolved },
        /// A program, with arguments, that prints the join token. It is run without a shell.
        /// If it fails or prints nothing, `join` exits 4.
        pub(super) token_command: Option<Sourced<String>> =
            "token-command" { flag: (Cluster, "COMMAND"), secret: true, carry: Carry::Resolved },
        /// The join token. Other users can see it in the process list.
        /// A [placeholder](joining.md#pasted-commands) is refused.
        /// Of the three ways to give the token, the one with the highest precedence wins.
        pub(super) token_text: Option<Sourced<Secret>> =
            "token" { flag: (Cluster, "TOKEN"), secret: true, carry: Carry::Resolved },
        /// A kubeconfig with the cluster's address and CA, instead of --server and --ca-cert-hash.
        pub discovery_file: Option<Document> = "discovery-file" { flag: (Cluster, "FILE"), carry: Carry::Resolved },
        /// A kubeadm config file, for a cluster that does not exist yet.
        pub kubeadm_config: Option<Document> = "kubeadm-config" { flag: (Cluster, "FILE"), carry: Carry::Resolved },
        /// The Node's name.
        pub node_name: Option<NodeName> =
            "node-name" { flag: (Cluster, "NAME"), heading: "Node", otherwise: "the host name" },
        /// The Node's IP address, or an IPv4 and an IPv6 address separated by a comma.
        /// Without it, kubeadm or k3s chooses.
        pub node_ip: Option<NodeIp> = "node-ip" { flag: (Cluster, "ADDRESS"), heading: "Node" },
        /// The address at which other nodes reach this one through NAT (k3s).
        pub node_external_ip: Option<NodeIp> = "node-external-ip" { flag: (Cluster, "ADDRESS") },
        /// The registry that the cluster's own images are pulled from.
        /// These are pause and kube-proxy. Without a cluster, it is `registry.k8s.io`.
        pub image_repository: Option<Sourced<Repository>> =
            "image-repository" { flag: (Cluster, "REGISTRY[/PATH]"), otherwise: "what the cluster says" },
        /// The full name of the pause image, with its registry and tag.
        pub sandbox_image: Option<Sourced<Image>> = "sandbox-image" { otherwise: "kubeadm's for that version" },
        /// An extra image to pull onto the node. Can be repeated.
        pub images: Vec<Image> = "image" { flag: (Cluster, "IMAGE") },
        /// An extra flag for the kubelet, set when the node joins. Can be repeated.
        pub kubelet_args: Vec<KubeletArg> = "kubelet-arg" {
            flag: (Cluster, "NAME=VALUE"),
            takes_dashes: true,
            commas: Commas::Kept,
            snapshot: Snapshot::Part(recorded::kubelet_arg),
        },
        /// A DNS server for pods, if the host's own resolvers are loopback addresses. Can be repeated.
        pub pod_resolvers: Vec<IpAddr> = "pod-resolver" { flag: (Cluster, "ADDRESS") },
        /// How long `fix` and `join` keep trying a server that is not up yet.
        /// The pauses between attempts are random.
        pub wait_for_server: Option<Duration> =
            "wait-for-server" { flag: (Cluster, "TIME"), otherwise: "no waiting; 20m under cloud-init" },
        /// Treat warnings and unknown results as not ready.
        pub strict: bool = "strict" { flag: (Cluster, NO_VALUE), heading: "Options" },

        /// A label for the Node. Can be repeated.
        pub node_labels: Vec<Label> = "node-label" { flag: (Node, "KEY=VALUE"), snapshot: Snapshot::Omit },
        /// A taint for the Node. Can be repeated.
        pub node_taints: Vec<Taint> = "node-taint" { flag: (Node, "KEY[=VALUE]:EFFECT"), snapshot: Snapshot::Omit },
        /// An option to write to k3s's config. Can be repeated.
        pub k3s_args: Vec<K3sArg> = "k3s-arg" {
            flag: (Node, "NAME[=VALUE]"),
            takes_dashes: true,
            commas: Commas::Kept,
            snapshot: Snapshot::Part(recorded::k3s_arg),
        },
        /// A file with the key that decrypts the uploaded control-plane certificates (kubeadm's --certificate-key).
        pub(super) certificate_key_file: Option<Document> =
            "certificate-key-file" { flag: (Join, "FILE"), carry: Carry::Resolved },
        /// The key that decrypts the uploaded control-plane certificates.
        pub certificate_key: Option<Secret> = "certificate-key" { secret: true, carry: Carry::Resolved },
        /// The address that this control-plane node advertises.
        /// Without it, kubeadm or k3s chooses.
        pub advertise_address: Option<IpAddr> = "advertise-address" { flag: (Join, "ADDRESS") },
        /// The port of this control-plane node's API server.
        pub bind_port: Option<u16> = "bind-port" { otherwise: "kubeadm's or k3s's default" },
        /// kubeadm's preflight checks to ignore.
        pub ignore_preflight: Vec<Name> = "ignore-preflight",
        /// The folder to pass to kubeadm as --patches.
        pub kubeadm_patches: Option<AbsolutePath> =
            "kubeadm-patches" { carry: Carry::Location, otherwise: "nodeready's own patches, if any" },
        /// The Node state to wait for after joining: ready, registered or none.
        /// See [joining](joining.md).
        pub wait: Wait = "wait" { flag: (Join, "STATE"), default: "ready" },
        /// How long to wait for the Node to reach that state.
        pub timeout: Duration = "timeout" { flag: (Join, "TIME"), default: "5m" },

        /// A kubeconfig with permission to drain the Node.
        /// See [maintenance](maintaining.md#rbac).
        pub kubeconfig: Option<Location> = "kubeconfig" {
            flag: (Outage, "FILE"), carry: Carry::Location, snapshot: Snapshot::Omit, otherwise: "a control-plane node's own"
        },
        /// The maintenance budget: how many nodes may be out of service at once, including this one.
        pub budget: NonZeroU16 = "budget" { flag: (Outage, "NODES"), default: "1" },
        /// How long to wait for other nodes to return to service when the budget is used up.
        pub budget_timeout: Duration =
            "budget-timeout" { flag: (Outage, "TIME"), default: "0", otherwise: "no waiting" },
        /// Also evict pods that no controller will recreate.
        pub evict_unmanaged: bool = "evict-unmanaged" { flag: (Outage, NO_VALUE) },

        pub installing: Installing,
        pub registries: Registries,
        /// An archive of images to import: tar, gzip or zstd. Can be repeated.
        /// See [archives](images.md#archives).
        pub image_archives: Vec<Location> =
            "image-archive" { flag: (Sources, "FILE"), commas: Commas::Kept, carry: Carry::Location },
        /// The runtime's [proxy](images.md#proxies).
        pub proxy: Option<Location> =
            "proxy" { snapshot: Snapshot::Part(recorded::proxy), otherwise: "the environment's" },
        /// The hosts that the runtime reaches without its proxy, as in NO_PROXY.
        pub no_proxy: Option<String> = "no-proxy" { otherwise: "the environment's" },
        pub gpus: Gpus,

        /// The cgroup driver to assume if neither the kubelet's config nor the cluster gives one.
        pub cgroup_driver: Option<Sourced<CgroupDriver>> =
            "cgroup-driver" { otherwise: "`systemd`; `cgroupfs` on OpenRC" },
        /// containerd's socket.
        pub cri_socket: Option<AbsolutePath> = "cri-socket" { otherwise: "as its unit and config say" },
        /// The kube-proxy mode to assume if the cluster does not give one.
        pub proxy_mode: Option<Sourced<ProxyMode>> = "proxy-mode" { otherwise: "`iptables`" },
        /// Whether pods or Services use IPv6.
        pub ipv6: Option<bool> = "ipv6" { otherwise: "as the cluster's ranges say" },
        /// The cluster's CNI.
        pub cni: Option<Cni> = "cni" { otherwise: "detected on a node that has joined" },
        /// Where the CNI installs its plugins.
        pub cni_bin_dir: Option<Sourced<AbsolutePath>> = "cni-bin-dir" { otherwise: "`/opt/cni/bin`" },
        /// The pod CIDRs to assume if the cluster does not give them.
        pub pod_ranges: Vec<IpNet> = "pod-cidr" { otherwise: "kubeadm's or k3s's default" },
        /// The Service CIDRs to assume if the cluster does not give them.
        pub service_ranges: Vec<IpNet> = "service-cidr" { otherwise: "kubeadm's or k3s's default" },
        /// Whether the CNI needs br_netfilter. With `likely`, a problem with it is only a warning.
        pub bridge_netfilter: Need = "bridge-netfilter" { default: "likely" },
        /// The volume drivers whose programs, modules and services the node needs: longhorn, iscsi, nfs or ceph.
        /// On a node that has joined, they are also detected.
        pub storage: Vec<Storage> = "storage",
        /// Extra kernel modules that the node needs.
        pub modules: Vec<Name> = "modules",
        /// Extra options that the kernel's build config must have.
        pub kernel_symbols: Vec<Name> = "kernel-symbols",
        /// Extra sysctls to require, as `KEY=VALUE` or `KEY>=NUMBER`.
        pub sysctls: Vec<Sysctl> = "sysctls" { commas: Commas::Kept },
        /// Extra packages to require.
        pub packages: Vec<Package> = "packages",
        /// Extra ports, such as `9100/tcp`, that must be free and allowed by the firewall.
        pub ports: Vec<Port> = "ports",
    }
    computed {
        pub token: Option<Token>,
        /// The profiles that were read, and what else was given: all that it takes to make these settings again.
        pub(super) profiles: Vec<String>,
        pub(super) given: Given,
    }
}

settings! {
    pub struct Installing {
        /// How to install missing programs: packages or download.
        /// See [installing](installing.md).
        pub from: Option<InstallFrom> =
            "install-from" { flag: (Sources, "HOW"), otherwise: "packages, where the host has a package manager" },
        /// The Kubernetes package repository; {minor} stands for the minor version, such as 1.34.
        pub package_repository: Location = "package-repository" {
            flag: (Sources, "URL"),
            default: "https://pkgs.k8s.io/core:/stable:/v{minor}",
            otherwise: "pkgs.k8s.io",
            carry: Carry::Location,
        },
        /// A mirror for downloads. It replaces https:// in each download's URL.
        pub download_mirror: Option<Location> =
            "download-mirror" { flag: (Sources, "URL|DIR"), carry: Carry::Location },
        /// The release of containerd to download.
        pub containerd_version: Option<Version> =
            "containerd-version" { otherwise: "2.0.11 up to Kubernetes 1.34, and 2.3.4 after that" },
        /// The release of runc to download.
        pub runc_version: Version = "runc-version" { default: "1.3.3" },
        /// The release of the CNI plugins to download.
        pub cni_version: Version = "cni-version" { default: "1.8.0" },
        /// The nodes' architecture, such as amd64 or arm64.
        pub architecture: Option<Name> = "arch" { flag: (Bundle, "ARCH"), otherwise: "this machine's" },
        /// Install everything from this bundle (see `nodeready bundle`), and contact only the cluster.
        /// See [air gaps](installing.md#air-gapped-nodes).
        pub offline: Option<Location> = "offline" {
            flag: (Sources, "DIR"), after: "image-archive", carry: Carry::Location, snapshot: Snapshot::Omit
        },
    }
}

settings! {
    pub struct Registries {
        /// A mirror to try before a registry. Can be repeated.
        /// See [mirrors](images.md#mirrors).
        pub mirrors: Vec<(RegistryHost, Location)> = "registry-mirror" { flag: (Sources, "REGISTRY=URL") },
        /// A file with the CA certificate of a registry or mirror. Can be repeated.
        pub(super) ca_files: Vec<Sourced<ForHost>> =
            "registry-ca" { flag: (Sources, "HOST=FILE"), carry: Carry::FilePerHost },
        /// A file with USER:PASSWORD for a registry or mirror. Can be repeated.
        pub(super) login_files: Vec<Sourced<ForHost>> =
            "registry-auth" { flag: (Sources, "HOST=FILE"), carry: Carry::FilePerHost },
    }
    computed {
        /// A host's CA as PEM. An error is kept for later, so that `check` without root still has a report.
        pub cas: Vec<(RegistryHost, Known<String>)>,
        /// A host's `user:password`, likewise.
        pub logins: Vec<(RegistryHost, Known<Secret>)>,
    }
}

settings! {
    pub struct Gpus {
        /// Whether this is a [GPU node](gpu.md).
        pub expected: Option<bool> = "gpu" { otherwise: "detected on the PCI bus, unless a profile is named" },
        /// What NVIDIA's GPU Operator manages, so that nodeready leaves it alone: driver, toolkit or both.
        pub operated: Vec<Operated> = "gpu-operator" { flag: (Sources, "PART[,PART]"), heading: "GPUs" },
        /// The NVIDIA driver package to install if the host has no driver. Can be repeated.
        pub driver_packages: Vec<Package> = "gpu-driver-package" { flag: (Sources, "PACKAGE"), heading: "GPUs" },
        /// Make nvidia containerd's default runtime, so that pods need no RuntimeClass.
        pub is_default_runtime: bool = "gpu-default-runtime" { flag: (Sources, "BOOL"), heading: "GPUs" },
        /// The package repository of the NVIDIA Container Toolkit.
        pub toolkit_repository: Location = "gpu-toolkit-repository" {
            default: "https://nvidia.github.io/libnvidia-container", carry: Carry::Location
        },
        /// The release of the NVIDIA Container Toolkit to put in a bundle.
        pub toolkit_version: Option<Version> = "gpu-toolkit-version" { otherwise: "1.20.0" },
        /// An image with glibc, such as Debian's, for [rehearsal.gpu](checks.md#rehearsals). It is pulled like any other.
        pub rehearsal_image: Option<Image> = "gpu-rehearsal-image",
        /// How long to wait for NVML. Without nvidia-persistenced, it needs a second or two to wake each GPU.
        pub deadline: Duration = "gpu-timeout" { default: "25s" },
    }
}
