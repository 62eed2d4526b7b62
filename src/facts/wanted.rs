//! What the node should be, from the settings, the cluster and the host. Each value keeps its source.

use ipnet::IpNet;

use super::Facts;
use super::cluster::Flannel;
use super::releases::{self, REPOSITORY, UPSTREAM_REPOSITORIES};
use super::services::Init;
use crate::settings::{CgroupDriver, Need, ProxyMode, Role, Source, Sourced, Target};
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
        for image in &settings.images {
            images.extend((!images.contains(image)).then(|| image.clone()));
        }
        let usual_ranges = if facts.is_k3s() { ["10.42.0.0/16", "10.43.0.0/16"].as_slice() } else { &["10.96.0.0/12"] };
        let ranges = cluster.as_ref().map(|cluster| cluster.ranges.clone()).filter(|ranges| !ranges.is_empty());
        let ranges = ranges.unwrap_or(usual_ranges.iter().filter_map(|range| range.parse().ok()).collect());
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

/// The pause image that a member's kubeadm told its kubelet of, as it did up to 1.34.
fn members_pause(facts: &Facts) -> Option<Sourced<Image>> {
    let flag = facts.kubelet_flag("pod-infra-container-image")?;
    Some(Sourced::new(flag.value.parse().ok()?, flag.source))
}

fn repository(facts: &Facts) -> Known<Sourced<String>> {
    if let Some(given) = &facts.settings.image_repository {
        return Ok(Sourced::new(given.value.to_string(), given.source.clone()));
    }
    let stated = facts.statement().and_then(|cluster| {
        Ok(Sourced::new(cluster.image_repository.clone().ok_or("k3s has its own images")?, cluster.source.clone()))
    });
    match (stated, members_pause(facts)) {
        (Ok(stated), _) => return Ok(stated),
        (_, Some(pause)) => return Ok(Sourced::new(pause.value.repository().to_owned(), pause.source)),
        // There is a cluster, and a guess might overwrite what it wants.
        (Err(why), None) if facts.is_live() && facts.server() != Ok(None) => {
            return Err(format!("the cluster's image repository is not known: {why}"));
        }
        _ => {}
    }
    // With nobody to ask, a mirror that containerd already names is likelier right than upstream's registry.
    let mirror = operators_pause(facts).filter(|pause| is_mirrored(&pause.value));
    Ok(mirror.map_or(assumed(REPOSITORY.to_owned()), |pause| {
        Sourced::new(pause.value.repository().to_owned(), pause.source)
    }))
}

/// A sandbox image that containerd's files name, in effect or not, and that is not upstream's.
fn operators_pause(facts: &Facts) -> Option<Sourced<Image>> {
    let config = facts.containerd_config().ok()?;
    let entry = config
        .in_effect(&["sandbox_image"])
        .or_else(|| config.cri.iter().rfind(|entry| entry.is(&["sandbox_image"])))?;
    let image: Image = entry.entry.value.as_str()?.parse().ok()?;
    (!UPSTREAM_REPOSITORIES.contains(&image.repository()))
        .then(|| Sourced::new(image, Source::Host(entry.entry.evidence.place())))
}

/// Whether it looks like upstream's pause in a mirror, which would have upstream's other tags too.
fn is_mirrored(image: &Image) -> bool {
    let has_version =
        image.tag.as_ref().is_some_and(|tag| tag.parse::<Version>().is_ok_and(|version| version.suffix.is_empty()));
    image.name.ends_with("/pause") && !image.name.starts_with("localhost/") && has_version && image.digest.is_none()
}

/// The images that carry the cluster's version. A member runs its own already, at whatever version it was given.
fn own_images(
    facts: &Facts,
    proxy_mode: ProxyMode,
    repository: &Known<Sourced<String>>,
    version: Option<&Version>,
) -> Option<Vec<Image>> {
    let version =
        version.filter(|version| version.patch.is_some() && facts.is_member() == Ok(false) && !facts.is_k3s())?;
    let (repository, tag) = (&repository.as_ref().ok()?.value, version.to_string().replace('+', "_"));
    let mut names = Vec::from_iter((proxy_mode != ProxyMode::None).then_some("kube-proxy"));
    let mut images = Vec::new();
    if facts.settings.role == Role::ControlPlane {
        names.extend(["kube-apiserver", "kube-controller-manager", "kube-scheduler"]);
        // Only kubeadm knows the tags of etcd and CoreDNS.
        let others = kubeadms_images(facts, repository, version).unwrap_or_default().into_iter();
        images.extend(others.filter(|image| image.name.ends_with("/etcd") || image.name.ends_with("/coredns")));
    }
    let versioned: Option<Vec<Image>> =
        names.iter().map(|name| format!("{repository}/{name}:v{tag}").parse().ok()).collect();
    Some([versioned?, images].concat())
}

/// What the installed kubeadm would pull, if it is of this series.
fn kubeadms_images(facts: &Facts, repository: &str, version: &Version) -> Option<Vec<Image>> {
    let kubeadm = facts.program("kubeadm")?;
    let own = facts.version_of(&kubeadm).ok().filter(|own| own.series() == version.series())?;
    // Without a whole version it would ask the internet for one.
    let flags = match &facts.settings.kubeadm_config {
        Some(file) if facts.statement().is_ok_and(|stated| stated.installed_version.is_some()) => {
            vec![format!("--config={}", file.path)]
        }
        _ => vec![format!("--kubernetes-version={own}"), format!("--image-repository={repository}")],
    };
    let args: Vec<_> = ["config", "images", "list"].into_iter().chain(flags.iter().map(String::as_str)).collect();
    Some(facts.output(&kubeadm, &args).ok()?.lines().filter_map(|image| image.parse().ok()).collect())
}

fn sandbox_image(
    facts: &Facts,
    repository: Known<Sourced<String>>,
    version: Option<&Version>,
) -> Known<Sourced<Image>> {
    if facts.has_embedded_runtime() {
        return Err("k3s picks its own pause image".to_owned());
    }
    let from_member = || members_pause(facts).filter(|_| facts.settings.image_repository.is_none());
    if let Some(image) = facts.settings.sandbox_image.clone().or_else(from_member) {
        return Ok(image);
    }
    let repository = repository?;
    // Somebody's own build, such as one baked into the machine's image, is not ours to rename on a guess.
    if let Some(own) = operators_pause(facts).filter(|_| repository.source == Source::Assumed) {
        return Ok(own);
    }
    let version = version.ok_or("the Kubernetes version is not known; pass --kubernetes-version or --server")?;
    let asked = || {
        kubeadms_images(facts, &repository.value, version)?
            .into_iter()
            .find(|image| image.name.ends_with("/pause"))?
            .tag
    };
    let tag = releases::kubeadm_pause(version).map(str::to_owned).or_else(asked);
    let tag = tag.ok_or(format!(
        "the pause image of Kubernetes {version} is not known; install its kubeadm, or set sandbox-image"
    ))?;
    Ok(Sourced::new(format!("{}/pause:{tag}", repository.value).parse()?, repository.source))
}
