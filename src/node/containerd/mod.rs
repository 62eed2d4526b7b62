//! containerd: its installation, the config that its version would make of its files, and what it runs with.

mod effective;
mod files;
mod running;
pub mod schema;
mod settings;

use std::collections::HashMap;
use std::sync::Arc;

use super::runtime;
use crate::excerpt::Shape;
use crate::facts::{Facts, programs, services, unit};
use crate::formats::yaml;
use crate::host::{Program, note_unread};
use crate::targets::{self, Key};
use crate::values::Evidence;
use crate::values::text::lists;
use crate::values::{Error, Known, Version, path};

pub use effective::{CriEntry, Fate, Table};
pub use files::{ConfigFile, Entry, LoadError, Parsed};
pub use running::*;
pub use settings::{CNI_CONF_DIR, CriSettings, Handler};

const DEFAULT_CONFIG: &str = "/etc/containerd/config.toml";
pub const CRICTL: &str = "/etc/crictl.yaml";
pub const DEFAULT_SOCKET: &str = "/run/containerd/containerd.sock";

/// Text by path.
pub type Edited = HashMap<String, String>;

#[derive(Clone, Debug)]
pub struct Installation {
    pub program: String,
    pub version: Known<Version>,
    pub config_path: String,
    /// The unit names the config file, which makes it an error for that to be missing.
    pub config_is_named: bool,
    pub address: Option<String>,
    /// Where it looks for shims and runtimes.
    pub search_path: String,
}

pub struct Config {
    /// The release whose rules were applied: the installed one, or the likeliest.
    pub rules: Version,
    pub root_path: String,
    /// It is k3s's build, which has further snapshotters.
    pub is_embedded: bool,
    /// In the order of loading. None where there is no root file, or up to the one that cannot be loaded.
    pub files: Vec<ConfigFile>,
    pub load_error: Option<LoadError>,
    /// Every key under a CRI table, read or not.
    pub cri: Vec<CriEntry>,
    pub settings: CriSettings,
}

impl Config {
    /// The config version that the files add up to, on releases that keep only one.
    pub fn merged_version(&self) -> i64 {
        effective::merged_version(&self.files, &self.rules)
    }

    /// Whether the CRI tables of version 2 and before count in a file of this version.
    pub fn reads_old_tables(&self, version: Option<i64>) -> bool {
        effective::reads_old_tables(self.merged_version(), version, &self.rules)
    }

    /// On containerd 1, that table beats `default_runtime_name`.
    pub fn has_old_default_runtime(&self) -> bool {
        let kind = self.in_effect(&["containerd", "default_runtime", "runtime_type"]);
        self.rules.major < 2 && kind.is_some_and(|kind| kind.entry.says_something())
    }

    pub fn file(&self, path: &str) -> Option<&ConfigFile> {
        self.files.iter().find(|file| file.path == path)
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.files.iter().flat_map(|file| &file.entries)
    }

    /// The entry that decides a key, which is given as version 2 spells it within the CRI table.
    pub fn in_effect(&self, key: &[impl AsRef<str>]) -> Option<&CriEntry> {
        self.cri.iter().rfind(|entry| entry.fate == Fate::InEffect && entry.is(key))
    }
}

pub fn installation(facts: &Facts) -> Known<Installation> {
    facts.remember("containerd", || {
        if let Some(embedded) = runtime::embedded(facts) {
            return (embedded.installation)(facts);
        }
        let is_openrc = services::init(facts) == services::Init::OpenRc;
        let unit = unit::find(facts, "containerd.service")?.filter(|_| !is_openrc);
        let words = match &unit {
            Some(unit) => unit::command_line(facts, unit)?,
            None if is_openrc => services::openrc::command_line(facts, "containerd", &[])?,
            None => Vec::new(),
        };
        let environment = unit.as_ref().map(|unit| unit::environment(facts, unit)).transpose()?.unwrap_or_default();
        let own_path =
            environment.iter().rfind(|variable| variable.name == "PATH").map(|variable| variable.value.as_str());
        let started = words.iter().find(|word| path::name(&word.text) == "containerd").map(|word| word.text.as_str());
        let name = started.unwrap_or("containerd");
        let missing = if name.contains('/') && programs::find(facts, "containerd").is_some() {
            format!("{name}, which its unit starts, does not exist")
        } else {
            "containerd is not installed".to_owned()
        };
        let program = programs::find(facts, name).ok_or(Error::absent(missing))?;
        let flag = |long, short| {
            unit::flag(&words, long).or_else(|| unit::flag(&words, short)).map(|word| path::join("/", &word.text))
        };
        let config = flag("--config", "-c");
        Ok(Installation {
            version: programs::version_of(facts, &program),
            config_is_named: config.is_some(),
            config_path: config.unwrap_or(DEFAULT_CONFIG.to_owned()),
            address: flag("--address", "-a"),
            search_path: format!("{}:{}", path::parent(&program), own_path.unwrap_or(Program::PATH)),
            program,
        })
    })
}

/// Nothing may rest on the defaults that stand in for a config which containerd cannot load.
pub fn config(facts: &Facts) -> Known<Arc<Config>> {
    let config = config_however_broken(facts)?;
    let why = match &config.load_error {
        None => return Ok(config),
        Some(LoadError::Syntax { evidence, .. }) => Error::malformed(&evidence.path, evidence.line, "not valid TOML"),
        Some(LoadError::Template { evidence, .. }) => {
            Error::malformed(&evidence.path, evidence.line, "k3s cannot render this template")
        }
        Some(LoadError::Missing { path, by: None }) => Error::malformed(path, None, "it does not exist"),
        Some(LoadError::Missing { by: Some(by), .. }) => {
            Error::malformed(&by.0.evidence.path, by.0.evidence.line, "it imports a file that does not exist")
        }
    };
    note_unread(&why);
    Err(why)
}

