use crate::facts::{programs, services};
use crate::findings::prelude::*;
use crate::node::gpu::{self, Spec, Survey};
use crate::plan::Task;
use crate::settings::Operated;
use crate::values::path;

const REFRESH: &str = "nvidia-cdi-refresh";
const REFRESHED: &str = "/run/cdi/nvidia.yaml";

pub const CHECK: Check = Check {
    id: "gpu.cdi",
    title: "CDI specs match the driver and the devices",
    scope: Scope::GPU,
    worst: Status::Fail,
    needs: &["gpu.driver", "gpu.version-match", "gpu.devices", "gpu.toolkit"],
    explain: "A CDI spec lists the device nodes and the libraries, by version, that a container gets. After a driver \
        upgrade it names files that are gone, and each container that uses it fails with \"no such file or \
        directory\". Two specs for one device in one directory conflict, and neither is used. /run/cdi wins over \
        /etc/cdi, and from toolkit 1.18 nvidia-cdi-refresh writes it at each boot. A bad spec fails this check if the \
        NVIDIA runtime's mode is cdi, and is otherwise a warning.\n\
        By hand: delete the old spec, and run `nvidia-ctk cdi generate --output=FILE`.",
    run: Run::Read(|facts, _| super::with_the_toolkit(facts, || run(facts))),
};

fn run(facts: &Facts) -> Known<Finding> {
    if gpu::operator_owns(facts, Operated::Driver) {
        return Ok(Finding::skip("the GPU Operator manages the driver"));
    }
    let toolkit = gpu::toolkit(facts).ok_or(Error::absent("the container toolkit is not installed"))?;
    let (specs, status) = (gpu::cdi_specs(facts)?, Status::fault(toolkit.mode() == "cdi"));
    if specs.is_empty() && status == Status::Warn {
        return Ok(View::pass("there is no CDI spec, and the runtime needs none").into());
    }
    let driver = gpu::loaded_driver(facts).ok_or(Error::absent("the NVIDIA driver is not loaded"))?.version;
    let has_nodes = gpu::device_nodes(facts)?.iter().all(|node| facts.exists(&node.path));
    let (lasting, in_run): (Vec<_>, Vec<_>) = specs.iter().partition(|spec| spec.outlasts_a_reboot());
    let faults = |specs: &[&Spec]| -> Vec<_> {
        // If the earlier of two is stale, removing that is enough.
        let sound = |at: usize| specs[..at].iter().copied().filter(|spec| stale(facts, spec, &driver).is_none());
        let fault = |at: usize| stale(facts, specs[at], &driver).or_else(|| clash(specs[at], sound(at)));
        (0..specs.len()).filter_map(|at| Some((specs[at].path.clone(), fault(at)?))).collect()
    };
    let view = |specs: &[&Spec]| match specs {
        [] if status == Status::Fail => View::fail("the NVIDIA runtime's mode is cdi, but there is no CDI spec"),
        _ => {
            let views = faults(specs).into_iter().map(|(_, view)| View { status, ..view });
            View::combined(views.collect(), "the CDI specs match the driver and the devices")
        }
    };
    let refresher = services::starts_at_boot(facts, REFRESH)?;
    let later = match &refresher {
        Some(evidence) => View::pass("the CDI spec is regenerated at boot").citing([evidence.clone()]),
        None => view(&lasting),
    };
    let finding = Finding::new(view(if in_run.is_empty() { &lasting } else { &in_run }), later);
    // A new spec would be as wrong, or nvidia-ctk would hang.
    match gpu::survey(facts) {
        Ok(Survey::VersionMismatch) => return Ok(finding.caused_by("gpu.version-match")),
        Ok(Survey::Trouble(_)) => return Ok(finding.advise("regenerate the CDI spec once gpu.health passes")),
        _ if !has_nodes => return Ok(finding.caused_by("gpu.devices")),
        _ => {}
    }
    let old: Vec<_> = faults(&lasting).into_iter().chain(faults(&in_run)).map(|(path, _)| path).collect();
    let sound = specs.iter().any(|spec| !old.contains(&spec.path) && (spec.outlasts_a_reboot() || refresher.is_some()));
    let new = if refresher.is_some() { REFRESHED.to_owned() } else { format!("/etc/cdi/nvidia-{driver}.yaml") };
    let mut changes: Vec<_> =
        old.iter().filter(|old| **old != new).map(|path| Change::Remove { path: path.clone() }).collect();
    if !sound || old.contains(&new) {
        let ctk = programs::find(facts, "nvidia-ctk").ok_or(Error::absent("nvidia-ctk is not installed"))?;
        let task = Task::new([&ctk, "cdi", "generate", &format!("--output={new}")]).lasting();
        changes.push(match facts.exists(&new) {
            true => task.leaving("the new CDI spec").into(),
            false => task.undone_by(Action::RemoveFile { path: new }).into(),
        });
    }
    Ok(finding.fix(Fix::new("replace the CDI specs that are wrong", changes)))
}

