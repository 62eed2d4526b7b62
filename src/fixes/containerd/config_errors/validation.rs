//! Errors for which the CRI plugin refuses to load. containerd stays up, and only its log says so.

use super::{ConfigError, Severity};
use crate::findings::prelude::*;
use crate::fixes::containerd::edits::{self, SNAPSHOTTERS, handler_key};
use crate::node::containerd::schema::{self, Kind};
use crate::node::containerd::{Config, CriEntry, Entry, Handler, Table};
use crate::plan::{Scalar, TomlEdit};

const TOP_LEVEL: &[(&str, Kind)] = &[
    ("root", Kind::Text),
    ("state", Kind::Text),
    ("oom_score", Kind::Number),
    ("imports", Kind::List),
    ("disabled_plugins", Kind::List),
    ("required_plugins", Kind::List),
];

pub fn errors(config: &Config) -> Vec<ConfigError> {
    let of_cri = |entry: &CriEntry| wrong_type(&entry.entry, entry.spec.as_ref()?.kind, Severity::BreaksCri);
    let mut errors: Vec<_> = config.all_in_effect().filter_map(of_cri).collect();
    for (name, kind) in TOP_LEVEL {
        let entries = config.entries().filter(|entry| entry.is(&[name]));
        errors.extend(entries.filter_map(|entry| wrong_type(entry, *kind, Severity::Fatal)));
    }
    errors.extend(config.entries().filter_map(socket_as_a_url));
    errors.extend(unknown_snapshotter(config));
    errors.extend(legacy_shim_keys(config));
    errors.extend(registry_conflict(config));
    errors.extend(two_cni_dirs(config));
    errors
}

fn breaks(summary: impl Into<String>, entries: &[&CriEntry]) -> ConfigError {
    ConfigError::new(Severity::BreaksCri, summary, entries.iter().map(|entry| entry.entry.evidence.clone()))
}

fn wrong_type(entry: &Entry, kind: Kind, severity: Severity) -> Option<ConfigError> {
    if kind.admits(&entry.value) {
        return None;
    }
    let text = entry.value.as_str();
    let (expected, meant) = match kind {
        Kind::Flag => {
            ("true or false, without quotes", text.and_then(|text| text.to_lowercase().parse().ok()).map(Scalar::Flag))
        }
        Kind::Number => ("a number, without quotes", text.and_then(|text| text.parse().ok()).map(Scalar::Number)),
        Kind::List => ("a list", text.map(|item| Scalar::List(vec![item.to_owned()]))),
        Kind::Text | Kind::Any => ("text in quotes", None),
    };
    let repair = meant.map(|value| Change::edit(&entry.evidence.path, TomlEdit::Set { key: entry.key.clone(), value }));
    let summary = format!("`{}` must be {expected}", entry.key.last()?);
    Some(ConfigError::new(severity, summary, [entry.evidence.clone()]).repaired_by(repair))
}

/// The kubelet's endpoint is a URL, and containerd's address a path. It would listen in a folder called `unix:`.
fn socket_as_a_url(entry: &Entry) -> Option<ConfigError> {
    let is_an_address =
        entry.is(&["grpc", "address"]) || entry.is(&["plugins", "io.containerd.server.v1.grpc", "address"]);
    let path = entry.value.as_str()?.strip_prefix("unix://").filter(|_| is_an_address)?;
    let repair = Change::edit(
        &entry.evidence.path,
        TomlEdit::Set { key: entry.key.clone(), value: Scalar::Text(path.to_owned()) },
    );
    let summary = "the gRPC `address` is a unix:// URL and has to be a path, so containerd listens in the wrong place";
    Some(ConfigError::new(Severity::BreaksCri, summary, [entry.evidence.clone()]).repaired_by([repair]))
}

fn unknown_snapshotter(config: &Config) -> Option<ConfigError> {
    let entry = config.given(&["containerd", "snapshotter"])?;
    let name = entry.entry.value.as_str()?;
    let is_known = SNAPSHOTTERS.contains(&name)
        || config.is_embedded && ["fuse-overlayfs", "nix", "stargz"].contains(&name)
        || config.entries().any(|other| other.is(&["proxy_plugins", name]));
    (!is_known && config.rules.series() <= schema::NEWEST)
        .then(|| breaks(format!("containerd has no snapshotter called {name}"), &[entry]))
}

fn legacy_shim_keys(config: &Config) -> Vec<ConfigError> {
    let settings = &config.settings;
    let is_modern =
        |name: &str| settings.handler(name).is_some_and(|handler| handler.runtime_type.value != Handler::FIRST_SHIM);
    let mut keys = Vec::new();
    if is_modern(&settings.default_handler.value) && !config.has_old_default_runtime() {
        keys.extend([edits::key(&["systemd_cgroup"]), edits::key(&["containerd", "no_pivot"])]);
    }
    for handler in settings.handlers.iter().filter(|handler| is_modern(&handler.name)) {
        keys.extend(["runtime_engine", "runtime_root"].map(|name| handler_key(&handler.name, &[name])));
    }
    let error = |entry: &CriEntry| {
        let name = entry.key.last().map_or("", String::as_str);
        breaks(format!("`{name}` is for containerd's old v1 shim, and keeps CRI from loading"), &[entry])
            .repaired_by([edits::remove(entry)])
    };
    keys.iter().filter_map(|key| config.given(key)).map(error).collect()
}

fn registry_conflict(config: &Config) -> Option<ConfigError> {
    let config_path = config.in_effect(&["registry", "config_path"]);
    // 2.2.0 and 2.2.1 have a default path, which clashes all the same, and which an old table's empty one becomes.
    let has_default = config.rules.series() == (2, 2) && !config.rules.at_least(2, 2, 2);
    if !config_path.map_or(has_default, |entry| entry.entry.says_something() || has_default && entry.table.is_old()) {
        return None;
    }
    let conflicts = |entry: &&CriEntry| match entry.key.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["registry", "mirrors", _] => true,
        ["registry", "configs", _, "tls"] => config.rules.major < 2,
        _ => false,
    };
    let old = config.all_in_effect().find(conflicts)?;
    let summary = format!(
        "registry.{} cannot be set together with config_path; move it to a hosts.toml in that directory",
        old.key[1]
    );
    Some(breaks(summary, &Vec::from_iter([old].into_iter().chain(config_path))))
}

fn two_cni_dirs(config: &Config) -> Option<ConfigError> {
    let (one, many) = (config.given(&["cni", "bin_dir"])?, config.given(&["cni", "bin_dirs"])?);
    // Migration turns an old table's `bin_dir` into `bin_dirs`, and the default list gives way.
    if one.table != Table::Runtime || many.entry.strings().eq(["/opt/cni/bin"]) {
        return None;
    }
    let mut dirs: Vec<_> = many.entry.strings().map(str::to_owned).collect();
    dirs.extend(one.entry.value.as_str().map(str::to_owned).filter(|dir| !dirs.contains(dir)));
    let merge = Change::edit(many.file(), TomlEdit::Set { key: many.entry.key.clone(), value: Scalar::List(dirs) })
        .carrying([Origin::File(one.file().to_owned())]);
    Some(breaks("`bin_dir` and `bin_dirs` cannot both be set", &[one, many]).repaired_by([edits::remove(one), merge]))
}
