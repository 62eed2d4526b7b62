use crate::facts::{machine, routes};
use crate::findings::prelude::*;
use crate::node::cni;
use crate::targets::{self, Key};

/// Each overlay's link, and the bytes that it wraps around a packet.
const OVERLAYS: &[(&str, u32)] = &[
    ("flannel.1", 50),
    ("flannel-v6.1", 70),
    ("flannel-wg", 60),
    ("vxlan.calico", 50),
    ("vxlan-v6.calico", 70),
    ("wireguard.cali", 60),
];

pub const CHECK: Check = Check {
    id: "net.mtu",
    title: "The overlay's packets fit the network interface's MTU",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &["net.default-route"],
    explain: "An overlay wraps each packet, so its MTU has to be smaller than that of the host's interface. If it is \
        not, ping and DNS work, and TLS handshakes hang. That happens when the CNI has a fixed MTU and this node's \
        MTU is smaller than the others', as on a VPN or in some clouds. IPv6 needs 1280 bytes inside the overlay.\n\
        By hand: lower the MTU in the CNI's own settings, or raise the interface's; then recreate the pods.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if machine::is_image(facts) {
        return Ok(Finding::skip("this is a disk image, and each clone will have its own network"));
    }
    let link = match targets::value(facts, Key::PodNetworkLink) {
        Some(link) => link,
        None => {
            routes::default(facts)?
                .ok_or(Error::absent("there is no default route, so the interface to check is unknown"))?
                .link
        }
    };
    // The cluster may run over another link than the default route's, so only what fits none is sure to be too large.
    let uplinks = routes::uplinks(facts)?;
    let largest = uplinks.iter().chain([&link]).filter_map(|link| routes::mtu(facts, link)).max_by_key(|(mtu, _)| *mtu);
    let (room, evidence) = largest.ok_or(Error::failed(format!("the MTU of {link} cannot be read")))?;
    let mut views = Vec::new();
    for (name, wrapping) in OVERLAYS {
        if let Some((mtu, own)) = routes::mtu(facts, name).filter(|(mtu, _)| mtu.saturating_add(*wrapping) > room) {
            let fits = room.saturating_sub(*wrapping);
            views.push(
                View::fail(format!("{name} has the MTU {mtu}, but the host's interface has room for only {fits}"))
                    .citing([own]),
            );
        }
    }
    if let Ok(Some(network)) = cni::network(facts, &cni::folder(facts))
        && let Some(mtu) = network.mtu.filter(|mtu| *mtu > room.into())
    {
        views.push(
            View::warn(format!("pods get the MTU {mtu}, but the host's interface has the MTU {room}"))
                .citing([network.evidence]),
        );
    }
    if *wanted.ipv6 && (wanted.flannel.is_some() || wanted.cni.is_some()) && room < 1280 + 50 {
        views.push(View::fail(format!("an MTU of {room} leaves less than IPv6's 1280 inside an overlay")));
    }
    let view = View::combined(views, format!("the interface's MTU, {room}, is large enough for the pods' packets"))
        .citing([evidence]);
    Ok(Finding::from(view).advise("lower the MTU in the CNI's settings, or raise the MTU of the host's interface"))
}

#[test]
fn an_overlay_needs_room_for_its_wrapping() {
    let with = |mtu| Fixture::ready().networked().file("/sys/class/net/flannel.1/mtu", mtu);
    CHECK.on(with("1450")).is(Status::Pass, "1500");
    CHECK.on(with("1500")).is(Status::Fail, "room for only 1450");
    CHECK.on(with("1450").file("/etc/cni/net.d/a.conf", r#"{"type": "calico", "mtu": 8950}"#)).is(Status::Warn, "8950");
    let narrow = with("1230").file("/sys/class/net/eth0/mtu", "1280");
    CHECK.with(narrow, "ipv6 = true\ncni = 'flannel'").is(Status::Fail, "IPv6");
    CHECK.on(with("1450").remove("/sys/class/net/eth0")).is(Status::Unknown, "eth0");
}
