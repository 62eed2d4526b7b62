//! Turns a k3s template that replaces the stock one, or repeats it, into one that builds on it.

use std::collections::HashMap;

use toml::Value;

use super::proof::{self, Intent};
use crate::formats::k3s_template::{self, BASE, Template};
use crate::formats::toml_file::{self, Entry};
use crate::formats::{LineError, Parsed};
use crate::values::text;

/// The CRI plugin's names. Its keys are compared as if they all stood in one table, `cri`.
const CRI: [&str; 4] =
    ["cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"];

/// What k3s's own template, the base, renders to on this host.
#[derive(Clone, Debug, PartialEq)]
pub struct Rebase {
    pub version: i64,
    /// The tables that it has or may have, which a template must not repeat. Parts of a name are joined by `/`.
    pub tables: Vec<String>,
    /// What it sets, or will set after this fix. A key is listed once for each equivalent value.
    pub settings: Vec<(String, Value)>,
    /// The template fields that it reads, such as `.SystemdCgroup`, and their values.
    pub fields: Vec<(&'static str, String)>,
}

/// A key in the form that `Rebase` has.
pub fn template_key(key: &[String]) -> String {
    match key {
        [plugins, name, rest @ ..] if plugins == "plugins" && CRI.contains(&name.as_str()) => {
            [&["cri".to_owned()], rest].concat().join("/")
        }
        [plugins, name, rest @ ..] if plugins == "plugins" && name == "io.containerd.internal.v1.opt" => {
            [&["plugins".to_owned(), "opt".to_owned()], rest].concat().join("/")
        }
        _ => key.join("/"),
    }
}

fn settings(template: &Template) -> impl Iterator<Item = &Entry> {
    template.entries.iter().filter(|entry| !entry.value.is_table())
}

fn values(template: &Template) -> HashMap<&Vec<String>, &Value> {
    settings(template).map(|entry| (&entry.key, &entry.value)).collect()
}

impl Rebase {
    /// The settings of a template, apart from those of the base.
    pub fn own_settings(&self, file: &str) -> Parsed<Vec<Entry>> {
        Ok(settings(&self.read(file)?).cloned().collect())
    }

    /// Whether a table keeps the meaning that it has in `old` when it is placed after the base.
    fn can_keep(&self, table: &[String], old: &Template) -> bool {
        let (name, plugin) = (template_key(table), table.get(1).filter(|_| table[0] == "plugins"));
        // Plugins have other names in other versions of the config.
        let is_misread =
            plugin.is_some_and(|name| !name.contains('.') || old.version.is_some_and(|own| own != self.version));
        // containerd refuses `mirrors` and `tls` beside the base's `config_path`, and registries.yaml adds logins there.
        let is_taken = |own: &String| own == &name || own.starts_with(&format!("{name}/"));
        !table.is_empty() && !is_misread && !name.starts_with("cri/registry/") && !self.tables.iter().any(is_taken)
    }

    fn provides(&self, entry: &Entry) -> bool {
        let key = template_key(&entry.key);
        // The point of a rebase is that k3s sets these.
        let is_left_to_k3s = key == "version"
            || key == "cri/systemd_cgroup"
            || key.strip_suffix("/SystemdCgroup").is_some_and(|table| self.tables.iter().any(|own| own == table));
        is_left_to_k3s || self.settings.iter().any(|(own, value)| *own == key && *value == entry.value)
    }
}

impl Intent for Rebase {
    type Meaning = Template;

    fn read(&self, file: &str) -> Parsed<Template> {
        k3s_template::read(file, &self.fields)
    }

    /// Tables that the base lacks are kept, and so are all comments.
    fn drafts(&self, file: &str, old: &Template) -> Parsed<Vec<String>> {
        let (mut rebased, mut is_kept) = (format!("{BASE}\n"), false);
        for (number, line) in text::numbered(file.trim_start_matches('\u{feff}')) {
            if let Some(table) = toml_file::header(line) {
                is_kept = self.can_keep(&table, old);
            }
            let is_layout = line.trim_start().starts_with('#') || line.trim().is_empty() && !rebased.ends_with("\n\n");
            if Some(number) != old.base_line && (is_kept || is_layout) {
                rebased += &format!("{line}\n");
            }
        }
        Ok(vec![rebased.replace('\n', proof::line_end(file))])
    }

