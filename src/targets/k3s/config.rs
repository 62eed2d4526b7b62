//! k3s's settings, by its pkg/configfilearg: config.yaml, its drop-ins in name order, and the flags of its service.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::runtime::registries;
use super::{releases, service};
use crate::excerpt::Shape;
use crate::facts::Facts;
use crate::formats::{Grammar, go_types, yaml};
use crate::host::note_unread;
use crate::node::{gpu, kubelet, runtime};
use crate::plan::{Change, Edit};
use crate::settings::Role;
use crate::targets;
use crate::values::{Error, Evidence, Known, path, text};

#[cfg(test)]
use crate::node::fixture::Fixture;

const CONFIG: &str = "/etc/rancher/k3s/config.yaml";
/// The name of the drop-in that a join writes.
pub const JOIN_DROP_IN: &str = "90-nodeready.yaml";
/// k3s makes a flag of each key, and of each item of a list.
const TYPES: &str = "\
    no-map: kubelet-arg kubelet-arg.[] kubelet-arg+.[] node-label node-label.[] node-label+.[] node-taint node-taint.[]
    switch: debug docker nonroot-devices prefer-bundled-bin protect-kernel-defaults selinux with-node-id";
/// By pkg/registries of rancher/wharfie.
const REGISTRIES_TYPES: &str = "\
    map: mirrors mirrors.* mirrors.*.rewrite configs configs.* configs.*.auth configs.*.tls
    list: mirrors.*.endpoint
    scalar: mirrors.*.endpoint.[] mirrors.*.rewrite.* configs.*.auth.username configs.*.auth.password
    scalar: configs.*.tls.ca_file configs.*.tls.cert_file configs.*.tls.key_file
    bool: configs.*.tls.insecure_skip_verify";

#[derive(Clone, Debug)]
pub struct Setting {
    pub values: Vec<String>,
    /// The line that had the last word.
    pub evidence: Evidence,
    /// It is a flag of the service, which no file overrides.
    pub is_flag: bool,
}

fn document(facts: &Facts, file: &str, types: &str) -> Known<(String, Value)> {
    facts.host.expect(file, Shape::Yaml);
    let text = facts.config_file(file)?.unwrap_or_default();
    let document = yaml::parse(file, &text)?;
    if !(document.is_object() || document.is_null() || document.as_array().is_some_and(Vec::is_empty)) {
        return Err(Error::malformed(file, None, "expected lines of `key: value`"));
    }
    // A snapshot drops the keys that are read only to check their type, so it records the result.
    let check_types = || go_types::check(types, file, &text, &document);
    facts.host.recorded_or(&format!("whether {file} is sound"), check_types)?;
    Ok((text, document))
}

/// Always `None` on a kubeadm node, whatever files an earlier k3s has left there.
pub fn setting(facts: &Facts, key: &str) -> Known<Option<Setting>> {
    if targets::table(facts).name != "k3s" {
        return Ok(None);
    }
    let has_join_flags = facts.settings.server.is_some() || !facts.settings.k3s_args.is_empty();
    // `is_member` reads a file in the data-dir, so asking it for that key would recurse.
    let is_joining = key != "data-dir" && has_join_flags && kubelet::is_member(facts) == Ok(false);
    // What an earlier try has written is about to be replaced.
    let files = merged(facts, is_joining && facts.settings.server.is_some()).inspect_err(note_unread)?;
    let given = facts.settings.k3s_args.iter().filter(|_| is_joining).filter_map(|arg| {
        let (name, value) = arg.split_once('=').unwrap_or((arg, "true"));
        (name == key).then(|| (value.to_owned(), Evidence::new("--k3s-arg", format!("sets {key}")), false))
    });
    let start = service::start(facts);
    let flags = start.flags(key).into_iter().map(|word| (word.text, word.evidence, true));
    // The files are turned into flags before the service's own, and flags beat variables.
    let set = given.chain(flags).fold(files.get(key).cloned(), |earlier, (value, evidence, is_flag)| {
        let mut values = earlier.map(|set| set.values).unwrap_or_default();
        values.push(value);
        Some(Setting { values, evidence, is_flag })
    });
    Ok(set.or_else(|| {
        let variable = start.variable(key)?;
        Some(Setting { values: vec![variable.value.clone()], evidence: variable.evidence.clone(), is_flag: false })
    }))
}

