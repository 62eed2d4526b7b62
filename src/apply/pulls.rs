//! Image pulls, which run side by side, and beside the steps that have no bearing on them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Event, Progress};
use crate::facts::fstab::FSTAB;
use crate::host::interrupt;
use crate::plan::{Action, Planned, Step};
use crate::values::{Error, Known};

const AT_ONCE: usize = 8;
/// Nothing reads these before the next boot.
const FOR_THE_NEXT_BOOT: &[&str] = &["/etc/sysctl.", "/etc/modules", "/etc/default/grub", FSTAB];

pub fn is_pull(planned: &Planned) -> bool {
    matches!(planned.step, Step::Do { action: Action::Pull { .. }, .. })
}

/// The next pulls, and the steps before them. No pulls where one of those steps has to be over first.
pub fn next(steps: &[Planned]) -> (&[Planned], &[Planned]) {
    let (beside, rest) = steps.split_at(steps.iter().take_while(|planned| leaves_pulls_alone(&planned.step)).count());
    (beside, &rest[..rest.iter().take_while(|planned| is_pull(planned)).count()])
}

fn leaves_pulls_alone(step: &Step) -> bool {
    match step {
        Step::Write { path, .. } => FOR_THE_NEXT_BOOT.iter().any(|start| path.starts_with(start)),
        Step::Do { action: Action::SetSysctl { key, .. }, .. } => !key.starts_with("net.ipv6."),
        Step::Do { action, .. } => matches!(
            action,
            Action::Reload
                | Action::LoadModule { .. }
                | Action::SwapOff { .. }
                | Action::RebuildInitramfs { .. }
                | Action::RegenerateGrub { .. }
        ),
    }
}

/// The result of each. One that fails stops no other.
pub fn take_all(pulls: &[Planned], progress: Progress, take: impl Fn(&Step) -> Known<()> + Sync) -> Vec<Known<()>> {
    let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let results: Vec<OnceLock<Known<()>>> = pulls.iter().map(|_| OnceLock::new()).collect();
    let work = || {
        while let Some((Planned { step, .. }, result)) =
            pulls.iter().zip(&results).nth(next.fetch_add(1, Ordering::Relaxed))
        {
            let pull = || interrupt::check().and_then(|()| take(step));
            result.get_or_init(|| pull().map_err(|why| Error::failed(format!("cannot {step}: {why}"))));
            progress(Event::Pulled { done: done.fetch_add(1, Ordering::Relaxed) + 1, total: pulls.len() });
        }
    };
    progress(Event::Pulled { done: 0, total: pulls.len() });
    std::thread::scope(|scope| (0..AT_ONCE.min(pulls.len())).for_each(|_| drop(scope.spawn(work))));
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

#[test]
fn a_pull_runs_beside_a_sysctl_and_waits_for_the_runtimes_config() {
    use crate::host::Node;

    let planned = |step| Planned { checks: Vec::new(), step };
    let live = |action| planned(Step::Do { action, undo: Vec::new() });
    let write = |path: &str| planned(Step::Write { path: path.into(), before: Node::Absent, after: Node::Folder });
    let pull = || live(Action::Pull { socket: String::new(), image: "pause:3.10".parse().unwrap(), first: false });
    let counts = |steps: &[Planned]| [next(steps).0.len(), next(steps).1.len()];
    let sysctl = live(Action::sysctl("net.ipv4.ip_forward", "1"));
    assert_eq!(counts(&[write("/etc/sysctl.d/a.conf"), sysctl.clone(), pull(), pull(), sysctl.clone()]), [2, 2]);
    assert_eq!(counts(&[write("/etc/containerd/config.toml"), sysctl, pull()])[1], 0);
}
