use serde_json::{Value, json};

use crate::facts::machine;
use crate::findings::prelude::*;
use crate::fixes::kubelet;
use crate::node;
use crate::node::capacity::{EVICTION, KUBE, SYSTEM};

/// Each tier's size and reserved share: in MiB and percent, and in CPUs and hundredths of a percent.
const OF_MEMORY: &[(u64, u64)] = &[(4 << 10, 25), (4 << 10, 20), (8 << 10, 10), (112 << 10, 6), (u64::MAX, 2)];
const OF_CPUS: &[(u64, u64)] = &[(1, 600), (1, 100), (2, 50), (u64::MAX, 25)];

pub const CHECK: Check = Check {
    id: "kubelet.reservations",
    title: "Memory and CPU are reserved for the system, and low memory evicts pods",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &[],
    explain: "By default pods may take all of a node's memory. One that leaks then starves the kubelet and sshd before \
        anything is evicted, and the node goes NotReady with all its pods. k3s has no memory threshold at all.\n\
        By hand: set kubeReserved, systemReserved and evictionHard in the kubelet's config. Naming one eviction threshold \
        zeroes the others, so write all five. With kubeadm they go into a patch, which `kubeadm upgrade node` has to be \
        given too. What you or the cluster have set is never overridden.",
    run: Run::Read(|facts, wanted| kubelet::guardrail(facts, || run(facts, wanted))),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let item = |(flag, key): (&str, &str), name| node::kubelet::item(facts, flag, key, name);
    let is_unset = |(flag, key): (&str, &str)| node::kubelet::setting(facts, flag, key).is_none();
    let is_reserved = |name| item(KUBE, name).or(item(SYSTEM, name)).is_some();
    let has_cpus = is_reserved("cpu") || !is_unset(("reserved-cpus", "reservedSystemCPUs"));
    let usual = wanted.table().eviction;
    let has_threshold = item(EVICTION, "memory.available").is_some() || is_unset(EVICTION) && usual.memory != "0%";
    let faults = [
        (is_reserved("memory"), "no memory is reserved for the system"),
        (has_cpus, "no CPU is reserved for the system"),
        (has_threshold, "no memory.available eviction threshold is set, so low memory evicts no pod"),
    ];
    let views = faults.iter().filter(|(holds, _)| !holds).map(|(_, fault)| View::warn(*fault));
    let finding =
        Finding::from(View::combined(views.collect(), "memory and CPU are reserved, and low memory evicts pods"));
    if !finding.status().is_fault() {
        return Ok(finding);
    }
    let (memory, cpus) = (machine::memory_mib(facts)?, machine::cpus(facts)?);
    // Google's tiers grow with the machine and Amazon's figure with its pods; the smaller is enough.
    let for_kubernetes = (tiered(memory, OF_MEMORY) / 100).min(255 + 11 * node::kubelet::max_pods(facts));
    let amounts = |memory: u64, millicores: u64| {
        let memory = (!is_reserved("memory")).then(|| ("memory", format!("{memory}Mi")));
        let cpu = (!has_cpus).then(|| ("cpu", format!("{millicores}m")));
        memory.into_iter().chain(cpu).collect::<Value>()
    };
    let thresholds = json!({
        "memory.available": format!("{}Mi", (memory / 20).clamp(100, 500)),
        "nodefs.available": usual.nodefs, "nodefs.inodesFree": "5%",
        "imagefs.available": usual.imagefs, "imagefs.inodesFree": "5%",
    });
    let proposed = [
        (KUBE, amounts(for_kubernetes, tiered(cpus, OF_CPUS) / 10)),
        (SYSTEM, amounts((memory / 20).min(256), 50)),
        (EVICTION, thresholds),
    ];
    let open = proposed.into_iter().filter(|(name, value)| is_unset(*name) && *value != json!({}));
    let settings: Vec<_> = open.map(|((flag, key), value)| (flag, key, value)).collect();
    // Our own file is written once, so what is still missing then is the operator's to add.
    let is_ours = |name: (&str, &str)| {
        node::kubelet::setting(facts, name.0, name.1).is_some_and(|set| set.source.to_string().contains("reservations"))
    };
    Ok(match settings.is_empty() || [KUBE, SYSTEM, EVICTION].into_iter().any(is_ours) {
        true => finding
            .advise("add the missing values to the existing kubeReserved, systemReserved or evictionHard settings"),
        false => finding.fix(kubelet::before_the_join(facts, "reservations", &settings)),
    })
}

fn tiered(amount: u64, tiers: &[(u64, u64)]) -> u64 {
    let take = |(left, sum): (u64, u64), (size, share): &(u64, u64)| {
        (left.saturating_sub(*size), sum.saturating_add(left.min(*size).saturating_mul(*share)))
    };
    tiers.iter().fold((amount, 0), take).1
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATCH: &str = "/etc/nodeready/kubeadm-patches/kubeletconfiguration0reservations+merge.yaml";
    const ON: &str = "profile = 'guardrails'\n";

    fn sized(host: Fixture) -> Fixture {
        host.file("/proc/meminfo", "MemTotal: 8388608 kB\n").file("/sys/devices/system/cpu/online", "0-3\n")
    }

    #[test]
    fn they_are_sized_from_the_host_with_all_five_thresholds() {
        CHECK.on(sized(Fixture::ready())).is(Status::Skip, "guardrails");
        let patch = CHECK.with(sized(Fixture::ready()), ON).is(Status::Warn, "no memory").fixed().text(PATCH);
        assert!(patch.contains(r#"kubeReserved: {"memory":"1465Mi","cpu":"80m"}"#), "{patch}");
        assert_eq!(patch.matches("fs.").count(), 4, "{patch}");
        CHECK.with(Fixture::ready(), ON).is(Status::Unknown, "cpu/online");
    }

    #[test]
    fn what_somebody_has_set_is_not_overridden() {
        let given = format!("{ON}kubelet-arg = ['system-reserved=memory=1Gi', 'eviction-hard=memory.available<1Gi']");
        let patch = CHECK.with(sized(Fixture::ready()), &given).is(Status::Warn, "no CPU").fixed().text(PATCH);
        assert!(patch.ends_with("\nkubeReserved: {\"cpu\":\"80m\"}\n"), "{patch}");
        CHECK.with(sized(Cluster::new().joined(Fixture::ready())), ON).is(Status::Warn, "drain").has_no_fix();
    }

    #[test]
    fn k3s_takes_a_drop_in_or_before_that_flags() {
        let new = CHECK.with(sized(Fixture::ready_for_k3s()), ON).is(Status::Warn, "evicts no pod").fixed();
        let drop_in = new.text("/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/10-nodeready-reservations.conf");
        assert!(drop_in.contains("kind:"));
        let old = sized(Fixture::ready_for_k3s()).prints("/usr/local/bin/k3s --version", "v1.30.4+k3s1");
        let flags = CHECK.with(old, ON).fixed().text("/etc/rancher/k3s/config.yaml.d/91-nodeready-reservations.yaml");
        assert!(flags.contains("=memory.available<409Mi,"));
    }
}
