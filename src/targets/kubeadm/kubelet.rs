//! The kubelet as its own service, with the cluster's config and this node's patches.

use serde_json::Value;

use super::Kubeadm;
use crate::excerpt::Shape;
use crate::facts::services::{Init, openrc};
use crate::facts::unit::{self, Word};
use crate::facts::{Facts, programs, services};
use crate::fixes::kubelet::as_yaml;
use crate::formats::{Grammar, yaml};
use crate::host::Tracked;
use crate::node::kubelet::KUBECONFIG;
use crate::node::kubelet::files::or_note_unread;
use crate::node::runtime;
use crate::node::runtime::Runtime;
use crate::node::{cluster, kubelet};
use crate::plan::Fix;
use crate::plan::{ArgumentEdit, Change, Edit, Place};
use crate::settings::{Role, Source, Sourced};
use crate::targets::{Key, Kubelet, KubeletSetting};
use crate::values::{Arguments, Error, ErrorKind, Known};

const OUR_PATCHES: &str = "/etc/nodeready/kubeadm-patches";
const EXTRA_ARGS: &str = "KUBELET_EXTRA_ARGS";

impl Kubelet for Kubeadm {
    fn service(&self, _: &Facts) -> String {
        "kubelet".to_owned()
    }

    fn runtime(&self, facts: &Facts) -> Runtime {
        let of_member = || {
            let endpoint = || kubelet::setting(facts, "container-runtime-endpoint", "containerRuntimeEndpoint");
            // A config that cannot be read is another check's to report.
            Some(Tracked::during(|| (kubelet::is_member(facts) == Ok(true)).then(endpoint)).unchecked()??.value)
        };
        let given = facts.settings.cri_socket.as_ref().map(ToString::to_string);
        let endpoint = given.or_else(of_member).or_else(|| runtime::socket_of_the_only_other(facts).map(str::to_owned));
        endpoint.and_then(|endpoint| runtime::other_at(&endpoint)).map_or(Runtime::Containerd, Runtime::Other)
    }

    fn fetch_kubelet_config(&self, facts: &Facts) -> Option<Fix> {
        super::repair::fetch_kubelet_config(facts)
    }

    fn renew_credentials(&self, facts: &Facts) -> Option<Fix> {
        super::repair::use_rotated_certificate(facts).or_else(|| super::repair::bootstrap_again(facts))
    }

    fn clear_up_after_renewal(&self, facts: &Facts) -> Option<Fix> {
        super::repair::remove_bootstrap_files(facts)
    }

    /// The one that its unit starts, or else the one on the path.
    fn kubelet_program(&self, facts: &Facts) -> Option<String> {
        let started = kubelet::words(facts).into_iter().next().filter(|word| word.text.ends_with("kubelet"));
        programs::find(facts, started.as_ref().map_or("kubelet", |word| &word.text))
    }

    fn kubelet_kubeconfig(&self, facts: &Facts) -> String {
        let file = unit::flag(&kubelet::words(facts), "--kubeconfig").map_or(KUBECONFIG.to_owned(), |word| word.text);
        facts.host.expect(&file, Shape::Yaml);
        file
    }

    fn kubelet_words(&self, facts: &Facts) -> Vec<Word> {
        if services::init(facts) == Init::OpenRc {
            return or_note_unread(openrc::command_line(facts, "kubelet", &[kubelet::FLAGS]));
        }
        let unit = unit::find(facts, "kubelet.service").ok().flatten();
        unit.and_then(|unit| unit::command_line(facts, &unit).ok()).unwrap_or_default()
    }

    fn kubelet_configs(&self, facts: &Facts) -> Vec<Sourced<Value>> {
        if kubelet::is_member(facts) == Ok(true) {
            return or_note_unread(kubelet::members_configs(facts));
        }
        // The defaults hold only where there is no cluster to ask.
        let cluster = match cluster::config(facts) {
            Err(why) if why.is(ErrorKind::Absent) => None,
            cluster => or_note_unread(cluster.map(Some)),
        };
        Vec::from_iter(cluster.and_then(|one| Some(Sourced::new(one.kubelet.clone()?, one.source.clone()))))
    }

    /// A member's file has its patches in it.
    fn kubelet_overlays(&self, facts: &Facts) -> Known<Vec<Sourced<Value>>> {
        if kubelet::is_member(facts)? {
            return Ok(Vec::new());
        }
        let patches = facts.glob(&format!("{}/kubeletconfiguration*", patches(facts)))?;
        let drop_ins = facts.merged_conf_files(kubelet::flag(facts, "config-dir").map(|flag| flag.value))?;
        let patches = patches.into_iter().filter(|file| file.ends_with(".yaml") || file.ends_with(".json"));
        let patches = patches.map(|file| patch(facts, file)).collect::<Known<_>>()?;
        Ok([patches, kubelet::read_configs(facts, drop_ins)?].concat())
    }

    /// kubeadm writes this into the kubelet's config at the join.
    fn takes_resolved(&self, facts: &Facts) -> bool {
        let is_running = || services::activity(facts, "systemd-resolved").map(|activity| activity.running);
        kubelet::is_member(facts) != Ok(true)
            && unit::find(facts, "systemd-resolved.service").is_ok_and(|unit| unit.is_some())
            && is_running().unwrap_or(services::starts_at_boot(facts, "systemd-resolved").is_ok_and(|by| by.is_some()))
    }

