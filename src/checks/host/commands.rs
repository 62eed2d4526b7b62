use crate::facts::{distribution, programs};
use crate::findings::prelude::*;
use crate::fixes::install;
use crate::node::kubelet;
use crate::node::storage_drivers;

pub const CHECK: Check = Check {
    id: "host.commands",
    title: "The programs that the target and the volume drivers call, and the packages that the settings name, are installed",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &["kubelet.installed"],
    explain: "The kubelet mounts volumes with `mount`, and kubeadm's preflight requires more: losetup and cp from \
        1.32, and before that conntrack, ip and nsenter, and up to 1.30 crictl. Minimal images leave some out. k3s \
        brings its own. The `packages` setting asks for others. Longhorn and iSCSI volumes need iscsiadm, and NFS \
        volumes mount.nfs.\n\
        By hand: install the packages that are named.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let programs: &[&str] = match () {
        _ if !wanted.table().has_preflight => &[],
        _ if kubelet::is_member(facts) == Ok(true) => &["mount"],
        _ if wanted.version_is_at_least(1, 32) => &["mount", "losetup", "cp"],
        _ if wanted.version_is_at_least(1, 31) => &["mount", "conntrack", "ip", "nsenter"],
        _ => &["mount", "conntrack", "ip", "nsenter", "crictl"],
    };
    let missing: Vec<_> = programs.iter().filter(|name| programs::find(facts, name).is_none()).collect();
    let mut packages: Vec<_> =
        missing.iter().map(|name| distribution::detect(facts).package_of(name).to_owned()).collect();
    let mut views = Vec::from_iter(
        (!missing.is_empty())
            .then(|| View::fail(format!("required programs are not installed: {}", and_list(&missing)))),
    );
    for (driver, is_named) in storage_drivers::in_use(facts) {
        for name in driver.programs.iter().filter(|name| programs::find(facts, name).is_none()) {
            views.push(View::new(
                Status::fault(is_named),
                format!("{} needs {name}, which is not installed", driver.name),
            ));
            packages.push(distribution::detect(facts).package_of(name).to_owned());
        }
    }
    for package in &facts.settings.packages {
        views.push(View::or_unknown(programs::has_package(facts, package).map(|is_there| {
            packages.extend((!is_there).then(|| package.to_string()));
            if is_there { View::pass("") } else { View::fail(format!("the package {package} is not installed")) }
        })));
    }
    packages.sort();
    packages.dedup();
    // crictl comes from the repository that installing kubeadm adds.
    let cause =
        (missing.contains(&&"crictl") && programs::find(facts, "kubeadm").is_none()).then_some("kubelet.installed");
    let finding = Finding::from(View::combined(views, "the programs that are needed are installed")).caused_by(cause);
    Ok(install::with_packages(facts, CHECK.id, finding, packages))
}

#[test]
fn the_list_follows_the_version_and_the_names_the_distribution() {
    let programs = ["mount", "losetup", "cp", "nsenter", "dnf"];
    let host = || programs.iter().fold(Fixture::ready(), |host, name| host.program(&format!("/usr/bin/{name}")));
    CHECK.on(host()).is(Status::Pass, "installed");
    let rocky = host().file("/etc/os-release", "ID=rocky\n");
    let trial = CHECK.with(rocky, "kubernetes-version = '1.31.2'").is(Status::Fail, "not installed: conntrack and ip");
    assert_eq!(trial.actions()[1], "install the packages conntrack-tools and iproute");
    let debian = host().file("/var/lib/dpkg/status", "Package: a\nVersion: 1\n");
    CHECK.with(debian, "packages = 'a,nfs-common'").is(Status::Fail, "nfs-common");
    CHECK.with(host(), "packages = 'nfs-utils'").is(Status::Unknown, "no package database");
}
