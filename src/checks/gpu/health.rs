use crate::findings::prelude::*;
use crate::host::nvml::Gpu;
use crate::node::gpu::{self, Survey};

pub const CHECK: Check = Check {
    id: "gpu.health",
    title: "NVML sees every GPU, and none is lost or has memory faults",
    scope: Scope::GPU_SURVEY,
    worst: Status::Fail,
    needs: &["gpu.driver", "gpu.version-match", "gpu.devices"],
    explain: "A GPU that has fallen off the bus is still listed by lspci, and one with failing memory still takes \
        pods, which then crash. The device plugin may not start at all while one GPU is lost. A faulty GPU can make \
        NVML hang indefinitely, so NVML is queried in a separate process, for at most `gpu-timeout`.\n\
        By hand: read `nvidia-smi -q`, and the Xid lines of `dmesg`. A pending remapping needs a reset of the drained \
        GPU; a lost GPU needs a power cycle; a failed remapping needs a new GPU. nodeready never resets one.",
    run: Run::Read(|facts, _| super::with_the_driver(facts, || run(facts))),
};

fn run(facts: &Facts) -> Known<Finding> {
    let view = match gpu::survey(facts)? {
        Survey::Trouble(why) => View::fail(why),
        survey => View::combined(
            survey.gpus()?.iter().filter_map(fault).collect(),
            "NVML sees every GPU, and reports no fault",
        ),
    };
    Ok(Finding::from(view)
        .advise("read the Xid lines of `dmesg`; then drain the node, and reset the GPU or power-cycle the host"))
}

fn fault(gpu: &Gpu) -> Option<View> {
    let (is_unusable, what) = gpu.fault()?;
    let evidence = Evidence::new("NVML", format!("{} {} {what}", gpu.address, gpu.model.as_deref().unwrap_or("GPU")));
    Some(View::new(Status::fault(is_unusable), format!("{} {what}", gpu.address)).citing([evidence]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::nvml::{Answer, Refusal};

    #[test]
    fn each_fault_names_its_gpu() {
        let seeing = |gpu| CHECK.on(Fixture::gpu_node().nvml_sees(gpu));
        seeing(Gpu { remap_failed: true, ..Gpu::default() })
            .is(Status::Fail, "0000:3b:00.0 has run out of spare memory");
        seeing(Gpu { remap_pending: true, ..Gpu::default() }).is(Status::Warn, "next reset");
        seeing(Gpu { uncorrected_errors: 2, ..Gpu::default() }).is(Status::Warn, "2 uncorrected");
        let one_unseen = Fixture::gpu_node().gpu("0000:5e:00.0", 1).nvml_sees(Gpu::default());
        CHECK.on(one_unseen).is(Status::Fail, "0000:5e:00.0 is lost");
    }

    #[test]
    fn a_hang_fails_and_what_is_not_there_is_not_made() {
        let hung = || Fixture::gpu_node().nvml_answers(Answer::Refused(Refusal::Hung("NVML did not answer".into())));
        CHECK.on(hung()).is(Status::Fail, "did not answer");
        CHECK.on(hung().remove("/dev/nvidia0")).is(Status::Unknown, "not queried until /dev/nvidia0");
        CHECK.on(Fixture::gpu_node().nvml_answers(Answer::Refused(Refusal::DriverNotLoaded))).is(Status::Unknown, "");
    }
}
