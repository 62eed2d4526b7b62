//! The kernel: its release, command line and build config.

pub mod boot;
pub mod cgroups;
pub mod fapolicyd;
pub mod initramfs;
pub mod modprobe;
pub mod modules;
pub mod security;
pub mod swap;

use std::io::Read;
use std::sync::Arc;

use super::{Facts, OF_FILES};
use crate::values::{Error, Evidence, Known, bytes};

pub use crate::formats::kernel_config::{Built, KernelConfig};

const MAX_CONFIG_BYTES: u64 = 8 << 20;

/// The numbers in a kernel's release, by which releases compare.
pub fn numbers(release: &str) -> Vec<u64> {
    release.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect()
}

/// The running kernel's release; in an image, that of the newest kernel installed.
pub fn release(facts: &Facts) -> Known<String> {
    facts.remember("kernel release", || match facts.kernel_file("/proc/sys/kernel/osrelease") {
        Ok(release) => Ok(release.trim().to_owned()),
        Err(why) if facts.is_booted() => Err(why),
        Err(_) => installed(facts).pop().ok_or_else(|| Error::absent("no kernel is installed")),
    })
}

/// The releases that have modules installed, oldest first.
pub fn installed(facts: &Facts) -> Vec<String> {
    let mut releases = facts.host.list(modules_base(facts)).unwrap_or_default();
    releases.retain(|release| facts.exists(&format!("{}/{release}/modules.dep", modules_base(facts))));
    releases.sort_by_cached_key(|release| numbers(release));
    releases
}

pub(super) fn modules_base(facts: &Facts) -> &'static str {
    if facts.exists("/lib/modules") { "/lib/modules" } else { "/usr/lib/modules" }
}

pub fn host_name(facts: &Facts) -> Option<String> {
    let named = |path: &&str| Some(facts.lines(path).ok()?.into_iter().next()?.text);
    ["/proc/sys/kernel/hostname", "/etc/hostname"].iter().find_map(named)
}

pub fn boot_time(facts: &Facts) -> Option<jiff::Timestamp> {
    let stat = facts.kernel_file("/proc/stat").ok()?;
    let seconds = stat.lines().find_map(|line| line.strip_prefix("btime "))?;
    jiff::Timestamp::from_second(seconds.trim().parse().ok()?).ok()
}

pub fn boot_id(facts: &Facts) -> Option<String> {
    facts.kernel_file("/proc/sys/kernel/random/boot_id").ok().map(|id| id.trim().to_owned())
}

/// The running kernel's arguments; none in an image.
pub fn arguments(facts: &Facts) -> Vec<String> {
    facts.remember("kernel arguments", || boot::words(&facts.kernel_file("/proc/cmdline").unwrap_or_default()))
}

pub(super) fn argument_with(facts: &Facts, name: &str, value: &str) -> Option<Evidence> {
    boot::listing(&arguments(facts), name, value).map(|argument| Evidence::at("/proc/cmdline", 1, argument))
}

/// RHEL 8's 4.18 has most of what came up to 5.10.
pub fn is_at_least(facts: &Facts, major: u64, minor: u64) -> Known<bool> {
    let release = release(facts)?;
    Ok(numbers(&release) >= vec![major, minor] || release.contains(".el8") && (major, minor) <= (5, 10))
}

pub fn build_config(facts: &Facts) -> Known<Arc<KernelConfig>> {
    facts.remember(&format!("{OF_FILES}kernel config"), || match read_build_config(facts, "/proc/config.gz") {
        Ok(Some(config)) => Ok(Arc::new(config)),
        packed => build_config_of(facts, &release(facts)?).map(Arc::new).map_err(|why| packed.err().unwrap_or(why)),
    })
}

pub fn build_config_of(facts: &Facts, release: &str) -> Known<KernelConfig> {
    let modules = format!("{}/{release}", modules_base(facts));
    let mut why = Error::absent(format!("neither /proc/config.gz nor /boot/config-{release} exists"));
    for path in [
        format!("/boot/config-{release}"),
        format!("{modules}/config"),
        format!("{modules}/build/.config"),
        format!("/usr/lib/ostree-boot/config-{release}"),
        format!("/usr/lib/kernel/config-{release}"),
        format!("/usr/src/linux-{release}/.config"),
        format!("/usr/src/linux-headers-{release}/.config"),
    ] {
        match read_build_config(facts, &path) {
            Ok(Some(config)) => return Ok(config),
            Ok(None) => {}
            Err(error) => why = error,
        }
    }
    Err(why)
}

fn read_build_config(facts: &Facts, path: &str) -> Known<Option<KernelConfig>> {
    let Some(mut bytes) = facts.host.read(path)? else { return Ok(None) };
    if path.ends_with(".gz") {
        let packed = std::mem::take(&mut bytes);
        let mut unpacked = flate2::read::MultiGzDecoder::new(&packed[..]).take(MAX_CONFIG_BYTES + 1);
        unpacked.read_to_end(&mut bytes).map_err(|error| Error::failed(format!("cannot read {path}: {error}")))?;
        if unpacked.limit() == 0 {
            return Err(Error::failed(format!("{path} unpacks to more than {} MiB", MAX_CONFIG_BYTES >> 20)));
        }
    }
    // An empty or cut-off file would make every symbol look unset.
    let config = KernelConfig::parse(path, bytes::into_text(bytes));
    match config.built("NET") {
        Built::In => Ok(Some(config)),
        _ => Err(Error::failed(format!("{path} is not a whole kernel config"))),
    }
}
