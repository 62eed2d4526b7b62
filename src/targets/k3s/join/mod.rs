//! k3s: our own drop-in and token file, then k3s's own installer, so that its upgrade and uninstall work as usual.

mod drop_in;
pub mod pasted;
mod retry;

use std::time::Duration;

use super::config::{self, JOIN_DROP_IN};
use super::{K3s, install, service};
use crate::facts::{Facts, downloads, programs, security, services};
use crate::formats::Grammar;
use crate::host::{Program, download};
use crate::node::{Wanted, cluster, kubelet, proxies};
use crate::plan::{Action, Change, Edit, Origin, Service};
use crate::settings::{Role, Server, Settings};
use crate::targets::pasted::{Call, Pasted};
use crate::targets::{Delegation, Join, Step};
use crate::values::{Error, Known, path, text};

const TOKEN_FILE: &str = "/etc/rancher/k3s/nodeready-token";
/// It may install an SELinux policy.
const INSTALLER_DEADLINE: Duration = Duration::from_secs(20 * 60);

impl Join for K3s {
    fn read_pasted(&self, pasted: &mut Pasted, call: Call) -> Known<()> {
        if call.is_installer { pasted::read_installer(pasted, call) } else { pasted::read_command(pasted, call) }
    }

    fn validate(&self, settings: &Settings) -> Known<()> {
        settings.server.as_ref().ok_or(Error::usage("no server is given: pass --server, or set K3S_URL"))?;
        settings.token.as_ref().ok_or(Error::usage("no token is given: pass --token-file, or set K3S_TOKEN"))?;
        Ok(())
    }

    fn is_retried(&self, facts: &Facts, wanted: &Wanted) -> Known<bool> {
        retry::is_due(facts, wanted)
    }

    fn is_in_etcd(&self, facts: &Facts, wanted: &Wanted) -> Known<bool> {
        retry::is_in_etcd(facts, wanted)
    }

    fn validate_host(&self, facts: &Facts, wanted: &Wanted) -> Known<()> {
        let server = cluster::server(facts)?.unwrap_or_default();
        for (key, ours) in drop_in::single(facts.settings, &server, TOKEN_FILE) {
            let Some(set) = config::setting_after(facts, JOIN_DROP_IN, key)? else { continue };
            let theirs = set.values.last().map_or("", String::as_str);
            let is_the_same = match key {
                "server" => theirs.parse::<Server>().is_ok_and(|theirs| format!("https://{theirs}") == ours),
                "token-file" => holds_the_token(facts, theirs)? || theirs == ours,
                _ => theirs.split(',').all(|address| ours.split(',').any(|own| own == address)),
            };
            if !is_the_same {
                let place = set.evidence.place();
                return Err(Error::usage(format!(
                    "{place} sets {key} to a different value, which would take precedence: remove it there"
                )));
            }
        }
        let downloads = wanted.version.as_ref().and_then(|version| install::downloads(facts, &version.value));
        let unknown = "k3s is not installed, and the server does not report its version: pass the server's version, \
            such as --kubernetes-version 1.33.4+k3s1";
        if downloads.is_some() || programs::find(facts, "k3s").is_some() { Ok(()) } else { Err(Error::usage(unknown)) }
    }

    fn join(&self, facts: &Facts, _: &Wanted, _: &[String]) -> Known<Vec<Step>> {
        let is_a_server = service::role(facts) == Some(Role::ControlPlane);
        let service =
            if facts.settings.role == Role::Worker && is_a_server { "k3s-agent" } else { &kubelet::service(facts) };
        // The installer would rewrite a unit that is there, and drop the operator's flags with it.
        let installer = services::definition(facts, service)?.is_none().then(|| installer(facts)).transpose()?;
        let token = facts.settings.token.as_ref().map(|_| Action::StoreToken { path: TOKEN_FILE.to_owned() }.into());
        let mut steps = vec![Step::Change([configuration(facts)?].into_iter().chain(token).collect()), Step::Begin];
        steps.extend(retry::leftovers(facts)?.into_iter().map(|path| Step::ForGood(Action::RemoveFile { path })));
        steps.extend(installer.map(Step::Run));
        steps.push(Step::Change(vec![Action::Launch(Service::new(service, services::init(facts))).into()]));
        Ok(steps)
    }
}

fn configuration(facts: &Facts) -> Known<Change> {
    let file = config::drop_in(facts, JOIN_DROP_IN);
    // Such as `vpn-auth` or `datastore-endpoint`.
    let has_free_text = !facts.settings.k3s_args.is_empty() || !facts.settings.kubelet_args.is_empty();
    let edit = Edit::Restate {
        grammar: Grammar::Yaml,
        body: drop_in::text(facts.settings, &cluster::server(facts)?.unwrap_or_default(), TOKEN_FILE),
        keys: drop_in::keys(&facts.host.text(&file)?.unwrap_or_default()),
    };
    Ok(Change::edit(file, edit).carrying(has_free_text.then_some(Origin::Secret)))
}

/// The script of the very release that is installed. It gets no variable of the operator's, since it would copy any
/// `K3S_` one into the unit, token and all.
fn installer(facts: &Facts) -> Known<Delegation> {
    let version = kubelet::version(facts)?;
    let [.., script] =
        install::downloads(facts, &version).ok_or(Error::absent("the installed k3s is not an official release"))?;
    let input = download::document(&downloads::location(facts, &script.path))?;
    let binary = programs::find(facts, "k3s").ok_or(Error::absent("k3s is not installed"))?;
    let (proxies, is_offline) = (proxies::intended(facts), facts.settings.installing.offline.is_some());
    // For its policy it adds a repository, whatever SELinux's mode.
    let enforces = security::selinux_enforces(facts).or(security::selinux_will_enforce(facts)).is_some();
    let fetches_policy = enforces && !is_offline && security::has_selinux_module(facts, "k3s") != Ok(true);
    let command = if facts.settings.role == Role::Worker { "agent" } else { "server" };
    let program = move |script: String| {
        let program = Program::new("sh", [script.as_str(), command])
            .clean()
            .within(INSTALLER_DEADLINE)
            .with("INSTALL_K3S_VERSION", format!("v{version}"))
            .with("INSTALL_K3S_BIN_DIR", path::parent(&binary))
            .with("INSTALL_K3S_SKIP_DOWNLOAD", if fetches_policy { "binary" } else { "true" })
            // Its own start would wait for ever, and first flush every KUBE- rule from iptables.
            .with("INSTALL_K3S_SKIP_START", "true");
        let variables = proxies.variables().into_iter().filter(|_| proxies.https.is_some());
        variables.fold(program, |program, (name, value)| program.with(name, value))
    };
    let named = program("install.sh".to_owned());
    let judge = move |output| named.stdout(output).map(drop).map_err(|why| why.reworded(text::redact));
    Ok(Delegation { input, program: Box::new(program), waits_for_kubelet: false, judge: Box::new(judge) })
}

fn holds_the_token(facts: &Facts, file: &str) -> Known<bool> {
    let stored = facts.host.text(file)?.unwrap_or_default();
    Ok(facts.settings.token.iter().any(|token| token.get().is_ok_and(|token| token.expose() == stored.trim())))
}
