//! What the checks of single controllers share.

use super::boot;
use crate::facts::boot::Loader;
use crate::facts::cgroups::{self, Controller, ROOT};
use crate::facts::fstab::{self, FSTAB};
use crate::facts::kernel::{self, Built};
use crate::facts::{containers, services};
use crate::findings::prelude::*;
use crate::values::Arguments;

/// Judges controllers that the kubelet cannot do without.
pub fn judge(facts: &Facts, names: &[&str], not_built_cause: &'static str) -> Known<Finding> {
    let finding = as_it_runs(facts, names, not_built_cause)?;
    let Ok(boot) = kernel::boot::next(facts) else { return Ok(finding) };
    let listed = |argument, name: &str| kernel::boot::next_argument_with(facts, argument, name);
    let is_off = |name: &&&str| {
        listed("cgroup_disable", name).is_some()
            && (boot.loader != Loader::RaspberryPi || listed("cgroup_enable", name).is_none())
    };
    let off: Vec<_> = names.iter().filter(is_off).collect();
    let is_disabled =
        |name: &&str| cgroups::controller(facts, name).is_ok_and(|(state, _)| state == Controller::Disabled);
    if off.is_empty()
        && names.iter().any(is_disabled)
        && names.iter().any(|name| kernel::arguments(facts).iter().any(|word| word.contains(name)))
    {
        let later = View::pass("the next boot does not turn the controller off").citing(boot.next.lines);
        return Ok(Finding { after_reboot: Some(later), ..finding }.awaiting_reboot());
    }
    if off.is_empty() {
        return Ok(finding);
    }
    let later = View::fail(format!("the next boot turns {} off", and_list(&off)))
        .citing(off.iter().filter_map(|name| listed("cgroup_disable", name)));
    let edit = off.iter().fold(Arguments::default(), |all, name| match boot.loader {
        // Its device tree has the argument, which a later one undoes.
        Loader::RaspberryPi if **name == "memory" => all.and(&Arguments::adding("cgroup_enable=memory")),
        _ => all.and(&Arguments::removing(format!("cgroup_disable={name}"))),
    });
    Ok(boot::with_arguments(facts, Finding { after_reboot: Some(later), advice: None, cause: None, ..finding }, &edit))
}

fn as_it_runs(facts: &Facts, names: &[&str], not_built_cause: &'static str) -> Known<Finding> {
    let subject =
        format!("the {} {}", and_list(names), if names.len() == 1 { "controller is" } else { "controllers are" });
    if !facts.is_booted() {
        let config = kernel::build_config(facts)?;
        let view = |name: &&str| {
            let symbol = cgroups::symbol(name);
            let status = if config.built(&symbol) == Built::Not { Status::Fail } else { Status::Pass };
            View::new(status, format!("the kernel is built without the {name} controller"))
                .citing([config.evidence(&symbol)])
        };
        let later = View::combined(names.iter().map(view).collect(), format!("{subject} built into the kernel"));
        let now = View::unknown(Error::absent("the host is not running"));
        return Ok(Finding::new(now, later).caused_by(not_built_cause));
    }
    let (mut views, mut unmounted, mut finding) = (Vec::new(), Vec::new(), Finding::default());
    for name in names {
        let (state, evidence) = cgroups::controller(facts, name)?;
        let (problem, advice) = describe(name, &state);
        views.push(if state == Controller::Usable { View::pass("") } else { View::fail(problem) }.citing(evidence));
        finding.advice = finding.advice.or(advice);
        finding.cause = finding.cause.or((state == Controller::NotBuilt).then_some(not_built_cause));
        finding.cause = finding.cause.or((state == Controller::NotDelegated).then_some("cgroup.delegation"));
        unmounted.extend((state == Controller::NotMounted).then_some(*name));
    }
    let faults = views.iter().filter(|view| view.is_fault()).count();
    finding.now = Some(View::combined(views, format!("{subject} usable")));
    if unmounted.is_empty() || faults > unmounted.len() {
        return Ok(finding);
    }
    let hierarchies = hierarchies(facts, &unmounted)?;
    let mut changes = mount(facts, &hierarchies)?;
    let (later, lasting) = at_boot(facts, &hierarchies)?;
    changes.extend(lasting);
    let fix = Fix::new(format!("mount {}", and_list(hierarchies.iter().map(|options| mount_point(options)))), changes);
    Ok(Finding { after_reboot: Some(later), ..finding }.fix(fix))
}

