//! The questions, on a real pseudo-terminal. The lab has those of `join`, which needs a running host.

use std::process::Command;

use rexpect::session::{PtySession, spawn_command};

use crate::tree::{CONFIG, Tree};

const QUESTION: &str = "(q)uit [";

/// Answers the questions in turn, and gives the screen before each one and after the last.
fn converse(mut command: Command, answers: &[&str]) -> Vec<String> {
    command.env("TERM", "xterm").env("NO_COLOR", "1");
    let mut terminal = spawn_command(command, Some(60_000)).unwrap();
    let mut screens = Vec::new();
    for answer in answers {
        screens.push(terminal.exp_string(QUESTION).unwrap());
        terminal.exp_string("]: ").unwrap();
        type_in(&mut terminal, answer);
        // The question is drawn again with its answer.
        if answer.ends_with('\r') {
            terminal.exp_string("(q)uit: ").unwrap();
        }
    }
    screens.push(terminal.exp_eof().unwrap());
    screens
}

fn type_in(terminal: &mut PtySession, keys: &str) {
    terminal.send(keys).unwrap();
    terminal.flush().unwrap();
}

fn two_fixes(tree: &Tree) -> Command {
    tree.command("fix --only containerd.cgroup-driver --only host.swap")
}

#[test]
fn one_fix_is_explained_and_applied_and_one_is_skipped() {
    let tree = Tree::stock();
    let screens = converse(two_fixes(&tree), &["e\r", "what\r", "s\r", "\r"]);
    assert!(screens[0].starts_with("NOT READY") && screens[0].contains("+/dev/vdb none swap sw,noauto"), "{screens:?}");
    assert!(screens[1].contains("checked for") && screens[2].contains("one of those letters"));
    assert!(["Fix 2 of 2", "+SystemdCgroup = true", "risk"].iter().all(|part| screens[3].contains(part)));
    assert!(["done  edit", "HELD  the fix for host.swap", "undo 1"].iter().all(|part| screens[4].contains(part)));
    assert!(tree.read(CONFIG).contains("SystemdCgroup") && !tree.read("etc/fstab").contains("noauto"));
    let is_prose = |line: &&str| !line.contains(['\u{1b}', '/']) && !line.contains("plugins.");
    assert!(screens.iter().flat_map(|screen| screen.lines()).filter(is_prose).all(|line| line.trim_end().len() <= 80));
    assert!(!screens.concat().contains("\u{1b}[3"), "no colour");
}

#[test]
fn all_safe_ones_leaves_a_restart_out() {
    let tree = Tree::stock();
    converse(tree.command("fix --only containerd.cgroup-driver --only sysctl.ip-forward"), &["a\r"]);
    assert!(tree.read("etc/sysctl.d/90-nodeready.conf").contains("ip_forward"));
    assert!(!tree.read(CONFIG).contains("SystemdCgroup"));
}

#[test]
fn quit_and_ctrl_c_apply_nothing_even_after_a_yes() {
    for key in ["q\r", "\u{3}"] {
        let tree = Tree::stock();
        let before = tree.contents();
        let screens = converse(two_fixes(&tree), &["y\r", key]);
        assert!(screens[2].contains("Nothing was changed"), "{screens:?}");
        assert_eq!(tree.contents(), before);
    }
}

#[test]
fn a_destructive_fix_is_not_preselected() {
    for (answer, stays) in [("\r", true), ("y\r", false)] {
        let tree = Tree::stock();
        let ban = "install overlay /bin/false\n";
        tree.write("lib/modules/6.12.0/modules.dep", "kernel/overlay.ko:\n");
        tree.write("etc/modprobe.d/a.conf", ban);
        assert!(converse(tree.command("fix --only kernel.modules"), &[answer])[0].contains("destructive"));
        assert_eq!(tree.read("etc/modprobe.d/a.conf") == ban, stays);
    }
}

#[test]
fn a_file_that_two_fixes_edit_is_shown_once_and_gets_only_the_accepted_change() {
    let (tree, fix) = (Tree::stock(), "fix --only containerd.cgroup-driver --only containerd.sandbox-image");
    let plan = tree.run(&format!("{fix} --dry-run")).stdout;
    let screens = converse(tree.command(fix), &["y\r", "s\r"]);
    for text in [plan, screens[..2].concat()] {
        for part in ["edit /etc/containerd/config.toml", "+SystemdCgroup = true", "+sandbox_image"] {
            assert_eq!(text.matches(part).count(), 1, "{part}: {text}");
        }
    }
    assert!(screens[0].contains("changes for containerd.sandbox-image") && screens[1].contains("was shown above"));
    assert!(tree.read(CONFIG).contains("SystemdCgroup") && !tree.read(CONFIG).contains("sandbox_image"));
}
