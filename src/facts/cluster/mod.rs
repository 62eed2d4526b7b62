//! What the cluster says. Each step rests on the one before: reach the server, verify its CA, show the token.

mod admin;
mod certificates;
mod discovery;
#[cfg(test)]
pub mod fixture;
mod k3s;
mod member;
mod node;
mod statement;
mod token;

pub use admin::Admin;
pub use discovery::{Identity, Unreachable};
pub use node::NodeState;
pub use statement::{Flannel, Statement};
pub use token::{TokenVerdict, is_bootstrap_token};

use super::Facts;
use crate::host::http::{Credentials, Fault, Get, Reply, Trust};
use crate::host::proxy::Proxies;
use crate::settings::{Role, Server};
use crate::values::Known;

impl Facts<'_> {
    /// The API server's URL: the one given, or else a member's own.
    pub fn server(&self) -> Known<Option<String>> {
        if let Some(server) = &self.settings.server {
            return Ok(Some(format!("https://{server}")));
        }
        let Some(access) = self.member()?.or(self.discovery_file()?) else { return Ok(None) };
        // A k3s agent's kubeconfig names its own load balancer, which is gone when the agent is.
        let configured = self.k3s_value("server").and_then(|server| server.parse::<Server>().ok());
        Ok(Some(configured.map_or(access.server, |server| format!("https://{server}"))))
    }

    fn get(&self, path: &str, trust: Trust) -> Known<Result<Reply, Fault>> {
        self.host.ask(&self.request(path, trust)?)
    }

    fn request(&self, path: &str, trust: Trust) -> Known<Get> {
        let server = self.server()?.ok_or("no server is given, and the host has not joined a cluster")?;
        Ok(self.as_the_node_would(format!("{server}{path}"), trust))
    }

    /// A k3s agent's load balancer uses no proxy unless it is told to.
    fn as_the_node_would(&self, url: String, trust: Trust) -> Get {
        let is_direct =
            self.is_k3s() && self.settings.role == Role::Worker && !self.k3s_switch("agent-http-proxy-allowed");
        let get = Get::new(url, trust);
        if is_direct { Get { proxies: Proxies::default(), ..get } } else { get }
    }

    /// A request with credentials: a member's certificate, or a token that the server has shown it knows.
    fn get_as_node(&self, path: &str) -> Known<Reply> {
        let refused = |_| "the token is not accepted";
        self.get_with(path, || match (self.member()?, self.discovery_file()?) {
            (Some(member), _) => member.credentials,
            (None, Some(file)) if file.credentials.is_ok() => file.credentials,
            _ if self.is_k3s() => Ok(self.k3s_token()?.map_err(refused)?.credentials),
            _ => Ok(Credentials::Bearer(self.signed_token()?.map_err(refused)?)),
        })
    }

    fn get_with(&self, path: &str, credentials: impl FnOnce() -> Known<Credentials>) -> Known<Reply> {
        self.get(path, self.trust_with(credentials)?)?.map_err(|fault| format!("the server does not answer: {fault}"))
    }

    /// The one way by which credentials leave for the cluster: only once its CA is verified.
    fn trust_with(&self, credentials: impl FnOnce() -> Known<Credentials>) -> Known<Trust> {
        let Identity::Verified { ca, .. } = self.identity()? else {
            return Err("the server's CA is not verified".to_owned());
        };
        Ok(Trust::Ca { pem: ca, credentials: credentials()? })
    }
}