    fn check(&self, old: &Template, new: &Template) -> Parsed<()> {
        let (before, after) = (values(old), values(new));
        let is_lost = |entry: &&Entry| after.get(&entry.key) != Some(&&entry.value) && !self.provides(entry);
        if let Some(lost) = settings(old).find(is_lost) {
            let name = lost.key.last().map_or("", String::as_str);
            return Err(LineError::new(lost.line, format!("this line sets {name}, which a rewrite would lose")));
        }
        let gained = settings(new).find(|entry| before.get(&entry.key) != Some(&&entry.value)).map(|entry| entry.line);
        let repeated = new.headers.iter().find(|(_, table)| !self.can_keep(table, new)).map(|(line, _)| *line);
        // A key above the first table would land in the base's last one.
        let first_table = new.headers.first().map_or(usize::MAX, |(line, _)| *line);
        let astray = new.entries.iter().map(|entry| entry.line).find(|line| *line < first_table);
        let misplaced = new.base_line.is_none_or(|line| line > first_table).then_some(1);
        match gained.or(repeated).or(astray).or(misplaced) {
            Some(line) => Err(LineError::new(line, "this line would not work unchanged below k3s's base template")),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::plan::Edit;

    /// Each table, and whether a rebase has to refuse it.
    const TABLES: &[(&str, bool)] = &[
        ("# a note\n", false),
        ("[metrics]\naddress = 'own'\n", false),
        ("[[own]]\nlist = [\n  ['own'],\n]\n", false),
        ("[plugins.'io.containerd.grpc.v1.cri'.runc]\ntype = 'v2'\nSystemdCgroup = {{ .SystemdCgroup }}\n", false),
        ("[plugins.'io.containerd.grpc.v1.cri'.other]\nBinaryName = '{{ .Data }}/own'\n", false),
        ("[plugins.'io.containerd.grpc.v1.cri'.crun]\ntype = 'own'\n", true),
        ("[plugins.'io.containerd.grpc.v1.cri']\nkata.type = 'own'\n", true),
        ("[plugins.'io.containerd.grpc.v1.cri'.registry.mirrors.a]\nendpoint = ['own']\n", true),
        ("[plugins.linux]\nruntime = 'own'\n", true),
        ("{{ if .X }}\n", true),
        ("[broken\n", true),
    ];

    proptest! {
        #![proptest_config(crate::values::seeded())]

        #[test]
        fn no_comment_or_own_setting_is_lost_and_once_is_enough(
            tables in prop::sample::subsequence(TABLES, 0..4).prop_shuffle(),
            start in "\u{feff}?(version = 2\n|\\{\\{- template \"base\" \\. \\}\\}\n|)",
            end in "\r?\n",
        ) {
            let edit = Edit::Rebase(Rebase {
                version: 2,
                tables: vec!["cri/runc".into(), "cri/crun".into()],
                settings: vec![("cri/runc/type".into(), "v2".into()), ("cri/crun/type".into(), "v2".into())],
                fields: vec![(".SystemdCgroup", "true".into())],
            });
            let file = (start + &tables.iter().map(|(text, _)| *text).collect::<String>()).replace('\n', &end);
            let rebased = edit.apply("t", &file);
            prop_assert_eq!(rebased.is_err(), tables.iter().any(|(_, is_refused)| *is_refused), "{:?}", rebased);
            if let Ok(once) = rebased {
                for own in ["# a note", "own"] {
                    prop_assert_eq!(once.matches(own).count(), file.matches(own).count());
                }
                prop_assert!(once.contains("template \"base\"") && !once.contains("runc") && !once.contains("version"));
                prop_assert_eq!(edit.apply("t", &once), Ok(once));
            }
        }
    }
}
