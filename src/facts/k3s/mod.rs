//! k3s on this host: its settings, its service, and the containerd inside it.

mod config;
mod runtime;

pub use config::{DROP_IN, Setting};
pub use runtime::Template;

use super::Facts;
use crate::settings::{Role, Target};

impl Facts<'_> {
    pub fn is_k3s(&self) -> bool {
        self.target().value == Target::K3s
    }

    /// The service that runs the kubelet.
    pub fn node_service(&self) -> &'static str {
        let exists = |name: &&str| matches!(self.definition(name), Ok(Some(_)));
        match self.settings.role {
            _ if !self.is_k3s() => "kubelet",
            Role::ControlPlane => "k3s",
            Role::Worker => ["k3s-agent", "k3s"].into_iter().find(exists).unwrap_or("k3s-agent"),
        }
    }

    /// A unit that is called k3s may be either.
    pub fn runs_a_k3s_agent(&self, service: &str) -> bool {
        let words =
            self.unit(&format!("{service}.service")).ok().flatten().and_then(|unit| self.command_line(&unit).ok());
        words.is_some_and(|words| words.iter().any(|word| word.text == "agent"))
    }

    /// The service that runs containerd.
    pub fn runtime_service(&self) -> &'static str {
        if self.has_embedded_runtime() { self.node_service() } else { "containerd" }
    }

    /// Whether containerd is k3s's own, which it is unless k3s is pointed at another runtime.
    pub fn has_embedded_runtime(&self) -> bool {
        self.is_k3s() && self.k3s_value("container-runtime-endpoint").is_none() && !self.k3s_switch("docker")
    }

    /// Whether k3s has a feature that came with these minor and patch releases, oldest first. In doubt, it has.
    pub fn k3s_has(&self, since: &[(u32, u32)]) -> bool {
        let installed = self.program("k3s").and_then(|program| self.version_of(&program).ok());
        let version = installed.or(self.settings.kubernetes_version.clone().map(|version| version.value));
        version.is_none_or(|version| {
            let first = since.iter().rfind(|(minor, _)| *minor <= version.minor);
            first.is_some_and(|(minor, patch)| version.at_least(1, *minor, *patch))
        })
    }

    pub fn k3s_data_dir(&self) -> String {
        self.k3s_value("data-dir").unwrap_or("/var/lib/rancher/k3s".to_owned())
    }

    /// k3s imports the archives in this folder, and pulls what its text files list.
    pub fn k3s_images_dir(&self) -> String {
        format!("{}/agent/images", self.k3s_data_dir())
    }

    pub fn has_k3s_archives(&self) -> bool {
        self.host
            .list(&self.k3s_images_dir())
            .is_ok_and(|names| names.iter().any(|name| name.contains(".t") && !name.ends_with(".txt")))
    }

    /// The images that the text files of that folder list.
    pub fn k3s_listed_images(&self) -> Vec<crate::values::Image> {
        let lists = self.glob(&format!("{}/*.txt", self.k3s_images_dir())).unwrap_or_default();
        lists
            .iter()
            .flat_map(|list| self.lines(list).unwrap_or_default())
            .filter_map(|line| line.text.parse().ok())
            .collect()
    }
}
