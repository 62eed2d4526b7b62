use super::kubelet;
use crate::facts::{mounts, services};
use crate::findings::prelude::*;
use crate::node;
use crate::plan::Service;

pub const CHECK: Check = Check {
    id: "kubelet.leftovers",
    title: "No files are left over from an unfinished join",
    scope: Scope { targets: |target| target.name == "kubeadm", ..Scope::PODS },
    worst: Status::Fail,
    needs: &[],
    explain: "A join that stops halfway leaves a bootstrap kubeconfig and the cluster's CA, and kubeadm then refuses \
        the next one with FileAvailable errors. A client certificate from an earlier cluster is worse: the kubelet \
        prefers it to the new token, and the API server rejects it every time.\n\
        By hand: `kubeadm reset`, or remove the files that are named. The fix removes those files alone, never a \
        folder, and keeps copies for `undo`.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if node::kubelet::is_member(facts)? {
        return Ok(Finding::skip("the node has joined, so its files are in use"));
    }
    let files = kubelet::join_leftovers(facts)?;
    if files.is_empty() {
        return Ok(View::pass("no files are left over from an earlier join").into());
    }
    let view = View::fail("an earlier join has left files that would make the next join fail")
        .citing(files.iter().map(|file| Evidence::new(file, "is left over")));
    // What is mounted there may be shared with other hosts.
    let mounts = mounts::all(facts).unwrap_or_default();
    let is_within = |point: &str| ["/etc/kubernetes", "/var/lib/kubelet/pki"].iter().any(|own| point.starts_with(own));
    let holds_one = |point: &str| files.iter().any(|file| file.starts_with(point));
    if let Some(mount) = mounts.iter().find(|mount| is_within(&mount.point) && holds_one(&mount.point)) {
        return Ok(Finding::from(view).advise(format!(
            "remove these files by hand: nodeready leaves them, since they are on a mount, {}",
            mount.point
        )));
    }
    let has_registered = files.iter().any(|file| file.contains("kubelet-client"));
    let hazard = (has_registered || !wanted.resumes_a_join)
        .then_some("they may be the credentials of a node that is still needed");
    // That join's kubelet holds its port, and would write the files again. The next join starts it.
    let is_running = services::activity(facts, "kubelet").is_ok_and(|activity| activity.running);
    let stop = is_running.then(|| Action::Stop(Service::new("kubelet", services::init(facts))).into());
    let fix = Fix::new("remove the leftover files", files.into_iter().map(|path| Change::Remove { path }).chain(stop));
    Ok(Finding::from(view).fix(fix.risking(Risk::Destructive, hazard)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CA: &str = "/etc/kubernetes/pki/ca.crt";

    #[test]
    fn they_are_removed_but_never_through_a_mount() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "");
        let old = Fixture::ready().file(CA, "").link("/var/lib/kubelet/pki/kubelet-client-current.pem", "gone.pem");
        CHECK.on(old).is(Status::Fail, "kubelet-client-current.pem").risks(Risk::Destructive).fixed();
        assert_eq!(CHECK.on(Fixture::ready().file(CA, "").service_is("kubelet", "active")).actions(), ["stop kubelet"]);
        let mounted =
            Fixture::ready().file(CA, "").append(MOUNTS, "5 1 0:5 / /etc/kubernetes/pki rw - nfs n:/pki rw\n");
        CHECK.on(mounted).is(Status::Fail, "on a mount").has_no_fix();
    }

    #[test]
    fn a_members_files_and_a_control_planes_ca_are_in_order() {
        CHECK.on(Cluster::new().joined(Fixture::ready().file(CA, ""))).is(Status::Skip, "has joined");
        CHECK.with(Fixture::ready().file(CA, ""), "role = 'control-plane'").is(Status::Pass, "");
    }

    #[test]
    fn a_kubeconfig_whose_certificate_never_came_is_one() {
        let certificate = "/var/lib/kubelet/pki/kubelet-client-current.pem";
        let kubeconfig = format!("users:\n- user:\n    client-certificate: {certificate}\n");
        let started = || Fixture::ready().service_is("kubelet", "active").file("/var/lib/kubelet/config.yaml", "");
        let asked = || started().file("/etc/kubernetes/kubelet.conf", &kubeconfig);
        CHECK.on(asked()).is(Status::Fail, "kubelet.conf").risks(Risk::Destructive);
        CHECK.on(asked().file(certificate, "")).is(Status::Skip, "has joined");
    }

    #[test]
    fn our_own_unfinished_join_is_safe_to_clear() {
        let resumed = |facts: &Facts| run(facts, &Wanted { resumes_a_join: true, ..Wanted::resolve(facts) });
        let finding = Fixture::ready().file(CA, "").with_facts("", resumed);
        assert_eq!(finding.unwrap().fix.unwrap().risk, Risk::Safe);
    }
}
