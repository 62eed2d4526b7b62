use crate::facts::packages::Manager;
use crate::facts::{distribution, downloads, programs, services, storage, unit};
use crate::findings::prelude::*;
use crate::fixes::install;
use crate::fixes::known_bad;
use crate::node::containerd;

pub const CHECK: Check = Check {
    id: "containerd.installed",
    title: "containerd and runc are installed, at versions that this Kubernetes accepts",
    scope: Scope::HOST_RUNTIME,
    worst: Status::Fail,
    needs: &[],
    explain: "The kubelet starts containers through containerd, which starts them through a shim and runc. Since 1.26 the \
        kubelet speaks only CRI v1, which needs containerd 1.6; older ones answer \"unknown service runtime.v1\". \
        Upstream plans to require containerd 2 from Kubernetes 1.38.\n\
        By hand: install the distribution's containerd and runc packages, or containerd.io from Docker's repository.",
    run: Run::Read(run),
};

/// Shims and containers live in the service's cgroup, so a restart must kill the daemon alone.
const UNIT: &str = "[Unit]\nDescription=containerd\nAfter=network.target local-fs.target\n\n\
    [Service]\nExecStartPre=-/sbin/modprobe overlay\nExecStart=FOLDER/containerd\nType=notify\nDelegate=yes\nKillMode=process\n\
    Restart=always\nRestartSec=5\nLimitNPROC=infinity\nLimitCORE=infinity\nLimitNOFILE=1048576\nTasksMax=infinity\nOOMScoreAdjust=-999\n\n\
    [Install]\nWantedBy=multi-user.target\n";

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    // An unreadable service leaves it open where containerd is.
    match services::init(facts) {
        Init::OpenRc => drop(services::openrc::command_line(facts, "containerd", &[])?),
        _ => drop(unit::find(facts, "containerd.service")?),
    }
    let installation = match containerd::installation(facts) {
        Ok(installation) => installation,
        Err(why) if programs::find(facts, "containerd").is_some() => {
            return Ok(Finding::from(View::fail(why)).advise("correct the path of containerd in its service unit"));
        }
        Err(why) => {
            let lacks_runc = programs::find(facts, "runc").is_none();
            return Ok(Finding::from(View::fail(why)).fix(install(facts, wanted, true, lacks_runc)));
        }
    };
    let program = &installation.program;
    let mut views = vec![match &installation.version {
        Ok(version) => {
            let view = match version.series() {
                (1, ..6) if wanted.version_is_at_least(1, 26) => {
                    View::fail(format!("containerd {version} is too old: the kubelet needs 1.6 or later"))
                }
                (..2, _) if wanted.version.is_some() && wanted.version_is_at_least(1, 38) => {
                    View::warn(format!("containerd {version} may be too old: Kubernetes 1.38 is planned to need 2.0"))
                }
                _ => View::pass(""),
            };
            view.citing([Evidence::new(program, format!("is version {version}"))])
        }
        Err(why) if facts.is_running_system() => View::fail(format!("containerd does not run: {why}")),
        Err(_) => View::pass("")
            .citing([Evidence::new(program, "is installed, but not from a package, so its version is unknown")]),
    }];
    // A host whose default handler is crun or Kata has no need of runc.
    let uses_runc = containerd::config_however_broken(facts).map_or(true, |config| {
        let handler = config.settings.handler(&config.settings.default_handler.value);
        config.load_error.is_none()
            && handler.is_none_or(|handler| handler.is_runc_based() && handler.binary_name.is_none())
    });
    let lacks_runc = uses_runc && programs::find_in(facts, "runc", &installation.search_path).is_none();
    views.extend(known_bad::views(facts, CHECK.id)?);
    let needs_a_person = views.iter().any(View::is_fault);
    views.extend(lacks_runc.then(|| View::fail("runc is not installed")));
    let finding =
        Finding::from(View::combined(views, "containerd is installed")).fix(install(facts, wanted, false, lacks_runc));
    Ok(if needs_a_person { finding.advise("replace containerd with a current release") } else { finding })
}

fn install(facts: &Facts, wanted: &Wanted, containerd: bool, runc: bool) -> Fix {
    if let Some(manager) = install::manager(facts).filter(|_| distribution::detect(facts).has_containerd) {
        let ctr = containerd && matches!(manager, Manager::Apk | Manager::Zypper);
        let names = [("containerd", containerd), ("containerd-ctr", ctr), ("runc", runc)];
        let needed = names.iter().filter(|(_, needed)| *needed).map(|(name, _)| (*name).to_owned());
        return install::packages(facts, CHECK.id, manager, needed.collect(), &[]);
    }
    let kubernetes = wanted.version.as_ref().map(|version| &version.value);
    let downloads = containerd
        .then(|| downloads::containerd(facts, kubernetes))
        .into_iter()
        .chain(runc.then(|| downloads::runc(facts)));
    let unit =
        containerd.then(|| install::service(facts, "containerd", &UNIT.replace("FOLDER", storage::bin_folder(facts))));
    install::programs(facts, downloads).and(unit.unwrap_or(Fix::new("", [])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_must_be_there_and_new_enough() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "1.7.24");
        CHECK.on(Fixture::ready().containerd("1.4.13")).is(Status::Fail, "too old");
        CHECK.with(Fixture::ready(), "kubernetes-version = '1.38'").is(Status::Warn, "2.0");
        CHECK.on(Fixture::ready().remove("/usr/bin/containerd")).is(Status::Fail, "not installed");
        let elsewhere = Fixture::ready().service("containerd", "ExecStart=/usr/local/bin/containerd");
        CHECK.on(elsewhere).is(Status::Fail, "which its unit starts");
    }

    #[test]
    fn a_script_that_only_a_shell_can_follow_is_no_fault() {
        let host = Fixture::ready().on_openrc().file("/etc/init.d/containerd", "command=$(which containerd)\n");
        assert!(host.with_facts("", |facts| run(facts, &Wanted::resolve(facts))).is_err());
    }

    #[test]
    fn it_comes_as_a_package_where_the_distribution_has_one() {
        let bare =
            |manager: &str| Fixture::ready().remove("/usr/bin/containerd").remove("/usr/bin/runc").program(manager);
        let on_debian = CHECK.on(bare("/usr/bin/apt-get")).risks(Risk::Safe).actions();
        assert_eq!(on_debian[1], "install the packages containerd and runc");
        for (settings, release) in [
            ("kubernetes-version = '1.34'", "2.0."),
            ("kubernetes-version = '1.36'", "2.3."),
            ("containerd-version = '2.2.1'", "2.2.1"),
        ] {
            let on_rhel = CHECK.with(bare("/usr/bin/dnf").file("/etc/os-release", "ID=\"rocky\""), settings).actions();
            let expected = format!("unpack https://github.com/containerd/containerd/releases/download/v{release}");
            assert!(on_rhel[0].starts_with(&expected), "{on_rhel:?}");
        }
    }

    #[test]
    fn runc_is_needed_only_where_it_is_used() {
        let without_runc = || Fixture::ready().remove("/usr/bin/runc");
        CHECK.on(without_runc()).is(Status::Fail, "runc is not installed");
        CHECK.on(without_runc().append(CONTAINERD_CONFIG, "BinaryName = 'crun'\n")).is(Status::Pass, "");
    }
}
