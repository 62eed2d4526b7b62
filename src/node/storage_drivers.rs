//! What volume drivers need of the host.

use super::kubelet;
use crate::facts::Facts;
use crate::host::Tracked;
use crate::settings::Storage;

pub struct Driver {
    storage: Storage,
    pub name: &'static str,
    /// What it leaves in the kubelet's folder, or in the pods' logs.
    signs: &'static [&'static str],
    pub programs: &'static [&'static str],
    pub modules: &'static [&'static str],
    /// It may be started by a socket of the same name.
    pub service: Option<&'static str>,
    /// multipathd must leave its disks alone.
    pub minds_multipath: bool,
}

const ISCSI: Driver = Driver {
    storage: Storage::Iscsi,
    name: "iSCSI",
    signs: &["pods/*/volumes/kubernetes.io~iscsi"],
    programs: &["iscsiadm"],
    modules: &["iscsi_tcp"],
    service: Some("iscsid"),
    minds_multipath: false,
};
const ALL: &[Driver] = &[
    Driver {
        storage: Storage::Longhorn,
        name: "Longhorn",
        signs: &["plugins/driver.longhorn.io", "/var/log/pods/*_longhorn-manager-*"],
        minds_multipath: true,
        ..ISCSI
    },
    ISCSI,
    Driver {
        storage: Storage::Nfs,
        name: "NFS",
        signs: &["pods/*/volumes/kubernetes.io~nfs"],
        programs: &["mount.nfs"],
        modules: &["nfs"],
        service: None,
        ..ISCSI
    },
    // Its CSI driver brings the programs.
    Driver {
        storage: Storage::Ceph,
        name: "Ceph",
        signs: &["plugins/*rbd.csi.ceph.com"],
        programs: &[],
        modules: &["rbd"],
        service: None,
        ..ISCSI
    },
];

/// Each with whether the settings name it. One that is only seen may have been uninstalled, so its faults warn.
pub fn in_use(facts: &Facts) -> Vec<(&'static Driver, bool)> {
    facts.remember("storage drivers", || {
        let is_there = |sign: &&str| {
            let pattern =
                if sign.starts_with('/') { (*sign).to_owned() } else { format!("{}/{sign}", kubelet::folder(facts)) };
            facts.glob(&pattern).is_ok_and(|found| !found.is_empty())
        };
        let is_seen = |driver: &Driver| {
            Tracked::during(|| kubelet::is_member(facts) == Ok(true) && driver.signs.iter().any(is_there)).unchecked()
        };
        let all = ALL.iter().map(|driver| (driver, facts.settings.storage.contains(&driver.storage)));
        all.filter(|(driver, is_named)| *is_named || is_seen(driver)).collect()
    })
}
