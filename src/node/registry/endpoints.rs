//! The addresses that a registry's images are pulled from, by our settings and by the runtime's own.

use base64::prelude::{BASE64_STANDARD, Engine};
use toml::Value;

use super::hosts_toml;
use crate::facts::Facts;
use crate::host::http::ClientCertificate;
use crate::node::cluster::certificates;
use crate::node::containerd::{self, Config, Entry};
use crate::node::runtime;
use crate::values::{Known, Secret, path};

pub const CERTS_D: &str = "/etc/containerd/certs.d";

/// The endpoints that the settings ask for, by registry.
pub type Asked<'a> = [(&'a str, Vec<Endpoint>)];

#[derive(Clone, Debug, Default)]
pub struct Endpoint {
    /// As it is written in the runtime's config.
    pub url: String,
    pub ca: Option<String>,
    pub skips_verification: bool,
    /// `user:password`.
    pub login: Option<Secret>,
    /// The URL's path is the API's root, with no `/v2` to be added.
    pub overrides_path: bool,
    pub client_certificates: Vec<ClientCertificate>,
    /// A certificate or key that its config names, and that does not exist.
    pub missing_file: Option<String>,
    /// Those of `pull` and `resolve` that its `capabilities` leave out.
    pub lacks: Vec<&'static str>,
}

impl Endpoint {
    pub fn at(url: &str) -> Self {
        let url = url.trim_end_matches('/');
        Self { url: if url.contains("://") { url.to_owned() } else { format!("https://{url}") }, ..Self::default() }
    }

    /// The registry itself. containerd speaks plain HTTP to this machine, unless the port is HTTPS's.
    pub fn of_registry(registry: &str) -> Self {
        let is_local = ["localhost:", "127.0.0.1:", "[::1]:"].iter().any(|host| registry.starts_with(host))
            && !registry.ends_with(":443");
        match registry {
            "docker.io" => Self::at("registry-1.docker.io"),
            _ if is_local => Self::at(&format!("http://{registry}")),
            _ => Self::at(registry),
        }
    }

    pub fn host(&self) -> &str {
        let address = self.url.rsplit_once('@').or(self.url.split_once("//")).map_or("", |(_, address)| address);
        address.split(['/', '?']).next().unwrap_or_default()
    }

    /// As the older `mirrors` and k3s read an address: any path is the API's root.
    pub fn of_mirror(url: &str) -> Self {
        let mirror = Self::at(url);
        Self { overrides_path: mirror.has_path(), ..mirror }
    }

    /// Adds the CAs in these files, and the client certificates in these pairs of a certificate's file and its key's.
    pub fn read_tls(&mut self, facts: &Facts, cas: &[String], clients: &[[String; 2]]) {
        let mut read = |file: &String| {
            let pem = facts.pem_file(file).ok()?;
            self.missing_file = self.missing_file.take().or(pem.is_none().then(|| file.clone()));
            pem
        };
        let cas: Vec<_> = self.ca.take().into_iter().chain(cas.iter().filter_map(&mut read)).collect();
        self.ca = Some(cas.join("\n")).filter(|pem| !pem.is_empty());
        let client = |[pem, key]: &[String; 2]| {
            Some(ClientCertificate { pem: certificates::blocks(&read(pem)?).concat(), key: Secret::new(read(key)?) })
        };
        self.client_certificates.extend(clients.iter().filter_map(client));
    }

    /// The same from a `tls` table, as containerd 1 and k3s have it.
    pub fn read_named_tls<'a>(&mut self, facts: &Facts, value: impl Fn(&str) -> Option<&'a str>) {
        let file = |key| value(key).filter(|file| !file.is_empty()).map(str::to_owned);
        let client = file("cert_file").zip(file("key_file")).map(<[String; 2]>::from);
        self.read_tls(facts, file("ca_file").as_slice(), client.as_slice());
    }

    pub fn has_path(&self) -> bool {
        self.url.matches('/').count() > 2
    }

    pub fn api(&self) -> String {
        if self.overrides_path || self.url.ends_with("/v2") { self.url.clone() } else { format!("{}/v2", self.url) }
    }
}

