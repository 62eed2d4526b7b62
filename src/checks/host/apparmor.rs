use crate::facts::{containers, distribution, programs, security};
use crate::findings::prelude::*;
use crate::fixes::install;
use crate::fixes::known_bad;
use crate::node::containerd;

const PARSER: &str = "apparmor_parser";

pub const CHECK: Check = Check {
    id: "host.apparmor",
    title: "With AppArmor on, its parser is installed, and containerd's profile works",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &[],
    explain: "containerd loads its AppArmor profile with apparmor_parser. Minimal images have AppArmor on in the \
        kernel and leave the parser out. Containers then run unconfined, and a pod that asks for a profile does not \
        start.\n\
        By hand: install the apparmor package (apparmor-parser on SUSE), and restart the runtime, which looks for the \
        parser only when it starts.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    if !security::apparmor_is_on(facts)? || containers::is_container(facts) {
        return Ok(Finding::skip("AppArmor is off, or the host is a container"));
    }
    if let Some(view) = known_bad::views(facts, CHECK.id)?.pop().filter(|_| programs::find(facts, PARSER).is_some()) {
        return Ok(Finding::from(view).advise("upgrade containerd, and reboot to load its new profile"));
    }
    let is_declined = containerd::config(facts).is_ok_and(|config| config.given(&["disable_apparmor"]).is_some());
    let view = match programs::find(facts, PARSER) {
        Some(parser) => View::pass("AppArmor's parser is installed").citing([Evidence::new(parser, "is installed")]),
        None if is_declined => View::pass("containerd is set not to use AppArmor"),
        None => View::warn(format!("AppArmor is on, and {PARSER} is not installed")),
    };
    let package = distribution::detect(facts).package_of(PARSER).to_owned();
    Ok(install::with_packages(facts, CHECK.id, view.into(), vec![package]))
}

#[test]
fn the_parser_matters_only_with_apparmor_on() {
    let suse = || Fixture::ready().program("/usr/bin/zypper").file("/etc/os-release", "ID=sles");
    let on = || suse().file("/sys/module/apparmor/parameters/enabled", "Y\n");
    CHECK.on(Fixture::ready()).is(Status::Skip, "");
    CHECK.on(on().program("/sbin/apparmor_parser")).is(Status::Pass, "installed");
    assert_eq!(CHECK.on(on()).is(Status::Warn, PARSER).actions()[1], "install the packages apparmor-parser");
    CHECK.on(on().remove("/proc")).is(Status::Unknown, "not running");
}
