use crate::facts::{downloads, machine, services};
use crate::findings::prelude::*;
use crate::node::{containerd, kubelet};

const ARCHITECTURES: &[&str] = &["amd64", "arm64", "arm", "ppc64le", "s390x"];
/// What x86-64-v2 adds, as /proc/cpuinfo names it.
const LEVEL_2: &[&str] = &["cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"];

pub const CHECK: Check = Check {
    id: "host.platform",
    title: "/proc and /sys are mounted, the init system is systemd or OpenRC, and the processor can run the programs",
    scope: Scope::EVERY_NODE,
    worst: Status::Fail,
    needs: &[],
    explain: "kubeadm and k3s's installer start the node through systemd or OpenRC, and give up on anything else, such as a \
        container's shell. A binary for another architecture says only \"exec format error\". Images built on RHEL 9, \
        Calico's among them, need an x86-64-v2 processor, which a hypervisor's default model (kvm64, qemu64) is not.\n\
        By hand: install the binaries for this architecture, and give a virtual machine the host's CPU model.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let mut views = Vec::new();
    if facts.is_running_system() || facts.is_booted() {
        for (point, sign) in [("/proc", "/proc/sys"), ("/sys", "/sys/fs")] {
            views.extend((!facts.exists(sign)).then(|| View::fail(format!("{point} is not mounted"))));
        }
    }
    // An image may be built in a chroot or a container.
    if services::init(facts) == Init::Other {
        let status = if machine::is_image(facts) || !facts.is_booted() { Status::Unknown } else { Status::Fail };
        views.push(View::new(status, "the init system is neither systemd nor OpenRC"));
    }
    if let Some(machine) = machine::architecture(facts).filter(|_| !machine::is_image(facts)) {
        let own = downloads::architecture(facts);
        if !ARCHITECTURES.contains(&own.as_str()) || machine.starts_with("armv6") {
            let has_a_build = kubelet::program(facts).is_some() && !machine.starts_with("armv6");
            let summary = format!("{} has no release for {machine}", wanted.target.value);
            views.push(View::new(Status::fault(!has_a_build), summary));
        }
        let programs =
            [kubelet::program(facts), containerd::installation(facts).ok().map(|containerd| containerd.program)];
        for program in programs.into_iter().flatten() {
            let Some(built) = machine::built_for(facts, &program) else { continue };
            let runs = built == own || (built, own.as_str()) == ("arm", "arm64");
            views.extend((!runs).then(|| View::fail(format!("{program} is built for {built}, and the host is {own}"))));
        }
    }
    let flags = machine::cpu_flags(facts);
    let has = |flag: &str| flags.iter().any(|own| own == flag);
    let lacking: Vec<_> = LEVEL_2.iter().filter(|flag| has("lm") && !has(flag)).collect();
    if !lacking.is_empty() && !machine::is_image(facts) {
        let view = View::warn("the processor is below x86-64-v2, which many images need");
        views.push(view.citing([Evidence::new("/proc/cpuinfo", format!("does not list {}", and_list(lacking)))]));
    }
    Ok(Finding::from(View::combined(views, "the init system and the processor are supported"))
        .advise("see `nodeready explain host.platform`"))
}

#[test]
fn init_binaries_and_cpu_level() {
    let host = || Fixture::ready().sysctl("kernel.arch", "x86_64\n");
    CHECK.on(host()).is(Status::Pass, "are supported");
    CHECK.on(host().remove("/run/systemd").file("/proc/1/comm", "bash")).is(Status::Fail, "neither");
    CHECK.on(host().remove("/sys")).is(Status::Fail, "/sys is not mounted");
    let arm_kubelet = host().file("/usr/bin/kubelet", &format!("\x7fELF{:14}(\0", ""));
    CHECK.on(arm_kubelet).is(Status::Fail, "built for arm, and the host is amd64");
    CHECK.on(host().file("/proc/cpuinfo", "flags\t: fpu lm cx16 lahf_lm\n")).is(Status::Warn, "popcnt");
    CHECK.on(host().sysctl("kernel.arch", "armv6l")).is(Status::Fail, "no release");
    CHECK.on(Fixture::empty()).is(Status::Unknown, "neither");
}
