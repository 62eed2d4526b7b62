//! Asks a registry for an image's manifest, and tells the ways of failing apart.

use std::fmt;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Endpoint, endpoints};
use crate::facts::{Facts, downloads};
use crate::host::http::{self, ClientCertificate, Credentials, Get, Reply, Trust};
use crate::host::proxy::Proxies;
use crate::node::proxies;
use crate::values::{Error, Image, Known, Secret, digest};

pub const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Dns,
    Tcp,
    Tls,
    Proxy,
    Credentials,
    Tag,
    Platform,
    RateLimit,
    Registry,
    /// The runtime's settings for the registry keep it from asking.
    Config,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: Kind,
    /// The registry or mirror that was asked.
    pub host: String,
    pub detail: String,
}

impl Fault {
    /// Whether trying again could help.
    pub fn may_pass(&self) -> bool {
        matches!(self.kind, Kind::Tcp | Kind::Proxy | Kind::Registry)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mark = match self.kind {
            Kind::Dns => "DNS",
            Kind::Tcp => "TCP",
            Kind::Tls => "TLS",
            Kind::Proxy => "proxy",
            Kind::Credentials => "credentials",
            Kind::Tag => "tag",
            Kind::Platform => "platform",
            Kind::RateLimit => "rate limit",
            Kind::Registry => "registry",
            Kind::Config => "config",
        };
        write!(f, "{} ({mark}): {}", self.host, self.detail)
    }
}

/// An image's manifest for our platform.
#[derive(Clone)]
pub struct Manifest {
    pub text: String,
    /// The index that led to it, if there was one.
    pub index: Option<String>,
    /// The request for each of its blobs, by digest.
    pub blobs: Vec<(String, Get)>,
}

/// One image on one endpoint.
struct Conversation<'a> {
    facts: &'a Facts<'a>,
    endpoint: &'a Endpoint,
    image: &'a Image,
    proxies: &'a Proxies,
    client: Option<&'a ClientCertificate>,
    credentials: Credentials,
}

/// Tries the endpoints as containerd's core/remotes/docker/resolver.go does: the first that may resolve the tag names the
/// digest, and any that may pull gives the content. If all fail, the fault is that of the first, which the operator chose.
pub fn manifest(
    facts: &Facts,
    image: &Image,
    endpoints: &[Endpoint],
    proxies: &Proxies,
) -> Known<Result<Manifest, Fault>> {
    let fault = |kind, host: &str, detail| Ok(Err(Fault { kind, host: host.to_owned(), detail }));
    if let Some((endpoint, file)) = endpoints.iter().find_map(|own| Some((own, own.missing_file.as_ref()?))) {
        return fault(Kind::Config, endpoint.host(), format!("its settings name {file}, which does not exist"));
    }
    let with_each_certificate = |endpoint| Conversation::all(facts, endpoint, image, proxies);
    let pulling = endpoints.iter().filter(|endpoint| !endpoint.lacks.contains(&"pull"));
    let mut open: Vec<_> = pulling.flat_map(with_each_certificate).collect();
    let (mut digest, mut first) = (image.digest.clone(), None);
    let may_resolve = |own: &Conversation| !own.endpoint.lacks.contains(&"resolve");
    while let Some(index) = open.iter().position(|own| digest.is_some() || may_resolve(own)) {
        let asked = match &digest {
            Some(digest) => open[index].fetch(digest),
            None => match open[index].ask_for(image.tag.as_deref().unwrap_or_default(), true) {
                Ok(Reply { digest: Some(named), body, .. }) if body.is_empty() => {
                    digest = Some(named);
                    continue;
                }
                reply => reply.and_then(|reply| open[index].follow(reply.body)),
            },
        };
        match asked {
            Ok(manifest) => return Ok(Ok(manifest)),
            Err(fault) => first = first.or(Some(fault?)),
        }
        open.remove(index);
    }
    let needed = |own: &Endpoint| own.lacks.iter().copied().find(|name| *name == "pull" || digest.is_none());
    let passed_over = endpoints.iter().find_map(|own| Some((own.host(), needed(own)?)));
    match (first, passed_over) {
        (Some(first), None) => Ok(Err(first)),
        (Some(Fault { kind, host, detail }), Some((other, name))) => {
            fault(kind, &host, format!("{detail}; {other} is not asked, since its `capabilities` lack \"{name}\""))
        }
        (None, Some((host, name))) => fault(Kind::Config, host, format!("its `capabilities` lack \"{name}\"")),
        (None, None) => Err(Error::absent("no registry endpoint is configured")),
    }
}

