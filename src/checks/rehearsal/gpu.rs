use super::pod;
use crate::apply::Stage;
use crate::findings::prelude::*;
use crate::host::cri::Network;
use crate::host::cri::Stored;
use crate::node::containerd;
use crate::node::gpu::{self, HANDLER};
use crate::values::{path, text};

pub const CHECK: Check = Check {
    id: "rehearsal.gpu",
    title: "A container on the nvidia handler sees the GPUs",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &["containerd.cri", "gpu.driver", "gpu.toolkit", "gpu.runtime"],
    explain: "Driver, toolkit and handler can each look right and still not give a container its GPUs. This runs \
        `nvidia-smi -L` in a container, as the device plugin's pod would be started, and counts them. It needs an image \
        with glibc, named by `gpu-rehearsal-image`; the toolkit brings nvidia-smi itself.\n\
        By hand: read the container's error in the finding. `nvidia-container-cli info` shows what the toolkit sees.",
    run: Run::Rehearse(run),
};

const LOG: &str = "gpu.log";
const VARIABLES: &[(&str, &str)] = &[("NVIDIA_VISIBLE_DEVICES", "all"), ("NVIDIA_DRIVER_CAPABILITIES", "utility")];

fn run(facts: &Facts, wanted: &Wanted, stage: &Stage) -> Known<Finding> {
    if !gpu::is_gpu_node(facts) {
        return Ok(Finding::skip("this is not a GPU node"));
    }
    let Some(image) = &facts.settings.gpus.rehearsal_image else {
        return Ok(Finding::skip("no test image is configured: set gpu-rehearsal-image"));
    };
    if let Some(why) = pod::obstacle(facts)? {
        return Ok(Finding::skip(why));
    }
    if containerd::running_cri(facts)?.handler(HANDLER).is_none() {
        return Ok(Finding::skip("containerd has no nvidia handler yet"));
    }
    if containerd::stored(facts, image)? == Stored::No {
        return Ok(Finding::skip(format!("{image} is not on the host; `fix` pulls it")));
    }
    let sandbox = pod::start(facts, stage, HANDLER, pod::driver(facts, wanted)?, Network::Node);
    let view = match sandbox.and_then(|sandbox| sandbox.run(image, &["nvidia-smi", "-L"], VARIABLES, LOG)) {
        Ok(code) => {
            let log = stage.guard.host().text(&path::join(&Stage::folder(), LOG))?.unwrap_or_default();
            judge(code, &log, gpu::driven(facts)?.len())
        }
        Err(why) => View::fail(format!("no GPU container starts: {}", pod::gist(&why.to_string())))
            .citing([Evidence::new(containerd::cri_socket(facts), why.to_string())]),
    };
    Ok(Finding::from(view).advise("`nvidia-container-cli info` shows what the toolkit sees"))
}

fn judge(code: i32, log: &str, cards: usize) -> View {
    // Each line has a time, a stream and a tag in front.
    let lines: Vec<_> = log.lines().filter_map(|line| line.splitn(4, ' ').nth(3)).collect();
    let seen = lines.iter().filter(|line| line.starts_with("GPU ")).count();
    let first_line = lines.first().unwrap_or(&"it says nothing");
    match code {
        0 if seen >= cards.max(1) => View::pass(format!("a container sees {}", text::count(seen, "GPU"))),
        0 => View::fail(format!("a container sees {seen} of the host's {}", text::count(cards, "GPU"))),
        _ => View::fail(format!("nvidia-smi exits with {code} in a container: {first_line}")),
    }
    .citing(lines.iter().map(|line| Evidence::new("nvidia-smi -L", line)))
}

#[test]
fn every_card_has_to_show() {
    let log = "2026-01-01T00:00:00Z stdout F GPU 0: A100 (UUID: GPU-1)\n2026-01-01T00:00:00Z stdout F   MIG 1g.5gb Device 0\n";
    assert_eq!(judge(0, log, 1).summary, "a container sees 1 GPU");
    assert!(judge(0, log, 2).is_fault());
    assert!(judge(255, "t stdout F Failed to initialize NVML\n", 1).summary.ends_with("Failed to initialize NVML"));
}
