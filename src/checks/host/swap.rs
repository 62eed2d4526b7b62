use crate::facts::fstab::{self, FSTAB};
use crate::facts::swap::{self, Active, Origin};
use crate::findings::prelude::*;
use crate::values::path;

pub const CHECK: Check = Check {
    id: "host.swap",
    title: "Swap is off, now and after a reboot, unless the kubelet allows it",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "The kubelet refuses to start while swap is on, unless it has failSwapOn: false. `swapoff -a` lasts only until \
        a reboot; then fstab, a swap unit, zram-generator, dphys-swapfile, or systemd's discovery of a swap partition \
        turns it on again, and the node does not come back.\n\
        By hand: `swapoff -a`, and add `noauto` to the fstab line. Do not delete the line: with no swap in fstab, systemd \
        turns on any swap partition that it finds on the root disk. To keep swap, pass --kubelet-arg fail-swap-on=false.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if let Some(source) = &*wanted.swap_allowed_by {
        return Ok(View::pass(format!("the kubelet allows swap ({source})")).into());
    }
    if let Some(evidence) = swap::is_off_before_kubelet(facts) {
        return Ok(View::pass("the kubelet's unit turns swap off before each start").citing([evidence]).into());
    }
    let (active, origins) = (swap::active(facts), swap::at_boot(facts));
    let now = match &active {
        Err(why) => View::unknown(why.clone()),
        Ok(active) if active.is_empty() => View::pass("swap is off"),
        Ok(active) => {
            let devices = and_list(active.iter().map(|area| &area.device));
            View::fail(format!("swap is on ({devices}), and the kubelet will refuse to start"))
                .citing(active.iter().map(|area| area.evidence.clone()))
        }
    };
    let is_in_fstab = || fstab::entries(facts).is_ok_and(|fstab| fstab.iter().any(|entry| entry.kind == "swap"));
    let later = match origins.as_deref() {
        Err(why) => View::unknown(why.clone()),
        Ok([]) if now.is_fault() && !is_in_fstab() => View::unknown(Error::failed(
            "no fstab line or known service turned this swap on, so a script may turn it on again at boot",
        )),
        Ok([]) => View::pass("swap will be off after a reboot"),
        Ok(origins) => View::fail("swap will be on after a reboot, and the kubelet will refuse to start")
            .citing(origins.iter().map(Origin::evidence)),
    };
    let (active, finding) = (active.unwrap_or_default(), Finding::new(now, later));
    let lasting = origins.iter().flatten().flat_map(keep_off);
    if let Some(shortage) = shortage(facts, &active) {
        let fix = Fix::new("keep swap off from the next boot", lasting).risking(Risk::Reboot, Some(&shortage));
        let awaits_reboot = finding.lasting_status() == Status::Pass;
        let advice = format!("free some memory, or reboot: {shortage}");
        return Ok(Finding { awaits_reboot, ..finding }.fix(fix).advise(advice));
    }
    let summary = if active.is_empty() { "keep swap off at boot" } else { "turn swap off, and keep it off at boot" };
    let live = active.into_iter().map(|area| Action::SwapOff { device: area.device }.into());
    Ok(finding.fix(Fix::new(summary, lasting.chain(live))))
}

/// Turning swap off reads it all back. With less than a tenth of the free memory to spare, that invites the OOM killer.
fn shortage(facts: &Facts, active: &[Active]) -> Option<String> {
    let swapped = active.iter().fold(0, |sum: u64, area| sum.saturating_add(area.used_kib));
    match swap::available_memory_kib(facts) {
        _ if swapped == 0 => None,
        Ok(available) if swapped <= available / 10 * 9 => None,
        Ok(available) => {
            let (swapped, free) = (swapped / 1024, available / 1024);
            Some(format!("{swapped} MiB are swapped out, and only {free} MiB of memory are free to take them"))
        }
        Err(why) => Some(why.into()),
    }
}

