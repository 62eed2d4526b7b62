//! Kubeconfigs, and the membership that the kubelet's own one proves.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::Value;

use super::certificates::{self, has_certificate};
use crate::excerpt::Shape;
use crate::facts::Facts;
use crate::formats::yaml;
use crate::host::http::Credentials;
use crate::node::kubelet;
use crate::targets;
use crate::values::{Error, ErrorKind, Known, Secret, path};

/// What a kubeconfig gives.
#[derive(Clone)]
pub struct Access {
    pub server: String,
    pub ca: String,
    pub credentials: Known<Credentials>,
}

pub struct Kubeconfig(Value);

impl Kubeconfig {
    pub fn parse(name: &str, text: &str) -> Known<Self> {
        yaml::parse(name, text).map(Self)
    }

    /// The `cluster` or `user` of the current context; without one, the first.
    pub fn current(&self, kind: &str) -> &Value {
        let named = |kind: &str, name: &Value| {
            let items = self.0[format!("{kind}s")].as_array().map_or(&[][..], Vec::as_slice);
            items.iter().find(|item| item["name"] == *name).or(items.first()).map_or(&Value::Null, |item| &item[kind])
        };
        named(kind, &named("context", &self.0["current-context"])[kind])
    }

    pub fn server(&self) -> Option<String> {
        self.current("cluster")["server"].as_str().map(|server| server.trim_end_matches('/').to_owned())
    }

    /// A PEM value that is held in the file itself, under `KEY-data`.
    pub fn embedded(&self, kind: &str, key: &str) -> Option<String> {
        let data = self.current(kind)[format!("{key}-data")].as_str()?;
        String::from_utf8(BASE64_STANDARD.decode(data.split_whitespace().collect::<String>()).ok()?).ok()
    }
}

pub fn member(facts: &Facts) -> Known<Option<Access>> {
    facts.remember("member", || {
        let file = kubelet::kubeconfig(facts);
        let text = facts.config_file(&file)?.filter(|_| kubelet::is_member(facts) != Ok(false));
        let eased = |why: Error| {
            if targets::table(facts).rewrites_node_files && !why.hides() { Error::failed(why) } else { why }
        };
        let access = text.map(|text| access(facts, &file, &text)).transpose().map_err(eased)?;
        Ok(access.map(|access| Access { credentials: access.credentials.map_err(eased), ..access }))
    })
}

/// The kubeconfig that stands in for the pin, and perhaps the token.
pub fn discovery_file(facts: &Facts) -> Known<Option<Access>> {
    facts.settings.discovery_file.as_ref().map(|file| access(facts, &file.path, file.text.expose())).transpose()
}

pub(super) fn access(facts: &Facts, file: &str, text: &str) -> Known<Access> {
    let config = Kubeconfig::parse(file, text)?;
    let pem = |kind, key: &str| match (config.embedded(kind, key), config.current(kind)[key].as_str()) {
        (Some(pem), _) => Ok(pem),
        (None, Some(named)) => {
            let named = path::join(path::parent(file), named);
            facts.host.expect(&named, Shape::Certificates);
            let pem = kubelet::needed_file(facts, &named)?.ok_or(Error::absent(format!("{named} does not exist")))?;
            match key == "client-key" || has_certificate(&pem) {
                true => Ok(pem),
                false => Err(Error::malformed(&named, None, "it holds no certificate")),
            }
        }
        (None, None) => Err(Error::absent(format!("{file} has no {key}"))),
    };
    // The kubelet keeps certificate and key in one file, and only the first may be passed around as text.
    let certificate = || {
        let pem_only = certificates::blocks(&pem("user", "client-certificate")?).concat();
        Ok(Credentials::Certificate { pem: pem_only, key: Secret::new(pem("user", "client-key")?) })
    };
    let credentials = config.current("user")["token"]
        .as_str()
        .map_or_else(certificate, |token| Ok(Credentials::Bearer(Secret::new(token))));
    let server = config.server().ok_or(Error::malformed(file, None, "it names no server"))?;
    Ok(Access { server, ca: pem("cluster", "certificate-authority")?, credentials })
}

/// Fails where the kubelet's kubeconfig, or a file that it names, is malformed.
pub fn member_credentials_are_sound(facts: &Facts) -> Known<()> {
    match member(facts).and_then(|member| member.map(|member| member.credentials).transpose()) {
        // It may log in by a plugin.
        Err(why) if !why.is(ErrorKind::Absent) => Err(why),
        _ => Ok(()),
    }
}

fn member_certificate(facts: &Facts) -> Known<String> {
    match member(facts)?.ok_or(Error::absent("the host has not joined a cluster"))?.credentials? {
        Credentials::Certificate { pem, .. } => Ok(pem),
        _ => Err(Error::failed("the kubelet does not use a certificate")),
    }
}

/// From when until when the kubelet's certificate is valid, and the time now.
pub fn member_validity(facts: &Facts) -> Known<[Timestamp; 3]> {
    let (from, until) = certificates::validity(&member_certificate(facts)?)
        .ok_or(Error::failed("the kubelet's certificate cannot be read"))?;
    Ok([from, until, facts.host.now()])
}

/// The name under which the member has its certificate.
pub fn member_name(facts: &Facts) -> Known<String> {
    let name = certificates::common_name(&member_certificate(facts)?);
    let name = name.as_deref().and_then(|name| name.strip_prefix("system:node:"));
    name.map(str::to_owned).ok_or_else(|| Error::absent("the kubelet's certificate is not a node certificate"))
}
