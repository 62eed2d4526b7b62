//! registries.yaml, from which k3s writes containerd's hosts.toml files at each start.

use serde_json::json;

use crate::findings::prelude::*;
use crate::fixes::containerd::registry::{ca_file, origins};
use crate::fixes::containerd::setting;
use crate::host::Node;
use crate::node::registry::endpoints::{Asked, login_of};
use crate::node::registry::{self, Endpoint};
use crate::plan::HEADER;
use crate::targets::k3s::config;
use crate::values::owner;

const REGISTRIES: &str = "/etc/rancher/k3s/registries.yaml";

pub fn file(facts: &Facts) -> String {
    config::value(facts, "private-registry").unwrap_or(REGISTRIES.to_owned())
}

/// By k3s's pkg/agent/containerd/config.go: a registry with any setting gets a hosts.toml, and the rest that of `*`.
pub fn endpoints(facts: &Facts, registry: &str) -> Known<Vec<Endpoint>> {
    let (file, config) = (file(facts), config::registries(facts)?);
    let config_of = |host: &str| match &config["configs"][host] {
        own if own.is_null() && host == "registry-1.docker.io" => &config["configs"]["docker.io"],
        own => own,
    };
    let own = Endpoint::of_registry(registry);
    let (mirror, settings) = (&config["mirrors"][registry], config_of(own.host()));
    let has_settings = settings["auth"].is_object() || settings["tls"].is_object();
    let has_own_file = mirror["endpoint"].get(0).is_some() || has_settings;
    if !has_own_file && let Some(by_hand) = registry::hosts_file(facts, registry) {
        let text = facts.host.text(&by_hand).ok().flatten();
        if text.is_some_and(|text| owner::named_in(&text) != Some("k3s")) {
            return registry::hosts_toml(facts, &by_hand, registry);
        }
    }
    let mirror = if has_own_file { mirror } else { &config["mirrors"]["*"] };
    if mirror["rewrite"].is_object() {
        return Err(Error::failed(format!("{file} has rewrite rules for image names, which only k3s can apply")));
    }
    let complete = |endpoint: Endpoint, tls: Option<&serde_json::Value>| {
        let own = config_of(endpoint.host());
        let tls = tls.unwrap_or(&own["tls"]);
        let mut endpoint = Endpoint {
            skips_verification: tls["insecure_skip_verify"] == true,
            login: login_of(["username", "password", "auth"].map(|key| own["auth"][key].as_str())),
            ..endpoint
        };
        endpoint.read_named_tls(facts, |key| tls[key].as_str());
        endpoint
    };
    let with_scheme = |url: &str| match url.contains("://") {
        true => Endpoint::of_mirror(url),
        false => Endpoint::of_mirror(&Endpoint::of_registry(url).url),
    };
    let urls = mirror["endpoint"].as_array().into_iter().flatten().filter_map(|url| url.as_str());
    let mut all: Vec<_> = urls.map(|url| complete(with_scheme(url), None)).collect();
    if all.is_empty() || has_settings || !config::switch(facts, "disable-default-registry-endpoint") {
        all.push(complete(own, (!has_own_file).then(|| &config["configs"]["*"]["tls"])));
    }
    Ok(all)
}

pub fn configure(facts: &Facts, asked: &Asked) -> Result<Fix, String> {
    let file = file(facts);
    let is_operators = |text: &str| !text.starts_with(HEADER) && !text.trim().is_empty();
    if matches!(facts.node(&facts.canonical(&file)?)?, Node::File(content) if is_operators(&content.text)) {
        return Err(format!(
            "nodeready did not write {file}, so add the registry settings to it by hand, then restart k3s"
        ));
    }
    let (mut config, mut carried) = (json!({"mirrors": {}, "configs": {}}), Vec::new());
    for (registry, endpoints) in asked {
        let mirrors: Vec<_> = endpoints
            .iter()
            .filter(|endpoint| endpoint.host() != Endpoint::of_registry(registry).host())
            // k3s adds no /v2 to an address that has a path.
            .map(|mirror| if mirror.has_path() { mirror.api() } else { mirror.url.clone() })
            .collect();
        if !mirrors.is_empty() {
            config["mirrors"][*registry] = json!({"endpoint": mirrors});
        }
        for endpoint in endpoints {
            carried.extend(origins(registry, endpoint));
            if endpoint.ca.is_some() {
                config["configs"][endpoint.host()]["tls"] = json!({"ca_file": ca_file(endpoint)});
            }
            if let Some((user, password)) = endpoint.login.as_ref().and_then(|login| login.expose().split_once(':')) {
                config["configs"][endpoint.host()]["auth"] = json!({"username": user, "password": password});
            }
        }
    }
    // JSON is YAML that needs no thought about quoting.
    let change = Change::edit(&file, Edit::ours(Grammar::Yaml, &format!("{config:#}\n"))).carrying(carried);
    Ok(setting::then_restart(facts, &format!("write {file}"), vec![change], false))
}
