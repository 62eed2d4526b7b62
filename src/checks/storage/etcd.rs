use crate::facts::storage;
use crate::findings::prelude::*;
use crate::node::{cluster, kubelet};
use crate::settings::Role;

pub const CHECK: Check = Check {
    id: "storage.etcd",
    title: "On a control-plane node, etcd's folder is empty and on a local disk",
    scope: Scope::EVERY_NODE,
    worst: Status::Fail,
    needs: &[],
    explain: "kubeadm refuses an etcd folder with anything in it, even the lost+found of a fresh volume. Old data is worse: \
        a k3s server starts from it as a member of the old cluster. etcd syncs each write, so a network file system is too \
        slow, and a tmpfs loses the member at each reboot.\n\
        By hand: once you are sure that nobody needs the data, move it away. nodeready never deletes it.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if facts.settings.role != Role::ControlPlane || kubelet::has_been_admitted(facts)? {
        return Ok(Finding::skip("the host is not joining as a new control-plane node"));
    }
    if cluster::config(facts).is_ok_and(|cluster| cluster.etcd["external"].is_object()) {
        return Ok(Finding::skip("the cluster's etcd is external"));
    }
    let (folder, names) = wanted.target.value.etcd_data(facts)?;
    if !names.is_empty() {
        let view = View::fail(format!("{folder} is not empty"))
            .citing([Evidence::new(&folder, format!("holds {}", and_list(&names)))]);
        let advice =
            if names == ["lost+found"] { "remove lost+found" } else { "move the data elsewhere, if nobody needs it" };
        return Ok(Finding::from(view).advise(advice));
    }
    let is_unfit = |kind: &str| ["tmpfs", "nfs", "cifs", "fuse"].iter().any(|unfit| kind.starts_with(unfit));
    let unfit = storage::mount_of(facts, &folder).ok().filter(|mount| is_unfit(&mount.kind));
    let view = unfit.map_or(View::pass(format!("{folder} is empty")), |mount| {
        View::warn(format!("{folder} is on {}", mount.kind)).citing([mount.evidence])
    });
    Ok(Finding::from(view).advise("mount a local disk on etcd's data directory"))
}

#[test]
fn it_has_to_be_empty_before_the_join() {
    let (role, used) = ("role = 'control-plane'", || Fixture::ready().folder("/var/lib/etcd/lost+found"));
    CHECK.on(used()).is(Status::Skip, "");
    CHECK.with(Fixture::ready(), role).is(Status::Pass, "empty");
    CHECK.with(used(), role).is(Status::Fail, "remove lost+found").has_no_fix();
    CHECK.with(Fixture::ready().mounted("/var/lib/etcd", "nfs4", "rw"), role).is(Status::Warn, "nfs4");
    CHECK.with(Fixture::ready().link("/var/lib/etcd", "etcd"), role).is(Status::Unknown, "links");
}

#[test]
fn the_cluster_says_whether_and_where() {
    let with = |configuration| {
        let cluster = Cluster { configuration, ..Cluster::new() };
        let host = cluster.serving(Fixture::ready().folder("/var/lib/etcd/member").folder("/srv/etcd/old"));
        CHECK.with(host, &(cluster.settings() + "role = 'control-plane'"))
    };
    with("etcd: {external: {endpoints: [a]}}").is(Status::Skip, "external");
    with("etcd: {local: {dataDir: /srv/etcd}}").is(Status::Fail, "/srv/etcd is not empty");
}
