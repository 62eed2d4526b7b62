use crate::facts::containers;
use crate::findings::prelude::*;
use crate::node::gpu::{self, Xid};

pub const CHECK: Check = Check {
    id: "gpu.xid",
    title: "The kernel's log has no Xid error that needs a reset or a reboot",
    scope: Scope::GPU,
    worst: Status::Warn,
    needs: &["gpu.driver"],
    explain: "The NVIDIA driver logs a GPU's errors as numbered Xid lines. Most are a program's own fault and end with it. \
        This reports those for which NVIDIA's Xid catalog asks for a reset or a reboot. It only warns, because the log \
        does not always show that a GPU has been reset since; gpu.health says how the GPU is now.\n\
        By hand: `dmesg | grep Xid`. Drain the node, and then run `nvidia-smi --gpu-reset` or reboot. If the error comes \
        back, send the output of nvidia-bug-report.sh to the vendor.",
    run: Run::Read(|facts, _| super::with_the_driver(facts, || run(facts))),
};

fn run(facts: &Facts) -> Known<Finding> {
    if containers::is_container(facts) {
        return Ok(Finding::skip("the host is a container, and the kernel's log belongs to the outer host"));
    }
    let xids = match gpu::xids(facts) {
        Err(_) if !facts.is_running_system() => return Ok(Finding::skip("only a running host has a kernel log")),
        xids => xids?,
    };
    let view = |Xid { device, code, meaning, .. }: &Xid| {
        View::warn(format!("the GPU at {device} had Xid {code}: {meaning}"))
            .citing([Evidence::new("dmesg", format!("has Xid {code} for {device}"))])
    };
    let finding = Finding::from(View::combined(xids.iter().map(view).collect(), "no Xid error needs a reset"));
    let advice = xids.first().map(|xid| format!("drain the node and {}, unless that has been done since", xid.remedy));
    Ok(Finding { advice, ..finding }.caused_by("gpu.health"))
}

#[test]
fn a_lasting_error_warns_with_its_remedy() {
    let logging =
        |text| CHECK.on(Fixture::gpu_node().prints("dmesg", &format!("NVRM: Xid (PCI:0000:3b:00): {text}\n")));
    logging("13, pid=7, name=train, Graphics Exception").is(Status::Pass, "");
    logging("119, pid=7, Timeout after 6s")
        .is(Status::Warn, "0000:3b:00 had Xid 119")
        .is(Status::Warn, "reset the GPU");
}
