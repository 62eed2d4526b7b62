use crate::facts::modules::{self, Presence};
use crate::facts::{containers, kernel, modprobe};
use crate::findings::prelude::*;
use crate::fixes::initramfs;
use crate::node::gpu::{self, Card};

const FILE: &str = "/etc/modprobe.d/nodeready-nouveau.conf";

pub const CHECK: Check = Check {
    id: "gpu.nouveau",
    title: "nouveau holds no GPU, now or after a reboot",
    scope: Scope::GPU,
    worst: Status::Fail,
    needs: &[],
    explain: "nouveau is the kernel's own driver for NVIDIA cards. It takes them early in the boot, often from the \
        initramfs, and NVIDIA's driver then finds no GPU. Unloading it by hand lasts until the next boot.\n\
        By hand: put `blacklist nouveau` and `options nouveau modeset=0` in a file in /etc/modprobe.d, rebuild the \
        initramfs (`update-initramfs -u` or `dracut -f`), and reboot.",
    run: Run::Read(|facts, _| super::on_a_gpu_node(facts, || run(facts))),
};

fn run(facts: &Facts) -> Known<Finding> {
    if super::lacks_a_gpu(facts) || gpu::is_integrated(facts) || containers::is_container(facts) {
        return Ok(Finding::skip("this host manages no discrete NVIDIA GPU that nouveau could take"));
    }
    let now = View::or_unknown(gpu::cards(facts).map(|cards| holding(&cards)));
    let module = modules::find(facts, "nouveau")?;
    let bar = module.bars.first().filter(|_| module.presence == Presence::Installed).map(|bar| bar.evidence.clone());
    let returns = |why: &str, evidence| Finding::new(now.clone(), View::fail(why).citing([evidence]));
    let (finding, mut changes, since) =
        match (&module.presence, bar.or(modprobe::module_option(facts, "nouveau", "modeset=0"))) {
            (Presence::NotBuilt | Presence::NotInstalled, _) => {
                return Ok(Finding::new(now, View::pass("this kernel has no nouveau")));
            }
            (Presence::BuiltIn, None) => {
                let finding = returns("nouveau is built into this kernel", module.evidence);
                return Ok(finding.advise("boot with nouveau.modeset=0"));
            }
            (Presence::Installed, None) => {
                let evidence = Evidence::new("/etc/modprobe.d", "no file blacklists nouveau");
                let ban =
                    Change::edit(FILE, Edit::ours(Grammar::Modprobe, "blacklist nouveau\noptions nouveau modeset=0\n"));
                (returns("nouveau will take the GPUs after a reboot", evidence), vec![ban], None)
            }
            (_, Some(ban)) if !now.is_fault() => {
                return Ok(Finding::new(now, View::pass("nouveau is blacklisted").citing([ban])));
            }
            (_, Some(ban)) => {
                let since = facts.modified(&ban.path).filter(|_| !ban.path.starts_with("/proc/")).unwrap_or_default();
                if initramfs::rebuild(facts, Some(since)).is_ok_and(|changes| changes.is_empty()) {
                    return Ok(banned_and_loaded(facts, now, ban, since));
                }
                (returns("the initramfs is older than the blacklist entry for nouveau", ban), Vec::new(), Some(since))
            }
        };
    Ok(match initramfs::rebuild(facts, since) {
        Ok(rebuild) => {
            changes.extend(rebuild);
            let fix = Fix::new("blacklist nouveau, also in the initramfs", changes);
            finding.fix(fix.risking(Risk::Reboot, Some("nouveau stays bound to its GPUs until the next boot")))
        }
        Err(why) => finding.advise(format!("{why}; once that is fixed, blacklist nouveau and rebuild the initramfs")),
    })
}

fn holding(cards: &[Card]) -> View {
    let held: Vec<_> = cards.iter().filter(|card| card.is_held_by_nouveau()).collect();
    if held.is_empty() {
        return View::pass("nouveau holds no GPU");
    }
    let matters = held.len() == cards.len() || held.iter().any(|card| !card.shows_console);
    View::new(Status::fault(matters), format!("nouveau holds {}", and_list(held.iter().map(|card| &card.address))))
        .citing(held.iter().map(|card| card.evidence()))
}

/// A reboot helps only if the host has not rebooted since the ban reached the initramfs.
fn banned_and_loaded(facts: &Facts, now: View, ban: Evidence, since: jiff::Timestamp) -> Finding {
    let initramfs = kernel::release(facts).ok().and_then(|release| kernel::initramfs::images(facts, &release));
    let built = initramfs.map(|image| image.built);
    if kernel::boot_time(facts).is_none_or(|boot| built.unwrap_or(since) > boot) {
        let finding = Finding::new(now, View::pass("nouveau is blacklisted from the next boot").citing([ban]));
        return Finding { awaits_reboot: true, ..finding }.advise("reboot");
    }
    Finding::new(now, View::fail("nouveau was loaded although it is blacklisted").citing([ban]))
        .advise("something loads nouveau explicitly: look in /etc/modules and in the initramfs's list of modules")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{Space, SpaceAt};

    const BAN: &str = "/etc/modprobe.d/nvidia.conf";
    const IMAGE: &str = "/boot/initrd.img-6.12.0";

    fn held() -> Fixture {
        Fixture::gpu_node().unloaded(Some("nouveau")).file(IMAGE, "an image").program("/usr/sbin/mkinitramfs")
    }

    #[test]
    fn it_is_kept_out_in_the_initramfs_too() {
        let trial = CHECK.on(held().remove(BAN)).is(Status::Fail, GPU).risks(Risk::Reboot);
        assert_eq!(trial.actions(), ["rebuild the initramfs of 6.12.0"]);
        CHECK.on(Fixture::gpu_node().remove(BAN)).is(Status::Warn, "after a reboot").fixed();
        assert_eq!(CHECK.on(held().aged(IMAGE, 60)).actions(), ["rebuild the initramfs of 6.12.0"]);
    }

    #[test]
    fn a_full_boot_partition_gets_advice() {
        let full = Space { bytes: 100, free_bytes: 8, inodes: 0, free_inodes: 0 };
        let host = held().remove(BAN).answer(&SpaceAt { folder: "/boot".into() }, full);
        CHECK.on(host).is(Status::Fail, "MiB free").has_no_fix();
    }

    #[test]
    fn a_reboot_is_asked_for_only_if_none_has_been_tried() {
        assert!(CHECK.on(held().aged(BAN, 60).file("/proc/stat", "btime 1\n")).finding.awaits_reboot);
        let tried =
            CHECK.on(held().aged(BAN, 60).file("/proc/stat", "btime 99999999999\n")).is(Status::Fail, "explicitly");
        assert!(!tried.finding.awaits_reboot);
    }

    #[test]
    fn any_ban_will_do() {
        CHECK.on(Fixture::gpu_node().remove(BAN).file("/proc/cmdline", "nouveau.modeset=0")).is(Status::Pass, "");
        CHECK.on(Fixture::gpu_node().remove(BAN).drop_lines(MODULES_DEP, "nouveau")).is(Status::Pass, "");
        CHECK.on(Fixture::gpu_node().remove("/lib/modules")).is(Status::Unknown, "does not exist");
    }
}
