use crate::findings::prelude::*;
use crate::node::cluster::{self, TokenVerdict};
use crate::node::kubelet;
use crate::targets::Advice;

pub const CHECK: Check = Check {
    id: "cluster.token",
    title: "The join token is well formed and accepted",
    scope: Scope::ADMISSION,
    worst: Status::Fail,
    needs: &["cluster.reachable", "cluster.ca"],
    explain: "A bootstrap token lasts a day by default, so the one in a runbook or a launch template has often \
        expired. kubeadm retries it for five minutes and then reports a missing JWS signature. The cluster signs the \
        `cluster-info` ConfigMap with each valid token, which shows most faults without sending the token at all. A \
        member no longer needs one.\n\
        By hand: `kubeadm token list` and `kubeadm token create` on a control-plane node.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if cluster::server(facts)?.is_none() {
        return super::no_server();
    }
    if kubelet::is_member(facts)? {
        return Ok(Finding::skip("a member uses its own certificate"));
    }
    let Advice { token_is_malformed, token_rejection, token_is_rejected: renew, .. } = wanted.table().advice;
    let (summary, advice) = match cluster::token_verdict(facts)? {
        TokenVerdict::Accepted => return Ok(View::pass("the token is accepted").into()),
        TokenVerdict::Unavailable(why) => {
            (format!("the token cannot be read: {why}"), "check the token's file or command")
        }
        TokenVerdict::Malformed => ("the token is malformed".to_owned(), token_is_malformed),
        TokenVerdict::NoSuchId(id) => (format!("the token {id} has expired, or the cluster never had it"), renew),
        TokenVerdict::WrongSecret(id) => {
            (format!("the cluster has a token {id}, but with a different secret"), "copy the whole token again")
        }
        TokenVerdict::Rejected => (token_rejection.to_owned(), renew),
        TokenVerdict::Forbidden => ("the token is valid, but not in the group that may join nodes".to_owned(), renew),
    };
    Ok(Finding::from(View::fail(summary)).advise(advice))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn showing(cluster: &Cluster, token: &str) -> crate::findings::harness::Trial<'static> {
        CHECK.with(cluster.serving(Fixture::ready()), &cluster.settings().replace(Cluster::TOKEN, token))
    }

    #[test]
    fn each_fault_has_its_own_words() {
        let cluster = Cluster::new();
        showing(&cluster, Cluster::TOKEN).is(Status::Pass, "accepted");
        showing(&cluster, "abcdef").is(Status::Fail, "malformed");
        showing(&cluster, "zzzzzz.0123456789abcdef").is(Status::Fail, "zzzzzz has expired");
        showing(&cluster, "abcdef.0000000000000000").is(Status::Fail, "a different secret");
        showing(&Cluster { token_status: 401, ..cluster }, Cluster::TOKEN).is(Status::Fail, "has expired");
    }

    #[test]
    fn k3s_is_asked_only_once_its_hash_matches() {
        let with = |cluster: &Cluster, settings: String| {
            CHECK.with(cluster.serving_k3s(Fixture::ready_for_k3s(), ().into()), &settings)
        };
        let (good, rejecting) = (Cluster::new(), Cluster { token_status: 401, ..Cluster::new() });
        with(&good, good.k3s_settings()).is(Status::Pass, "accepted");
        with(&good, good.k3s_settings() + "role = 'control-plane'").is(Status::Fail, "rejects");
        with(&rejecting, rejecting.k3s_settings()).is(Status::Fail, "rejects");
        with(&good, rejecting.k3s_settings()).is(Status::Unknown, "not verified");
    }

    #[test]
    fn it_is_not_sent_to_an_unverified_server_nor_needed_by_a_member() {
        let cluster = Cluster::new();
        CHECK.with(cluster.serving(Fixture::ready()), &Cluster::new().settings()).is(Status::Unknown, "not sent");
        let old_token = cluster.settings().replace(Cluster::TOKEN, "old");
        CHECK.with(cluster.joined(Fixture::ready()), &old_token).is(Status::Skip, "member");
    }
}
