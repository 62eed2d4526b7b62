use crate::facts::storage;
use crate::findings::prelude::*;
use crate::node::{kubelet, runtime};
use crate::settings::Cni;

pub const CHECK: Check = Check {
    id: "storage.exec",
    title: "The data and plugin folders are writable, and programs can run from them",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "Hardening profiles mount /var or /opt with noexec. k3s runs all its programs from its data folder, and \
        the runtime runs the CNI's plugins from theirs; both then fail with \"permission denied\", though the files \
        are executable. Under the kubelet's folder, only pods that run programs from an emptyDir are affected.\n\
        By hand: give the folder a mount of its own, such as `FOLDER FOLDER none bind,exec 0 0` in fstab, or move it.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let programs = wanted.target.value.programs_folder(facts).unwrap_or(wanted.cni_bin_dir.value.clone());
    // Each with the status that `noexec` gives. A container's own files are on an overlay, which has its own flags.
    let folders =
        [(programs, Status::Fail), (kubelet::folder(facts), Status::Warn), (runtime::folder(facts), Status::Pass)];
    let (mut now, mut later) = (Vec::new(), Vec::new());
    for (folder, without_exec) in &folders {
        let judge = |point: &str, is_read_only: bool, has_noexec: bool, evidence: Evidence| {
            let (status, fault) = match (is_read_only, has_noexec) {
                (true, _) => (Status::Fail, "read-only"),
                (_, true) => (*without_exec, "mounted noexec"),
                _ => return View::pass(""),
            };
            View::new(status, format!("{point}, which holds {folder}, is {fault}")).citing([evidence])
        };
        let mount = storage::mount_of(facts, folder);
        now.push(View::or_unknown(mount.map(|own| judge(&own.point, own.read_only, own.no_exec, own.evidence))));
        later.extend(storage::fstab_entry_of(facts, folder)?.map(|entry| {
            // `user` and `users` imply it, and the last word counts.
            let last =
                entry.options.iter().rfind(|option| ["exec", "noexec", "user", "users"].contains(&option.as_str()));
            let is_read_only = entry.has("ro") && entry.point != "/";
            judge(&entry.point, is_read_only, last.is_some_and(|last| last != "exec"), entry.evidence)
        }));
    }
    // Its init container has no capabilities, so being root does not help it.
    if *wanted.cni == Some(Cni::Cilium)
        && let Some(user) = facts.foreign_owner(&wanted.cni_bin_dir.value)?
    {
        let folder = &wanted.cni_bin_dir.value;
        let view = View::warn(format!("{folder} is not owned by root, so Cilium cannot install its plugin there"));
        let finding = Finding::from(view.citing([Evidence::new(folder, format!("belongs to the user {user}"))]));
        if !now.iter().chain(&later).any(View::is_fault) {
            return Ok(finding.advise(format!("run `chown root:root {folder}`")));
        }
    }
    let fine = "the node's folders are writable, and not noexec";
    let after_reboot = (!later.is_empty()).then(|| View::combined(later, fine));
    Ok(Finding { after_reboot, ..View::combined(now, fine).into() }
        .advise("give that folder a mount of its own, with `rw,exec`"))
}

#[test]
fn noexec_matters_where_programs_lie() {
    let hardened = |host: Fixture| host.mounted("/var", "xfs", "rw,noexec");
    CHECK.on(Fixture::ready()).is(Status::Pass, "writable");
    CHECK
        .on(hardened(Fixture::ready_for_k3s()))
        .is(Status::Fail, "/var, which holds /var/lib/rancher/k3s/data, is mounted noexec");
    CHECK.on(hardened(Fixture::ready())).is(Status::Warn, "kubelet");
    CHECK.on(hardened(Fixture::ready()).mounted("/var/lib/kubelet", "xfs", "rw")).is(Status::Pass, "");
    CHECK.on(Fixture::ready().file("/etc/fstab", "a /opt ext4 ro 0 0\n")).is(Status::Warn, "read-only");
    CHECK.on(Fixture::empty()).is(Status::Unknown, "not running");
}
