use crate::facts::{cgroups, kernel};
use crate::findings::prelude::*;
use crate::fixes::known_bad;
use crate::settings::{Cni, ProxyMode};

pub const CHECK: Check = Check {
    id: "kernel.version",
    title: "The kernel is recent enough, and has no known bug that breaks a node",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &[],
    explain: "Some features have no config symbol, only a minimum kernel version: cgroup v2 for Kubernetes (5.8), \
        kube-proxy's nftables mode (5.13), Cilium (5.10), and recent kubeadm (5.4). Vendors backport, so a release \
        proves little, and this only warns. RHEL 8's 4.18 counts as 5.10.\n\
        By hand: install and boot your distribution's current kernel.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let release = kernel::release(facts)?;
    let needs = [
        (true, (3, 10), "containerd"),
        (wanted.table().has_preflight && wanted.version_is_at_least(1, 32), (5, 4), "kubeadm's preflight"),
        (cgroups::is_v2(facts), (5, 8), "Kubernetes on cgroup v2"),
        (*wanted.cni == Some(Cni::Cilium), (5, 10), "Cilium"),
        (wanted.proxy_mode.value == ProxyMode::Nftables, (5, 13), "kube-proxy's nftables mode"),
    ];
    let mut views = known_bad::views(facts, CHECK.id)?;
    for (applies, (major, minor), user) in needs {
        if applies && kernel::is_at_least(facts, major, minor) == Ok(false) {
            views.push(View::warn(format!(
                "{user} needs kernel {major}.{minor} or later, and this host runs {release}"
            )));
        }
    }
    Ok(Finding::from(View::combined(views, format!("kernel {release} is recent enough"))).advise("boot a later kernel"))
}

#[test]
fn an_old_release_only_warns_and_rhel_8_is_not_old() {
    let on = |release| Fixture::ready().sysctl("kernel.osrelease", release);
    CHECK.on(on("5.4.0-1")).is(Status::Warn, "cgroup v2 needs kernel 5.8");
    CHECK.with(on("4.18.0-553.el8_10.x86_64"), "profile = 'cilium'").is(Status::Pass, "");
    CHECK.with(on("5.10.0"), "proxy-mode = 'nftables'").is(Status::Warn, "5.13");
    CHECK.on(Fixture::empty()).is(Status::Unknown, "no kernel");
}

#[test]
fn a_known_bad_release_warns_on_its_own_distribution() {
    let on = |id: &str, release: &str| {
        CHECK.on(Fixture::ready()
            .file("/etc/os-release", &format!("ID={id}\n"))
            .file("/proc/sys/kernel/osrelease", release))
    };
    on("ubuntu", "6.8.0-57-generic").is(Status::Warn, "ip6tables");
    on("arch", "6.11.5-arch1-1").is(Status::Warn, "tailscale/issues/13863");
    on("ubuntu", "6.8.0-58-generic").is(Status::Pass, "");
    on("debian", "6.8.0-57").is(Status::Pass, "");
}
