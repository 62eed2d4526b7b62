use crate::findings::prelude::*;
use crate::findings::scope::Admission;
use crate::node::other_kubernetes;

pub const CHECK: Check = Check {
    id: "host.other-kubernetes",
    title: "The host does not belong to RKE2, k0s or MicroK8s",
    scope: Scope { admission: Admission::MustNotFail, ..Scope::EVERY_NODE },
    worst: Status::Fail,
    needs: &[],
    explain: "These bring their own kubelet, containerd and settings. Installing a second set would take their ports and \
        their CNI. So on such a host only what any Kubernetes needs of the kernel is checked. With a server given, this \
        fails, and nothing is joined.\n\
        By hand: use that distribution's own tools, or uninstall it.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let Some(other) = other_kubernetes::running(facts) else {
        return Ok(View::pass("no other Kubernetes is enabled").into());
    };
    let is_joining = facts.settings.server.is_some() || facts.settings.discovery_file.is_some();
    let summary = format!(
        "this host runs {}, not {}: its kubelet, runtime and network are not checked",
        other.name, wanted.target.value
    );
    let advice = format!(
        "use that distribution's own tools. To make this a {} node, first uninstall it, or disable {}",
        wanted.target.value, other.service
    );
    Ok(Finding::from(View::new(Status::fault(is_joining), summary).citing([other.evidence])).advise(advice))
}

#[test]
fn another_kubernetes_is_named_and_stops_a_join() {
    CHECK.on(Fixture::ready()).is(Status::Pass, "");
    CHECK.on(Fixture::ready().service("rke2-agent", "")).is(Status::Warn, "runs RKE2").has_no_fix();
    CHECK.with(Fixture::ready().service("k0sworker", ""), "server = 'a'").is(Status::Fail, "runs k0s");
}
