//! Fixes that change how the host boots. An error says why that has to be done by hand.

pub mod grub_defaults;

use crate::facts::boot::{self, Boot, Entry, GRUB_DEFAULTS, Loader};
use crate::facts::env_file;
use crate::findings::prelude::*;
use crate::formats::shell::Variables;
use crate::formats::words::Quoting;
use crate::plan::{ArgumentEdit, BootChange, Place};
use crate::values::Arguments;

/// The `APPEND` line of these is not a kernel's: they are Syslinux's modules, boot sectors and memory tests.
const OTHER_PROGRAMS: [&str; 6] = [".c32", ".com", ".bss", ".bs", ".0", "memdisk"];
/// Where a kernel that is installed later gets its arguments from.
const FOR_NEW_KERNELS: &str = "/etc/kernel/cmdline";
/// What extlinux.conf is generated from: Alpine's, and Debian's for U-Boot.
const EXTLINUX_SOURCES: [(&str, &[&str]); 2] =
    [("/etc/update-extlinux.conf", &["default_kernel_opts"]), ("/etc/default/u-boot", &["U_BOOT_PARAMETERS"])];

/// Gives a finding the fix that changes these arguments, or failing that, the advice.
pub fn with_arguments(facts: &Facts, finding: Finding, edit: &Arguments) -> Finding {
    match arguments(facts, edit) {
        Ok(fix) => finding.fix(fix),
        Err(why) => finding.advise(format!("{edit} in the kernel's arguments, and reboot; {why}")),
    }
}

fn is_linux(entry: &Entry) -> bool {
    let is_other = |kernel: &String| OTHER_PROGRAMS.iter().any(|end| kernel.ends_with(end));
    entry.release.is_some() || entry.kernel.as_ref().is_some_and(|kernel| !is_other(kernel))
}

fn editable(facts: &Facts) -> Known<Boot> {
    let boot = boot::next(facts)?;
    match boot.next.lines.first() {
        None => Err(Error::absent("the default entry has no kernel command line")),
        Some(_) if boot.next.arguments.iter().any(|word| word.starts_with("ostree=")) => {
            Err(Error::failed("this host boots with ostree, so use `rpm-ostree kargs`"))
        }
        Some(_) => Ok(boot),
    }
}

fn arguments(facts: &Facts, edit: &Arguments) -> Known<Fix> {
    let boot = editable(facts)?;
    let at = |path: &str, place, adds| Change::edit(path, ArgumentEdit { place, arguments: edit.clone(), adds });
    let entries = || boot.entries.iter().enumerate().filter(|(_, entry)| is_linux(entry));
    let mut changes = Vec::new();
    match &boot.loader {
        Loader::Grub { config } => {
            if boot::grub_defaults(facts)?.is_empty() {
                return Err(Error::absent(format!("there is no {GRUB_DEFAULTS}")));
            }
            changes.extend(grub_defaults::edits(facts, edit)?);
            changes.push(regenerate(facts, config, BootChange { arguments: edit.clone(), release: None })?);
        }
        Loader::RaspberryPi => changes.push(at(&boot.next.lines[0].path, Place::FirstLine, true)),
        Loader::Extlinux if !is_linux(&boot.next) => {
            return Err(Error::failed(format!("{} is not the line of a Linux kernel", boot.next.lines[0].place())));
        }
        Loader::Extlinux => {
            for (label, entry) in entries() {
                changes.extend(entry.lines.iter().map(|line| at(&line.path, Place::Append { label }, true)));
            }
            for (file, names) in EXTLINUX_SOURCES {
                let place = Place::Shell { names, quoting: Quoting::Kernel, inherited: Variables::default() };
                changes.extend(env_file::shell_variable(facts, &[file], names[0])?.map(|_| at(file, place, true)));
            }
        }
        Loader::Bls { .. } | Loader::SystemdBoot { .. } => {
            for (_, entry) in entries() {
                let shared = entry.lines.iter().find(|line| line.path.ends_with("/grubenv"));
                changes.extend(entry.lines.first().map(|line| at(&line.path, Place::Options, shared.is_none())));
                changes.extend(shared.map(|line| at(&line.path, Place::GrubEnvironment("kernelopts"), true)));
            }
            let is_stated = facts.last_line(&[FOR_NEW_KERNELS], |_| true)?.is_some();
            changes.extend(is_stated.then(|| at(FOR_NEW_KERNELS, Place::AllLines, true)));
            if matches!(boot.loader, Loader::Bls { .. }) {
                changes.extend(grub_defaults::edits(facts, edit)?);
            }
        }
    }
    let place = if matches!(boot.loader, Loader::Grub { .. }) { GRUB_DEFAULTS } else { &boot.next.lines[0].path };
    Ok(Fix::new(format!("{edit} in {place}"), changes)
        .risking(Risk::Reboot, Some("the change takes effect at the next boot")))
}

fn regenerate(facts: &Facts, config: &str, meant: BootChange) -> Known<Change> {
    boot::grub_generator(facts).ok_or(Error::absent("grub-mkconfig is not installed"))?;
    Ok(Action::RegenerateGrub { config: config.to_owned(), meant: Some(meant) }.into())
}

