use crate::findings::prelude::*;
use crate::node::cluster::{self, Identity};
use crate::node::kubelet;
use crate::targets::Advice;

pub const CHECK: Check = Check {
    id: "cluster.ca",
    title: "The server's CA matches the expected CA certificate hash",
    scope: Scope::ADMISSION,
    worst: Status::Fail,
    needs: &["cluster.reachable", "host.clock"],
    explain: "The CA certificate hash (--ca-cert-hash, or the start of a k3s token) pins the public key of the \
        cluster's CA. It is how a node knows that it is joining the right cluster, and no token is sent before it \
        matches. A mismatch usually means a rebuilt cluster and an old join command. On a member, the hash must be \
        that of the cluster which it has joined.\n\
        To get the right hash, run `kubeadm token create --print-join-command` on a control-plane node.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let Some(server) = cluster::server(facts)? else { return super::no_server() };
    let cite = |who: &str, pins: Vec<String>| pins.into_iter().map(|pin| Evidence::new(who, pin)).collect::<Vec<_>>();
    let given = cite("--ca-cert-hash", facts.settings.pins.iter().map(ToString::to_string).collect());
    let Advice { ca_is_wrong, ca_is_not_pinned, .. } = wanted.table().advice;
    let (view, advice) = match cluster::identity(facts)? {
        Identity::Verified { pinned: true, .. } => (View::pass("the server's CA is the expected one"), ""),
        Identity::Verified { .. } => (
            View::warn("the CA is not pinned, so anybody who has the token could pose as the cluster"),
            ca_is_not_pinned,
        ),
        Identity::Unpinned(pins) => (
            View::unknown(Error::failed("no CA certificate hash is given, so the server's CA cannot be verified"))
                .citing(cite(&server, pins)),
            "pass --ca-cert-hash, taken from a control-plane node",
        ),
        Identity::WrongPin(pins) => {
            let view =
                View::fail("the server's CA does not match the given CA certificate hash; the token was not sent");
            (view.citing(given).citing(cite(&server, pins)), ca_is_wrong)
        }
        Identity::OtherCluster { server, pins } => {
            let view = View::fail(format!("the host is already a member of another cluster, at {server}"));
            let own = cite(&kubelet::kubeconfig(facts), pins);
            (view.citing(given).citing(own), "to move the host to this cluster, run `nodeready leave` first")
        }
        Identity::BadCertificate(fault) => (
            View::fail(format!("the CA matches, but {server} cannot be trusted: {fault}")),
            "use an address that the certificate lists (certSANs, or tls-san for k3s), and check this host's clock",
        ),
    };
    Ok(Finding::from(view).advise(advice).caused_by(cluster::date_fails_a_certificate(facts).then_some("host.clock")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::http::Fault;

    #[test]
    fn the_pin_decides() {
        let (cluster, other) = (Cluster::new(), Cluster::new());
        let with = |settings: &str| CHECK.with(cluster.serving(Fixture::ready()), settings);
        with(&cluster.settings()).is(Status::Pass, "");
        with(&other.settings()).is(Status::Fail, &cluster.pin());
        with("server = 'api.example'").is(Status::Unknown, &cluster.pin());
        with("server = 'api.example'\nunsafe-skip-ca-verification = true").is(Status::Warn, "not pinned");
    }

    #[test]
    fn a_copied_ca_without_its_key_is_found_out() {
        let cluster = Cluster::new();
        let fault = Fault::Certificate("another CA signed it".into());
        let host = cluster.failing_verified(cluster.serving(Fixture::ready()), Cluster::SERVER, fault);
        CHECK.with(host, &cluster.settings()).is(Status::Fail, "another CA signed it");
    }

    #[test]
    fn a_member_refuses_another_cluster() {
        let (own, other) = (Cluster::new(), Cluster::new());
        CHECK.with(own.joined(Fixture::ready()), &own.settings()).is(Status::Pass, "");
        CHECK.with(own.joined(Fixture::ready()), &other.settings()).is(Status::Fail, "another cluster");
        let replaced = other.serving(own.joined(Fixture::ready()));
        CHECK.with(replaced, "server = 'api.example'").is(Status::Fail, "another cluster");
    }
}
