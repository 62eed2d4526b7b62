use crate::facts::{services, sysctl, unit};
use crate::findings::prelude::*;
use crate::fixes::containerd::setting;
use crate::node::{kubelet, runtime};

const FILES: u64 = 1_048_576;
const LEAST_FILES: u64 = 65_536;

pub const CHECK: Check = Check {
    id: "host.rlimits",
    title: "The runtime's unit allows enough open files and tasks, and open files are not unlimited",
    scope: Scope::CONTAINERD,
    worst: Status::Warn,
    needs: &["containerd.installed"],
    explain: "Containers inherit the runtime's limit on open files. With LimitNOFILE=infinity that is about a billion \
        on current systemd, and programs that size a table by it, or close each descriptor in turn (MySQL 5, HAProxy, \
        RabbitMQ, rpm), then take gigabytes or minutes. Each pod's shim runs in the runtime's unit, so a low TasksMax \
        stops new pods.\n\
        By hand: in a drop-in for the unit, set LimitNOFILE=1048576 and TasksMax=infinity, and restart it. Running \
        containers keep their old limits.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let name = runtime::service(facts);
    let unit = match unit::find(facts, &format!("{name}.service"))? {
        _ if services::init(facts) != Init::Systemd => return Ok(Finding::skip("the init system is not systemd")),
        None if wanted.table().bundles_containerd => {
            return Ok(Finding::skip(format!(
                "{}'s installer has not written its systemd unit yet",
                wanted.target.value
            )));
        }
        unit => unit.ok_or(Error::absent(format!("{name} has no unit")))?,
    };
    // `infinity` means fs.nr_open, which systemd raises to its maximum from release 240.
    let ceiling =
        sysctl::current(facts, "fs.nr_open").ok().flatten().and_then(|own| own.value.parse().ok()).unwrap_or(u64::MAX);
    let number = |limit: &str| match limit {
        "infinity" | "unlimited" => ceiling,
        _ => limit.parse().unwrap_or(FILES),
    };
    let of_files = |limit: &str| match number(limit) {
        ..LEAST_FILES => Some(format!("{name} may open only {limit} files")),
        many if many > 64 * FILES => Some(format!(
            "{name} sets no limit on open files (LimitNOFILE=infinity), which makes some programs use \
                gigabytes of memory at start"
        )),
        _ => None,
    };
    let stated = unit.value("LimitNOFILE").and_then(|limit| of_files(limit.rsplit(':').next()?));
    let tasks_max = unit.value("TasksMax").and_then(|most| most.parse::<u64>().ok());
    let tasks = tasks_max.filter(|most| *most < 20 * kubelet::max_pods(facts));
    let faults = [
        ("LimitNOFILE", FILES.to_string(), stated),
        ("TasksMax", "infinity".to_owned(), tasks.map(|most| format!("{name} may have only {most} tasks"))),
    ];
    let views =
        faults.iter().filter_map(|(key, _, fault)| Some(View::warn(fault.as_ref()?).citing(unit.evidence(key))));
    let later = View::combined(views.collect(), format!("{name}'s limits on open files and tasks are fine"));
    let running = services::running_limit(facts, &name, "Max open files");
    let now = View::or_unknown(running.map(|(limit, line)| {
        of_files(&limit).map_or(View::pass(&later.summary), |fault| View::warn(fault).citing([line]))
    }));
    let file = format!("/etc/systemd/system/{name}.service.d/zz-nodeready-limits.conf");
    let set = |(key, value, _): &(&str, String, _)| Edit::set(Grammar::Unit, &format!("Service.{key}"), value);
    let edits = faults.iter().filter(|(.., fault)| fault.is_some()).map(|fault| Change::edit(&file, set(fault)));
    let finding = Finding::new(now, later);
    // Where the unit sets no limit, one that is wrong is systemd's default, which no restart mends.
    let fix = Some(setting::mend(facts, &finding, "set the runtime's limits in a systemd drop-in", || edits.collect()));
    Ok(match fix.filter(|_| finding.lasting_status().is_fault() || unit.value("LimitNOFILE").is_some()) {
        Some(fix) => finding.fix(fix),
        None => finding.advise(format!("set LimitNOFILE={FILES} in a drop-in for {name}")),
    })
}

#[test]
fn too_few_and_too_many_both_warn() {
    let with = |line: &str| Fixture::ready().service("containerd", &format!("ExecStart=/usr/bin/containerd\n{line}"));
    CHECK.on(with("")).is(Status::Pass, "are fine");
    CHECK.on(with("LimitNOFILE=infinity")).is(Status::Warn, "no limit on open files").risks(Risk::Restart).fixed();
    CHECK.on(with("LimitNOFILE=infinity").sysctl("fs.nr_open", "1048576")).is(Status::Pass, "");
    let low = with("LimitNOFILE=1024:4096\nTasksMax=512");
    CHECK.on(low).is(Status::Warn, "4096 files; containerd may have only 512 tasks").fixed();
    let stale =
        with("LimitNOFILE=1048576").prints("systemctl show --property=MainPID containerd.service", "MainPID=7\n");
    let stale = stale.file("/proc/7/limits", "Max open files 1024 4096 files\n");
    assert_eq!(CHECK.on(stale).actions(), ["restart containerd"]);
    CHECK.on(Fixture::ready().remove("/usr/lib/systemd")).is(Status::Unknown, "no unit");
}
