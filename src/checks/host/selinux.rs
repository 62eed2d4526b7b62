use crate::facts::{security, services};
use crate::findings::prelude::*;
use crate::fixes::install;
use crate::node::{containerd, kubelet};
use crate::targets::{self, Key};

pub const CHECK: Check = Check {
    id: "host.selinux",
    title: "Where SELinux enforces, the policy that the target needs is installed",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "Without container-selinux, the runtime and its containers have no domain of their own. k3s keeps its files in \
        other places, which k3s-selinux labels; without that, with `selinux: true`, each container is denied its own \
        libraries. Guides say to turn SELinux off, which the fix never does.\n\
        By hand: install container-selinux, and for k3s also k3s-selinux from rpm.rancher.io, then restart k3s.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let (now, later) = (security::selinux_enforces(facts), security::selinux_will_enforce(facts));
    if now.is_none() && later.is_none() {
        return Ok(Finding::skip("SELinux is not enforcing"));
    }
    let (own_module, is_online) = (wanted.table().selinux_module, facts.settings.installing.offline.is_none());
    if own_module.is_some()
        && is_online
        && services::definition(facts, &kubelet::service(facts)).is_ok_and(|service| service.is_none())
    {
        return Ok(View::pass(format!("{}'s installer will install its policy", wanted.target.value)).into());
    }
    let mut missing = Vec::new();
    for module in ["container"].into_iter().chain(own_module) {
        missing.extend((!security::has_selinux_module(facts, module)?).then(|| format!("{module}-selinux")));
    }
    let is_used = targets::switch(facts, Key::Selinux)
        || containerd::config(facts)
            .is_ok_and(|config| config.in_effect(&["enable_selinux"]).is_some_and(|own| own.entry.says_something()));
    let view = |enforces: Option<Evidence>, verb: &str| match enforces {
        Some(line) if !missing.is_empty() => {
            View::new(Status::fault(is_used), format!("SELinux {verb}, and {} is not installed", and_list(&missing)))
                .citing([line])
        }
        _ => View::pass("SELinux has the policy that is needed"),
    };
    let finding = Finding::new(view(now, "enforces"), view(later, "will enforce after a reboot"));
    let with_repository = |manager| Some((manager, wanted.target.value.selinux_repository(facts, manager)?));
    Ok(match install::online_manager(facts).and_then(with_repository) {
        Some((manager, repository)) => {
            finding.fix(repository.and(install::packages(facts, CHECK.id, manager, missing, &[])))
        }
        None => install::with_packages(facts, CHECK.id, finding, missing),
    })
}

#[test]
fn k3s_needs_its_own_policy_too() {
    let store = "/var/lib/selinux/targeted/active/modules";
    let enforcing = |host: Fixture| {
        host.file("/sys/fs/selinux/enforce", "1")
            .program("/usr/bin/dnf")
            .file("/etc/os-release", "ID=rhel\nVERSION_ID=\"9.4\"")
    };
    let with = |host, module: &str| enforcing(host).folder(&format!("{store}/200/{module}"));
    CHECK.on(Fixture::ready()).is(Status::Skip, "");
    CHECK.on(with(Fixture::ready(), "container")).is(Status::Pass, "");
    CHECK.on(with(Fixture::ready(), "base")).is(Status::Warn, "container-selinux").risks(Risk::Safe);
    let k3s = with(Fixture::ready_for_k3s(), "container").file("/etc/rancher/k3s/config.yaml", "selinux: true\n");
    assert_eq!(CHECK.on(k3s).is(Status::Fail, "k3s-selinux").actions()[1], "install the packages k3s-selinux");
    CHECK.on(enforcing(Fixture::ready())).is(Status::Unknown, "store");
}
