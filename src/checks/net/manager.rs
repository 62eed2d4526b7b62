use crate::facts::routes::{CLUSTER_LINKS, POD_LINKS};
use crate::facts::{managers, services};
use crate::findings::prelude::*;
use crate::plan::Task;
use crate::settings::Cni;
use crate::values::path;

pub const CHECK: Check = Check {
    id: "net.manager",
    title: "NetworkManager, nm-cloud-setup, networkd, ConnMan, dhcpcd and udev leave the CNI's interfaces alone",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "What manages the host's network also sees the CNI's interfaces. NetworkManager removes Calico's routes \
        from interfaces that it manages. nm-cloud-setup adds a routing rule that sends traffic for local pods out of \
        the uplink, and k3s refuses to start beside it. A networkd file that matches any interface runs DHCP on each \
        pod's interface, and networkd removes Cilium's routing rules when it restarts. ConnMan and dhcpcd configure \
        every new interface, and ConnMan may move the default route to it. udev's MAC policy changes the addresses \
        that the AWS CNI has noted.\n\
        By hand: mark the interfaces as unmanaged, disable nm-cloud-setup's service and timer, and reboot. The fix \
        only ever reloads a manager, since a restart can drop routes and your SSH connection.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let faults = [
        cloud_setup(facts, wanted)?,
        network_manager(facts, wanted)?,
        networkd(facts)?,
        foreign_rules(facts, wanted)?,
        mac_policy(facts, wanted)?,
        connman(facts, wanted)?,
    ];
    let (mut views, fixes): (Vec<_>, Vec<_>) = faults.into_iter().flatten().unzip();
    let fix = fixes.into_iter().fold(Fix::new("", []), Fix::and);
    let dhcpcd = services::starts_at_boot(facts, "dhcpcd")?
        .filter(|_| managers::dhcpcd_takes(facts, pod_link(wanted)) == Ok(true));
    let advice =
        dhcpcd.as_ref().map(|_| format!("put `denyinterfaces {}` at the top of /etc/dhcpcd.conf", POD_LINKS.join(" ")));
    views.extend(dhcpcd.map(|link| View::warn("dhcpcd would configure each pod's interface").citing([link])));
    Ok(Finding {
        advice,
        ..View::combined(views, "nothing that manages the network touches the CNI's interfaces").into()
    }
    .fix(fix))
}

fn links() -> impl Iterator<Item = &'static &'static str> {
    CLUSTER_LINKS.iter().chain(POD_LINKS)
}

/// A file of ours, and the reload that makes it count.
fn reloading(facts: &Facts, service: &str, summary: &str, change: Change, command: &[&str]) -> Fix {
    let task = || Task::new(command.iter().copied());
    let reload = services::activity(facts, service)
        .is_ok_and(|activity| activity.running)
        .then(|| task().undone_by_running(task()).into());
    Fix::new(summary, [change].into_iter().chain(reload))
        .risking(Risk::Restart, Some(format!("{service} reloads its settings")))
}

fn cloud_setup(facts: &Facts, wanted: &Wanted) -> Known<Option<(View, Fix)>> {
    let (links, has_provider) = managers::nm_cloud_setup(facts)?;
    if links.is_empty() || !has_provider && !wanted.table().refuses_nm_cloud_setup {
        return Ok(None);
    }
    let summary = "nm-cloud-setup is enabled, and its routing rule cuts the host off from its pods";
    let view = View::new(Status::fault(wanted.table().refuses_nm_cloud_setup), summary)
        .citing(links.iter().map(|link| Evidence::new(link, "enables it")));
    let fix = Fix::new("disable nm-cloud-setup", links.into_iter().map(|path| Change::Unlink { path }));
    let hazard =
        "its routing rule stays until the next boot; after that you have to configure secondary addresses yourself";
    Ok(Some((view, fix.risking(Risk::Reboot, Some(hazard)))))
}

fn network_manager(facts: &Facts, wanted: &Wanted) -> Known<Option<(View, Fix)>> {
    let applies = *wanted.cni == Some(Cni::Calico) && !managers::network_manager_spares(facts, "cali0")?;
    let Some(link) = services::starts_at_boot(facts, "NetworkManager")?.filter(|_| applies) else { return Ok(None) };
    let list = links().map(|link| format!("interface-name:{link}")).collect::<Vec<_>>().join(";");
    let body = format!("[keyfile]\nunmanaged-devices+={list}\n");
    let change = Change::edit("/etc/NetworkManager/conf.d/zz-nodeready.conf", Edit::ours(Grammar::Ini, &body));
    let summary = "tell NetworkManager not to manage the CNI's interfaces";
    let fix = reloading(facts, "NetworkManager", summary, change, &["systemctl", "reload", "NetworkManager"]);
    Ok(Some((
        View::warn("NetworkManager is not configured to leave Calico's interfaces unmanaged").citing([link]),
        fix,
    )))
}

fn networkd(facts: &Facts) -> Known<Option<(View, Fix)>> {
    if services::starts_at_boot(facts, "systemd-networkd")?.is_none() {
        return Ok(None);
    }
    let Some(line) = managers::networkd_takes(facts, "veth0")?.or(managers::networkd_takes(facts, "cali0")?) else {
        return Ok(None);
    };
    let body = format!("[Match]\nName={}\n\n[Link]\nUnmanaged=yes\n", links().copied().collect::<Vec<_>>().join(" "));
    let change = Change::edit("/etc/systemd/network/00-nodeready-cni.network", Edit::ours(Grammar::Unit, &body));
    let summary = "tell networkd not to manage the CNI's interfaces";
    let fix = reloading(facts, "systemd-networkd", summary, change, &["networkctl", "reload"]);
    Ok(Some((View::warn("networkd would configure each pod's interface").citing([line]), fix)))
}

