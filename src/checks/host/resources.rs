use crate::facts::machine;
use crate::findings::prelude::*;
use crate::node::kubelet;
use crate::settings::Role;

pub const CHECK: Check = Check {
    id: "host.resources",
    title: "There are enough CPUs and memory for the role",
    scope: Scope::EVERY_NODE,
    worst: Status::Fail,
    needs: &[],
    explain: "kubeadm refuses a control-plane node with fewer than 2 CPUs or 1700 MiB. A k3s server starts on less, and then \
        loses its leases under load. A worker's own programs take about 400 MiB before any pod.\n\
        By hand: use a larger machine. For a test cluster, add NumCPU or Mem to `ignore-preflight`.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if machine::is_image(facts) {
        return Ok(Finding::skip("this is a disk image, and its clones may have a different size"));
    }
    let (cpus, memory, role) = (machine::cpus(facts)?, machine::memory_mib(facts)?, facts.settings.role);
    let (least_cpus, least_memory) = if role == Role::ControlPlane { (2, 1700) } else { (1, 400) };
    let is_checked = || role == Role::ControlPlane && wanted.table().has_preflight;
    let is_refused = |name: &str| {
        let is_ignored = facts.settings.ignore_preflight.iter().any(|own| own.eq_ignore_ascii_case(name));
        is_checked() && !is_ignored && kubelet::is_member(facts) != Ok(true)
    };
    let amounts = [("NumCPU", cpus, least_cpus, "CPUs"), ("Mem", memory, least_memory, "MiB of memory")];
    let short = amounts.iter().filter(|(_, own, least, _)| own < least);
    let views = short.map(|(name, own, least, unit)| {
        View::new(
            Status::fault(is_refused(name)),
            format!("a {role} node needs {least} {unit}, and this host has {own}"),
        )
    });
    Ok(Finding::from(View::combined(views.collect(), format!("{cpus} CPUs and {memory} MiB of memory are enough")))
        .advise("use a larger machine"))
}

#[test]
fn only_kubeadms_control_plane_is_refused() {
    let host = || Fixture::ready().file("/sys/devices/system/cpu/online", "0,2-3\n");
    CHECK.on(host()).is(Status::Pass, "3 CPUs and 976 MiB");
    CHECK.with(host(), "role = 'control-plane'").is(Status::Fail, "1700 MiB");
    CHECK.with(host(), "role = 'control-plane'\nignore-preflight = 'mem'").is(Status::Warn, "1700 MiB");
    CHECK.on(Fixture::ready()).is(Status::Unknown, "cpu/online");
}
