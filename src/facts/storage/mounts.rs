//! What is mounted.

use std::collections::HashSet;
use std::sync::Arc;

use procfs::process::{MountInfo, MountOptFields};

use crate::excerpt;
use crate::facts::Facts;
use crate::formats::fstab::unescape;
use crate::values::{Evidence, Known, text};

#[derive(Clone, Debug)]
pub struct Mount {
    pub point: String,
    pub kind: String,
    pub read_only: bool,
    pub no_exec: bool,
    /// It has shared mount propagation.
    pub is_shared: bool,
    /// The file system's own options, such as a cgroup hierarchy's controllers, without `ro` and `rw`.
    pub options: Vec<String>,
    pub evidence: Evidence,
}

/// In mount order, as the init system sees them: our own unit may run with parts made read-only.
pub fn all(facts: &Facts) -> Known<Arc<Vec<Mount>>> {
    facts.remember("mounts", || {
        let read = |path| facts.kernel_file(path).map(|file| Arc::new(parse(path, &file)));
        read("/proc/1/mountinfo").or_else(|_| read("/proc/self/mountinfo"))
    })
}

/// The mount points of our own mount namespace in mount order, then those that only the init system sees.
pub fn points(facts: &Facts) -> Known<Vec<String>> {
    let own = facts.host.text("/proc/self/mountinfo")?.unwrap_or_default();
    let mut points: Vec<_> = own.lines().filter_map(|line| line.split(' ').nth(4)).map(unescape).collect();
    let seen: HashSet<_> = points.iter().cloned().collect();
    points.extend(all(facts)?.iter().map(|mount| mount.point.clone()).filter(|point| !seen.contains(point)));
    Ok(points)
}

/// Whether process 1 has the same folder of the same device as its root. False where that cannot be read.
pub fn root_is_that_of_init(facts: &Facts) -> bool {
    let root = |table| {
        let table = facts.kernel_file(table).ok()?;
        let mut mounts = table.lines().filter_map(|line| MountInfo::from_line(line).ok());
        mounts.rfind(|mount| mount.mount_point.as_os_str() == "/").map(|mount| (mount.majmin, mount.root))
    };
    root("/proc/self/mountinfo").is_some_and(|own| Some(own) == root("/proc/1/mountinfo"))
}

fn parse(path: &str, file: &str) -> Vec<Mount> {
    let mount = |(number, line)| {
        let info = MountInfo::from_line(line).ok()?;
        let own = info.super_options.iter().filter(|(name, _)| !["ro", "rw"].contains(&name.as_str()));
        let mut options: Vec<_> =
            own.map(|(name, value)| value.as_ref().map_or(name.clone(), |value| format!("{name}={value}"))).collect();
        options.sort();
        let point = unescape(&info.mount_point.to_string_lossy());
        let read_only = info.mount_options.contains_key("ro") || info.super_options.contains_key("ro");
        let is_shown = |option: &&str| info.fs_type.starts_with("cgroup") || excerpt::mount_option(option);
        let shown: Vec<_> = options.iter().map(String::as_str).filter(is_shown).collect();
        let summary = format!("{point} {} {} {}", info.fs_type, if read_only { "ro" } else { "rw" }, shown.join(","));
        let is_shared = info.opt_fields.iter().any(|field| matches!(field, MountOptFields::Shared(_)));
        Some(Mount {
            no_exec: info.mount_options.contains_key("noexec"),
            is_shared,
            point,
            kind: info.fs_type,
            read_only,
            options,
            evidence: Evidence::at(path, number, summary),
        })
    };
    text::numbered(file).filter_map(mount).collect()
}