pub fn config_however_broken(facts: &Facts) -> Known<Arc<Config>> {
    facts.remember("containerd config", || config_with(facts, &Edited::new()).map(Arc::new))
}

/// The config as it would be if some files had other text, which is how a repair is tried before it is made.
pub fn config_with(facts: &Facts, edited: &Edited) -> Known<Config> {
    let installation = installation(facts)?;
    let (files, load_error) = files::config_files(facts, &installation, edited)?;
    let rules = installation.version.clone().unwrap_or_else(|_| likely_release(facts, &installation, &files));
    let cri = effective::classify(&files, &rules);
    let settings =
        CriSettings::from_files(&cri, &installation, &rules, || default_cni_dirs(facts, &installation, &rules));
    let is_embedded = runtime::is_embedded(facts);
    Ok(Config { rules, root_path: installation.config_path, is_embedded, files, load_error, cri, settings })
}

/// The socket that the kubelet is to use.
pub fn cri_socket(facts: &Facts) -> String {
    let configured = || {
        let config = config_however_broken(facts).ok()?;
        let is_address = |entry: &&Entry| {
            entry.is(&["grpc", "address"]) || entry.is(&["plugins", "io.containerd.server.v1.grpc", "address"])
        };
        let address = config.entries().rfind(is_address)?.value.as_str()?;
        address.starts_with('/').then(|| address.to_owned())
    };
    (facts.settings.cri_socket.as_ref().map(ToString::to_string))
        .or_else(|| Some(targets::value(facts, Key::RuntimeEndpoint)?.trim_start_matches("unix://").to_owned()))
        .or_else(|| installation(facts).ok()?.address)
        .or_else(configured)
        .or_else(|| {
            runtime::socket_of_the_only_other(facts).filter(|_| !runtime::is_embedded(facts)).map(str::to_owned)
        })
        .unwrap_or(DEFAULT_SOCKET.to_owned())
}

/// The socket that crictl is told to use.
pub fn crictl_endpoint(facts: &Facts) -> Option<String> {
    let config = yaml::parse(CRICTL, &facts.host.text(CRICTL).ok()??).ok()?;
    config["runtime-endpoint"].as_str().filter(|endpoint| !endpoint.is_empty()).map(str::to_owned)
}

/// Where no version can be had: newer config versions need newer releases, and 2.0 dropped the old shims.
fn likely_release(facts: &Facts, installation: &Installation, files: &[ConfigFile]) -> Version {
    let has_old_shim =
        programs::find_in(facts, "containerd-shim-runc-v1", path::parent(&installation.program)).is_some();
    match files.first().and_then(|root| root.version) {
        Some(4..) => Version::new(2, 3),
        None | Some(1 | 2) if has_old_shim => Version::new(1, 7),
        _ => Version::new(2, 1),
    }
}

/// Debian builds containerd with a default of its own. A running host can ask; in a tree the binary shows it.
fn default_cni_dirs(facts: &Facts, installation: &Installation, rules: &Version) -> Option<Vec<String>> {
    const DEBIANS: &str = "/usr/lib/cni";
    facts.remember("default CNI folders", || {
        if runtime::is_embedded(facts) {
            return None;
        }
        let Ok(defaults) = programs::said_of_itself(facts, &installation.program, &["config", "default"]) else {
            let binary =
                facts.host.expect(&installation.program, Shape::Program).read(&installation.program).ok()??;
            let is_debians = rules.major < 2 && binary.windows(DEBIANS.len()).any(|bytes| bytes == DEBIANS.as_bytes());
            return is_debians.then(|| vec![DEBIANS.to_owned()]);
        };
        let plugins = defaults.parse::<toml::Table>().ok()?.remove("plugins")?;
        let cni = plugins.as_table()?.values().find_map(|plugin| plugin.get("cni"))?;
        let listed = cni.get("bin_dirs").and_then(toml::Value::as_array).into_iter().flatten();
        let dirs = listed.chain(cni.get("bin_dir")).filter_map(toml::Value::as_str);
        Some(dirs.filter(|dir| !dir.is_empty()).map(str::to_owned).collect())
    })
}

/// The first flag in its unit that cmd/containerd/command/main.go lacks.
pub fn unknown_flag(facts: &Facts) -> Known<Option<Evidence>> {
    facts.host.recorded_or("containerd's unknown flag", || {
        let Some(unit) = unit::find(facts, "containerd.service")?.filter(|_| !facts.host.is_snapshot()) else {
            return Ok(None);
        };
        let words = unit::command_line(facts, &unit)?;
        let own = words.iter().skip_while(|word| path::name(&word.text) != "containerd").skip(1);
        let mut flags =
            own.filter_map(|word| Some((word.text.split('=').next().filter(|name| name.starts_with('-'))?, word)));
        let unknown =
            flags.find(|(name, _)| !lists("config c log-level l address a root state", name.trim_start_matches('-')));
        Ok(unknown.map(|(name, word)| Evidence { text: name.to_owned(), ..word.evidence.clone() }))
    })
}
