use crate::facts::machine;
use crate::findings::prelude::*;
use crate::node::gpu::{self, Card};
use crate::values::path;

pub const CHECK: Check = Check {
    id: "gpu.link",
    title: "Each GPU's PCIe link has all the lanes that the card and its slot have",
    scope: Scope::GPU,
    worst: Status::Warn,
    needs: &[],
    explain: "A card that is badly seated, or a worn riser, trains to fewer lanes. The GPU works, but each transfer \
        is slower, and a job on several GPUs waits for the slowest. The link's speed is not judged, since an idle GPU \
        lowers it. Neither is a virtual machine, whose slots are emulated.\n\
        By hand: compare LnkCap and LnkSta in `lspci -vv`. Reseat the card, or move it to another slot.",
    run: Run::Read(|facts, _| super::with_the_driver(facts, || run(facts))),
};

fn run(facts: &Facts) -> Known<Finding> {
    if machine::is_virtual(facts) {
        return Ok(Finding::skip("a virtual machine does not see the real PCIe links"));
    }
    let views = gpu::cards(facts)?.iter().filter_map(|card| narrowed(facts, card)).collect();
    Ok(Finding::from(View::combined(views, "no PCIe link has lost lanes"))
        .advise("reseat the card, and check its riser"))
}

fn narrowed(facts: &Facts, card: &Card) -> Option<View> {
    let folder = facts.canonical(&card.folder()).ok()?;
    // A card that sleeps reads as 0, or as all ones.
    let lanes = |file: &str| facts.value(file)?.parse::<u8>().ok().filter(|lanes| (1..=32).contains(lanes));
    let (file, most) =
        (format!("{folder}/current_link_width"), |folder: &str| lanes(&format!("{folder}/max_link_width")));
    let (now, possible) = (lanes(&file)?, most(&folder)?.min(most(path::parent(&folder))?));
    let summary = format!("the GPU at {} has {now} of its {possible} PCIe lanes", card.address);
    (now < possible).then(|| View::warn(summary).citing([Evidence::new(file, format!("is {now}"))]))
}

#[test]
fn a_link_is_held_against_the_card_and_its_slot() {
    let linked = |now: &str, slot: &str| {
        let card = format!("/sys/bus/pci/devices/{GPU}");
        Fixture::gpu_node()
            .file("/proc/cpuinfo", "processor : 0\nflags : fpu\n")
            .file(&format!("{card}/current_link_width"), now)
            .file(&format!("{card}/max_link_width"), "16")
            .file(&format!("{card}/../max_link_width"), slot)
    };
    CHECK.on(linked("4", "16")).is(Status::Warn, "4 of its 16");
    for (now, slot) in [("16", "16"), ("8", "8"), ("0", "16"), ("8", "255")] {
        CHECK.on(linked(now, slot)).is(Status::Pass, "");
    }
    CHECK.on(linked("8", "16").replace("/proc/cpuinfo", "fpu", "fpu hypervisor")).is(Status::Skip, "virtual");
    let arm = || linked("8", "16").replace("/proc/cpuinfo", "flags", "Features");
    CHECK.on(arm()).is(Status::Warn, "8 of its 16");
    CHECK.on(arm().file("/sys/class/dmi/id/sys_vendor", "QEMU\n")).is(Status::Skip, "virtual");
}
