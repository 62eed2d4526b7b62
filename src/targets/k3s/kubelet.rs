//! The kubelet inside k3s, which gets k3s's defaults, the drop-ins and `kubelet-arg`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{K3s, config, service};
use crate::facts::resolver::{self, RESOLV_CONF, RESOLVED};
use crate::facts::unit::Word;
use crate::facts::{Facts, programs};
use crate::fixes::kubelet::as_yaml;
use crate::formats::Grammar;
use crate::node::kubelet;
use crate::node::runtime;
use crate::node::runtime::Runtime;
use crate::plan::Fix;
use crate::plan::{Change, Edit};
use crate::settings::Sourced;
use crate::targets::{Key, Kubelet, KubeletSetting};
use crate::values::{Error, Known, path};

const K3S_COPIED_FILE: &str = "10-cli-config.conf";
const K3S_COPIED_FOLDER: &str = "20-cli-config-dir";

impl Kubelet for K3s {
    fn service(&self, facts: &Facts) -> String {
        service::find(facts)
    }

    fn runtime(&self, facts: &Facts) -> Runtime {
        match config::value(facts, "container-runtime-endpoint") {
            _ if config::switch(facts, "docker") => Runtime::Other("Docker"),
            None => Runtime::Embedded(&super::runtime::EMBEDDED),
            Some(endpoint) if facts.settings.cri_socket.as_deref().unwrap_or(&endpoint).contains("containerd") => {
                Runtime::Containerd
            }
            Some(endpoint) => Runtime::Other(runtime::other_at(&endpoint).unwrap_or("not containerd")),
        }
    }

    fn kubelet_program(&self, facts: &Facts) -> Option<String> {
        programs::find(facts, "k3s")
    }

    fn kubelet_kubeconfig(&self, facts: &Facts) -> String {
        format!("{}/agent/kubelet.kubeconfig", super::data_dir(facts))
    }

    fn kubelet_words(&self, facts: &Facts) -> Vec<Word> {
        let Ok(Some(args)) = config::setting(facts, "kubelet-arg") else { return Vec::new() };
        let word =
            |arg: &String| Word { text: format!("--{}", arg.trim_start_matches('-')), evidence: args.evidence.clone() };
        args.values.iter().map(word).collect()
    }

    /// k3s has no base config file. Its defaults for the kubelet are in its target's table.
    fn kubelet_configs(&self, _: &Facts) -> Vec<Sourced<Value>> {
        Vec::new()
    }

    fn kubelet_overlays(&self, facts: &Facts) -> Known<Vec<Sourced<Value>>> {
        kubelet::read_configs(facts, config_files(facts)?)
    }

    /// By locateOrGenerateResolvConf in pkg/agent/config/config.go.
    fn takes_resolved(&self, facts: &Facts) -> bool {
        let suits = |file| {
            let found = resolver::read(facts, file).ok().flatten();
            found.is_some_and(|found| found.suit_pods() && found.link_local().is_none())
        };
        !suits(RESOLV_CONF) && suits(RESOLVED)
    }

    fn set_kubelet_flag(&self, facts: &Facts, flag: &str, key: Key, value: &str) -> Known<Vec<Change>> {
        let key = super::settings::name_of(key);
        let later = config::setting_after(facts, &config::our_drop_in(key), key)?;
        match kubelet::flag(facts, flag).map(|set| set.source.to_string()).or(later.map(|set| set.evidence.place())) {
            Some(place) => Err(Error::failed(format!("{place} sets it"))),
            None => Ok(vec![config::set(facts, key, key, value)]),
        }
    }

    fn configure_kubelet(&self, facts: &Facts, name: &str, settings: &[KubeletSetting]) -> (String, Change) {
        let Some(folder) = drop_ins(facts) else {
            let flags: Value = settings.iter().map(as_flag).collect();
            return ("k3s's config".to_owned(), config::set(facts, name, "kubelet-arg+", flags));
        };
        let body =
            format!("apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n{}", as_yaml(settings));
        let change = Change::edit(format!("{folder}/10-nodeready-{name}.conf"), Edit::ours(Grammar::Yaml, &body));
        (folder, change)
    }

