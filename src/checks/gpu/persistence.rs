use crate::facts::containers;
use crate::findings::prelude::*;
use crate::fixes::service;
use crate::node::gpu;

const DAEMON: &str = "nvidia-persistenced";

pub const CHECK: Check = Check {
    id: "gpu.persistence",
    title: "The persistence daemon runs",
    scope: Scope::GPU,
    worst: Status::Warn,
    needs: &["gpu.driver", "gpu.version-match"],
    explain: "When no program has a GPU open, the driver shuts it down, and the next pod waits seconds for each GPU to wake. \
        The daemon keeps them open. Nothing breaks without it, so this only warns.\n\
        By hand: `systemctl enable --now nvidia-persistenced`.",
    run: Run::Read(|facts, _| super::with_the_driver(facts, || run(facts))),
};

fn run(facts: &Facts) -> Known<Finding> {
    if containers::is_container(facts) {
        return Ok(Finding::skip("the outer host keeps the GPUs open"));
    }
    let finding = service::keep_running(facts, DAEMON, Status::Warn)?.unwrap_or_else(|| {
        Finding::from(View::warn(format!("{DAEMON} is not installed")))
            .advise("install nvidia-persistenced, at the driver's version")
    });
    // `nvidia-smi -pm 1` does the same without the daemon.
    let is_kept_open = || {
        let gpus = gpu::survey(facts).and_then(|survey| survey.gpus());
        gpus.is_ok_and(|gpus| gpus.iter().all(|gpu| gpu.is_persistent == Some(true)))
    };
    if finding.now.as_ref().is_some_and(View::is_fault) && is_kept_open() {
        return Ok(View::pass("every GPU is in persistence mode").into());
    }
    // It cannot start on libraries that the module refuses.
    let is_mismatched = matches!(gpu::survey(facts), Ok(crate::node::gpu::Survey::VersionMismatch));
    Ok(if is_mismatched { Finding { fix: None, ..finding }.caused_by("gpu.version-match") } else { finding })
}

#[test]
fn the_daemon_or_the_older_mode_will_do() {
    let stopped = || Fixture::gpu_node().service_is(DAEMON, "inactive");
    assert_eq!(CHECK.on(stopped()).is(Status::Warn, "not running").actions(), ["start nvidia-persistenced"]);
    let persistent = crate::host::nvml::Gpu { is_persistent: Some(true), ..Default::default() };
    CHECK.on(stopped().nvml_sees(persistent)).is(Status::Pass, "persistence mode");
    let link = "/etc/systemd/system/multi-user.target.wants/nvidia-persistenced.service";
    CHECK.on(Fixture::gpu_node().remove(link)).is(Status::Warn, "after a reboot").fixed();
    CHECK.on(Fixture::gpu_node().unloaded(None)).is(Status::Unknown, "not bound to any GPU");
}