/// What would have the last word over a drop-in of this name: a flag, or a later drop-in.
pub fn setting_after(facts: &Facts, drop_in: &str, key: &str) -> Known<Option<Setting>> {
    let own = self::drop_in(facts, drop_in);
    let is_later = |file: &str| path::parent(file) == path::parent(&own) && *file > *own;
    Ok(setting(facts, key)?.filter(|set| set.is_flag || is_later(&set.evidence.path)))
}

/// Where a drop-in of this name belongs.
pub fn drop_in(facts: &Facts, name: &str) -> String {
    format!("{}.d/{name}", main_file(facts))
}

/// Here alone the variable beats the flag, and the first flag the later ones.
fn main_file(facts: &Facts) -> String {
    let start = service::start(facts);
    let flag = || start.flags("config").into_iter().next().map(|word| word.text);
    let named = start.variable("config").map(|variable| variable.value.clone()).or_else(flag);
    named.map_or(CONFIG.to_owned(), |file| path::join("/", &file))
}

pub fn value(facts: &Facts, key: &str) -> Option<String> {
    setting(facts, key).ok()??.values.pop().filter(|value| !value.is_empty())
}

pub fn switch(facts: &Facts, key: &str) -> bool {
    value(facts, key).is_some_and(|value| go_types::boolean(&value) == Some(true))
}

/// Fails with the first file that would stop k3s.
pub fn files_are_sound(facts: &Facts) -> Known<()> {
    merged(facts, false)?;
    // Only on a running host: a tree may have had its secrets taken out.
    let is_an_agent =
        facts.is_running_system() && service::role(facts) == Some(Role::Worker) && kubelet::is_member(facts)?;
    if is_an_agent && setting(facts, "server")?.is_none() {
        return Err(Error::malformed(
            &main_file(facts),
            None,
            "no server is set, either in this file or in the k3s service",
        ));
    }
    if runtime::is_embedded(facts) { registries(facts).map(drop) } else { Ok(()) }
}

pub fn registries(facts: &Facts) -> Known<Value> {
    Ok(document(facts, &registries::file(facts), REGISTRIES_TYPES)?.1)
}

fn paths(facts: &Facts) -> Known<Vec<String>> {
    let config = main_file(facts);
    let mut names = facts.names_in(&format!("{config}.d"))?;
    names.retain(|name| [".yaml", ".yml"].iter().any(|ending| name.to_lowercase().ends_with(ending)));
    names.sort();
    let drop_ins = names.iter().map(|name| drop_in(facts, name));
    let is_a_folder = |file: &String| matches!(facts.host.stat(file), Ok(Some(stat)) if stat.is_dir);
    Ok([config].into_iter().chain(drop_ins.filter(|file| !is_a_folder(file))).collect())
}

fn merged(facts: &Facts, without_ours: bool) -> Known<Arc<HashMap<String, Setting>>> {
    facts.remember(&format!("k3s config {without_ours}"), || {
        let mut settings: HashMap<String, Setting> = HashMap::new();
        for path in paths(facts)?.into_iter().filter(|file| !without_ours || path::name(file) != JOIN_DROP_IN) {
            let (file, document) = document(facts, &path, TYPES)?;
            for (key, value) in document.as_object().into_iter().flatten() {
                let evidence = line_that_sets(key, &path, &file);
                // `key+` adds to a list, and a plain `key` replaces it.
                let earlier = key.strip_suffix('+').and_then(|key| settings.remove(key));
                let mut values = earlier.map_or(Vec::new(), |earlier| earlier.values);
                let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                let items = items.iter().filter(|item| !item.is_null());
                values.extend(items.map(|item| item.as_str().map_or(item.to_string(), str::to_owned)));
                settings.insert(key.trim_end_matches('+').to_owned(), Setting { values, evidence, is_flag: false });
            }
        }
        Ok(Arc::new(settings))
    })
}

fn line_that_sets(key: &str, path: &str, file: &str) -> Evidence {
    let sets_key = |line: &str| {
        let rest = line.trim_start_matches(['\u{feff}', '"', '\'']).strip_prefix(key);
        rest.is_some_and(|rest| rest.starts_with([':', ' ', '"', '\'']))
    };
    let line = text::numbered(file).find(|(_, line)| sets_key(line));
    line.map_or(Evidence::new(path, format!("sets {key}")), |(number, line)| Evidence::at(path, number, line))
}