fn foreign_rules(facts: &Facts, wanted: &Wanted) -> Known<Option<(View, Fix)>> {
    let applies =
        matches!(*wanted.cni, Some(Cni::Cilium | Cni::AwsVpc)) && managers::networkd_drops_foreign_rules(facts)?;
    let Some(link) = services::starts_at_boot(facts, "systemd-networkd")?.filter(|_| applies) else { return Ok(None) };
    // No reload is needed: networkd removes the rules only when it starts, and reads this file before that.
    let body = Edit::ours(Grammar::Unit, "[Network]\nManageForeignRoutingPolicyRules=no\nManageForeignRoutes=no\n");
    let change = Change::edit("/etc/systemd/networkd.conf.d/zz-nodeready.conf", body);
    let fix = Fix::new("tell networkd to keep routes and routing rules that it did not create", [change]);
    Ok(Some((View::warn("networkd removes the CNI's routing rules when it restarts").citing([link]), fix)))
}

/// flannel, Calico and Cilium set their links' addresses themselves, which udev respects.
fn mac_policy(facts: &Facts, wanted: &Wanted) -> Known<Option<(View, Fix)>> {
    let Some(line) = managers::udev_sets_mac_addresses(facts)?.filter(|_| *wanted.cni == Some(Cni::AwsVpc)) else {
        return Ok(None);
    };
    let link_file = path::name(line.path.split(".d/").next().unwrap_or_default());
    let drop_in = format!("/etc/systemd/network/{link_file}.d/zz-nodeready.conf");
    let change = Change::edit(drop_in, Edit::ours(Grammar::Unit, "[Link]\nMACAddressPolicy=none\n"));
    let fix = Fix::new("set MACAddressPolicy=none", [change])
        .risking(Risk::Restart, Some("bridges and bonds get different MAC addresses when they are next created"));
    Ok(Some((View::warn("udev changes the MAC address of each pod's interface").citing([line]), fix)))
}

fn pod_link(wanted: &Wanted) -> &'static str {
    match *wanted.cni {
        Some(Cni::Calico) => "cali0",
        Some(Cni::Cilium) => "lxc0",
        _ => "veth0",
    }
}

fn connman(facts: &Facts, wanted: &Wanted) -> Known<Option<(View, Fix)>> {
    let Some(link) = services::starts_at_boot(facts, "connman")? else { return Ok(None) };
    let mut spared = managers::connman_spares(facts);
    if spared.iter().any(|start| pod_link(wanted).starts_with(start)) {
        return Ok(None);
    }
    spared.extend(links().map(|link| link.trim_end_matches('*').to_owned()));
    let edit = Edit::set(Grammar::Ini, "General.NetworkInterfaceBlacklist", &spared.join(","));
    let fix = Fix::new("tell ConnMan not to manage the CNI's interfaces", [Change::edit(managers::CONNMAN, edit)]);
    let view =
        View::warn("ConnMan would manage each pod's interface, and may move the default route there").citing([link]);
    Ok(Some((view, fix.risking(Risk::Reboot, Some("ConnMan reads its settings only when it starts")))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn network_manager_matters_to_calico_and_cloud_setup_to_all() {
        let host = || Fixture::ready().service("NetworkManager", "").service_is("NetworkManager", "active");
        CHECK.on(host()).is(Status::Pass, "nothing");
        let trial = CHECK.with(host(), "profile = 'calico'").is(Status::Warn, "Calico's").risks(Risk::Restart);
        assert_eq!(trial.actions(), ["run `systemctl reload NetworkManager`"]);
        trial.fixed();
        CHECK.on(host().service("nm-cloud-setup", "")).is(Status::Pass, "");
        let on_ec2 = host().service("nm-cloud-setup", "Environment=NM_CLOUD_SETUP_EC2=yes");
        CHECK.on(on_ec2).is(Status::Warn, "").risks(Risk::Reboot).fixed();
        let looping = host().link("/etc/systemd/system/nm-cloud-setup.service", "nm-cloud-setup.service");
        CHECK.on(looping).is(Status::Unknown, "links");
    }

    #[test]
    fn networkd_goes_by_its_first_matching_file() {
        let networkd = || Fixture::ready().service("systemd-networkd", "");
        let with = |lines| networkd().file("/etc/systemd/network/50-a.network", &format!("[Match]\n{lines}\n"));
        for fine in ["Name=en* eth*", "Type=ether\nKind=!*", "MACAddress=02:00:00:00:00:01", "Name=!veth* cali*"] {
            CHECK.on(with(fine)).is(Status::Pass, "");
        }
        CHECK.on(with("Type=ether")).is(Status::Warn, "50-a.network:2").fixed();
        CHECK.with(with("Name=eth0"), "profile = 'cilium'").is(Status::Warn, "routing rules").fixed();
        let persistent = "[Match]\nOriginalName=*\n[Link]\nMACAddressPolicy=persistent\n";
        let policy = Fixture::ready().file("/usr/lib/systemd/network/99-default.link", persistent);
        CHECK.with(policy, "cni = 'aws-vpc'").is(Status::Warn, "udev").fixed();
    }

    #[test]
    fn connman_and_dhcpcd_are_to_leave_the_pods_links() {
        CHECK.on(Fixture::ready().service("connman", "")).is(Status::Warn, "ConnMan").fixed();
        let dhcpcd = |config| CHECK.on(Fixture::ready().service("dhcpcd", "").file("/etc/dhcpcd.conf", config));
        dhcpcd("hostname\n").is(Status::Warn, "denyinterfaces");
        dhcpcd("denyinterfaces docker0 veth*\n").is(Status::Pass, "");
        dhcpcd("allowinterfaces eth0\n").is(Status::Pass, "");
    }
}
