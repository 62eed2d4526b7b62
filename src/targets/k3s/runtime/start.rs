//! Whether k3s would get its containerd up at the next start. No fix may restart it into a config that it cannot use.

use super::templates::{self, SOCKET};
use crate::findings::prelude::*;
use crate::fixes::containerd::config_errors::{self, Severity};
use crate::host::Node;
use crate::node::containerd::{self, Config, Edited};
use crate::node::kubelet;
use crate::plan::{Planned, Step};

/// k3s passes its socket as a flag only beside a template of version 2.
pub fn lacks_socket(facts: &Facts, config: &Config) -> bool {
    let is_v3 = templates::find(facts).is_ok_and(|(read, _)| read.is_some_and(|template| template.version == 3));
    let addresses = [&["grpc", "address"][..], &["plugins", "io.containerd.server.v1.grpc", "address"]];
    let address = config.entries().rfind(|entry| addresses.iter().any(|key| entry.is(key)));
    let address = address.and_then(|entry| entry.value.as_str()).map(|path| path.trim_start_matches("/var"));
    is_v3 && config.load_error.is_none() && address != Some(SOCKET)
}

fn obstacle(facts: &Facts, edited: &Edited) -> Option<String> {
    let config = containerd::config_with(facts, edited).ok()?;
    match config_errors::find(&config).into_iter().find(|error| error.severity >= Severity::BreaksCri) {
        Some(error) => Some(error.summary),
        None => {
            lacks_socket(facts, &config).then(|| "the template does not set k3s's socket as grpc.address".to_owned())
        }
    }
}

pub fn survives(facts: &Facts, steps: &[Planned]) -> Known<()> {
    let (mut edited, mut restarts) = (Edited::new(), false);
    let restarts_k3s =
        |action: &Action| matches!(action, Action::Restart(service) if service.name == kubelet::service(facts));
    for planned in steps {
        match &planned.step {
            Step::Write { path, after: Node::File(content), .. } => {
                drop(edited.insert(path.clone(), content.text.clone()))
            }
            // Without a template, k3s has its own.
            Step::Write { path, .. } if path.ends_with(".toml.tmpl") => return Ok(()),
            step => restarts |= step.action().is_some_and(restarts_k3s),
        }
    }
    match (restarts || !edited.is_empty()).then(|| obstacle(facts, &edited)).flatten() {
        Some(why) if restarts || obstacle(facts, &Edited::new()).is_none() => {
            Err(Error::failed(format!("k3s would not start again, since {why}")))
        }
        _ => Ok(()),
    }
}

#[test]
fn a_restart_waits_for_a_config_that_loads() {
    let restart = |template: &str| {
        let host =
            Fixture::ready_for_k3s().file("/var/lib/rancher/k3s/agent/etc/containerd/config.toml.tmpl", template);
        host.with_facts("", |facts| {
            let action = Action::Restart(crate::plan::Service::new("k3s-agent", crate::facts::services::init(facts)));
            survives(facts, &[Planned { checks: Vec::new(), step: Step::Do { action, undo: Vec::new() } }])
        })
    };
    assert_eq!(restart("{{ template \"base\" . }}\n"), Ok(()));
    assert!(restart("{{ template \"base\" . }}\n[grpc]\n").unwrap_err().to_string().contains("config.toml.tmpl:2"));
}
