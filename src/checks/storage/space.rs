use crate::facts::{machine, storage};
use crate::findings::prelude::*;
use crate::host::Tracked;
use crate::host::cri::UnusedImages;
use crate::node::containerd;
use crate::node::{capacity, kubelet, runtime};
use crate::targets::Eviction;

/// Less than this does not hold a CNI's and a few pods' images.
const LEAST_BYTES: u64 = 1 << 30;

pub const CHECK: Check = Check {
    id: "storage.space",
    title: "Free space and inodes are above the thresholds for eviction and image garbage collection",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "With less than 15% of the images' file system free, or 10% of its own (5% each for k3s), the kubelet \
        taints the Node with DiskPressure and evicts its pods. The threshold is a percentage, so a large disk reaches \
        it with 100 GiB to spare. Above 85% used it also removes unused images, those that were pulled ahead too.\n\
        By hand: free some space, or move the folder; or set evictionHard in bytes, naming all five thresholds.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if machine::is_image(facts) {
        return Ok(Finding::skip("this is a disk image, and its clones may have a different size"));
    }
    let threshold = |signal: &str, usual: &str, total: u64| {
        let share = capacity::threshold(facts, signal, total, usual)?;
        Known::Ok(share.map_or(0, |share| share.amount))
    };
    let Eviction { imagefs, nodefs, inodes, .. } = wanted.table().eviction;
    let mut views = Vec::new();
    for (folder, kind, usual) in
        [(runtime::folder(facts), "imagefs", imagefs), (kubelet::folder(facts), "nodefs", nodefs)]
    {
        let space = storage::space_for(facts, &folder)?;
        let place = storage::mount_of(facts, &folder).map_or(folder.clone(), |mount| mount.point);
        let percent = space.free_bytes / (space.bytes / 100).max(1);
        let free = format!("{place} has {} MiB free ({percent}%)", space.free_bytes >> 20);
        let gc_setting = kubelet::setting(facts, "image-gc-high-threshold", "imageGCHighThresholdPercent");
        let gc_percent = gc_setting.and_then(|set| set.value.parse().ok()).unwrap_or(85);
        let gc_below = space.bytes / 100 * 100_u64.saturating_sub(gc_percent);
        let lacks_inodes =
            || Known::Ok(space.free_inodes < threshold(&format!("{kind}.inodesFree"), inodes, space.inodes)?);
        views.push(if space.free_bytes < threshold(&format!("{kind}.available"), usual, space.bytes)? {
            View::fail(format!("{free}, so the kubelet evicts pods"))
        } else if lacks_inodes()? && space.inodes > 0 {
            View::fail(format!("{place} has only {} inodes free, so the kubelet evicts pods", space.free_inodes))
        } else if kind == "imagefs" && space.free_bytes < gc_below {
            View::warn(format!("{free}, so the kubelet removes unused images"))
        } else if kind == "imagefs" && space.free_bytes < LEAST_BYTES {
            View::warn(format!("{free}, which is room for only a few images"))
        } else {
            View::pass("")
        });
    }
    // The first is the disk of the images.
    let removal = (views[0].status == Status::Fail).then(|| remove_unused_images(facts, wanted)).flatten();
    let finding =
        Finding::from(View::combined(views, "the disks have more free space than the kubelet's thresholds require"))
            .advise("free some space on that file system");
    Ok(finding.fix(removal.unwrap_or(Fix::new("", []))))
}

fn remove_unused_images(facts: &Facts, wanted: &Wanted) -> Option<Fix> {
    // The disk is full whether or not the runtime and the cluster answer.
    let ask = || {
        let sandbox = containerd::running_cri(facts).ok()?.sandbox_image.map(|image| image.value);
        let kept = wanted.images.iter().map(|image| image.as_stored().to_string()).chain(sandbox).collect();
        facts.host.ask(&UnusedImages { images_at: containerd::cri_socket(facts), kept }).ok()
    };
    let unused = Tracked::during(ask).unchecked().filter(|unused| !unused.is_empty())?;
    let mebibytes = unused.iter().map(|(_, bytes)| bytes >> 20).sum::<u64>();
    let removal = Action::RemoveImages {
        socket: containerd::cri_socket(facts),
        ids: unused.into_iter().map(|(id, _)| id).collect(),
    };
    let fix = Fix::new(format!("remove the images that no container uses, at least {mebibytes} MiB"), [removal.into()]);
    Some(fix.risking(Risk::Destructive, Some("an image that is in no registry cannot be restored")))
}

#[test]
fn the_thresholds_are_the_kubelets_own() {
    use crate::host::{Space, SpaceAt};
    let with = |host: Fixture, free: u64, free_inodes| {
        let space = Space { bytes: 100 << 30, free_bytes: free << 30, inodes: 1000, free_inodes };
        host.answer(&SpaceAt { folder: "/var/lib".into() }, space)
    };
    CHECK.on(with(Fixture::ready(), 20, 500)).is(Status::Pass, "more free space");
    CHECK.on(with(Fixture::ready(), 12, 500)).is(Status::Fail, "/ has 12288 MiB free (12%)");
    CHECK.on(with(Fixture::ready(), 20, 10)).is(Status::Fail, "10 inodes");
    CHECK.on(with(Fixture::ready_for_k3s(), 12, 500)).is(Status::Warn, "unused images");
    for (free_inodes, least) in [(10, "25Gi"), (500, "25e9")] {
        let settings = format!("kubelet-arg = 'eviction-hard=nodefs.available<{least}'");
        CHECK.with(with(Fixture::ready(), 20, free_inodes), &settings).is(Status::Fail, "MiB free");
    }
    CHECK.on(Fixture::ready()).is(Status::Unknown, "running host");
}
