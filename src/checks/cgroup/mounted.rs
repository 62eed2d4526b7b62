use crate::facts::cgroups::{self, Mode, ROOT};
use crate::facts::containers;
use crate::findings::prelude::*;
use crate::fixes::cgroup;

pub const CHECK: Check = Check {
    id: "cgroup.mounted",
    title: "A writable cgroup tree is mounted",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "The kubelet and the runtime put every pod into cgroups under /sys/fs/cgroup. That may be one v2 tree, or \
        v1 hierarchies on a tmpfs. systemd keeps that tmpfs read-only, which is fine; the hierarchies must be writable.\n\
        By hand: `mount -t cgroup2 cgroup2 /sys/fs/cgroup`. systemd does this at every boot; on OpenRC, run \
        `rc-update add cgroups boot`. A container needs its engine to mount the tree writable.",
    run: Run::Early(run),
};

const V1_CONTROLLERS: &[&str] = &["cpuset", "cpu", "cpuacct", "memory", "devices", "freezer", "pids"];

fn run(facts: &Facts) -> Known<Finding> {
    let cgroups = match cgroups::layout(facts) {
        Ok(cgroups) => cgroups,
        Err(why) => {
            let (later, lasting) = cgroup::at_boot(facts, &[])?;
            return Ok(Finding::new(View::unknown(why), later).fix(Fix::new("mount the cgroup tree at boot", lasting)));
        }
    };
    let is_new_v1 = cgroups.mode.is_none()
        && (!cgroups::has_v2(facts) || cgroups::rows(facts)?.iter().any(|row| row.hierarchy != 0));
    let hierarchies = if is_new_v1 { cgroup::hierarchies(facts, V1_CONTROLLERS)? } else { Vec::new() };
    let (later, mut changes) = cgroup::at_boot(facts, &hierarchies)?;
    let mount = |file_system: &str, options: &str| {
        Action::Mount { file_system: file_system.into(), options: options.into(), path: ROOT.into() }.into()
    };
    let Some(mode) = cgroups.mode else {
        if is_new_v1 {
            changes.extend(cgroups.root.is_none().then(|| mount("tmpfs", "mode=755")));
            changes.extend(cgroup::mount(facts, &hierarchies)?);
        } else {
            changes.push(mount("cgroup2", ""));
        }
        let now =
            View::fail(format!("no cgroup tree is mounted at {ROOT}")).citing(cgroups.root.map(|root| root.evidence));
        return Ok(Finding::new(now, later)
            .fix(Fix::new(format!("mount the cgroup tree at {ROOT}, now and at boot"), changes)));
    };
    let in_use = if mode == Mode::V2 { Vec::from_iter(cgroups.root) } else { cgroups.hierarchies };
    let read_only: Vec<_> = in_use.iter().filter(|mount| mount.read_only).collect();
    if read_only.is_empty() {
        let name = match mode {
            Mode::V1 => "v1",
            Mode::Hybrid => "v1 (hybrid)",
            Mode::V2 => "v2",
        };
        let now =
            View::pass(format!("cgroup {name} is mounted")).citing(in_use.first().map(|mount| mount.evidence.clone()));
        return Ok(Finding::new(now, later).fix(Fix::new("mount the cgroup tree at boot", changes)));
    }
    let now =
        View::fail("the cgroup tree is mounted read-only").citing(read_only.iter().map(|mount| mount.evidence.clone()));
    if containers::is_container(facts) {
        return Ok(Finding::from(now)
            .advise("start the container with a writable cgroup tree (privileged, or with nesting on)"));
    }
    let remounts = read_only.iter().map(|mount| {
        Action::Remount { path: mount.point.clone(), options: mount.options.join(","), writable: true }.into()
    });
    Ok(Finding::new(now, later).fix(Fix::new("remount the cgroup tree writable", remounts)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn systemds_read_only_parent_is_healthy() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "v2");
        CHECK.on(Fixture::ready_on_v1()).is(Status::Pass, "v1");
    }

    #[test]
    fn a_read_only_hierarchy_is_remounted_except_in_a_container() {
        let host = || Fixture::ready_on_v1().replace(MOUNTS, "memory rw", "memory ro");
        assert_eq!(CHECK.on(host()).is(Status::Fail, "read-only").actions(), ["make /sys/fs/cgroup/memory writable"]);
        CHECK.on(host().file("/.dockerenv", "")).is(Status::Fail, "privileged").has_no_fix();
    }

    #[test]
    fn on_openrc_the_tree_is_mounted_and_its_service_enabled() {
        let host = Fixture::ready().on_openrc().program("/etc/init.d/cgroups").drop_lines(MOUNTS, "cgroup2");
        let trial = CHECK.on(host).is(Status::Fail, "no cgroup tree");
        assert_eq!(trial.actions(), ["mount cgroup2 on /sys/fs/cgroup"]);
        trial.fixed();
    }

    #[test]
    fn an_old_kernel_gets_v1_and_fstab_lines() {
        let host = Fixture::ready()
            .remove("/run/systemd")
            .file("/proc/1/comm", "init")
            .file("/proc/filesystems", "")
            .drop_lines(MOUNTS, "cgroup2");
        let fstab = CHECK.on(host).is(Status::Fail, "").fixed().text("/etc/fstab");
        assert!(fstab.contains("/sys/fs/cgroup/cpu,cpuacct cgroup cpu,cpuacct,"), "{fstab}");
    }

    #[test]
    fn without_a_mount_table_it_cannot_tell() {
        CHECK.on(Fixture::empty()).is(Status::Unknown, "a boot script may").has_no_fix();
    }
}
