use crate::facts::sysctl;
use crate::findings::prelude::*;
use crate::fixes::sysctl::requirement::{self, Rule, SysctlRequirement};
use crate::node::kubelet;
use crate::settings::{ProxyMode, Sysctl};

pub const CHECK: Check = Check {
    id: "sysctl.limits",
    title: "The kernel's tables are large enough, and the sysctls that the settings ask for are set",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "A full node needs process ids, open files, a keyring for each container, tracked connections and an entry for \
        each neighbour. Running out shows as \"cannot allocate memory\", \"disk quota exceeded\" or lost packets. The \
        defaults of current kernels suffice; old tuning guides often lower them. kube-proxy sizes conntrack by itself. \
        A table that is 95% full fails. \
        The `sysctls` setting asks for any other, as KEY=VALUE or KEY>=NUMBER.\n\
        By hand: set the value in a file in /etc/sysctl.d that sorts last, and run `sysctl --system`.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let pods = kubelet::max_pods(facts);
    let neighbours = (4 * pods).max(sysctl::neighbours(facts) * 5 / 4);
    let room_for_neighbours = Rule::AtLeast(neighbours, (2 * neighbours).max(8192));
    let mut requirements = vec![
        SysctlRequirement::new("kernel.pid_max", Rule::AtLeast(256 * pods, 4_194_304)).by_default(32768),
        SysctlRequirement::new("fs.file-max", Rule::AtLeast(512 * pods, 2_097_152)),
        SysctlRequirement::new("kernel.keys.root_maxkeys", Rule::AtLeast(10_001, 1_000_000)),
        SysctlRequirement::new("net.ipv4.neigh.default.gc_thresh3", room_for_neighbours).by_default(1024),
    ];
    if wanted.proxy_mode.value == ProxyMode::None {
        requirements.push(SysctlRequirement::new("net.netfilter.nf_conntrack_max", Rule::AtLeast(65_536, 131_072)));
    }
    for (key, used) in sysctl::usage(facts) {
        // Above 95%, a burst fills it.
        let least = used.saturating_add(used / 19);
        if sysctl::current(facts, key)?
            .and_then(|limit| limit.value.parse::<u64>().ok())
            .is_some_and(|limit| limit < least && limit > 0)
        {
            requirements.retain(|requirement| requirement.key != key);
            let ample = used.saturating_mul(2).min(if key == "kernel.pid_max" { 4_194_304 } else { u64::MAX });
            requirements.push(SysctlRequirement::new(key, Rule::AtLeast(least, ample)).or_it_fails());
        }
    }
    let asked = &facts.settings.sysctls;
    // Some exist only with their module, and only in the first network namespace.
    requirements.retain(|requirement| {
        !matches!(sysctl::current(facts, &requirement.key), Ok(None))
            && !asked.iter().any(|own| own.key == requirement.key)
    });
    let is_last = |(at, own): &(usize, &Sysctl)| !asked[at + 1..].iter().any(|later| later.key == own.key);
    for (_, own) in asked.iter().enumerate().filter(is_last) {
        let least = own.value.parse().ok().filter(|_| own.is_minimum);
        let rule = least.map_or(Rule::Is(own.value.clone()), |least| Rule::AtLeast(least, least));
        // Somebody who asks for a value wants it to last, so no default is counted on.
        let default = if own.is_minimum { "0" } else { "unset" };
        requirements.push(SysctlRequirement::new(&own.key, rule).by_default(default).or_it_fails());
    }
    Ok(requirement::judge(facts, &requirements, "the kernel's limits are high enough"))
}

#[test]
fn limits_warn_and_what_is_asked_for_fails() {
    let others = || Fixture::ready().sysctl("vm.max_map_count", "65530").sysctl("net.ipv4.tcp_rmem", "1\t2\t3\n");
    let host = |pids| others().sysctl("kernel.pid_max", pids);
    CHECK.on(host("32768")).is(Status::Pass, "high enough");
    let lowered = host("4096").file("/etc/sysctl.d/99-old.conf", "kernel.pid_max = 4096");
    CHECK.on(lowered).is(Status::Warn, "99-old.conf:1").fixed();
    let asked = "sysctls = ['vm.max_map_count>=262144', 'net.ipv4.tcp_rmem=1 2  3']";
    let trial = CHECK.with(host("32768"), asked).is(Status::Fail, "65530");
    assert_eq!(trial.actions(), ["set vm.max_map_count to 262144"]);
    trial.fixed();
    CHECK.on(Fixture::ready().remove("/proc")).is(Status::Unknown, "no file sets");
}

#[test]
fn a_table_that_is_nearly_full_fails() {
    let with = |count| {
        let host = Fixture::ready().file("/proc/sys/net/netfilter/nf_conntrack_max", "131072\n");
        CHECK.on(host.file("/proc/sys/net/netfilter/nf_conntrack_count", count))
    };
    with("100000\n").is(Status::Pass, "");
    assert_eq!(
        with("131072\n").is(Status::Fail, "nf_conntrack_max").actions(),
        ["set net.netfilter.nf_conntrack_max to 262144"]
    );
}
