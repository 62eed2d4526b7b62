use crate::facts::{iptables, programs};
use crate::findings::prelude::*;
use crate::fixes::install;
use crate::settings::ProxyMode;

pub const CHECK: Check = Check {
    id: "iptables.installed",
    title: "The host has a working iptables",
    scope: Scope { targets: |target| !target.bundles_iptables, ..Scope::PODS },
    worst: Status::Fail,
    needs: &[],
    explain: "kube-proxy brings its own iptables, but the CNI plugins for host ports and masquerading call the host's, and \
        so does the kubelet, whose marker rules tell kube-proxy which backend to use. kubeadm no longer checks for it.\n\
        By hand: install the distribution's iptables package (iptables-nft on RHEL 9 and later).",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    // A cluster that has left iptables behind may well have plugins that have too.
    let proxy_needs_it = matches!(wanted.proxy_mode.value, ProxyMode::Iptables | ProxyMode::Ipvs);
    let status = Status::fault(proxy_needs_it || !wanted.version_is_at_least(1, 32));
    let (mut views, mut is_missing) = (Vec::new(), false);
    for command in ["iptables"].into_iter().chain(wanted.ipv6.then_some("ip6tables")) {
        let paths = ["/usr/sbin", "/sbin"].map(|folder| format!("{folder}/{command}"));
        let link = paths.into_iter().find(|path| facts.link_name(path).is_some());
        views.push(match (programs::find(facts, command), link) {
            (Some(program), _) => match iptables::complaint(facts, &program) {
                Some(why) => View::new(status, format!("{command} does not run: {why}")),
                None => View::pass("").citing([Evidence::new(program, "is installed")]),
            },
            (None, Some(link)) => {
                let evidence =
                    Evidence::new(&link, format!("points to {}, which does not exist", facts.canonical(&link)?));
                View::new(status, format!("{command} is a broken link")).citing([evidence])
            }
            (None, None) => {
                is_missing = true;
                View::new(status, format!("{command} is not installed"))
            }
        });
    }
    let finding = Finding::from(View::combined(views, "iptables is installed"));
    match install::online_manager(facts).filter(|_| is_missing) {
        Some(manager) => Ok(finding.fix(install::packages(facts, CHECK.id, manager, vec!["iptables".to_owned()], &[]))),
        None => Ok(finding.advise("install, or reinstall, the iptables package")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_and_dangling_are_told_apart() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "/usr/sbin/iptables");
        let missing = || Fixture::ready().remove("/usr/sbin/iptables");
        CHECK.on(missing()).is(Status::Fail, "not installed").has_no_fix();
        CHECK.on(missing().program("/sbin/apk")).risks(Risk::Safe);
        CHECK.with(missing(), "proxy-mode = 'nftables'").is(Status::Warn, "not installed");
        let dangling = Fixture::ready().remove("/usr/sbin/xtables-nft-multi");
        CHECK.on(dangling).is(Status::Fail, "xtables-nft-multi, which does not exist");
    }
}
