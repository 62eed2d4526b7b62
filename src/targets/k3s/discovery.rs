//! What a k3s server says. The endpoints that hand out kubelet certificates are never called: they register a node password.

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use serde_json::Value;
use x509_cert::Certificate;
use x509_cert::der::{DecodePem, Encode};

use super::{K3s, config, service};
use crate::facts::Facts;
use crate::host::http::{Credentials, Fault, Get, Reply, Trust};
use crate::host::net::proxy::Proxies;
use crate::host::operator;
use crate::node::cluster::config::{ClusterConfig, Flannel};
use crate::node::cluster::{self, Identity, TokenVerdict, Unreachable, certificates, served, token};
use crate::node::kubelet;
use crate::settings::{ProxyMode, Repository, Role, Server, Source};
use crate::targets::Discovery;
use crate::values::{Error, Known, Secret, digest};

const ETCD_MEMBERS: &str = "/db/info";

/// A token in any of its forms.
pub(super) struct Token {
    /// The CA's hash, which a bare token lacks.
    pub hash: Option<String>,
    pub credentials: Credentials,
}

impl Token {
    pub fn parse(token: &Secret, user: &str) -> Option<Self> {
        let (hash, rest) = match token.expose().strip_prefix("K10") {
            Some(full) => {
                let (hash, rest) =
                    full.split_once("::").filter(|(hash, _)| hash.is_empty() || digest::is_sha256(hash))?;
                (Some(hash), rest)
            }
            None => (None, token.expose()),
        };
        let credentials = match (token::split(rest), hash) {
            (Some(_), _) => Credentials::Bearer(Secret::new(rest)),
            // k3s logs in by its own role, whatever user the token names.
            (None, Some(_)) => {
                let (_, password) = rest.split_once(':').filter(|(_, password)| !password.is_empty())?;
                Credentials::Basic(Secret::new(format!("{user}:{password}")))
            }
            (None, None) => Credentials::Basic(Secret::new(format!("{user}:{rest}"))),
        };
        Some(Self { hash: hash.filter(|hash| !hash.is_empty()).map(str::to_lowercase), credentials })
    }
}

impl Discovery for K3s {
    fn first_contact(&self, facts: &Facts) -> Known<Result<Reply, Fault>> {
        ask_for_ca(facts, cluster::request(facts, "/cacerts", Trust::Unverified)?)
    }

    fn reach(&self, facts: &Facts) -> Known<Result<(), Unreachable>> {
        match self.first_contact(facts)? {
            Ok(reply) if reply.status == 200 && !certificates::blocks(&reply.body).is_empty() => {}
            Ok(Reply { status: 429 | 503, .. }) => return Ok(Err(Unreachable::Starting)),
            Ok(reply) => return Ok(Err(Unreachable::Status(reply.status))),
            Err(fault) => return Ok(Err(Unreachable::Fault(fault))),
        }
        let (Ok(Identity::Verified { ca, .. }), false) = (cluster::identity(facts), kubelet::is_member(facts)?) else {
            return Ok(Ok(()));
        };
        // A server that many agents join at once turns some away for a moment.
        if readiness(facts).is_ok_and(|reply| matches!(reply.status, 429 | 503)) && !awaits_an_api_server(facts) {
            return Ok(Err(Unreachable::Starting));
        }
        // The agent opens a tunnel to each of these, and uses them in place of the given address.
        let mut faults = Vec::new();
        let others = servers(facts);
        for address in &others {
            let server = format!("https://{address}");
            let trust = Trust::Ca { pem: ca.clone(), credentials: Credentials::Anonymous };
            if Some(&server) != cluster::server(facts)?.as_ref() {
                let ping =
                    Get { verifies_as_loopback: false, ..self.route(facts, Get::new(format!("{server}/ping"), trust)) };
                faults.extend(facts.host.ask(&ping)?.err().map(|fault| (server, fault)));
            }
        }
        let is_total = faults.len() == others.len();
        Ok(match faults.pop() {
            None => Ok(()),
            Some((server, fault)) if is_total => Err(Unreachable::Advertised { server, fault }),
            Some((server, fault)) => Err(Unreachable::OneOfSeveral { server, fault }),
        })
    }

