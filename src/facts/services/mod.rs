//! The init system, and its services: whether one runs, and whether it starts at boot.

pub mod containers;
pub mod openrc;
pub mod time;
pub mod unit;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::unit::UNIT_FOLDERS;
use super::Facts;
use super::system::programs;
use crate::host::{Processes, Program};
use crate::values::{Error, Evidence, Known, path};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Init {
    Systemd,
    OpenRc,
    Other,
}

/// The file that defines a service.
pub struct Definition {
    pub path: String,
    pub masked: bool,
    /// It has an `ExecStart`. A unit file that a crash has filled with zeroes has none.
    pub has_command: bool,
    /// An `ExecStart` that a drop-in added without clearing the first, for which systemd refuses the unit.
    pub second_start: Option<Evidence>,
    /// The link that would have it start at boot, if it says where that belongs.
    pub enabling_link: Option<String>,
}

pub struct Activity {
    pub running: bool,
    /// It is on its way up, or between two tries.
    pub starting: bool,
    /// systemd waits for it to say that it is ready.
    pub awaits_readiness: bool,
    pub evidence: Evidence,
}

pub fn init(facts: &Facts) -> Init {
    facts.remember("init", || {
        let has_openrc = programs::find(facts, "openrc-run").is_some() || programs::find(facts, "openrc").is_some();
        let has_systemd = ["/usr/lib/systemd/systemd", "/lib/systemd/systemd"].iter().any(|path| facts.exists(path))
            || programs::find(facts, "systemctl").is_some();
        // A container often has systemd installed, and something else as process 1.
        let first = facts.kernel_file("/proc/1/comm");
        let runs_openrc = has_openrc && first.as_ref().is_ok_and(|name| name.trim() != "systemd");
        if facts.exists("/run/systemd/system") && !runs_openrc {
            Init::Systemd
        } else if has_openrc {
            Init::OpenRc
        } else if has_systemd && first.map_or(!facts.is_running_system(), |name| name.trim() == "systemd") {
            Init::Systemd
        } else {
            Init::Other
        }
    })
}

pub fn definition(facts: &Facts, name: &str) -> Known<Option<Definition>> {
    match init(facts) {
        Init::Systemd => {
            let Some(unit) = unit::find(facts, &format!("{name}.service"))? else { return Ok(None) };
            let (starts, is_oneshot) = (unit.values("ExecStart"), unit.value("Type") == Some("oneshot"));
            let link_in = |target| format!("/etc/systemd/system/{target}.wants/{name}.service");
            Ok(Some(Definition {
                path: unit.path.clone(),
                masked: unit.masked,
                has_command: !starts.is_empty(),
                second_start: starts.get(1).filter(|_| !is_oneshot).map(|line| line.evidence.clone()),
                enabling_link: unit.names("WantedBy").into_iter().next().map(link_in),
            }))
        }
        Init::OpenRc => {
            let path = format!("/etc/init.d/{name}");
            let enabling_link = Some(format!("/etc/runlevels/default/{name}"));
            let script = Definition { path, masked: false, has_command: true, second_start: None, enabling_link };
            Ok(facts.exists(&script.path).then_some(script))
        }
        Init::Other => Err(Error::absent("the init system is neither systemd nor OpenRC")),
    }
}

/// The link that has a service start at boot.
pub fn starts_at_boot(facts: &Facts, name: &str) -> Known<Option<Evidence>> {
    let links = match init(facts) {
        Init::Other => Vec::new(),
        Init::Systemd => enabling_links(facts, &format!("{name}.service"))?,
        Init::OpenRc => openrc::links(facts, name)?,
    };
    if links.is_empty() || definition(facts, name)?.is_none_or(|definition| definition.masked) {
        return Ok(None);
    }
    Ok(links.first().map(|link| Evidence::new(link, format!("{name} starts at boot"))))
}

/// False also where that cannot be read.
pub fn surely_starts_at_boot(facts: &Facts, name: &str) -> bool {
    starts_at_boot(facts, name).is_ok_and(|link| link.is_some())
}

/// Whether Docker or the kubelet is enabled and starts this service as a dependency.
pub fn pulled_in_at_boot(facts: &Facts, name: &str) -> Known<Option<Evidence>> {
    for other in ["docker", "kubelet"] {
        if init(facts) == Init::OpenRc {
            match starts_at_boot(facts, other)? {
                Some(link) if openrc::pulls_in(facts, other, name)? => {
                    return Ok(Some(Evidence::new(link.path, format!("{other} starts {name} at boot"))));
                }
                _ => continue,
            }
        }
        let Some(unit) = unit::find(facts, &format!("{other}.service"))? else { continue };
        let service = format!("{name}.service");
        let pulls = ["Wants", "Requires", "BindsTo"].iter().any(|key| unit.names(key).contains(&service.as_str()));
        if pulls && starts_at_boot(facts, other)?.is_some() {
            return Ok(Some(Evidence::new(&unit.path, format!("{other} starts {name} at boot"))));
        }
    }
    Ok(None)
}

