use crate::facts::boot;
use crate::findings::prelude::*;

pub const CHECK: Check = Check {
    id: "host.reboot-required",
    title: "The distribution asks for no reboot",
    scope: Scope::EVERY_NODE,
    worst: Status::Warn,
    needs: &[],
    explain: "An update of the kernel or the C library protects nothing until the host has rebooted. Debian and Ubuntu say \
        so in /run/reboot-required, and SUSE in /run/reboot-needed. With dnf and yum, this compares the running kernel with \
        the one that boots next.\n\
        By hand: drain the node, and reboot it. `nodeready maintain --reboot` does both.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    if !facts.is_booted() {
        return Ok(Finding::skip("the host is not running"));
    }
    let view = match boot::asks_for_a_reboot(facts)? {
        Some(sign) => View::warn("updates are installed that take effect only after a reboot").citing([sign]),
        None => View::pass("no installed update needs a reboot"),
    };
    Ok(Finding::from(view).advise("reboot; on a member, with `nodeready maintain --reboot`"))
}

#[test]
fn the_distributions_flag_warns_and_holds_no_join_back() {
    CHECK.on(Fixture::ready()).is(Status::Pass, "");
    let trial = CHECK.on(Fixture::ready().file("/run/reboot-required", "")).is(Status::Warn, "/run/reboot-required");
    assert!(!trial.finding.awaits_reboot);
}
