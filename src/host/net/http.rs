//! One HTTP request, with each way of failing told apart.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::mem::discriminant;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::fmt::rfc2822::DateTimeParser;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use ureq::config::RedirectAuthHeaders;
use ureq::http::{Request, Response, Uri};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body, Proxy, ProxyProtocol, Timeout};

use super::backoff::{self, Backoff};
use super::proxy::Proxies;
use super::transport::{self, TimeLimit};
use crate::excerpt::answers;
use crate::host::{Guard, Query, cause, interrupt, locked, trace, variable};
use crate::values::{Error, Known, Secret, digest, masking, text};

pub use ureq::http::Method;

const REPLY: TimeLimit = TimeLimit::Reply(Duration::from_secs(15));
const DOWNLOAD: TimeLimit = TimeLimit::Stall(Duration::from_secs(60));
/// Shorter than servers keep a connection, so that none is closed just as it is used again.
const IDLE: Duration = Duration::from_secs(2);
const MAX_REPLY_BYTES: u64 = 8 << 20;

/// Where distributions keep the CAs that the host trusts.
const CA_STORES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

#[derive(Clone, Debug, Serialize)]
pub struct Get {
    pub url: String,
    pub trust: Trust,
    pub accept: Option<&'static str>,
    #[serde(skip)]
    pub proxies: Proxies,
    /// A health endpoint's 5xx is its answer, and no reason to ask again.
    #[serde(skip)]
    pub is_health_check: bool,
    /// The server's certificate has to list 127.0.0.1, in place of the URL's host.
    #[serde(skip)]
    pub verifies_as_loopback: bool,
    /// Asks by HEAD, and by GET only where that gives no digest, as containerd resolves a tag.
    #[serde(skip)]
    pub wants_digest: bool,
    /// Shown to a server that asks for one, beside the credentials.
    #[serde(skip)]
    pub client: Option<ClientCertificate>,
}

#[derive(Clone, Debug)]
pub struct ClientCertificate {
    pub pem: String,
    pub key: Secret,
}

/// Credentials go only with a CA, so none can be sent to a server that was not verified.
#[derive(Clone, Debug, Serialize)]
pub enum Trust {
    Unverified,
    /// This CA alone, over HTTPS alone, and no redirect is followed.
    Ca {
        #[serde(serialize_with = "certificates_alone")]
        pem: String,
        credentials: Credentials,
    },
    /// The host's CAs and `pem`, for registries and downloads. A redirect to another host loses the credentials.
    Public {
        #[serde(serialize_with = "certificates_alone")]
        pem: String,
        credentials: Credentials,
    },
}

#[derive(Clone, Debug, Serialize)]
pub enum Credentials {
    Anonymous,
    /// `user:password`.
    Basic(Secret),
    Bearer(Secret),
    Certificate {
        #[serde(serialize_with = "certificates_alone")]
        pem: String,
        key: Secret,
    },
}

/// A request is a key in a snapshot, and a PEM file may hold more than certificates.
fn certificates_alone<S: serde::Serializer>(pem: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&crate::excerpt::certificates(pem))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    pub status: u16,
    pub body: String,
    /// The WWW-Authenticate header.
    pub challenge: Option<String>,
    /// How many seconds the Date header is ahead of our clock.
    pub seconds_ahead: Option<i64>,
    /// The Docker-Content-Digest header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    #[error("its name does not resolve (DNS)")]
    Dns,
    #[error("the connection is refused (TCP): nothing listens on that port")]
    Refused,
    #[error("there is no route to it (TCP)")]
    NoRoute,
    #[error("the connection times out (TCP): the server is down, or a firewall drops the traffic")]
    NoAnswer,
    #[error("it accepts the connection, but does not answer in time")]
    Stalled,
    #[error("the other side hangs up, as a load balancer with no healthy server does")]
    Dropped,
    #[error("the TLS handshake fails: {0}")]
    Tls(String),
    #[error("its certificate is not accepted: {0}")]
    Certificate(String),
    #[error("the request fails at the proxy {proxy}: {fault}")]
    Proxy { proxy: String, fault: Box<Fault> },
    #[error("{0}")]
    Other(String),
}

impl Fault {
    fn root(&self) -> &Self {
        if let Self::Proxy { fault, .. } = self { fault } else { self }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault.root() {
            Fault::NoAnswer | Fault::Stalled => Self::timed_out(fault),
            Fault::Dropped => Self::busy(fault),
            _ => Self::failed(fault),
        }
    }
}

