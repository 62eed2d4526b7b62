use crate::checks::prelude::*;
use crate::settings::Sourced;
use crate::values::Version;

pub const CHECK: Check = Check {
    id: "kubelet.installed",
    title: "The target's programs and service are installed, at the wanted version",
    targets: ALL_TARGETS,
    needs: &[],
    explain: "A kubeadm node needs kubeadm, the kubelet, and a kubelet service that carries kubeadm's drop-in and starts \
        at boot. Since 1.30 the kubeadm package no longer brings the kubelet with it, and RPM packages do not enable the \
        service, so the node is gone after its first reboot.\n\
        By hand: install kubelet and kubeadm from the pkgs.k8s.io repository of the cluster's minor version, and run \
        `systemctl enable kubelet`.",
    run,
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let asked = wanted.version.as_ref().filter(|version| version.source.is_operator());
    let is_member = facts.is_member() == Ok(true);
    if wanted.is_k3s() {
        return Ok(Finding::from(program(facts, "k3s", facts.program("k3s"), asked, is_member))
            .advise("install k3s with its own installer"));
    }
    let mut views = vec![program(facts, "kubelet", facts.kubelet_program(), asked, is_member)];
    // A member runs without kubeadm.
    views.extend((!is_member).then(|| program(facts, "kubeadm", facts.program("kubeadm"), asked, is_member)));
    let definition = facts.definition("kubelet");
    views.push(match &definition {
        Ok(None) if views[0].status != Status::Fail => View::fail("the kubelet has no service"),
        Ok(Some(service)) if service.masked => View::fail("the kubelet's service is masked")
            .citing([Evidence::new(&service.path, "is empty or a link to /dev/null")]),
        Ok(Some(service)) if facts.init() == Init::Systemd && !is_member && !facts.kubelet_takes_kubeconfig()? => {
            View::fail("the kubelet's unit lacks kubeadm's drop-in, 10-kubeadm.conf")
                .citing([Evidence::new(&service.path, "passes no --kubeconfig")])
        }
        _ => View::pass(""),
    });
    let now = View::combined(
        views,
        if is_member { "the kubelet is installed" } else { "kubeadm and the kubelet are installed" },
    );
    let version = wanted
        .version
        .as_ref()
        .map_or("the cluster's version".to_owned(), |version| format!("version {}", version.value));
    let advice = match &definition {
        Ok(Some(service)) if service.masked => {
            Some("find out who masked it, then run `systemctl unmask kubelet`".to_owned())
        }
        _ => now.is_fault().then(|| format!("install the kubelet and kubeadm packages at {version}")),
    };
    let mut finding = Finding { advice, ..now.into() };
    if let Ok(Some(service)) = definition
        && !service.masked
        && facts.starts_at_boot("kubelet")?.is_none()
    {
        finding.after_reboot = Some(
            View::fail("the kubelet will not start after a reboot")
                .citing([Evidence::new(&service.path, "is not enabled")]),
        );
        finding = finding.fix(Fix::new(
            "enable the kubelet's service",
            service.enabling_link.map(|link| Change::link(link, service.path)),
        ));
    }
    Ok(finding)
}

fn program(facts: &Facts, name: &str, path: Option<String>, asked: Option<&Sourced<Version>>, is_member: bool) -> View {
    let Some(path) = path else { return View::fail(format!("{name} is not installed")) };
    let version = match facts.version_of(&path) {
        Ok(version) => version,
        Err(why) if facts.is_live() => return View::fail(format!("{name} does not run: {why}")),
        Err(_) => return View::pass("").citing([Evidence::new(path, "is installed")]),
    };
    let view = match asked.map(|asked| &asked.value) {
        Some(asked)
            if asked.series() != version.series() || asked.patch.is_some_and(|patch| version.patch != Some(patch)) =>
        {
            View::new(
                Status::fault(!is_member && asked.series() != version.series()),
                format!("{name} is version {version}, not {asked}"),
            )
        }
        _ => View::pass(""),
    };
    view.citing([Evidence::new(path, format!("is version {version}"))])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::harness::*;

    #[test]
    fn each_missing_part_is_named() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "");
        CHECK.on(Fixture::ready().remove("/usr/bin/kubelet")).is(Status::Fail, "kubelet is not installed");
        CHECK.on(Fixture::ready().remove("/usr/lib/systemd/system/kubelet.service")).is(Status::Fail, "no service");
        CHECK.on(Fixture::ready().service("kubelet", "ExecStart=/usr/bin/kubelet")).is(Status::Fail, "10-kubeadm.conf");
        CHECK.on(Fixture::ready().link("/etc/systemd/system/kubelet.service", "/dev/null")).is(Status::Fail, "masked");
    }

    #[test]
    fn a_wrong_minor_fails_and_a_wrong_patch_warns() {
        let at = |version| Fixture::ready().prints("/usr/bin/kubelet --version", &format!("Kubernetes v{version}"));
        CHECK.on(at("1.33.1")).is(Status::Fail, "1.33.1, not 1.34.3");
        CHECK.on(at("1.34.1")).is(Status::Warn, "1.34.1");
        CHECK.with(at("1.34.1"), "kubernetes-version = '1.34'").is(Status::Pass, "1.34.1");
    }

    #[test]
    fn a_service_that_is_not_enabled_gets_enabled() {
        let host = Fixture::ready().remove("/etc/systemd/system/multi-user.target.wants/kubelet.service");
        CHECK.on(host).is(Status::Warn, "after a reboot").risks(Risk::Safe).fixed();
    }
}
