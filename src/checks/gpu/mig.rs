use crate::facts::services;
use crate::findings::prelude::*;
use crate::host::nvml::{Gpu, Mig};
use crate::node::gpu;

pub const CHECK: Check = Check {
    id: "gpu.mig",
    title: "No GPU has MIG on with no instances",
    scope: Scope::GPU_SURVEY,
    worst: Status::Fail,
    needs: &["gpu.driver", "gpu.version-match", "gpu.devices", "gpu.health"],
    explain: "With MIG on, a GPU does its work only through instances. With none, nvidia-smi looks healthy, CUDA \
        finds no device, and the device plugin offers nothing or exits. MIG instances never survive a reboot, but on \
        an A100 MIG mode does, so one reboot is enough to cause this.\n\
        By hand: make instances (`nvidia-smi mig -cgi PROFILE -C`, and at each boot, as nvidia-mig-parted does), or \
        turn MIG off (`nvidia-smi -i GPU -mig 0`). nodeready never changes MIG.",
    run: Run::Read(|facts, _| super::with_the_driver(facts, || run(facts))),
};

fn run(facts: &Facts) -> Known<Finding> {
    if !facts.settings.gpus.operated.is_empty() {
        return Ok(Finding::skip("the GPU Operator's MIG manager creates the instances"));
    }
    let gpus = gpu::survey(facts)?.gpus()?;
    let those = |test: fn(Mig) -> bool| gpus.iter().filter(|gpu| gpu.mig.is_some_and(test)).collect::<Vec<_>>();
    let fail = |gpus: &[&Gpu], what: &str| {
        let addresses = and_list(gpus.iter().map(|gpu| &gpu.address));
        View::fail(format!("{addresses} {what}")).citing([Evidence::new("NVML", format!("{addresses} {what}"))])
    };
    let now = match &those(|mig| mig.is_on && mig.instances == 0)[..] {
        [] => View::pass("no GPU has MIG on without instances"),
        empty => fail(
            empty,
            &format!(
                "{} MIG on and no instances, so nothing can run there",
                if empty.len() == 1 { "has" } else { "have" }
            ),
        ),
    };
    let maker = services::run_at_boot(facts, |line| {
        ["mig-parted", "mig-manager", " mig -cgi"].iter().any(|sign| line.contains(sign))
    });
    let later = match (&those(|mig| mig.will_be_on && !mig.is_on)[..], maker) {
        (_, Some(evidence)) => View::pass("MIG instances are created at boot").citing([evidence]),
        ([], None) if those(|mig| mig.will_be_on).is_empty() => View::pass("MIG will be off"),
        ([], None) => View::unknown(Error::failed(
            "MIG instances do not survive a reboot, and no known service recreates them at boot",
        )),
        (pending, None) => fail(pending, "will have MIG on and no instances after a reboot"),
    };
    Ok(Finding::new(now, later)
        .advise("create MIG instances with `nvidia-smi mig -cgi`, or turn MIG off with `nvidia-smi -mig 0`"))
}

#[test]
fn only_mig_without_instances_is_a_fault() {
    let with = |is_on, will_be_on, instances| {
        Fixture::gpu_node().nvml_sees(Gpu { mig: Some(Mig { is_on, will_be_on, instances }), ..Gpu::default() })
    };
    CHECK.on(with(true, true, 0)).is(Status::Fail, "0000:3b:00.0 has MIG on and no instances").has_no_fix();
    CHECK.on(with(true, true, 7)).is(Status::Pass, "");
    CHECK.on(with(true, true, 0).folder("/proc/driver/nvidia/capabilities/gpu0/mig/gi1/ci0")).is(Status::Pass, "");
    CHECK.on(with(false, true, 0)).is(Status::Warn, "after a reboot");
    CHECK.on(Fixture::gpu_node()).is(Status::Unknown, "running host");
}
