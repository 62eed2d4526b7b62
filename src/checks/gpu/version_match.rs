use crate::facts::{kernel, modules};
use crate::findings::prelude::*;
use crate::fixes::initramfs;
use crate::node::gpu::{self, Survey};
use crate::plan::Task;

const NVML: &str = "libnvidia-ml.so.1";

pub const CHECK: Check = Check {
    id: "gpu.version-match",
    title: "The kernel module and the user libraries have the same version",
    scope: Scope::GPU,
    worst: Status::Fail,
    needs: &["gpu.driver"],
    explain: "NVIDIA's libraries talk only to a kernel module of exactly their own version. An upgrade, often an \
        unattended one, replaces the libraries while the old module stays loaded. Running pods go on; each new one \
        fails with \"Driver/library version mismatch\". The toolkit finds the libraries through the dynamic loader's \
        cache (ldconfig).\n\
        By hand: reboot. If that does not help, the initramfs holds the old module, or two installations are mixed. \
        Hold the driver's packages, so that they change only when you drain the node.",
    run: Run::Read(|facts, _| super::with_the_driver(facts, || run(facts))),
};

fn run(facts: &Facts) -> Known<Finding> {
    let (Some(nvml), Some(cuda)) = (gpu::library(facts, NVML)?, gpu::library(facts, "libcuda.so.1")?) else {
        let missing = if gpu::library(facts, NVML)?.is_none() { NVML } else { "libcuda.so.1" };
        let view = View::fail(format!("the dynamic loader does not find {missing}"))
            .citing([Evidence::new("/etc/ld.so.conf", "the library is in none of the listed or default directories")]);
        return Ok(Finding::from(view).advise("install the driver's user libraries, at the module's version"));
    };
    let libraries = [nvml, cuda];
    let against = |what: &str, version: &str, evidence: Evidence| {
        let judge = |library: &crate::node::gpu::Library| {
            let view = match &library.version {
                Some(own) if own == version => View::pass(""),
                Some(own) => View::fail(format!("the {what} module is {version}, and the libraries are {own}")),
                None => View::unknown(Error::failed("a library's file name does not tell its version")),
            };
            view.citing([evidence.clone(), library.evidence.clone()])
        };
        View::combined(libraries.iter().map(judge).collect(), format!("module and libraries are {version}"))
    };
    let loaded = gpu::loaded_driver(facts).ok_or(Error::absent("the NVIDIA driver is not loaded"));
    let mut now = View::or_unknown(loaded.map(|driver| against("loaded", &driver.version, driver.evidence)));
    if !now.is_fault() && matches!(gpu::survey(facts), Ok(Survey::VersionMismatch)) {
        return Ok(Finding::from(View::fail("NVML says that its version does not match the kernel module's"))
            .advise(format!("`ldconfig -p` may show a second {NVML}: remove the one that is left over")));
    }
    let later = View::or_unknown(gpu::installed_version(facts).map(|(version, by)| against("installed", &version, by)));
    if let Some(library) = libraries.iter().find(|library| library.is_uncached && !now.is_fault()) {
        now = View::fail("the driver's libraries are not in the dynamic loader's cache (/etc/ld.so.cache)")
            .citing([library.evidence.clone()]);
        let task = Task::new(["ldconfig"]).lasting().leaving("the loader's new cache");
        return Ok(Finding::from(now).fix(Fix::new("rebuild the dynamic loader's cache with ldconfig", [task.into()])));
    }
    let finding = Finding::new(now.clone(), later.clone());
    if later.is_fault() || !now.is_fault() {
        return Ok(finding.advise("install one version of the whole driver, and remove any other"));
    }
    let installed = modules::changed_at(facts);
    let has_booted_since = installed.zip(kernel::boot_time(facts)).is_some_and(|(installed, boot)| installed < boot);
    Ok(match initramfs::rebuild(facts, installed).unwrap_or_default() {
        stale if has_booted_since && !stale.is_empty() => {
            let fix = Fix::new("rebuild the initramfs, which holds the old module", stale);
            finding.fix(fix.risking(Risk::Reboot, Some("the new module is loaded at the next boot")))
        }
        _ if has_booted_since && later.status != Status::Pass => {
            finding.advise("install the NVIDIA kernel module at the same version as the libraries")
        }
        _ => Finding { awaits_reboot: true, ..finding }.advise("reboot, which loads the module that is installed"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::nvml::{Answer, Refusal};

    fn upgraded() -> Fixture {
        Fixture::gpu_node()
            .replace("/proc/driver/nvidia/version", DRIVER, "570.1")
            .prints("modinfo -F version nvidia", DRIVER)
    }

    #[test]
    fn an_upgrade_awaits_a_reboot_unless_the_module_on_disk_is_wrong_too() {
        assert!(CHECK.on(upgraded()).is(Status::Fail, "570.1, and the libraries are 580.95.05").finding.awaits_reboot);
        let mixed =
            CHECK.on(upgraded().prints("modinfo -F version nvidia", "570.1")).is(Status::Fail, "remove any other");
        assert!(!mixed.finding.awaits_reboot);
        let dkms = Fixture::gpu_node().link("/var/lib/dkms/nvidia/kernel-6.12.0-x86_64", "590.1.2/6.12.0/x86_64");
        CHECK.on(dkms).is(Status::Warn, "the installed module is 590.1.2");
    }

    #[test]
    fn where_a_reboot_did_not_help_the_initramfs_is_rebuilt() {
        let image = "/boot/initramfs-6.12.0.img";
        let host = upgraded()
            .file(image, "x")
            .aged(image, 60)
            .program("/usr/bin/dracut")
            .file("/proc/stat", "btime 99999999999");
        assert_eq!(CHECK.on(host).risks(Risk::Reboot).actions(), ["rebuild the initramfs of 6.12.0"]);
    }

    #[test]
    fn the_libraries_are_looked_for_as_the_loader_does() {
        let library = "/usr/lib64/libcuda.so.580.95.05";
        let moved = || Fixture::gpu_node().remove("/usr/lib64/libcuda.so.1").link("/opt/lib/libcuda.so.1", library);
        CHECK.on(moved()).is(Status::Fail, "does not find libcuda.so.1");
        let including = || moved().file("/etc/ld.so.conf", "include ld.so.conf.d/*.conf\n");
        let listed = || including().file("/etc/ld.so.conf.d/a.conf", "/opt/lib # ours\n");
        CHECK.on(listed()).is(Status::Pass, DRIVER);
        assert_eq!(CHECK.on(listed().file("/etc/ld.so.cache", "libc.so.6")).actions(), ["run `ldconfig`"]);
        let refusing = Fixture::gpu_node().nvml_answers(Answer::Refused(Refusal::VersionMismatch));
        CHECK.on(refusing).is(Status::Fail, "NVML says");
        CHECK.on(Fixture::gpu_node().unloaded(None)).is(Status::Unknown, "not bound to any GPU");
    }
}