fn stale(facts: &Facts, spec: &Spec, driver: &str) -> Option<View> {
    let fault =
        |what: String, part: &str| Some(View::warn(format!("{} {what}", spec.path)).citing([spec.evidence(part)]));
    if let Some(why) = &spec.error {
        return Some(View::warn(why));
    }
    let of_another_driver = |mount: &String| {
        let version =
            path::name(mount).strip_prefix("libcuda.so.").or(path::name(mount).strip_prefix("libnvidia-ml.so."))?;
        (version.contains('.') && version != driver).then(|| (version.to_owned(), mount.clone()))
    };
    if let Some((version, mount)) = spec.mounts.iter().find_map(of_another_driver) {
        return fault(format!("is for driver {version}, and {driver} is loaded"), &mount);
    }
    if let Some(gone) = spec.mounts.iter().chain(&spec.nodes).find(|path| !facts.exists(path)) {
        return fault(format!("names {gone}, which does not exist"), gone);
    }
    let [uvm, _] = gpu::uvm_device_nodes(facts);
    if let (Some(major), Some(link)) = (spec.uvm_major, uvm.link)
        && link != format!("/dev/char/{major}:0")
    {
        return fault(format!("gives nvidia-uvm the major device number {major}, which has since changed"), &uvm.path);
    }
    let uuids: Vec<_> = gpu::driven(facts).ok()?.iter().map(|card| gpu::uuid(facts, card)).collect::<Option<_>>()?;
    let gone = spec.devices.iter().find(|name| name.starts_with("GPU-") && !uuids.contains(name))?;
    fault(format!("is for {gone}, which this host does not have"), gone)
}

fn clash<'a>(spec: &Spec, mut earlier: impl Iterator<Item = &'a Spec>) -> Option<View> {
    let (other, device) =
        earlier.find_map(|other| Some((other, spec.devices.iter().find(|name| other.devices.contains(name))?)))?;
    Some(View::warn(format!("{} and {} both define the device {device}", other.path, spec.path)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::gpu::Toolkit;

    const SPEC: &str = "/etc/cdi/nvidia.yaml";

    fn spec(version: &str, device: &str) -> String {
        format!(
            "kind: nvidia.com/gpu\ndevices:\n- name: {device}\ncontainerEdits:\n  mounts:\n  - hostPath: /usr/lib64/libcuda.so.{version}\n"
        )
    }

    #[test]
    fn a_spec_of_another_driver_or_gpu_is_replaced() {
        let with = |version, device| Fixture::gpu_node().file(SPEC, &spec(version, device));
        CHECK.on(with(DRIVER, "GPU-0")).is(Status::Pass, "match");
        let trial = CHECK.on(with("570.1", "0")).is(Status::Warn, "nvidia.yaml:6").risks(Risk::Safe);
        assert_eq!(trial.actions(), ["run `/usr/bin/nvidia-ctk cdi generate --output=/etc/cdi/nvidia-580.95.05.yaml`"]);
        CHECK.on(with(DRIVER, "GPU-9")).is(Status::Warn, "GPU-9, which this host does not have");
        CHECK.on(with(DRIVER, "0").file("/etc/cdi/z.json", &spec(DRIVER, "0"))).is(Status::Warn, "both define").fixed();
        CHECK.on(with(DRIVER, "0").unloaded(None)).is(Status::Unknown, "not loaded");
    }

    #[test]
    fn nvidia_ctks_own_spec_is_read() {
        let recorded = include_str!("../../../tests/recorded/nvidia-ctk-cdi.yaml");
        CHECK.on(Fixture::gpu_node().file(SPEC, recorded)).is(Status::Warn, "is for driver 550.163.01");
        let current = recorded.replace("550.163.01", DRIVER).replace("/usr/lib/", "/usr/lib64/");
        CHECK.on(Fixture::gpu_node().file(SPEC, &current)).is(Status::Warn, "names /dev/nvidia1, which does not exist");
    }

    #[test]
    fn the_number_of_nvidia_uvm_has_to_be_this_boots() {
        let link = Fixture::gpu_node().with_facts("", |facts| gpu::uvm_device_nodes(facts)[0].link.clone()).unwrap();
        let with = |major: &str| {
            let nodes = format!("  deviceNodes:\n  - path: /dev/nvidia-uvm\n    major: {major}\n");
            Fixture::gpu_node().file(SPEC, &(spec(DRIVER, "0") + &nodes))
        };
        CHECK.on(with(path::name(&link).trim_end_matches(":0"))).is(Status::Pass, "match");
        CHECK.on(with("7")).is(Status::Warn, "major device number 7");
    }

    #[test]
    fn run_wins_until_a_reboot_and_the_mode_decides_the_harm() {
        let shadowed = || Fixture::gpu_node().file(SPEC, &spec("570.1", "0")).file(REFRESHED, &spec(DRIVER, "0"));
        CHECK.on(shadowed()).is(Status::Warn, "is for driver 570.1");
        CHECK.on(shadowed().service(REFRESH, "")).is(Status::Pass, "");
        let needing = Fixture::gpu_node().file(Toolkit::CONFIG, "[nvidia-container-runtime]\nmode = 'cdi'\n");
        CHECK.on(needing).is(Status::Fail, "there is no CDI spec");
    }
}
