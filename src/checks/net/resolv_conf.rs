use std::collections::HashSet;

use crate::facts::machine;
use crate::facts::resolver::{self, RESOLV_CONF, RESOLVED, Resolvers};
use crate::findings::prelude::*;
use crate::fixes::kubelet;
use crate::node;
use crate::settings::Source;
use crate::targets::{self, Key};

const OURS: &str = "/etc/nodeready/resolv.conf";
/// Where local caches keep the list of the real resolvers.
const UPSTREAM: &[&str] =
    &[RESOLVED, "/run/NetworkManager/no-stub-resolv.conf", "/run/dnsmasq/resolv.conf", RESOLV_CONF];

pub const CHECK: Check = Check {
    id: "net.resolv-conf",
    title: "The resolv.conf that pods get exists, and names a resolver that they can reach",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "CoreDNS forwards to the resolvers in the file that the kubelet names. A loopback address there is CoreDNS \
        itself, which then exits with \"Loop detected\". If the cluster's config names systemd-resolved's file and this host \
        has none, no pod starts. Only three resolvers are used, and a wildcard in a search domain answers for every name \
        that a pod looks up. k3s falls back on 8.8.8.8.\n\
        By hand: give the kubelet --resolv-conf with a file that lists the real resolvers. With --pod-resolver, the fix \
        writes one. The host's own resolv.conf is never changed.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let chosen = node::kubelet::pods_resolv_conf(facts);
    let file = &chosen.value;
    if file.is_empty() {
        return Ok(View::pass("the kubelet is set to give pods none of the host's resolvers").into());
    }
    let is_under_run = !facts.is_booted() && facts.canonical(file)?.starts_with("/run/");
    if is_under_run || machine::is_image(facts) && !facts.exists(file) {
        return Err(Error::absent(format!("{file} is made when the host boots")));
    }
    let by =
        (chosen.source != Source::Assumed).then(|| Evidence::new(chosen.source.to_string(), format!("names {file}")));
    let found = resolver::read(facts, file)?;
    let has_a_fallback = wanted.table().falls_back_to_public_dns && by.is_none();
    if let Some((address, line)) = found.as_ref().and_then(|found| found.link_local()).filter(|_| has_a_fallback) {
        let view = View::warn(format!("{file} names {address}, so k3s sends pods' DNS queries to 8.8.8.8"))
            .citing([line.clone()]);
        return Ok(Finding::from(view).advise("give k3s a `resolv-conf` file without that address"));
    }
    if let Some(found) = found.as_ref().filter(|found| found.suit_pods()) {
        return Ok(Finding::from(lesser_faults(facts, file, found))
            .advise("point the kubelet's --resolv-conf at a file without the cited lines"));
    }
    let view = match &found {
        None => View::new(
            Status::fault(!has_a_fallback),
            format!("{file}, which pods get their resolvers from, does not exist"),
        ),
        // An air-gapped cluster does without, though CoreDNS then needs its forwarding taken out.
        Some(found) if found.servers.is_empty() => View::warn(format!("{file} names no resolver")),
        Some(found) => {
            let (local, others): (Vec<_>, Vec<_>) =
                found.servers.iter().partition(|(address, _)| address.is_loopback() || address.is_unspecified());
            let addresses = and_list(local.iter().map(|(address, _)| address));
            let harm = if has_a_fallback {
                "so k3s sends pods' DNS queries to 8.8.8.8"
            } else {
                "which in a pod is the pod itself"
            };
            let status = Status::fault(others.is_empty() && !has_a_fallback);
            let view = View::new(status, format!("the resolver in {file} is {addresses}, {harm}"));
            view.citing(local.into_iter().map(|(_, line)| line.clone()))
        }
    };
    let finding = Finding::from(view.citing(by));
    Ok(match point_elsewhere(facts) {
        Ok(fix) => finding.fix(fix),
        Err(why) => finding.advise(why),
    })
}

