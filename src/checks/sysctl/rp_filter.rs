use crate::facts::{self, routes};
use crate::findings::prelude::*;
use crate::fixes::sysctl;
use crate::fixes::sysctl::requirement::{self, Rule, SysctlRequirement};
use crate::settings::Cni;

const ALL: &str = "net.ipv4.conf.all.rp_filter";

pub const CHECK: Check = Check {
    id: "sysctl.rp-filter",
    title: "Reverse-path filtering suits the CNI",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &[],
    explain: "The kernel filters by the higher of a link's own rp_filter and that of `all`. Cilium's packets arrive by links \
        that the route back does not use, so it needs 0 for `all` and for its own links, on which systemd's pattern \
        net.ipv4.conf.*.rp_filter would set it again. Calico counts on strict filtering against spoofing, which a loose \
        `all` (2) overrides.\n\
        By hand: set net.ipv4.conf.all.rp_filter = 0, and give the host's own links the value that you want for them.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let most = match *wanted.cni {
        Some(Cni::Cilium) => 0,
        Some(Cni::Calico) => 1,
        _ => return Ok(Finding::skip("the CNI has no known requirement for rp_filter")),
    };
    let requirement = SysctlRequirement::new(ALL, Rule::AtMost(most)).by_default(0);
    let mut finding = requirement::judge(facts, &[requirement], "reverse-path filtering suits the CNI");
    // Strict in place of loose drops what comes back by another link.
    let has_several_uplinks = routes::uplinks(facts).is_ok_and(|links| links.len() > 1);
    let hazard = match most {
        0 => Some("interfaces that rely on net.ipv4.conf.all.rp_filter lose their protection against spoofing"),
        _ => has_several_uplinks.then_some("strict filtering may cut off a host that has several interfaces"),
    };
    finding.fix = finding.fix.map(|fix| fix.risking(Risk::Destructive, hazard));
    let by_pattern =
        facts::sysctl::at_boot(facts, "net.ipv4.conf.lxc0.rp_filter")?.filter(|set| most == 0 && set.value != "0");
    let Some(set) = by_pattern else { return Ok(finding) };
    let own =
        ["lxc*", "cilium_*"].map(|links| sysctl::lasting(&format!("net.ipv4.conf.{links}.rp_filter"), "0", Some(&set)));
    let later = View::warn("systemd turns reverse-path filtering on for each new interface, Cilium's too")
        .citing([set.evidence]);
    let fix =
        finding.fix.take().unwrap_or(Fix::new("", [])).and(Fix::new("turn rp_filter off for Cilium's interfaces", own));
    let later = View::combined(finding.after_reboot.take().into_iter().chain([later]).collect(), "");
    Ok(Finding { after_reboot: Some(later), ..finding }.fix(fix))
}

#[test]
fn each_cni_has_its_own_limit() {
    let with = |value| Fixture::ready().sysctl(ALL, value).file("/etc/sysctl.d/10-a.conf", &format!("{ALL}={value}"));
    CHECK.on(with("2")).is(Status::Skip, "no known requirement");
    CHECK.with(with("1"), "profile = 'calico'").is(Status::Pass, "suits");
    CHECK.with(with("2"), "profile = 'calico'").is(Status::Warn, "more than 1").risks(Risk::Safe).fixed();
    CHECK.with(with("1"), "profile = 'cilium'").is(Status::Warn, "more than 0").risks(Risk::Destructive).fixed();
    let by_pattern = with("0").file("/usr/lib/sysctl.d/50-default.conf", "net.ipv4.conf.*.rp_filter = 2\n");
    CHECK.with(by_pattern, "profile = 'cilium'").is(Status::Warn, "50-default.conf:1").risks(Risk::Safe).fixed();
    let looping = Fixture::ready().link("/etc/sysctl.d/a.conf", "a.conf");
    CHECK.with(looping, "profile = 'calico'").is(Status::Unknown, "links");
}
