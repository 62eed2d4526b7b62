use crate::facts::services;
use crate::findings::prelude::*;
use crate::fixes::containerd::setting;
use crate::formats::bolt;
use crate::node::runtime;
use crate::values::path;

pub const CHECK: Check = Check {
    id: "containerd.state",
    title: "containerd's databases can be opened",
    scope: Scope::RUNTIME,
    worst: Status::Fail,
    needs: &[],
    explain: "containerd keeps its images and containers in two bbolt files. After a power cut or a full disk one may \
        be zeroed or truncated, and containerd then panics or comes up without CRI. Only the headers are read, so \
        damage further in shows in the log alone.\n\
        By hand: stop containerd, move meta.db and the snapshotter's folder away, and start it. The two belong \
        together. Every container is recreated, and every image pulled again.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    let root = runtime::folder(facts);
    let metadata = path::join(&root, "io.containerd.metadata.v1.bolt/meta.db");
    let snapshots = path::join(&root, &format!("io.containerd.snapshotter.v1.{}", runtime::snapshotter(facts)));
    let mut views = Vec::new();
    for file in [metadata.clone(), path::join(&snapshots, "metadata.db")] {
        let damage = facts.host.recorded_or(&format!("how {file} is damaged"), || {
            let start = if facts.host.is_snapshot() { None } else { facts.host.start_of(&file, bolt::START_BYTES)? };
            let Some(start) = start else { return Ok(None) };
            // After the header, since a running containerd grows the file before it writes that.
            Ok(facts.host.stat(&file)?.and_then(|stat| bolt::damage(&start, stat.bytes)).map(str::to_owned))
        })?;
        let summary = format!("containerd's database {} is corrupt", path::name(&file));
        views.extend(damage.map(|why| View::fail(summary).citing([Evidence::new(file, why)])));
    }
    let finding = Finding::from(View::combined(views, "the headers of containerd's databases are intact"));
    if finding.status() == Status::Pass {
        return Ok(finding);
    }
    let present = [snapshots, metadata].into_iter().filter(|path| facts.exists(path));
    let mut changes: Vec<Change> = present.map(|path| Action::set_aside(&path, facts.host.now()).into()).collect();
    let summary = format!("move containerd's databases and snapshots aside, then start {}", runtime::service(facts));
    let fix = if runtime::is_embedded(facts) {
        crate::fixes::kubelet::with_start(facts, "move containerd's databases and snapshots aside", changes)
    } else if services::init(facts) == Init::Other {
        return Ok(finding.advise("stop containerd, and move meta.db and the snapshotter's folder away"));
    } else {
        changes.push(Action::Restart(setting::service(facts, false)).into());
        Fix::new(summary, changes)
    };
    Ok(finding.fix(
        fix.risking(Risk::Destructive, Some("every container is recreated, and every image has to be pulled again")),
    ))
}

#[test]
fn a_zeroed_database_is_set_aside_with_the_snapshots() {
    let database = "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db";
    CHECK.on(Fixture::ready().file(database, "")).is(Status::Pass, "");
    let host = Fixture::ready()
        .file(database, &"\0".repeat(1 << 15))
        .folder("/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs");
    let actions = CHECK.on(host).is(Status::Fail, "meta.db is corrupt").risks(Risk::Destructive).actions();
    assert!(
        matches!(&actions[..], [snapshots, _, start] if snapshots.contains("overlayfs aside") && start == "restart containerd")
    );
}
