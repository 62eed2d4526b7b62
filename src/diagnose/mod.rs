//! Known log lines, and the checks whose faults they show.

use crate::checks::{Finding, View};
use crate::values::Evidence;

struct Signature {
    /// Pieces that a line has in this order, in lower case.
    pieces: &'static [&'static str],
    check: &'static str,
    summary: &'static str,
    advice: &'static str,
}

/// Only lines that name a cause which waiting does not mend.
const SIGNATURES: &[Signature] = &[
    Signature {
        pieces: &["node password rejected"],
        check: "cluster.node-name",
        summary: "the server rejects the node password: this name belongs to an earlier node",
        advice: "if that machine is gone, run `kubectl delete node NAME`, and the agent gets in by itself; else pass --node-name",
    },
    Signature {
        pieces: &["token ca hash does not match"],
        check: "cluster.ca",
        summary: "k3s finds that the token is another cluster's",
        advice: "look for another token in k3s's config or unit",
    },
    Signature {
        pieces: &["failed to retrieve configuration from server", "not authorized"],
        check: "cluster.token",
        summary: "the server rejects the token that k3s shows it",
        advice: "look for another token in k3s's config or unit; a further server needs the server token, not an agent's",
    },
    Signature {
        pieces: &["/v1-k3s/", "401 unauthorized"],
        check: "cluster.token",
        summary: "the server rejects the token that k3s shows it",
        advice: "look for another token in k3s's config or unit; a further server needs the server token, not an agent's",
    },
    Signature {
        pieces: &["critical configuration value mismatch"],
        check: "cluster.settings",
        summary: "this server's ranges, CNI or disabled parts differ from the other servers'",
        advice: "give it the same flags as they have, with --k3s-arg",
    },
    Signature {
        pieces: &["level=fatal", "failed to find memory cgroup"],
        check: "cgroup.memory",
        summary: "k3s stops, since the memory controller is off",
        advice: "see `nodeready explain cgroup.memory`",
    },
    Signature {
        pieces: &["default runtime", "was not found"],
        check: "containerd.runtimes",
        summary: "k3s stops, since it does not find its default runtime",
        advice: "install that runtime, or remove default-runtime",
    },
    Signature {
        pieces: &["flag provided but not defined"],
        check: "kubelet.service",
        summary: "k3s stops at a flag that it does not have",
        advice: "remove that flag",
    },
];

/// The first cause in a service's log: the check that it belongs to, and the finding that it makes.
pub fn first_cause(service: &str, log: &str) -> Option<(&'static str, Finding)> {
    log.lines().find_map(|line| {
        let lower = line.to_lowercase();
        let matches = |signature: &&Signature| {
            signature.pieces.iter().try_fold(lower.as_str(), |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
        };
        let signature = SIGNATURES.iter().find(matches)?;
        let view = View::fail(signature.summary).citing([Evidence::new(format!("the log of {service}"), line)]);
        Some((signature.check, Finding::from(view).advise(signature.advice)))
    })
}

#[test]
fn a_cause_is_named_and_the_noise_of_a_start_is_not() {
    let noise = "level=info msg=\"Waiting to retrieve agent configuration; server is not ready: /v1-k3s/serving-kubelet.crt: 503 Service Unavailable\"\n";
    assert!(first_cause("k3s", noise).is_none());
    let rejected =
        format!("{noise}level=info msg=\"server is not ready: Node password rejected, duplicate hostname\"\n");
    assert_eq!(first_cause("k3s", &rejected).unwrap().0, "cluster.node-name");
    assert!(SIGNATURES.iter().all(|signature| crate::checks::find(signature.check).is_some()));
}
