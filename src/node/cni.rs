//! The CNI network that the runtime uses, if one is configured yet.

use serde_json::Value;

use super::containerd::{self, CNI_CONF_DIR};
use super::kubelet;
use crate::excerpt::Shape;
use crate::facts::Facts;
use crate::facts::{env_file, mounts};
use crate::host::cri::Sandboxes;
use crate::host::note_unread;
use crate::settings::Cni;
use crate::targets;
use crate::values::{Error, Evidence, Known, path};
use ipnet::IpNet;
use std::net::IpAddr;

pub struct Network {
    /// The plugin programs that it calls.
    pub plugins: Vec<String>,
    pub mtu: Option<u64>,
    /// The bridge that its pods are on, unless its plugin replaces a wrong address by itself.
    pub bridge: Option<String>,
    /// Where host-local takes this node's pod addresses from.
    pub subnets: Vec<IpNet>,
    pub evidence: Evidence,
}

/// The plugin by which each CNI is known. A DaemonSet installs these, so they come with a cluster.
const OF_A_CLUSTER: &[(&str, Option<Cni>)] = &[
    ("flannel", Some(Cni::Flannel)),
    ("calico", Some(Cni::Calico)),
    ("cilium-cni", Some(Cni::Cilium)),
    ("aws-cni", Some(Cni::AwsVpc)),
    ("weave-net", None),
    ("antrea", None),
    ("multus", None),
    ("multus-shim", None),
    ("kube-ovn", None),
];

const FLANNEL_SUBNET: &str = "/run/flannel/subnet.env";
/// A plugin, the file that it needs from its agent, and the names of that agent's pods.
const AGENTS: [(&str, &str, &str); 4] = [
    ("flannel", FLANNEL_SUBNET, "*flannel*"),
    ("calico", "/var/lib/calico/nodename", "calico-node-*"),
    ("cilium-cni", "/run/cilium/cilium.sock", "cilium-*"),
    ("weave-net", "/run/weave/weave.sock", "weave-net-*"),
];

impl Network {
    pub fn is_a_clusters(&self) -> bool {
        OF_A_CLUSTER.iter().any(|(plugin, _)| self.plugins.iter().any(|own| own == plugin))
    }
}

pub fn folder(facts: &Facts) -> String {
    containerd::config(facts).map_or(CNI_CONF_DIR.to_owned(), |config| config.settings.cni_conf_dir.clone())
}

/// The CNI of a host that has joined. Before the join, a config is a leftover.
pub(super) fn installed(facts: &Facts) -> Option<Cni> {
    let network = (kubelet::is_member(facts) == Ok(true)).then(|| network(facts, &folder(facts)))?.ok()??;
    OF_A_CLUSTER.iter().find(|(plugin, _)| network.plugins.iter().any(|own| own == plugin))?.1
}

/// The networks whose config files can be read.
pub fn networks(facts: &Facts, folder: &str) -> Known<Vec<Network>> {
    Ok(files(facts, folder)?.iter().filter_map(|file| network_in(facts, file).ok()?).collect())
}

/// The first config file in name order, as the runtime picks it.
pub fn network(facts: &Facts, folder: &str) -> Known<Option<Network>> {
    let network = files(facts, folder)?.first().map_or(Ok(None), |file| network_in(facts, file));
    // Before a join, any config is a leftover.
    match kubelet::is_member(facts) == Ok(true) && !targets::table(facts).rewrites_node_files {
        true => network.inspect_err(note_unread),
        false => network.map_err(|why| if why.hides() { why } else { Error::failed(why) }),
    }
}

fn files(facts: &Facts, folder: &str) -> Known<Vec<String>> {
    let is_config = |name: &&String| [".conf", ".conflist", ".json"].iter().any(|suffix| name.ends_with(suffix));
    Ok(facts.host.list(folder)?.iter().filter(is_config).map(|name| path::join(folder, name)).collect())
}

