//! k3s's uninstall script, and the killall script that it calls.

use super::{DATA_DIR, K3s, config, discovery, etcd, uninstall};
use crate::facts::{Facts, programs, tailscale};
use crate::host::operator;
use crate::node::kubelet;
use crate::settings::Server;
use crate::targets::erasure::{ALL, Erasure, Found, ITSELF};
use crate::targets::reset::{KUBELETS, Reset};
use crate::targets::{Etcd, Leave};
use crate::values::text::and_list;
use crate::values::{Error, Known, path};

/// What k3s leaves in the usual data-dir even when it is given another. The volumes in `storage` are judged apart.
const IN_ANY_DATA_DIR: &[&str] = &["data", ".lock", "storage", "agent/images", "agent/etc"];
const FOLDERS: &[&str] = &["/etc/rancher/k3s", "/run/k3s", "/run/flannel", "/var/lib/cni"];
/// The script removes these only where they are links.
const LINKS: &[&str] = &["kubectl", "crictl", "ctr"];

impl Leave for K3s {
    fn reset(&self, facts: &Facts, is_control_plane: bool) -> Known<Option<Reset>> {
        let name = format!("{}-uninstall.sh", kubelet::service(facts));
        let script = match programs::find(facts, &name) {
            Some(script) => script,
            None if !kubelet::is_member(facts)? => return Ok(None),
            None => {
                let why = format!(
                    "{name} is not installed, so k3s was set up in another way: uninstall it with the tool that \
                     installed it"
                );
                return Err(Error::absent(why));
            }
        };
        let data_dir = facts.canonical(&super::data_dir(facts))?;
        // The script inherits it.
        let given = operator::variable("K3S_DATA_DIR").unwrap_or_default();
        let mut erasures = Vec::new();
        for (named, reach) in uninstall::removed_by(facts, &script, &given)? {
            let name = path::name(&named);
            let own = match () {
                _ if facts.canonical(&named)? == data_dir => {
                    [IN_ANY_DATA_DIR, if is_control_plane { &["agent", "server"] } else { &["agent"] }].concat()
                }
                _ if named == DATA_DIR => IN_ANY_DATA_DIR.to_vec(),
                _ if named == kubelet::FOLDER => KUBELETS.to_vec(),
                _ if FOLDERS.contains(&named.as_str()) => ALL.to_vec(),
                _ if named == script || name.starts_with("k3s") || name.starts_with("rancher-k3s") => ITSELF.to_vec(),
                _ => Vec::new(),
            };
            let erasure = Erasure::new(facts, &named, reach, &own)?;
            erasures.extend((!LINKS.contains(&name) || erasure.found == Found::Link).then_some(erasure));
        }
        let is_erased = erasures.iter().any(|one| one.path == data_dir && one.found == Found::Folder);
        let [snapshots, manifests] = ["db/snapshots", "manifests"].map(|name| format!("{data_dir}/server/{name}"));
        // A Tailscale that does not answer us does not answer the script either.
        let subnets = programs::find(facts, "tailscale").map(|_| tailscale::subnets(facts));
        let routes: Vec<_> = subnets.iter().flatten().flatten().map(ToString::to_string).collect();
        let advertise = ["tailscale", "set", &format!("--advertise-routes={}", routes.join(","))].map(str::to_owned);
        let further_losses = [
            Some("the pods here with their emptyDir data, and each network namespace called cni-*".to_owned()),
            Some("each iptables rule that mentions KUBE-, CNI- or flannel, and the package k3s-selinux".to_owned()),
            (is_erased && !facts.names_in(&snapshots)?.is_empty())
                .then(|| format!("the etcd snapshots in {snapshots}")),
            (is_erased && !facts.names_in(&manifests)?.is_empty()).then(|| format!("the manifests in {manifests}")),
            matches!(subnets, Some(Err(_))).then(|| "the routes that Tailscale advertises, if it runs".to_owned()),
        ];
        let kept = (!is_erased && facts.has(&data_dir)?)
            .then(|| format!("{data_dir}, which k3s's uninstall script does not know about"));
        Ok(Some(Reset {
            command: vec![script],
            repairs: Vec::from_iter((!routes.is_empty()).then(|| advertise.to_vec())),
            erasures,
            further_losses: further_losses.into_iter().flatten().collect(),
            kept: Vec::from_iter(kept),
            refusals: refusals(facts, is_erased.then_some(&data_dir))?,
        }))
    }

    fn control_plane_paths(&self, facts: &Facts) -> Known<Vec<String>> {
        // Without its config, its folders would be guesses.
        config::setting(facts, "data-dir")?;
        Ok(vec![format!("{}/server/tls", super::data_dir(facts))])
    }

    fn volume_folders(&self, facts: &Facts) -> Known<Vec<String>> {
        let named = config::setting(facts, "default-local-storage-path")?.and_then(|mut set| set.values.pop());
        let usual = [&super::data_dir(facts), DATA_DIR].map(|folder| format!("{folder}/storage"));
        Ok(usual.into_iter().chain(named.filter(|folder| !folder.is_empty())).collect())
    }

    fn other_servers(&self, facts: &Facts) -> Vec<Server> {
        let mut servers = etcd::other_servers(facts);
        servers.extend(discovery::servers(facts).iter().flat_map(|one| one.parse()));
        servers
    }

    fn etcd(&self) -> Option<&dyn Etcd> {
        Some(self)
    }
}

fn refusals(facts: &Facts, erased: Option<&String>) -> Known<Vec<String>> {
    let (own, mut reasons) = (kubelet::service(facts), Vec::new());
    for (folder, ending) in [("/etc/systemd/system", ".service"), ("/etc/init.d", "")] {
        let is_another =
            |name: &String| name.starts_with("k3s") && name.strip_suffix(ending).is_some_and(|name| name != own);
        reasons.extend(facts.names_in(folder)?.into_iter().filter(is_another).map(|name| {
            format!(
                "while {folder}/{name} exists, k3s's uninstall script removes only its own service and leaves the \
                 keys: remove that file first"
            )
        }));
    }
    if let Some(folder) = erased.map(|data_dir| format!("{data_dir}/agent/pod-manifests"))
        && let pods @ [_, ..] = &facts.names_in(&folder)?[..]
    {
        reasons.push(format!("the reset would erase the static pods in {folder} ({}): move them away", and_list(pods)));
    }
    Ok(reasons)
}
