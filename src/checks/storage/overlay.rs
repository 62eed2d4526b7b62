use crate::facts::storage;
use crate::findings::prelude::*;
use crate::node::runtime;
use crate::values::path;

/// The file systems that overlayfs does not take as its upper layer.
const UNFIT: &[&str] =
    &["overlay", "aufs", "nfs*", "cifs", "smb*", "9p", "ceph", "ecryptfs", "fuse*", "vfat", "exfat", "ntfs*", "vboxsf"];

pub const CHECK: Check = Check {
    id: "storage.overlay",
    title: "The snapshotter works on the runtime's folder",
    scope: Scope::CONTAINERD,
    worst: Status::Fail,
    needs: &[],
    explain: "Each container's files are an overlay, whose writable layer is in the runtime's folder. That cannot be \
        on another overlay, on a network file system, on ZFS before 2.2, or on an XFS made with ftype=0. The error is \
        a bare \"invalid argument\" at the first mount.\n\
        By hand: mount an ext4 or XFS volume on that folder, or choose another snapshotter (zfs, fuse-overlayfs, \
        native).",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    let (snapshotter, folder) = (runtime::snapshotter(facts), runtime::folder(facts));
    let judge = |kind: &str, point: &str, evidence: Evidence, is_mounted: bool| {
        let fault = match (snapshotter.as_str(), kind) {
            ("overlayfs", "zfs") => {
                let version = storage::zfs_version(facts).ok_or(Error::absent("the version of ZFS is not known"))?;
                (version.series() < (2, 2)).then(|| format!("ZFS {version}"))
            }
            ("overlayfs", "xfs") if is_mounted => {
                (!storage::xfs_has_file_types(facts, point)?).then(|| "an XFS with ftype=0".to_owned())
            }
            ("overlayfs", _) => UNFIT.iter().any(|unfit| path::matches(unfit, kind)).then(|| kind.to_owned()),
            ("zfs" | "btrfs", _) => (kind != snapshotter).then(|| kind.to_owned()),
            _ => None,
        };
        let view = fault.map_or(View::pass(format!("{snapshotter} works on {kind}")), |what| {
            View::fail(format!("{folder} is on {what}, where {snapshotter} does not work"))
        });
        Ok(view.citing([evidence]))
    };
    // The zfs and btrfs snapshotters have a folder of their own, which is usually a mount.
    let own = format!("{folder}/io.containerd.snapshotter.v1.{snapshotter}");
    let now = View::or_unknown(
        storage::mount_of(facts, &own).and_then(|mount| judge(&mount.kind, &mount.point, mount.evidence, true)),
    );
    let later = storage::fstab_entry_of(facts, &own)?.filter(|entry| !["none", "auto"].contains(&entry.kind.as_str()));
    let after_reboot = later.map(|entry| View::or_unknown(judge(&entry.kind, &entry.point, entry.evidence, false)));
    Ok(Finding { after_reboot, ..now.into() }
        .advise(format!("mount an ext4 or XFS volume on {folder}, or choose another snapshotter")))
}

#[test]
fn the_file_system_under_the_runtimes_folder_counts() {
    let on = |kind| Fixture::ready().mounted("/var/lib/containerd", kind, "rw");
    CHECK.on(Fixture::ready().mounted("/var/lib/containerd-old", "nfs4", "rw")).is(Status::Pass, "ext4");
    CHECK.on(on("nfs4")).is(Status::Fail, "is on nfs4");
    CHECK.on(on("zfs").file("/sys/module/zfs/version", "2.2.2-0ubuntu9\n")).is(Status::Pass, "zfs");
    CHECK.on(on("zfs").file("/sys/module/zfs/version", "2.1.5-1\n")).is(Status::Fail, "ZFS 2.1.5");
    CHECK.on(on("xfs").prints("xfs_info /var/lib/containerd", "naming =version 2 ftype=0")).is(Status::Fail, "ftype=0");
    CHECK.on(on("zfs")).is(Status::Unknown, "version of ZFS");
}