fn describe(name: &str, state: &Controller) -> (String, Option<String>) {
    let (problem, advice) = match state {
        Controller::Usable => return (String::new(), None),
        Controller::NotMounted => {
            return (format!("the {name} controller is enabled, but nothing is mounted at {ROOT}/{name}"), None);
        }
        Controller::NotBuilt => {
            ("is not in this kernel", format!("boot a kernel that is built with CONFIG_{}=y", cgroups::symbol(name)))
        }
        Controller::Disabled => (
            "is turned off on the kernel's command line",
            format!(
                "remove cgroup_disable={name} from the boot arguments (on a Raspberry Pi, add cgroup_enable={name} to cmdline.txt), then reboot"
            ),
        ),
        Controller::HeldByV1 => (
            "is held by a cgroup v1 mount, so the v2 tree cannot have it",
            "remove that mount and whatever mounts it at boot (fstab, cgconfig, cgroupfs-mount), then reboot"
                .to_owned(),
        ),
        Controller::OnlyOnV2 => (
            "works only on cgroup v2 with this kernel, and the host runs v1",
            "boot with systemd.unified_cgroup_hierarchy=1".to_owned(),
        ),
        Controller::NotDelegated => (
            "is in the kernel, but not available in this cgroup tree, as happens in a container",
            format!("on the outer host, delegate {name} to the container's cgroup (Delegate= in its unit)"),
        ),
    };
    (format!("the {name} controller {problem}"), Some(advice))
}

/// The mount options for these controllers. Those that the kernel already has in one hierarchy can only be mounted together.
pub fn hierarchies(facts: &Facts, names: &[&str]) -> Known<Vec<String>> {
    let rows = cgroups::rows(facts)?;
    let mut all: Vec<String> = Vec::new();
    for row in rows.iter().filter(|row| row.enabled && names.contains(&row.name.as_str())) {
        let pairs = |name: &str| ["cpu", "cpuacct"].contains(&name) && names.contains(&name);
        let together = rows.iter().filter(|other| {
            other.hierarchy == row.hierarchy
                && (row.hierarchy != 0 || other.name == row.name || pairs(&other.name) && pairs(&row.name))
        });
        let options = together.map(|other| other.name.as_str()).collect::<Vec<_>>().join(",");
        all.extend((!all.contains(&options)).then_some(options));
    }
    Ok(all)
}

fn mount_point(options: &str) -> String {
    format!("{ROOT}/{}", options.rsplit("name=").next().unwrap_or(options))
}

/// Mounts v1 hierarchies. systemd keeps their parent read-only, so that is lifted for a moment.
pub fn mount(facts: &Facts, hierarchies: &[String]) -> Known<Vec<Change>> {
    let sealed = cgroups::layout(facts)?.root.filter(|root| root.read_only);
    let remount = |writable| {
        sealed.as_ref().map(|root| Action::Remount { path: ROOT.into(), options: root.options.join(","), writable })
    };
    let mounts = hierarchies.iter().map(|options| Action::Mount {
        file_system: "cgroup".into(),
        options: options.clone(),
        path: mount_point(options),
    });
    Ok(remount(true).into_iter().chain(mounts).chain(remount(false)).map(Change::from).collect())
}

/// Whether the next boot mounts the tree, and what would make it. `hierarchies` is empty for v2.
pub fn at_boot(facts: &Facts, hierarchies: &[String]) -> Known<(View, Vec<Change>)> {
    match services::init(facts) {
        Init::Systemd => Ok((View::pass("systemd mounts the cgroup tree at boot"), Vec::new())),
        Init::OpenRc => from_openrc(facts),
        Init::Other if containers::is_container(facts) || cgroups::is_v2(facts) => {
            Ok((View::unknown(Error::absent("the init system is neither systemd nor OpenRC")), Vec::new()))
        }
        Init::Other => from_fstab(facts, hierarchies),
    }
}

fn from_openrc(facts: &Facts) -> Known<(View, Vec<Change>)> {
    let (link, script) = (services::starts_at_boot(facts, "cgroups")?, services::definition(facts, "cgroups")?);
    if let Some(link) = link {
        return Ok((View::pass("OpenRC mounts the cgroup tree at boot").citing([link]), Vec::new()));
    }
    if let Some(script) = script
        && services::starts_at_boot(facts, "docker")?.or(services::starts_at_boot(facts, "containerd")?).is_none()
    {
        let view = View::fail("OpenRC's cgroups service is in no runlevel, so the next boot mounts no cgroup tree");
        return Ok((view, vec![Change::link(services::openrc::early_link(facts, "cgroups"), script.path)]));
    }
    let why = Error::failed("OpenRC's cgroups service is not enabled, though another service may start it");
    Ok((View::unknown(why), Vec::new()))
}

fn from_fstab(facts: &Facts, hierarchies: &[String]) -> Known<(View, Vec<Change>)> {
    let root = if hierarchies.is_empty() { "cgroup2 nosuid,nodev,noexec" } else { "tmpfs mode=755" };
    let mut wanted = vec![(ROOT.to_owned(), root.to_owned())];
    wanted.extend(hierarchies.iter().map(|options| (mount_point(options), format!("cgroup {options}"))));
    let (fstab, mut changes) = (fstab::entries(facts)?, Vec::new());
    for (point, rest) in wanted.iter().filter(|(point, _)| !fstab.iter().any(|entry| entry.point == *point)) {
        let line = format!("cgroup {point} {rest},X-mount.mkdir,nofail 0 0");
        changes.push(Change::edit(FSTAB, Edit::Append(Grammar::Fstab, line)));
    }
    let view = match changes.is_empty() {
        true => View::pass("fstab mounts the cgroup tree"),
        false => View::unknown(Error::failed("fstab does not mount the cgroup tree, though a boot script may")),
    };
    Ok((view, changes))
}
