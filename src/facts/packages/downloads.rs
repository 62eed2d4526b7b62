//! Where upstream publishes each program, and its checksum.

use super::Manager;
use crate::facts::Facts;
use crate::values::Version;

pub const CNI_PLUGINS: &str = "bandwidth bridge dhcp dummy firewall host-device host-local ipvlan loopback macvlan portmap ptp sbr static tap tuning vlan vrf";

#[derive(Clone, Debug)]
pub struct Download {
    /// Upstream's address without `https://`, which is also its path in a mirror.
    pub path: String,
    /// Likewise. `None` where upstream publishes no checksum.
    pub sums: Option<String>,
    pub is_archive: bool,
    /// The files that it gives.
    pub names: Vec<String>,
}

impl Download {
    pub fn new(folder: &str, file: &str, sums: &str, names: &str) -> Self {
        Self {
            path: format!("{folder}/{file}"),
            sums: (!sums.is_empty()).then(|| format!("{folder}/{}", sums.replace("FILE", file))),
            is_archive: file.ends_with(".tar.gz") || file.ends_with(".tgz"),
            names: names.split(' ').map(str::to_owned).collect(),
        }
    }
}

/// The CPU architecture, as Go and image registries name it.
pub fn architecture(facts: &Facts) -> String {
    let stated = facts.settings.installing.architecture.as_ref().map(ToString::to_string);
    let machine = stated.or_else(|| Some(facts.kernel_file("/proc/sys/kernel/arch").ok()?.trim().to_owned()));
    match machine.as_deref().unwrap_or(std::env::consts::ARCH) {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        arm if arm.starts_with("armv") => "arm",
        other => other,
    }
    .to_owned()
}

/// The URL or local path to fetch a download's `path` from.
pub fn location(facts: &Facts, path: &str) -> String {
    match &facts.settings.installing.download_mirror {
        Some(folder) if folder.starts_with('/') => format!("{folder}/{path}"),
        mirror => format!("{}/{}", mirror.as_deref().unwrap_or("https:/"), path.replace('+', "%2B")),
    }
}

/// The long-term release that containerd's RELEASES.md recommends for a Kubernetes version, unless one is asked for.
pub fn containerd_version(facts: &Facts, kubernetes: Option<&Version>) -> String {
    let usual = if kubernetes.is_some_and(|version| version.series() <= (1, 34)) { "2.0.11" } else { "2.3.4" };
    facts.settings.installing.containerd_version.as_ref().map_or(usual.to_owned(), ToString::to_string)
}

pub fn containerd(facts: &Facts, kubernetes: Option<&Version>) -> Download {
    let version = containerd_version(facts, kubernetes);
    let file = format!("containerd-static-{version}-linux-{}.tar.gz", architecture(facts));
    let folder = format!("github.com/containerd/containerd/releases/download/v{version}");
    Download::new(&folder, &file, "FILE.sha256sum", "containerd containerd-shim-runc-v2 ctr")
}

pub fn runc(facts: &Facts) -> Download {
    let folder =
        format!("github.com/opencontainers/runc/releases/download/v{}", facts.settings.installing.runc_version);
    Download::new(&folder, &format!("runc.{}", arm_as(facts, "armhf")), "runc.sha256sum", "runc")
}

pub fn cni(facts: &Facts) -> Download {
    let version = &facts.settings.installing.cni_version;
    let file = format!("cni-plugins-linux-{}-v{version}.tgz", architecture(facts));
    let folder = format!("github.com/containernetworking/plugins/releases/download/v{version}");
    Download::new(&folder, &file, "FILE.sha256", CNI_PLUGINS)
}

/// The packages of NVIDIA's container toolkit, as its hack/prepare-artifacts.sh packs them.
pub fn toolkit(facts: &Facts, version: &Version, manager: Manager) -> Option<Download> {
    let own = architecture(facts);
    let machine = [("amd64", "x86_64"), ("arm64", "aarch64")].into_iter().find(|(name, _)| *name == own)?.1;
    let (kind, ending) = match manager {
        Manager::Apt => (format!("deb_{own}"), format!("_{version}-1_{own}.deb")),
        Manager::Dnf | Manager::Yum | Manager::Zypper => {
            (format!("rpm_{machine}"), format!("-{version}-1.{machine}.rpm"))
        }
        Manager::Apk => return None,
    };
    let packages = [
        "libnvidia-container1",
        "libnvidia-container-tools",
        "nvidia-container-toolkit-base",
        "nvidia-container-toolkit",
    ];
    Some(Download::new(
        &format!("github.com/NVIDIA/nvidia-container-toolkit/releases/download/v{version}"),
        &format!("nvidia-container-toolkit_{version}_{kind}.tar.gz"),
        &format!("nvidia-container-toolkit_{version}_checksums.txt"),
        &packages.map(|name| format!("{name}{ending}")).join(" "),
    ))
}

pub fn arm_as(facts: &Facts, name: &str) -> String {
    Some(architecture(facts)).filter(|architecture| architecture != "arm").unwrap_or(name.to_owned())
}
