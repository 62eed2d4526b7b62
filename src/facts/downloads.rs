//! Where upstream publishes each program, and its checksum.

use super::Facts;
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
    fn new(folder: &str, file: &str, sums: &str, names: &str) -> Self {
        Self {
            path: format!("{folder}/{file}"),
            sums: (!sums.is_empty()).then(|| format!("{folder}/{}", sums.replace("FILE", file))),
            is_archive: file.ends_with(".tar.gz") || file.ends_with(".tgz"),
            names: names.split(' ').map(str::to_owned).collect(),
        }
    }
}

impl Facts<'_> {
    /// As Go and image registries name it.
    pub fn architecture(&self) -> String {
        let stated = self.settings.installing.architecture.as_ref().map(ToString::to_string);
        let machine = stated.or_else(|| Some(self.kernel_file("/proc/sys/kernel/arch").ok()?.trim().to_owned()));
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
    pub fn location(&self, path: &str) -> String {
        match &self.settings.installing.download_mirror {
            Some(folder) if folder.starts_with('/') => format!("{folder}/{path}"),
            mirror => format!("{}/{}", mirror.as_deref().unwrap_or("https:/"), path.replace('+', "%2B")),
        }
    }

    /// `kubeadm` or `kubelet`. `None` without a whole version.
    pub fn kubernetes_download(&self, name: &str, version: &Version) -> Option<Download> {
        let folder = format!(
            "dl.k8s.io/release/v{}.{}.{}/bin/linux/{}",
            version.major,
            version.minor,
            version.patch?,
            self.architecture()
        );
        Some(Download::new(&folder, name, "FILE.sha256", name))
    }

    pub fn containerd_download(&self) -> Download {
        let version = &self.settings.installing.containerd_version;
        let file = format!("containerd-static-{version}-linux-{}.tar.gz", self.architecture());
        Download::new(
            &format!("github.com/containerd/containerd/releases/download/v{version}"),
            &file,
            "FILE.sha256sum",
            "containerd containerd-shim-runc-v2 ctr",
        )
    }

    pub fn runc_download(&self) -> Download {
        let folder =
            format!("github.com/opencontainers/runc/releases/download/v{}", self.settings.installing.runc_version);
        Download::new(&folder, &format!("runc.{}", self.arm_as("armhf")), "runc.sha256sum", "runc")
    }

    pub fn cni_download(&self) -> Download {
        let version = &self.settings.installing.cni_version;
        let file = format!("cni-plugins-linux-{}-v{version}.tgz", self.architecture());
        Download::new(
            &format!("github.com/containernetworking/plugins/releases/download/v{version}"),
            &file,
            "FILE.sha256",
            CNI_PLUGINS,
        )
    }

    /// The binary, its own images, and its installer. `None` without a whole k3s version, such as 1.33.4+k3s1.
    pub fn k3s_downloads(&self, version: &Version) -> Option<[Download; 3]> {
        version.patch.filter(|_| version.suffix.contains("k3s"))?;
        let (folder, architecture) =
            (format!("github.com/k3s-io/k3s/releases/download/v{version}"), self.architecture());
        let binary = if architecture == "amd64" { "k3s".to_owned() } else { format!("k3s-{}", self.arm_as("armhf")) };
        let (sums, images) =
            (format!("sha256sum-{architecture}.txt"), format!("k3s-airgap-images-{architecture}.tar.zst"));
        let installer =
            Download::new(&format!("raw.githubusercontent.com/k3s-io/k3s/v{version}"), "install.sh", "", "install.sh");
        Some([
            Download::new(&folder, &binary, &sums, "k3s"),
            Download::new(&folder, &images, &sums, &images),
            installer,
        ])
    }

    fn arm_as(&self, name: &str) -> String {
        Some(self.architecture()).filter(|architecture| architecture != "arm").unwrap_or(name.to_owned())
    }
}