    /// k3s asks its server for new ones at each start.
    fn renew_credentials(&self, facts: &Facts) -> Option<Fix> {
        Some(crate::fixes::kubelet::with_start(facts, "renew k3s's certificates", Vec::new()))
    }

    /// pkg/agent/run.go
    fn runs_pods(&self, facts: &Facts) -> bool {
        !config::switch(facts, "disable-agent")
    }
}

fn as_flag((flag, _, value): &KubeletSetting) -> String {
    let sign = if flag.starts_with("eviction") { '<' } else { '=' };
    let item = |(name, value): (&String, &Value)| format!("{name}{sign}{}", value.as_str().unwrap_or_default());
    let list = value.as_object().map(|items| items.iter().map(item).collect::<Vec<_>>().join(","));
    format!("{flag}={}", list.unwrap_or(value.to_string()))
}

/// `None` before 1.32, when k3s gave the kubelet flags alone.
pub fn drop_ins(facts: &Facts) -> Option<String> {
    super::has_feature(facts, &[(32, 0)]).then(|| format!("{}/agent/etc/kubelet.conf.d", super::data_dir(facts)))
}

/// At each start k3s writes its defaults into the folder, and copies there what `config` and `config-dir` name. It
/// never removes a copy (pkg/daemons/agent/agent.go).
fn config_files(facts: &Facts) -> Known<Vec<String>> {
    let [config, named_folder] = ["config", "config-dir"].map(|name| Some(kubelet::flag(facts, name)?.value));
    let Some(folder) = drop_ins(facts) else { return Ok(Vec::from_iter(config)) };
    let is_outside = |named: &String| !named.starts_with(&folder);
    let copies = named_folder.filter(is_outside).into_iter().chain([format!("{folder}/{K3S_COPIED_FOLDER}")]);
    let mut files = BTreeMap::new();
    let stale = if facts.retries_a_join { self::copies(facts)? } else { Vec::new() };
    let (own, copied) = (facts.merged_conf_files([folder.clone()])?, facts.merged_conf_files(copies)?);
    for (place, found) in [("", own), (K3S_COPIED_FOLDER, copied)] {
        let current = found.into_iter().filter(|file| !stale.contains(file));
        files.extend(current.map(|file| (format!("{place}{}", path::name(&file)), file)));
    }
    files.remove("00-k3s-defaults.conf");
    files.extend(config.filter(is_outside).map(|file| (K3S_COPIED_FILE.to_owned(), file)));
    Ok(files.into_values().collect())
}

/// Those copies, which k3s makes again if it is still told to.
pub fn copies(facts: &Facts) -> Known<Vec<String>> {
    let Some(folder) = drop_ins(facts) else { return Ok(Vec::new()) };
    let mut files = facts.merged_conf_files([format!("{folder}/{K3S_COPIED_FOLDER}")])?;
    files.extend(Some(format!("{folder}/{K3S_COPIED_FILE}")).filter(|file| facts.exists(file)));
    Ok(files)
}

#[test]
fn what_k3s_copies_among_its_drop_ins_counts_in_its_place() {
    let pods = |count: u32| crate::node::fixture::kubelet_config(&format!("maxPods: {count}"));
    let host = crate::node::fixture::Fixture::ready_for_k3s()
        .file("/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/05-a.conf", &pods(5))
        .file("/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/10-cli-config.conf", &pods(9))
        .file("/etc/k.yaml", &pods(10))
        .file("/etc/k.d/00.conf", &pods(20));
    let with = |args: &str| host.with_facts(&format!("kubelet-arg = [{args}]"), kubelet::max_pods);
    assert_eq!(["", "'config=/etc/k.yaml'", "'config-dir=/etc/k.d', 'config=/etc/k.yaml'"].map(with), [9, 10, 20]);
}