fn keep_off(origin: &Origin) -> Vec<Change> {
    let mask = |unit: &str| Change::link(format!("/etc/systemd/system/{unit}"), "/dev/null");
    // A link that a package ships comes back with its next upgrade.
    let disable = |link: &String| match link.starts_with("/etc/") {
        true => Change::Unlink { path: link.clone() },
        false => mask(path::name(link)),
    };
    match origin {
        Origin::Fstab(entry) => Vec::from_iter(
            entry.evidence.line.map(|line| Change::edit(FSTAB, Edit::MountOption { line, option: "noauto".into() })),
        ),
        Origin::GptAuto { device, .. } => {
            vec![Change::edit(FSTAB, Edit::Append(Grammar::Fstab, format!("{device} none swap noauto 0 0")))]
        }
        Origin::AzureAgent(evidence) => {
            vec![Change::edit(&evidence.path, Edit::set(Grammar::Flat, "ResourceDisk.EnableSwap", "n"))]
        }
        Origin::Zram { unit, .. } => vec![mask(unit)],
        Origin::Unit { links, .. } => links.iter().map(disable).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn swapping(used_kib: u64) -> Fixture {
        Fixture::ready().append("/proc/swaps", &format!("/swap\\040file file 4000000 {used_kib} -2\n"))
    }

    fn fstab(line: &str) -> Fixture {
        Fixture::ready().file(FSTAB, &format!("/dev/vda / ext4 defaults 0 1\n{line}\n"))
    }

    #[test]
    fn active_swap_is_turned_off_only_if_memory_can_hold_it() {
        let trial = CHECK.on(swapping(1000)).is(Status::Fail, "/swap file").risks(Risk::Restart);
        assert_eq!(trial.actions(), ["turn off swap on /swap file"]);
        let tight = CHECK.on(swapping(950_000)).is(Status::Fail, "927 MiB are swapped out");
        assert!(!tight.finding.awaits_reboot && tight.finding.fix.is_none(), "nobody knows what turned it on");
        assert!(CHECK.on(swapping(950_000).file(FSTAB, "/swap none swap noauto")).finding.awaits_reboot);
    }

    #[test]
    fn the_operators_opt_out_is_honoured() {
        let flagged = swapping(0).file("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--fail-swap-on=false");
        CHECK.on(flagged).is(Status::Pass, "/etc/default/kubelet:1");
        CHECK.on(swapping(0).service("kubelet", "ExecStartPre=/sbin/swapoff -a")).is(Status::Pass, "before each start");
        CHECK.with(swapping(0), "kubelet-arg = 'fail-swap-on=false'").is(Status::Pass, "--kubelet-arg");
        let cluster = Cluster { kubelet: "failSwapOn: false", ..Cluster::new() };
        CHECK.with(cluster.serving(swapping(0)), &cluster.settings()).is(Status::Pass, "the cluster");
        CHECK.on(cluster.joined(swapping(0))).is(Status::Pass, "config.yaml");
    }

    #[test]
    fn fstab_counts_unless_its_line_is_inert() {
        let host = CHECK.on(fstab("UUID=a-b none swap sw 0 0")).is(Status::Warn, "/etc/fstab:2").fixed();
        assert!(host.text(FSTAB).ends_with("UUID=a-b none swap sw,noauto 0 0\n"));
        CHECK.on(fstab("  # /dev/vdb none swap sw")).is(Status::Pass, "");
        let unit = "/etc/systemd/system/dev-disk-by\\x2duuid-a\\x2db.swap";
        CHECK.on(fstab("UUID=a-b none swap sw").link(unit, "/dev/null")).is(Status::Pass, "");
    }

    #[test]
    fn units_services_and_generators_bring_it_back() {
        let unit = Fixture::ready()
            .file("/etc/systemd/system/big.swap", "[Swap]")
            .link("/etc/systemd/system/swap.target.wants/big.swap", "../big.swap");
        let azure = Fixture::ready().file("/etc/waagent.conf", "ResourceDisk.Format=y\nResourceDisk.EnableSwap=y\n");
        CHECK.on(azure).is(Status::Warn, "waagent.conf:2").fixed();
        CHECK.on(unit).is(Status::Warn, "big.swap").fixed();
        CHECK.on(Fixture::ready().service("dphys-swapfile", "")).is(Status::Warn, "dphys").fixed();
        let gpt = Fixture::ready().file("/run/systemd/generator.late/dev-vda3.swap", "[Swap]\nWhat=/dev/vda3");
        CHECK.on(gpt).is(Status::Warn, "vda3").fixed();
    }

    #[test]
    fn a_masked_target_starts_nothing_of_fstab() {
        let listed = || Fixture::ready().file("/etc/fstab", "/dev/vdb none swap sw 0 0\n");
        CHECK.on(listed()).is(Status::Warn, "fstab:1");
        CHECK.on(listed().link("/etc/systemd/system/swap.target", "/dev/null")).is(Status::Pass, "");
    }

    #[test]
    fn zram_counts_only_as_swap() {
        let generator = "/usr/lib/systemd/system-generators/zram-generator";
        let zram = |config| Fixture::ready().program(generator).file("/usr/lib/systemd/zram-generator.conf", config);
        CHECK.on(zram("[zram0]\n")).is(Status::Warn, "zram-generator.conf:1").fixed();
        CHECK.on(zram("[zram0]\nhost-memory-limit = 512\n")).is(Status::Pass, "");
        CHECK.on(zram("[zram0]\nmount-point = /tmp\n")).is(Status::Pass, "");
        CHECK.on(zram("[zram0]\n").file("/etc/systemd/zram-generator.conf", "")).is(Status::Pass, "");
    }
}