    fn identity(&self, facts: &Facts) -> Known<Identity> {
        let token = token(facts).ok().and_then(Result::ok);
        let mut hashes: Vec<_> =
            facts.settings.pins.iter().map(|pin| pin.trim_start_matches("sha256:").to_owned()).collect();
        hashes.extend(token.and_then(|token| token.hash));
        let vouched =
            |bundle: &str| ca_hashes(bundle).into_iter().find(|(hash, _)| hashes.contains(hash)).map(|(_, part)| part);
        let own_hash = |bundle: &str| vec![digest::sha256(bundle)];
        let served = || -> Known<String> {
            let reply = self.first_contact(facts)?;
            Ok(served(reply.map_err(|fault| Error::from(fault).context("the server is not reachable"))?)?.body)
        };
        if let Some(member) = cluster::member(facts)? {
            let own = certificates::pins(&member.ca);
            let is_foreign = |pins: Vec<_>| !pins.is_empty() && !pins.iter().any(|pin| own.contains(pin));
            let is_pinned_elsewhere = !hashes.is_empty() && vouched(&member.ca).is_none();
            if is_pinned_elsewhere || served().is_ok_and(|ca| is_foreign(certificates::pins(&ca))) {
                return Ok(Identity::OtherCluster { server: member.server, pins: own_hash(&member.ca) });
            }
            return served().and_then(|_| cluster::verify(facts, "/ping", member.ca, true));
        }
        let served = served()?;
        match vouched(&served) {
            _ if certificates::blocks(&served).is_empty() => {
                Err(Error::failed("the server did not return its CA certificate"))
            }
            Some(ca) => cluster::verify(facts, "/ping", ca, true),
            // A short token pins nothing, and k3s itself then trusts whoever answers.
            None if hashes.is_empty() => cluster::verify(facts, "/ping", served, false),
            None => Ok(Identity::WrongPin(own_hash(&served))),
        }
    }

    /// The login for the endpoints meant for agents. A joining server uses `agent-token` there, if it has one.
    fn join_credentials(&self, facts: &Facts) -> Known<Credentials> {
        let own = match (facts.settings.role, config::value(facts, "agent-token-file")) {
            (Role::Worker, _) => None,
            (_, Some(file)) => Some(String::from_utf8_lossy(&operator::file(&file)?).trim().to_owned()),
            (_, None) => config::value(facts, "agent-token"),
        };
        let token = own.map(Secret::new).or(cluster::given_token(facts)?.ok().cloned());
        let login = token.and_then(|token| Token::parse(&token, "node"));
        Ok(login.ok_or(Error::failed("the token is not accepted"))?.credentials)
    }

    fn token_verdict(&self, facts: &Facts) -> Known<TokenVerdict> {
        let status = match (token(facts)?, facts.settings.role) {
            (Err(verdict), _) => return Ok(verdict),
            (Ok(_), Role::Worker) => served(readiness(facts)?)?.status,
            (Ok(_), Role::ControlPlane) if awaits_an_api_server(facts) => 200,
            // Of the endpoints for servers alone, this one gives out no key.
            (Ok(Token { credentials: login @ Credentials::Basic(_), .. }), Role::ControlPlane) => {
                let ask = || cluster::get_with(facts, "/v1-k3s/encrypt/status", || Ok(login));
                facts.remember("server login", ask)?.status
            }
            (Ok(_), Role::ControlPlane) => return Ok(TokenVerdict::Rejected),
        };
        match status {
            200 => Ok(TokenVerdict::Accepted),
            401 | 403 => Ok(TokenVerdict::Rejected),
            status => Err(Error::failed(format!("the server answers {status}, so the token could not be checked"))),
        }
    }

    fn cluster_config(&self, facts: &Facts) -> Known<ClusterConfig> {
        let reply = cluster::get_as_node(facts, "/v1-k3s/config")?;
        // Where agents have a token of their own, the servers' token does not open this.
        if matches!(reply.status, 401 | 403) && facts.settings.role == Role::ControlPlane {
            return Err(Error::absent("the server gives its config only to agents"));
        }
        // The reply holds keys of the cluster's, so nothing of it is kept or quoted but these fields.
        let config: Option<Value> = reply.body.parse().ok().filter(|_| reply.status == 200);
        let config =
            config.ok_or(Error::failed(format!("the server answers {} when asked for its config", reply.status)))?;
        // With a password there is no way to ask for the version.
        let may_ask = kubelet::is_member(facts)?
            || matches!(token(facts)?, Ok(Token { credentials: Credentials::Bearer(_), .. }));
        let version = match may_ask.then(|| cluster::server_version(facts)) {
            Some(Err(why)) if why.hides() => return Err(why),
            asked => asked.and_then(Result::ok),
        };
        let ranges = |key: &str| config[key].as_array().into_iter().flatten().filter_map(range).collect();
        let registry = config["SystemDefaultRegistry"].as_str().and_then(|text| text.parse::<Repository>().ok());
        Ok(ClusterConfig {
            source: Source::Cluster,
            server_version: version.clone(),
            installed_version: version,
            etcd: Value::Null,
            dns: Value::Null,
            image_repository: registry.map(|registry| registry.to_string()),
            pod_ranges: ranges("ClusterIPRanges"),
            service_ranges: ranges("ServiceIPRanges"),
            proxy_mode: (config["DisableKubeProxy"] == true).then_some(ProxyMode::None),
            has_stable_endpoint: true,
            flannel: Some(Flannel {
                backend: config["FlannelBackend"].as_str().unwrap_or("vxlan").to_owned(),
                uses_external_ip: config["FlannelExternalIP"] == true,
            }),
            kubelet: None,
        })
    }

