//! Our drop-in for k3s's config. Each value is JSON, which is YAML that needs no thought about quoting.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::settings::Settings;

/// Keys that are lists. A `+` adds to the operator's own list, where a plain key would replace it.
const LISTS: &[&str] = &["node-label", "node-taint", "disable", "tls-san"];

pub fn text(settings: &Settings, server: &str, token_file: &str) -> String {
    let single = [
        ("server", Some(server)),
        ("token-file", Some(token_file)),
        ("node-name", settings.node_name.as_deref()),
        ("node-ip", settings.node_ip.as_deref()),
        ("node-external-ip", settings.node_external_ip.as_deref()),
    ];
    let pairs = (single.into_iter().filter_map(|(key, value)| Some((key, json!(value?)))))
        .chain(settings.node_labels.iter().map(|label| ("node-label", json!(**label))))
        .chain(settings.node_taints.iter().map(|taint| ("node-taint", json!(**taint))))
        .chain(settings.kubelet_args.iter().map(|arg| ("kubelet-arg", json!(**arg))))
        .chain(settings.advertise_address.map(|address| ("advertise-address", json!(address))))
        .chain(
            settings
                .k3s_args
                .iter()
                .map(|arg| arg.split_once('=').map_or((&**arg, json!(true)), |(key, value)| (key, json!(value)))),
        );
    let mut values: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    pairs.for_each(|(key, value)| values.entry(key).or_default().push(value));
    let line = |(key, values): (&str, Vec<Value>)| match &values[..] {
        [one] if !LISTS.contains(&key) && !key.ends_with("-arg") => format!("{key}: {one}\n"),
        _ => format!("{key}+: {}\n", Value::from(values)),
    };
    values.into_iter().map(line).collect()
}

#[test]
fn lists_are_added_to_and_text_is_quoted() {
    let settings = Settings::from_toml(
        "node-label = 'a=1'\nk3s-arg = ['selinux', 'flannel-iface=a: \"b\" #c', 'kube-proxy-arg=v=2']",
    )
    .unwrap();
    let expected = "flannel-iface: \"a: \\\"b\\\" #c\"\nkube-proxy-arg+: [\"v=2\"]\nnode-label+: [\"a=1\"]\nselinux: true\nserver: \"https://s\"\ntoken-file: \"/t\"\n";
    assert_eq!(text(&settings, "https://s", "/t"), expected);
}
