//! Keys that are in the config and that containerd ignores, mostly without logging it.

use super::{ConfigError, Severity};
use crate::findings::prelude::*;
use crate::fixes::containerd::edits;
use crate::node::containerd::{Config, CriEntry, Fate, Table, schema};
use crate::plan::{Scalar, TomlEdit};

pub fn errors(config: &Config) -> Vec<ConfigError> {
    // A dump of another release's defaults is full of empty keys, and a key that is also set where it counts does no harm.
    let matters = |entry: &&CriEntry| {
        entry.entry.says_something()
            && config.in_effect(&entry.key).is_none_or(|other| other.entry.value != entry.entry.value)
    };
    let (unread, others): (Vec<_>, Vec<_>) =
        config.cri.iter().filter(matters).partition(|entry| is_table_unread(config, entry));
    let of_keys = others.into_iter().filter_map(|entry| one_key(config, entry));
    unread_tables(config, &unread).into_iter().chain(of_keys).collect()
}

/// Whether the key is in its right place within a table that this config version does not read.
fn is_table_unread(config: &Config, entry: &CriEntry) -> bool {
    entry.fate == Fate::WrongTable && (entry.table.is_old() || config.rules.major < 2)
}

/// Puts a key where it counts, unless it is set there already.
fn relocate(config: &Config, entry: &CriEntry, key: &[String], to: Vec<String>) -> Change {
    match config.in_effect(key) {
        Some(_) => edits::remove(entry),
        None => Change::edit(entry.file(), TomlEdit::Move { from: entry.entry.key.clone(), to }),
    }
}

fn unread_tables(config: &Config, entries: &[&CriEntry]) -> Option<ConfigError> {
    let first = entries.first()?;
    let file = config.file(first.file())?;
    let can_decide = config.files.iter().filter(|other| config.rules.series() < (2, 3) || other.path == file.path);
    let deciding = can_decide.rev().find(|file| file.version > Some(1) && config.merged_version() > 1);
    let move_to =
        |table, entry: &CriEntry| relocate(config, entry, &entry.key, edits::spell_in(table, &entry.key, config));
    let mut repair = Vec::new();
    let why = match deciding.and_then(|file| Some((file, file.version?))) {
        // Without a version, containerd 1 reads only `plugins.cri`, and 2.0 to 2.2 only the newest tables.
        None => {
            repair.extend(config.files.iter().flat_map(|file| edits::raise_version(file, 2)));
            let in_new_tables = entries.iter().filter(|entry| !entry.table.is_old());
            repair.extend(in_new_tables.map(|entry| move_to(Table::Grpc, entry)));
            "the config has no `version = 2`".to_owned()
        }
        Some((_, version)) if config.rules.major < 2 || version < 3 => {
            repair.extend(entries.iter().map(|entry| move_to(Table::Grpc, entry)));
            format!("containerd {} does not read that table under config version 2", config.rules)
        }
        Some((deciding, version)) => {
            repair.extend(entries.iter().map(|entry| move_to(Table::Runtime, entry)));
            let affected = config.files.iter().filter(|file| entries.iter().any(|entry| entry.file() == file.path));
            repair
                .extend(affected.filter(|file| file.version == Some(2)).map(|file| edits::set_version(&file.path, 3)));
            format!("{} makes this a version {version} config, which uses different table names", deciding.path)
        }
    };
    let stated = deciding.and_then(|file| file.entry(&["version"])).map(|entry| entry.evidence.clone());
    let evidence = stated.into_iter().chain(entries.iter().take(5).map(|entry| entry.entry.evidence.clone()));
    let summary = format!("the settings under [plugins.\"{}\"] are ignored: {why}", first.table.name());
    let error = ConfigError::new(Severity::Misread, summary, evidence).repaired_by(repair);
    Some(ConfigError { voids: entries.iter().map(|entry| entry.key.clone()).collect(), ..error })
}

fn one_key(config: &Config, entry: &CriEntry) -> Option<ConfigError> {
    let name = entry.entry.key.last().map_or("", String::as_str);
    let put_right = |key: &[String]| Some(relocate(config, entry, key, edits::spell(config, entry.file(), key)));
    let mut meant = entry.key.clone();
    let (summary, repair) = match &entry.fate {
        Fate::InEffect | Fate::Overridden => return None,
        // The replacing table has its own value for the key, as any later file may.
        Fate::Wiped { .. } if config.in_effect(&entry.key).is_some() => return None,
        Fate::Wiped { by } => {
            let copy =
                TomlEdit::Copy { key: edits::spell(config, by, &entry.key), toml: entry.entry.value.to_string() };
            let copy = Change::edit(by, copy).carrying([Origin::File(entry.file().to_owned())]);
            (format!("{by} replaces a whole table of {}, whose keys are lost", entry.file()), Some(copy))
        }
        Fate::WrongTable => (format!("`{name}` is in the wrong table"), put_right(&entry.key)),
        Fate::MisnamedTable => (
            format!("the table [plugins.\"{}\"] is misspelt or is missing its quotes", entry.table.name()),
            put_right(&entry.key),
        ),
        Fate::OtherRelease if entry.is(&["cni", "bin_dirs"]) && config.in_effect(&["cni", "bin_dir"]).is_none() => {
            meant = edits::key(&["cni", "bin_dir"]);
            let value = Scalar::Text(entry.entry.strings().next()?.to_owned());
            let set = TomlEdit::Set { key: edits::spell(config, entry.file(), &meant), value };
            let summary = format!("containerd {} ignores `bin_dirs`, and has only `bin_dir`", config.rules);
            (summary, Some(Change::edit(entry.file(), set)))
        }
        Fate::OtherRelease => (format!("containerd {} ignores `{name}`", config.rules), Some(edits::remove(entry))),
        Fate::Unknown => match schema::correct(&entry.key) {
            Some(key) => {
                meant = key;
                (format!("`{name}` is ignored; the key is `{}`", meant.join(".")), put_right(&meant))
            }
            None if config.rules.series() > schema::NEWEST => return None,
            None => (format!("`{}` is not a key that containerd knows", entry.key.join(".")), None),
        },
    };
    let error = ConfigError::new(Severity::Ignored, summary, [entry.entry.evidence.clone()]).repaired_by(repair);
    Some(ConfigError { voids: vec![meant], ..error })
}
