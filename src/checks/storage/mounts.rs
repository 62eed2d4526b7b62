use serde::{Deserialize, Serialize};

use crate::facts::sysctl;
use crate::findings::prelude::*;
use crate::values::text;

pub const CHECK: Check = Check {
    id: "storage.mounts",
    title: "The kubelet can read the mount table, and there is room in it",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "The kubelet exits with \"wrong number of fields\" if a line of /proc/mounts has a bare space in its options, as \
        Docker Desktop's mount on WSL does. And a mount that a pod propagates back to the host can double with each \
        restart, until fs.mount-max is reached and containers fail with \"no space left on device\" on an empty disk.\n\
        By hand: unmount what is named. `findmnt -l | sort | uniq -c | sort -n` shows what has piled up.",
    run: Run::Early(run),
};

const TABLE: &str = "/proc/1/mounts";
/// No pod's volumes come near this.
const MAX_STACKED: usize = 1000;

/// A snapshot keeps this, since the options may hold a login.
#[derive(Serialize, Deserialize)]
struct Table {
    lines: usize,
    /// A line's number and its mount point.
    unreadable: Option<(usize, String)>,
    /// The point with the most mounts, and how many.
    fullest: Option<(usize, String)>,
}

fn run(facts: &Facts) -> Known<Finding> {
    let table = facts.host.recorded_or("the mount table", || Ok(read(&facts.kernel_file(TABLE)?)))?;
    if let Some((line, point)) = table.unreadable {
        let view = View::fail(format!(
            "the mount at {point} has a space in its options, and the kubelet exits when it reads that line"
        ));
        return Ok(Finding::from(view.citing([Evidence::at(TABLE, line, &point)])).advise(format!("unmount {point}")));
    }
    let most = sysctl::current(facts, "fs.mount-max")?.and_then(|own| own.value.parse().ok()).unwrap_or(100_000);
    // A new container starts with a copy of the table, and what it propagates back counts against the host's too.
    let is_full = table.lines.saturating_mul(2) > most;
    Ok(match table.fullest.filter(|(count, _)| is_full || *count > MAX_STACKED) {
        Some((count, point)) => {
            let summary =
                format!("{} mounts have piled up, {count} of them at {point}; fs.mount-max is {most}", table.lines);
            Finding::from(View::new(Status::fault(is_full), summary))
                .advise("drain the node and reboot, and find the pod that propagates that mount")
        }
        None => View::pass("the mount table is readable, and not near its limit").into(),
    })
}

fn read(file: &str) -> Table {
    let point = |line: &str| line.split(' ').nth(1).unwrap_or_default().to_owned();
    let mut points: Vec<_> = file.lines().map(point).collect();
    points.sort();
    Table {
        lines: points.len(),
        unreadable: text::numbered(file)
            .find(|(_, line)| line.split_whitespace().count() > 6)
            .map(|(number, line)| (number, point(line))),
        fullest: points.chunk_by(|one, other| one == other).map(|same| (same.len(), same[0].clone())).max(),
    }
}

#[test]
fn a_bare_space_and_a_pile_are_named() {
    let with = |lines: &str| CHECK.on(Fixture::ready().file(TABLE, &format!("/dev/vda / ext4 rw 0 0\n{lines}")));
    with("a /b\\040c tmpfs rw 0 0\n").is(Status::Pass, "");
    with("a /b 9p rw,path=C:\\Program Files 0 0\n").is(Status::Fail, "mount at /b");
    with(&"shm /dev/shm tmpfs rw 0 0\n".repeat(2000)).is(Status::Warn, "2000 of them at /dev/shm");
    with(&"shm /dev/shm tmpfs rw 0 0\n".repeat(65534)).is(Status::Fail, "fs.mount-max is 100000");
}