/// The lasting links by which a target pulls in the units that match a pattern.
pub fn enabling_links(facts: &Facts, pattern: &str) -> Known<Vec<String>> {
    let all = facts.remember("enabling links", || {
        let folders = UNIT_FOLDERS.iter().filter(|folder| !folder.starts_with("/run/"));
        let patterns = folders.flat_map(|folder| ["wants", "requires"].map(|kind| format!("{folder}/*.{kind}/*")));
        facts.glob_all(patterns).map(Arc::new)
    })?;
    Ok(all.iter().filter(|link| path::matches(pattern, path::name(link))).cloned().collect())
}

/// The first line that passes a test among those run at boot: of udev's rules, and of the services that are enabled.
pub fn run_at_boot(facts: &Facts, test: impl Fn(&str) -> bool) -> Option<Evidence> {
    let lines = facts.remember("run at boot", || {
        let mut files = facts.lasting_files("udev/rules.d", ".rules").unwrap_or_default();
        files.extend(enabling_links(facts, "*.service").unwrap_or_default());
        files.extend(facts.glob("/etc/local.d/*.start").unwrap_or_default());
        files.extend(openrc::links(facts, "*").unwrap_or_default());
        files.push("/etc/rc.local".to_owned());
        Arc::new(files.iter().flat_map(|file| facts.lines(file).unwrap_or_default()).collect::<Vec<_>>())
    });
    lines.iter().find(|line| test(&line.text)).map(|line| line.evidence.clone())
}

pub fn activity(facts: &Facts, name: &str) -> Known<Activity> {
    let activity = |running, asked: String, said: &str| {
        Ok(Activity {
            running,
            starting: said.contains("=activating") || said.contains("starting"),
            awaits_readiness: said.contains("SubState=start"),
            evidence: Evidence::new(asked, said),
        })
    };
    match init(facts) {
        Init::Systemd => {
            let state = show(facts, name, &["ActiveState", "SubState"])?;
            let running = state.lines().any(|line| line == "ActiveState=active" || line == "ActiveState=reloading");
            activity(running, format!("systemctl show {name}"), &state.replace('\n', " "))
        }
        Init::OpenRc => {
            let output = facts.host.ask(&Program::new("rc-service", [name, "status"]))?;
            activity(output.code == Some(0), format!("rc-service {name} status"), &(output.stdout + &output.stderr))
        }
        Init::Other => {
            let running = processes(facts)?.iter().any(|process| process == name);
            let place = if running { "in it" } else { "not in it" };
            activity(running, "the process list".to_owned(), &format!("{name} is {place}"))
        }
    }
}

/// A limit of a systemd service's main process, such as `Max open files`: the hard one.
pub fn running_limit(facts: &Facts, service: &str, limit: &str) -> Known<(String, Evidence)> {
    let file = format!("{}/limits", main_process(facts, service)?);
    let line = facts.lines(&file)?.into_iter().find(|line| line.text.starts_with(limit));
    let line = line.ok_or(Error::absent(format!("{service} is not running")))?;
    Ok((line.text[limit.len()..].split_whitespace().nth(1).unwrap_or_default().to_owned(), line.evidence))
}

pub fn processes(facts: &Facts) -> Known<Vec<String>> {
    facts.remember("processes", || facts.host.ask(&Processes {}))
}

/// As `systemctl show` prints them.
fn show(facts: &Facts, service: &str, properties: &[&str]) -> Known<String> {
    /// A connection costs systemd far more than a call, so all that checks use is asked at once.
    const PROPERTIES: &[&str] = &["ActiveState", "SubState", "MainPID"];
    let (unit, flag) = (format!("{service}.service"), format!("--property={}", properties.join(",")));
    let asked = || {
        let all = facts.remember(&format!("state of {unit}"), || facts.host.unit_properties(&unit, PROPERTIES))?;
        let is_asked = |line: &&str| properties.iter().any(|name| line.starts_with(name));
        Some(all.split_inclusive('\n').filter(is_asked).collect())
    };
    programs::output_unless_known(facts, "systemctl", &["show", &flag, &unit], asked)
}

/// Its folder in /proc.
fn main_process(facts: &Facts, service: &str) -> Known<String> {
    let shown = show(facts, service, &["MainPID"])?;
    Ok(format!("/proc/{}", shown.trim().trim_start_matches("MainPID=")))
}

/// As after SIGSTOP.
pub fn is_stopped_by_a_signal(facts: &Facts, service: &str) -> bool {
    let is_stopped = || {
        Ok(facts
            .value(&format!("{}/status", main_process(facts, service)?))
            .is_some_and(|own| own.contains("State:\tT")))
    };
    facts.host.recorded_or(&format!("whether {service} is stopped by a signal"), is_stopped) == Ok(true)
}
