use crate::findings::prelude::*;
use crate::host::http::Fault;
use crate::node::cluster::{self, Unreachable};

pub const CHECK: Check = Check {
    id: "cluster.reachable",
    title: "The API server can be reached",
    scope: Scope::ADMISSION,
    worst: Status::Fail,
    needs: &[],
    explain: "kubeadm retries a dead address for five minutes before it gives up. This asks once, and tells DNS, TCP, TLS and \
        proxy faults apart. It honours HTTPS_PROXY and NO_PROXY as kubeadm does.\n\
        After discovery a node talks to the address that the cluster advertises, not the one that was typed, so that is \
        tried too. By hand: `curl -k https://SERVER/api/v1/namespaces/kube-public/configmaps/cluster-info`.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let Some(server) = cluster::server(facts)? else { return super::no_server() };
    let own = wanted.table().advice;
    let (summary, advice) = match cluster::reach(facts)? {
        Ok(()) => return Ok(View::pass(format!("{server} answers")).into()),
        Err(Unreachable::Fault(fault)) => (format!("{server} cannot be reached: {fault}"), advice(&fault)),
        Err(Unreachable::Starting) => {
            (format!("{server} is still starting"), "wait for the server to start, or read the server's log")
        }
        Err(Unreachable::OneOfSeveral { server, fault }) => {
            let view = View::warn(format!("one of the cluster's servers, {server}, cannot be reached: {fault}"));
            return Ok(Finding::from(view).advise(advice(&fault)));
        }
        Err(Unreachable::Advertised { server, fault }) => (
            format!("the cluster advertises its API server at {server}, which cannot be reached: {fault}"),
            own.advertised_address_is_unreachable,
        ),
        Err(Unreachable::Status(status @ (401 | 403))) if let Some(advice) = own.anonymous_discovery_is_refused => {
            (format!("{server} refuses anonymous discovery (HTTP {status})"), advice)
        }
        Err(Unreachable::Status(status @ 500..)) => (
            format!("{server} answers, but is not healthy (HTTP {status})"),
            "check the API server and its load balancer",
        ),
        Err(Unreachable::Status(status)) => (
            format!("{server} answers, but not as a {} cluster does (HTTP {status})", wanted.target.value),
            "check the address and the port",
        ),
    };
    Ok(Finding::from(View::fail(summary)).advise(advice).suspecting(["iptables.firewall", "net.default-route"]))
}

fn advice(fault: &Fault) -> &'static str {
    match fault {
        Fault::Dns => "check the server's name, /etc/resolv.conf and /etc/hosts",
        Fault::Refused => "check the port, and that the API server is running",
        Fault::NoRoute | Fault::NoAnswer => "check the address, the routes, and the firewalls on the way",
        Fault::Proxy { .. } => "add the server to NO_PROXY, or fix the proxy",
        Fault::Stalled | Fault::Dropped | Fault::Tls(_) | Fault::Certificate(_) | Fault::Other(_) => {
            "check the port, the API server and its load balancer"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::http::Reply;

    #[test]
    fn each_fault_has_its_own_words() {
        let cluster = Cluster::new();
        let answering = |answer| CHECK.with(Cluster::failing(Fixture::ready(), answer), &cluster.settings());
        CHECK.with(cluster.serving(Fixture::ready()), &cluster.settings()).is(Status::Pass, "answers");
        answering(Err(Fault::Dns)).is(Status::Fail, "does not resolve");
        answering(Err(Fault::Refused)).is(Status::Fail, "refused");
        answering(Ok(Reply { status: 403, ..Reply::default() })).is(Status::Fail, "anonymous");
        answering(Ok(Reply { status: 200, body: "<html>".into(), ..Reply::default() }))
            .is(Status::Fail, "not as a kubeadm cluster");
    }

    #[test]
    fn the_advertised_address_must_work_too() {
        let cluster = Cluster { advertised: "https://10.0.0.9:6443".into(), ..Cluster::new() };
        let host = cluster.failing_verified(cluster.serving(Fixture::ready()), &cluster.advertised, Fault::NoAnswer);
        CHECK.with(host, &cluster.settings()).is(Status::Fail, "advertises its API server at https://10.0.0.9:6443");
    }

    #[test]
    fn a_k3s_member_outlives_the_server_that_it_joined_at() {
        use crate::host::http::{Get, Trust};
        let member = |own: &str| {
            (Cluster::new().joined_by_k3s(Fixture::ready_for_k3s(), own))
                .file("/etc/rancher/k3s/config.yaml", "server: https://gone:6443")
                .answer(&Get::new("https://gone:6443/cacerts", Trust::Unverified), Err(Fault::NoRoute))
        };
        let agent = CHECK.on(member("https://127.0.0.1:6444")).is(Status::Fail, "gone:6443").host;
        let learnt = r#"{"ServerURL": "https://gone:6443", "ServerAddresses": ["gone:6443", "api.example:6443"]}"#;
        let agent = agent.file("/var/lib/rancher/k3s/agent/etc/k3s-agent-load-balancer.json", learnt);
        let agent = CHECK.on(agent).is(Status::Pass, "api.example:6443 answers").host;
        CHECK.with(agent, "server = 'gone'").is(Status::Pass, "api.example:6443 answers");
        let server = member(Cluster::SERVER).service("k3s-agent", "ExecStart=/usr/local/bin/k3s server");
        CHECK.on(server).is(Status::Pass, "api.example:6443 answers");
    }

    #[test]
    fn it_needs_a_server_and_a_running_host() {
        CHECK.on(Fixture::ready()).is(Status::Skip, "no server");
        CHECK.with(Fixture::ready(), "server = 'api.example'").is(Status::Unknown, "running host");
    }
}
