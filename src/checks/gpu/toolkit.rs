use crate::facts::packages::{self, Manager};
use crate::facts::{containers, downloads, programs};
use crate::findings::prelude::*;
use crate::fixes::install::{self, Repository};
use crate::node::gpu::{self, Toolkit};
use crate::node::runtime;
use crate::plan::{Scalar, TomlEdit};
use crate::settings::Operated;
use crate::values::{Version, path};

/// Where a bundle's packages lie for the package manager.
const UNPACKED: &str = "/var/cache/nodeready";
const PACKAGE: &str = "nvidia-container-toolkit";
const CLI: &str = "nvidia-container-cli";
/// The first release without each flaw by which a container can reach the host, newest first.
const FLOORS: &[((u32, u32, u32), &str)] = &[
    ((1, 19, 1), "CVE-2026-24260"),
    ((1, 17, 8), "CVE-2025-23266"),
    ((1, 17, 4), "CVE-2025-23359"),
    ((1, 16, 2), "CVE-2024-0132"),
];

pub const CHECK: Check = Check {
    id: "gpu.toolkit",
    title: "The container toolkit is installed, patched and correctly configured",
    scope: Scope::GPU,
    worst: Status::Fail,
    needs: &["gpu.driver"],
    explain: "The toolkit's runtime wraps runc, and puts the GPUs and the driver's libraries into a container. It \
        runs as root on input from the container image, and older releases have flaws by which a container can take \
        over the host. `no-cgroups = true` is for rootless containers: with the legacy hook, pods then get the device \
        nodes but no permission to open them, and say \"Failed to initialize NVML: Unknown Error\".\n\
        By hand: install nvidia-container-toolkit from NVIDIA's repository, and look over \
        /etc/nvidia-container-runtime/config.toml.",
    run: Run::Read(|facts, wanted| super::with_the_toolkit(facts, || run(facts, wanted))),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let Some(toolkit) = gpu::toolkit(facts) else {
        let finding = Finding::from(View::fail("the NVIDIA container toolkit is not installed"));
        if let Some(why) = runtime::embedded(facts).and_then(|embedded| (embedded.refuses_nvidia)(wanted)) {
            return Ok(finding.advise(format!("upgrade {} first: {why}", wanted.target.value)));
        }
        let lacks_driver = gpu::driven(facts).is_ok_and(|gpus| gpus.is_empty());
        return Ok(install(facts, finding, Fix::new("", [])).caused_by(lacks_driver.then_some("gpu.driver")));
    };
    let (mut views, fix) = settings(facts, &toolkit);
    let vulnerabilities = |version: &Version| {
        let open = FLOORS.iter().filter(|((major, minor, patch), _)| !version.at_least(*major, *minor, *patch));
        open.map(|(_, vulnerability)| *vulnerability).collect::<Vec<_>>()
    };
    let is_old = toolkit.version.as_ref().is_ok_and(|version| !vulnerabilities(version).is_empty());
    views.push(View::or_unknown(toolkit.version.clone().map(|version| {
        let view = match &vulnerabilities(&version)[..] {
            [] => View::pass(""),
            open => View::warn(format!("toolkit {version} has {}; {} is safe", and_list(open), floor())),
        };
        view.citing([Evidence::new(&toolkit.runtime, format!("is {version}"))])
    })));
    let finding =
        Finding::from(View::combined(views, "the container toolkit is patched, and its settings are correct"));
    Ok(match () {
        _ if is_old && programs::has_package(facts, PACKAGE) == Ok(true) => install(facts, finding, fix),
        _ if is_old => finding
            .fix(fix)
            .advise(format!("the toolkit was not installed from a package: replace it with {} or later", floor())),
        _ if fix.changes.is_empty() => finding.advise(format!("correct {}", Toolkit::CONFIG)),
        _ => finding.fix(fix),
    })
}

fn floor() -> String {
    let (major, minor, patch) = FLOORS[0].0;
    format!("{major}.{minor}.{patch}")
}

fn settings(facts: &Facts, toolkit: &Toolkit) -> (Vec<View>, Fix) {
    let (mut views, mut changes) = (Vec::new(), Vec::new());
    if let Some((why, evidence)) = &toolkit.config_fault {
        views.push(View::fail(format!("the toolkit cannot read its config: {why}")).citing([evidence.clone()]));
    }
    // Within a container, the toolkit has no right to change cgroups.
    let no_cgroups = toolkit.setting(CLI, "no-cgroups");
    if let Some(entry) = no_cgroups.filter(|entry| entry.says_something() && !containers::is_container(facts)) {
        let view = match toolkit.uses_legacy_hook() {
            true => View::fail("no-cgroups is on, so pods get no access to the GPUs"),
            false => View::warn("no-cgroups is on, so whatever uses the legacy hook gets no access to the GPUs"),
        };
        views.push(view.citing([entry.evidence.clone()]));
        let turn_off = TomlEdit::Set { key: entry.key.clone(), value: Scalar::Flag(false) };
        changes.push(Change::edit(Toolkit::CONFIG, turn_off));
    }
    let is_gone = |root: &str| !root.is_empty() && !facts.exists(root) && !gpu::operator_owns(facts, Operated::Driver);
    let root = toolkit.setting(CLI, "root");
    if let Some(entry) = root.filter(|entry| facts.is_booted() && entry.value.as_str().is_some_and(is_gone)) {
        let view = View::fail("the toolkit looks for the driver in a directory that does not exist");
        views.push(view.citing([entry.evidence.clone()]));
    }
    let rootless = ["rootlesskit", "podman"].into_iter().find(|program| programs::find(facts, program).is_some());
    let hazard = rootless
        .filter(|_| !changes.is_empty())
        .map(|program| format!("{program}'s rootless containers may need no-cgroups = true"));
    (views, Fix::new("set no-cgroups = false", changes).risking(Risk::Destructive, hazard))
}