impl Query for Get {
    type Answer = Result<Reply, Fault>;

    fn ask(&self) -> Known<Self::Answer> {
        if self.wants_digest {
            let answer = self.send(Method::HEAD, None, REPLY, whole)?;
            if !matches!(answer, Ok(Reply { status: 405, .. } | Reply { status: 200, digest: None, .. })) {
                return Ok(answer);
            }
        }
        self.send(Method::GET, None, REPLY, whole)
    }

    fn excerpt(&self, answer: &mut Self::Answer) {
        if let Ok(reply) = answer {
            reply.body = answers::body(&self.url, reply.status, &reply.body);
            reply.challenge = reply.challenge.as_deref().map(answers::challenge);
        }
    }
}

/// The first line of a streaming reply, such as a watch. It is empty where the reply ends without one.
#[derive(Serialize)]
pub struct FirstLine(pub Get);

impl Query for FirstLine {
    type Answer = String;

    fn ask(&self) -> Known<String> {
        let reply = self.0.send_once(&Method::GET, None, REPLY)?.map_err(Error::from)?;
        if reply.status() != 200 {
            return Err(Error::failed(format!("the server answers {}", reply.status())));
        }
        let mut body = BufReader::new(reply.into_body().into_reader().take(MAX_REPLY_BYTES));
        let mut line = String::new();
        body.read_line(&mut line).map(|_| line).map_err(|error| cause(&error))
    }
}

impl Guard<'_> {
    /// A request that changes something on the server, to the address and with the trust of `like`.
    pub fn request(&self, method: Method, like: &Get, json: Option<&Value>) -> Known<Reply> {
        self.require_this_machine()?;
        like.send(method, json, REPLY, whole)?.map_err(Error::from)
    }
}

fn whole(mut reply: Response<Body>) -> Result<Reply, Fault> {
    let body =
        reply.body_mut().with_config().limit(MAX_REPLY_BYTES).lossy_utf8(true).read_to_string().map_err(classify)?;
    let header = |name| reply.headers().get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
    let challenge = header("WWW-Authenticate");
    let digest = header("Docker-Content-Digest").filter(|name| digest::is_sha256_name(name));
    let date = reply.headers().get("Date").and_then(|date| DateTimeParser::new().parse_timestamp(date.as_bytes()).ok());
    let seconds_ahead = date.map(|date| date.as_second() - crate::host::clock::now().as_second());
    Ok(Reply { status: reply.status().as_u16(), body, challenge, seconds_ahead, digest })
}

impl Get {
    pub fn new(url: impl Into<String>, trust: Trust) -> Self {
        Self {
            url: url.into(),
            trust,
            accept: None,
            proxies: Proxies::own(),
            is_health_check: false,
            verifies_as_loopback: false,
            wants_digest: false,
            client: None,
        }
    }

    pub fn public(url: impl Into<String>) -> Self {
        Self::new(url, Trust::Public { pem: String::new(), credentials: Credentials::Anonymous })
    }

    /// For downloads: no limit on size or total time, only on the time without progress.
    pub(super) fn open(&self) -> Known<Result<Response<Body>, Fault>> {
        self.send(Method::GET, None, DOWNLOAD, Ok)
    }

    /// Asks again where the server is busy or hangs up, and gives the last answer.
    fn send<T>(
        &self,
        method: Method,
        json: Option<&Value>,
        time_limit: TimeLimit,
        read: impl Fn(Response<Body>) -> Result<T, Fault>,
    ) -> Known<Result<T, Fault>> {
        let mut backoff = Backoff::default();
        loop {
            let sent = self.send_once(&method, json, time_limit)?;
            let busy = sent.as_ref().ok().filter(|reply| backoff::is_busy(reply.status().as_u16()));
            let busy = busy.filter(|reply| !self.is_health_check || reply.status() == 429);
            let retry_after = busy.map(|reply| backoff::retry_after(reply.headers()));
            let answer = sent.and_then(&read);
            let is_dropped = answer.as_ref().is_err_and(|fault| *fault.root() == Fault::Dropped);
            // A POST is never repeated: it may have taken effect, and for an eviction a 429 means a disruption budget.
            let may_retry = (retry_after.is_some() || is_dropped) && method != Method::POST;
            match may_retry.then(|| backoff.next(retry_after.flatten())).flatten() {
                Some(pause) if interrupt::check().is_ok() => std::thread::sleep(pause),
                _ => return Ok(answer),
            }
        }
    }

