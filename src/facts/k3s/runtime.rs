//! The containerd inside k3s, whose config k3s writes at each start from a stock template or the operator's.

use crate::facts::Facts;
use crate::facts::containerd::Installation;
use crate::facts::services::Init;
use crate::host::Program;
use crate::values::{Known, Version};

/// The runtimes that k3s looks for at each start: the handler that each gets, and its program.
const DETECTED: &[(&str, &str)] = &[
    ("crun", "crun"),
    ("nvidia", "nvidia-container-runtime"),
    ("nvidia-cdi", "nvidia-container-runtime.cdi"),
    ("nvidia-experimental", "nvidia-container-runtime-experimental"),
];
const WASM: &[&str] = &["lunatic-v1", "slight-v1", "spin-v2", "wws-v1", "wasmedge-v1", "wasmer-v1", "wasmtime-v1"];

#[derive(Clone, Debug)]
pub struct Template {
    pub path: String,
    pub text: String,
    /// The config version that k3s expects of it.
    pub version: i64,
}

impl Template {
    /// The line, counted from 1, that includes the stock config.
    pub fn base_line(&self) -> Option<usize> {
        self.text
            .lines()
            .position(|line| {
                line.split_whitespace().collect::<String>().replace('-', "").contains("{{template\"base\".}}")
            })
            .map(|at| at + 1)
    }
}

impl Facts<'_> {
    pub(in crate::facts) fn embedded_containerd(&self) -> Known<Installation> {
        let program = self.program("k3s").ok_or("k3s is not installed")?;
        let data = self.k3s_data_dir();
        let version = self
            .version_of(&program)
            .or_else(|why| self.settings.kubernetes_version.clone().map(|version| version.value).ok_or(why));
        Ok(Installation {
            version: version.map(|version| embedded_version(&version)),
            config_path: format!("{data}/agent/etc/containerd/config.toml"),
            config_is_named: false,
            address: Some("/run/k3s/containerd/containerd.sock".to_owned()),
            search_path: format!("{data}/data/current/bin:/usr/local/nvidia/toolkit:/opt/kwasm/bin:{}", Program::PATH),
            program,
        })
    }

    /// The operator's templates, the one that this k3s reads first. containerd 1 has no use for version 3.
    pub fn k3s_templates(&self) -> Known<(Option<Template>, Vec<Template>)> {
        let installation = self.containerd()?;
        let reads_v3 = installation.version.as_ref().map_or(true, |version| version.major >= 2);
        let mut all = Vec::new();
        for (name, version) in [("config-v3.toml.tmpl", 3), ("config.toml.tmpl", 2)] {
            let path = installation.config_path.replace("config.toml", name);
            all.extend(self.host.text(&path)?.map(|text| Template { path, text, version }));
        }
        let read = all.iter().position(|template| reads_v3 || template.version == 2).map(|at| all.remove(at));
        Ok((read, all))
    }

    /// The handlers that k3s will find by itself: each one's name, and for those that are like runc, its program.
    pub fn k3s_detected_runtimes(&self) -> Known<Vec<(String, Option<String>)>> {
        let search_path = self.containerd()?.search_path;
        let like_runc = DETECTED
            .iter()
            .filter_map(|(name, program)| Some(((*name).to_owned(), Some(self.program_in(program, &search_path)?))));
        let wasm =
            WASM.iter().filter(|shim| self.program_in(&format!("containerd-shim-{shim}"), &search_path).is_some());
        Ok(like_runc.chain(wasm.filter_map(|shim| Some((shim.split_once('-')?.0.to_owned(), None)))).collect())
    }

    /// The stock config's tables, with the values that the checks look at.
    pub fn k3s_base(&self, version: i64) -> Known<String> {
        let (runtime, images) = match version {
            2 => ("plugins.\"io.containerd.grpc.v1.cri\"", "plugins.\"io.containerd.grpc.v1.cri\""),
            _ => ("plugins.\"io.containerd.cri.v1.runtime\"", "plugins.\"io.containerd.cri.v1.images\""),
        };
        let mut base = format!("version = {version}\n");
        let generated = self.host.text(&self.containerd()?.config_path)?.unwrap_or_default();
        base.extend(generated.lines().filter(|line| line.starts_with("imports")).map(|line| format!("{line}\n")));
        base += &format!("[plugins.\"io.containerd.grpc.v1.cri\"]\n[{images}.registry]\n");
        base += &match version {
            2 => format!("[{runtime}.containerd]\n"),
            _ => format!("[grpc]\n[{runtime}]\n[{images}]\n[{images}.pinned_images]\n"),
        };
        let like_runc = self.k3s_detected_runtimes()?.into_iter().filter_map(|(name, program)| Some((name, program?)));
        for (name, program) in [("runc".to_owned(), String::new())].into_iter().chain(like_runc) {
            let table = format!("{runtime}.containerd.runtimes.{name}");
            let options = format!(
                "BinaryName = {}\nSystemdCgroup = {}",
                toml::Value::from(program),
                self.init() == Init::Systemd
            );
            base += &format!("[{table}]\nruntime_type = \"io.containerd.runc.v2\"\n[{table}.options]\n{options}\n");
        }
        Ok(base)
    }

    /// What the template would give, and for each of its lines the template's line, if it has one.
    /// `None` for a template with more logic than the base and the cgroup driver, which only k3s can run.
    pub(in crate::facts) fn render(&self, template: &Template) -> Known<Option<(String, Vec<Option<usize>>)>> {
        let (mut text, mut origins) = (String::new(), Vec::new());
        for (number, line) in crate::values::text::numbered(&template.text) {
            if Some(number) == template.base_line() {
                let base = self.k3s_base(template.version)?;
                origins.extend(base.lines().map(|_| None));
                text += &base;
                continue;
            }
            let driver = (self.init() == Init::Systemd).to_string();
            let line = line.replace("{{ .SystemdCgroup }}", &driver).replace("{{.SystemdCgroup}}", &driver);
            if line.contains("{{") {
                return Ok(None);
            }
            origins.push(Some(number));
            text += &(line + "\n");
        }
        Ok(Some((text, origins)))
    }
}

/// The series of containerd in a k3s release, as far as its config rules go.
fn embedded_version(k3s: &Version) -> Version {
    match k3s.series() {
        (1, 31) if k3s.at_least(1, 31, 6) => Version::new(2, 0),
        _ if k3s.at_least(1, 32, 2) => Version::new(2, 0),
        _ => Version::new(1, 7),
    }
}
