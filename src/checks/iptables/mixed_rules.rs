use crate::facts::iptables::{self, Backend};
use crate::findings::prelude::*;
use crate::node::kubelet;
use crate::plan::chain_removal;

const PREFIX: &str = "KUBE-";

pub const CHECK: Check = Check {
    id: "iptables.mixed-rules",
    title: "Kubernetes' rules are not split over both backends",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &["iptables.installed"],
    explain: "After a switch of backend, or an earlier cluster, the old KUBE- chains stay in the kernel, where `iptables -L` \
        does not show them. Packets pass both sets, so Services go to pods that are long gone, and kube-proxy may pick the \
        wrong backend at its next start.\n\
        By hand: compare `iptables-legacy-save` with `iptables-nft-save`, and reboot. The fix deletes the KUBE- chains, and \
        the jumps to them, from the backend that is not selected. It touches no other rule.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let selected = match iptables::backend(facts, "iptables")? {
        Some((selected, _)) => selected,
        None if wanted.table().bundles_iptables => {
            return Ok(Finding::skip("the host has no iptables program to list the rules with"));
        }
        None => return Err(Error::absent("iptables is not installed")),
    };
    let (mut views, mut changes, mut is_serving) = (Vec::new(), Vec::new(), false);
    for command in ["iptables", "ip6tables"] {
        let saved = |backend: Backend| iptables::rules(facts, command, backend)?.listing().map(str::to_owned);
        let others = saved(selected.other())?;
        let has = |saved: &str, chain: &str| saved.contains(&format!("\n:{PREFIX}{chain}"));
        let own = if has(&others, "") { saved(selected)? } else { String::new() };
        if has(&own, "") {
            let count = |saved: &str, backend| {
                let chains = saved.matches("\n:KUBE-").count();
                Evidence::new(format!("{command}-{backend}-save"), format!("{chains} {PREFIX} chains"))
            };
            let view = View::fail(format!("Kubernetes has rules in both backends of {command}"));
            views.push(view.citing([count(&own, selected), count(&others, selected.other())]));
            let restore = format!("{command}-{}-restore", selected.other());
            changes.extend(chain_removal(&restore, &others, &[PREFIX]).map(Change::from));
            is_serving |= has(&others, "SERVICES") && !has(&own, "SERVICES") && kubelet::is_member(facts)?;
        }
    }
    let finding = Finding::from(View::combined(views, "Kubernetes' rules are in one backend at most"));
    if is_serving {
        return Ok(finding
            .advise(format!("kube-proxy is using the {} backend: drain the node, and reboot it", selected.other())));
    }
    let fix = Fix::new(format!("delete the {PREFIX} chains of the {} backend", selected.other()), changes);
    Ok(finding.fix(fix.risking(Risk::Destructive, Some("connections that depend on those rules will break"))))
}

#[test]
fn only_kubernetes_chains_leave_the_other_backend() {
    let saved = "# Generated\n*nat\n:OUTPUT ACCEPT [0:0]\n:KUBE-A - [0:0]\n-A OUTPUT -j KUBE-A\n-A OUTPUT -j DOCKER\n-A KUBE-A -j RETURN\nCOMMIT\n";
    let legacy = || Fixture::ready().file("/proc/net/ip_tables_names", "nat\n");
    let both = || legacy().append("/proc/modules", "nf_tables 1 1 - Live 0x0\n");
    let with_nft = |rules| both().prints("iptables-legacy-save", saved).prints("iptables-nft-save", rules);
    CHECK.on(with_nft("*nat\n")).is(Status::Pass, "one backend");
    CHECK.on(with_nft(saved)).is(Status::Fail, "both backends").risks(Risk::Destructive);
    CHECK.on(both()).is(Status::Unknown, "running host");
}
