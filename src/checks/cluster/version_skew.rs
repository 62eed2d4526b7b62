use crate::findings::prelude::*;
use crate::node::control_plane;
use crate::node::{cluster, kubelet};
use crate::targets;
use crate::values::Version;

pub const CHECK: Check = Check {
    id: "cluster.version-skew",
    title: "This node's version is within the cluster's version skew policy",
    scope: Scope::CLUSTER,
    worst: Status::Fail,
    needs: &["cluster.reachable", "cluster.ca", "cluster.token", "kubelet.installed"],
    explain: "A kubelet may be up to three minor versions behind the API server, and never ahead. The kubeadm that joins must \
        have the minor version that last installed or upgraded the cluster, and must not be behind the kubelet. kubeadm \
        does not check the first rule, and a kubelet that is too new fails in odd ways later. With --upgrade-to: the control plane \
        goes first, one minor version at a time, and a worker follows it.\n\
        By hand: install kubelet and kubeadm from the repository of the cluster's minor version.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if cluster::server(facts)?.is_none() {
        return super::no_server();
    }
    let cluster = cluster::config(facts)?;
    let Some((server, installed)) = cluster.server_version.as_ref().zip(cluster.installed_version.as_ref()) else {
        return Err(Error::failed(format!(
            "a {} server does not report its version to a client that has only a join password",
            targets::of(facts)
        )));
    };
    if let Some(to) = wanted.version.as_ref().filter(|_| wanted.is_upgrade) {
        // While the control plane is being upgraded, the two differ.
        let oldest = if installed.series() < server.series() { installed } else { server };
        return Ok(of_an_upgrade(
            &to.value,
            oldest,
            control_plane::runs_here(facts)?.then(|| kubelet::version(facts)).transpose()?,
        ));
    }
    let kubelet = kubelet::version(facts)?;
    let minors_behind = i64::from(server.minor) - i64::from(kubelet.minor);
    let mut views = vec![match minors_behind {
        ..0 => View::fail(format!("the kubelet ({kubelet}) is newer than the API server ({server})")),
        4.. => View::fail(format!(
            "the kubelet ({kubelet}) is more than three minor versions behind the API server ({server})"
        )),
        _ => View::pass(""),
    }];
    if !kubelet::is_member(facts)? {
        views.extend(targets::of(facts).judge_skew(facts, installed)?);
    }
    let view = View::combined(views, format!("the kubelet ({kubelet}) is compatible with the API server ({server})"));
    Ok(Finding::from(view).advise(format!("install version {installed}")).caused_by("kubelet.installed"))
}

/// `own` is the version of a control-plane node, and `None` for a worker.
fn of_an_upgrade(to: &Version, cluster: &Version, own: Option<Version>) -> Finding {
    let oldest = own.as_ref().filter(|own| own.series() < cluster.series()).unwrap_or(cluster);
    let next = format!("{}.{}", oldest.major, oldest.minor + 1);
    let (summary, advice) = match own {
        None if to.series() > cluster.series() => (
            format!("a kubelet of {to} would be newer than the API server ({cluster})"),
            format!("upgrade the control plane first, one minor version at a time, beginning with {next}"),
        ),
        Some(_) if to.series() > (oldest.major, oldest.minor + 1) => (
            format!("the control plane is at {oldest}, and cannot skip a minor version on its way to {to}"),
            format!("upgrade to {next} first"),
        ),
        _ => return View::pass(format!("{to} is compatible with the control plane ({cluster})")).into(),
    };
    Finding::from(View::fail(summary)).advise(advice)
}

#[test]
fn the_control_plane_goes_first_and_one_minor_version_at_a_time() {
    let judge = |to: &str, own: Option<&str>| {
        of_an_upgrade(&to.parse().unwrap(), &"1.34.3".parse().unwrap(), own.map(|own| own.parse().unwrap()))
    };
    for (to, own) in [("1.34.9", None), ("1.33.4", None), ("1.35.0", Some("1.34.3")), ("1.34.3", Some("1.33.4"))] {
        assert_eq!(judge(to, own).status(), Status::Pass, "{to} {own:?}");
    }
    assert_eq!(judge("1.37", None).summary(), "a kubelet of 1.37 would be newer than the API server (1.34.3)");
    assert_eq!(judge("1.37", Some("1.34.3")).advice.unwrap(), "upgrade to 1.35 first");
    assert_eq!(judge("1.35", Some("1.33.4")).advice.unwrap(), "upgrade to 1.34 first");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_skew_policy_holds() {
        let cluster = Cluster::new();
        for (kubelet, kubeadm, status, text) in [
            ("1.34.9", "1.34.0", Status::Pass, "is compatible"),
            ("1.31.0", "1.34.3", Status::Pass, "is compatible"),
            ("1.30.0", "1.34.3", Status::Fail, "three minor"),
            ("1.35.0", "1.35.0", Status::Fail, "newer"),
            ("1.34.3", "1.35.0", Status::Warn, "kubeadm is 1.35.0"),
            ("1.33.0", "1.33.0", Status::Fail, "kubeadm is 1.33.0"),
        ] {
            let host = Fixture::ready()
                .prints("/usr/bin/kubelet --version", kubelet)
                .prints("/usr/bin/kubeadm version -o short", kubeadm);
            CHECK.with(cluster.serving(host), &cluster.settings()).is(status, text);
        }
        CHECK.with(cluster.serving(Fixture::ready()), &cluster.settings()).is(Status::Unknown, "version of");
    }
}
