use super::backend;
use crate::facts::iptables::{self, Backend};
use crate::facts::programs;
use crate::findings::prelude::*;
use crate::fixes::kubelet;
use crate::targets::{self, Key};
use crate::values::ErrorKind;

const NO_VERSION: &str = "the version of iptables is unknown: no package database lists it, and running \
    `iptables --version` would load the nf_tables module";

pub const CHECK: Check = Check {
    id: "iptables.version",
    title: "iptables is not a release with known faults",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &["iptables.installed"],
    explain: "In nft mode, iptables 1.8.0 to 1.8.3 fails to find rules that exist, so programs that check for a rule \
        before adding it add it again, until the node spends its time walking duplicates. With k3s's rules, 1.8.4 has \
        the same bug. Debian 10, Ubuntu 20.04 and RHEL 8 ship these.\n\
        By hand: give k3s `prefer-bundled-bin: true`; with kubeadm, upgrade iptables or select the legacy backend.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if wanted.table().bundles_iptables
        && (targets::switch(facts, Key::PreferBundledIptables) || programs::find(facts, "iptables").is_none())
    {
        return Ok(View::pass(format!("{} uses its bundled iptables", wanted.target.value)).into());
    }
    let (selected, evidence) =
        iptables::backend(facts, "iptables")?.ok_or(Error::absent("iptables is not installed"))?;
    if selected == Backend::Legacy {
        return Ok(View::pass("the legacy backend has no known fault").citing([evidence]).into());
    }
    let version = iptables::version(facts).map_err(|why| {
        if why.is(ErrorKind::Absent) && facts.is_running_system() {
            why.reworded(|_| NO_VERSION.to_owned())
        } else {
            why.context("the version of iptables is unknown")
        }
    })?;
    if version.at_least(1, 8, wanted.table().sound_iptables_patch) {
        return Ok(View::pass(format!("iptables {version} has no known fault")).into());
    }
    let view = View::warn(format!("iptables {version} in nft mode piles up duplicate rules")).citing([evidence]);
    if let Some(change) = wanted.target.value.prefer_bundled_iptables(facts) {
        let summary = format!("configure {} to prefer its bundled iptables", wanted.target.value);
        return Ok(Finding::from(view).fix(kubelet::then_restart(facts, &summary, vec![change])));
    }
    // Rules that others have put there would be stranded, and iptables.backend would switch back.
    let can_switch = iptables::rules(facts, "iptables", selected).is_ok_and(|rules| !rules.any)
        && backend::missing_from_kernel(facts, Backend::Legacy)?.is_none();
    Ok(match can_switch {
        true => backend::switch(facts, view, Backend::Legacy),
        false => Finding::from(view).advise("upgrade iptables"),
    })
}

#[test]
fn the_range_and_the_fix_depend_on_the_target() {
    let with = |host: Fixture, version| {
        host.file("/var/lib/dpkg/status", &format!("Package: iptables\nVersion: {version}-1\n"))
    };
    CHECK.on(with(Fixture::ready(), "1.8.4")).is(Status::Pass, "no known fault");
    CHECK.on(with(Fixture::ready(), "1.8.2")).is(Status::Warn, "1.8.2").risks(Risk::Restart).fixed();
    CHECK.on(with(Fixture::ready_for_k3s(), "1.8.4")).is(Status::Warn, "1.8.4").fixed();
    CHECK.on(Fixture::ready()).is(Status::Unknown, "running host");
}