/// What the settings ask for: the mirrors, then the registry itself, each with its CA and login.
pub fn asked_endpoints(facts: &Facts, registry: &str) -> Known<Vec<Endpoint>> {
    let registries = &facts.settings.registries;
    let mirrors = registries.mirrors.iter().filter(|(own, _)| **own == *registry).map(|(_, url)| Endpoint::at(url));
    // A mirror's URL with a path is taken as its API's root, which is how Harbor and Artifactory publish theirs.
    let mirrors = mirrors.map(|mirror| Endpoint { overrides_path: mirror.url.contains("/v2/"), ..mirror });
    let has_tls = registries.ca(registry)?.is_some();
    let own = if has_tls && registry != "docker.io" { Endpoint::at(registry) } else { Endpoint::of_registry(registry) };
    let complete = |endpoint: Endpoint, name: &str| {
        Ok(Endpoint { ca: registries.ca(name)?, login: registries.login(name)?, ..endpoint })
    };
    let mirrors = mirrors.map(|mirror| complete(mirror.clone(), mirror.host()));
    mirrors.chain([complete(own, registry)]).collect()
}

/// Where a pull will go once the settings are in effect, in the order of trying.
pub fn endpoints(facts: &Facts, registry: &str) -> Known<Vec<Endpoint>> {
    let mut all = configured_endpoints(facts, registry)?;
    // The fix adds to an address that is there, which keeps the rest of its settings.
    let merged = |asked: Endpoint| match all.iter().find(|configured| configured.url == asked.url).cloned() {
        Some(own) => Endpoint {
            ca: asked.ca.into_iter().chain(own.ca).reduce(|one, other| format!("{one}\n{other}")),
            login: asked.login.or(own.login),
            overrides_path: asked.overrides_path || own.overrides_path,
            ..own
        },
        None => asked,
    };
    let asked = asked_endpoints(facts, registry)?;
    let is_own_asked = asked.last().is_some_and(|own| own.ca.is_some() || own.login.is_some());
    let mut asked: Vec<_> = asked.into_iter().map(merged).collect();
    let own = asked.pop();
    let last = all.pop().filter(|_| !is_own_asked).or(own);
    all.retain(|configured| !asked.iter().any(|endpoint| endpoint.url == configured.url));
    Ok(asked.into_iter().chain(all).chain(last).collect())
}

/// Where a pull goes today. The last is the registry itself, or what stands in for it.
pub fn configured_endpoints(facts: &Facts, registry: &str) -> Known<Vec<Endpoint>> {
    if let Some(embedded) = runtime::embedded(facts) {
        return (embedded.endpoints)(facts, registry);
    }
    let Ok(config) = containerd::config(facts) else { return Ok(vec![Endpoint::of_registry(registry)]) };
    let value = |key: &[&str]| config.in_effect(&[&["registry"], key].concat()).map(|entry| &entry.entry);
    let text = |key: &[&str]| value(key).and_then(|entry| entry.value.as_str());
    let mut endpoints = match hosts_file(facts, registry) {
        Some(file) => hosts_toml(facts, &file, registry)?,
        None => {
            let mirrors = value(&["mirrors", registry, "endpoint"]).or(value(&["mirrors", "*", "endpoint"]));
            let mirrors = mirrors.into_iter().flat_map(Entry::strings).map(Endpoint::of_mirror);
            mirrors.chain([Endpoint::of_registry(registry)]).collect()
        }
    };
    for endpoint in &mut endpoints {
        let host = endpoint.host().to_owned();
        let login = login_of(["username", "password", "auth"].map(|key| text(&["configs", &host, "auth", key])));
        endpoint.login = endpoint.login.take().or(login);
        // containerd 2 has no `tls` there.
        if config.rules.major >= 2 {
            continue;
        }
        endpoint.read_named_tls(facts, |key| text(&["configs", &host, "tls", key]));
        endpoint.skips_verification |=
            value(&["configs", &host, "tls", "insecure_skip_verify"]).is_some_and(|entry| entry.says_something());
    }
    Ok(endpoints)
}

/// Whether the runtime has the login that is asked for. In a snapshot, all logins look alike.
pub fn has_login(facts: &Facts, asked: &Endpoint, configured: &Endpoint) -> bool {
    let exposed = |endpoint: &Endpoint| endpoint.login.as_ref().map(|login| login.expose().to_owned());
    let name = format!("whether {} has its login", asked.host());
    asked.login.is_none() || facts.host.recorded_or(&name, || Ok(exposed(asked) == exposed(configured))) == Ok(true)
}