    fn server_in_use(&self, facts: &Facts) -> Option<String> {
        let is_own = |given: &Server| {
            config::value(facts, "server").is_some_and(|own| own.parse().as_ref() == Ok(given))
                && kubelet::is_member(facts) == Ok(true)
        };
        facts.settings.server.as_ref().is_none_or(is_own).then(|| agents_server(facts)).flatten()
    }

    /// An agent speaks through its load balancer on 127.0.0.1, which uses no proxy unless it is told to. A server
    /// goes by the given address until it has joined, and speaks to itself from then on.
    fn route(&self, facts: &Facts, mut request: Get) -> Get {
        let is_agent = facts.settings.role == Role::Worker;
        request.verifies_as_loopback = if is_agent {
            !config::switch(facts, "disable-apiserver-lb")
        } else {
            kubelet::is_member(facts) == Ok(true)
        };
        if is_agent && !config::switch(facts, "agent-http-proxy-allowed") {
            request.proxies = Proxies::default();
        }
        request
    }
}

pub(super) fn token(facts: &Facts) -> Known<Result<Token, TokenVerdict>> {
    let user = if facts.settings.role == Role::Worker { "node" } else { "server" };
    Ok(cluster::given_token(facts)?.and_then(|token| Token::parse(token, user).ok_or(TokenVerdict::Malformed)))
}

/// Whether the cluster lets this server read what it tells its agents.
pub fn takes_agent_login(facts: &Facts) -> Known<bool> {
    match readiness(facts)? {
        Reply { status: 401 | 403, .. } => Ok(false),
        _ if awaits_an_api_server(facts) => Ok(true),
        reply => served(reply).map(|_| true),
    }
}

/// A cluster of servers that run etcd alone is never ready. It takes the server that brings the API server, and
/// that server's token (pkg/server/server.go).
fn awaits_an_api_server(facts: &Facts) -> bool {
    let members = || {
        let token = token(facts)?.map_err(|_| Error::failed("the token is not accepted"))?;
        facts.remember("etcd members", || cluster::get_with(facts, ETCD_MEMBERS, || Ok(token.credentials)))
    };
    facts.settings.role == Role::ControlPlane
        && readiness(facts).is_ok_and(|reply| reply.status == 503)
        && members().is_ok_and(|reply| reply.status == 200)
}

/// Whether the cluster has an embedded etcd. It is asked with a server's token that it has accepted.
pub fn has_etcd(facts: &Facts) -> Known<bool> {
    let token = token(facts)?.map_err(|_| Error::failed("the token is not accepted"))?;
    if cluster::token_verdict(facts)? != TokenVerdict::Accepted {
        return Err(Error::failed("the token is not accepted"));
    }
    match cluster::get_with(facts, ETCD_MEMBERS, || Ok(token.credentials))?.status {
        200 => Ok(true),
        // Older releases hand the request on to the API server, which knows no passwords.
        400 | 401 | 403 | 404 => Ok(false),
        status => Err(Error::failed(format!("the server answers {status} when asked for its etcd members"))),
    }
}

/// The servers' addresses as `host:port`, as far as they can be had.
pub fn servers(facts: &Facts) -> Vec<String> {
    let listed = facts.remember("k3s servers", || cluster::get_as_node(facts, "/v1-k3s/apiservers"));
    let addresses: Vec<String> =
        listed.ok().and_then(|reply| serde_json::from_str(&reply.body).ok()).unwrap_or_default();
    addresses.iter().filter_map(|address| address.parse::<Server>().ok()).map(|server| server.to_string()).collect()
}

fn readiness(facts: &Facts) -> Known<Reply> {
    facts.remember("readiness", || {
        let request = cluster::request(
            facts,
            "/v1-k3s/readyz",
            cluster::trust_with(facts, || cluster::node_credentials(facts))?,
        )?;
        Ok(facts.host.ask(&Get { is_health_check: true, ..request })??)
    })
}

fn ask_for_ca(facts: &Facts, request: Get) -> Known<Result<Reply, Fault>> {
    facts.remember(&request.url, || facts.host.ask(&request))
}

