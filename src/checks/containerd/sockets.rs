use crate::findings::prelude::*;
use crate::node::containerd::{self, CRICTL};
use crate::node::kubelet;

pub const CHECK: Check = Check {
    id: "containerd.sockets",
    title: "One CRI socket is chosen where several exist",
    scope: Scope::HOST_RUNTIME,
    worst: Status::Warn,
    needs: &["containerd.installed"],
    explain: "kubeadm stops with \"found multiple CRI endpoints\" where CRI-O or cri-dockerd listens beside \
        containerd, and crictl picks the first that it finds, which may show no pods at all. Docker alone does not \
        count as a second runtime: it has no CRI socket. `nodeready join` always names containerd's socket.\n\
        By hand: pass --cri-socket to kubeadm, and set `runtime-endpoint` in /etc/crictl.yaml.",
    run: Run::Early(run),
};

const OTHERS: [&str; 2] = ["/run/crio/crio.sock", "/run/cri-dockerd.sock"];

fn run(facts: &Facts) -> Known<Finding> {
    containerd::installation(facts)?;
    let others: Vec<_> = OTHERS.into_iter().filter(|socket| facts.exists(socket)).collect();
    if others.is_empty() {
        return match facts.is_booted() {
            true => Ok(View::pass("containerd is the only runtime that listens").into()),
            false => Err(Error::absent("the host is not running")),
        };
    }
    let of_kubelet = kubelet::setting(facts, "container-runtime-endpoint", "containerRuntimeEndpoint")
        .filter(|_| kubelet::is_member(facts) == Ok(true));
    let given = facts.settings.cri_socket.as_ref().map(ToString::to_string);
    if let Some(chosen) = given.or(of_kubelet.map(|endpoint| endpoint.value)).or(containerd::crictl_endpoint(facts)) {
        return Ok(View::pass(format!("the CRI socket {chosen} is chosen")).into());
    }
    let view = View::warn(
        "another runtime has a CRI socket besides containerd, and nothing says which one kubeadm \
        and crictl should use",
    );
    let line = format!("runtime-endpoint: unix://{}\n", containerd::cri_socket(facts));
    let edit = (!facts.exists(CRICTL)).then(|| Change::edit(CRICTL, Edit::ours(Grammar::Yaml, &line)));
    Ok(Finding::from(view.citing(others.iter().map(|socket| Evidence::new(*socket, "exists"))))
        .fix(Fix::new(format!("set runtime-endpoint to containerd's socket in {CRICTL}"), edit))
        .advise("if you run kubeadm yourself, pass --cri-socket"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_runtime_needs_a_choice() {
        CHECK.on(Fixture::ready().file("/run/docker.sock", "")).is(Status::Pass, "only runtime");
        CHECK.on(Fixture::ready().file(OTHERS[0], "")).is(Status::Warn, "crio.sock").fixed();
        let chosen = "cri-socket = '/run/containerd/containerd.sock'";
        CHECK.with(Fixture::ready().file(OTHERS[1], ""), chosen).is(Status::Pass, "chosen");
        CHECK.on(Fixture::ready().remove("/proc")).is(Status::Unknown, "not running");
    }
}
