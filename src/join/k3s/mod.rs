//! k3s: our own drop-in and token file, then k3s's own installer, so that its upgrade and uninstall work as usual.

mod drop_in;
pub mod pasted;

use std::time::Duration;

use super::{Target, Watch, take};
use crate::apply::{Progress, Session};
use crate::engine::Engine;
use crate::facts::Facts;
use crate::facts::k3s::DROP_IN;
use crate::host::{Program, download};
use crate::plan::{Action, Change, Edit, Service};
use crate::settings::{Role, Settings};
use crate::values::{Known, path, text};

const TOKEN_FILE: &str = "/etc/rancher/k3s/nodeready-token";
/// It may install an SELinux policy.
const INSTALLER_DEADLINE: Duration = Duration::from_secs(20 * 60);

pub struct K3s;

impl Target for K3s {
    fn validate(&self, settings: &Settings) -> Known<()> {
        settings.server.as_ref().ok_or("no server is given: pass --server, or set K3S_URL")?;
        settings.token.as_ref().ok_or("no token is given: pass --token-file, or set K3S_TOKEN")?;
        Ok(())
    }

    fn validate_version(&self, engine: &Engine) -> Known<()> {
        let downloads = engine.wanted.version.as_ref().and_then(|version| engine.facts.k3s_downloads(&version.value));
        let unknown = "no k3s version is installed, given or told by the server: pass the server's, such as --kubernetes-version 1.33.4+k3s1";
        if downloads.is_some() || engine.facts.program("k3s").is_some() { Ok(()) } else { Err(unknown.to_owned()) }
    }

    fn delegate(&self, engine: &Engine, session: &mut Session, _: Option<&Watch>, _: Progress) -> Known<()> {
        let facts = &engine.facts;
        let server = facts.server()?.unwrap_or_default();
        let service = match engine.settings.role {
            Role::Worker if !facts.runs_a_k3s_agent(facts.node_service()) => "k3s-agent",
            _ => facts.node_service(),
        };
        // The installer would rewrite a unit that is there, and drop the operator's flags with it.
        let installer = facts.definition(service)?.is_none().then(|| Self::installer(facts)).transpose()?;
        let config = Edit::ours(&drop_in::text(engine.settings, &server, TOKEN_FILE));
        take(
            facts,
            session,
            vec![Change::edit(DROP_IN, config), Action::StoreToken { path: TOKEN_FILE.to_owned() }.into()],
        )?;
        session.begin_join(&server)?;
        if let Some(script) = installer {
            let program = Self::install(facts, engine.settings.role)?;
            let output = session.delegate(&script, &program)?;
            program("install.sh".to_owned()).stdout(output).map_err(|why| text::redact(&why))?;
        }
        take(facts, session, vec![Action::Launch(Service::new(service, facts.init())).into()])
    }
}

impl K3s {
    /// The script of the very release that is installed.
    fn installer(facts: &Facts) -> Known<String> {
        let [.., installer] =
            facts.k3s_downloads(&facts.kubelet_version()?).ok_or("the installed k3s is not a release")?;
        download::document(&facts.location(&installer.path))
    }

    /// It gets no variable of the operator's, since it would copy any `K3S_` one into the unit, token and all.
    fn install(facts: &Facts, role: Role) -> Known<impl Fn(String) -> Program> {
        let (binary, version) = (facts.program("k3s").ok_or("k3s is not installed")?, facts.kubelet_version()?);
        let (proxies, is_offline) = (facts.intended_proxies(), facts.settings.installing.offline.is_some());
        // For its policy it adds a repository, whatever SELinux's mode.
        let enforces = facts.selinux_enforces().or(facts.selinux_will_enforce()).is_some();
        let fetches_policy = enforces && !is_offline && facts.has_selinux_module("k3s") != Ok(true);
        Ok(move |script: String| {
            let program = Program::new("sh", [script.as_str(), if role == Role::Worker { "agent" } else { "server" }])
                .clean()
                .within(INSTALLER_DEADLINE)
                .with("INSTALL_K3S_VERSION", format!("v{version}"))
                .with("INSTALL_K3S_BIN_DIR", path::parent(&binary))
                .with("INSTALL_K3S_SKIP_DOWNLOAD", if fetches_policy { "binary" } else { "true" })
                // Its own start would wait for ever, and first flush every KUBE- rule from iptables.
                .with("INSTALL_K3S_SKIP_START", "true");
            proxies
                .variables()
                .into_iter()
                .filter(|_| proxies.https.is_some())
                .fold(program, |program, (name, value)| program.with(name, value))
        })
    }
}
