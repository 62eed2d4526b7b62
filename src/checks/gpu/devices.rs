use crate::facts::{containers, modules, programs, services};
use crate::findings::prelude::*;
use crate::node::gpu;
use crate::plan::Task;
use crate::settings::CgroupDriver;

const RULES: &str = "/etc/udev/rules.d/71-nodeready-nvidia.rules";
const MAKES_LINKS: &str = "create-dev-char-symlinks";
/// What NVIDIA's and the distributions' own rules and units run to get CUDA's nodes.
const MAKERS: &[&str] = &["create-device-nodes", "ub-device-create", "nvidia-modprobe", "create-uvm-dev-node"];

pub const CHECK: Check = Check {
    id: "gpu.devices",
    title: "nvidia_uvm, the device nodes and their /dev/char links exist, also after a reboot",
    scope: Scope::GPU,
    worst: Status::Fail,
    needs: &["gpu.driver"],
    explain: "Loading the driver creates no device nodes. The first GPU program that root runs creates those that it \
        needs, so a node works after somebody has typed nvidia-smi, and not after the next boot. Without \
        /dev/nvidia-uvm, nvidia-smi works in a pod and CUDA fails with \"unknown error\". systemd allows a device by \
        its link in /dev/char.\n\
        By hand: `nvidia-ctk system create-device-nodes --control-devices --load-kernel-modules` and `nvidia-ctk \
        system create-dev-char-symlinks --create-all`, now and from a udev rule.",
    run: Run::Read(|facts, wanted| super::with_the_driver(facts, || run(facts, wanted))),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let wants_links = wanted.cgroup_driver.value == CgroupDriver::Systemd && !containers::is_container(facts);
    let (now, lacks_links) = present(facts, wants_links).unwrap_or_else(|why| (View::unknown(why), false));
    if containers::is_container(facts) {
        return Ok(Finding::from(now).advise("on the outer host, pass these devices into the container"));
    }
    let maker = services::run_at_boot(facts, |line| MAKERS.iter().any(|maker| line.contains(maker)));
    // Newer tools make the links along with the nodes, so links that exist now will be made again.
    let has_links = !lacks_links || services::run_at_boot(facts, |line| line.contains(MAKES_LINKS)).is_some();
    let has_maker = maker.is_some();
    let later = match maker {
        Some(evidence) if has_links => View::pass("the device nodes are created at boot").citing([evidence]),
        Some(evidence) => View::warn("nothing creates the GPUs' symlinks in /dev/char at boot").citing([evidence]),
        None => View::warn("nothing loads nvidia_uvm and creates the device nodes at boot")
            .citing([Evidence::new("/etc/udev/rules.d", "no udev rule or enabled service creates the device nodes")]),
    };
    let (commands, mut changes) = (commands(facts, wants_links), Vec::new());
    if later.is_fault() && !commands.is_empty() {
        let rule = |command: &Vec<String>| {
            format!("ACTION==\"add\", DEVPATH==\"/bus/pci/drivers/nvidia\", RUN+=\"{}\"\n", command.join(" "))
        };
        changes.push(Change::edit(RULES, Edit::ours(Grammar::Lines, &commands.iter().map(rule).collect::<String>())));
    }
    if now.is_fault() && !commands.is_empty() {
        changes.push(Action::LoadModule { name: "nvidia_uvm".into() }.into());
        changes.extend(commands.iter().map(|command| Task::new(command).leaving("the GPUs' device nodes").into()));
    }
    let is_about_links = if now.is_fault() { lacks_links } else { !has_links && has_maker };
    let finding = Finding::new(now, later);
    if programs::find(facts, "nvidia-ctk").is_none() && (commands.is_empty() || is_about_links) {
        return Ok(
            finding.advise("install the container toolkit, whose nvidia-ctk creates the device nodes and symlinks")
        );
    }
    let what = if commands.iter().flatten().any(|word| word == MAKES_LINKS) { "nodes and links" } else { "nodes" };
    Ok(finding.fix(Fix::new(format!("create the device {what}, now and at boot"), changes)))
}