/// The folders in which containerd looks for each registry's hosts.toml.
pub fn hosts_folders(facts: &Facts) -> Vec<String> {
    let Ok(config) = containerd::config(facts) else { return Vec::new() };
    let stated = config.given(&["registry", "config_path"]).and_then(|entry| entry.entry.value.as_str());
    let has_default = config.rules.series() >= (2, 2) && !has_table(&config, "mirrors");
    let list = stated.or(has_default.then_some("/etc/containerd/certs.d:/etc/docker/certs.d"));
    // The transfer service takes a list for the name of one folder.
    let list = list.filter(|list| !list.contains(':') || !pulls_by_transfer_service(&config));
    list.into_iter().flat_map(|list| list.split(':')).map(str::to_owned).collect()
}

/// The folder whose settings a new hosts.toml for this registry would put out of effect.
pub fn hidden_by_a_hosts_file(facts: &Facts, registry: &str) -> Known<Option<String>> {
    let Some(file) = hosts_file(facts, registry) else { return Ok(None) };
    let folder = path::parent(&file);
    let hides = match facts.exists(&file) {
        true => path::name(folder) == "_default",
        false => !facts.glob(&format!("{folder}/*.c*rt"))?.is_empty(),
    };
    Ok(hides.then(|| folder.to_owned()))
}

/// The hosts.toml that counts for a registry. It need not exist, if its folder does.
pub fn hosts_file(facts: &Facts, registry: &str) -> Option<String> {
    let escaped = registry.rsplit_once(':').map(|(host, port)| format!("{host}_{port}_"));
    let names: Vec<_> = escaped.as_deref().into_iter().chain([registry, "_default"]).collect();
    let roots = hosts_folders(facts);
    let mut folders = roots.iter().flat_map(|root| names.iter().map(move |name| path::join(root, name)));
    folders.find(|folder| facts.exists(folder)).map(|folder| format!("{folder}/hosts.toml"))
}

fn has_table(config: &Config, name: &str) -> bool {
    config.all_in_effect().any(|entry| entry.key.len() > 2 && entry.key[1] == name)
}

/// From 2.1 CRI pulls through the transfer service, unless the config has a setting that only CRI's own puller knows.
fn pulls_by_transfer_service(config: &Config) -> bool {
    let differs = |key: &[&str], usual: Value| config.in_effect(key).is_some_and(|entry| entry.entry.value != usual);
    let pulls_itself = ["mirrors", "configs", "auths"].iter().any(|name| has_table(config, name))
        || differs(&["use_local_image_pull"], false.into())
        || differs(&["image_pull_with_sync_fs"], false.into())
        || differs(&["max_concurrent_downloads"], 3.into())
        || differs(&["containerd", "discard_unpacked_layers"], false.into())
        || differs(&["containerd", "disable_snapshot_annotations"], true.into());
    config.rules.series() >= (2, 1) && !pulls_itself
}

/// From a user and a password, or the two in base64.
pub fn login_of([user, password, encoded]: [Option<&str>; 3]) -> Option<Secret> {
    let decoded = || String::from_utf8(BASE64_STANDARD.decode(encoded?).ok()?).ok();
    let login = user.zip(password).map(|(user, password)| format!("{user}:{password}")).or_else(decoded);
    login.filter(|login| login.len() > 1).map(Secret::new)
}

#[test]
fn k3s_uses_the_wildcard_only_for_a_registry_without_settings() {
    let yaml = "mirrors: {'*': {endpoint: ['localhost:5000']}}\n\
        configs: {'*': {tls: {insecure_skip_verify: true}, auth: {username: a, password: b}}, own.example: {tls: {}}}\n";
    let host = crate::node::fixture::Fixture::ready_for_k3s().file("/etc/rancher/k3s/registries.yaml", yaml).file(
        "/var/lib/rancher/k3s/agent/etc/containerd/certs.d/by-hand.example/hosts.toml",
        "[host.'https://near.example']\n",
    );
    let of = |host: &crate::node::fixture::Fixture, registry| {
        let all = host.with_facts("", |facts| configured_endpoints(facts, registry).unwrap());
        assert!(all.iter().all(|endpoint| endpoint.login.is_none()));
        all.iter().map(|endpoint| format!("{} {}", endpoint.url, endpoint.skips_verification)).collect::<Vec<_>>()
    };
    assert_eq!(of(&host, "any.example"), ["http://localhost:5000 false", "https://any.example true"]);
    assert_eq!(of(&host, "own.example"), ["https://own.example false"]);
    assert_eq!(of(&host, "by-hand.example"), ["https://near.example false", "https://by-hand.example false"]);
    let host = host.file("/etc/rancher/k3s/config.yaml", "disable-default-registry-endpoint: true");
    assert_eq!(of(&host, "any.example"), ["http://localhost:5000 false"]);
}
