//! What differs between distributions. The rest is found by looking, as the init system and the boot loader are.

use super::env_file;
use crate::facts::Facts;

pub struct Distribution {
    /// As `ID` and `ID_LIKE` in os-release have them.
    pub ids: &'static [&'static str],
    /// The programs of its own package manager.
    pub managers: &'static [&'static str],
    /// Its own repositories have containerd.
    pub has_containerd: bool,
    /// The package with the less common modules of the kernel `RELEASE`.
    extra_modules: Option<&'static str>,
    /// The programs whose package is not the one in `PACKAGES`.
    packages: &'static [(&'static str, &'static str)],
}

/// Each program's usual package.
const PACKAGES: &[(&str, &str)] = &[
    ("apparmor_parser", "apparmor"),
    ("conntrack", "conntrack-tools"),
    ("cp", "coreutils"),
    ("crictl", "cri-tools"),
    ("ip", "iproute2"),
    ("iscsiadm", "open-iscsi"),
    ("losetup", "util-linux"),
    ("mount.nfs", "nfs-utils"),
    ("mount", "util-linux"),
    ("nsenter", "util-linux"),
];

const OTHER: Distribution =
    Distribution { ids: &[], managers: &[], has_containerd: true, extra_modules: None, packages: &[] };

/// Raspberry Pi OS calls itself Debian.
const DEBIAN: Distribution = Distribution {
    ids: &["debian", "raspbian"],
    managers: &["apt-get"],
    packages: &[("conntrack", "conntrack"), ("losetup", "mount"), ("mount", "mount"), ("mount.nfs", "nfs-common")],
    ..OTHER
};

const RHEL: Distribution = Distribution {
    ids: &["rhel", "centos", "rocky", "almalinux", "ol"],
    managers: &["dnf", "yum"],
    has_containerd: false,
    extra_modules: Some("kernel-modules-extra-RELEASE"),
    packages: &[("ip", "iproute"), ("iscsiadm", "iscsi-initiator-utils")],
};

const ALL: &[Distribution] = &[
    DEBIAN,
    Distribution { ids: &["ubuntu"], extra_modules: Some("linux-modules-extra-RELEASE"), ..DEBIAN },
    RHEL,
    Distribution { ids: &["fedora"], has_containerd: true, ..RHEL },
    Distribution { ids: &["amzn"], has_containerd: true, ..RHEL },
    Distribution {
        ids: &["suse", "sles", "opensuse"],
        managers: &["zypper"],
        packages: &[("apparmor_parser", "apparmor-parser"), ("mount.nfs", "nfs-client")],
        ..OTHER
    },
    Distribution {
        ids: &["alpine"],
        managers: &["apk"],
        packages: &[("nsenter", "util-linux-misc"), ("losetup", "losetup")],
        ..OTHER
    },
    Distribution { ids: &["flatcar"], ..OTHER },
];

impl Distribution {
    pub fn package_of<'a>(&self, program: &'a str) -> &'a str {
        self.packages.iter().chain(PACKAGES).find(|(name, _)| *name == program).map_or(program, |(_, package)| package)
    }

    pub fn extra_modules(&self, release: &str) -> Option<String> {
        Some(self.extra_modules?.replace("RELEASE", release))
    }
}

pub fn detect(facts: &Facts) -> &'static Distribution {
    let ids = format!("{} {}", os_release(facts, "ID"), os_release(facts, "ID_LIKE"));
    ids.split_whitespace().find_map(|id| ALL.iter().find(|known| known.ids.contains(&id))).unwrap_or(&OTHER)
}

pub fn os_release(facts: &Facts, key: &str) -> String {
    let files = ["/etc/os-release", "/usr/lib/os-release"];
    let read = || Some(files.iter().find_map(|file| env_file::variable(facts, file, key).ok()?)?.value);
    facts.remember(&format!("os-release {key}"), read).unwrap_or_default()
}

#[test]
fn a_derivative_is_taken_for_what_it_is_like() {
    for (release, conntrack, has_containerd) in [
        ("ID=linuxmint\nID_LIKE=\"ubuntu debian\"", "conntrack", true),
        ("ID=\"eurolinux\"\nID_LIKE=\"rhel fedora\"", "conntrack-tools", false),
        ("ID=amzn\nID_LIKE=\"centos rhel fedora\"", "conntrack-tools", true),
        ("", "conntrack-tools", true),
    ] {
        let host = crate::node::fixture::Fixture::empty().file("/etc/os-release", release);
        let found = host.with_facts("", detect);
        assert_eq!((found.package_of("conntrack"), found.has_containerd), (conntrack, has_containerd), "{release}");
    }
}
