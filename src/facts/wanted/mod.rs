//! What the node should be, from the settings, the cluster and the host. Each value keeps its source.

mod images;
mod ranges;

use ipnet::IpNet;

use self::images::{own_images, repository, sandbox_image};
use super::Facts;
use super::cluster::Flannel;
use super::services::Init;
use crate::settings::{CgroupDriver, Cni, Need, ProxyMode, Role, Source, Sourced, Target};
use crate::values::{Image, Known, Version, path};

const CNI_BIN_DIR: &str = "/opt/cni/bin";

/// Resolved once a run, so that a cluster that falls silent halfway cannot change the goal.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub target: Sourced<Target>,
    /// The node's Kubernetes version.
    pub version: Option<Sourced<Version>>,
    /// The driver that the kubelet is told to use.
    pub cgroup_driver: Sourced<CgroupDriver>,
    pub proxy_mode: Sourced<ProxyMode>,
    pub sandbox_image: Known<Sourced<Image>>,
    /// The images to have, besides the sandbox image.
    pub images: Vec<Image>,
    pub cni_bin_dir: Sourced<String>,
    pub bridge_netfilter: Need,
    /// Those of pods and of Services, as far as they are known.
    pub ranges: Vec<IpNet>,
    pub pod_ranges: Vec<IpNet>,
    /// Nothing states them, so they are the target's defaults.
    pub ranges_are_assumed: bool,
    /// By a profile, or by the config that it has put on the host.
    pub cni: Option<Cni>,
    pub ipv6: bool,
    /// k3s's own CNI, unless a profile names another.
    pub flannel: Option<Sourced<Flannel>>,
    /// The last run of ours began a join that never finished.
    pub resumes_a_join: bool,
    /// What lets the kubelet run with swap, if anything does.
    pub swap_allowed_by: Option<Source>,
}

fn assumed<T>(value: T) -> Sourced<T> {
    Sourced::new(value, Source::Assumed)
}

impl Wanted {
    pub fn resolve(facts: &Facts) -> Self {
        let settings = facts.settings;
        let target = facts.target();
        let cluster = facts.statement().ok();
        let version = version(facts);
        let repository = repository(facts);
        let stated_mode =
            cluster.as_ref().and_then(|cluster| Some(Sourced::new(cluster.proxy_mode?, cluster.source.clone())));
        let proxy_mode = stated_mode.or(settings.proxy_mode.clone()).unwrap_or(assumed(ProxyMode::Iptables));
        // Images follow the cluster's version, which may be ahead of the node's.
        let image_version = cluster
            .as_ref()
            .and_then(|cluster| cluster.installed_version.as_ref())
            .or(version.as_ref().map(|version| &version.value));
        let mut images = own_images(facts, proxy_mode.value, &repository, image_version).unwrap_or_default();
        for image in settings.images.iter().chain(&settings.gpus.rehearsal_image) {
            images.extend((!images.contains(image)).then(|| image.clone()));
        }
        let (pod_ranges, service_ranges, ranges_are_assumed) = ranges::resolve(facts);
        let ranges = [&pod_ranges[..], &service_ranges].concat();
        let swap = facts.kubelet_setting("fail-swap-on", "failSwapOn");
        Self {
            cgroup_driver: cgroup_driver(facts),
            sandbox_image: sandbox_image(facts, repository, image_version),
            images,
            cni_bin_dir: settings
                .cni_bin_dir
                .as_ref()
                .map_or(assumed(CNI_BIN_DIR.to_owned()), |dir| Sourced::new(dir.value.to_string(), dir.source.clone())),
            bridge_netfilter: settings.bridge_netfilter,
            ipv6: settings.ipv6.unwrap_or(ranges.iter().any(|range| matches!(range, IpNet::V6(_)))),
            ranges,
            pod_ranges,
            ranges_are_assumed,
            cni: settings.cni.or_else(|| facts.installed_cni()),
            flannel: flannel(facts),
            resumes_a_join: false,
            swap_allowed_by: match swap {
                Some(fails) => ["false", "0"].contains(&fails.value.to_lowercase().as_str()).then_some(fails.source),
                None => (target.value == Target::K3s).then(|| Source::Host("k3s".to_owned())),
            },
            target,
            version,
            proxy_mode,
        }
    }

