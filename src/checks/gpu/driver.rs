use crate::facts::modules::Module;
use crate::facts::{containers, kernel, programs, services};
use crate::findings::prelude::*;
use crate::fixes::install;
use crate::node::gpu::{self, Card};
use crate::settings::Operated;

pub const CHECK: Check = Check {
    id: "gpu.driver",
    title: "The NVIDIA driver is loaded, and bound to each GPU",
    scope: Scope::GPU,
    worst: Status::Fail,
    needs: &["gpu.nouveau", "gpu.secure-boot"],
    explain: "Everything else on a GPU node depends on the kernel module. It is missing when no driver package is \
        installed, or when DKMS could not build it for this kernel, which needs that kernel's headers. It does not \
        load while nouveau holds the card, or when Secure Boot refuses it. GPUs that are given to vfio are left \
        alone.\n\
        By hand: install your distribution's driver, run `modprobe nvidia`, and read the NVRM lines of `dmesg`. Name \
        a package with --gpu-driver-package to have it installed, or pass --gpu-operator driver.",
    run: Run::Read(|facts, _| super::on_a_gpu_node(facts, || run(facts))),
};

fn run(facts: &Facts) -> Known<Finding> {
    if gpu::is_integrated(facts) {
        return Ok(Finding::skip("the GPU is integrated, and its driver comes with the platform"));
    }
    if super::lacks_a_gpu(facts) {
        let lent = gpu::lent_cards(facts);
        let why = if lent.is_empty() {
            "no NVIDIA GPU is on the PCI bus"
        } else {
            "every GPU is reserved for passthrough to a virtual machine"
        };
        let finding = Finding::from(View::fail(why).citing(lent.iter().map(Card::evidence)));
        return Ok(finding.advise("see whether `lspci -d 10de:` shows a GPU, or leave out the gpu profile"));
    }
    if gpu::operator_owns(facts, Operated::Driver) {
        return Ok(Finding::skip("the GPU Operator manages the driver"));
    }
    let cards = gpu::cards(facts);
    let now = View::or_unknown(cards.clone().map(|cards| binding(facts, &cards)));
    if containers::is_container(facts) {
        return Ok(now.into());
    }
    let module = gpu::installed_module(facts)?;
    let finding = Finding::new(now, at_boot(facts, module.as_ref())?);
    let is_loaded = gpu::loaded_driver(facts).is_some();
    Ok(match module {
        None => install(facts, finding)?,
        Some(_) if cards.iter().flatten().any(Card::is_held_by_nouveau) => finding.caused_by("gpu.nouveau"),
        Some(module) if !module.bars.is_empty() && finding.lasting_status().is_fault() => {
            finding.advise(format!("remove the line that blocks the module, at {}", module.bars[0].evidence.place()))
        }
        Some(_) if is_loaded || cards.is_err() => {
            finding.advise("the NVRM lines of `dmesg` say why; this driver may be too old or too new for that card")
        }
        Some(module) if super::secure_boot::judge(facts, &module).is_ok_and(|view| view.is_fault()) => {
            finding.caused_by("gpu.secure-boot")
        }
        Some(_) => {
            finding.fix(Fix::new("load the NVIDIA driver", [Action::LoadModule { name: "nvidia".into() }.into()]))
        }
    })
}

fn binding(facts: &Facts, cards: &[Card]) -> View {
    let unbound: Vec<_> = cards.iter().filter(|card| !card.has_nvidias_driver()).collect();
    let evidence = unbound.iter().map(|card| card.evidence());
    match gpu::loaded_driver(facts) {
        None => View::fail("the NVIDIA driver is not loaded").citing(evidence),
        Some(driver) if unbound.is_empty() => {
            View::pass(format!("driver {} is bound to every GPU", driver.version)).citing([driver.evidence])
        }
        Some(driver) => {
            // An old card that is there for the console takes nothing from the pods.
            let matters = unbound.len() == cards.len() || unbound.iter().any(|card| !card.shows_console);
            let addresses = and_list(unbound.iter().map(|card| &card.address));
            View::new(Status::fault(matters), format!("driver {} is not bound to {addresses}", driver.version))
                .citing(evidence)
        }
    }
}

