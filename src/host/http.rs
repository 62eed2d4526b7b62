//! One HTTPS request, with each way of failing told apart.

use std::io::ErrorKind;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Error, Proxy, Timeout};

use super::{Query, cause, proxy};
use crate::values::{Known, Secret, text};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, Serialize)]
pub struct Get {
    pub url: String,
    pub trust: Trust,
}

/// Credentials go only with a CA, so none can be sent to a server that was not verified.
#[derive(Clone, Debug, Serialize)]
pub enum Trust {
    Unverified,
    Ca { pem: String, credentials: Credentials },
}

#[derive(Clone, Debug, Serialize)]
pub enum Credentials {
    Anonymous,
    Bearer(Secret),
    Certificate { pem: String, key: Secret },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    pub status: u16,
    pub body: String,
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
    #[error("it takes the connection, but does not answer in time")]
    Stalled,
    #[error("the TLS handshake fails: {0}")]
    Tls(String),
    #[error("its certificate is not accepted: {0}")]
    Certificate(String),
    #[error("the request fails at the proxy {proxy}: {fault}")]
    Proxy { proxy: String, fault: Box<Fault> },
    #[error("{0}")]
    Other(String),
}

impl Query for Get {
    type Answer = Result<Reply, Fault>;

    fn ask(&self) -> Known<Self::Answer> {
        let uri: ureq::http::Uri = self.url.parse().map_err(|_| format!("{} is not a URL", self.url))?;
        let proxy = proxy::for_https(uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(443));
        let agent: Agent = Agent::config_builder()
            .tls_config(self.tls()?)
            .proxy(proxy.as_deref().map(Proxy::new).transpose().map_err(|_| "HTTPS_PROXY is not a URL")?)
            .https_only(true)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_resolve(Some(CONNECT_DEADLINE))
            .timeout_connect(Some(CONNECT_DEADLINE))
            .timeout_global(Some(DEADLINE))
            .user_agent(concat!("nodeready/", env!("CARGO_PKG_VERSION")))
            .build()
            .into();
        let mut request = agent.get(uri);
        if let Trust::Ca { credentials: Credentials::Bearer(token), .. } = &self.trust {
            request = request.header("Authorization", format!("Bearer {}", token.expose()));
        }
        let reply = request.call().and_then(|mut reply| {
            let body = reply.body_mut().with_config().limit(MAX_REPLY_BYTES).lossy_utf8(true).read_to_string()?;
            Ok(Reply { status: reply.status().as_u16(), body })
        });
        Ok(reply.map_err(|error| match (classify(error), proxy) {
            (fault @ Fault::Certificate(_), _) | (fault, None) => fault,
            (fault, Some(proxy)) => Fault::Proxy { proxy: text::redact(&proxy), fault: Box::new(fault) },
        }))
    }
}

impl Get {
    fn tls(&self) -> Known<TlsConfig> {
        let builder = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let Trust::Ca { pem, credentials } = &self.trust else {
            return Ok(builder.disable_verification(true).build());
        };
        let client = match credentials {
            Credentials::Certificate { pem, key } => {
                let key =
                    PrivateKey::from_pem(key.expose().as_bytes()).map_err(|_| "the client's key cannot be read")?;
                Some(ClientCert::new_with_certs(&certificates(pem), key))
            }
            _ => None,
        };
        Ok(builder.root_certs(RootCerts::new_with_certs(&certificates(pem))).client_cert(client).build())
    }
}

fn certificates(pem: &str) -> Vec<Certificate<'static>> {
    let items = parse_pem(pem.as_bytes()).map_while(Result::ok);
    items
        .filter_map(|item| if let PemItem::Certificate(certificate) = item { Some(certificate) } else { None })
        .collect()
}

fn classify(error: Error) -> Fault {
    let tls = |error: &rustls::Error| match error {
        rustls::Error::InvalidCertificate(
            rustls::CertificateError::UnknownIssuer | rustls::CertificateError::BadSignature,
        ) => Fault::Certificate("another CA signed it".to_owned()),
        rustls::Error::InvalidCertificate(why) => Fault::Certificate(why.to_string()),
        rustls::Error::InvalidMessage(_) => Fault::Tls("that port does not speak TLS".to_owned()),
        other => Fault::Tls(other.to_string()),
    };
    match error {
        Error::HostNotFound | Error::Timeout(Timeout::Resolve) => Fault::Dns,
        Error::Timeout(Timeout::Connect) => Fault::NoAnswer,
        Error::Timeout(_) => Fault::Stalled,
        Error::ConnectionFailed => Fault::Refused,
        Error::Rustls(error) => tls(&error),
        Error::Io(error) => match (error.kind(), error.get_ref().and_then(|inner| inner.downcast_ref())) {
            (_, Some(inner)) => tls(inner),
            (ErrorKind::ConnectionRefused, _) => Fault::Refused,
            (ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable, _) => Fault::NoRoute,
            (ErrorKind::TimedOut, _) => Fault::NoAnswer,
            (ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset, _) => {
                Fault::Tls("the other side hangs up, as a load balancer with no healthy server does".to_owned())
            }
            // The resolver's errors have no kind of their own.
            _ if error.to_string().contains("failed to lookup address") => Fault::Dns,
            _ => Fault::Other(cause(&error)),
        },
        other => Fault::Other(other.to_string()),
    }
}
