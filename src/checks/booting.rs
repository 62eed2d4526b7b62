//! Fixes that change how the host boots. An error says why that has to be done by hand.

use super::prelude::*;
use crate::facts::boot::{Boot, GRUB_DEFAULTS, GRUB_DROP_INS, Loader};
use crate::plan::{BootChange, Syntax};
use crate::values::Arguments;

const LINE: &str = "GRUB_CMDLINE_LINUX";
/// Where a kernel that is installed later gets its arguments from.
const FOR_NEW_KERNELS: &str = "/etc/kernel/cmdline";
/// What extlinux.conf is generated from: Alpine's, and Debian's for U-Boot.
const EXTLINUX_SOURCES: [(&str, &str); 2] =
    [("/etc/update-extlinux.conf", "default_kernel_opts="), ("/etc/default/u-boot", "U_BOOT_PARAMETERS=")];

/// Gives a finding the fix that changes these arguments, or failing that, the advice.
pub fn with_arguments(facts: &Facts, finding: Finding, edit: &Arguments) -> Finding {
    match arguments(facts, edit) {
        Ok(fix) => finding.fix(fix),
        Err(why) => finding.advise(format!("{edit} in the kernel's arguments, and reboot; {why}")),
    }
}

fn at(line: &Evidence, syntax: Syntax, edit: &Arguments) -> Change {
    Change::edit(&line.path, Edit::Arguments { line: line.line.unwrap_or(1), syntax, edit: edit.clone() })
}

fn editable(facts: &Facts) -> Known<Boot> {
    let boot = facts.boot()?;
    match boot.next.lines.first() {
        None => Err("the default entry has no line of arguments".to_owned()),
        Some(_) if boot.next.arguments.iter().any(|word| word.starts_with("ostree=")) => {
            Err("use `rpm-ostree kargs`".to_owned())
        }
        Some(_) => Ok(boot),
    }
}

fn arguments(facts: &Facts, edit: &Arguments) -> Known<Fix> {
    let boot = editable(facts)?;
    let mut changes = Vec::new();
    match &boot.loader {
        Loader::Grub { config } => {
            changes.extend(grub_sources(facts, edit)?);
            changes.push(regenerate(facts, config, BootChange { arguments: edit.clone(), release: None })?);
        }
        Loader::RaspberryPi => changes.push(at(&boot.next.lines[0], Syntax::Plain, edit)),
        Loader::Bls { .. } | Loader::SystemdBoot { .. } | Loader::Extlinux => {
            for entry in boot.entries.iter().filter(|entry| entry.kernel.is_some()) {
                for (number, line) in entry.lines.iter().enumerate() {
                    let syntax =
                        if line.path.ends_with("/grubenv") { Syntax::GrubEnvironment } else { Syntax::Keyword };
                    let is_last = number + 1 == entry.lines.len();
                    changes.push(at(line, syntax, &if is_last { edit.clone() } else { edit.without_additions() }));
                }
            }
            changes.extend(facts.last_line(&[FOR_NEW_KERNELS], |_| true)?.map(|line| at(&line, Syntax::Plain, edit)));
            if matches!(boot.loader, Loader::Bls { .. }) {
                changes.extend(grub_sources(facts, edit).unwrap_or_default());
            }
            for (file, start) in EXTLINUX_SOURCES.iter().filter(|_| boot.loader == Loader::Extlinux) {
                changes.extend(
                    facts
                        .last_line(&[file], |line| line.starts_with(start))?
                        .map(|line| at(&line, Syntax::Shell, edit)),
                );
            }
        }
    }
    let place = if matches!(boot.loader, Loader::Grub { .. }) { GRUB_DEFAULTS } else { &boot.next.lines[0].path };
    Ok(Fix::new(format!("{edit} in {place}"), changes).risking(Risk::Reboot, Some("it counts from the next boot")))
}

/// Removals are made wherever the word stands. Additions go into a drop-in of ours, where GRUB reads those.
fn grub_sources(facts: &Facts, edit: &Arguments) -> Known<Vec<Change>> {
    let lines = facts.grub_assignments(LINE)?;
    let all = [lines.clone(), facts.grub_assignments(&format!("{LINE}_DEFAULT"))?].concat();
    let mut changes: Vec<_> = all.iter().map(|line| at(line, Syntax::Shell, &edit.without_additions())).collect();
    let has_drop_ins = facts.program("update-grub").is_some() && facts.program("grub-mkconfig").is_some();
    for word in &edit.add {
        let appended = Edit::Append(format!("{LINE}=\"${LINE} {word}\""));
        changes.push(match lines.last() {
            _ if has_drop_ins => Change::edit(format!("{GRUB_DROP_INS}/zz-nodeready.cfg"), appended),
            Some(line) => at(line, Syntax::Shell, &Arguments::adding(word)),
            None if facts.exists(GRUB_DEFAULTS) => Change::edit(GRUB_DEFAULTS, appended),
            None => return Err(format!("there is no {GRUB_DEFAULTS}")),
        });
    }
    Ok(changes)
}

