use crate::facts::kernel::{self, Built};
use crate::facts::{machine, storage};
use crate::findings::prelude::*;
use crate::fixes::sysctl::requirement::{self, Rule, SysctlRequirement};
use crate::node::kubelet;
use crate::targets::{self, Key};

pub const CHECK: Check = Check {
    id: "sysctl.kernel-defaults",
    title: "The kubelet can set the kernel values that it requires, or finds them set",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "The kubelet sets six sysctls when it starts. With protectKernelDefaults, as the CIS benchmark asks, it only \
        compares them, and exits with \"invalid kernel flag\" if one differs, be it higher or lower. A node that once ran \
        without the flag keeps the values until its next reboot. In a container whose /proc/sys is read-only, it exits too.\n\
        By hand, in /etc/sysctl.d: vm.overcommit_memory = 1, vm.panic_on_oom = 0, kernel.panic = 10, \
        kernel.panic_on_oops = 1, kernel.keys.root_maxkeys = 1000000, kernel.keys.root_maxbytes = 25000000.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    let setting = kubelet::setting(facts, "protect-kernel-defaults", "protectKernelDefaults");
    let of_kubelet = setting.is_some_and(|set| set.value == "true");
    let is_protected = of_kubelet || targets::switch(facts, Key::ProtectKernelDefaults);
    // In a user namespace it goes on without them, if the feature gate says so. k3s sets that gate by itself.
    let has_the_gate = kubelet::item(facts, "feature-gates", "featureGates", "KubeletInUserNamespace")
        .is_some_and(|gate| gate.value == "true");
    let is_excused = has_the_gate || targets::table(facts).embeds_kubelet && machine::is_user_namespace(facts);
    let read_only = storage::mount_of(facts, "/proc/sys/kernel")
        .ok()
        .filter(|mount| mount.read_only && mount.point.starts_with("/proc") && !is_excused);
    if !is_protected && read_only.is_none() {
        return Ok(Finding::skip("the kubelet sets these sysctls itself"));
    }
    let panics_on_oops = kernel::build_config(facts).is_ok_and(|config| config.built("PANIC_ON_OOPS") == Built::In);
    // The value that is demanded, and the kernel's own.
    let requirements = [
        ("vm.overcommit_memory", 1, 0),
        ("vm.panic_on_oom", 0, 0),
        ("kernel.panic", 10, 0),
        ("kernel.panic_on_oops", 1, u32::from(panics_on_oops)),
        ("kernel.keys.root_maxkeys", 1_000_000, 1_000_000),
        ("kernel.keys.root_maxbytes", 25_000_000, 25_000_000),
    ];
    let requirements = requirements.map(|(key, value, default)| {
        SysctlRequirement::new(key, Rule::Is(u32::to_string(&value))).by_default(default).or_it_fails()
    });
    let finding = requirement::judge(facts, &requirements, "the kernel has the values that the kubelet requires");
    let Some((mount, now)) = read_only.zip(finding.now.clone().filter(View::is_fault)) else {
        return Ok(if is_protected { finding } else { finding.now.map_or_else(Finding::default, Finding::from) });
    };
    let view = View::fail(format!(
        "{} is read-only, so the kubelet cannot set the sysctls that it requires: {}",
        mount.point, now.summary
    ));
    let advice = "set those sysctls on the outer host, mount /proc/sys writable, or set the feature gate \
            KubeletInUserNamespace";
    Ok(Finding::from(view.citing([mount.evidence]).citing(now.evidence)).advise(advice))
}

#[test]
fn they_matter_only_with_the_flag() {
    let (host, on) = (|| Fixture::ready().sysctl("kernel.panic", "0"), "kubelet-arg = 'protect-kernel-defaults=true'");
    CHECK.on(host()).is(Status::Skip, "sysctls itself");
    let fixed = CHECK.with(host(), on).is(Status::Fail, "kernel.panic is 0, not 10").fixed();
    CHECK.with(fixed.remove("/proc/sys/kernel/panic"), on).is(Status::Pass, "requires");
    CHECK.with(Fixture::ready().file("/.dockerenv", ""), on).is(Status::Unknown, "has no");
}
