//! What a reset would destroy that is not this node's.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::remains::OTHER_ENGINES;
use crate::facts::{Facts, containers, mounts, services};
use crate::node::kubelet;
use crate::targets;
use crate::targets::erasure::{ALL, Erasure, Reach, is_within};
use crate::targets::reset::{KUBELETS, Reset};
use crate::values::text::and_list;
use crate::values::{ErrorKind, Known, path};

const LOCAL_PATH: &str = "/opt/local-path-provisioner";
const LEASES: &str = "/var/lib/cni/networks";
/// Like the targets' own, these keep their pods in the kubelet's usual folder, or in /run/k3s.
const RKE2_SERVICES: [&str; 2] = ["rke2-server", "rke2-agent"];
const MOST_NAMED: usize = 5;

/// The reset, if there is one, and why the node is not to be reset as it stands. What cannot be read is a reason.
pub fn assess(facts: &Facts, may_be_control_plane: bool) -> (Option<Reset>, Vec<String>) {
    let (mut reset, mut reasons) = (None, Vec::new());
    let mut look = || {
        let sign = control_plane_sign(facts)?;
        reasons.extend(sign.iter().filter(|_| !may_be_control_plane).map(|sign| {
            format!(
                "it is a control-plane node ({sign}), and its etcd member would be removed too: pass --control-plane \
                 to confirm"
            )
        }));
        if !kubelet::is_member(facts)? && containers::pods_run(facts) {
            reasons.push(
                "pods run here, but the host has not joined with kubeadm or k3s: their network rules and volumes may \
                 belong to another Kubernetes installation"
                    .to_owned(),
            );
        }
        reset = targets::of(facts).reset(facts, may_be_control_plane || sign.is_some())?;
        let erasures = reset.as_ref().map_or(&[][..], |reset| &reset.erasures);
        reasons.extend(foreign_data(facts, erasures)?);
        if let Some(reset) = &reset {
            let found = [foreign_mounts(facts, erasures)?, neighbours(facts, erasures)?, reset.refusals.clone()];
            reasons.extend(found.concat());
        }
        Known::Ok(())
    };
    match look() {
        Ok(()) => {}
        // It says what is missing, and what to do.
        Err(why) if why.is(ErrorKind::Absent) => reasons.push(why.to_string()),
        Err(why) => reasons.push(format!("cannot tell what the reset would erase: {why}")),
    }
    (reset, reasons)
}

fn control_plane_sign(facts: &Facts) -> Known<Option<String>> {
    let paths: Vec<_> = targets::ALL.iter().map(|target| target.control_plane_paths(facts)).collect::<Known<_>>()?;
    for sign in paths.concat() {
        if facts.has(&sign)? {
            return Ok(Some(sign));
        }
    }
    Ok(None)
}

/// Local-path volumes count wherever they lie: without the Node, nothing reaches them.
fn foreign_data(facts: &Facts, erasures: &[Erasure]) -> Known<Vec<String>> {
    let mounts = mounts::points(facts)?;
    let own: Vec<_> = targets::ALL.iter().map(|target| target.volume_folders(facts)).collect::<Known<_>>()?;
    let mut volumes: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for folder in [LOCAL_PATH.to_owned()].into_iter().chain(own.concat()) {
        let names = facts.names_in(&folder)?.into_iter().filter(|name| name != "lost+found");
        volumes.entry(facts.canonical(&folder)?).or_default().extend(names);
    }
    let mut strangers = BTreeSet::new();
    for erasure in erasures {
        strangers.extend(erasure.strangers(facts, &mounts)?);
        for volume in erasure.volumes(facts, &mounts)? {
            volumes.entry(path::parent(&volume).to_owned()).or_default().insert(path::name(&volume).to_owned());
        }
    }
    volumes.retain(|_, names| !names.is_empty());
    strangers.retain(|stranger| !volumes.contains_key(stranger));
    let of_volumes = volumes.iter().map(|(folder, names)| {
        let names = some_of(names);
        format!(
            "{folder} holds the data of local-path volumes ({names}): delete their PersistentVolumeClaims, or move \
             the folder away"
        )
    });
    let of_strangers = (!strangers.is_empty()).then(|| {
        let paths = some_of(&strangers);
        format!("the reset would erase files that may not belong to this node, {paths}: move them away, or delete them")
    });
    Ok(of_volumes.chain(of_strangers).collect())
}

