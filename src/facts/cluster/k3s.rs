//! What a k3s server says. The endpoints that hand out kubelet certificates are never called: they register a node password.

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use serde_json::Value;

use super::statement::{Flannel, Statement};
use super::{Identity, TokenVerdict, Unreachable, certificates, token};
use crate::facts::Facts;
use crate::host::http::{Credentials, Fault, Reply, Trust};
use crate::settings::{ProxyMode, Repository, Role, Server, Source};
use crate::values::{Known, Secret, digest};

/// A token in any of its forms.
pub(super) struct Token {
    /// The CA's hash, which a bare token lacks.
    pub hash: Option<String>,
    pub credentials: Credentials,
}

impl Token {
    pub fn parse(token: &Secret) -> Option<Self> {
        let (hash, rest) = match token.expose().strip_prefix("K10") {
            Some(full) => full
                .split_once("::")
                .filter(|(hash, _)| hash.is_empty() || digest::is_sha256(hash))
                .map(|(hash, rest)| (Some(hash), rest))?,
            None => (None, token.expose()),
        };
        let credentials = match (token::split(rest), hash) {
            (Some(_), _) => Credentials::Bearer(Secret::new(rest)),
            // Agents always log in as `node`, whatever user the token names.
            (None, Some(_)) => Credentials::Basic(Secret::new(format!(
                "node:{}",
                rest.split_once(':').filter(|(_, password)| !password.is_empty())?.1
            ))),
            (None, None) => Credentials::Basic(Secret::new(format!("node:{rest}"))),
        };
        Some(Self { hash: hash.filter(|hash| !hash.is_empty()).map(str::to_lowercase), credentials })
    }
}

