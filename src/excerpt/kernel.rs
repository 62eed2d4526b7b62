//! The kernel's arguments, parameters, modules and config, and the boot loader's menu.

use super::words::{self, lists};
use super::{assignments, commands, lines};
use crate::values::masking::MASK;
use crate::values::path;

/// Those that checks use, and the common ones by which `compare` tells two hosts apart.
const ARGUMENTS: &str = "-- BOOT_IMAGE ostree cgroup_disable cgroup_enable cgroup_memory cgroup_no_v1 swapaccount \
    systemd.unified_cgroup_hierarchy systemd.legacy_systemd_cgroup_controller systemd.swap systemd.zram selinux \
    enforcing apparmor modprobe.blacklist rd.driver.blacklist module_blacklist modules_load nouveau.modeset \
    ro rw quiet splash rhgb rootwait rootfstype console crashkernel rd.lvm.lv net.ifnames biosdevname ipv6.disable \
    mitigations nosmt iommu intel_iommu amd_iommu hugepages hugepagesz default_hugepagesz transparent_hugepage \
    isolcpus nohz_full rcu_nocbs psi audit fips lockdown nomodeset";
const SYSCTL_AREAS: &str = "net kernel vm fs user";
/// Programs with which an `install` line keeps a module out, or goes on to load it.
const INSTALLERS: &str = "false true : disabled exit logger echo modprobe";

/// `None` for an argument that no check uses.
pub fn argument(word: &str) -> Option<String> {
    let (name, value) = word.split_once('=').unwrap_or((word, ""));
    let is_kept = match name.strip_prefix("sysctl.") {
        Some(parameter) => is_a_parameter(parameter) && is_a_number(value),
        None if name == "root" || name == "resume" => lines::is_a_device(value),
        None => {
            let is_a_variable = commands::is_a_variable(word) || lists("$kernelopts $tuned_params", word);
            is_a_variable || lists(ARGUMENTS, name) || lists(ARGUMENTS, &name.replace('-', "_"))
        }
    };
    is_kept.then(|| word.to_owned())
}

pub(super) fn arguments(text: &str) -> String {
    words::each(text, argument)
}

pub(super) fn is_a_parameter(key: &str) -> bool {
    let area = key.trim().trim_start_matches(['-', '/']).split(['.', '/']).next().unwrap_or_default();
    lists(SYSCTL_AREAS, area) && !key.trim().contains(' ') && !key.contains("_key")
}

/// A list or a range of numbers counts too.
fn is_a_number(value: &str) -> bool {
    value.chars().all(|c| c.is_ascii_digit() || ",-<>".contains(c))
}

pub(super) fn sysctl(line: &str) -> Option<String> {
    match line.split_once('=') {
        Some((key, value)) => is_a_parameter(key)
            .then(|| format!("{key}={}", words::each(value, |word| is_a_number(word).then(|| word.to_owned())))),
        None => (line.trim_start().starts_with('-') && is_a_parameter(line)).then(|| line.to_owned()),
    }
}

pub(super) fn modprobe(text: &str) -> String {
    let cut = |statement: &String| {
        let (verb, mut counted) = (statement.split_whitespace().next().unwrap_or_default(), 0..);
        let is_kept = |word: &str| match verb {
            "install" => INSTALLERS
                .split(' ')
                .find(|name| path::name(word).starts_with(name))
                .map(|name| if path::name(word) == name { word } else { name }.to_owned()),
            _ => lists("off null modeset=0 modeset=1", word).then(|| word.to_owned()),
        };
        if !lists("blacklist install alias options", verb) {
            return words::blank(statement);
        }
        words::each(statement, |word| if counted.next() < Some(2) { Some(word.into()) } else { is_kept(word) })
    };
    assignments::statements(text).iter().map(cut).collect::<Vec<_>>().join("\n")
}

/// Checks only use whether a symbol is built in, a module or off.
pub(super) fn config(text: &str) -> String {
    let line = |line: &str| match line.trim().split_once('=').filter(|(name, _)| name.starts_with("CONFIG_")) {
        Some((name, value)) => format!("{name}={}", if lists("y m n", value) { value } else { "y" }),
        None if line.starts_with("# CONFIG_") && line.ends_with(" is not set") => line.to_owned(),
        None => String::new(),
    };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// A line of GRUB's, systemd-boot's, extlinux's or a Raspberry Pi's.
pub(super) fn boot_menu(line: &str) -> Option<String> {
    let command = line.split_whitespace().next()?;
    let (start, rest) = line.split_at(line.find(command)? + command.len());
    let rest = match command.to_lowercase().as_str() {
        "options" | "append" => arguments(rest),
        "linux" | "linux16" | "linuxefi" | "$linux" | "kernel" => {
            let mut counted = 0..;
            words::each(rest, |word| if counted.next() == Some(0) { Some(word.into()) } else { argument(word) })
        }
        "menuentry" | "submenu" => {
            let parts = shlex::split(rest).unwrap_or_default();
            let id = parts.iter().skip_while(|part| !lists("$menuentry_id_option --id", part)).nth(1);
            let quoted = |part: &String| format!("'{}'", part.replace('\'', "'\\''"));
            let id = id.map(|id| format!(" --id {}", quoted(id))).unwrap_or_default();
            format!(" {}{id} {{", parts.first().map(quoted).unwrap_or_default())
        }
        "set" if rest.trim_start().starts_with("default=") => words::each(rest, |word| Some(word.into())),
        "menu" if rest.trim().eq_ignore_ascii_case("default") => rest.to_owned(),
        other if lists("} blscfg initrd initrd16 initrdefi $initrd title version default label", other) => {
            words::all(rest)
        }
        other if other.starts_with("os_prefix=") || other.starts_with("cmdline=") => words::none(rest),
        other if other.starts_with('[') && other.ends_with(']') && rest.trim().is_empty() => String::new(),
        _ => return line.trim_end().ends_with('{').then(|| format!("{MASK} {{")),
    };
    Some(format!("{start}{rest}"))
}
