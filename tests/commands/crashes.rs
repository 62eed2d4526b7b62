//! A signal at every failpoint. Only a debug build has any.
#![cfg(debug_assertions)]

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::attributes::{attributes, tamper};
use crate::tree::{CONFIG, Tree, run};

/// These edit, create and link files, and make folders.
const FIX: &str = "fix --yes --format json --only containerd.cgroup-driver --only containerd.service --only host.swap \
    --only sysctl.ip-forward";
const UNDO: &str = "undo --yes";

type Contents = BTreeMap<PathBuf, (u32, String)>;

fn failpoints(tree: &Tree, command: &str) -> Vec<String> {
    let said = run(tree.command(command).env("FAILPOINT", "list"));
    said.stderr.lines().filter(|line| line.starts_with("failpoint")).map(str::to_owned).collect()
}

fn signalled(tree: &Tree, command: &str, signal: &str, point: &str) -> ExitStatus {
    // A shell has its background jobs ignore SIGINT, and nodeready would go along with that.
    let (own, mut env) = (tree.command(command), Command::new("env"));
    env.args(["--default-signal", "-i", &format!("FAILPOINT={signal}@{point}")]);
    env.arg(own.get_program()).args(own.get_args()).output().unwrap().status
}

/// Runs a command, with `meanwhile` at one of its failpoints. Gives its exit code.
fn paused(tree: &Tree, command: &str, point: &str, meanwhile: impl FnOnce()) -> Option<i32> {
    let mut command = tree.command(command);
    command.env("FAILPOINT", format!("SIGSTOP@{point}")).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let pid = Pid::from_raw(child.id().cast_signed());
    assert_eq!(waitpid(pid, Some(WaitPidFlag::WUNTRACED)), Ok(WaitStatus::Stopped(pid, Signal::SIGSTOP)), "{point}");
    meanwhile();
    kill(pid, Signal::SIGCONT).unwrap();
    child.wait().unwrap().code()
}

/// Kills `command` at each of its failpoints, and has `then` go on from there, on two threads.
fn walk(start: fn() -> Tree, command: &str, then: impl Fn(&Tree, &Contents, &Contents, &str) + Sync) {
    let whole = start();
    let (before, points, after) = (whole.contents(), failpoints(&whole, command), whole.contents());
    for kind in ["staged", "placed", "appended", "did edit", if command == FIX { "did link" } else { "did remove" }] {
        assert!(points.iter().any(|point| point.contains(kind)), "{kind}: {points:#?}");
    }
    let kill_at = |number: usize| {
        let (tree, point) = (start(), &points[number]);
        assert_eq!(signalled(&tree, command, "SIGKILL", &format!("failpoint {number}:")).signal(), Some(9), "{point}");
        for (path, state) in tree.contents().iter().filter(|(path, _)| !path.to_string_lossy().contains(".nodeready-"))
        {
            assert!([before.get(path), after.get(path)].contains(&Some(state)), "{point}: {path:?} is torn");
        }
        then(&tree, &before, &after, point);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| (0..points.len()).step_by(2).for_each(kill_at));
        (1..points.len()).step_by(2).for_each(kill_at);
    });
}

fn fixed() -> Tree {
    let tree = Tree::stock();
    assert_eq!(tree.run(FIX).code, 0);
    tree
}

#[test]
fn fix_finishes_after_a_kill_at_any_failpoint() {
    walk(Tree::stock, FIX, |tree, before, after, point| {
        let was_under_way = tree.contents() != *before && tree.contents() != *after;
        let said = tree.run(FIX);
        assert_eq!((said.code, &tree.contents()), (0, after), "{point}");
        assert!(!was_under_way || said.json()["cut_short"][0] == 1, "{point}");
    });
}

#[test]
fn undo_goes_back_after_a_kill_at_any_failpoint() {
    walk(Tree::stock, FIX, |tree, before, _, point| {
        assert_eq!((tree.run(UNDO).code, &tree.contents()), (0, before), "{point}");
    });
}