impl Facts<'_> {
    pub(super) fn k3s_reach(&self) -> Known<Result<(), Unreachable>> {
        match self.served_ca()? {
            Ok(reply) if reply.status == 200 && !certificates::blocks(&reply.body).is_empty() => {}
            Ok(Reply { status: 503, .. }) => return Ok(Err(Unreachable::Starting)),
            Ok(reply) => return Ok(Err(Unreachable::Status(reply.status))),
            Err(fault) => return Ok(Err(Unreachable::Fault(fault))),
        }
        let (Ok(Identity::Verified { ca, .. }), false) = (self.identity(), self.is_member()?) else {
            return Ok(Ok(()));
        };
        // A server that many agents join at once turns some away for a moment.
        if self.readiness().is_ok_and(|reply| reply.status == 503 || reply.status == 429) {
            return Ok(Err(Unreachable::Starting));
        }
        // The agent opens a tunnel to each of these, and uses them in place of the given address.
        let mut faults = Vec::new();
        let others = self.k3s_servers();
        for address in &others {
            let server = format!("https://{address}");
            let trust = Trust::Ca { pem: ca.clone(), credentials: Credentials::Anonymous };
            if Some(&server) != self.server()?.as_ref() {
                faults.extend(
                    self.host
                        .ask(&self.as_the_node_would(format!("{server}/ping"), trust))?
                        .err()
                        .map(|fault| (server, fault)),
                );
            }
        }
        let is_total = faults.len() == others.len();
        Ok(faults.pop().map_or(Ok(()), |(server, fault)| {
            Err(if is_total {
                Unreachable::Advertised { server, fault }
            } else {
                Unreachable::OneOfSeveral { server, fault }
            })
        }))
    }

    pub(super) fn k3s_identity(&self) -> Known<Identity> {
        let token = self.k3s_token().ok().and_then(Result::ok);
        let mut hashes: Vec<_> =
            self.settings.pins.iter().map(|pin| pin.trim_start_matches("sha256:").to_owned()).collect();
        hashes.extend(token.and_then(|token| token.hash));
        let vouched = |bundle: &str| {
            certificates::k3s_hashes(bundle).into_iter().find(|(hash, _)| hashes.contains(hash)).map(|(_, part)| part)
        };
        let own_hash = |bundle: &str| vec![digest::sha256(bundle)];
        let served = || -> Known<String> {
            Ok(self.served_ca()?.map_err(|fault| format!("the server is not reachable: {fault}"))?.body)
        };
        if let Some(member) = self.member()? {
            let is_other = !hashes.is_empty() && vouched(&member.ca).is_none()
                || served().is_ok_and(|served| {
                    !certificates::pins(&served).is_empty()
                        && !certificates::pins(&served).iter().any(|pin| certificates::pins(&member.ca).contains(pin))
                });
            return if is_other {
                Ok(Identity::OtherCluster { server: member.server, pins: own_hash(&member.ca) })
            } else {
                served().and_then(|_| self.verify(member.ca, true))
            };
        }
        let served = served()?;
        match vouched(&served) {
            _ if certificates::blocks(&served).is_empty() => Err("the server does not give out its CA".to_owned()),
            Some(ca) => self.verify(ca, true),
            // A short token pins nothing, and k3s itself then trusts whoever answers.
            None if hashes.is_empty() => self.verify(served, false),
            None => Ok(Identity::WrongPin(own_hash(&served))),
        }
    }

    pub(super) fn k3s_token(&self) -> Known<Result<Token, TokenVerdict>> {
        Ok(self.given_token()?.and_then(|token| Token::parse(token).ok_or(TokenVerdict::Malformed)))
    }

    pub(super) fn k3s_token_verdict(&self) -> Known<TokenVerdict> {
        let status = match (self.k3s_token()?, self.settings.role) {
            (Err(verdict), _) => return Ok(verdict),
            (Ok(_), Role::Worker) => self.readiness()?.status,
            // Where agents have a token of their own, the server's is good only for the user `server`, and its endpoints.
            (Ok(Token { credentials: Credentials::Basic(login), .. }), Role::ControlPlane) => {
                let login = Secret::new(login.expose().replacen("node:", "server:", 1));
                self.get_with("/v1-k3s/encrypt/status", || Ok(Credentials::Basic(login)))?.status
            }
            (Ok(_), Role::ControlPlane) => return Ok(TokenVerdict::Rejected),
        };
        match status {
            200 => Ok(TokenVerdict::Accepted),
            401 | 403 => Ok(TokenVerdict::Rejected),
            status => Err(format!("the server answers {status}, and has not judged the token")),
        }
    }

    pub(super) fn k3s_statement(&self) -> Known<Statement> {
        let reply = self.get_as_node("/v1-k3s/config")?;
        // The reply holds keys of the cluster's, so nothing of it is kept or quoted but these fields.
        let config: Value = reply
            .body
            .parse()
            .ok()
            .filter(|_| reply.status == 200)
            .ok_or(format!("the server answers {} for its config", reply.status))?;
        // With a password there is no way to ask for the version.
        let may_ask =
            self.is_member()? || matches!(self.k3s_token()?, Ok(Token { credentials: Credentials::Bearer(_), .. }));
        let version = may_ask.then(|| self.server_version().ok()).flatten();
        let ranges = |key: &str| config[key].as_array().into_iter().flatten().filter_map(range).collect();
        Ok(Statement {
            source: Source::Cluster,
            server_version: version.clone(),
            installed_version: version,
            etcd: Value::Null,
            dns: Value::Null,
            image_repository: config["SystemDefaultRegistry"]
                .as_str()
                .and_then(|registry| registry.parse::<Repository>().ok())
                .map(|registry| registry.to_string()),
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

    /// The servers' addresses as `host:port`, as far as they can be had.
    pub fn k3s_servers(&self) -> Vec<String> {
        let listed = self.remember("k3s servers", || self.get_as_node("/v1-k3s/apiservers"));
        let addresses: Vec<String> =
            listed.ok().and_then(|reply| serde_json::from_str(&reply.body).ok()).unwrap_or_default();
        addresses.iter().filter_map(|address| address.parse::<Server>().ok()).map(|server| server.to_string()).collect()
    }

    fn readiness(&self) -> Known<Reply> {
        self.remember("readiness", || self.get_as_node("/v1-k3s/readyz"))
    }

    pub(super) fn served_ca(&self) -> Known<Result<Reply, Fault>> {
        self.remember("served CA", || self.get("/cacerts", Trust::Unverified))
    }
}

/// Go's IPNet, whose mask is bytes in base64.
fn range(net: &Value) -> Option<IpNet> {
    let mask = BASE64_STANDARD.decode(net["Mask"].as_str()?).ok()?;
    IpNet::new(
        net["IP"].as_str()?.parse().ok()?,
        mask.iter().map(|byte| byte.count_ones()).sum::<u32>().try_into().ok()?,
    )
    .ok()
}

#[test]
fn every_form_of_token_is_read() {
    let hash = "a".repeat(64);
    let read = |token: &str| {
        Token::parse(&Secret::new(token)).map(|token| match token.credentials {
            Credentials::Basic(login) => (token.hash.is_some(), format!("basic {}", login.expose())),
            Credentials::Bearer(bearer) => (token.hash.is_some(), format!("bearer {}", bearer.expose())),
            _ => panic!("a token is a password or a bearer"),
        })
    };
    assert_eq!(read(&format!("K10{hash}::server:pa:ss")), Some((true, "basic node:pa:ss".into())));
    assert_eq!(
        read(&format!("K10{hash}::abcdef.0123456789abcdef")),
        Some((true, "bearer abcdef.0123456789abcdef".into()))
    );
    assert_eq!(read("abcdef.0123456789abcdef"), Some((false, "bearer abcdef.0123456789abcdef".into())));
    assert_eq!(read("any:thing"), Some((false, "basic node:any:thing".into())));
    assert_eq!([read("K10abc::node:x"), read(&format!("K10{hash}::server"))], [None, None]);
    assert_eq!(range(&serde_json::json!({"IP": "10.42.0.0", "Mask": "//8AAA=="})), "10.42.0.0/16".parse().ok());
}
