//! What the node should be, from the settings, the cluster and the host. Each value keeps its source.

use super::Facts;
use super::releases::{self, REPOSITORY, UPSTREAM_REPOSITORIES};
use super::services::Init;
use crate::settings::{CgroupDriver, Need, ProxyMode, Role, Source, Sourced, Target};
use crate::values::{Image, Known, Version};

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
    pub ipv6: bool,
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
        let version = version(facts, target.value);
        let repository = repository(facts);
        let stated_mode =
            cluster.as_ref().and_then(|cluster| cluster.proxy_mode).map(|mode| Sourced::new(mode, Source::Cluster));
        let proxy_mode = stated_mode.or(settings.proxy_mode.clone()).unwrap_or(assumed(ProxyMode::Iptables));
        // Images follow the cluster's version, which may be ahead of the node's.
        let image_version = cluster
            .as_ref()
            .map(|cluster| &cluster.installed_version)
            .or(version.as_ref().map(|version| &version.value));
        let mut images = own_images(facts, proxy_mode.value, &repository, image_version).unwrap_or_default();
        images.extend(settings.images.iter().cloned());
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
            ipv6: settings.ipv6.unwrap_or(cluster.as_ref().is_some_and(|cluster| cluster.has_ipv6)),
            swap_allowed_by: match swap {
                Some(fails) => ["false", "0"].contains(&fails.value.to_lowercase().as_str()).then_some(fails.source),
                None => (target.value == Target::K3s).then(|| Source::Host("k3s".to_owned())),
            },
            target,
            version,
            proxy_mode,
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

fn version(facts: &Facts, target: Target) -> Option<Sourced<Version>> {
    let installed = || {
        let program = if target == Target::K3s {
            facts.program("k3s")
        } else {
            facts.kubelet_program().or_else(|| facts.program("kubeadm"))
        }?;
        Some(Sourced::new(facts.version_of(&program).ok()?, Source::Host(program)))
    };
    let stated =
        || facts.statement().ok().map(|cluster| Sourced::new(cluster.installed_version.clone(), Source::Cluster));
    facts.settings.kubernetes_version.clone().or_else(|| {
        if facts.is_member() == Ok(true) { installed().or_else(stated) } else { stated().or_else(installed) }
    })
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
    match (facts.statement(), members_pause(facts)) {
        (Ok(cluster), _) => return Ok(Sourced::new(cluster.image_repository.clone(), Source::Cluster)),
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
    let version = version.filter(|version| version.patch.is_some() && facts.is_member() == Ok(false))?;
    let (repository, tag) = (&repository.as_ref().ok()?.value, version.to_string().replace('+', "_"));
    let mut names = Vec::from_iter((proxy_mode != ProxyMode::None).then_some("kube-proxy"));
    if facts.settings.role == Role::ControlPlane {
        names.extend(["kube-apiserver", "kube-controller-manager", "kube-scheduler"]);
    }
    names.iter().map(|name| format!("{repository}/{name}:v{tag}").parse().ok()).collect()
}

fn sandbox_image(
    facts: &Facts,
    repository: Known<Sourced<String>>,
    version: Option<&Version>,
) -> Known<Sourced<Image>> {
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
        let kubeadm = facts
            .program("kubeadm")
            .filter(|kubeadm| facts.version_of(kubeadm).is_ok_and(|own| own.series() == version.series()))?;
        let own = format!("--kubernetes-version={}", facts.version_of(&kubeadm).ok()?);
        let images = facts.output(&kubeadm, &["config", "images", "list", &own]).ok()?;
        images.lines().find_map(|image| image.split_once("/pause:")).map(|(_, tag)| tag.to_owned())
    };
    let tag = releases::kubeadm_pause(version).map(str::to_owned).or_else(asked);
    let tag = tag.ok_or(format!(
        "the pause image of Kubernetes {version} is not known; install its kubeadm, or set sandbox-image"
    ))?;
    Ok(Sourced::new(format!("{}/pause:{tag}", repository.value).parse()?, repository.source))
}
