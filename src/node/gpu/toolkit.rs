//! NVIDIA's container toolkit, and its settings.

use super::driver;
use crate::facts::services::{self, Init};
use crate::facts::{Facts, containers, programs};
use crate::host::Program;
use crate::node::containerd::{ConfigFile, Entry, LoadError};
use crate::values::{Evidence, Known, Version, path};

/// Where the GPU Operator puts its copy.
pub const OPERATORS_TOOLKIT: &str = "/usr/local/nvidia/toolkit";
/// The default of `gpu-toolkit-version`.
pub const BUNDLED_TOOLKIT: &str = "1.20.0";

pub struct Toolkit {
    /// nvidia-container-runtime.
    pub runtime: String,
    pub version: Known<Version>,
    config: Option<ConfigFile>,
    /// Why its config cannot be read, and where.
    pub config_fault: Option<(String, Evidence)>,
}

impl Toolkit {
    pub const RUNTIME: &str = "nvidia-container-runtime";
    pub const CONFIG: &str = "/etc/nvidia-container-runtime/config.toml";

    pub fn setting(&self, table: &str, key: &str) -> Option<&Entry> {
        self.config.as_ref()?.entry(&[table, key])
    }

    pub fn mode(&self) -> &str {
        self.setting(Self::RUNTIME, "mode").and_then(|entry| entry.value.as_str()).unwrap_or("auto")
    }

    /// Whether a hook gives containers their devices behind runc's back. In doubt, it does.
    pub fn uses_legacy_hook(&self) -> bool {
        self.mode() == "legacy"
            || self.mode() == "auto" && !self.version.as_ref().is_ok_and(|own| own.at_least(1, 18, 0))
    }
}

pub fn toolkit(facts: &Facts) -> Option<Toolkit> {
    let runtime = programs::find_in(facts, Toolkit::RUNTIME, &format!("{}:{OPERATORS_TOOLKIT}", Program::PATH))?;
    let teller = programs::find_in(facts, "nvidia-ctk", path::parent(&runtime)).unwrap_or(runtime.clone());
    let file = facts.host.text(Toolkit::CONFIG).ok().flatten();
    let (config, config_fault) = match file.map(|file| ConfigFile::parse(Toolkit::CONFIG, &file, None)) {
        Some(Err(LoadError::Syntax { why, evidence })) => (None, Some((why, evidence))),
        parsed => (parsed.and_then(Result::ok), None),
    };
    Some(Toolkit { version: programs::version_of(facts, &teller), runtime, config, config_fault })
}

/// On `daemon-reload` systemd applies each container's device list again, which lacks what the legacy hook added.
pub fn reload_takes_gpus_away(facts: &Facts) -> bool {
    // `docker --gpus` calls the hook itself, to which `auto` still means legacy.
    let docker_runs = || services::processes(facts).is_ok_and(|all| all.iter().any(|name| name == "dockerd"));
    let uses_hook = |toolkit: Toolkit| toolkit.uses_legacy_hook() || toolkit.mode() == "auto" && docker_runs();
    services::init(facts) == Init::Systemd
        && driver::loaded_driver(facts).is_some()
        && containers::any_run(facts) != Ok(false)
        && toolkit(facts).is_some_and(uses_hook)
}
