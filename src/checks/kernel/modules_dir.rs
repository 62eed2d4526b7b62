use crate::facts::kernel::{self, Built};
use crate::facts::{boot, containers};
use crate::findings::prelude::*;
use crate::node::modules;

pub const CHECK: Check = Check {
    id: "kernel.modules-dir",
    title: "The running kernel still has its modules",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "Some upgrades remove the running kernel's files. The host keeps running, but can load no further \
        module, so the first pod fails on veth, and iptables says that a table does not exist. modprobe says \"Module \
        not found in directory\".\n\
        By hand: reboot into the kernel that is installed.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if containers::is_container(facts) {
        return Ok(Finding::skip("the host is a container, and uses the outer host's kernel modules"));
    }
    let release = kernel::release(facts)?;
    if !kernel::modules::are_gone(facts) {
        return Ok(View::pass(format!("the modules of {release} are installed")).into());
    }
    if kernel::build_config(facts).is_ok_and(|config| config.built("MODULES") == Built::Not) {
        return Ok(View::pass("the kernel is built without modules").into());
    }
    let is_in = |name: &str| kernel::modules::find(facts, name).is_ok_and(|module| module.is_in_kernel());
    let breaks = modules::modules(facts, wanted).iter().any(|needed| needed.is_required && !is_in(&needed.name));
    let now = View::new(Status::fault(breaks), format!("the modules of the running kernel, {release}, are gone"))
        .citing([Evidence::new(format!("/lib/modules/{release}"), "has no modules.dep")]);
    Ok(match boot::next_kernel(facts).filter(|next| kernel::installed(facts).contains(next)) {
        Some(next) => {
            let finding =
                Finding::new(now, View::pass(format!("the next boot uses kernel {next}, whose modules are installed")));
            Finding { awaits_reboot: breaks, ..finding }.advise(format!("reboot into {next}"))
        }
        // A kernel that the hypervisor brings may have all it needs built in.
        None if !breaks => View::pass("no module is installed, and none is needed").into(),
        None if kernel::build_config(facts).is_err() && kernel::modules::loaded(facts).is_empty() => {
            View::unknown(Error::failed("no module is installed or loaded, so the kernel may have them all built in"))
                .into()
        }
        None => Finding::from(now).advise("reinstall the kernel's package"),
    })
}

#[test]
fn a_replaced_kernel_awaits_a_reboot() {
    let gone = || Fixture::ready().remove("/lib/modules/6.12.0").remove(KERNEL_CONFIG);
    CHECK.on(Fixture::ready()).is(Status::Pass, "installed");
    let replaced = CHECK.on(gone().file("/lib/modules/6.12.9/modules.dep", "")).is(Status::Fail, "into 6.12.9");
    assert!(replaced.finding.awaits_reboot);
    CHECK.on(gone()).is(Status::Fail, "reinstall the kernel's package");
    CHECK.on(gone().file("/proc/modules", "")).is(Status::Unknown, "built in");
}