/// The view of the device nodes, and whether one of them lacks its link in /dev/char.
fn present(facts: &Facts, wants_links: bool) -> Known<(View, bool)> {
    let all = gpu::device_nodes(facts)?.into_iter().chain(gpu::uvm_device_nodes(facts));
    let (nodes, missing): (Vec<_>, Vec<_>) = all.partition(|node| facts.exists(&node.path));
    // The legacy hook makes what a container needs when it starts.
    let are_made_on_demand = gpu::toolkit(facts).is_some_and(|toolkit| {
        toolkit.uses_legacy_hook()
            && toolkit.setting("nvidia-container-cli", "load-kmods").is_none_or(|entry| entry.says_something())
    });
    let mut views = Vec::new();
    if !modules::loaded(facts).contains_key("nvidia_uvm") {
        let evidence = Evidence::new("/proc/modules", "nvidia_uvm is not listed");
        views.push(View::new(Status::fault(!are_made_on_demand), "nvidia_uvm is not loaded").citing([evidence]));
    }
    if !missing.is_empty() {
        // Only profilers open the tools node.
        let breaks = !are_made_on_demand && missing.iter().any(|node| !node.path.ends_with("-tools"));
        let paths = and_list(missing.iter().map(|node| &node.path));
        views.push(View::new(Status::fault(breaks), format!("there is no {paths}")));
    }
    let unlinked = nodes.iter().filter_map(|node| Some((node.link.as_ref()?, &node.path)));
    let unlinked: Vec<_> = unlinked
        .filter(|(link, _)| wants_links && !facts.exists(link))
        .map(|(link, node)| Evidence::new(link, format!("should point to {node}")))
        .collect();
    let lacks_links = !unlinked.is_empty();
    views.extend(lacks_links.then(|| View::warn("the GPUs' symlinks are missing in /dev/char").citing(unlinked)));
    Ok((View::combined(views, "the device nodes are there"), lacks_links))
}

fn commands(facts: &Facts, wants_links: bool) -> Vec<Vec<String>> {
    let command = |program: &str, words: &str| {
        Some(programs::find(facts, program)?)
            .map(|path| [path].into_iter().chain(words.split(' ').map(str::to_owned)).collect())
    };
    let cards = gpu::driven(facts).unwrap_or_default();
    let minors: String =
        cards.iter().filter_map(|card| Some(format!(" -c {}", gpu::gpu_node(facts, card)?.1))).collect();
    let of_gpus = command("nvidia-modprobe", &format!("-c 255{minors}")).filter(|_| !minors.is_empty());
    // Here the number is that of the first of two nodes.
    let of_uvm = command("nvidia-modprobe", "-u -c 0")
        .or_else(|| command("nvidia-ctk", "system create-device-nodes --control-devices --load-kernel-modules"));
    let links = command("nvidia-ctk", &format!("system {MAKES_LINKS} --create-all")).filter(|_| wants_links);
    match of_uvm {
        Some(_) => [of_gpus.or_else(|| command("nvidia-smi", "-L")), of_uvm, links].into_iter().flatten().collect(),
        None => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::findings::harness::RULES as VENDORS;

    #[test]
    fn a_missing_node_fails_unless_the_legacy_hook_makes_it() {
        let host = || Fixture::gpu_node().remove("/dev/nvidia-uvm");
        let trial = CHECK.on(host()).is(Status::Fail, "no /dev/nvidia-uvm").risks(Risk::Safe);
        let expected = ["run `/usr/bin/nvidia-modprobe -c 255 -c 0`", "run `/usr/bin/nvidia-modprobe -u -c 0`"];
        assert_eq!(trial.actions()[1..3], expected);
        CHECK.on(host().toolkit("1.17.8")).is(Status::Warn, "no /dev/nvidia-uvm");
        CHECK.on(Fixture::gpu_node().unloaded(None)).is(Status::Unknown, "not bound to any GPU");
    }

    #[test]
    fn something_has_to_make_them_at_boot() {
        let fixed = CHECK.on(Fixture::gpu_node().remove(VENDORS)).is(Status::Warn, "at boot").fixed();
        let rule = "RUN+=\"/usr/bin/nvidia-ctk system create-dev-char-symlinks --create-all\"";
        assert!(fixed.text(super::RULES).contains(rule));
        let unit = "ExecStart=/usr/bin/nvidia-ctk system create-device-nodes --control-devices";
        CHECK.on(Fixture::gpu_node().remove(VENDORS).service("nvidia-cdi-refresh", unit)).is(Status::Pass, "");
    }

    #[test]
    fn links_matter_only_to_systemd() {
        CHECK.on(Fixture::gpu_node().remove("/dev/char")).is(Status::Warn, "/dev/char/195:0").fixed();
        CHECK.on(Fixture::gpu_node().remove("/dev/char").on_openrc()).is(Status::Pass, "");
    }
}