/// Neither reset stops at a mount. The pods' volumes we unmount, and the runtime's own go with its pods.
fn foreign_mounts(facts: &Facts, erasures: &[Erasure]) -> Known<Vec<String>> {
    let ours = BTreeSet::from_iter(volumes(facts)?);
    // What is mounted within a container's root is a volume that has leaked from it.
    let is_the_runtimes = |point: &str| {
        point.contains("/containerd/io.containerd.") && !point.contains("/rootfs/")
            || point.contains("/containerd/tmpmounts/containerd-mount")
            || point.starts_with("/run/netns/cni-")
    };
    let is_hit = |point: &str| {
        erasures.iter().any(|one| match one.reach {
            Reach::Mounts => point.starts_with(&one.path),
            // A disk of its own is judged by what is on it, where we know what belongs there.
            _ => one.holds(point) || one.path == point && one.own == ALL,
        })
    };
    let is_foreign = |point: &String| !ours.contains(point) && !is_the_runtimes(point);
    let hit: BTreeSet<_> =
        mounts::points(facts)?.into_iter().filter(is_foreign).filter(|point| is_hit(point)).collect();
    let reason =
        || format!("the reset would erase or unmount what is mounted on {}: unmount that first", some_of(&hit));
    Ok(Vec::from_iter((!hit.is_empty()).then(reason)))
}

/// Other programs that keep their state in the same folders.
fn neighbours(facts: &Facts, erasures: &[Erasure]) -> Known<Vec<String>> {
    let mut services: BTreeSet<_> =
        targets::all_services().into_iter().chain(RKE2_SERVICES).map(str::to_owned).collect();
    let table = targets::table(facts);
    // An installer can make several such services, and k3s's killall script stops them all.
    let units = [facts.names_in("/etc/systemd/system")?, facts.names_in("/etc/init.d")?].concat();
    let names = units.iter().map(|unit| unit.trim_end_matches(".service").to_owned());
    let is_the_targets = |name: &String| name.starts_with(table.name) && !name.contains(['.', '@']);
    services.extend(names.filter(|name| table.embeds_kubelet && is_the_targets(name)));
    let mut reasons = Vec::new();
    for service in services.iter().filter(|service| **service != kubelet::service(facts)) {
        if services::definition(facts, service)?.is_some() && services::activity(facts, service)?.running {
            reasons
                .push(format!("{service} runs here too, and the reset would remove its pods as well: stop it first"));
        }
    }
    let leases = facts.canonical(LEASES)?;
    // nerdctl's default network is called bridge.
    let is_anothers = |name: &String| name == "bridge" || OTHER_ENGINES.iter().any(|engine| name.contains(engine));
    if erasures.iter().any(|one| one.holds(&leases)) {
        for folder in facts.names_in(&leases)?.into_iter().filter(is_anothers).map(|name| path::join(&leases, &name)) {
            if facts.names_in(&folder)?.iter().any(|name| name.parse::<IpAddr>().is_ok()) {
                reasons.push(format!(
                    "the reset would erase {folder}, which holds the IP addresses of another container engine's \
                     containers: stop those containers first"
                ));
            }
        }
    }
    Ok(reasons)
}

fn some_of(names: &BTreeSet<String>) -> String {
    let more = (names.len() > MOST_NAMED).then(|| format!("{} more", names.len() - MOST_NAMED));
    and_list(names.iter().take(MOST_NAMED).chain(&more))
}

/// What is mounted among the kubelet's own files, the last first. Its folder may be a disk of its own, which stays.
pub fn volumes(facts: &Facts) -> Known<Vec<String>> {
    // Whatever the kubelet is told, the resets empty the usual folder.
    let folders = [facts.canonical(&kubelet::folder(facts))?, facts.canonical(kubelet::FOLDER)?];
    let is_in = |point: &str, folder: &str| {
        let top = || point[folder.len()..].split('/').find(|name| !name.is_empty()).unwrap_or_default();
        is_within(point, folder) && KUBELETS.iter().any(|own| path::matches(own, top()))
    };
    let points = mounts::points(facts)?.into_iter().rev();
    Ok(points.filter(|point| folders.iter().any(|folder| is_in(point, folder))).collect())
}
