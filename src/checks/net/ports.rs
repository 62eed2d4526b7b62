use std::net::{IpAddr, Ipv4Addr};

use crate::facts::{network, services};
use crate::findings::prelude::*;
use crate::node::kubelet;
use crate::node::ports::{self, Needed};
use crate::settings::Port;

pub const CHECK: Check = Check {
    id: "net.ports",
    title: "The node's ports are free",
    scope: Scope { prefetch: Some(|facts| drop(crate::facts::network::ports::listeners(facts))), ..Scope::EVERY_NODE },
    worst: Status::Fail,
    needs: &["kubelet.leftovers"],
    explain: "The kubelet, kube-proxy, k3s and a control plane each need their ports. The usual holder is another Kubernetes \
        that is still running, such as MicroK8s, k3s or RKE2, which stopping kubelet.service does not touch. kubeadm checks \
        only 10250 on a worker, and k3s restarts without end.\n\
        By hand: `ss -lntup` names the holder. Stop and remove it.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if kubelet::has_been_admitted(facts)? {
        return Ok(Finding::skip("the host has already joined, so its own services use these ports"));
    }
    let (listeners, mut views, mut cause) = (network::ports::listeners(facts)?, Vec::new(), None);
    for Needed { port: Port { number: port, protocol }, user, is_local, .. } in ports::ports(facts, wanted) {
        let clashes = |address: IpAddr| !is_local || address.is_unspecified() || address == Ipv4Addr::LOCALHOST;
        let listener =
            listeners.iter().find(|own| own.protocol == protocol && own.port == port && clashes(own.address));
        let Some(listener) = listener else { continue };
        let holder = network::ports::holder(facts, listener);
        // An agent from an earlier try goes on retrying, and the join restarts it.
        if wanted.table().embeds_kubelet
            && holder.as_ref().is_some_and(|(name, _)| name.starts_with(wanted.table().name))
            && services::definition(facts, &kubelet::service(facts))?.is_some()
        {
            continue;
        }
        cause = cause.or(holder.as_ref().filter(|(name, _)| name == "kubelet").map(|_| "kubelet.leftovers"));
        let holder = holder.map_or("the kernel, or a process that only root can see".to_owned(), |(name, pid)| {
            format!("{name} (process {pid})")
        });
        let view = View::fail(format!("port {port}, which {user} needs, is held by {holder}"));
        views.push(view.citing([listener.evidence.clone()]));
    }
    Ok(Finding::from(View::combined(views, "the node's ports are free"))
        .advise("stop the process that holds the port, and keep it from starting at boot")
        .caused_by(cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(host: Fixture, file: &str, local: &str, state: &str) -> Fixture {
        let host = host
            .file("/proc/net/tcp", "  sl local_address\n")
            .file("/proc/9/comm", "kubelite\n")
            .link("/proc/9/fd/3", "socket:[77]");
        host.append(&format!("/proc/net/{file}"), &format!(" 0: {local} 00000000:0000 {state} 0:0 0:0 0 0 0 77 1\n"))
    }

    #[test]
    fn the_holder_is_named() {
        CHECK
            .on(bound(Fixture::ready(), "tcp6", &format!("{}:280A", "0".repeat(32)), "0A"))
            .is(Status::Fail, "10250, which the kubelet needs, is held by kubelite (process 9)");
        CHECK.on(bound(Fixture::ready_for_k3s(), "udp", "00000000:2118", "07")).is(Status::Fail, "8472");
    }

    #[test]
    fn connections_other_addresses_and_members_are_no_clash() {
        CHECK.on(bound(Fixture::ready(), "tcp", "00000000:280A", "01")).is(Status::Pass, "");
        CHECK.on(bound(Fixture::ready(), "tcp", "0A0A0A0A:2808", "0A")).is(Status::Pass, "");
        let member = Cluster::new().joined(bound(Fixture::ready(), "tcp", "00000000:280A", "0A"));
        CHECK.on(member).is(Status::Skip, "already joined");
        CHECK.on(Fixture::ready()).is(Status::Unknown, "/proc/net/tcp");
    }
}
