//! Flaws for which the CRI plugin refuses to load. containerd stays up, and only its log says so.

use toml::Value;

use super::super::writing::{self, handler_key};
use super::{Flaw, Harm};
use crate::checks::prelude::*;
use crate::facts::containerd::schema::Kind;
use crate::facts::containerd::{Config, CriEntry, Fate, Table};
use crate::plan::{Scalar, TomlEdit};

const LEGACY_SHIM: &str = "io.containerd.runtime.v1.linux";

pub fn flaws(config: &Config) -> Vec<Flaw> {
    let mut flaws: Vec<_> =
        config.cri.iter().filter(|entry| entry.fate == Fate::InEffect).filter_map(wrong_type).collect();
    flaws.extend(legacy_shim_keys(config));
    flaws.extend(registry_conflict(config));
    flaws.extend(two_cni_dirs(config));
    flaws
}

fn breaks(summary: impl Into<String>, entries: &[&CriEntry]) -> Flaw {
    Flaw::new(Harm::BreaksCri, summary, entries.iter().map(|entry| entry.entry.evidence.clone()))
}

/// An entry in effect that is neither false nor empty.
fn given<'a>(config: &'a Config, key: &[impl AsRef<str>]) -> Option<&'a CriEntry> {
    config.in_effect(key).filter(|entry| entry.entry.says_something())
}

fn wrong_type(entry: &CriEntry) -> Option<Flaw> {
    let kind = entry.spec.as_ref()?.kind;
    if kind.admits(&entry.entry.value) {
        return None;
    }
    let (expected, meant) = match (kind, &entry.entry.value) {
        (Kind::Flag, Value::String(text)) => {
            ("true or false, without quotes", text.to_lowercase().parse().ok().map(Scalar::Flag))
        }
        (Kind::Flag, _) => ("true or false", None),
        (Kind::List, value) => ("a list", value.as_str().map(|item| Scalar::List(vec![item.to_owned()]))),
        _ => ("text in quotes", None),
    };
    let repair = meant.map(|value| Change::edit(entry.file(), TomlEdit::Set { key: entry.entry.key.clone(), value }));
    Some(breaks(format!("`{}` must be {expected}", entry.key.last()?), &[entry]).repaired_by(repair))
}

fn legacy_shim_keys(config: &Config) -> Vec<Flaw> {
    let settings = &config.settings;
    let is_modern =
        |name: &str| settings.handler(name).is_some_and(|handler| handler.runtime_type.value != LEGACY_SHIM);
    let mut keys = Vec::new();
    if is_modern(&settings.default_handler.value) {
        keys.extend([writing::key(&["systemd_cgroup"]), writing::key(&["containerd", "no_pivot"])]);
    }
    for handler in settings.handlers.iter().filter(|handler| is_modern(&handler.name)) {
        keys.extend(["runtime_engine", "runtime_root"].map(|name| handler_key(&handler.name, &[name])));
    }
    let flaw = |entry: &CriEntry| {
        let name = entry.key.last().map_or("", String::as_str);
        breaks(format!("`{name}` is for containerd's first shim, and keeps CRI from loading"), &[entry])
            .repaired_by([writing::remove(entry)])
    };
    keys.iter().filter_map(|key| given(config, key)).map(flaw).collect()
}

fn registry_conflict(config: &Config) -> Option<Flaw> {
    let config_path = given(config, &["registry", "config_path"])?;
    let conflicts = |entry: &&CriEntry| match entry.key.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["registry", "mirrors", _] => true,
        ["registry", "configs", _, "tls"] => config.rules.major < 2,
        _ => false,
    };
    let old = config.cri.iter().filter(|entry| entry.fate == Fate::InEffect).find(conflicts)?;
    Some(breaks(
        format!("registry.{} cannot be set beside config_path; move it to a hosts.toml there", old.key[1]),
        &[old, config_path],
    ))
}

fn two_cni_dirs(config: &Config) -> Option<Flaw> {
    let (one, many) = (given(config, &["cni", "bin_dir"])?, given(config, &["cni", "bin_dirs"])?);
    // Migration turns an old table's `bin_dir` into `bin_dirs`, and the default list gives way.
    if one.table != Table::Runtime || many.entry.strings().eq(["/opt/cni/bin"]) {
        return None;
    }
    let mut dirs: Vec<_> = many.entry.strings().map(str::to_owned).collect();
    dirs.extend(one.entry.value.as_str().map(str::to_owned).filter(|dir| !dirs.contains(dir)));
    let merge = Change::edit(many.file(), TomlEdit::Set { key: many.entry.key.clone(), value: Scalar::List(dirs) });
    Some(breaks("`bin_dir` and `bin_dirs` cannot both be set", &[one, many]).repaired_by([writing::remove(one), merge]))
}
