//! `kubeadm join`.

pub mod configuration;
pub mod pasted;

use serde_json::Value;

use super::{Kubeadm, run};
use crate::facts::{Facts, programs, services};
use crate::node::{Wanted, cluster, containerd, kubelet};
use crate::plan::{Action, Service};
use crate::settings::{Role, Settings};
use crate::targets::pasted::{Call, Pasted};
use crate::targets::{Join, Step, kubeadm};
use crate::values::{Error, Known, Secret, digest};

impl Join for Kubeadm {
    fn read_pasted(&self, pasted: &mut Pasted, call: Call) -> Known<()> {
        pasted::read(pasted, call)
    }

    fn validate(&self, settings: &Settings) -> Known<()> {
        let paste = "or paste the whole command: nodeready join -- kubeadm join …";
        if settings.discovery_file.is_none() {
            settings.server.as_ref().ok_or(Error::usage(format!("no server is given: pass --server, {paste}")))?;
            let no_token = format!("no token is given: pass --token-file or set NODEREADY_TOKEN, {paste}");
            settings.token.as_ref().ok_or(Error::usage(no_token))?;
            if settings.pins.is_empty() && !settings.skip_ca_verification {
                return Err(Error::usage(format!("no CA certificate hash is given: pass --ca-cert-hash, {paste}")));
            }
        } else if settings.server.is_some() {
            return Err(Error::usage(
                "a discovery file already names the server: pass either --discovery-file or --server",
            ));
        }
        validate_node(settings)
    }

    /// A token that a command fetches is not known yet, so it passes.
    fn validate_token(&self, settings: &Settings) -> Known<()> {
        match settings.token.as_ref().filter(|token| token.command().is_none()) {
            Some(token) if !cluster::is_bootstrap_token(token.get()?.expose()) => Err(Error::usage(
                "the token is not a kubeadm bootstrap token: expected 6 letters or digits, a dot, and 16 more",
            )),
            _ => Ok(()),
        }
    }

    fn join(&self, facts: &Facts, wanted: &Wanted, flags: &[String]) -> Known<Vec<Step>> {
        let (settings, kubeadm, (ignored, note)) = (facts.settings, run::program(facts)?, run::ignored(facts, wanted));
        let token = settings.token.as_ref().map(|token| token.get().cloned()).transpose()?;
        let version = programs::version_of(facts, &kubeadm)?;
        let mut config =
            configuration::document(settings, &version, token.as_ref(), &containerd::cri_socket(facts), &ignored);
        add_the_hosts_own(facts, &mut config)?;
        let secrets = Vec::from_iter(token.into_iter().chain(settings.certificate_key.clone()));
        let join = run::step(kubeadm, [&["join".to_owned()], flags].concat(), Some(config.to_string()), secrets);
        Ok(note.into_iter().chain([Step::Begin, join]).collect())
    }

    /// The files are removed without copies for `undo`: the bootstrap kubeconfig holds the token.
    fn clear_up(&self, facts: &Facts) -> Known<Vec<Step>> {
        // With its certificate, or a control plane's files, it has to `leave`.
        if kubelet::is_member(facts)? || facts.settings.role == Role::ControlPlane {
            return Ok(Vec::new());
        }
        let remove = |facts: &Facts| {
            let files = kubeadm::kubelet::join_leftovers(facts)?.into_iter().chain([kubelet::CONFIG.to_owned()]);
            Ok(files.map(|path| Action::RemoveFile { path }.into()).collect())
        };
        let stop = Action::Stop(Service::new("kubelet", services::init(facts)));
        Ok(vec![Step::Change(vec![stop.into()]), Step::ChangeLater(remove)])
    }
}

/// What holds for a join and an init alike.
pub fn validate_node(settings: &Settings) -> Known<()> {
    let is_unusable = |key: &Secret| settings.role == Role::Worker || !digest::is_sha256(key.expose());
    if settings.certificate_key.as_ref().is_some_and(is_unusable) {
        return Err(Error::usage(
            "a certificate key must be 64 hexadecimal digits, and is only for --role control-plane",
        ));
    }
    if !settings.k3s_args.is_empty() || settings.node_external_ip.is_some() {
        return Err(Error::usage("k3s-arg and node-external-ip are only for k3s"));
    }
    if settings.ignore_preflight.iter().any(|name| name.eq_ignore_ascii_case("all")) {
        return Err(Error::usage(
            "ignoring all of kubeadm's preflight checks is not supported: name the checks to ignore",
        ));
    }
    Ok(())
}

/// To the configuration of a join or an init.
pub fn add_the_hosts_own(facts: &Facts, config: &mut Value) -> Known<()> {
    // kubeadm looks for the Node under the name that the kubelet is given.
    if kubelet::flag(facts, "hostname-override").is_some() {
        config["nodeRegistration"]["name"] = cluster::node_name(facts)?.into();
    }
    if let Some(folder) = kubeadm::kubelet::patches_in_use(facts)? {
        config["patches"]["directory"] = folder.into();
    }
    Ok(())
}

#[test]
fn what_is_missing_is_named() {
    use crate::node::fixture::Cluster;

    let error = |settings: &str| Kubeadm.validate(&Settings::from_toml(settings).unwrap()).unwrap_err().to_string();
    assert!(error("").contains("--server"));
    assert!(error("server = 'a'").contains("--token-file"));
    assert!(error("server = 'a'\ntoken = 'b'").contains("--ca-cert-hash"));
    assert!(
        error(&(Cluster::new().settings() + "ignore-preflight = 'All'"))
            .contains("ignoring all of kubeadm's preflight")
    );
}
