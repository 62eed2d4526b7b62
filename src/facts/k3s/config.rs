//! k3s's settings: config.yaml, its drop-ins in name order, and then the flags of its unit.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use crate::facts::{Facts, unit, yaml};
use crate::values::{Evidence, Known, text};

const CONFIG: &str = "/etc/rancher/k3s/config.yaml";
pub const DROP_IN: &str = "/etc/rancher/k3s/config.yaml.d/90-nodeready.yaml";

#[derive(Clone, Debug)]
pub struct Setting {
    pub values: Vec<String>,
    /// The line that had the last word.
    pub evidence: Evidence,
}

impl Facts<'_> {
    /// What a k3s has left says nothing about a kubeadm node.
    pub fn k3s_setting(&self, key: &str) -> Known<Option<Setting>> {
        if !self.is_k3s() {
            return Ok(None);
        }
        let from_files = self.k3s_files()?.get(key).cloned();
        let unit = ["k3s-agent.service", "k3s.service"].iter().find_map(|name| self.unit(name).ok().flatten());
        let Some(unit) = unit else { return Ok(from_files) };
        let flags = unit::flags(&self.command_line(&unit).unwrap_or_default(), &format!("--{key}"));
        let variable = || {
            let name = if key == "server" {
                "K3S_URL".to_owned()
            } else {
                format!("K3S_{}", key.to_uppercase().replace('-', "_"))
            };
            let variable = self
                .environment(&unit)
                .ok()?
                .into_iter()
                .rfind(|variable| variable.name == name && !variable.value.is_empty())?;
            Some(Setting { values: vec![variable.value], evidence: variable.evidence })
        };
        // The files are turned into flags before the unit's own, and flags beat variables.
        let of_unit = flags.last().map(|last| {
            let earlier = from_files.iter().flat_map(|set| set.values.clone());
            Setting {
                values: earlier.chain(flags.iter().map(|word| word.text.clone())).collect(),
                evidence: last.evidence.clone(),
            }
        });
        Ok(of_unit.or(from_files).or_else(variable))
    }

    pub fn k3s_value(&self, key: &str) -> Option<String> {
        self.k3s_setting(key).ok()??.values.pop().filter(|value| !value.is_empty())
    }

    pub fn k3s_switch(&self, key: &str) -> bool {
        self.k3s_value(key).is_some_and(|value| value == "true")
    }

    /// Where the first file that k3s cannot parse goes wrong.
    pub fn k3s_config_fault(&self) -> Known<Option<String>> {
        Ok(self.k3s_texts()?.iter().find_map(|(path, file)| match yaml::parse(path, file) {
            Ok(Value::String(_)) => Some(format!("{path}: expected lines of `key: value`")),
            parsed => parsed.err(),
        }))
    }

    fn k3s_texts(&self) -> Known<Vec<(String, String)>> {
        let mut paths = vec![CONFIG.to_owned()];
        paths.extend(self.glob(&format!("{CONFIG}.d/*"))?);
        paths.retain(|path| path.ends_with(".yaml") || path.ends_with(".yml"));
        paths.iter().map(|path| Ok((path.clone(), self.host.text(path)?.unwrap_or_default()))).collect()
    }

    fn k3s_files(&self) -> Known<Arc<HashMap<String, Setting>>> {
        self.remember("k3s config", || {
            let mut settings: HashMap<String, Setting> = HashMap::new();
            for (path, file) in self.k3s_texts()? {
                let document: Value = yaml::parse(&path, &file)?;
                for (key, value) in document.as_object().into_iter().flatten() {
                    let names = |line: &str| {
                        line.trim_start_matches(['\u{feff}', '"', '\''])
                            .strip_prefix(key.as_str())
                            .is_some_and(|rest| rest.starts_with([':', ' ', '"', '\'']))
                    };
                    let line = text::numbered(&file).find(|(_, line)| names(line));
                    let evidence = line.map_or(Evidence::new(&path, format!("sets {key}")), |(number, line)| {
                        Evidence::at(&path, number, line)
                    });
                    // `key+` adds to a list, and a plain `key` replaces it.
                    let mut values = key
                        .strip_suffix('+')
                        .and_then(|key| settings.remove(key))
                        .map_or(Vec::new(), |earlier| earlier.values);
                    let items = value
                        .as_array()
                        .map_or(std::slice::from_ref(value), Vec::as_slice)
                        .iter()
                        .filter(|item| !item.is_null());
                    values.extend(items.map(|item| item.as_str().map_or(item.to_string(), str::to_owned)));
                    settings.insert(key.trim_end_matches('+').to_owned(), Setting { values, evidence });
                }
            }
            Ok(Arc::new(settings))
        })
    }
}

#[test]
fn drop_ins_replace_or_append_and_flags_win() {
    let host = crate::facts::fixture::Fixture::ready_for_k3s()
        .file(CONFIG, "\u{feff}# ours\r\nnode-label:\r\n  - a=1\r\nnode-name: file\r\ndocker: false\r\n")
        .file(&format!("{CONFIG}.d/10-empty.yaml"), "# nothing\n")
        .file(DROP_IN, "node-label+: [\"b=2\"]\n")
        .service("k3s-agent", "ExecStart=/usr/local/bin/k3s \\\n  agent \\\n  '--node-name' \\\n  'flag' \\\n");
    host.with_facts("", |facts| {
        let labels = facts.k3s_setting("node-label").unwrap().unwrap();
        assert_eq!(
            (labels.values, labels.evidence.place()),
            (vec!["a=1".to_owned(), "b=2".to_owned()], format!("{DROP_IN}:1"))
        );
        assert_eq!(facts.k3s_value("node-name").unwrap(), "flag");
        assert!(facts.has_embedded_runtime());
    });
}

#[test]
fn repeated_flags_add_to_the_files_list() {
    let host = crate::facts::fixture::Fixture::ready_for_k3s()
        .file(CONFIG, "kubelet-arg: [a=1]\n")
        .service("k3s-agent", "ExecStart=/usr/local/bin/k3s agent --kubelet-arg=b=2 --kubelet-arg c=3\n");
    let values = host.with_facts("", |facts| facts.k3s_setting("kubelet-arg").unwrap().unwrap().values);
    assert_eq!(values, ["a=1", "b=2", "c=3"]);
    assert!(host.file(CONFIG, "node-name:a\n").with_facts("", |facts| facts.k3s_config_fault().unwrap().is_some()));
}
