use super::config;
use crate::facts::kernel::{self, Built};
use crate::facts::{boot, containers};
use crate::findings::prelude::*;
use crate::node::{gpu, modules};
use crate::settings::Operated;

pub const CHECK: Check = Check {
    id: "kernel.next-boot",
    title: "The host will boot, and its next kernel has all that this one has",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "A kernel is installed weeks before anybody reboots. If its extra modules or NVIDIA's are missing, if \
        its initramfs was never built, or if fstab names a disk that is gone, the node does not come back, and nobody \
        remembers why. The next kernel is the boot loader's default entry, or where that is not known, the newest \
        installed.\n\
        By hand: install what is named for that kernel (`dkms autoinstall -k RELEASE`), or make another entry the \
        default. Add `nofail` to fstab lines that the host can do without. `--reboot` refuses a host that would not \
        come back.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if containers::is_container(facts) {
        return Ok(Finding::skip("a container has no kernel of its own"));
    }
    let mut views: Vec<_> =
        boot::hazards(facts).into_iter().map(|(why, line)| View::fail(why).citing([line])).collect();
    let (own, next) = (kernel::release(facts)?, boot::next_kernel(facts));
    match &next {
        Some(next) if *next != own && kernel::installed(facts).contains(next) => {
            let lost = losses(facts, wanted, next)?;
            if !lost.is_empty() {
                views.push(View::fail(format!("the next kernel, {next}, is missing {}", and_list(lost))));
            }
        }
        Some(_) => {}
        None => views.push(View::unknown(Error::failed(
            "the kernel of the next boot is unknown: no supported boot loader and no installed kernel was found",
        ))),
    }
    let later = View::combined(
        views,
        format!("the next boot uses kernel {}, which has everything that is needed", next.unwrap_or_default()),
    );
    // The running kernel is fine, and a passing view for now turns the failure into a warning.
    let now = (facts.is_booted() && later.is_fault()).then(|| View::pass(format!("{own} is running")));
    Ok(Finding { now, after_reboot: Some(later), ..Finding::default() }.advise("fix this before the host reboots"))
}

fn losses(facts: &Facts, wanted: &Wanted, next: &str) -> Known<Vec<String>> {
    let mut lost = Vec::new();
    if let Ok(config) = kernel::build_config_of(facts, next) {
        let symbols = config::symbols(facts, wanted).into_iter().chain(["CGROUP_PIDS"]);
        let unbuilt = symbols.filter(|symbol| config.built(symbol) == Built::Not);
        lost.extend(unbuilt.map(|symbol| format!("CONFIG_{symbol}")));
    }
    for needed in modules::modules(facts, wanted) {
        if kernel::modules::find(facts, &needed.name).is_ok_and(|module| module.is_available())
            && !kernel::modules::is_in(facts, next, &needed.name)?
        {
            lost.push(needed.name);
        }
    }
    let uses_nvidias =
        gpu::is_gpu_node(facts) && !gpu::operator_owns(facts, Operated::Driver) && gpu::loaded_driver(facts).is_some();
    if uses_nvidias && !gpu::has_module_in(facts, next)? {
        lost.push("the NVIDIA module".to_owned());
    }
    Ok(lost)
}

#[test]
fn the_next_kernel_must_have_what_this_one_has() {
    let upgraded = |host: Fixture| {
        let modules = host.text(MODULES_DEP);
        host.file("/lib/modules/6.13.0/modules.dep", &modules)
    };
    let without = |host, module| upgraded(host).drop_lines("/lib/modules/6.13.0/modules.dep", module);
    CHECK.on(upgraded(Fixture::ready())).is(Status::Pass, "6.13.0");
    CHECK.on(without(Fixture::ready(), "veth")).is(Status::Warn, "6.13.0, is missing veth");
    CHECK.on(without(Fixture::gpu_node(), "nvidia")).is(Status::Warn, "is missing the NVIDIA module");
    CHECK.on(without(Fixture::ready(), "veth").on_grub("")).is(Status::Pass, "6.12.0");
    CHECK.on(Fixture::ready().on_grub("").remove("/boot/initrd.img-6.12.0")).is(Status::Warn, "initrd.img");
    CHECK.on(Fixture::ready().remove("/lib/modules")).is(Status::Unknown, "next boot is unknown");
}
