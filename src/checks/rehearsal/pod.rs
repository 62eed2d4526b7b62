use crate::apply::Stage;
use crate::checks::containerd::cgroup_driver;
use crate::facts::cgroups;
use crate::findings::prelude::*;
use crate::host::cri::Network;
use crate::host::cri::{Sandbox, Stored};
use crate::node::containerd::{self, Handler};
use crate::node::{gpu, runtime};
use crate::settings::CgroupDriver;
use crate::targets;

pub const CHECK: Check = Check {
    id: "rehearsal.pod",
    title: "A sandbox starts on each handler, in the right cgroup",
    scope: Scope::CONTAINERD,
    worst: Status::Fail,
    needs: &["containerd.cri", "containerd.runtimes", "containerd.cgroup-driver", "containerd.sandbox-image"],
    explain: "A Node turns Ready without ever having started a container. A runc that crashes, a missing library, a \
        security policy or a damaged pause image shows only when the first pod lands. This asks containerd for a sandbox \
        as the kubelet would, looks at its cgroup, and removes it.\n\
        By hand: read the runtime's error in the finding. `runc --version` and `journalctl -u containerd` tell more.",
    run: Run::Rehearse(run),
};

/// Runtimes that start a VM. They cannot share the host's network, and some would take its links over.
const MACHINES: &[&str] = &["kata", "firecracker", "runhcs"];

fn run(facts: &Facts, wanted: &Wanted, stage: &Stage) -> Known<Finding> {
    if let Some(why) = obstacle(facts)? {
        return Ok(Finding::skip(why));
    }
    let (settings, driver) = (containerd::running_cri(facts)?, driver(facts, wanted)?);
    let is_machine = |handler: &&Handler| MACHINES.iter().any(|kind| handler.runtime_type.value.contains(kind));
    let handlers: Vec<_> = settings.handlers.iter().filter(|handler| !is_machine(handler)).collect();
    let rehearse = |handler: &&Handler| {
        let name = &handler.name;
        // Only pods that name another handler would suffer from its fault.
        let status =
            Status::fault(*name == settings.default_handler.value || name == gpu::HANDLER && gpu::is_gpu_node(facts));
        match start(facts, stage, name, driver, Network::Node) {
            Err(why) => {
                View::new(status, format!("no sandbox starts on the handler {name}: {}", gist(&why.to_string())))
                    .citing([Evidence::new(containerd::cri_socket(facts), why.to_string())])
            }
            Ok(sandbox) => {
                let process = sandbox.process().filter(|_| handler.is_runc_based());
                match process.and_then(|id| cgroups::of_process(facts, id)) {
                    Some(cgroups) if !cgroups.iter().any(|own| is_placed(&own.text, &sandbox.id, driver)) => {
                        let summary =
                            format!("a sandbox on {name} lands outside the cgroups of the kubelet's {driver} driver");
                        View::new(status, summary).citing(cgroups.into_iter().last())
                    }
                    _ => View::pass(""),
                }
            }
        }
    };
    let fine = format!("a sandbox starts on {}", and_list(handlers.iter().map(|handler| &handler.name)));
    let view = View::combined(handlers.iter().map(rehearse).collect(), fine);
    Ok(Finding::from(view).advise("fix the problem that the container runtime's error reports"))
}

/// Why no sandbox can be asked for.
pub(super) fn obstacle(facts: &Facts) -> Known<Option<String>> {
    Ok(match containerd::running_cri(facts) {
        Err(_) if runtime::is_embedded(facts) => {
            Some(format!("{} has not started its containerd yet", targets::of(facts)))
        }
        // containerd would pull it, and that would stay.
        settings => match settings?.sandbox_image.and_then(|image| image.value.parse().ok()) {
            Some(image) if containerd::stored(facts, &image)? == Stored::No => {
                Some(format!("{image} is not on the host; `fix` pulls it"))
            }
            _ => None,
        },
    })
}

pub(super) fn driver(facts: &Facts, wanted: &Wanted) -> Known<CgroupDriver> {
    let settings = containerd::running_cri(facts)?;
    Ok(match settings.handler(&settings.default_handler.value).filter(|_| runtime::is_embedded(facts)) {
        // The target sets its kubelet and its default handler alike.
        Some(handler) if handler.systemd_cgroup.value => CgroupDriver::Systemd,
        Some(_) => CgroupDriver::Cgroupfs,
        None => cgroup_driver::of_the_kubelet(facts, wanted, &*containerd::config(facts)?),
    })
}

/// Starts a sandbox under a cgroup that already exists, so that no new cgroup is left behind.
pub(super) fn start(
    facts: &Facts,
    stage: &Stage,
    handler: &str,
    driver: CgroupDriver,
    network: Network,
) -> Known<Sandbox> {
    let parent = if driver == CgroupDriver::Systemd { "system.slice" } else { "/" };
    stage.guard.start_sandbox(&containerd::cri_socket(facts), handler, parent, &Stage::folder(), network)
}

fn is_placed(cgroup: &str, id: &str, driver: CgroupDriver) -> bool {
    cgroup.contains(&if driver == CgroupDriver::Systemd { format!("-{id}.scope") } else { format!("/{id}") })
}

/// Each layer of containerd puts its own "failed to" in front of the cause.
pub(super) fn gist(error: &str) -> String {
    let parts = error.trim().trim_end_matches(": unknown").split(": ");
    let is_wrapper = |part: &str| part.starts_with("failed to start sandbox") || part.starts_with("failed to create");
    let parts: Vec<_> = parts.filter(|part| !is_wrapper(part)).collect();
    if parts.is_empty() { error.to_owned() } else { parts.join(": ") }
}

#[test]
fn a_cgroup_that_only_looks_like_systemds_is_told_apart() {
    assert!(is_placed("0::/system.slice/cri-containerd-ab.scope", "ab", CgroupDriver::Systemd));
    assert!(!is_placed("0::/system.slice/system.slice:cri-containerd:ab", "ab", CgroupDriver::Systemd));
    assert!(is_placed("4:pids:/ab", "ab", CgroupDriver::Cgroupfs));
    let error = "failed to create containerd task: failed to create shim task: no libseccomp: unknown";
    assert_eq!(gist(error), "no libseccomp");
}
