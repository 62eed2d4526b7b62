use crate::findings::prelude::*;
use crate::node::control_plane;

pub const CHECK: Check = Check {
    id: "storage.etcd-latency",
    title: "On a control-plane node, etcd's disk syncs fast enough",
    scope: Scope::EVERY_NODE,
    worst: Status::Warn,
    needs: &[],
    explain: "etcd syncs its log before it answers a write. If that takes longer than its heartbeat of 100 ms, it loses \
        leaders, and the API server times out. This reads etcd's own metrics since it started, and warns where more than \
        one sync in a hundred took over 128 ms. etcd recommends 10 ms, which many working clusters miss.\n\
        By hand: give etcd an SSD of its own, or a volume with more IOPS.",
    run: Run::Early(run),
};

const SLOW_SECONDS: f64 = 0.128;
/// Of fewer, a hundredth is the handful that any start-up has.
const ENOUGH_SYNCS: u64 = 1000;

fn run(facts: &Facts) -> Known<Finding> {
    if !control_plane::runs_here(facts)? {
        return Ok(Finding::skip("the host runs no control plane"));
    }
    Ok(judge(control_plane::etcd_syncs(facts)?))
}

fn judge(syncs: Option<(u64, f64)>) -> Finding {
    let view = match syncs {
        None => return Finding::skip("the host has no etcd member that serves metrics"),
        Some((..ENOUGH_SYNCS, _)) => return Finding::skip("etcd has only just started"),
        Some((_, seconds)) if seconds >= SLOW_SECONDS => {
            View::warn(format!("more than 1% of etcd's syncs take over {:.0} ms", seconds * 1000.0))
        }
        // Each of etcd's buckets is twice the one before, and the first is 1 ms.
        Some((_, seconds)) => {
            View::pass(format!("99% of etcd's syncs take at most {:.0} ms", (seconds * 2000.0).max(1.0)))
        }
    };
    Finding::from(view).advise("give etcd a faster disk, or one of its own")
}

#[test]
fn a_slow_hundredth_warns_once_there_are_enough_syncs() {
    use crate::host::http::{Get, Reply, Trust};

    let on = |fast: u32, all: u32| {
        let bucket =
            |(bound, syncs)| format!("etcd_disk_wal_fsync_duration_seconds_bucket{{le=\"{bound}\"}} {syncs}\n");
        let body = [("0.004", 0), ("0.008", fast), ("0.128", fast), ("+Inf", all)].map(bucket).concat();
        let pod = "spec: {containers: [{command: [etcd, '--listen-metrics-urls=http://0.0.0.0:2381']}]}";
        let host = Cluster::new().joined(Fixture::ready()).file("/etc/kubernetes/manifests/kube-apiserver.yaml", "");
        let request = Get::new("http://127.0.0.1:2381/metrics", Trust::Unverified);
        CHECK.on(host
            .file("/etc/kubernetes/manifests/etcd.yaml", pod)
            .answer(&request, Ok(Reply { status: 200, body, ..Reply::default() })))
    };
    on(1990, 2000).is(Status::Pass, "at most 8 ms");
    on(1900, 2000).is(Status::Warn, "over 128 ms");
    on(10, 20).is(Status::Skip, "just started");
}
