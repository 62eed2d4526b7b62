//! kubeadm's discovery: the cluster-info ConfigMap, which the cluster signs with each token. So most faults of a
//! token show without sending it.

use std::collections::HashMap;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::Sha256;

use super::Kubeadm;
use super::config::{self, KUBEADM_CONFIG};
use crate::facts::Facts;
use crate::host::http::{Credentials, Fault, Get, Reply, Trust};
use crate::host::{Tracked, clock};
use crate::node::cluster::config::ClusterConfig;
use crate::node::cluster::member::Kubeconfig;
use crate::node::cluster::{self, Identity, TokenVerdict, Unreachable, certificates, served, token};
use crate::node::kubelet;
use crate::targets::Discovery;
use crate::values::{Error, Known, Secret};

pub const CLUSTER_INFO: &str = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
const VERSION: &str = "/version";
/// A token that was made a moment ago has no signature yet.
const SIGNING_DELAY: Duration = Duration::from_secs(2);

#[derive(Clone, Default, Deserialize)]
pub struct ConfigMap {
    #[serde(default)]
    pub data: HashMap<String, String>,
}

/// The cluster-info ConfigMap: a kubeconfig with the cluster's address and CA, and a signature for each token.
#[derive(Clone)]
pub struct ClusterInfo {
    pub data: HashMap<String, String>,
    pub kubeconfig: String,
    pub server: String,
    pub ca: String,
}

impl ClusterInfo {
    pub fn from_reply(reply: &Reply) -> Option<Self> {
        let ConfigMap { data } = serde_json::from_str(&reply.body).ok().filter(|_| reply.status == 200)?;
        let kubeconfig = data.get("kubeconfig")?.clone();
        let parsed = Kubeconfig::parse("cluster-info", &kubeconfig).ok()?;
        let (server, ca) = (parsed.server()?, parsed.embedded("cluster", "certificate-authority")?);
        Some(Self { data, kubeconfig, server, ca })
    }
}

impl Discovery for Kubeadm {
    fn first_contact(&self, facts: &Facts) -> Known<Result<Reply, Fault>> {
        facts.remember("first contact", || cluster::get(facts, CLUSTER_INFO, Trust::Unverified))
    }

    fn reach(&self, facts: &Facts) -> Known<Result<(), Unreachable>> {
        let reply = match self.first_contact(facts)? {
            Ok(reply) => reply,
            Err(fault) => return Ok(Err(Unreachable::Fault(fault))),
        };
        // With a kubeconfig there is no need for the cluster to serve strangers.
        if kubelet::is_member(facts)? || facts.settings.discovery_file.is_some() {
            return Ok(if reply.status < 500 { Ok(()) } else { Err(Unreachable::Status(reply.status)) });
        }
        let reply = if reply.status == 429 { served(reply)? } else { reply };
        let Some(info) = ClusterInfo::from_reply(&reply) else { return Ok(Err(Unreachable::Status(reply.status))) };
        // Only a verified cluster gets to name another address for us to contact.
        if Some(&info.server) == cluster::server(facts)?.as_ref()
            || !matches!(cluster::identity(facts)?, Identity::Verified { .. })
        {
            return Ok(Ok(()));
        }
        let trust = Trust::Ca { pem: info.ca, credentials: Credentials::Anonymous };
        let answer = facts.host.ask(&Get::new(format!("{}{VERSION}", info.server), trust))?;
        Ok(answer.map(drop).map_err(|fault| Unreachable::Advertised { server: info.server, fault }))
    }

    fn identity(&self, facts: &Facts) -> Known<Identity> {
        let contact =
            || self.first_contact(facts)?.map_err(|fault| Error::from(fault).context("the server is not reachable"));
        let given = &facts.settings.pins;
        let is_pinned =
            |block: &String| certificates::pin(block).is_some_and(|pin| given.iter().any(|given| **given == pin));
        if let Some(member) = cluster::member(facts)? {
            let own = certificates::pins(&member.ca);
            let other = Identity::OtherCluster { server: member.server, pins: own.clone() };
            if !given.is_empty() && !certificates::blocks(&member.ca).iter().any(is_pinned) {
                return Ok(other);
            }
            // A member has the CA already, so neither request waits for the other.
            let verified = std::thread::scope(|scope| {
                scope.spawn(|| self.first_contact(facts));
                Tracked::during(|| cluster::verify(facts, VERSION, member.ca.clone(), true))
            });
            let info = self.first_contact(facts)?.ok().and_then(|reply| ClusterInfo::from_reply(&reply));
            let served = cluster::discovery_file(facts)?.map(|file| file.ca).or(info.map(|info| info.ca));
            if served.is_some_and(|ca| !certificates::pins(&ca).iter().any(|pin| own.contains(pin))) {
                return Ok(other);
            }
            return contact().and_then(|_| Known::clone(&verified));
        }
        let reply = contact()?;
        if let Some(file) = cluster::discovery_file(facts)? {
            return cluster::verify(facts, VERSION, file.ca, true);
        }
        let info =
            ClusterInfo::from_reply(&served(reply)?).ok_or(Error::failed("the server does not publish its CA"))?;
        // Anybody can append a CA of their own to the right one, so only the pinned ones are trusted.
        let pinned: String = certificates::blocks(&info.ca).into_iter().filter(is_pinned).collect();
        match (given.is_empty(), pinned.is_empty()) {
            (true, _) if facts.settings.skip_ca_verification => cluster::verify(facts, VERSION, info.ca, false),
            (true, _) => Ok(Identity::Unpinned(certificates::pins(&info.ca))),
            (false, true) => Ok(Identity::WrongPin(certificates::pins(&info.ca))),
            (false, false) => cluster::verify(facts, VERSION, pinned, true),
        }
    }

