use crate::findings::prelude::*;
use crate::node::{cluster, kubelet};
use crate::settings::{Role, Sourced};

pub const CHECK: Check = Check {
    id: "cluster.settings",
    title: "Your settings agree with the cluster's configuration",
    scope: Scope { is_replaced_by_upgrade: true, ..Scope::CLUSTER },
    worst: Status::Fail,
    needs: &["cluster.reachable", "cluster.ca", "cluster.token"],
    explain: "nodeready reads the version, image repository, cgroup driver and proxy mode from the cluster, so you do \
        not need to set them. Where a setting of yours says otherwise, one of the two is out of date.\n\
        Your version and image repository are used all the same. For the cgroup driver and the proxy mode the \
        cluster's value is used, since the kubelet and kube-proxy take theirs from it. Remove the setting, or correct \
        it.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if cluster::server(facts)?.is_none() {
        return super::no_server();
    }
    if facts.settings.role == Role::ControlPlane
        && !kubelet::is_member(facts)?
        && let Some(finding) = wanted.target.value.judge_further_server(facts)?
    {
        return Ok(finding);
    }
    let (cluster, own) = (cluster::config(facts)?, facts.settings);
    if own.role == Role::ControlPlane && !cluster.has_stable_endpoint && !kubelet::is_member(facts)? {
        let view = View::fail("the cluster has no controlPlaneEndpoint, so it cannot take another control-plane node");
        return Ok(Finding::from(view).advise(
            "set controlPlaneEndpoint in the kubeadm-config ConfigMap, with an address that reaches every API \
                server",
        ));
    }
    let asked_series = own.kubernetes_version.as_ref().map(|own| own.value.series());
    let version = cluster.installed_version.as_ref().filter(|stated| asked_series != Some(stated.series()));
    let views = [
        version.and_then(|stated| clash("kubernetes-version", &own.kubernetes_version, stated)),
        cluster.image_repository.as_ref().and_then(|stated| clash("image-repository", &own.image_repository, stated)),
        clash("cgroup-driver", &own.cgroup_driver, &wanted.cgroup_driver.value),
        clash("proxy-mode", &own.proxy_mode, &wanted.proxy_mode.value),
    ];
    Ok(Finding::from(View::combined(views.into_iter().flatten().collect(), "no setting conflicts with the cluster"))
        .advise("remove the setting, or correct it"))
}

fn clash(key: &str, own: &Option<Sourced<impl ToString>>, stated: &impl ToString) -> Option<View> {
    let own = own.as_ref().filter(|own| own.source.is_operator())?;
    let (value, stated) = (own.value.to_string(), stated.to_string());
    let evidence = Evidence::new(own.source.to_string(), format!("{key} = {value}"));
    (value != stated)
        .then(|| View::warn(format!("{key} is set to {value}, but the cluster has {stated}")).citing([evidence]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_further_k3s_server_needs_an_etcd_and_the_agents_token() {
        use crate::host::http::{Credentials, Reply, Trust};
        let with = |cluster: Cluster, etcd_status, line: &str| {
            let mut host = cluster.serving_k3s(Fixture::ready_for_k3s(), serde_json::json!({}));
            for (path, status) in [("/v1-k3s/encrypt/status", 200), ("/db/info", etcd_status)] {
                let credentials = Credentials::Basic(crate::values::Secret::new(""));
                let get = Cluster::request(path, Trust::Ca { pem: cluster.ca.clone(), credentials });
                host = host.answer(&get, Ok(Reply { status, ..Reply::default() }));
            }
            CHECK.with(host, &format!("{}role = 'control-plane'\n{line}", cluster.k3s_settings()))
        };
        with(Cluster::new(), 200, "").is(Status::Pass, "");
        with(Cluster::new(), 400, "").is(Status::Fail, "cluster-init");
        with(Cluster::new(), 401, "").is(Status::Fail, "no embedded etcd");
        with(Cluster::new(), 400, "k3s-arg = 'datastore-endpoint=postgres://db'").is(Status::Pass, "");
        with(Cluster { token_status: 401, ..Cluster::new() }, 200, "").is(Status::Warn, "agent-token-file");
        // Its servers run etcd alone, so it is not ready without this one.
        with(Cluster { token_status: 503, ..Cluster::new() }, 200, "").is(Status::Pass, "");
    }

    #[test]
    fn only_the_operators_own_settings_can_clash() {
        let cluster = Cluster::new();
        let with = |line: &str| CHECK.with(cluster.serving(Fixture::ready()), &(cluster.settings() + line));
        with("profile = 'ipvs'").is(Status::Pass, "");
        with("proxy-mode = 'ipvs'").is(Status::Warn, "the cluster has iptables");
        with("image-repository = 'old.example'").is(Status::Warn, "mirror.example/k8s");
        CHECK.with(cluster.serving(Fixture::ready()), "server = 'api.example'").is(Status::Unknown, "not verified");
    }
}