fn lesser_faults(facts: &Facts, file: &str, found: &Resolvers) -> View {
    let mut views = Vec::new();
    let count = found.servers.iter().map(|(address, _)| address).collect::<HashSet<_>>().len();
    if let Some((_, line)) = found.servers.last().filter(|_| count > 3) {
        let view = View::warn(format!("{file} has {count} resolvers, and pods get the first three"));
        views.push(view.citing([line.clone()]));
    }
    // A pod tries each name under each domain first. With `--offline`, nothing but the cluster is asked.
    for (domain, line) in found.search.iter().take(3).filter(|_| facts.settings.installing.offline.is_none()) {
        if resolver::resolves(facts, &format!("no-such-name.nodeready.{}.", domain.trim_end_matches('.'))) == Ok(true) {
            views.push(View::warn(format!("the search domain {domain} answers for any name")).citing([line.clone()]));
        }
    }
    View::combined(views, format!("pods get their resolvers from {file}"))
}

fn point_elsewhere(facts: &Facts) -> Known<Fix> {
    let given: String = facts.settings.pod_resolvers.iter().map(|address| format!("nameserver {address}\n")).collect();
    let suits =
        |file: &&&str| resolver::read(facts, file).is_ok_and(|found| found.is_some_and(|found| found.suit_pods()));
    let file = if given.is_empty() {
        UPSTREAM.iter().find(suits).ok_or(Error::absent("name the real resolvers with --pod-resolver"))?
    } else {
        OURS
    };
    let list = Edit::Restate { grammar: Grammar::Keywords, body: given, keys: vec!["nameserver".to_owned()] };
    let mut changes = Vec::from_iter((!facts.settings.pod_resolvers.is_empty()).then(|| Change::edit(OURS, list)));
    let flag = targets::of(facts).set_kubelet_flag(facts, "resolv-conf", Key::ResolvConf, file);
    changes.extend(flag.map_err(|why| why.context(format!("give the kubelet --resolv-conf={file}")))?);
    Ok(kubelet::then_restart(facts, &format!("set the kubelet's resolv-conf to {file}"), changes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(text: &str) -> Fixture {
        Fixture::ready().file(RESOLV_CONF, text)
    }

    #[test]
    fn a_loopback_resolver_gets_the_real_ones_or_advice() {
        let stub = || with("nameserver 127.0.0.53\n");
        CHECK.on(stub()).is(Status::Fail, "--pod-resolver").has_no_fix();
        assert!(CHECK.with(stub(), "pod-resolver = '10.0.0.1'").fixed().text(OURS).ends_with("nameserver 10.0.0.1\n"));
        let behind = || stub().file(RESOLVED, "nameserver 10.0.0.1\n");
        CHECK.on(behind().service("systemd-resolved", "")).is(Status::Pass, RESOLVED);
        let told =
            behind().file("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=\"--v=2 --resolv-conf=/etc/resolv.conf\"\n");
        let flags = CHECK.on(told).fixed().text("/etc/default/kubelet");
        assert_eq!(flags, format!("KUBELET_EXTRA_ARGS=\"--v=2 --resolv-conf={RESOLVED}\"\n"));
        CHECK.on(Fixture::ready_for_k3s().file(RESOLV_CONF, "nameserver ::1\n")).is(Status::Warn, "8.8.8.8");
        let routers = "nameserver 10.0.0.1\nnameserver fe80::1%eth0\n";
        CHECK.on(Fixture::ready_for_k3s().file(RESOLV_CONF, routers)).is(Status::Warn, "fe80::1");
        CHECK.on(with(routers)).is(Status::Pass, "");
    }

    #[test]
    fn the_clusters_file_may_not_exist_here() {
        let cluster = Cluster { kubelet: "resolvConf: /run/systemd/resolve/resolv.conf", ..Cluster::new() };
        let host = cluster.serving(with("nameserver 10.0.0.1\n"));
        CHECK.with(host, &cluster.settings()).is(Status::Fail, "does not exist").fixed();
        CHECK.on(Fixture::empty().link(RESOLV_CONF, RESOLVED)).is(Status::Unknown, "when the host boots");
    }

    #[test]
    fn a_fourth_resolver_and_a_wildcard_warn() {
        let four: String = (1..5).map(|last| format!("nameserver 10.0.0.{last}\n")).collect();
        CHECK.on(with(&four)).is(Status::Warn, "first three");
        let wildcard = with("nameserver 10.0.0.1\nsearch example.com\n")
            .prints("getent ahosts no-such-name.nodeready.example.com.", "");
        CHECK.on(wildcard).is(Status::Warn, "any name");
    }
}
