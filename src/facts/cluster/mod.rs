//! What a kubeadm cluster says. Each step rests on the one before: reach the server, verify its CA, show the token.

mod certificates;
mod discovery;
#[cfg(test)]
pub mod fixture;
mod member;
mod node;
mod statement;
mod token;

pub use discovery::{Identity, Unreachable};
pub use node::NodeState;
pub use token::TokenVerdict;

use super::Facts;
use crate::host::http::{Credentials, Fault, Get, Reply, Trust};
use crate::settings::Target;
use crate::values::Known;

impl Facts<'_> {
    /// The API server's URL: the one given, or else a member's own.
    pub fn server(&self) -> Known<Option<String>> {
        if self.target().value != Target::Kubeadm {
            return Ok(None);
        }
        match &self.settings.server {
            Some(server) => Ok(Some(format!("https://{server}"))),
            None => Ok(self.member()?.map(|member| member.server)),
        }
    }

    fn get(&self, path: &str, trust: Trust) -> Known<Result<Reply, Fault>> {
        let server = self.server()?.ok_or("no server is given, and the host has not joined a cluster")?;
        self.host.ask(&Get { url: format!("{server}{path}"), trust })
    }

    /// A request with credentials: a member's certificate, or a token that the server has shown it knows.
    fn get_as_node(&self, path: &str) -> Known<Reply> {
        let Identity::Verified { ca, .. } = self.identity()? else {
            return Err("the server's CA is not verified".to_owned());
        };
        let credentials = match self.member()? {
            Some(member) => member.credentials?,
            None => Credentials::Bearer(self.signed_token()?.map_err(|_| "the token is not accepted")?),
        };
        self.get(path, Trust::Ca { pem: ca, credentials })?
            .map_err(|fault| format!("the server does not answer: {fault}"))
    }
}
