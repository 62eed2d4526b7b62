//! What the cluster says. Each step rests on the one before: reach the server, verify its CA, show the token.

mod admin;
pub mod certificates;
pub mod config;
pub mod discovery;
#[cfg(test)]
pub mod fixture;
pub mod member;
mod node;
mod pods;
pub mod token;

pub use admin::*;
pub use certificates::has_certificate;
pub use config::*;
pub use discovery::*;
pub use member::*;
pub use node::*;
pub use pods::*;
pub use token::*;

use crate::facts::Facts;
use crate::host::backoff;
use crate::host::http::{Credentials, Fault, Get, Reply, Trust};
use crate::targets;
use crate::values::{Error, Known};

/// The API server's URL: the one given, or else a member's own.
pub fn server(facts: &Facts) -> Known<Option<String>> {
    let named = match &facts.settings.server {
        Some(server) => Some(format!("https://{server}")),
        None => member::member(facts)?.or(member::discovery_file(facts)?).map(|access| access.server),
    };
    Ok(named.map(|named| targets::of(facts).server_in_use(facts).unwrap_or(named)))
}

pub fn get(facts: &Facts, path: &str, trust: Trust) -> Known<Result<Reply, Fault>> {
    facts.host.ask(&request(facts, path, trust)?)
}

pub fn request(facts: &Facts, path: &str, trust: Trust) -> Known<Get> {
    let server = server(facts)?.ok_or(Error::absent("no server is given, and the host has not joined a cluster"))?;
    Ok(targets::of(facts).route(facts, Get::new(format!("{server}{path}"), trust)))
}

/// A request with credentials: a member's certificate, or a token that the server has shown it knows.
pub fn get_as_node(facts: &Facts, path: &str) -> Known<Reply> {
    get_with(facts, path, || node_credentials(facts))
}

pub fn node_credentials(facts: &Facts) -> Known<Credentials> {
    match (member::member(facts)?, member::discovery_file(facts)?) {
        (Some(member), _) => member.credentials,
        (None, Some(file)) if file.credentials.is_ok() => file.credentials,
        _ => targets::of(facts).join_credentials(facts),
    }
}

/// The server answered a moment ago, so no answer now counts as "busy" and not as a finding.
pub fn get_with(facts: &Facts, path: &str, credentials: impl FnOnce() -> Known<Credentials>) -> Known<Reply> {
    let reply = get(facts, path, trust_with(facts, credentials)?)?;
    served(reply.map_err(|fault| Error::busy(fault).context("the server has stopped answering"))?)
}

/// The one way by which credentials leave for the cluster: only once its CA is verified.
pub fn trust_with(facts: &Facts, credentials: impl FnOnce() -> Known<Credentials>) -> Known<Trust> {
    let unverified = "the server's CA is not verified";
    match discovery::identity(facts)? {
        Identity::Verified { ca, .. } => Ok(Trust::Ca { pem: ca, credentials: credentials()? }),
        Identity::Unpinned(_) => Err(Error::absent(unverified)),
        _ => Err(Error::failed(unverified)),
    }
}

/// The reply, unless the server has turned the request away each time that it was asked.
pub fn served(reply: Reply) -> Known<Reply> {
    match backoff::is_busy(reply.status) {
        true => Err(Error::busy(format!("the server is too busy to answer (HTTP {}); try again", reply.status))),
        false => Ok(reply),
    }
}
