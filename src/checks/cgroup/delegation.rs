use crate::facts::cgroups::{self, Controller, Mode, ROOT};
use crate::facts::{containers, machine};
use crate::findings::prelude::*;

pub const CHECK: Check = Check {
    id: "cgroup.delegation",
    title: "Inside a container or user namespace, the controllers are delegated",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &["cgroup.mounted"],
    explain: "A node that is itself a container has only the controllers that the outer host delegates to it. systemd \
        gives a user's rootless containers memory, pids and perhaps cpu, but not cpuset, and k3s then stops with \
        \"failed to find cpuset cgroup (v2)\". Without root, only cgroup v2 can be delegated at all.\n\
        By hand, on the outer host: put `Delegate=cpu cpuset io memory pids` under [Service] in a drop-in for \
        user@.service, or for the container's own unit, and restart the container.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    if !containers::is_container(facts) && !machine::is_user_namespace(facts) {
        return Ok(Finding::skip("the host is not a container"));
    }
    if cgroups::layout(facts)?.mounted_mode()? != Mode::V2 {
        let view = match machine::is_user_namespace(facts) {
            true => View::fail("cgroup v1 cannot be delegated to a user namespace"),
            false => View::pass("a privileged container on cgroup v1 has the outer host's hierarchies"),
        };
        return Ok(Finding::from(view).advise("switch the outer host to cgroup v2"));
    }
    let mut withheld = Vec::new();
    for name in ["cpu", "cpuset", "memory", "pids"] {
        withheld.extend((cgroups::controller(facts, name)?.0 == Controller::NotDelegated).then_some(name));
    }
    if withheld.is_empty() {
        return Ok(View::pass("the outer host delegates the cgroup controllers that it has").into());
    }
    let names = and_list(&withheld);
    let view = View::fail(format!("the outer host does not delegate {names} to this container's cgroup"))
        .citing([Evidence::new(format!("{ROOT}/cgroup.controllers"), format!("does not list {names}"))]);
    Ok(Finding::from(view)
        .advise(format!("on the outer host, add {names} to Delegate= of the container's unit, or of user@.service")))
}

#[test]
fn a_container_needs_all_four() {
    let container = || Fixture::ready().file("/run/.containerenv", "");
    CHECK.on(Fixture::ready()).is(Status::Skip, "not a container");
    CHECK.on(container()).is(Status::Pass, "delegates");
    let without_cpuset = container().file("/sys/fs/cgroup/cgroup.controllers", "cpu memory pids");
    CHECK.on(without_cpuset).is(Status::Fail, "not delegate cpuset");
    CHECK.on(Fixture::ready_on_v1().file("/proc/1/uid_map", "0 1000 1\n")).is(Status::Fail, "v1");
    CHECK.on(container().remove(MOUNTS)).is(Status::Unknown, "mountinfo");
}
