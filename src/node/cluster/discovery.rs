//! Reaching the server and learning who it is. Nothing here sends a secret.

use super::Access;
use crate::facts::Facts;
use crate::host::http::{Credentials, Fault, Trust};
use crate::targets;
use crate::values::{Error, Known};

#[derive(Clone, Debug)]
pub enum Unreachable {
    Fault(Fault),
    /// Something answers with this status, but not with what a joining node needs.
    Status(u16),
    /// A server that is up, but not ready yet.
    Starting,
    /// One of the servers that the cluster lists, while others work.
    OneOfSeveral {
        server: String,
        fault: Fault,
    },
    /// The given address works, but not the one that the cluster tells its nodes to use from then on.
    Advertised {
        server: String,
        fault: Fault,
    },
}

#[derive(Clone, Debug)]
pub enum Identity {
    /// `ca` may be trusted with secrets. It is not `pinned` where the operator waived the pin.
    Verified {
        ca: String,
        pinned: bool,
    },
    /// No pin was given; these are the server's.
    Unpinned(Vec<String>),
    WrongPin(Vec<String>),
    /// The host is a member of a cluster with these pins, and was told of another.
    OtherCluster {
        server: String,
        pins: Vec<String>,
    },
    /// The CA is the right one, but the server's certificate does not check out against it.
    BadCertificate(Fault),
}

pub fn reach(facts: &Facts) -> Known<Result<(), Unreachable>> {
    facts.remember("reach", || targets::of(facts).reach(facts))
}

/// How many seconds the server's clock is ahead of ours. Like NTP, this is not authenticated.
pub fn server_seconds_ahead(facts: &Facts) -> Option<i64> {
    super::server(facts).ok()??;
    targets::of(facts).first_contact(facts).ok()?.ok()?.seconds_ahead
}

/// The key of that fact.
pub const IDENTITY: &str = "cluster identity";

pub fn identity(facts: &Facts) -> Known<Identity> {
    facts.remember(IDENTITY, || targets::of(facts).identity(facts))
}

/// `path` is one that the server answers for anybody.
pub fn verify(facts: &Facts, path: &str, ca: String, pinned: bool) -> Known<Identity> {
    let request = |credentials| super::request(facts, path, Trust::Ca { pem: ca.clone(), credentials });
    // A member's later requests then need no handshake of their own. TLS shows its certificate only to a verified server.
    let as_a_member = || match super::member(facts).ok()?? {
        Access { ca: own, credentials: Ok(own_login @ Credentials::Certificate { .. }), .. } if own == ca => {
            // These faults may come from our certificate. For the others, asking again would only double the wait.
            facts
                .host
                .ask(&request(own_login).ok()?)
                .ok()
                .filter(|answer| !matches!(answer, Err(Fault::Tls(_) | Fault::Other(_) | Fault::Dropped)))
        }
        _ => None,
    };
    match facts.host.ask_unless_known(&request(Credentials::Anonymous)?, as_a_member)? {
        Ok(_) => Ok(Identity::Verified { ca, pinned }),
        Err(fault @ Fault::Certificate(_)) => Ok(Identity::BadCertificate(fault)),
        Err(fault) => Err(Error::busy(fault).context("the server has stopped answering")),
    }
}

/// Whether the server has the right CA, and its certificate fails for the date alone.
pub fn date_fails_a_certificate(facts: &Facts) -> bool {
    let is_of_time =
        |why: &str| ["expired", "notvalidyet"].iter().any(|word| why.to_lowercase().replace(' ', "").contains(word));
    matches!(identity(facts), Ok(Identity::BadCertificate(Fault::Certificate(why))) if is_of_time(&why))
}
