//! The catalogue. A check is pure: facts and what is wanted go in, and a finding with its fix comes out.

mod cgroup;
mod cluster;
pub mod containerd;
pub mod gpu;
mod host;
mod images;
mod iptables;
mod kernel;
mod kubelet;
pub mod net;
mod rehearsal;
mod storage;
mod sysctl;

use std::sync::LazyLock;

use crate::findings::Check;
use crate::targets;

/// In the order of the report, which is also the order in which edits to one file are made.
const SHARED: &[Check] = &[
    cgroup::mounted::CHECK,
    cgroup::version::CHECK,
    cgroup::pids::CHECK,
    cgroup::memory::CHECK,
    cgroup::cpu::CHECK,
    cgroup::controllers::CHECK,
    cgroup::systemd::CHECK,
    cgroup::delegation::CHECK,
    kernel::cgroup_pids::CHECK,
    kernel::config::CHECK,
    kernel::version::CHECK,
    kernel::modules_dir::CHECK,
    kernel::modules::CHECK,
    kernel::next_boot::CHECK,
    sysctl::ip_forward::CHECK,
    sysctl::bridge_nf_call::CHECK,
    sysctl::rp_filter::CHECK,
    sysctl::arp::CHECK,
    sysctl::inotify::CHECK,
    sysctl::kernel_defaults::CHECK,
    sysctl::nodeport_range::CHECK,
    sysctl::limits::CHECK,
    iptables::installed::CHECK,
    iptables::backend::CHECK,
    iptables::version::CHECK,
    iptables::mixed_rules::CHECK,
    iptables::docker::CHECK,
    iptables::firewall::CHECK,
    containerd::installed::CHECK,
    containerd::config::CHECK,
    containerd::state::CHECK,
    containerd::service::CHECK,
    containerd::cri::CHECK,
    containerd::runtimes::CHECK,
    containerd::cgroup_driver::CHECK,
    containerd::sandbox_image::CHECK,
    containerd::cni_dir::CHECK,
    containerd::registry::CHECK,
    containerd::sockets::CHECK,
    images::registry::CHECK,
    images::present::CHECK,
    gpu::nouveau::CHECK,
    gpu::secure_boot::CHECK,
    gpu::driver::CHECK,
    gpu::version_match::CHECK,
    gpu::devices::CHECK,
    gpu::health::CHECK,
    gpu::xid::CHECK,
    gpu::link::CHECK,
    gpu::mig::CHECK,
    gpu::fabric::CHECK,
    gpu::persistence::CHECK,
    gpu::toolkit::CHECK,
    gpu::runtime::CHECK,
    gpu::cdi::CHECK,
    host::platform::CHECK,
    host::other_kubernetes::CHECK,
    host::resources::CHECK,
    host::rlimits::CHECK,
    host::hostname::CHECK,
    host::machine_id::CHECK,
    host::clock::CHECK,
    host::commands::CHECK,
    host::swap::CHECK,
    host::kmsg::CHECK,
    host::apparmor::CHECK,
    host::selinux::CHECK,
    host::agents::CHECK,
    host::reboot_required::CHECK,
    net::default_route::CHECK,
    net::hosts::CHECK,
    net::ports::CHECK,
    net::cidr_overlap::CHECK,
    net::resolv_conf::CHECK,
    net::proxy::CHECK,
    net::mtu::CHECK,
    net::manager::CHECK,
    net::offload::CHECK,
    net::leftovers::CHECK,
    net::cni_plugins::CHECK,
    storage::space::CHECK,
    storage::overlay::CHECK,
    storage::exec::CHECK,
    storage::propagation::CHECK,
    storage::mounts::CHECK,
    storage::drivers::CHECK,
    storage::etcd::CHECK,
    storage::etcd_latency::CHECK,
    kubelet::installed::CHECK,
    kubelet::config::CHECK,
    kubelet::reservations::CHECK,
    kubelet::pid_limit::CHECK,
    kubelet::certificate::CHECK,
    kubelet::service::CHECK,
    cluster::certificates::CHECK,
    cluster::reachable::CHECK,
    cluster::ca::CHECK,
    cluster::token::CHECK,
    cluster::settings::CHECK,
    cluster::version_skew::CHECK,
    cluster::node_name::CHECK,
    cluster::node_ready::CHECK,
    cluster::pods::CHECK,
    cluster::cordon::CHECK,
    rehearsal::pod::CHECK,
    rehearsal::network::CHECK,
    rehearsal::cni::CHECK,
    rehearsal::gpu::CHECK,
];

/// Those, with each target's own among them.
pub static CATALOGUE: LazyLock<Vec<Check>> = LazyLock::new(|| {
    let own = || targets::ALL.iter().flat_map(|target| target.table().checks);
    let after = |id| own().filter(move |(earlier, _)| *earlier == id).map(|(_, check)| *check);
    SHARED.iter().flat_map(|check| [*check].into_iter().chain(after(check.id))).collect()
});

pub fn find(id: &str) -> Option<&'static Check> {
    CATALOGUE.iter().find(|check| check.id == id)
}

/// Whether a check also holds for a Kubernetes that is no target. Each sets much else by itself.
pub fn is_for_any_kubernetes(check: &Check) -> bool {
    const IDS: &str = "cgroup.mounted cgroup.pids cgroup.memory cgroup.cpu cgroup.controllers kernel.cgroup-pids \
        kernel.version kernel.modules-dir sysctl.inotify host.platform host.other-kubernetes host.clock host.kmsg";
    crate::values::text::lists(IDS, check.id)
}

#[test]
fn ids_are_unique_and_needs_have_no_cycle() {
    fn depth(id: &str, seen: usize) -> usize {
        assert!(seen <= CATALOGUE.len(), "{id} needs itself");
        let check = find(id).unwrap_or_else(|| panic!("no check is called {id}"));
        check.needs.iter().map(|need| depth(need, seen + 1)).max().unwrap_or(seen)
    }
    let own: usize = targets::ALL.iter().map(|target| target.table().checks.len()).sum();
    assert_eq!(CATALOGUE.len(), SHARED.len() + own, "a check is to follow one that does not exist");
    for check in CATALOGUE.iter() {
        depth(check.id, 0);
        assert_eq!(CATALOGUE.iter().filter(|other| other.id == check.id).count(), 1, "{}", check.id);
    }
}
