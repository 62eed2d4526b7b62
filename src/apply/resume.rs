//! Rebooting, and carrying on afterwards from a service that runs once. `docs/state.md` lists its files.

use serde::{Deserialize, Serialize};

use super::journal::{self, Ending, Record, Resumed};
use super::perform::Executor;
use crate::facts::services::{self, Init};
use crate::facts::{Facts, storage};
use crate::host::proxy::Proxies;
use crate::host::{Content, Host, Node, STATE, operator};
use crate::node::gpu;
use crate::plan::HEADER;
use crate::settings::Settings;
use crate::values::{Error, Known, path};

const NAME: &str = "nodeready-resume";
/// The command that the service runs.
pub const COMMAND: &str = "resume";

/// The command to carry on with after the reboot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resume {
    /// `fix`, `join`, `init` or `maintain`.
    pub command: String,
    pub yes: bool,
    /// Pasted flags for the target.
    pub flags: Vec<String>,
    /// The run that rebooted, if it had changed anything until then.
    pub run: Option<u32>,
    /// How many reboots there have been for this one command.
    pub reboots: usize,
    /// The checks whose fixes the operator has said no to.
    #[serde(default)]
    pub skipped: Vec<String>,
    /// The operator's own command took the place of the fixes.
    #[serde(default)]
    pub without_fixes: bool,
}

fn folder() -> String {
    format!("{STATE}/resume")
}

fn file(text: &str, mode: u32) -> Node {
    Node::File(Content::default().with_text(text.to_owned()).with_mode(mode))
}

/// Not in the state folder: /var may be `noexec`, and SELinux lets no service start from there.
fn program(facts: &Facts) -> String {
    format!("{}/{NAME}", storage::bin_folder(facts))
}

/// The service's file, and the link that enables it.
fn service(facts: &Facts) -> Known<[(String, Node); 2]> {
    let (program, variables) = (program(facts), format!("{}/environment", folder()));
    let (path, node, link) = match services::init(facts) {
        // Not `oneshot`, which would hold up the rest of the boot, and with it cloud-init.
        Init::Systemd => {
            let unit = format!(
                "{HEADER}[Unit]\nDescription=Carry on with nodeready after its reboot\nWants=network-online.target\n\
                 After=network-online.target containerd.service\n\n[Service]\nEnvironmentFile=-{variables}\n\
                 ExecStart={program} {COMMAND}\nSuccessExitStatus=3\nStandardOutput=journal+console\n"
            );
            let link = format!("/etc/systemd/system/multi-user.target.wants/{NAME}.service");
            (format!("/etc/systemd/system/{NAME}.service"), file(&unit, 0o644), link)
        }
        // With `need net`, it would never start where no service provides that, as on Debian.
        Init::OpenRc => {
            let script = format!(
                "#!/sbin/openrc-run\n{HEADER}command={program}\ncommand_args={COMMAND}\ncommand_background=yes\n\
                 pidfile=/run/{NAME}.pid\noutput_log=/var/log/{NAME}.log\nerror_log=/var/log/{NAME}.log\n\
                 depend() {{\n\twant net\n\tafter networking containerd\n}}\nstart_pre() {{\n\tset -a\n\t. {variables}\n\tset +a\n}}\n"
            );
            (format!("/etc/init.d/{NAME}"), file(&script, 0o755), format!("/etc/runlevels/default/{NAME}"))
        }
        Init::Other => return Err(Error::absent("the init system is neither systemd nor OpenRC")),
    };
    Ok([(path.clone(), node), (link, Node::Link(path))])
}

/// Our proxies and CA file, quoted so that both systemd and a shell read them alike.
fn environment() -> String {
    let (proxies, certificates) = (Proxies::own(), operator::variable("SSL_CERT_FILE"));
    let variables = proxies.variables().into_iter().chain(certificates.as_deref().map(|file| ("SSL_CERT_FILE", file)));
    let escape = |value: &str| {
        ["\\", "\"", "$", "`"].iter().fold(value.to_owned(), |text, c| text.replace(c, &format!("\\{c}")))
    };
    variables.map(|(name, value)| format!("{name}=\"{}\"\n", escape(value))).collect()
}

impl Resume {
    pub fn first(command: &str, yes: bool, flags: Vec<String>) -> Self {
        Self {
            command: command.to_owned(),
            yes,
            flags,
            run: None,
            reboots: 0,
            skipped: Vec::new(),
            without_fixes: false,
        }
    }

    pub fn settings_file() -> String {
        format!("{}/settings.toml", folder())
    }

    pub fn run_file() -> String {
        format!("{}/run.json", folder())
    }

    pub fn pending(host: &Host) -> Known<Option<Self>> {
        let path = Self::run_file();
        let Some(text) = host.text(&path)? else { return Ok(None) };
        let run = serde_json::from_str(&text).map(Some);
        run.map_err(|error| {
            Error::malformed(&path, Some(error.line()), "this file does not describe a run that can be resumed")
        })
    }

