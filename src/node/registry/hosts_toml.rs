//! A registry's folder under `config_path`, as containerd's core/remotes/docker/config/hosts.go reads it.

use toml::Value;

use super::{Endpoint, login_of};
use crate::facts::Facts;
use crate::node::containerd;
use crate::values::{Error, Known, path};

pub fn hosts_toml(facts: &Facts, file: &str, registry: &str) -> Known<Vec<Endpoint>> {
    let folder = path::parent(file);
    let Some(text) = facts.host.text(file)? else { return as_dockers(facts, folder, registry) };
    let unused = |line, why: &str| Error::malformed(file, line, format!("{why}, so containerd uses none of it"));
    let line_at = |start| text.bytes().take(start).filter(|byte| *byte == b'\n').count() + 1;
    let malformed = |error: toml::de::Error| unused(error.span().map(|span| line_at(span.start)), "not valid TOML");
    let top = Value::Table(text.trim_start_matches('\u{feff}').parse().map_err(malformed)?);
    let is_before =
        |major, minor, patch| containerd::config(facts).is_ok_and(|config| !config.rules.at_least(major, minor, patch));
    // Older releases log "invalid `host` tree", and go on without the file.
    if top.get("host").is_none() && is_before(1, 7, 32) {
        return as_dockers(facts, folder, registry);
    }
    let endpoint = |base: Endpoint, table: &Value| {
        let capabilities: Vec<_> = strings(table.get("capabilities")).map(str::to_lowercase).collect();
        let is_known =
            |name: &str| ["pull", "resolve", "push"].contains(&name) || name == "referrers" && !is_before(2, 2, 0);
        if !capabilities.iter().all(|name| is_known(name)) {
            return Err(unused(None, "`capabilities` has a word other than pull, resolve and push"));
        }
        let is_lacking = |name: &&str| !capabilities.is_empty() && !capabilities.iter().any(|own| own == name);
        let mut headers = table.get("header").and_then(Value::as_table).into_iter().flatten();
        let header = headers.find(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        let encoded_login = strings(header.map(|(_, value)| value)).last().and_then(|own| own.strip_prefix("Basic "));
        let is_on = |key| table.get(key).and_then(Value::as_bool) == Some(true);
        let mut endpoint = Endpoint {
            skips_verification: is_on("skip_verify"),
            overrides_path: is_on("override_path"),
            lacks: ["pull", "resolve"].into_iter().filter(is_lacking).collect(),
            login: login_of([None, None, encoded_login]),
            ..base
        };
        let files = |value| strings(value).filter(|file| !file.is_empty()).map(|file| path::join(folder, file));
        // A file that stands alone holds both the certificate and its key.
        let pair = |value| Some([files(Some(value)).next()?, files(Some(value)).last()?]);
        let clients: Vec<_> = items(table.get("client")).iter().filter_map(pair).collect();
        endpoint.read_tls(facts, &files(table.get("ca")).collect::<Vec<_>>(), &clients);
        Ok(endpoint)
    };
    let hosts = top.get("host").and_then(Value::as_table).into_iter().flatten();
    let hosts = hosts.map(|(url, table)| endpoint(Endpoint::at(url), table));
    let server = top.get("server").and_then(Value::as_str).filter(|server| !server.is_empty());
    hosts.chain([endpoint(server.map_or(Endpoint::of_registry(registry), Endpoint::at), &top)]).collect()
}

/// Without the file, each .crt in the folder is a CA, and each .cert a client certificate.
fn as_dockers(facts: &Facts, folder: &str, registry: &str) -> Known<Vec<Endpoint>> {
    let with_key = |certificate: String| {
        let key = format!("{}key", certificate.trim_end_matches("cert"));
        let key = if facts.exists(&key) { key } else { certificate.clone() };
        [certificate, key]
    };
    let clients: Vec<_> = facts.glob(&format!("{folder}/*.cert"))?.into_iter().map(with_key).collect();
    let mut endpoint = Endpoint::of_registry(registry);
    endpoint.read_tls(facts, &facts.glob(&format!("{folder}/*.crt"))?, &clients);
    Ok(vec![endpoint])
}

/// Of a value that may be one item or a list.
fn items(value: Option<&Value>) -> &[Value] {
    value.map_or(&[], |value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
}

fn strings(value: Option<&Value>) -> impl Iterator<Item = &str> {
    items(value).iter().filter_map(Value::as_str)
}
