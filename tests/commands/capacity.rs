//! `capacity`.

use crate::tree::Tree;

/// The Node of aws/karpenter-provider-aws#4450 offered 3,236,475,699 bytes.
fn small() -> Tree {
    let tree = Tree::stock();
    tree.write("proc/meminfo", "MemTotal: 3900000 kB\n");
    tree.write("sys/devices/system/cpu/online", "0-1\n");
    tree.write("etc/nodeready/config.toml", "kubelet-arg = 'kube-reserved=cpu=70m,memory=652266701'");
    tree
}

#[test]
fn a_pod_that_is_a_little_too_large_does_not_fit() {
    let said = small().run("capacity --fits cpu=1.93,memory=3330277375 --nominal-memory 4Gi --format json");
    assert_eq!((said.code, &said.json()["resources"]["memory"]["allocatable"]), (1, &3_236_475_699u64.into()));
    assert_eq!(
        (said.json()["misfits"].as_array().unwrap().len(), &said.json()["memory_overhead"]),
        (1, &0.0702.into())
    );
    assert_eq!(small().run("capacity --fits memory=3236475699").code, 0);
    assert_eq!(["gpu=1", "storage=1"].map(|request| small().run(&format!("capacity --fits {request}")).code), [1, 1]);
    let unmeasured = small().run("capacity -q --fits storage=1").stdout;
    assert!(unmeasured.starts_with("UNKNOWN") && !unmeasured.contains("allocatable"), "{unmeasured}");
}

#[test]
fn a_mistyped_request_is_refused() {
    for words in ["--fits memroy=1Gi", "--fits memory=1GB", "--fits cpu", "--nominal-memory 3G"] {
        assert_eq!(small().run(&format!("capacity {words}")).code, 2, "{words}");
    }
}
