//! The cluster, as the holder of a kubeconfig sees it.

use serde_json::Value;

use super::certificates;
use super::member::{self, Access};
use crate::facts::Facts;
use crate::host::Host;
use crate::host::http::{Get, Reply, Trust};
use crate::values::{Error, Known};

#[derive(Clone)]
pub struct Admin<'a> {
    host: &'a Host,
    server: String,
    trust: Trust,
    /// Its CA is the one that this member's kubelet trusts.
    pub is_own_cluster: bool,
}

pub fn admin<'a>(facts: &Facts<'a>, file: &str, text: &str) -> Known<Admin<'a>> {
    let Access { server, ca, credentials } = member::access(facts, file, text)?;
    let credentials = credentials.map_err(|why| {
        why.reworded(|why| format!("{why}; it needs a certificate or a token, since no login plugin is run"))
    })?;
    let own = member::member(facts).ok().flatten().map(|member| certificates::pins(&member.ca)).unwrap_or_default();
    let is_own_cluster = certificates::pins(&ca).iter().any(|pin| own.contains(pin));
    Ok(Admin { host: facts.host, server, trust: Trust::Ca { pem: ca, credentials }, is_own_cluster })
}

/// Whether a kubeconfig on the host trusts the CA that this member's kubelet does.
pub fn is_for_own_cluster(facts: &Facts, file: &str) -> Known<bool> {
    Ok(facts.host.text(file)?.is_some_and(|text| admin(facts, file, &text).is_ok_and(|admin| admin.is_own_cluster)))
}

impl Admin<'_> {
    pub fn server(&self) -> &str {
        &self.server
    }

    /// A client for another server, with the same credentials.
    pub fn at(&self, server: String) -> Self {
        Self { server, ..self.clone() }
    }

    pub fn address(&self, path: &str) -> Get {
        Get::new(format!("{}{path}", self.server), self.trust.clone())
    }

    /// `None` for a 404.
    pub fn get(&self, path: &str) -> Known<Option<Value>> {
        let answer = self.host.ask(&self.address(path))?;
        Self::body(answer.map_err(|fault| Error::failed(format!("{} does not answer: {fault}", self.server)))?)
    }

    pub fn list(&self, path: &str) -> Known<Vec<Value>> {
        Ok(self.get(path)?.and_then(|list| list["items"].as_array().cloned()).unwrap_or_default())
    }

    pub fn pods_on(&self, node: &str) -> Known<Vec<Value>> {
        self.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}"))
    }

    /// The reply's JSON. An error quotes the server's message.
    pub fn body(reply: Reply) -> Known<Option<Value>> {
        let body: Value = reply.body.parse().unwrap_or_default();
        let reason = body["message"].as_str().unwrap_or("it gives no reason");
        match reply.status {
            200..300 => Ok(Some(body)),
            404 => Ok(None),
            status => Err(Error::failed(format!("the server answers {status}: {reason}"))),
        }
    }
}
