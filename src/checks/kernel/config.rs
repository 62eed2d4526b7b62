use crate::facts::cgroups::{self, Mode};
use crate::facts::kernel::{self, Built};
use crate::facts::modules::Presence;
use crate::findings::prelude::*;
use crate::node::modules;

pub const CHECK: Check = Check {
    id: "kernel.config",
    title: "The kernel is built with what containers and this cluster need",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "Containers need namespaces, seccomp and several cgroup features, and the proxy mode and the CNI need \
        parts of netfilter and some link types. Distribution kernels have them all; kernels for boards and appliances \
        often do not. A missing CFS_BANDWIDTH, say, shows only when the first pod with a CPU limit fails to start.\n\
        The config is read from /proc/config.gz or /boot. Where there is none, this is unknown, which blocks nothing. \
        To fix a failure, boot a kernel that has the symbols named.",
    run: Run::Read(run),
};

const ALWAYS: &str = "NAMESPACES NET_NS PID_NS IPC_NS UTS_NS CGROUPS CGROUP_SCHED FAIR_GROUP_SCHED CFS_BANDWIDTH CPUSETS MEMCG \
    SECCOMP SECCOMP_FILTER KEYS POSIX_MQUEUE INET NETFILTER";
const ON_V1: &str = "CGROUP_CPUACCT CGROUP_DEVICE CGROUP_FREEZER";
/// v2 has no device controller: runc attaches a BPF program instead.
const ON_V2: &str = "CGROUP_BPF BPF_SYSCALL";

/// The config symbols that must be built in or be modules.
pub(super) fn symbols<'a>(facts: &'a Facts, wanted: &Wanted) -> Vec<&'a str> {
    let for_mode = match cgroups::layout(facts).ok().and_then(|cgroups| cgroups.mode) {
        Some(Mode::V1 | Mode::Hybrid) => ON_V1,
        Some(Mode::V2) => ON_V2,
        None => "",
    };
    let asked = facts.settings.kernel_symbols.iter().map(|symbol| symbol.trim_start_matches("CONFIG_"));
    let needed = ALWAYS.split_whitespace().chain(for_mode.split_whitespace());
    needed.chain(asked).chain(wanted.ipv6.then_some("IPV6")).collect()
}

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let config = kernel::build_config(facts)?;
    let unbuilt = symbols(facts, wanted).into_iter().filter(|symbol| config.built(symbol) == Built::Not);
    let mut missing: Vec<_> =
        unbuilt.map(|symbol| (format!("CONFIG_{symbol}"), config.evidence(symbol), true)).collect();
    for needed in modules::modules(facts, wanted) {
        let Ok(module) = kernel::modules::find(facts, &needed.name) else { continue };
        if module.presence == Presence::NotBuilt && !module.loaded {
            missing.push((module.name, module.evidence, needed.is_required));
        }
    }
    if missing.is_empty() {
        let evidence = Evidence::new(&config.path, "was read");
        return Ok(View::pass("the kernel has every feature that is needed").citing([evidence]).into());
    }
    let status = Status::fault(missing.iter().any(|(.., is_required)| *is_required));
    let view =
        View::new(status, format!("the kernel is built without {}", and_list(missing.iter().map(|(name, ..)| name))));
    Ok(Finding::from(view.citing(missing.into_iter().map(|(_, evidence, _)| evidence)))
        .advise("boot a kernel that is built with those options, such as the distribution's own"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn needs_follow_the_cgroup_mode() {
        CHECK.on(Fixture::ready().drop_lines(KERNEL_CONFIG, "CGROUP_DEVICE")).is(Status::Pass, "");
        CHECK.on(Fixture::ready_on_v1().drop_lines(KERNEL_CONFIG, "BPF")).is(Status::Pass, "");
        let unset = Fixture::ready().replace(KERNEL_CONFIG, "CONFIG_CGROUP_BPF=y", "# CONFIG_CGROUP_BPF is not set");
        CHECK.on(unset).is(Status::Fail, "config-6.12.0:19 # CONFIG_CGROUP_BPF is not set");
    }

    #[test]
    fn needs_follow_the_proxy_mode() {
        CHECK.with(Fixture::ready(), "profile = 'ipvs'").is(Status::Fail, "CONFIG_IP_VS");
    }

    #[test]
    fn a_missing_or_empty_config_is_unknown() {
        CHECK.on(Fixture::ready().remove(KERNEL_CONFIG)).is(Status::Unknown, "/proc/config.gz");
        CHECK.on(Fixture::ready().file(KERNEL_CONFIG, "")).is(Status::Unknown, "not a whole kernel config");
    }
}