fn regenerate(facts: &Facts, config: &str, meant: BootChange) -> Known<Change> {
    facts.grub_generator().ok_or("grub-mkconfig is not installed")?;
    Ok(Action::RegenerateGrub { config: config.to_owned(), meant: Some(meant) }.into())
}

/// Has an installed kernel boot by default.
pub fn default_kernel(facts: &Facts, release: &str) -> Known<Fix> {
    let boot = editable(facts)?;
    let entry = boot.entries.iter().find(|entry| entry.release.as_deref() == Some(release));
    let id = &entry.ok_or("the boot loader has no entry for it")?.id;
    let set = |file: &str, start: &str, text: String| {
        Ok::<_, String>(match facts.last_line(&[file], |line| line.starts_with(start))?.and_then(|line| line.line) {
            Some(line) => Change::edit(file, Edit::Replace { line, text }),
            None => Change::edit(file, Edit::Append(text)),
        })
    };
    let changes = match &boot.loader {
        Loader::Bls { environment, default_is_saved: true } => {
            let line = facts
                .last_line(&[environment], |line| line.starts_with("saved_entry="))?
                .ok_or("GRUB has no saved entry")?;
            let edit = Arguments {
                remove: vec![boot.next.id.clone(), line.text.replace("saved_entry=", "")],
                add: vec![id.clone()],
            };
            vec![at(&line, Syntax::GrubEnvironment, &edit)]
        }
        Loader::SystemdBoot { config } => vec![set(config, "default", format!("default {id}.conf"))?],
        Loader::Grub { config } => {
            let file = facts.grub_assignments("GRUB_DEFAULT")?.pop().map_or(GRUB_DEFAULTS.to_owned(), |line| line.path);
            let quoted = shlex::try_quote(id).map_err(|error| error.to_string())?;
            let meant = BootChange { arguments: Arguments::default(), release: Some(release.to_owned()) };
            vec![set(&file, "GRUB_DEFAULT=", format!("GRUB_DEFAULT={quoted}"))?, regenerate(facts, config, meant)?]
        }
        _ => return Err("its default cannot be set from here".to_owned()),
    };
    let fix = Fix::new(format!("boot the installed kernel {release} by default"), changes);
    Ok(fix.risking(Risk::Reboot, Some("it changes the kernel at the next boot")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::harness::*;

    const OLD: &str = "root=/dev/vda cgroup_disable=pids,io quiet";

    fn edited(host: Fixture) -> Fixture {
        let edit = Arguments::removing("cgroup_disable=pids").and(&Arguments::setting("a", "1"));
        host.applying(|facts| arguments(facts, &edit).unwrap())
    }

    fn next(host: &Fixture) -> String {
        host.with_facts("", |facts| facts.boot().unwrap().next.arguments.join(" "))
    }

    #[test]
    fn each_boot_loader_gets_our_arguments_and_no_others() {
        let entry = format!("title A\nlinux /vmlinuz-6.12.0\noptions {OLD}\n");
        let bls = || Fixture::ready().file("/boot/loader/entries/a.conf", &entry);
        for host in [
            bls().file("/boot/grub2/grub.cfg", "blscfg\n"),
            bls().file("/boot/loader/loader.conf", "default a*\n"),
            Fixture::ready().file(
                "/boot/extlinux/extlinux.conf",
                &format!("DEFAULT b\r\nLABEL a\r\nLABEL b\r\n\tLINUX /v\r\n\tAPPEND {OLD}\r\n"),
            ),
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
            .file("/boot/grub2/grubenv", &block);
        let host = edited(
            host.file("/boot/loader/entries/a.conf", &entry("6.12.0"))
                .file("/boot/loader/entries/older.conf", &entry("5.14.0")),
        );
        let host = host.applying(|facts| default_kernel(facts, "5.14.0").unwrap());
        assert_eq!(
            (next(&host).as_str(), host.text("/boot/grub2/grubenv").len()),
            ("root=/dev/vda cgroup_disable=io quiet a=1", 1024)
        );
        assert_eq!(host.with_facts("", |facts| facts.next_kernel()).unwrap(), "5.14.0");
    }

    #[test]
    fn grub_is_edited_at_its_source_in_debians_way_or_suses() {
        let cloud = "/etc/default/grub.d/50-cloud.cfg";
        let debian = edited(
            Fixture::ready()
                .on_grub("")
                .program("/usr/sbin/update-grub")
                .file(cloud, "GRUB_CMDLINE_LINUX_DEFAULT='x a=0' # why\n"),
        );
        assert_eq!(debian.text(cloud), "GRUB_CMDLINE_LINUX_DEFAULT='x' # why\n");
        assert!(
            debian
                .text("/etc/default/grub.d/zz-nodeready.cfg")
                .ends_with("GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX a=1\"\n")
        );
        assert_eq!(
            edited(Fixture::ready().on_grub("cgroup_disable=pids")).text(GRUB_DEFAULTS),
            "GRUB_CMDLINE_LINUX=\"a=1\"\n"
        );
        Fixture::ready().with_facts("", |facts| {
            assert!(arguments(facts, &Arguments::default()).unwrap_err().contains("not one that is known"))
        });
    }
}
