//! Services that have to run, now or at each boot.

use crate::facts::services;
use crate::findings::prelude::*;
use crate::plan::{HEADER, Service};
use crate::targets;

/// Checks that a service runs, now and at boot. `status` is the fault's. `None` where there is no such service.
pub fn keep_running(facts: &Facts, name: &str, status: Status) -> Known<Option<Finding>> {
    let Some(definition) = services::definition(facts, name)? else { return Ok(None) };
    let mut changes = Vec::new();
    let now = View::or_unknown(services::activity(facts, name).map(|activity| match activity.running {
        true => View::pass(format!("{name} is running")).citing([activity.evidence]),
        false => {
            changes.push(Action::Start(Service::new(name, services::init(facts))).into());
            View::new(status, format!("{name} is not running")).citing([activity.evidence])
        }
    }));
    let wants = |line: &str| line.contains("SYSTEMD_WANTS") && line.contains(name);
    let started_by = services::starts_at_boot(facts, name)?.or_else(|| services::run_at_boot(facts, wants));
    let later = match (started_by, &definition.enabling_link) {
        _ if definition.masked => View::new(status, format!("{name} is masked"))
            .citing([Evidence::new(&definition.path, "is empty or a link to /dev/null")]),
        (Some(evidence), _) => View::pass(format!("{name} starts at boot")).citing([evidence]),
        (None, None) => {
            View::unknown(Error::failed(format!("{name} cannot be enabled; something else has to start it")))
        }
        (None, Some(link)) => {
            changes.push(Change::link(link, &definition.path));
            View::new(status, format!("{name} will not start after a reboot"))
                .citing([Evidence::new(&definition.path, "is not enabled")])
        }
    };
    let finding = Finding::new(now, later);
    Ok(Some(match definition.masked {
        true => finding.advise(format!("find out why the service was masked, then run `systemctl unmask {name}`")),
        false => finding.fix(Fix::new(format!("start {name} and enable it at boot"), changes)),
    }))
}

/// A service of ours that runs one command at each boot, before the kubelet.
pub fn once_at_boot(facts: &Facts, name: &str, command: &str) -> Vec<Change> {
    match services::init(facts) {
        Init::Systemd => {
            let unit = format!("/etc/systemd/system/nodeready-{name}.service");
            let before: String = targets::all_services().iter().map(|service| format!(" {service}.service")).collect();
            let body =
                format!("[Unit]\nBefore=containerd.service{before}\n\n[Service]\nType=oneshot\nExecStart={command}\n");
            let link = format!("/etc/systemd/system/multi-user.target.wants/nodeready-{name}.service");
            vec![Change::edit(&unit, Edit::ours(Grammar::Unit, &body)), Change::link(link, unit)]
        }
        Init::OpenRc => {
            let script = format!("/etc/init.d/nodeready-{name}");
            let before = targets::all_services().join(" ");
            let body = format!(
                "#!/sbin/openrc-run\n{HEADER}depend() {{\n\tafter localmount\n\tbefore containerd {before}\n}}\nstart() {{\n\t{command}\n}}\n"
            );
            let link = services::openrc::early_link(facts, &format!("nodeready-{name}"));
            vec![Change::edit(&script, Edit::Script(body)), Change::link(link, script)]
        }
        Init::Other => Vec::new(),
    }
}