    fn send_once(
        &self,
        method: &Method,
        json: Option<&Value>,
        time_limit: TimeLimit,
    ) -> Known<Result<Response<Body>, Fault>> {
        let uri: Uri =
            self.url.parse().map_err(|_| Error::failed(format!("{} is not a URL", text::redact(&self.url))))?;
        let is_https = uri.scheme_str() == Some("https");
        let port = uri.port_u16().unwrap_or(if is_https { 443 } else { 80 });
        let proxy = self.proxies.route(is_https, uri.host().unwrap_or_default(), port);
        let agent = self.agent(&uri, proxy, time_limit)?;
        let mut request = Request::builder().method(method).uri(uri).header("Accept", self.accept.unwrap_or("*/*"));
        if let Trust::Ca { credentials, .. } | Trust::Public { credentials, .. } = &self.trust {
            request = match credentials {
                Credentials::Basic(login) => request.header("Authorization", basic(login).expose()),
                Credentials::Bearer(token) => request.header("Authorization", format!("Bearer {}", token.expose())),
                Credentials::Anonymous | Credentials::Certificate { .. } => request,
            };
        }
        let kind = if method == Method::PATCH { "application/strategic-merge-patch+json" } else { "application/json" };
        let send = || match json {
            Some(json) => request.header("Content-Type", kind).body(json.to_string()).map(|request| agent.run(request)),
            None => request.body(()).map(|request| agent.run(request)),
        };
        let fault = |error| match (classify(error), proxy) {
            (fault @ Fault::Certificate(_), _) | (fault, None) => fault,
            (fault, Some(proxy)) => Fault::Proxy { proxy: masking::url(proxy), fault: Box::new(fault) },
        };
        let describe = |sent: &Result<Response<Body>, Fault>| {
            let outcome = sent.as_ref().map_or_else(Fault::to_string, |reply| reply.status().to_string());
            format!("{method} {} -> {outcome}", masking::url(&self.url))
        };
        Ok(trace::timed(|| send().map_err(ureq::Error::from).flatten().map_err(fault), describe))
    }

    /// Requests with the same trust and proxy share an agent, and so their connections and the parsed CAs.
    fn agent(&self, uri: &Uri, proxy: Option<&str>, time_limit: TimeLimit) -> Known<Agent> {
        static AGENTS: LazyLock<Mutex<HashMap<String, Agent>>> = LazyLock::new(Mutex::default);
        let is_https = uri.scheme_str() == Some("https");
        // Only with a pinned CA: any public CA could have signed a certificate for 127.0.0.1.
        let as_loopback =
            uri.authority().filter(|_| self.verifies_as_loopback && !matches!(self.trust, Trust::Public { .. }));
        let ca = match &self.trust {
            Trust::Unverified => "",
            Trust::Ca { pem, .. } | Trust::Public { pem, .. } => pem,
        };
        let peers = (ca, self.client_certificate().map(|(pem, _)| pem));
        let key = format!("{:?}", (discriminant(&self.trust), peers, is_https, as_loopback, proxy, time_limit));
        let mut agents = locked(&AGENTS);
        if let Some(agent) = agents.get(&key) {
            return Ok(agent.clone());
        }
        let proxy = proxy.map(Proxy::new).transpose().map_err(|_| Error::failed("the proxy's address is not a URL"))?;
        if proxy.as_ref().is_some_and(|proxy| !matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https)) {
            return Err(Error::failed("nodeready cannot use a SOCKS proxy; give it an HTTP proxy"));
        }
        let config = Agent::config_builder()
            .tls_config(self.tls()?)
            .proxy(proxy)
            .https_only(is_https || matches!(self.trust, Trust::Ca { .. }))
            .max_redirects(if matches!(self.trust, Trust::Public { .. }) { 5 } else { 0 })
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .http_status_as_error(false)
            .max_idle_age(IDLE)
            .user_agent(concat!("nodeready/", env!("CARGO_PKG_VERSION")));
        Ok(agents.entry(key).or_insert(transport::agent(config.build(), time_limit, as_loopback.cloned())).clone())
    }

    fn client_certificate(&self) -> Option<(&str, &Secret)> {
        match &self.trust {
            Trust::Ca { credentials: Credentials::Certificate { pem, key }, .. } => Some((pem, key)),
            _ => self.client.as_ref().map(|client| (client.pem.as_str(), &client.key)),
        }
    }

    fn tls(&self) -> Known<TlsConfig> {
        let mut builder = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        if let Some((pem, key)) = self.client_certificate() {
            let key = PrivateKey::from_pem(key.expose().as_bytes())
                .map_err(|_| Error::failed("the client's key cannot be read"))?;
            usable_login(pem, &key)?;
            builder = builder.client_cert(Some(ClientCert::new_with_certs(&certificates(pem), key)));
        }
        let roots = match &self.trust {
            Trust::Unverified => return Ok(builder.disable_verification(true).build()),
            Trust::Ca { pem, .. } => certificates(pem),
            Trust::Public { pem, .. } => [certificates(pem), certificates(&host_cas())].concat(),
        };
        Ok(builder.root_certs(RootCerts::new_with_certs(&roots)).build())
    }
}