fn install(facts: &Facts, finding: Finding, other: Fix) -> Finding {
    let by_hand = format!("install {PACKAGE} {} or later", floor());
    let Some(manager) = packages::manager(facts).filter(|manager| *manager != Manager::Apk) else {
        return finding.fix(other).advise(by_hand);
    };
    if facts.settings.installing.offline.is_some() {
        return match from_the_bundle(facts, manager) {
            Some(fix) => finding.fix(other.and(fix)),
            None => finding.fix(other).advise(format!("make the bundle with the gpu profile, or {by_hand}")),
        };
    }
    let base = &facts.settings.gpus.toolkit_repository;
    let repository = Repository {
        name: "nodeready-nvidia",
        base,
        setting: Some("gpu-toolkit-repository"),
        deb: ("stable/deb/$(ARCH)", "gpgkey"),
        rpm: ("stable/rpm/$basearch", "gpgkey"),
        // NVIDIA signs the lists, and not each package.
        dnf: "gpgcheck=0\nrepo_gpgcheck=1\n",
        zypper: "gpgcheck=0\nrepo_gpgcheck=1\n",
    };
    // CUDA's repository has the toolkit too.
    let has_cuda = packages::has_source(facts, "/compute/cuda/repos/");
    let source = if has_cuda { Fix::new("", []) } else { repository.add(facts, manager) };
    let package = vec![manager.at_least(PACKAGE, &floor())];
    let offers_nothing = gpu::toolkit(facts).is_some()
        && packages::transaction(facts, manager, &package).is_ok_and(|effects| effects.replaces.is_empty());
    if source.changes.is_empty() && offers_nothing {
        return finding
            .fix(other)
            .advise(format!("the package lists have no later version: refresh them, and {by_hand}"));
    }
    finding.fix(other.and(source).and(install::packages(facts, CHECK.id, manager, package, &[])))
}

/// `None` unless the bundle has a later one than the host.
fn from_the_bundle(facts: &Facts, manager: Manager) -> Option<Fix> {
    let bundled = facts.settings.gpus.toolkit_version.as_ref()?;
    if gpu::toolkit(facts).is_some_and(|own| {
        own.version.is_ok_and(|own| own.at_least(bundled.major, bundled.minor, bundled.patch.unwrap_or(0)))
    }) {
        return None;
    }
    let download = downloads::toolkit(facts, bundled, manager)?;
    let files = download.names.iter().map(|name| path::join(UNPACKED, name)).collect();
    Some(install::into_folder(facts, [download], UNPACKED, 0o644).and(install::packages(
        facts,
        CHECK.id,
        manager,
        files,
        &[],
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_installed_or_upgraded_from_nvidias_repository() {
        let bare = Fixture::gpu_node().remove("/usr/bin/nvidia-container-runtime").program("/usr/bin/dnf");
        let trial = CHECK.on(bare).is(Status::Fail, "not installed").risks(Risk::Safe);
        assert_eq!(trial.actions()[1], "install the packages nvidia-container-toolkit >= 1.19.1");
        let old = || Fixture::gpu_node().toolkit("1.17.8").program("/usr/bin/apt-get");
        CHECK.on(old()).is(Status::Warn, "has CVE-2026-24260; 1.19.1 is safe").has_no_fix();
        let packaged = old().file("/var/lib/dpkg/status", "Package: nvidia-container-toolkit\nVersion: 1.17.8-1\n");
        assert!(CHECK.on(packaged).actions()[0].contains("libnvidia-container/gpgkey"));
        CHECK.on(Fixture::gpu_node().toolkit("1.19.1")).is(Status::Pass, "patched");
        CHECK.on(Fixture::gpu_node().toolkit("?")).is(Status::Unknown, "prints no version");
    }

    #[test]
    fn a_bundle_gives_its_packages_without_a_repository() {
        let fix = |host: Fixture| {
            let host = host.file("/proc/sys/kernel/arch", "aarch64");
            host.with_facts("gpu-toolkit-version = '1.20.0'", |facts| from_the_bundle(facts, Manager::Dnf))
        };
        let summary = fix(Fixture::gpu_node().toolkit("1.17.8")).unwrap().summary;
        assert!(summary.contains("nvidia-container-toolkit_1.20.0_rpm_aarch64.tar.gz"), "{summary}");
        assert!(summary.contains("libnvidia-container1-1.20.0-1.aarch64.rpm"), "{summary}");
        assert!(fix(Fixture::gpu_node()).is_none());
    }

    #[test]
    fn no_cgroups_breaks_the_legacy_hook() {
        let with = |mode: &str| {
            let config =
                format!("[{CLI}]\r\nno-cgroups = true # rootless\r\n[nvidia-container-runtime]\r\nmode = '{mode}'\r\n");
            Fixture::gpu_node().file(Toolkit::CONFIG, &config)
        };
        let fixed = CHECK.on(with("legacy")).is(Status::Fail, "config.toml:2").risks(Risk::Safe).fixed();
        assert!(fixed.text(Toolkit::CONFIG).contains("no-cgroups = false # rootless\r\n"));
        CHECK.on(with("auto").program("/usr/bin/podman")).is(Status::Warn, "").risks(Risk::Destructive);
        CHECK.on(Fixture::gpu_node().file(Toolkit::CONFIG, "\n[oops")).is(Status::Fail, "config.toml:2");
    }
}
