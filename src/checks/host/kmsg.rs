use crate::facts::{containers, services};
use crate::findings::prelude::*;
use crate::fixes::service;
use crate::node::kubelet;
use crate::plan::Task;

const KMSG: &str = "/dev/kmsg";

pub const CHECK: Check = Check {
    id: "host.kmsg",
    title: "/dev/kmsg is there",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "The kubelet watches /dev/kmsg for out-of-memory kills, and exits with \"open /dev/kmsg: no such file or \
        directory\" without it. LXC containers do not have it.\n\
        By hand, in a container: `ln -s /dev/console /dev/kmsg`, and the same at each boot from /etc/tmpfiles.d. The \
        kubelet then starts, and sees no such kills. On a real host: `mknod -m 644 /dev/kmsg c 1 11`.",
    run: Run::Early(run),
};

/// What creates it at each start.
fn maker(facts: &Facts) -> Known<Option<Evidence>> {
    let in_tmpfiles =
        facts.last_line(&["/etc/tmpfiles.d/*.conf", "/usr/lib/tmpfiles.d/*.conf"], |line| line.contains(KMSG))?;
    let makes_it = |line: &str| line.contains(KMSG) && (line.contains("ln ") || line.contains("mknod "));
    Ok(in_tmpfiles.or_else(|| services::run_at_boot(facts, makes_it)))
}

fn run(facts: &Facts) -> Known<Finding> {
    let gates = kubelet::item(facts, "feature-gates", "featureGates", "KubeletInUserNamespace");
    if gates.is_some_and(|gate| crate::formats::go_types::boolean(&gate.value) == Some(true)) {
        return Ok(View::pass("the kubelet runs with KubeletInUserNamespace, and does not need /dev/kmsg").into());
    }
    if !facts.is_booted() {
        return Err(Error::absent("the host is not running"));
    }
    let (is_there, is_container) = (facts.exists(KMSG), containers::is_container(facts));
    let now = if is_there {
        View::pass(format!("{KMSG} is there"))
    } else {
        View::fail(format!("there is no {KMSG}, so the kubelet exits"))
    };
    let maker = if is_container { maker(facts)? } else { None };
    let is_a_link = facts.canonical(KMSG)? != KMSG;
    let mut changes = Vec::new();
    let later = match maker {
        _ if !is_container => View::pass(format!("the kernel makes {KMSG} at boot")),
        Some(line) => View::pass(format!("{KMSG} is made at boot")).citing([line]),
        None if is_there && !is_a_link => View::pass("the outer host passes /dev/kmsg into the container"),
        None => {
            let entry = Edit::ours(Grammar::Lines, "L /dev/kmsg - - - - /dev/console\n");
            changes = match services::init(facts) {
                Init::Systemd => vec![Change::edit("/etc/tmpfiles.d/nodeready-kmsg.conf", entry)],
                _ => service::once_at_boot(facts, "kmsg", "[ -e /dev/kmsg ] || ln -s /dev/console /dev/kmsg"),
            };
            View::fail(format!("nothing creates {KMSG} when the container starts"))
        }
    };
    let make: &[&str] =
        if is_container { &["ln", "-s", "/dev/console", KMSG] } else { &["mknod", "-m", "644", KMSG, "c", "1", "11"] };
    if !is_there {
        changes.push(Task::new(make.iter().copied()).undone_by(Action::RemoveFile { path: KMSG.to_owned() }).into());
    }
    Ok(Finding::new(now, later).fix(Fix::new(
        if is_container { "link /dev/kmsg to /dev/console, now and at boot" } else { "create /dev/kmsg" },
        changes,
    )))
}

#[test]
fn a_container_gets_a_link_and_a_host_the_device() {
    let container = || Fixture::ready().file("/run/systemd/container", "lxc").file("/dev/console", "");
    CHECK.on(Fixture::ready().file(KMSG, "")).is(Status::Pass, "is there");
    let trial = CHECK.on(Fixture::ready()).is(Status::Fail, "no /dev/kmsg");
    assert_eq!(trial.actions(), ["run `mknod -m 644 /dev/kmsg c 1 11`"]);
    CHECK.on(container().link(KMSG, "console")).is(Status::Warn, "container starts").fixed();
    CHECK.on(container().on_openrc().file("/.dockerenv", "")).is(Status::Fail, "").fixed();
    CHECK.on(Fixture::empty()).is(Status::Unknown, "not running");
}
