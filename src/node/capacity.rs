//! What the Node will offer to pods, worked out as the kubelet does.

use serde::Serialize;

use super::{cluster, gpu, kubelet};
use crate::facts::machine::{self, count_cpus};
use crate::facts::{Facts, storage};
use crate::settings::{Source, Sourced};
use crate::targets;
use crate::values::{Error, Known, Quantity};

pub const KUBE: (&str, &str) = ("kube-reserved", "kubeReserved");
pub const SYSTEM: (&str, &str) = ("system-reserved", "systemReserved");
pub const EVICTION: (&str, &str) = ("eviction-hard", "evictionHard");
pub const GPU: &str = "nvidia.com/gpu";

/// Amounts are in millicores, in bytes, or whole things.
#[derive(Clone, Debug)]
pub struct Resource {
    pub name: String,
    pub sum: Known<Sum>,
}

#[derive(Clone, Debug)]
pub struct Sum {
    pub capacity: u64,
    pub less: Vec<Share>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Share {
    pub what: String,
    pub amount: u64,
    pub source: String,
}

impl Sum {
    pub fn allocatable(&self) -> u64 {
        self.less.iter().fold(self.capacity, |left, share| left.saturating_sub(share.amount))
    }
}

impl Resource {
    pub fn is_known_name(name: &str) -> bool {
        ["cpu", "memory", "ephemeral-storage", "pods", GPU].contains(&name) || name.starts_with("hugepages-")
    }

    pub fn amount(name: &str, quantity: Quantity) -> u64 {
        if name == "cpu" { quantity.milli() } else { quantity.whole() }
    }