#[test]
fn a_killed_undo_is_finished_by_the_next() {
    walk(fixed, UNDO, |tree, _, after, point| {
        assert_eq!((tree.run(UNDO).code, &tree.contents()), (0, after), "{point}");
    });
}

#[test]
fn fix_clears_up_after_a_killed_undo() {
    let (tree, whole) = (fixed(), fixed());
    signalled(&tree, UNDO, "SIGKILL", "staged");
    assert!(tree.run("check").stdout.contains("run 1 is still running, or was cut short"));
    assert_eq!((tree.run(FIX).code, tree.contents()), (0, whole.contents()));
    assert!(!tree.run("check").stdout.contains("cut short"));
}

#[test]
fn a_signal_stops_the_run_at_the_end_of_a_step() {
    for signal in ["SIGINT", "SIGTERM", "SIGHUP"] {
        let tree = Tree::stock();
        assert_eq!(signalled(&tree, FIX, signal, "about to edit /etc/containerd").code(), Some(4), "{signal}");
        assert!(tree.read(CONFIG).contains("SystemdCgroup") && tree.contents() != fixed().contents());
        assert!(tree.run("history").stdout.contains("cut short"));
        assert_eq!((tree.run(FIX).code, tree.contents()), (0, fixed().contents()));
    }
}

#[test]
fn what_changes_between_plan_and_apply_outlasts_the_run_its_rollback_and_its_undo() {
    let (edited, removed) = (CONFIG, "etc/kubernetes/bootstrap-kubelet.conf");
    // It is removed last.
    let other = "var/lib/kubelet/pki/kubelet-client-1.pem";
    let fix = "fix --yes --only containerd.cgroup-driver --only kubelet.leftovers --allow kubelet.leftovers";
    for seed in 0..8 {
        let (tree, mut random, fails) = (Tree::stock(), fastrand::Rng::with_seed(seed), seed % 2 == 0);
        tree.write(removed, "a: b\n");
        tree.write(other, "a: b\n");
        let all = || [edited, removed].map(|path| (tree.read(path), attributes(&tree.path(path))));
        let mut expected = None;
        // The first record of the journal is written after the plan is made.
        let code = paused(&tree, fix, "failpoint 0:", || {
            [edited, removed].iter().for_each(|path| tamper(&tree.path(path), &mut random));
            if fails {
                tree.write(other, "a: c\n");
            }
            expected = Some(all());
        });
        assert_eq!(code == Some(4), fails, "seed {seed}");
        assert_eq!(tree.run(UNDO).code, 0);
        assert_eq!(Some(all()), expected, "seed {seed}");
    }
}

#[test]
fn a_staged_copy_is_no_more_readable_than_its_file_and_overwrites_no_late_edit() {
    let tree = Tree::stock();
    fs::set_permissions(tree.path(CONFIG), Permissions::from_mode(0o640)).unwrap();
    xattr::set(tree.path("etc/containerd"), "system.posix_acl_default", &crate::attributes::acl(7)).unwrap();
    let code = paused(&tree, "fix --yes --only containerd.cgroup-driver", "staged", || {
        let all = fs::read_dir(tree.path("etc/containerd")).unwrap().map(|entry| attributes(&entry.unwrap().path()));
        assert_eq!(all.collect::<Vec<_>>(), vec![attributes(&tree.path(CONFIG)); 2]);
        fs::remove_file(tree.path(CONFIG)).unwrap();
        tree.write(CONFIG, "# mine\n");
    });
    assert_eq!((code, tree.read(CONFIG).as_str()), (Some(4), "# mine\n"));
}

#[test]
fn under_nohup_a_hang_up_changes_nothing() {
    let tree = Tree::stock();
    let fix = tree.command(FIX);
    let mut nohup = Command::new("nohup");
    assert_eq!(run(nohup.arg(fix.get_program()).args(fix.get_args()).env("FAILPOINT", "SIGHUP@staged")).code, 0);
}
