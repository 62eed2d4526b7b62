//! Where one node's own kubelet settings go: kubeadm's patches, k3s's drop-ins, or the unit's extra flags.

use serde_json::Value;

use super::{Facts, yaml};
use crate::settings::{Source, Sourced};
use crate::values::{Evidence, Known};

const OUR_PATCHES: &str = "/etc/nodeready/kubeadm-patches";
pub const EXTRA_ARGS: &str = "KUBELET_EXTRA_ARGS";

impl Facts<'_> {
    /// The operator's, or else ours.
    pub fn kubeadm_patches(&self) -> String {
        self.settings.kubeadm_patches.as_deref().unwrap_or(OUR_PATCHES).to_owned()
    }

    /// `None` before 1.32, when k3s gave the kubelet flags alone.
    pub fn k3s_kubelet_drop_ins(&self) -> Option<String> {
        self.k3s_has(&[(32, 0)]).then(|| format!("{}/agent/etc/kubelet.conf.d", self.k3s_data_dir()))
    }

    /// What is laid over the cluster's config or k3s's defaults, weakest first. A member's file has its patches in it.
    pub(super) fn kubelet_overlays(&self) -> Vec<Sourced<Value>> {
        self.remember("kubelet overlays", || self.read_kubelet_overlays())
    }

    fn patches_and_drop_ins(&self) -> Known<Vec<String>> {
        let mut files = self.glob(&format!("{}/kubeletconfiguration*", self.kubeadm_patches()))?;
        files.retain(|file| file.ends_with(".yaml") || file.ends_with(".json"));
        Ok([files, self.merged_conf_files(self.kubelet_flag("config-dir").map(|flag| flag.value))?].concat())
    }

    fn read_kubelet_overlays(&self) -> Vec<Sourced<Value>> {
        let mut files = match self.is_k3s() {
            true => self.merged_conf_files(self.k3s_kubelet_drop_ins()),
            false if self.is_member() == Ok(true) => Ok(Vec::new()),
            false => self.patches_and_drop_ins(),
        }
        .unwrap_or_default();
        files.retain(|file| !file.ends_with("/00-k3s-defaults.conf"));
        files.splice(0..0, self.kubelet_flag("config").filter(|_| self.is_k3s()).map(|flag| flag.value));
        let read = |file: String| {
            let document = match yaml::parse(&file, &self.host.text(&file).ok()??).ok()? {
                // A JSON patch, of which the operations on whole keys are followed.
                Value::Array(operations) => {
                    let pair = |one: &Value| {
                        Some((one["path"].as_str()?.trim_start_matches('/').to_owned(), one["value"].clone()))
                    };
                    operations.iter().filter_map(pair).collect()
                }
                document => document,
            };
            Some(Sourced::new(document, Source::Host(file)))
        };
        files.into_iter().filter_map(read).collect()
    }

    /// One item of a setting that is a map, such as `memory` of `kubeReserved`.
    pub fn kubelet_item(&self, flag: &str, key: &str, item: &str) -> Option<Sourced<String>> {
        let Sourced { value: whole, source } = self.kubelet_setting(flag, key)?;
        let Ok(Value::Object(_)) = whole.parse() else {
            let mut pairs = whole.split(',').filter_map(|pair| pair.split_once(['=', '<']));
            return pairs
                .find(|(name, _)| name.trim() == item)
                .map(|(_, value)| Sourced::new(value.to_owned(), source));
        };
        [self.kubelet_configs(), self.kubelet_overlays()].concat().into_iter().rev().find_map(|document| {
            let value = document.value[key].get(item)?;
            Some(Sourced::new(value.as_str().map_or(value.to_string(), str::to_owned), document.source))
        })
    }

    pub fn max_pods(&self) -> u64 {
        self.kubelet_setting("max-pods", "maxPods")
            .and_then(|pods| pods.value.parse::<u32>().ok())
            .filter(|pods| *pods > 0)
            .unwrap_or(110)
            .into()
    }

    /// The file whose flags have the last word, and the line in it that sets them, if there is one.
    pub fn kubelet_extra_args(&self) -> Known<(String, Option<Evidence>)> {
        let unit = self.unit("kubelet.service")?.ok_or("the kubelet has no systemd unit")?;
        let takes_them = unit.value("ExecStart").is_some_and(|start| start.contains(EXTRA_ARGS));
        let file = unit
            .value("EnvironmentFile")
            .map(|file| file.trim_start_matches('-'))
            .filter(|file| takes_them && file.starts_with("/etc/"));
        let file = file.ok_or(format!("the kubelet's unit takes no {EXTRA_ARGS} from a file"))?;
        match self.environment(&unit)?.into_iter().rfind(|variable| variable.name == EXTRA_ARGS) {
            Some(set) if set.evidence.path == file => Ok((file.to_owned(), Some(set.evidence))),
            Some(set) if !set.value.is_empty() => Err(format!("{} sets {EXTRA_ARGS}", set.evidence.place())),
            _ => Ok((file.to_owned(), None)),
        }
    }
}

#[test]
fn before_a_join_drop_ins_beat_patches_and_only_kubeadms_endings_count() {
    let patched = |name: &str| super::fixture::Fixture::ready().file(&format!("{OUR_PATCHES}/{name}"), "maxPods: 20");
    assert_eq!(patched("kubeletconfiguration.yaml").with_facts("", |facts| facts.max_pods()), 20);
    assert_eq!(patched("kubeletconfiguration.yml").with_facts("", |facts| facts.max_pods()), 110);
    let both = patched("kubeletconfiguration.yaml").file("/etc/k.d/a.conf", "maxPods: 30");
    assert_eq!(both.with_facts("kubelet-arg = 'config-dir=/etc/k.d'", |facts| facts.max_pods()), 30);
}
