//! The machine: its processors, its memory, its identity.

use crate::excerpt::Shape;
use crate::facts::Facts;
use crate::values::{Error, Evidence, Known};

pub const MACHINE_ID: &str = "/etc/machine-id";

/// The number of CPUs in a list such as `0,2-3`.
pub fn count_cpus(list: &str) -> Known<u64> {
    let size = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        u64::from(last.parse::<u32>().ok()?).checked_sub(first.parse().ok()?).map(|span| span + 1)
    };
    let list = list.trim();
    list.split(',').map(size).sum::<Option<_>>().ok_or(Error::failed(format!("`{list}` is not a valid CPU list")))
}

/// Whether the host is being prepared to be cloned.
pub fn is_image(facts: &Facts) -> bool {
    facts.settings.image_build || !facts.is_running_system() && !facts.is_booted()
}

pub fn cpus(facts: &Facts) -> Known<u64> {
    count_cpus(&facts.kernel_file("/sys/devices/system/cpu/online")?)
}

pub fn memory_mib(facts: &Facts) -> Known<u64> {
    Ok(memory_kib(facts, "MemTotal")? >> 10)
}

/// Not through procfs, whose parser panics on a damaged line.
pub fn memory_kib(facts: &Facts, key: &str) -> Known<u64> {
    let value = |line: &str| line.strip_prefix(key)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok();
    let info = facts.kernel_file("/proc/meminfo")?;
    info.lines().find_map(value).ok_or(Error::absent(format!("/proc/meminfo has no {key}")))
}

/// x86's feature flags; none on other processors.
pub fn cpu_flags(facts: &Facts) -> Vec<String> {
    let info = facts.host.start_of("/proc/cpuinfo", 16 << 10).ok().flatten().unwrap_or_default();
    let flags = String::from_utf8_lossy(&info).lines().find(|line| line.starts_with("flags")).map(str::to_owned);
    flags.unwrap_or_default().split_whitespace().skip(2).map(str::to_owned).collect()
}

/// Only x86 has a flag for it. Elsewhere the firmware's maker tells, though a cloud's bare metal has the same.
pub fn is_virtual(facts: &Facts) -> bool {
    const MAKERS: [&str; 8] = ["QEMU", "KVM", "OpenStack", "Red Hat", "VMware", "Amazon EC2", "Google", "Microsoft"];
    match &cpu_flags(facts)[..] {
        [] => {
            facts.value("/sys/class/dmi/id/sys_vendor").is_some_and(|own| MAKERS.iter().any(|one| own.starts_with(one)))
        }
        flags => flags.iter().any(|flag| flag == "hypervisor"),
    }
}

/// The architecture that a program was built for, as Go names it. `None` for a script.
pub fn built_for(facts: &Facts, program: &str) -> Option<&'static str> {
    let header = facts.host.expect(program, Shape::Program).start_of(program, 20).ok()??;
    Some(match header.strip_prefix(b"\x7fELF")?.get(14..16)? {
        [62, 0] => "amd64",
        [183, 0] => "arm64",
        [40, 0] => "arm",
        [21, 0] => "ppc64le",
        [0, 22] => "s390x",
        _ => return None,
    })
}

/// As `uname -m` gives it.
pub fn architecture(facts: &Facts) -> Option<String> {
    facts.value("/proc/sys/kernel/arch")
}

/// `None` where it is missing, empty, or waits to be made at the first boot.
pub fn id(facts: &Facts) -> Known<Option<String>> {
    let id = facts.host.text(MACHINE_ID)?.unwrap_or_default().trim().to_owned();
    Ok(Some(id)
        .filter(|id| id.len() == 32 && id.chars().all(|c| c.is_ascii_hexdigit()) && id.chars().any(|c| c != '0')))
}

pub fn new_id(facts: &Facts) -> String {
    facts
        .value("/proc/sys/kernel/random/uuid")
        .map_or_else(|| format!("{:032x}", fastrand::u128(1..)), |id| id.replace('-', ""))
}

/// The name that the next boot will give the host.
pub fn lasting_host_name(facts: &Facts) -> Option<(String, Evidence)> {
    facts.lines("/etc/hostname").ok()?.into_iter().next().map(|line| (line.text, line.evidence))
}

/// Whether the host runs in a user namespace, where root is not the outer host's root.
pub fn is_user_namespace(facts: &Facts) -> bool {
    facts
        .value("/proc/1/uid_map")
        .is_some_and(|map| !map.is_empty() && !map.split_whitespace().eq(["0", "0", "4294967295"]))
}

#[test]
fn a_damaged_line_of_meminfo_spoils_no_other() {
    let info = "Buf\u{feff} 1 kB\nCached: 18446744073709551615 kB\nMemFree: 7 kB\n";
    let host = crate::node::fixture::Fixture::empty().file("/proc/meminfo", info);
    assert_eq!(host.with_facts("", crate::facts::kernel::swap::available_memory_kib), Ok(7));
}