    fn join_credentials(&self, facts: &Facts) -> Known<Credentials> {
        signed_token(facts)?.map(Credentials::Bearer).map_err(|_| Error::failed("the token is not accepted"))
    }

    fn token_verdict(&self, facts: &Facts) -> Known<TokenVerdict> {
        let has_own = cluster::discovery_file(facts)?.is_some_and(|file| file.credentials.is_ok());
        if !has_own && let Err(verdict) = signed_token(facts)? {
            return Ok(verdict);
        }
        match config::config_map_reply(facts, KUBEADM_CONFIG)?.status {
            401 => Ok(TokenVerdict::Rejected),
            403 => Ok(TokenVerdict::Forbidden),
            _ => Ok(TokenVerdict::Accepted),
        }
    }

    fn cluster_config(&self, facts: &Facts) -> Known<ClusterConfig> {
        match &facts.settings.kubeadm_config {
            Some(file) if cluster::server(facts)?.is_none() => ClusterConfig::from_kubeadm_config(file),
            _ => config::of_the_cluster(facts),
        }
    }
}

/// The token, once the verified server has proved that it knows it.
fn signed_token(facts: &Facts) -> Known<Result<Secret, TokenVerdict>> {
    facts.remember("signed token", || {
        let token = match cluster::given_token(facts)? {
            Ok(token) => token,
            Err(verdict) => return Ok(Err(verdict)),
        };
        let Some((id, secret)) = token::split(token.expose()) else { return Ok(Err(TokenVerdict::Malformed)) };
        let Identity::Verified { ca, .. } = cluster::identity(facts)? else {
            return Err(Error::failed("not sent, since the server's CA is not verified"));
        };
        // A discovery file vouches for the server, and such a token need not be one that signs.
        if facts.settings.discovery_file.is_some() {
            return Ok(Ok(token.clone()));
        }
        let key = format!("jws-kubeconfig-{id}");
        let fetch = || -> Known<ClusterInfo> {
            let reply =
                cluster::get(facts, CLUSTER_INFO, Trust::Ca { pem: ca.clone(), credentials: Credentials::Anonymous })?;
            let info = ClusterInfo::from_reply(&served(reply.map_err(Error::busy)?)?);
            info.ok_or_else(|| Error::busy("the server has stopped serving cluster-info"))
        };
        let patience = if facts.host.is_this_machine() { SIGNING_DELAY } else { Duration::ZERO };
        let info =
            clock::retry(patience, fetch, |info| info.as_ref().map_or(true, |info| info.data.contains_key(&key)))?;
        // A snapshot has no token to sign with.
        let expected = sign(&info.kubeconfig, id, secret);
        let fits = |signed| facts.host.recorded("the signature fits", || Ok(Some(signed) == expected.as_ref()));
        Ok(match info.data.get(&key) {
            None => Err(TokenVerdict::NoSuchId(id.to_owned())),
            Some(signed) if fits(signed)? => Ok(token.clone()),
            Some(_) => Err(TokenVerdict::WrongSecret(id.to_owned())),
        })
    })
}

/// A JWS with its payload left out, as the bootstrap signer writes it.
pub fn sign(kubeconfig: &str, id: &str, secret: &str) -> Option<String> {
    let header = BASE64_URL_SAFE_NO_PAD.encode(format!(r#"{{"alg":"HS256","kid":"{id}"}}"#));
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok()?;
    mac.update(format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(kubeconfig)).as_bytes());
    Some(format!("{header}..{}", BASE64_URL_SAFE_NO_PAD.encode(mac.finalize().into_bytes())))
}
