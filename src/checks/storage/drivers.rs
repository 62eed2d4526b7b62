use crate::facts::services;
use crate::findings::prelude::*;
use crate::fixes::service;
use crate::node::storage_drivers;

pub const CHECK: Check = Check {
    id: "storage.drivers",
    title: "The services that volume drivers need run, now and after a reboot",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &["host.commands"],
    explain: "Longhorn and iSCSI volumes are attached by the host's iscsid. Without it the Node is Ready, and each pod with \
        such a volume stays in ContainerCreating. Name a driver with the profile longhorn, iscsi, nfs or ceph. On a member \
        it is also detected, and a fault then only warns. host.commands checks a driver's programs, kernel.modules its \
        modules, and host.agents multipathd.\n\
        By hand: `systemctl enable --now iscsid`.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    let drivers = storage_drivers::in_use(facts).into_iter();
    let Some((is_named, name)) = drivers.filter_map(|(driver, is_named)| Some((is_named, driver.service?))).max()
    else {
        return Ok(Finding::skip("no volume driver that needs a service is named or in use"));
    };
    if let Some(link) = services::enabling_links(facts, &format!("{name}.socket"))?.pop() {
        return Ok(View::pass(format!("{name} is started by its socket"))
            .citing([Evidence::new(link, "enables it")])
            .into());
    }
    service::keep_running(facts, name, Status::fault(is_named))?
        .ok_or(Error::absent(format!("{name} is not installed")))
}

#[test]
fn iscsid_has_to_start_by_itself_or_by_its_socket() {
    let host =
        || Fixture::ready().service("iscsid", "").remove("/etc/systemd/system/multi-user.target.wants/iscsid.service");
    CHECK.on(host()).is(Status::Skip, "");
    CHECK.with(host(), "storage = ['longhorn']").is(Status::Fail, "will not start").fixed();
    let by_socket =
        host().link("/etc/systemd/system/sockets.target.wants/iscsid.socket", "/usr/lib/systemd/system/iscsid.socket");
    CHECK.with(by_socket, "storage = ['iscsi']").is(Status::Pass, "socket");
}
