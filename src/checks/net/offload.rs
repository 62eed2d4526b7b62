use crate::facts::{machine, programs, routes, services};
use crate::findings::prelude::*;
use crate::fixes::install;
use crate::node::kubelet;
use crate::plan::Task;

const FEATURES: [&str; 2] = ["tx-udp_tnl-segmentation", "tx-udp_tnl-csum-segmentation"];

pub const CHECK: Check = Check {
    id: "net.offload",
    title: "The network adapter has no known fault with VXLAN's checksums",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &[],
    explain: "VMware's vmxnet3 offers to segment and checksum tunnelled packets, and gets those of a CNI's VXLAN \
        wrong. Ping between pods of two nodes works, and TCP and DNS time out.\n\
        By hand: `ethtool -K LINK tx-udp_tnl-segmentation off tx-udp_tnl-csum-segmentation off`, and the same from a \
        udev rule, since it does not survive a reboot.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let has_vxlan = crate::node::modules::modules(facts, wanted).iter().any(|module| module.name == "vxlan");
    if machine::is_image(facts)
        || !has_vxlan && !routes::links(facts)?.iter().any(|link| link == "flannel.1" || link.contains("vxlan"))
    {
        return Ok(Finding::skip("no VXLAN is known to be in use"));
    }
    let mut links = routes::links(facts)?;
    links.retain(|link| routes::link_driver(facts, link).as_deref() == Some("vmxnet3"));
    let states: Vec<_> = links.iter().map(|link| (link, routes::link_feature(facts, link, FEATURES[0]))).collect();
    if states.iter().all(|(_, state)| state.as_ref().is_ok_and(|state| state.ends_with("[fixed]"))) {
        return Ok(View::pass("no adapter is known to corrupt VXLAN's checksums").into());
    }
    let ethtool = programs::find(facts, "ethtool");
    let switch = |link: &str, to: &str| {
        [ethtool.as_deref().unwrap_or_default(), "-K", link, FEATURES[0], to, FEATURES[1], to].map(str::to_owned)
    };
    let mut changes = Vec::new();
    let judge = |(link, state): (&String, Known<String>)| match state {
        Ok(state) if state.contains(": on") => {
            changes.push(Task::new(switch(link, "off")).undone_by_running(Task::new(switch(link, "on"))).into());
            View::warn(format!("{link} is a vmxnet3 adapter that offloads VXLAN, and may corrupt its checksums"))
                .citing([Evidence::new(format!("ethtool -k {link}"), state)])
        }
        state => View::or_unknown(state.map(|_| View::pass(""))),
    };
    let now = View::combined(states.into_iter().map(judge).collect(), "vmxnet3 does not offload VXLAN");
    let turns_it_off = |line: &str| line.contains(FEATURES[0]) || line.contains("tx-checksum-ip-generic");
    let later = match services::run_at_boot(facts, turns_it_off) {
        Some(line) => View::pass("the offload is turned off at boot").citing([line]),
        None => {
            let command = switch("$name", "off").join(" ");
            let rule = format!("ACTION==\"add\", SUBSYSTEM==\"net\", DRIVERS==\"vmxnet3\", RUN+=\"{command}\"\n");
            changes
                .push(Change::edit("/etc/udev/rules.d/90-nodeready-vmxnet3.rules", Edit::ours(Grammar::Lines, &rule)));
            View::warn("vmxnet3 will offload VXLAN after a reboot, and may corrupt its checksums")
        }
    };
    let finding = Finding::new(now, later);
    let fix = Fix::new("turn off the adapter's VXLAN offload, now and at boot", changes).risking(
        Risk::Restart,
        (kubelet::is_member(facts) == Ok(true)).then_some("traffic on the interface may pause briefly"),
    );
    Ok(match ethtool {
        Some(_) => finding.fix(fix),
        None => install::with_packages(facts, CHECK.id, finding, vec!["ethtool".to_owned()]),
    })
}

#[test]
fn only_vmxnet3_under_vxlan_and_only_where_it_offloads() {
    let with = |driver: &str, state: &str| {
        let host = Fixture::ready_for_k3s().networked().program("/usr/sbin/ethtool");
        let host = host.link("/sys/class/net/eth0/device/driver", driver);
        host.prints("ethtool --show-features eth0", &format!("{}: {state}\n", FEATURES[0]))
    };
    CHECK.on(with("../virtio_net", "on")).is(Status::Pass, "no adapter");
    CHECK.on(with("../vmxnet3", "off [fixed]")).is(Status::Pass, "no adapter");
    CHECK.with(with("../vmxnet3", "on"), "profile = 'calico'").is(Status::Skip, "no VXLAN");
    assert_eq!(CHECK.on(with("../vmxnet3", "on")).is(Status::Warn, "eth0 is a vmxnet3").actions().len(), 1);
    CHECK.on(with("../vmxnet3", "off")).is(Status::Warn, "after a reboot").fixed();
    CHECK.on(with("../vmxnet3", "on").remove("/proc/cmdline")).is(Status::Unknown, "cmdline");
}