fn at_boot(facts: &Facts, module: Option<&Module>) -> Known<View> {
    let Some(module) = module else {
        let evidence = Evidence::new(format!("/lib/modules/{}", kernel::release(facts)?), "has no nvidia module");
        return Ok(View::fail("the NVIDIA driver is not installed for this kernel").citing([evidence]));
    };
    // The daemon asks for the module by name, which a blacklist does not stop.
    let is_asked_for = services::surely_starts_at_boot(facts, "nvidia-persistenced");
    Ok(match module.bars.iter().find(|bar| !bar.is_blacklist || !is_asked_for) {
        Some(bar) => View::fail("the NVIDIA driver will be kept from loading").citing([bar.evidence.clone()]),
        None => View::pass("the NVIDIA driver is installed").citing([module.evidence.clone()]),
    })
}

fn install(facts: &Facts, mut finding: Finding) -> Known<Finding> {
    if gpu::loaded_driver(facts).is_none()
        && let Some(now) = finding.now.as_mut().filter(|now| now.is_fault())
    {
        now.summary = "the NVIDIA driver is not installed for this kernel".to_owned();
    }
    let named = &facts.settings.gpus.driver_packages;
    let is_installed = |package| programs::has_package(facts, package) == Ok(true);
    let missing: Vec<_> = named.iter().filter(|package| !is_installed(package)).map(ToString::to_string).collect();
    Ok(match install::online_manager(facts) {
        Some(manager) if !missing.is_empty() => {
            let fix = install::packages(facts, CHECK.id, manager, missing, &[]);
            finding.fix(fix.risking(Risk::Reboot, Some("a new driver may not bind to the GPUs until the next boot")))
        }
        _ if missing.is_empty() && (!named.is_empty() || programs::find(facts, "nvidia-smi").is_some()) => {
            let release = kernel::release(facts)?;
            finding.advise(format!(
                "install the headers of {release} and run `dkms autoinstall`, or install the prebuilt \
                    NVIDIA module for that kernel"
            ))
        }
        _ => finding.advise(
            "install the NVIDIA driver, name its package with --gpu-driver-package, or pass --gpu-operator driver",
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_broken_link_is_named() {
        CHECK.on(Fixture::gpu_node()).is(Status::Pass, DRIVER);
        CHECK.with(Fixture::ready(), "profile = 'gpu'").is(Status::Fail, "no NVIDIA GPU is on the PCI bus");
        CHECK.on(Fixture::gpu_node().unloaded(Some("nouveau"))).is(Status::Fail, "gpu.nouveau").has_no_fix();
        let trial = CHECK.on(Fixture::gpu_node().unloaded(None)).is(Status::Fail, "not loaded").risks(Risk::Safe);
        assert_eq!(trial.actions(), ["load the module nvidia"]);
        CHECK.on(Fixture::gpu_node().remove("/lib/modules")).is(Status::Warn, "not installed for this kernel");
        CHECK.on(Fixture::gpu_node().remove("/proc/sys/kernel")).is(Status::Unknown, "osrelease");
    }

    #[test]
    fn a_second_card_matters_unless_it_is_a_guests_or_the_consoles() {
        let second = |driver| Fixture::gpu_node().pci_device("0000:01:00.0", "0x030000", driver);
        CHECK.on(second(None)).is(Status::Fail, "is not bound to 0000:01:00.0");
        CHECK.on(second(None).file("/sys/bus/pci/devices/0000:01:00.0/boot_vga", "1")).is(Status::Warn, "");
        CHECK.on(second(None).link("/sys/bus/pci/devices/0000:01:00.0/physfn", "..")).is(Status::Pass, "");
        CHECK.on(second(Some("vfio-pci"))).is(Status::Pass, "");
    }

    #[test]
    fn a_package_is_installed_only_where_one_is_named_and_missing() {
        let bare = || Fixture::ready().pci_device(GPU, "0x030200", None).program("/usr/bin/apt-get");
        CHECK.on(bare()).is(Status::Fail, "--gpu-driver-package").has_no_fix();
        let trial = CHECK.with(bare(), "gpu-driver-package = 'nvidia-open'").risks(Risk::Reboot);
        assert_eq!(trial.actions()[1], "install the packages nvidia-open");
        let unbuilt = bare().file("/var/lib/dpkg/status", "Package: nvidia-open\nVersion: 1.0\n");
        CHECK.with(unbuilt, "gpu-driver-package = 'nvidia-open'").is(Status::Fail, "dkms").has_no_fix();
    }
}