/// Why the runtime could not pull an image; `None` where it could.
pub fn pull_fault(facts: &Facts, image: &Image) -> Known<Option<Fault>> {
    facts.remember(&format!("pull {image}"), || {
        Ok(manifest(facts, image, &endpoints::endpoints(facts, image.split().0)?, &proxies::of_runtime(facts)?)?.err())
    })
}

/// A fault of the registry's, or why it could not be asked at all.
type Asked<T> = Result<T, Known<Fault>>;

impl<'a> Conversation<'a> {
    /// One for each client certificate: Go shows the one that the server's CAs accept.
    fn all(facts: &'a Facts<'a>, endpoint: &'a Endpoint, image: &'a Image, proxies: &'a Proxies) -> Vec<Self> {
        let none = endpoint.client_certificates.is_empty().then_some(None);
        let clients = endpoint.client_certificates.iter().map(Some).chain(none);
        clients
            .map(|client| Self { facts, endpoint, image, proxies, client, credentials: Credentials::Anonymous })
            .collect()
    }

    fn fetch(&mut self, digest: &str) -> Asked<Manifest> {
        let text = self.manifest(digest)?;
        self.follow(text)
    }

    /// From what a name stands for to the manifest for our platform.
    fn follow(&mut self, mut text: String) -> Asked<Manifest> {
        let mut index = None;
        let architecture = downloads::architecture(self.facts);
        let wrong_platform = |this: &Self, offered: Vec<&Value>| {
            let names = offered.iter().filter_map(|platform| platform["architecture"].as_str());
            let offered = names.filter(|name| *name != "unknown").collect::<Vec<_>>().join(", ");
            this.fault(Kind::Platform, format!("the image is not built for linux/{architecture}, only for {offered}"))
        };
        let fits = |platform: &Value| platform["architecture"] == architecture && platform["os"] == "linux";
        if let Some(entries) = text.parse::<Value>().unwrap_or_default()["manifests"].as_array() {
            let ours = entries.iter().find(|entry| fits(&entry["platform"])).and_then(|entry| entry["digest"].as_str());
            let ours =
                ours.ok_or_else(|| wrong_platform(self, entries.iter().map(|entry| &entry["platform"]).collect()))?;
            index = Some(std::mem::replace(&mut text, self.manifest(ours)?));
        }
        let manifest: Value = text.parse().unwrap_or_default();
        let parts = [&manifest["config"]].into_iter().chain(manifest["layers"].as_array().into_iter().flatten());
        let is_digest = |name: &&str| digest::is_sha256_name(name);
        let digests: Option<Vec<_>> = parts.map(|part| part["digest"].as_str().filter(is_digest)).collect();
        let digests = digests.ok_or_else(|| self.fault(Kind::Registry, "its answer is not an image manifest"))?;
        // A lone manifest has its platform in its config.
        if index.is_none() {
            let config: Value =
                self.send(self.request(&format!("blobs/{}", digests[0])))?.body.parse().unwrap_or_default();
            if config["architecture"].is_string() && !fits(&config) {
                return Err(wrong_platform(self, vec![&config]));
            }
        }
        let blobs =
            digests.iter().map(|digest| ((*digest).to_owned(), self.request(&format!("blobs/{digest}")))).collect();
        Ok(Manifest { text, index, blobs })
    }

    fn manifest(&mut self, digest: &str) -> Asked<String> {
        let text = self.ask_for(digest, false)?.body;
        // A snapshot has an excerpt, which is empty if the checksum was wrong.
        let is_true = self.facts.host.is_snapshot() && !text.is_empty()
            || digest.strip_prefix("sha256:").is_none_or(|sum| sum == digest::sha256(&text));
        let false_one = || self.fault(Kind::Registry, "the manifest's checksum does not match its digest");
        is_true.then_some(text).ok_or_else(false_one)
    }