    fn whole(name: &str, capacity: Known<u64>) -> Self {
        Self { name: name.to_owned(), sum: capacity.map(|capacity| Sum { capacity, less: Vec::new() }) }
    }
}

pub fn predict(facts: &Facts) -> Vec<Resource> {
    let (resource, huge_pages) = (|name: &str, sum| Resource { name: name.to_owned(), sum }, huge_pages(facts));
    let mut all = vec![resource("cpu", cpu_sum(facts)), resource("memory", memory_sum(facts, &huge_pages))];
    let isolation = kubelet::setting(facts, "local-storage-capacity-isolation", "localStorageCapacityIsolation");
    if isolation.is_none_or(|is_on| is_on.value != "false") {
        all.push(resource("ephemeral-storage", storage_sum(facts)));
    }
    all.extend(huge_pages.into_iter().map(|(name, bytes)| Resource::whole(&name, Ok(bytes))));
    let per_core = kubelet::setting(facts, "pods-per-core", "podsPerCore").and_then(|pods| pods.value.parse().ok());
    let by_cores = match per_core {
        Some(pods @ 1..) => machine::cpus(facts).map(|cpus| cpus.saturating_mul(pods)),
        _ => Ok(u64::MAX),
    };
    all.push(Resource::whole("pods", by_cores.map(|pods| pods.min(kubelet::max_pods(facts)))));
    if gpu::is_gpu_node(facts) {
        all.push(Resource::whole(GPU, gpu::driven(facts).map(|cards| cards.len() as u64)));
    }
    all
}

/// Why the cluster's reservations are not in the sums, if they are not.
pub fn caveat(facts: &Facts) -> Option<String> {
    let why = cluster::config(facts).err()?;
    let matters = targets::table(facts).shares_kubelet_config && kubelet::is_member(facts) != Ok(true);
    matters.then(|| format!("The cluster's own kubelet settings are not counted: {why}"))
}

fn cpu_sum(facts: &Facts) -> Known<Sum> {
    let millicores = |list: &str| Ok(count_cpus(list)?.saturating_mul(1000));
    let less = match kubelet::setting(facts, "reserved-cpus", "reservedSystemCPUs") {
        // It takes the place of both reservations.
        Some(list) if !list.value.is_empty() => vec![share("reservedSystemCPUs", &list, millicores)?],
        _ => reservations(facts, "cpu")?,
    };
    Ok(Sum { capacity: machine::cpus(facts)?.saturating_mul(1000), less })
}

fn memory_sum(facts: &Facts, huge_pages: &[(String, u64)]) -> Known<Sum> {
    let capacity = machine::memory_kib(facts, "MemTotal")?.saturating_mul(1024);
    let mut less = reservations(facts, "memory")?;
    less.extend(threshold(facts, "memory.available", capacity, targets::table(facts).eviction.memory)?);
    for (name, bytes) in huge_pages.iter().filter(|(_, bytes)| *bytes > 0) {
        less.push(Share { what: name.clone(), amount: *bytes, source: HUGE_PAGES.to_owned() });
    }
    Ok(Sum { capacity, less })
}

fn storage_sum(facts: &Facts) -> Known<Sum> {
    let capacity = storage::space_for(facts, &kubelet::folder(facts))?.bytes;
    let mut less = reservations(facts, "ephemeral-storage")?;
    less.extend(threshold(facts, "nodefs.available", capacity, targets::table(facts).eviction.nodefs)?);
    Ok(Sum { capacity, less })
}

fn reservations(facts: &Facts, name: &str) -> Known<Vec<Share>> {
    let read = |text: &str| text.parse().map(|quantity| Resource::amount(name, quantity)).map_err(Error::failed);
    let one = |(flag, key): (&str, &str)| Some(share(key, &kubelet::item(facts, flag, key, name)?, read));
    [KUBE, SYSTEM].into_iter().filter_map(one).collect()
}

/// What a hard eviction threshold keeps free; `None` where it is off.
pub fn threshold(facts: &Facts, signal: &str, capacity: u64, default: &str) -> Known<Option<Share>> {
    let (flag, key) = EVICTION;
    // Setting one threshold drops the defaults of all others, unless a drop-in sets it: those are merged in.
    let replaces = match kubelet::is_member(facts) == Ok(true) {
        true => kubelet::configs(facts).first().is_some_and(|config| config.value[key].is_object()),
        false => targets::table(facts).shares_kubelet_config && kubelet::setting(facts, flag, key).is_some(),
    };
    let merges =
        kubelet::setting(facts, "", "mergeDefaultEvictionSettings").is_some_and(|merges| merges.value == "true");
    let has_default = kubelet::flag(facts, flag).is_none() && (!replaces || merges);
    let assumed = has_default.then(|| Sourced::new(default.to_owned(), Source::Assumed));
    let Some(given) = kubelet::item(facts, flag, key, signal).or(assumed) else { return Ok(None) };
    let share = share(&format!("{key} {signal}<{}", given.value), &given, |text| amount_of(text, capacity))?;
    Ok((share.amount > 0).then_some(share))
}

fn huge_pages(facts: &Facts) -> Vec<(String, u64)> {
    let size = |folder: &String| {
        let kib: u64 = folder.strip_prefix("hugepages-")?.strip_suffix("kB")?.parse().ok()?;
        let pages: u64 = facts.value(&format!("{HUGE_PAGES}/{folder}/nr_hugepages"))?.parse().ok()?;
        let bytes = kib.checked_mul(1024)?;
        Some((format!("hugepages-{}", Quantity::binary(bytes)), bytes.saturating_mul(pages)))
    };
    facts.names_in(HUGE_PAGES).unwrap_or_default().iter().filter_map(size).collect()
}

const HUGE_PAGES: &str = "/sys/kernel/mm/hugepages";

fn share(what: &str, Sourced { value, source }: &Sourced<String>, read: impl Fn(&str) -> Known<u64>) -> Known<Share> {
    let source = if *source == Source::Assumed { "the default".to_owned() } else { source.to_string() };
    Ok(Share { what: what.to_owned(), amount: read(value).map_err(|why| why.context(&source))?, source })
}

fn amount_of(threshold: &str, capacity: u64) -> Known<u64> {
    match threshold.trim().strip_suffix('%') {
        // Both turn it off.
        Some("0" | "100") => Ok(0),
        // The kubelet keeps the share in 32 bits, which on a large disk is off by kilobytes.
        Some(percent) => percent
            .parse::<f32>()
            .map(|percent| (capacity as f64 * f64::from(percent / 100.0)) as u64)
            .map_err(|_| Error::failed(format!("`{threshold}` is not a valid percentage"))),
        None => threshold.parse().map(Quantity::whole).map_err(Error::failed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::fixture::*;

    const MIB: u64 = 1 << 20;

    fn allocatable(host: Fixture, settings: &str, name: &str) -> Known<u64> {
        let host = host.file("/proc/meminfo", "MemTotal: 4194304 kB\n").file("/sys/devices/system/cpu/online", "0-3\n");
        host.with_facts(settings, |facts| {
            predict(facts).into_iter().find(|one| one.name == name).unwrap().sum.map(|sum| sum.allocatable())
        })
    }

    #[test]
    fn naming_one_threshold_drops_the_others() {
        let memory = |host, settings| allocatable(host, settings, "memory");
        assert_eq!(memory(Fixture::ready(), ""), Ok(3996 * MIB));
        assert_eq!(memory(Fixture::ready(), "kubelet-arg = 'eviction-hard=nodefs.available<1%'"), Ok(4096 * MIB));
        assert_eq!(memory(Fixture::ready_for_k3s(), ""), Ok(4096 * MIB));
        let member = |config: &str| {
            Cluster::new().joined(Fixture::ready()).file(crate::node::kubelet::CONFIG, &kubelet_config(config))
        };
        assert_eq!(memory(member("evictionHard: {nodefs.available: 1%}"), ""), Ok(4096 * MIB));
        assert_eq!(memory(member("evictionHard: {}\nmergeDefaultEvictionSettings: true"), ""), Ok(3996 * MIB));
    }

    #[test]
    fn reservations_and_huge_pages_come_off() {
        let reserved =
            "kubelet-arg = ['kube-reserved=cpu=100m,memory=1Gi', 'system-reserved=cpu=0.5', 'pods-per-core=5']";
        let huge = || Fixture::ready().file("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", "10\n");
        let sums = ["cpu", "memory", "hugepages-2Mi", "pods"].map(|name| allocatable(huge(), reserved, name).unwrap());
        assert_eq!(sums, [3400, 2952 * MIB, 20 * MIB, 20]);
        let both = "kubelet-arg = ['kube-reserved=cpu=1', 'reserved-cpus=0,2-3']";
        assert_eq!(allocatable(huge(), both, "cpu"), Ok(1000));
        let why = allocatable(huge(), "kubelet-arg = 'kube-reserved=memory=1GB'", "memory").unwrap_err();
        assert!(why.to_string().contains("`1GB` is no quantity"));
    }

    #[test]
    fn a_percentage_has_the_kubelets_rounding_error() {
        assert_eq!(amount_of("10%", 100 << 30), Ok(10_737_418_400));
    }
}