/// A line for k3s's config, in a drop-in of its own. JSON is YAML that needs no thought about quoting.
pub fn set(facts: &Facts, name: &str, key: &str, value: impl Into<Value>) -> Change {
    let line = format!("{key}: {}\n", value.into());
    Change::edit(drop_in(facts, &our_drop_in(name)), Edit::ours(Grammar::Yaml, &line))
}

pub fn our_drop_in(name: &str) -> String {
    format!("91-nodeready-{name}.yaml")
}

/// `None` for a k3s that has no such setting.
pub fn nvidia_as_default(facts: &Facts) -> Option<Change> {
    super::has_feature(facts, releases::DEFAULT_RUNTIME).then(|| set(facts, "gpu", "default-runtime", gpu::HANDLER))
}

#[cfg(test)]
pub const DROP_IN: &str = "/etc/rancher/k3s/config.yaml.d/90-nodeready.yaml";

#[test]
fn drop_ins_replace_or_append_and_flags_win() {
    let host = Fixture::ready_for_k3s()
        .file(CONFIG, "\u{feff}# ours\r\nnode-label:\r\n  - a=1\r\nnode-name: file\r\ndocker: false\r\n")
        .file(&format!("{CONFIG}.d/10-empty.yaml"), "# nothing\n")
        .file(DROP_IN, "node-label+: [\"b=2\"]\n")
        .service("k3s-agent", "ExecStart=/usr/local/bin/k3s \\\n  agent \\\n  '--node-name' \\\n  'flag' \\\n");
    host.with_facts("", |facts| {
        let labels = setting(facts, "node-label").unwrap().unwrap();
        assert_eq!(labels.values, ["a=1", "b=2"]);
        assert_eq!(labels.evidence.place(), format!("{DROP_IN}:1"));
        assert_eq!(value(facts, "node-name").unwrap(), "flag");
        assert!(runtime::is_embedded(facts));
    });
}

#[test]
fn repeated_flags_add_to_the_files_list() {
    let host = Fixture::ready_for_k3s()
        .file(CONFIG, "kubelet-arg: [a=1]\n")
        .service("k3s-agent", "ExecStart=/usr/local/bin/k3s agent --kubelet-arg=b=2 --kubelet-arg c=3\n");
    let values = host.with_facts("", |facts| setting(facts, "kubelet-arg").unwrap().unwrap().values);
    assert_eq!(values, ["a=1", "b=2", "c=3"]);
    assert!(host.file(CONFIG, "node-name:a\n").with_facts("", |facts| files_are_sound(facts).is_err()));
}

#[test]
fn the_service_may_name_another_config_file() {
    let host = |lines: &str| {
        Fixture::ready_for_k3s()
            .file(CONFIG, "node-name: usual\n")
            .file("/srv/a.yaml", "node-name: a\nselinux: yes\n")
            .file("/srv/b.yaml.d/1.YML", "node-name: b\n")
            .folder("/srv/b.yaml.d/old.yaml")
            .service("k3s-agent", lines)
    };
    let read = |facts: &Facts| (value(facts, "node-name").unwrap(), switch(facts, "selinux"), drop_in(facts, "x"));
    let flag = "ExecStart=/usr/local/bin/k3s agent -c /srv/a.yaml\n";
    assert_eq!(host(flag).also_in_a_snapshot("", read), ("a".into(), true, "/srv/a.yaml.d/x".into()));
    let both = format!("{flag}Environment=K3S_CONFIG_FILE=/srv/b.yaml");
    assert_eq!(host(&both).also_in_a_snapshot("", read), ("b".into(), false, "/srv/b.yaml.d/x".into()));
}

#[test]
fn a_join_is_judged_by_its_own_flags_and_not_by_the_last_try() {
    let host = Fixture::ready_for_k3s().file(DROP_IN, "snapshotter: bad\ndocker: true\n");
    let read = |facts: &Facts| (value(facts, "snapshotter").unwrap(), runtime::is_embedded(facts));
    let join = "server = 'a'\nk3s-arg = 'snapshotter=native'";
    assert_eq!(host.also_in_a_snapshot(join, read), ("native".into(), true));
    let member = host.file("/var/lib/rancher/k3s/agent/kubelet.kubeconfig", "");
    assert_eq!(member.also_in_a_snapshot(join, read), ("bad".into(), false));
}
