use crate::facts::{fapolicyd, programs, services};
use crate::findings::prelude::*;
use crate::formats::multipath;
use crate::node::runtime;
use crate::node::storage_drivers;

pub const CHECK: Check = Check {
    id: "host.agents",
    title: "fapolicyd, needrestart, unattended upgrades and multipathd leave the runtime and the volumes alone",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &[],
    explain: "fapolicyd lets only packaged programs run, and k3s's and the CNI's plugins are in no package. \
        needrestart in its automatic mode restarts the runtime after any library's upgrade, and unattended upgrades \
        replace containerd, on every node within the same hour. multipathd takes Longhorn's disks, whose mounts then \
        fail as busy. All of this may be intended, so this only warns.\n\
        By hand: allow the folder in /etc/fapolicyd/rules.d; add the service to needrestart's override_rc; and hold \
        the package (`apt-mark hold containerd`, or `exclude=` in dnf.conf); and blacklist the vendor IET in \
        multipath.conf.",
    run: Run::Read(run),
};

/// The view of an agent that is in the way, and what to do about it.
type Fault = (View, String);

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let service = runtime::service(facts);
    let faults =
        [fapolicyd(facts, wanted)?, needrestart(facts, &service)?, unattended_upgrades(facts)?, multipath(facts)?];
    let (views, advice): (Vec<_>, Vec<_>) = faults.into_iter().flatten().unzip();
    Ok(Finding::from(View::combined(views, "no agent is set to block or restart the runtime")).advise(and_list(advice)))
}

fn fapolicyd(facts: &Facts, wanted: &Wanted) -> Known<Option<Fault>> {
    let Some(link) = services::starts_at_boot(facts, "fapolicyd")? else { return Ok(None) };
    let folder = wanted.target.value.data_folder(facts).unwrap_or(wanted.cni_bin_dir.value.clone());
    let refuses = fapolicyd::refuses(facts, &folder)?;
    let view = View::warn(format!("fapolicyd will block the programs in {folder}")).citing([link]);
    Ok(refuses.then(|| (view, format!("allow {folder} in /etc/fapolicyd/rules.d, before the rule that denies"))))
}

fn needrestart(facts: &Facts, service: &str) -> Known<Option<Fault>> {
    let files = ["/etc/needrestart/needrestart.conf", "/etc/needrestart/conf.d/*.conf"];
    let mode = facts.last_line(&files, |line| line.starts_with("$nrconf{restart}"))?;
    let is_spared = facts.last_line(&files, |line| line.contains(service.trim_end_matches("-agent")))?.is_some();
    let restarts = mode.as_ref().is_some_and(|line| line.text.contains("'a'"))
        && !is_spared
        && programs::find(facts, "needrestart").is_some();
    let view = View::warn(format!("needrestart restarts {service} by itself")).citing(mode);
    Ok(restarts.then(|| (view, format!("add {service} to needrestart's override_rc"))))
}

fn unattended_upgrades(facts: &Facts) -> Known<Option<Fault>> {
    let files = ["/etc/apt/apt.conf.d/*"];
    let switch = facts.last_line(&files, |line| line.starts_with("APT::Periodic::Unattended-Upgrade "))?;
    let replaces = switch.as_ref().is_some_and(|line| !line.text.contains("\"0\""))
        && programs::find(facts, "unattended-upgrade").is_some()
        && !runtime::is_embedded(facts)
        && programs::has_package(facts, "containerd") == Ok(true)
        && !programs::is_held(facts, "containerd")
        && facts.last_line(&files, |line| line.contains("containerd"))?.is_none();
    let view = View::warn("unattended upgrades will replace and restart containerd").citing(switch);
    Ok(replaces.then(|| (view, "run `apt-mark hold containerd`".to_owned())))
}

fn multipath(facts: &Facts) -> Known<Option<Fault>> {
    let Some((driver, _)) = storage_drivers::in_use(facts).into_iter().find(|(driver, _)| driver.minds_multipath)
    else {
        return Ok(None);
    };
    let Some(link) = services::starts_at_boot(facts, "multipathd")? else { return Ok(None) };
    let takes_all = facts.host.recorded_or("whether multipathd takes every SCSI disk", || {
        let files = facts.glob_all(["/etc/multipath.conf", "/etc/multipath/conf.d/*.conf"])?;
        let lines = files.iter().map(|file| facts.lines(file)).collect::<Known<Vec<_>>>()?.concat();
        Ok(!files.is_empty() && !multipath::spares_single_paths(lines.iter().map(|line| line.text.as_str())))
    })?;
    let view =
        View::warn(format!("multipathd takes {}'s disks, so their mounts fail as busy", driver.name)).citing([link]);
    let advice = r#"add `device { vendor "IET" product "VIRTUAL-DISK" }` to the blacklist in /etc/multipath.conf, and restart multipathd"#;
    Ok(takes_all.then(|| (view, advice.to_owned())))
}

#[test]
fn each_agent_warns_until_it_is_told() {
    let fapolicyd = || Fixture::ready_for_k3s().service("fapolicyd", "");
    CHECK.on(fapolicyd()).is(Status::Warn, "/var/lib/rancher/k3s");
    let rule = "allow perm=any all : dir=/var/lib/rancher/\n";
    CHECK.on(fapolicyd().file("/etc/fapolicyd/rules.d/80-k3s.rules", rule)).is(Status::Pass, "");
    let automatic = Fixture::ready().file("/etc/needrestart/conf.d/a.conf", "$nrconf{restart} = 'a';");
    CHECK.on(automatic.program("/usr/sbin/needrestart")).is(Status::Warn, "override_rc");
    let upgrading = |status: &str| {
        let package = format!("Package: containerd\nStatus: {status} ok installed\nVersion: 1.7\n");
        let host = Fixture::ready().program("/usr/bin/unattended-upgrade").file("/var/lib/dpkg/status", &package);
        host.file("/etc/apt/apt.conf.d/20auto", "APT::Periodic::Unattended-Upgrade \"1\";")
    };
    CHECK.on(upgrading("install")).is(Status::Warn, "apt-mark");
    CHECK.on(upgrading("hold")).is(Status::Pass, "");
    CHECK.on(Fixture::ready().link("/etc/needrestart", "needrestart")).is(Status::Unknown, "links");
}