    /// Takes up what only a program that has been installed since could tell. Nothing that was known changes.
    pub fn fill_gaps(&mut self, facts: &Facts) {
        if self.sandbox_image.is_err() || facts.settings.role == Role::ControlPlane {
            let fresh = Self::resolve(facts);
            self.sandbox_image = self.sandbox_image.clone().or(fresh.sandbox_image);
            let is_new =
                |image: &Image| !self.images.iter().any(|own| path::name(&own.name) == path::name(&image.name));
            let new: Vec<_> = fresh.images.into_iter().filter(is_new).collect();
            self.images.extend(new);
        }
    }

    pub fn is_k3s(&self) -> bool {
        self.target.value == Target::K3s
    }

    /// Whether the node's version is this one or later. An unknown version counts as current.
    pub fn version_is_at_least(&self, major: u32, minor: u32) -> bool {
        self.version.as_ref().is_none_or(|version| version.value.series() >= (major, minor))
    }
}

impl Facts<'_> {
    pub(super) fn target(&self) -> Sourced<Target> {
        let found = |name, target| self.program(name).map(|path| Sourced::new(target, Source::Host(path)));
        let by_version =
            || self.settings.kubernetes_version.as_ref().filter(|version| version.value.suffix.contains("k3s"));
        (self.settings.target.clone())
            .or_else(|| by_version().map(|version| Sourced::new(Target::K3s, version.source.clone())))
            .or_else(|| found("kubeadm", Target::Kubeadm))
            .or_else(|| found("k3s", Target::K3s))
            .unwrap_or(assumed(Target::Kubeadm))
    }
}

fn version(facts: &Facts) -> Option<Sourced<Version>> {
    let installed = || {
        let program = facts.kubelet_program().or_else(|| facts.program("kubeadm").filter(|_| !facts.is_k3s()))?;
        Some(Sourced::new(facts.version_of(&program).ok()?, Source::Host(program)))
    };
    let stated = || {
        facts
            .statement()
            .ok()
            .and_then(|cluster| Some(Sourced::new(cluster.installed_version.clone()?, cluster.source.clone())))
    };
    let keeps_its_own = facts.is_member() == Ok(true) || facts.is_k3s();
    facts
        .settings
        .kubernetes_version
        .clone()
        .or_else(|| if keeps_its_own { installed().or_else(stated) } else { stated().or_else(installed) })
}

fn flannel(facts: &Facts) -> Option<Sourced<Flannel>> {
    let stated =
        facts.statement().ok().and_then(|cluster| Some(Sourced::new(cluster.flannel.clone()?, Source::Cluster)));
    let of = |backend: String, source| {
        Sourced::new(Flannel { backend, uses_external_ip: facts.k3s_switch("flannel-external-ip") }, source)
    };
    let configured = || Some(of(facts.k3s_value("flannel-backend")?, Source::Host("k3s's config".to_owned())));
    let has_wireguard = facts.settings.modules.iter().any(|module| &**module == "wireguard");
    let usual = || {
        (facts.settings.bridge_netfilter != Need::Unused)
            .then(|| of(if has_wireguard { "wireguard-native" } else { "vxlan" }.to_owned(), Source::Assumed))
    };
    facts
        .is_k3s()
        .then(|| stated.or_else(configured).or_else(usual))
        .flatten()
        .filter(|flannel| flannel.value.backend != "none")
}

fn cgroup_driver(facts: &Facts) -> Sourced<CgroupDriver> {
    let stated = facts.kubelet_setting("cgroup-driver", "cgroupDriver");
    let stated = stated.and_then(|driver| Some(Sourced::new(driver.value.parse().ok()?, driver.source)));
    // kubeadm writes `systemd` into the config; a config without the key gets the kubelet's own default.
    let unstated = || facts.kubelet_configs().pop().map(|config| Sourced::new(CgroupDriver::Cgroupfs, config.source));
    let usual = if facts.init() == Init::OpenRc { CgroupDriver::Cgroupfs } else { CgroupDriver::Systemd };
    stated.or_else(unstated).or(facts.settings.cgroup_driver.clone()).unwrap_or(assumed(usual))
}
