use crate::facts::cgroups::{self, Mode};
use crate::facts::{fstab, services};
use crate::findings::prelude::*;
use crate::fixes::cgroup;

const NAME: &str = "name=systemd";

pub const CHECK: Check = Check {
    id: "cgroup.systemd",
    title: "systemd's own hierarchy is mounted on v1, and not on v2",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &["cgroup.mounted"],
    explain: "On cgroup v1, systemd tracks processes in a hierarchy of its own, and runc fails with \"cgroup \
        mountpoint does not exist\" when it is gone. By hand: `mount -t cgroup -o none,name=systemd cgroup \
        /sys/fs/cgroup/systemd`.\n\
        On v2 that hierarchy should not be mounted. People mount it to silence the same message, but there the \
        message means an old shim or a wrong cgroup driver, and pods go on being killed. See \
        containerd.cgroup-driver.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    if services::init(facts) != Init::Systemd {
        return Ok(Finding::skip("the init system is not systemd"));
    }
    let cgroups = cgroups::layout(facts)?;
    let mode = cgroups.mounted_mode()?;
    let mounted = cgroups.hierarchy(NAME).map(|mount| mount.evidence.clone());
    if mode == Mode::V2 {
        let listed = fstab::entries(facts)?.into_iter().find(|entry| entry.has(NAME) && entry.is_automatic());
        let view = |evidence: Option<Evidence>, fault: &str| match evidence {
            Some(evidence) => View::warn(fault).citing([evidence]),
            None => View::pass("cgroup v2 needs no name=systemd hierarchy"),
        };
        let hides = "a name=systemd hierarchy was mounted on cgroup v2, which can hide that the runtime uses the \
            wrong cgroup driver";
        let now = view(mounted, hides);
        let later = view(listed.map(|entry| entry.evidence), "fstab mounts a name=systemd hierarchy on cgroup v2");
        return Ok(Finding::new(now, later).advise(
            "once containerd.cgroup-driver passes, unmount the name=systemd hierarchy and remove whatever \
                mounts it at boot",
        ));
    }
    let later = View::pass("systemd mounts its hierarchy at boot");
    let Some(evidence) = mounted else {
        let fix = Fix::new("mount the name=systemd hierarchy", cgroup::mount(facts, &[format!("none,{NAME}")])?);
        let now = View::fail("the name=systemd hierarchy is not mounted at /sys/fs/cgroup/systemd");
        return Ok(Finding::new(now, later).fix(fix));
    };
    Ok(Finding::new(View::pass("the name=systemd hierarchy is mounted").citing([evidence]), later))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn v1_needs_it() {
        CHECK.on(Fixture::ready_on_v1()).is(Status::Pass, "mounted");
        let trial = CHECK.on(Fixture::ready_on_v1().drop_lines(MOUNTS, NAME)).is(Status::Fail, "not mounted");
        assert_eq!(trial.actions()[1], "mount cgroup on /sys/fs/cgroup/systemd");
        CHECK.on(Fixture::ready_on_v1().drop_lines(MOUNTS, NAME).on_openrc()).is(Status::Skip, "not systemd");
    }

    #[test]
    fn on_v2_it_is_a_bad_sign() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "needs no");
        let mount = "3 2 0:3 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,name=systemd\n";
        CHECK.on(Fixture::ready().append(MOUNTS, mount)).is(Status::Warn, "wrong cgroup driver");
        CHECK.on(Fixture::ready().remove("/proc")).is(Status::Unknown, "not running");
    }
}
