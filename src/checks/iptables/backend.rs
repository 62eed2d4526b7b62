use crate::facts::iptables::{self, Backend};
use crate::facts::modules;
use crate::findings::prelude::*;
use crate::targets::{self, Key};

pub const CHECK: Check = Check {
    id: "iptables.backend",
    title: "iptables uses a backend that works and that holds the host's rules",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &["iptables.installed", "kernel.modules-dir"],
    explain: "iptables comes in two forms, legacy and nft, which keep separate rules, and a packet must pass both. \
        The selected one has to exist in the kernel, should be the one that the host's firewall or Docker has filled, \
        and should be the same for IPv6. Otherwise rules are written to a backend that is not in use, and traffic is \
        dropped by rules that `iptables -L` does not show.\n\
        By hand: `update-alternatives --set iptables /usr/sbin/iptables-nft` (or -legacy), the same for ip6tables, \
        and reboot if the old backend holds rules.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if targets::switch(facts, Key::PreferBundledIptables) {
        return Ok(Finding::skip(format!("{} is set to prefer its bundled iptables", wanted.target.value)));
    }
    let (selected, evidence) = match iptables::backend(facts, "iptables")? {
        None if wanted.table().bundles_iptables => {
            return Ok(Finding::skip(format!("{} uses its bundled iptables", wanted.target.value)));
        }
        found => found.ok_or(Error::absent("iptables is not installed"))?,
    };
    let other = selected.other();
    if let Some(missing) = missing_from_kernel(facts, selected)? {
        let view = View::fail(format!("iptables uses the {selected} backend, which this kernel does not support"))
            .citing([evidence, missing]);
        return Ok(match missing_from_kernel(facts, other)? {
            _ if modules::are_gone(facts) => Finding::from(view).caused_by("kernel.modules-dir"),
            None => switch(facts, view, other),
            Some(_) => Finding::from(view).advise("boot a kernel that has nf_tables and nft_compat"),
        });
    }
    let rules = |backend| iptables::rules(facts, "iptables", backend);
    if let Ok(others) = rules(other)
        && others.any
        && rules(selected).is_ok_and(|own| !own.any)
    {
        let view = View::warn(format!("iptables uses the {selected} backend, but the host's rules are in {other}"));
        let finding = switch(facts, view.citing([evidence, others.evidence]), other);
        // After a switch by hand, those rules are leftovers that a reboot clears.
        return Ok(finding.advise(format!("if the switch to {selected} was intended, reboot instead")));
    }
    if let Some((ipv6, ipv6_evidence)) = iptables::backend(facts, "ip6tables")?
        && ipv6 != selected
    {
        let summary = format!("iptables uses the {selected} backend, but ip6tables uses {ipv6}");
        let view = View::new(Status::fault(*wanted.ipv6), summary);
        return Ok(switch(facts, view.citing([evidence, ipv6_evidence]), selected));
    }
    Ok(View::pass(format!("iptables uses the {selected} backend")).citing([evidence]).into())
}

pub(super) fn missing_from_kernel(facts: &Facts, backend: Backend) -> Known<Option<Evidence>> {
    for name in backend.modules() {
        let module = modules::find(facts, name)?;
        if !module.is_available() {
            return Ok(Some(module.bars.into_iter().next().map_or(module.evidence, |bar| bar.evidence)));
        }
    }
    Ok(None)
}

/// Points both commands at a backend, as `update-alternatives --set` would.
pub(super) fn switch(facts: &Facts, view: View, to: Backend) -> Finding {
    let (mut changes, mut strands_rules) = (Vec::new(), false);
    for command in ["iptables", "ip6tables"] {
        if !iptables::backend(facts, command).is_ok_and(|own| own.is_some_and(|(backend, _)| backend != to)) {
            continue;
        }
        let Some(alternative) = iptables::alternative(facts, command, to) else {
            return Finding::from(view).advise(format!("install the {to} variant of {command}, and select it"));
        };
        changes.extend(alternative.links.into_iter().map(|(link, target)| Change::link(link, target)));
        let manual = Edit::set(Grammar::Alternatives, "mode", "manual");
        changes.extend(alternative.record.map(|record| Change::edit(record, manual)));
        strands_rules |= iptables::rules(facts, command, to.other()).is_ok_and(|rules| rules.any);
    }
    let fix = Fix::new(format!("select the {to} backend"), changes)
        .risking(Risk::Restart, Some("running programs will write their next rules to another backend"))
        .risking(Risk::Reboot, strands_rules.then_some("the old backend holds rules, which only a reboot clears"));
    Finding::from(view).fix(fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_legacy_rules(host: Fixture, rules: &str) -> Fixture {
        host.file("/proc/net/ip_tables_names", "filter\n")
            .prints("iptables-legacy-save", &format!("*filter\n:INPUT ACCEPT [0:0]\n{rules}COMMIT\n"))
    }

    #[test]
    fn empty_tables_of_the_other_backend_are_harmless() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "nft");
        CHECK.on(with_legacy_rules(Fixture::ready(), "")).is(Status::Pass, "nft");
    }

    #[test]
    fn it_follows_the_rules_in_use() {
        let host = with_legacy_rules(Fixture::ready(), "-A FORWARD -j DOCKER\n");
        let host = CHECK.on(host).is(Status::Warn, "in legacy").risks(Risk::Restart).fixed();
        assert!(host.text("/var/lib/dpkg/alternatives/ip6tables").starts_with("manual\n"));
    }

    #[test]
    fn a_backend_that_the_kernel_lacks_is_swapped_if_the_other_works() {
        let no_nft = || Fixture::ready().drop_lines(MODULES_DEP, "nf_tables");
        CHECK.on(no_nft()).is(Status::Fail, "CONFIG_NF_TABLES").fixed();
        CHECK.on(no_nft().drop_lines(MODULES_DEP, "iptable_nat")).is(Status::Fail, "boot a kernel").has_no_fix();
    }

    #[test]
    fn leaving_a_backend_that_holds_rules_needs_a_reboot() {
        let split = Fixture::ready().iptables("ip6tables", "legacy").file("/proc/net/ip6_tables_names", "filter\n");
        CHECK.on(split).is(Status::Warn, "ip6tables uses legacy").risks(Risk::Reboot).fixed();
    }

    #[test]
    fn without_iptables_there_is_nothing_to_judge() {
        CHECK.on(Fixture::ready().remove("/usr/sbin/iptables")).is(Status::Unknown, "not installed");
        CHECK.with(Fixture::ready().remove("/usr/sbin/iptables"), "profile = 'k3s'").is(Status::Skip, "bundled");
    }
}
