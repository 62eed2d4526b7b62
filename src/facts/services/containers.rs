//! Containers and virtual machines on this host, which a change could disturb.

use crate::facts::Facts;
use crate::facts::storage::mounts;
use crate::facts::system::env_file;
use crate::host::Tracked;
use crate::values::{Known, path};

/// The process that supervises each container: containerd's (so also Docker's and k3s's), CRI-O's and Podman's.
const SUPERVISORS: &[&str] = &["containerd-shim", "conmon"];

/// Bridges that a CNI or Docker makes, and whose traffic is meant to be filtered.
const CONTAINER_BRIDGES: &[&str] = &["cni*", "cbr0", "kube-bridge", "docker*", "br-????????????", "podman*", "weave"];

/// The files by which container managers tell a container what it is.
const MARKERS: &[&str] = &["/run/systemd/container", "/run/.containerenv", "/.dockerenv"];

pub fn any_run(facts: &Facts) -> Known<bool> {
    if mounts::all(facts)?.iter().any(|mount| mount.point.contains("/io.containerd.runtime.")) {
        return Ok(true);
    }
    Ok(super::processes(facts)?.iter().any(|name| SUPERVISORS.iter().any(|supervisor| name.starts_with(supervisor))))
}

/// Whether containerd runs pods, as against Docker's containers.
pub fn pods_run(facts: &Facts) -> bool {
    let is_pod = |point: &str| point.contains("/io.containerd.runtime.") && point.contains("/k8s.io/");
    mounts::all(facts).is_ok_and(|mounts| mounts.iter().any(|mount| is_pod(&mount.point)))
}

/// Null where it is not set.
pub fn docker_setting(facts: &Facts, key: &str) -> serde_json::Value {
    let config = facts.value("/etc/docker/daemon.json").and_then(|json| json.parse::<serde_json::Value>().ok());
    config.unwrap_or_default()[key].clone()
}

/// Whether the host is itself a container.
pub fn is_container(facts: &Facts) -> bool {
    facts.remember("is container", || {
        // A disk that was made from a container image keeps these files. They count unless that can be shown.
        MARKERS.iter().any(|path| facts.exists(path)) && !Tracked::during(|| has_booted_the_kernel(facts)).unchecked()
    })
}

/// Only the first PID namespace has the kernel's threads. A container that shares it has a root of its own.
fn has_booted_the_kernel(facts: &Facts) -> bool {
    facts.value("/proc/2/comm").as_deref() == Some("kthreadd") && mounts::root_is_that_of_init(facts)
}

/// Whether a network link of this kind exists, such as a bridge, which unloading its module would destroy.
pub fn has_link_of_kind(facts: &Facts, kind: &str) -> bool {
    let is_of_kind =
        |file: &String| env_file::variable(facts, file, "DEVTYPE").ok().flatten().is_some_and(|own| own.value == kind);
    facts.glob("/sys/class/net/*/uevent").map_or(true, |files| files.iter().any(is_of_kind))
}

/// Bridges that carry somebody else's traffic, such as that of virtual machines.
pub fn foreign_bridges(facts: &Facts) -> Known<Vec<String>> {
    let bridges = facts.glob("/sys/class/net/*/bridge")?;
    let names = bridges.iter().map(|bridge| path::name(path::parent(bridge)).to_owned());
    Ok(names.filter(|name| !CONTAINER_BRIDGES.iter().any(|pattern| path::matches(pattern, name))).collect())
}

#[test]
fn a_marker_that_an_image_left_does_not_make_a_container() {
    use crate::node::fixture::{Fixture, MOUNTS};

    let disk = "29 1 254:0 / / rw - ext4 /dev/vda rw\n";
    for marker in MARKERS {
        let is_one = |second: &str, own_root: &str| {
            let host = Fixture::ready().file(marker, "").file("/proc/2/comm", second);
            host.file(MOUNTS, disk).file("/proc/self/mountinfo", own_root).also_in_a_snapshot("", is_container)
        };
        assert!(!is_one("kthreadd\n", disk));
        assert!(!is_one("kthreadd\n", "412 380 254:0 / / ro - ext4 /dev/vda rw\n"), "a unit with ProtectSystem");
        assert!(is_one("sh\n", disk));
        assert!(is_one("kthreadd\n", "90 80 0:52 / / rw - overlay overlay rw\n"), "docker run --pid=host");
        assert!(is_one("kthreadd\n", "90 80 254:0 /var/lib/machines/a / rw - ext4 /dev/vda rw\n"));
        assert!(is_one("kthreadd\n", ""));
    }
}

#[test]
fn a_snapshot_that_holds_only_the_marker_is_of_a_container() {
    let host = crate::node::fixture::Fixture::ready().file(MARKERS[0], "").file("/proc/2/comm", "sh\n");
    let snapshot = host.snapshot(|host| assert_eq!(host.has(MARKERS[0]), Ok(true)));
    let settings = crate::settings::Settings::from_toml("").unwrap().on(&snapshot);
    let answer = Tracked::during(|| is_container(&Facts::new(&snapshot, &settings)));
    assert_eq!((answer.unread(), *answer), (None, true));
}