fn network_in(facts: &Facts, file: &str) -> Known<Option<Network>> {
    facts.host.expect(file, Shape::Json);
    let config: Value = facts.host.text(file)?.unwrap_or_default().parse().map_err(|error: serde_json::Error| {
        Error::malformed(file, Some(error.line()), "not valid JSON, so no pod gets a network")
    })?;
    let steps = config["plugins"].as_array().map_or(std::slice::from_ref(&config), Vec::as_slice);
    let names = steps.iter().flat_map(|step| [&step["type"], &step["ipam"]["type"]]).filter_map(Value::as_str);
    let plugins: Vec<_> = names.map(str::to_owned).collect();
    let evidence = Evidence::new(file, format!("calls {}", plugins.join(", ")));
    let (bridge, subnets) = match steps.first() {
        Some(step) if step["type"] == "flannel" => (bridge_of(&step["delegate"]), flannel_subnets(facts)),
        Some(step) => (bridge_of(step).filter(|_| step["type"] == "bridge"), subnets_of(&step["ipam"])),
        None => Default::default(),
    };
    let mtu = steps.iter().find_map(|step| step["mtu"].as_u64());
    Ok(Some(Network { plugins, mtu, bridge, subnets, evidence }).filter(|network| !network.plugins.is_empty()))
}

fn bridge_of(step: &Value) -> Option<String> {
    (step["forceAddress"] != true).then(|| step["bridge"].as_str().unwrap_or("cni0").to_owned())
}

fn subnets_of(ipam: &Value) -> Vec<IpNet> {
    let ranges = ipam["ranges"].as_array().into_iter().flatten().filter_map(Value::as_array).flatten();
    ranges.chain([ipam]).filter_map(|range| Some(range["subnet"].as_str()?.parse::<IpNet>().ok()?.trunc())).collect()
}

fn flannel_subnets(facts: &Facts) -> Vec<IpNet> {
    let subnet = env_file::variable(facts, FLANNEL_SUBNET, "FLANNEL_SUBNET").ok().flatten();
    Vec::from_iter(subnet.and_then(|own| Some(own.value.parse::<IpNet>().ok()?.trunc())))
}

/// The file that a CNI's agent has yet to write, if neither that nor a pod of the agent is here.
pub fn missing_agent(facts: &Facts, network: &Network) -> Option<&'static str> {
    let (_, sign, pod) = AGENTS.iter().find(|(plugin, ..)| network.plugins.iter().any(|own| own == plugin))?;
    let has_a_pod = facts.glob(&format!("/var/log/pods/*_{pod}_*")).map_or(true, |pods| !pods.is_empty());
    (facts.has(sign) == Ok(false) && !has_a_pod).then_some(sign)
}

/// The file of each lease of host-local in a subnet, and whether its sandbox is gone.
pub fn leases(facts: &Facts, subnet: IpNet) -> Known<Vec<(String, bool)>> {
    /// A sandbox that is being made has its lease before the runtime lists it.
    const YOUNG_SECONDS: i64 = 5 * 60;
    let files = facts.glob("/var/lib/cni/networks/*/*")?;
    let files: Vec<_> = files
        .into_iter()
        .filter(|file| path::name(file).parse::<IpAddr>().is_ok_and(|own| subnet.contains(&own)))
        .collect();
    if files.is_empty() {
        return Ok(Vec::new());
    }
    facts.host.recorded_or(&format!("the leases of {subnet}"), || {
        let sandboxes = match facts.is_running_system() {
            true => facts.host.ask(&Sandboxes { sandboxes_at: containerd::cri_socket(facts) })?,
            false => mounts::all(facts)?
                .iter()
                .flat_map(|mount| mount.point.split('/').map(str::to_owned).collect::<Vec<_>>())
                .collect(),
        };
        let is_old = |file: &str| {
            !facts.is_running_system()
                || facts
                    .modified(file)
                    .is_some_and(|then| facts.host.now().duration_since(then).as_secs() > YOUNG_SECONDS)
        };
        let is_leaked = |file: &str| {
            facts.value(file).is_some_and(|own| !sandboxes.iter().any(|id| own.lines().next() == Some(id)))
        };
        Ok(files
            .into_iter()
            .map(|file| (is_old(&file) && is_leaked(&file), file))
            .map(|(is_leaked, file)| (file, is_leaked))
            .collect())
    })
}