/// The server that an agent uses. Its kubeconfig names its local load balancer, which stops with the agent, so this
/// reads the servers that the balancer has learnt of (pkg/agent/loadbalancer/config.go). The server that the agent
/// joined at may be gone, or run etcd alone.
fn agents_server(facts: &Facts) -> Option<String> {
    let url = |address: &str| Some(format!("https://{}", address.parse::<Server>().ok()?));
    let configured =
        url(&config::value(facts, "server").filter(|_| service::role(facts) != Some(Role::ControlPlane))?)?;
    let is_gone = |server: &String| {
        let request = Get::new(format!("{server}/cacerts"), Trust::Unverified);
        matches!(ask_for_ca(facts, K3s.route(facts, request)), Ok(Err(_)))
    };
    let learnt = || {
        let file = format!("{}/agent/etc/k3s-agent-load-balancer.json", super::data_dir(facts));
        let state: Value = facts.value(&file)?.parse().ok()?;
        let is_current = state["ServerURL"].as_str().and_then(url).as_ref() == Some(&configured);
        let addresses = state["ServerAddresses"].as_array().filter(|_| is_current)?;
        let mut servers: Vec<_> = addresses.iter().filter_map(|address| url(address.as_str()?)).collect();
        servers.sort_by_key(|server| *server != configured);
        servers.into_iter().find(|server| !is_gone(server))
    };
    Some(learnt().unwrap_or(configured))
}

/// Go's IPNet, whose mask is bytes in base64.
fn range(net: &Value) -> Option<IpNet> {
    let mask = BASE64_STANDARD.decode(net["Mask"].as_str()?).ok()?;
    let prefix_length: u32 = mask.iter().map(|byte| byte.count_ones()).sum();
    IpNet::new(net["IP"].as_str()?.parse().ok()?, prefix_length.try_into().ok()?).ok()
}

/// k3s's hash of a CA bundle, and the part of the bundle that this hash vouches for. A lone certificate is hashed as
/// it is served. Of several, the hash is that of the root, or of the whole where they form no chain.
fn ca_hashes(bundle: &str) -> Vec<(String, String)> {
    let mut hashes = vec![(digest::sha256(bundle), bundle.to_owned())];
    for block in Some(certificates::blocks(bundle)).filter(|blocks| blocks.len() > 1).unwrap_or_default() {
        let der = Certificate::from_pem(&block).ok().and_then(|certificate| certificate.to_der().ok());
        hashes.extend(der.map(|der| (digest::sha256(der), block)));
    }
    hashes
}

#[test]
fn every_form_of_token_is_read() {
    let hash = "a".repeat(64);
    let read = |token: &str| {
        Token::parse(&Secret::new(token), "node").map(|token| match token.credentials {
            Credentials::Basic(login) => (token.hash.is_some(), format!("basic {}", login.expose())),
            Credentials::Bearer(bearer) => (token.hash.is_some(), format!("bearer {}", bearer.expose())),
            _ => panic!("a token is a password or a bearer"),
        })
    };
    assert_eq!(read(&format!("K10{hash}::server:pa:ss")), Some((true, "basic node:pa:ss".into())));
    let bootstrap = "abcdef.0123456789abcdef";
    assert_eq!(read(&format!("K10{hash}::{bootstrap}")), Some((true, format!("bearer {bootstrap}"))));
    assert_eq!(read(bootstrap), Some((false, format!("bearer {bootstrap}"))));
    assert_eq!(read("any:thing"), Some((false, "basic node:any:thing".into())));
    assert_eq!([read("K10abc::node:x"), read(&format!("K10{hash}::server"))], [None, None]);
    assert_eq!(range(&serde_json::json!({"IP": "10.42.0.0", "Mask": "//8AAA=="})), "10.42.0.0/16".parse().ok());
}

#[test]
fn a_server_logs_in_as_server_and_shows_the_agents_token_as_node() {
    let password = |login| match login {
        Credentials::Basic(login) => login.expose().to_owned(),
        _ => panic!("these are passwords"),
    };
    let logins = |args: &str| {
        let settings = format!("role = 'control-plane'\ntoken = 'pw'\nk3s-arg = [{args}]");
        crate::node::fixture::Fixture::ready_for_k3s().with_facts(&settings, |facts| {
            [token(facts).unwrap().unwrap().credentials, K3s.join_credentials(facts).unwrap()].map(password)
        })
    };
    assert_eq!(logins(""), ["server:pw", "node:pw"]);
    assert_eq!(logins("'agent-token=theirs'"), ["server:pw", "node:theirs"]);
}
