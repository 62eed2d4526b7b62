//! The formats for node_exporter, node-problem-detector and Node Feature Discovery.

use std::fs;
use std::os::unix::fs::symlink;

use crate::tree::Tree;

#[test]
fn a_label_outlasts_a_probe_that_cannot_tell_but_not_its_expiry() {
    let tree = Tree::stock();
    let labels = |words: &str| {
        tree.run(&format!("check --only host.swap --format nfd --output {} {words}", tree.path("labels").display()));
        tree.read("labels")
    };
    let failing = labels("");
    assert!(
        failing.starts_with("# +expiry-time=20")
            && failing.contains("/ready=false\n")
            && failing.ends_with("/host.swap=fail\n")
    );
    fs::remove_file(tree.path("etc/fstab")).unwrap();
    symlink("fstab", tree.path("etc/fstab")).unwrap();
    assert_eq!(labels("--label-expiry 2h"), failing);
    tree.write("labels", &failing.replace("time=20", "time=19"));
    assert!(labels("").ends_with("/ready=true\n"));
    assert_eq!(tree.run("check --only host.swap --format npd").code, 4);
}

#[test]
fn npd_gets_one_short_line_and_prometheus_a_sample_a_check() {
    let tree = Tree::stock();
    let said = tree.run("check --format npd");
    assert!(said.code == 1 && said.stdout.len() <= 81 && said.stdout.lines().count() == 1, "{}", said.stdout);
    let metrics = tree.run("check --format prometheus").stdout;
    assert!(metrics.contains("\nnodeready_check_status{check=\"host.swap\",status=\"fail\"} 1\n"));
    assert!(metrics.lines().all(|line| line.starts_with('#') || line.split(' ').count() == 2));
    assert_eq!(tree.run("fix --yes --format prometheus").code, 2);
    assert_eq!(tree.run("check --output /nowhere/file").code, 4);
}
