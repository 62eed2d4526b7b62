mod member;

use crate::facts::containers;
use crate::facts::routes::{self, CLUSTER_LINKS, Route};
use crate::findings::prelude::*;
use crate::node::{cni, kubelet};
use crate::plan::Task;
use crate::targets;
use crate::values::path;

pub const CHECK: Check = Check {
    id: "net.leftovers",
    title: "No interface, address, CNI config or IPAM lease is left over",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "`kubeadm reset` leaves the CNI's network interfaces and its config behind. The new Node then turns \
        Ready at once on the old config, and its pods fail with \"cni0 already has an IP address different from\", or \
        call a plugin whose cluster is gone. An old flannel.1 keeps its address, so replies to the host's own traffic \
        go astray. On a member, the same can follow a new pod CIDR, a replaced CNI, or a power cut, after which \
        host-local keeps its leases.\n\
        By hand: `ip link delete` each interface, and remove the files from /etc/cni/net.d. The fix keeps copies of \
        the files for `undo`; a deleted interface cannot be restored.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    if kubelet::has_been_admitted(facts)? {
        return member::judge(facts);
    }
    let mut links = if facts.is_booted() { routes::links(facts)? } else { Vec::new() };
    links.retain(|link| CLUSTER_LINKS.iter().any(|pattern| path::matches(pattern, link)));
    let mut networks = cni::networks(facts, &cni::folder(facts))?;
    // A target writes its own again at each start.
    let own: Vec<_> = targets::ALL.iter().filter_map(|target| target.data_folder(facts)).collect();
    networks.retain(|one| one.is_a_clusters() && !own.iter().any(|folder| one.evidence.path.starts_with(folder)));
    let mut views = Vec::new();
    if !links.is_empty() {
        let is_on_cni0 = |route: &Route| route.link == "cni0" && route.to.addr().is_ipv4();
        let has_an_address = routes::all(facts).is_ok_and(|routes| routes.iter().any(is_on_cni0));
        let view =
            View::new(Status::fault(has_an_address), format!("an earlier cluster has left {}", and_list(&links)));
        views.push(view.citing(links.iter().map(|link| Evidence::new(format!("/sys/class/net/{link}"), "exists"))));
    }
    for network in &networks {
        views.push(View::warn("an earlier cluster has left its CNI config").citing([network.evidence.clone()]));
    }
    let finding = Finding::from(View::combined(views, "no earlier cluster has left network interfaces or CNI configs"));
    if containers::pods_run(facts) {
        return Ok(finding.advise("pods still run here: stop the Kubernetes that they belong to"));
    }
    let delete = |link: &str| Task::new(["ip", "link", "delete", "dev", link]).leaving(&format!("{link} deleted"));
    // Deleting cilium_host takes its peer along.
    let deletions = links.iter().filter(|link| *link != "cilium_net").map(|link| delete(link).into());
    let removals = networks.into_iter().map(|network| Change::Remove { path: network.evidence.path });
    let hazard = "something may still use them, and a deleted interface cannot be restored";
    Ok(finding.fix(
        Fix::new("remove the leftover interfaces and CNI configs", removals.chain(deletions))
            .risking(Risk::Destructive, Some(hazard)),
    ))
}

#[test]
fn a_clusters_links_and_configs_count_until_the_host_is_a_member() {
    let old = || Fixture::ready().networked().folder("/sys/class/net/flannel.1").folder("/sys/class/net/docker0");
    let config =
        |plugin: &str| Fixture::ready().file("/etc/cni/net.d/10-a.conf", &format!(r#"{{"type": "{plugin}"}}"#));
    let trial = CHECK.on(old()).is(Status::Warn, "has left flannel.1").risks(Risk::Destructive);
    assert_eq!(trial.actions(), ["run `ip link delete dev flannel.1`"]);
    let route = "cni0 0000F40A 00000000 0001 0 0 0 00FFFFFF 0 0 0\n";
    CHECK.on(old().folder("/sys/class/net/cni0").append(ROUTES, route)).is(Status::Fail, "cni0");
    CHECK.on(old().running_a_pod()).has_no_fix();
    CHECK.on(config("calico")).is(Status::Warn, "10-a.conf").fixed();
    CHECK.on(config("bridge")).is(Status::Pass, "no earlier");
    CHECK.on(Cluster::new().joined(old())).is(Status::Skip, "no CNI");
    CHECK.on(old().remove("/proc/cmdline")).is(Status::Unknown, "cmdline");
}