    /// Notes the reasons, installs the service, and has the host reboot in a moment. Gives the run's number.
    pub fn reboot(self, host: &Host, settings: &Settings, reasons: Vec<String>) -> Known<u32> {
        let executor = Executor::lock(host, settings)?;
        let id = self.run.map_or_else(|| journal::next_id(host), Ok)?;
        let append = |record| journal::append(&executor.guard, id, &record);
        if self.run.is_none() {
            append(Record::begin(&executor.facts(), &self.command)?)?;
            append(Record::End(Ending::Done))?;
        }
        let resume = Self { run: Some(id), reboots: self.reboots + 1, ..self };
        let started = resume.install(&executor).and_then(|()| {
            append(Record::Reboot { reasons })?;
            reboot(&executor).inspect_err(|_| drop(append(Record::Reboot { reasons: Vec::new() })))
        });
        started.inspect_err(|_| drop(remove(&executor))).map(|()| id)
    }

    fn install(&self, executor: &Executor) -> Known<()> {
        let (facts, portable) = (executor.facts(), executor.settings.portable(&folder())?);
        let run = serde_json::to_string(self).map_err(Error::failed)?;
        let own = [(format!("{}/environment", folder()), environment()), (Self::run_file(), run)];
        let files = portable.files.iter().map(|(path, text)| (path.clone(), text.expose().to_owned())).chain(own);
        let has_service = executor.settings.reboot_flag.is_none();
        let service = if has_service { service(&facts)?.to_vec() } else { Vec::new() };
        let nodes: Vec<_> = files.map(|(path, text)| (path, file(&text, 0o600))).chain(service).collect();
        for (path, _) in nodes.iter().chain([&(program(&facts), Node::Absent)]) {
            if !executor.facts().exists(path::parent(path)) {
                executor.guard.put(path::parent(path), &Node::Folder)?;
            }
        }
        if has_service {
            executor.guard.copy_self(&program(&facts))?;
        }
        nodes.iter().try_for_each(|(path, node)| executor.guard.put(path, node))
    }

    /// Another nodeready may have started at boot.
    pub fn wait_for_the_lock(host: &Host, settings: &Settings) {
        host.lock(settings.timeout).ok();
    }

    /// Notes how it ended. Unless another reboot has just been started, it removes the service and the secrets.
    pub fn finish(&self, host: &Host, settings: &Settings, ending: Resumed) -> Known<()> {
        let executor = Executor::lock(host, settings)?;
        let noted = self.run.map_or(Ok(()), |id| journal::append(&executor.guard, id, &Record::Resumed(ending)));
        if Self::pending(host).ok().flatten().is_none_or(|pending| pending.reboots == self.reboots) {
            remove(&executor)?;
        }
        noted
    }
}

fn reboot(executor: &Executor) -> Known<()> {
    if let Some(flag) = &executor.settings.reboot_flag {
        return executor.guard.put(flag, &file("", 0o644));
    }
    // The delay lets our report and exit code reach whoever is at the other end of an SSH connection.
    let later = ["--quiet", "--on-active=3s", "--timer-property=AccuracySec=100ms", "systemctl", "reboot"];
    match services::init(&executor.facts()) {
        Init::Systemd => executor.run("systemd-run", &later).or_else(|_| executor.run("systemctl", &["reboot"])),
        _ => executor.run("reboot", &[]),
    }
}

/// Removes the files of a run that was cut short before it could reboot.
pub(super) fn remove_leftovers(executor: &Executor) -> Known<()> {
    if executor.facts().is_running_system() && executor.facts().exists(&folder()) { remove(executor) } else { Ok(()) }
}

/// The secrets go first.
fn remove(executor: &Executor) -> Known<()> {
    let (facts, host) = (executor.facts(), executor.guard.host());
    let stored = host.list(&folder())?.into_iter().map(|name| path::join(&folder(), &name));
    let service = service(&facts).into_iter().flatten().rev().map(|(path, _)| path);
    for path in stored.chain([folder()]).chain(service).chain([program(&facts)]) {
        if host.node(&path) != Ok(Node::Absent) {
            executor.guard.put(&path, &Node::Absent)?;
        }
    }
    if services::init(&facts) == Init::Systemd && !gpu::reload_takes_gpus_away(&facts) {
        executor.run("systemctl", &["daemon-reload"])?;
    }
    Ok(())
}

/// OpenRC 0.56 on Debian: "ERROR: nodeready-resume needs service(s) net".
#[test]
fn the_openrc_service_needs_no_other() {
    let [(_, script), _] = crate::node::fixture::Fixture::ready().on_openrc().with_facts("", service).unwrap();
    let script = format!("{script:?}");
    assert!(script.contains("want net") && !script.contains("need "), "{script}");
}
