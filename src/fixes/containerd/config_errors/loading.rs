//! Errors that stop containerd while it loads its files.

use super::{ConfigError, Severity};
use crate::findings::prelude::*;
use crate::fixes::containerd::edits::{self, key};
use crate::node::containerd::{Config, ConfigFile, Entry, LoadError};
use crate::plan::{Scalar, TomlEdit};

pub fn errors(config: &Config) -> Vec<ConfigError> {
    let mut errors = Vec::from_iter(config.load_error.as_ref().map(load_error));
    for file in &config.files {
        errors.extend(byte_order_mark(config, file));
        errors.extend(version(config, file));
        errors.extend(short_names(config, file));
    }
    errors
}

fn fatal(summary: impl Into<String>, evidence: &Evidence) -> ConfigError {
    ConfigError::new(Severity::Fatal, summary, [evidence.clone()])
}

fn load_error(error: &LoadError) -> ConfigError {
    match error {
        LoadError::Syntax { why, evidence } => {
            fatal(format!("{} is not valid TOML: {why}", evidence.place()), evidence)
        }
        LoadError::Template { why, evidence } => {
            fatal(format!("k3s cannot render the template at {}: {why}", evidence.place()), evidence)
        }
        LoadError::Missing { path, by: None } => {
            let evidence = Evidence::new(path, "does not exist");
            fatal(format!("containerd's unit names {path}, which does not exist"), &evidence)
        }
        LoadError::Missing { path, by: Some(by) } => {
            let (import, written) = &**by;
            let drop_it = TomlEdit::Item { key: import.key.clone(), old: written.clone(), new: None };
            fatal(format!("the config imports {path}, which does not exist"), &import.evidence)
                .repaired_by([Change::edit(&import.evidence.path, drop_it)])
        }
    }
}

fn byte_order_mark(config: &Config, file: &ConfigFile) -> Option<ConfigError> {
    let evidence = Evidence::at(&file.path, 1, "starts with a byte order mark");
    let error = fatal("containerd 2 cannot read a file that starts with a byte order mark", &evidence)
        .repaired_by([Change::edit(&file.path, Edit::DropByteOrderMark)]);
    (file.has_byte_order_mark && config.rules.major >= 2).then_some(error)
}

fn version(config: &Config, file: &ConfigFile) -> Option<ConfigError> {
    let entry = file.entry(&["version"])?;
    // Not `edits::set_version`: the file may spell the key in another case.
    let set = |version| {
        Some(Change::edit(&file.path, TomlEdit::Set { key: entry.key.clone(), value: Scalar::Number(version) }))
    };
    let Some(version) = entry.value.as_integer() else {
        let meant = entry.value.as_str().and_then(|text| text.parse().ok());
        return Some(
            fatal("`version` must be a number without quotes", &entry.evidence).repaired_by(meant.and_then(set)),
        );
    };
    let rules = &config.rules;
    let newest = match rules.series() {
        (..2, _) => 2,
        (2, ..3) => 3,
        (2, 3..=4) => 4,
        _ => i64::MAX,
    };
    if version > newest {
        // Early releases of containerd 1 take any later version for 2.
        let is_refused = rules.at_least(1, 7, 17) || rules.series() == (1, 6) && rules.at_least(1, 6, 32);
        let summary = format!("config version {version} is too new for containerd {rules}");
        let severity = if is_refused { Severity::Fatal } else { Severity::Misread };
        return Some(ConfigError::new(severity, summary, [entry.evidence.clone()]).repaired_by(set(newest)));
    }
    // 2.3 migrates each file on its own, so a drop-in's new tables count whatever version it states.
    let first = config.files.iter().find_map(|file| file.version)?;
    let summary = format!("a drop-in has config version {version}, which is higher than the root file's {first}");
    (rules.series() == (2, 3) && version > first).then(|| fatal(summary, &entry.evidence).repaired_by(set(first)))
}

/// From config version 2 on, a plugin goes by its long name. containerd 2 ignores a short table, but not a short item.
fn short_names(config: &Config, file: &ConfigFile) -> Option<ConfigError> {
    let is_1 = config.rules.major < 2;
    let is_version_1 = if is_1 { config.merged_version() < 2 } else { file.version <= Some(1) };
    if is_version_1 {
        return None;
    }
    let is_short = |entry: &&Entry| match &entry.key[..] {
        [plugins, name] => is_1 && plugins == "plugins" && !name.contains('.'),
        [list] => {
            (list == "disabled_plugins" || list == "required_plugins")
                && entry.strings().any(|name| !name.contains('.'))
        }
        _ => false,
    };
    let entry = file.entries.iter().find(is_short)?;
    // Spelling `cri` out would start containerd without CRI, which is no better.
    let enable_cri = TomlEdit::Item { key: key(&["disabled_plugins"]), old: "cri".to_owned(), new: None };
    let repair = [enable_cri].into_iter().chain(edits::lengthen_names(file)).map(|edit| Change::edit(&file.path, edit));
    let summary = "from config version 2 on, plugins need their long names, in quotes";
    Some(fatal(summary, &entry.evidence).repaired_by(repair))
}
