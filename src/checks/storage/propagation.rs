use crate::facts::{containers, fstab, programs, services, storage};
use crate::findings::prelude::*;
use crate::fixes::service;
use crate::plan::Task;
use crate::settings::Cni;

pub const CHECK: Check = Check {
    id: "storage.propagation",
    title: "Mounts are shared, so that mount propagation works between pods and the host",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "Cilium, Calico, every CSI driver and node-exporter share mounts with the host. On a private mount their \
        containers cannot be created: \"is mounted on / but it is not a shared mount\". systemd shares all mounts at \
        boot, except in a container; OpenRC and WSL do not.\n\
        By hand: `mount --make-rshared /`, and the same at each boot.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let status = Status::fault(matches!(*wanted.cni, Some(Cni::Cilium | Cni::Calico)));
    let mut changes = Vec::new();
    let root = storage::mount_of(facts, "/");
    let now = View::or_unknown(root.clone().map(|root| {
        if root.is_shared {
            return View::pass("/ is a shared mount");
        }
        let task = |option| Task::new(["mount", option, "/"]);
        changes.push(task("--make-rshared").undone_by_running(task("--make-private")).into());
        View::new(status, "/ is not a shared mount").citing([root.evidence])
    }));
    let in_fstab = fstab::entries(facts)?
        .into_iter()
        .find(|entry| entry.point == "/" && (entry.has("shared") || entry.has("rshared")));
    let shares = |line: &str| line.contains("--make-rshared") || line.contains("--make-shared");
    let is_container = containers::is_container(facts);
    let later = match services::init(facts) {
        Init::Systemd if !is_container => View::pass("systemd shares all mounts at boot"),
        init => match in_fstab.map(|entry| entry.evidence).or_else(|| services::run_at_boot(facts, shares)) {
            Some(line) => View::pass("/ is made shared at boot").citing([line]),
            None if init == Init::Other || is_container && !now.is_fault() => {
                View::unknown(Error::failed("it is not known whether anything makes / a shared mount at boot"))
            }
            None => {
                let mount = programs::find(facts, "mount").unwrap_or("/bin/mount".to_owned());
                changes.extend(service::once_at_boot(facts, "shared-mounts", &format!("{mount} --make-rshared /")));
                View::new(status, "nothing makes / a shared mount at boot")
            }
        },
    };
    Ok(Finding::new(now, later).fix(Fix::new("make / a shared mount (mount --make-rshared /)", changes)))
}

#[test]
fn systemd_shares_them_at_boot_and_openrc_needs_a_service() {
    let private = || Fixture::ready().replace(MOUNTS, " shared:1", "");
    CHECK.on(Fixture::ready()).is(Status::Pass, "shared");
    assert_eq!(CHECK.on(private()).is(Status::Warn, "not a shared").actions(), ["run `mount --make-rshared /`"]);
    CHECK.with(private().on_openrc(), "profile = 'cilium'").is(Status::Fail, "not a shared").fixed();
    CHECK.on(private().file("/.dockerenv", "")).fixed();
    CHECK.on(Fixture::empty()).is(Status::Unknown, "");
}