    fn ask_for(&mut self, reference: &str, wants_digest: bool) -> Asked<Reply> {
        let request = |this: &Self| Get {
            accept: Some(MANIFEST_TYPES),
            wants_digest,
            ..this.request(&format!("manifests/{reference}"))
        };
        let mut reply = self.send(request(self))?;
        if reply.status == 401 {
            self.credentials = self.answer(reply.challenge.as_deref().unwrap_or_default())?;
            reply = self.send(request(self))?;
        }
        match reply.status {
            200 => Ok(reply),
            404 => Err(self.fault(Kind::Tag, format!("it has no {} of {}", reference, self.image.split().1))),
            status => Err(self.refusal(status)),
        }
    }

    /// The credentials that a challenge asks for: the login itself, or a token got with it.
    fn answer(&self, challenge: &str) -> Asked<Credentials> {
        let login = self.endpoint.login.clone().map_or(Credentials::Anonymous, Credentials::Basic);
        let parameter = |name: &str| challenge.split_once(&format!("{name}=\""))?.1.split('"').next();
        // A login is never sent in the clear on the word of a registry that is itself behind TLS.
        let is_safe = |realm: &&str| realm.starts_with("https://") || self.endpoint.url.starts_with("http://");
        let Some(realm) = parameter("realm").filter(|_| challenge.to_lowercase().starts_with("bearer")).filter(is_safe)
        else {
            return Ok(login);
        };
        let scope = parameter("scope").map_or(format!("repository:{}:pull", self.image.split().1), str::to_owned);
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let url =
            format!("{realm}?service={}&scope={}", encode(parameter("service").unwrap_or_default()), encode(&scope));
        let reply = self.send(self.get(url, login))?;
        let body: Value = reply.body.parse().unwrap_or_default();
        let token = body["token"].as_str().or(body["access_token"].as_str()).filter(|_| reply.status == 200);
        token.map(|token| Credentials::Bearer(Secret::new(token))).ok_or_else(|| self.refusal(reply.status))
    }

    fn refusal(&self, status: u16) -> Known<Fault> {
        match status {
            401 | 403 if self.endpoint.login.is_some() => {
                self.fault(Kind::Credentials, "it does not accept the user and password for this image")
            }
            401 | 403 => self.fault(Kind::Credentials, "it requires a user and a password, or has no such image"),
            407 => self.fault(Kind::Proxy, "the proxy requires a password"),
            429 => self.fault(Kind::RateLimit, "it reports too many pulls from this address or account"),
            status => self.fault(Kind::Registry, format!("it answers with HTTP {status}")),
        }
    }

    fn request(&self, what: &str) -> Get {
        let (registry, name) = self.image.split();
        // A mirror of several registries needs to be told which one is meant.
        let is_mirror = self.endpoint.host() != Endpoint::of_registry(registry).host();
        let origin = if is_mirror { format!("?ns={registry}") } else { String::new() };
        self.get(format!("{}/{name}/{what}{origin}", self.endpoint.api()), self.credentials.clone())
    }

    fn get(&self, url: String, credentials: Credentials) -> Get {
        let public = Trust::Public { pem: self.endpoint.ca.clone().unwrap_or_default(), credentials };
        let trust = if self.endpoint.skips_verification { Trust::Unverified } else { public };
        Get { proxies: self.proxies.clone(), client: self.client.cloned(), ..Get::new(url, trust) }
    }

    fn send(&self, request: Get) -> Asked<Reply> {
        match self.facts.host.ask(&request).map_err(Err)? {
            Ok(Reply { status: 401, .. }) if self.endpoint.skips_verification => Err(Err(Error::failed(format!(
                "{} is not verified, so no credentials were tried",
                self.endpoint.host()
            )))),
            Ok(reply) => Ok(reply),
            Err(fault) => {
                let kind = match fault {
                    http::Fault::Dns => Kind::Dns,
                    http::Fault::Tls(_) | http::Fault::Certificate(_) => Kind::Tls,
                    http::Fault::Proxy { .. } => Kind::Proxy,
                    _ => Kind::Tcp,
                };
                Err(self.fault(kind, fault.to_string().replace(" (DNS)", "").replace(" (TCP)", "")))
            }
        }
    }

    fn fault(&self, kind: Kind, detail: impl Into<String>) -> Known<Fault> {
        Ok(Fault { kind, host: self.endpoint.host().to_owned(), detail: detail.into() })
    }
}