    fn set_kubelet_flag(&self, facts: &Facts, flag: &str, _: Key, value: &str) -> Known<Vec<Change>> {
        let (place, arguments) = (Place::EnvironmentFile(EXTRA_ARGS), Arguments::setting(&format!("--{flag}"), value));
        Ok(vec![Change::edit(extra_args(facts)?, ArgumentEdit { place, arguments, adds: true })])
    }

    fn rewrite_kubelet_flag(&self, facts: &Facts, flag: &str, value: Option<&str>) -> Option<Vec<Change>> {
        let flag = format!("--{flag}");
        let edit = |word: &Word| {
            let variable = match &word.evidence.path {
                file if file == kubelet::FLAGS => "KUBELET_KUBEADM_ARGS",
                file => (*file == extra_args(facts).ok()?).then_some(EXTRA_ARGS)?,
            };
            let arguments = value.map_or(Arguments::removing(&flag), |value| Arguments::setting(&flag, value));
            let place = Place::EnvironmentFile(variable);
            Some(Change::edit(&word.evidence.path, ArgumentEdit { place, arguments, adds: value.is_some() }))
        };
        let words = kubelet::words(facts);
        words.iter().filter(|word| word.text.replace('_', "-").split('=').next() == Some(&flag)).map(edit).collect()
    }

    fn configure_kubelet(&self, facts: &Facts, name: &str, settings: &[KubeletSetting]) -> (String, Change) {
        let folder = patches(facts);
        let file = format!("{folder}/kubeletconfiguration0{name}+merge.yaml");
        let place = format!(
            "a kubeadm patch; pass --patches {folder} to `kubeadm upgrade node` too, or an upgrade drops the setting"
        );
        (place, Change::edit(file, Edit::ours(Grammar::Yaml, &as_yaml(settings))))
    }
}

/// The operator's, or else ours.
pub fn patches(facts: &Facts) -> String {
    facts.settings.kubeadm_patches.as_deref().unwrap_or(OUR_PATCHES).to_owned()
}

/// That folder, if it is named or has anything in it.
pub fn patches_in_use(facts: &Facts) -> Known<Option<String>> {
    let is_used = facts.settings.kubeadm_patches.is_some() || !facts.names_in(&patches(facts))?.is_empty();
    Ok(is_used.then(|| patches(facts)))
}

fn patch(facts: &Facts, file: String) -> Known<Sourced<Value>> {
    let document = match yaml::parse(&file, &facts.config_file(&file)?.unwrap_or_default())? {
        // A JSON patch, of which the operations on whole keys are followed.
        Value::Array(operations) => {
            let key = |operation: &Value| Some(operation["path"].as_str()?.trim_start_matches('/').to_owned());
            operations.iter().filter_map(|operation| Some((key(operation)?, operation["value"].clone()))).collect()
        }
        document => document,
    };
    Ok(Sourced::new(document, Source::Host(file)))
}

/// The file whose flags have the last word.
fn extra_args(facts: &Facts) -> Known<String> {
    if services::init(facts) == Init::OpenRc {
        return Err(Error::absent("under OpenRC, the kubelet's flags go in command_args of /etc/conf.d/kubelet"));
    }
    let unit = unit::find(facts, "kubelet.service")?.ok_or(Error::absent("the kubelet has no systemd unit"))?;
    // In braces, systemd would pass all the flags as one word.
    let takes_them = unit.value("ExecStart").is_some_and(|start| start.contains(&format!(" ${EXTRA_ARGS}")));
    let file = unit.value("EnvironmentFile").map(|file| file.trim_start_matches('-'));
    let file = file.filter(|file| takes_them && file.starts_with("/etc/"));
    let file =
        file.ok_or(Error::absent(format!("the kubelet's unit does not read {EXTRA_ARGS} from an EnvironmentFile")))?;
    match unit::environment(facts, &unit)?.into_iter().rfind(|variable| variable.name == EXTRA_ARGS) {
        Some(set) if set.evidence.path != file && !set.value.is_empty() => {
            Err(Error::failed(format!("{} sets {EXTRA_ARGS}", set.evidence.place())))
        }
        _ => Ok(file.to_owned()),
    }
}

/// What an earlier join has left that would stop this one, or have the kubelet show another cluster's certificate.
pub fn join_leftovers(facts: &Facts) -> Known<Vec<String>> {
    let mut files = facts.glob("/etc/kubernetes/bootstrap-kubelet.conf")?;
    files.extend(facts.glob(KUBECONFIG)?);
    // A control-plane node may have been handed its CA beforehand.
    let is_worker = facts.settings.role == Role::Worker && facts.settings.kubeadm_config.is_none();
    if is_worker && !facts.exists("/etc/kubernetes/pki/ca.key") {
        files.extend(facts.glob("/etc/kubernetes/pki/ca.crt")?);
    }
    files.extend(facts.glob("/var/lib/kubelet/pki/kubelet-client-*.pem")?);
    Ok(files)
}

#[test]
fn before_a_join_drop_ins_beat_patches_and_only_kubeadms_endings_count() {
    use crate::node::fixture::{Fixture, kubelet_config};
    let patched = |name: &str| Fixture::ready().file(&format!("{OUR_PATCHES}/{name}"), "maxPods: 20");
    assert_eq!(patched("kubeletconfiguration.yaml").with_facts("", kubelet::max_pods), 20);
    assert_eq!(patched("kubeletconfiguration.yml").with_facts("", kubelet::max_pods), 110);
    let both = patched("kubeletconfiguration.yaml").file("/etc/k.d/a.conf", &kubelet_config("maxPods: 30"));
    assert_eq!(both.with_facts("kubelet-arg = 'config-dir=/etc/k.d'", kubelet::max_pods), 30);
}
