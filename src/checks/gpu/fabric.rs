use crate::facts::{containers, programs, services};
use crate::findings::prelude::*;
use crate::fixes::service;
use crate::host::nvml::{Fabric, Gpu};
use crate::node::gpu;

const MANAGER: &str = "nvidia-fabricmanager";
const IMEX: &str = "nvidia-imex";

pub const CHECK: Check = Check {
    id: "gpu.fabric",
    title: "With NVSwitches, the fabric manager runs at the driver's version",
    scope: Scope::GPU,
    worst: Status::Fail,
    needs: &["gpu.driver", "gpu.version-match"],
    explain: "On an HGX or DGX board the GPUs are joined by switches, which the fabric manager sets up. Until it has, \
        nvidia-smi looks healthy and CUDA fails with error 802, \"system not yet initialized\". It exits unless its \
        version is exactly the driver's. IMEX, which shares memory between nodes, has the same rule. Boards with \
        NVLink 5 also need nvlsm.\n\
        By hand: install nvidia-fabricmanager at the driver's version, run `systemctl enable --now \
        nvidia-fabricmanager`, and read /var/log/fabricmanager.log.",
    run: Run::Read(|facts, _| super::with_the_driver(facts, || run(facts))),
};

fn run(facts: &Facts) -> Known<Finding> {
    let bridge = gpu::nvlink5_bridge(facts);
    let switches: Vec<_> = gpu::nvswitches(facts)?.into_iter().chain(bridge.clone()).collect();
    let has_switches = !switches.is_empty() && !containers::is_container(facts);
    let mut findings = Vec::new();
    let has_nvlsm = || facts.exists("/opt/nvidia/nvlsm") || programs::find(facts, "nvlsm").is_some();
    if has_switches && bridge.is_some() && !has_nvlsm() {
        let view = View::fail("the NVLink 5 switches need nvlsm, which is not installed").citing(bridge);
        findings.push(Finding::from(view).advise("install nvlsm, and load the ib_umad module"));
    }
    if has_switches {
        findings.push(daemon(facts, MANAGER, "nv-fabricmanager", switches)?);
    }
    if facts.exists("/etc/nvidia-imex/nodes_config.cfg") && services::starts_at_boot(facts, IMEX)?.is_some() {
        findings.push(daemon(facts, IMEX, IMEX, Vec::new())?);
    }
    findings.extend(registration(facts, has_switches));
    // The first of the worst, since a fabric that is down follows from its manager.
    Ok(findings.into_iter().rev().max_by_key(Finding::status).unwrap_or(Finding::skip("the host has no NVSwitch")))
}

fn daemon(facts: &Facts, service: &str, program: &str, reasons: Vec<Evidence>) -> Known<Finding> {
    let driver = gpu::loaded_driver(facts).ok_or(Error::absent("the NVIDIA driver is not loaded"))?;
    let install = format!("install {service} at exactly {}", driver.version);
    let Some(finding) = service::keep_running(facts, service, Status::Fail)? else {
        let view = View::fail(format!("{service} is not installed, so CUDA cannot start")).citing(reasons);
        return Ok(Finding::from(view).advise(install));
    };
    let numbers = |version: &crate::values::Version| (version.series(), version.patch);
    let own = programs::find(facts, program).and_then(|program| programs::version_of(facts, &program).ok());
    // One that is running was started before any upgrade.
    let is_running = finding.now.as_ref().is_some_and(|now| now.status == Status::Pass);
    match own.filter(|own| !is_running && driver.version.parse().is_ok_and(|driver| numbers(&driver) != numbers(own))) {
        Some(own) => {
            let view = View::fail(format!("{service} is version {own}, and works only with a driver of that version"));
            Ok(Finding::from(view.citing([driver.evidence])).advise(install).caused_by("gpu.version-match"))
        }
        None => Ok(finding),
    }
}

/// From Hopper on, each GPU says whether it has joined the fabric. In a rack, the manager is on another machine.
fn registration(facts: &Facts, has_switches: bool) -> Option<Finding> {
    let gpus = gpu::survey(facts).ok()?.gpus().ok()?;
    let status = Status::fault(has_switches);
    let view = |gpu: &Gpu| match gpu.fabric? {
        Fabric::Up => Some(View::pass("")),
        Fabric::Waiting => Some(View::new(status, format!("{} is waiting for the fabric", gpu.address))),
        Fabric::Failed => Some(View::new(status, format!("{} failed to join the fabric", gpu.address))),
    };
    let views: Vec<_> = gpus.iter().filter_map(view).collect();
    let log = if has_switches { "read /var/log/fabricmanager.log" } else { "check the rack's fabric manager" };
    (!views.is_empty()).then(|| Finding::from(View::combined(views, "every GPU has joined the fabric")).advise(log))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn board() -> Fixture {
        Fixture::gpu_node().pci_device("0000:c0:00.0", "0x068000", Some("nvidia-nvswitch"))
    }

    fn managed(version: &str, state: &str) -> Fixture {
        let host = board().service(MANAGER, "").service_is(MANAGER, state).program("/usr/bin/nv-fabricmanager");
        host.prints("/usr/bin/nv-fabricmanager --version", &format!("Fabric Manager version is : {version}"))
    }

    #[test]
    fn switches_need_a_manager_of_the_drivers_version() {
        CHECK.on(board()).is(Status::Fail, "at exactly 580.95.05").has_no_fix();
        CHECK.on(managed(DRIVER, "active")).is(Status::Pass, "is running");
        assert_eq!(CHECK.on(managed(DRIVER, "failed")).risks(Risk::Safe).actions(), ["start nvidia-fabricmanager"]);
        CHECK.on(managed("570.1.2", "failed")).is(Status::Fail, "is version 570.1.2").has_no_fix();
        CHECK.on(Fixture::gpu_node()).is(Status::Skip, "no NVSwitch");
        CHECK.on(board().unloaded(None)).is(Status::Unknown, "not bound to any GPU");
    }

    #[test]
    fn the_gpus_say_whether_the_fabric_is_up() {
        let waiting = Gpu { fabric: Some(Fabric::Waiting), ..Gpu::default() };
        CHECK.on(managed(DRIVER, "active").nvml_sees(waiting.clone())).is(Status::Fail, "fabricmanager.log");
        CHECK.on(Fixture::gpu_node().nvml_sees(waiting)).is(Status::Warn, "rack");
        let nvlink5 = Fixture::gpu_node().file("/sys/class/infiniband/a/device/vpd", "SMDL=SW_MNG");
        CHECK.on(nvlink5).is(Status::Fail, "nvlsm");
    }
}