/// ureq panics where rustls refuses the pair, as it does a key of another certificate, or a certificate of version 1.
fn usable_login(pem: &str, key: &PrivateKey) -> Known<()> {
    let chain = certificates(pem).iter().map(|own| own.der().to_vec().into()).collect();
    let key = key.der().to_vec().try_into().map_err(Error::failed)?;
    let pair = rustls::sign::CertifiedKey::from_der(chain, key, &rustls::crypto::aws_lc_rs::default_provider());
    pair.map(drop).map_err(|why| Error::failed(why).context("the client certificate and its key cannot be used"))
}

/// The Authorization header for `user:password`.
pub fn basic(login: &Secret) -> Secret {
    Secret::new(format!("Basic {}", BASE64_STANDARD.encode(login.expose())))
}

fn host_cas() -> String {
    let mut stores = variable("SSL_CERT_FILE").into_iter().chain(CA_STORES.iter().map(ToString::to_string));
    let read = |path: String| trace::io("read", &path, || std::fs::read_to_string(&path)).ok();
    stores.find_map(read).unwrap_or_default()
}

fn certificates(pem: &str) -> Vec<Certificate<'static>> {
    let certificate = |item| if let PemItem::Certificate(certificate) = item { Some(certificate) } else { None };
    parse_pem(pem.as_bytes()).map_while(Result::ok).filter_map(certificate).collect()
}

fn classify(error: ureq::Error) -> Fault {
    match error {
        ureq::Error::HostNotFound | ureq::Error::Timeout(Timeout::Resolve) => Fault::Dns,
        ureq::Error::Timeout(Timeout::Connect) => Fault::NoAnswer,
        ureq::Error::Timeout(_) => Fault::Stalled,
        ureq::Error::ConnectionFailed => Fault::Refused,
        ureq::Error::Rustls(error) => classify_tls(&error),
        ureq::Error::Io(error) => {
            error.get_ref().and_then(|inner| inner.downcast_ref()).map_or_else(|| classify_io(&error), classify_tls)
        }
        other => Fault::Other(other.to_string()),
    }
}

fn classify_tls(error: &rustls::Error) -> Fault {
    use rustls::CertificateError::{BadSignature, UnknownIssuer};
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
    match error {
        AlertReceived(rustls::AlertDescription::CertificateRequired) => {
            Fault::Tls("it requires a client certificate".to_owned())
        }
        InvalidCertificate(UnknownIssuer | BadSignature) => Fault::Certificate("another CA signed it".to_owned()),
        InvalidCertificate(why) => Fault::Certificate(why.to_string()),
        InvalidMessage(_) => Fault::Tls("that port does not speak TLS".to_owned()),
        other => Fault::Tls(other.to_string()),
    }
}

fn classify_io(error: &std::io::Error) -> Fault {
    use std::io::ErrorKind::*;
    match error.kind() {
        ConnectionRefused => Fault::Refused,
        HostUnreachable | NetworkUnreachable => Fault::NoRoute,
        TimedOut => Fault::NoAnswer,
        UnexpectedEof | ConnectionReset | ConnectionAborted | BrokenPipe => Fault::Dropped,
        // The resolver's errors have no kind of their own.
        _ if error.to_string().contains("failed to lookup address") => Fault::Dns,
        _ => Fault::Other(cause(error).into()),
    }
}

#[test]
fn a_key_of_another_certificate_is_an_error() {
    let [one, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed([]).unwrap());
    let login = |key: &rcgen::KeyPair| {
        usable_login(&one.cert.pem(), &PrivateKey::from_pem(key.serialize_pem().as_bytes()).unwrap())
    };
    assert!(login(&one.signing_key).is_ok() && login(&other.signing_key).is_err());
}