/// Has an installed kernel boot by default.
pub fn default_kernel(facts: &Facts, release: &str) -> Known<Fix> {
    let boot = editable(facts)?;
    let entry = boot.entries.iter().find(|entry| entry.release.as_deref() == Some(release));
    let id = &entry.ok_or(Error::absent("the boot loader has no entry for that kernel"))?.id;
    let changes = match &boot.loader {
        Loader::Bls { environment, default_is_saved: true } => {
            boot::grub_variable(facts, environment, "saved_entry")?.ok_or(Error::absent("GRUB has no saved entry"))?;
            vec![Change::edit(environment, Edit::set(Grammar::GrubEnvironment, "saved_entry", id))]
        }
        Loader::SystemdBoot { config } => {
            vec![Change::edit(config, Edit::set(Grammar::Keywords, "default", &format!("{id}.conf")))]
        }
        Loader::Grub { config } => {
            let files: Vec<_> = boot::grub_defaults(facts)?.into_iter().map(|(path, _)| path).collect();
            let file = env_file::shell_variable(facts, &files, "GRUB_DEFAULT")?
                .map_or(GRUB_DEFAULTS.to_owned(), |own| own.evidence.path);
            let meant = BootChange { arguments: Arguments::default(), release: Some(release.to_owned()) };
            vec![Change::edit(file, Edit::set(Grammar::Shell, "GRUB_DEFAULT", id)), regenerate(facts, config, meant)?]
        }
        _ => return Err(Error::failed("nodeready cannot set this boot loader's default entry")),
    };
    let fix = Fix::new(format!("boot the installed kernel {release} by default"), changes);
    Ok(fix.risking(Risk::Reboot, Some("it changes the kernel at the next boot")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "root=/dev/vda cgroup_disable=pids,io quiet";

    fn edited(host: Fixture) -> Fixture {
        let edit = Arguments::removing("cgroup_disable=pids").and(&Arguments::setting("a", "1"));
        host.applying(|facts| arguments(facts, &edit).unwrap())
    }

    fn next(host: &Fixture) -> String {
        host.with_facts("", |facts| boot::next(facts).unwrap().next.arguments.join(" "))
    }

    #[test]
    fn each_boot_loader_gets_our_arguments_and_no_others() {
        let entry = format!("title A\nlinux /vmlinuz-6.12.0\noptions {OLD}\n");
        let extlinux = format!("DEFAULT b\r\nLABEL a\r\nLABEL b\r\n\tLINUX /v\r\n\tAPPEND {OLD}\r\n");
        let bls = || Fixture::ready().file("/boot/loader/entries/a.conf", &entry);
        for host in [
            bls().file("/boot/grub2/grub.cfg", "blscfg\n"),
            bls().file("/boot/loader/loader.conf", "default a*\n"),
            Fixture::ready().file("/boot/extlinux/extlinux.conf", &extlinux),
            Fixture::ready().file("/boot/config.txt", "").file("/boot/cmdline.txt", OLD),
        ] {
            assert_eq!(next(&edited(host)), "root=/dev/vda cgroup_disable=io quiet a=1");
        }
    }

    #[test]
    fn grubs_environment_keeps_its_size() {
        let block = format!("{:#<1024}", format!("# GRUB Environment Block\nsaved_entry=a\nkernelopts={OLD}\n"));
        let entry = |release| format!("linux /vmlinuz-{release}\noptions $kernelopts\n");
        let host = Fixture::ready()
            .file("/boot/grub2/grub.cfg", "set default=\"${saved_entry}\"\nblscfg\n")
            .file("/boot/grub2/grubenv", &block)
            .file("/boot/loader/entries/a.conf", &entry("6.12.0"))
            .file("/boot/loader/entries/older.conf", &entry("5.14.0"));
        let host = edited(host).applying(|facts| default_kernel(facts, "5.14.0").unwrap());
        assert_eq!(next(&host), "root=/dev/vda cgroup_disable=io quiet a=1");
        assert_eq!(host.text("/boot/grub2/grubenv").len(), 1024);
        assert_eq!(host.with_facts("", boot::next_kernel).unwrap(), "5.14.0");
    }

    #[test]
    fn grub_is_edited_at_its_source_in_debians_way_or_suses() {
        let cloud = "/etc/default/grub.d/50-cloud.cfg";
        let debian = Fixture::ready().on_grub("").program("/usr/sbin/update-grub");
        let debian = edited(debian.file(cloud, "GRUB_CMDLINE_LINUX_DEFAULT='x a=0' # why\n"));
        assert_eq!(debian.text(cloud), "GRUB_CMDLINE_LINUX_DEFAULT='x' # why\n");
        let ours = debian.text("/etc/default/grub.d/zz-nodeready.cfg");
        assert!(ours.ends_with("GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX a=1\"\n"));
        let suse = edited(Fixture::ready().on_grub("cgroup_disable=pids"));
        assert_eq!(suse.text(GRUB_DEFAULTS), "GRUB_CMDLINE_LINUX=\"a=1\"\n");
        let why = Fixture::ready().with_facts("", |facts| arguments(facts, &Arguments::default())).unwrap_err();
        assert!(why.to_string().contains("not one that is known"));
    }
}
