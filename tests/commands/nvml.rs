//! The child that asks NVML, through the real nvml-wrapper, against a stand-in library.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::tree::{nodeready, run};

fn library() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nvml/stand_in.c");
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Werror", "-shared", "-fPIC", source, "-o"]).arg(folder.path().join("libnvidia-ml.so.1"));
    assert!(cc.status().unwrap().success());
    folder
}

fn ask(folder: &TempDir, fault: &str) -> Value {
    let mut child = nodeready("ask-nvml");
    child.env("LD_LIBRARY_PATH", folder.path()).env("PATH", folder.path()).env("STAND_IN", fault);
    run(child.env("STAND_IN_NODE", folder.path().join("node"))).json()
}

#[test]
fn each_fault_comes_through() {
    let library = library();
    let second = |fault| ask(&library, fault)["gpus"][1].clone();
    let healthy = json!({
        "address": "0000:3c:00.0", "model": "Stand-in 2", "is_lost": false, "needs_reset": false, "is_persistent": true,
        "mig": {"is_on": false, "will_be_on": false, "instances": 0}, "fabric": "up",
        "uncorrected_errors": 0, "remap_pending": false, "remap_failed": false,
    });
    assert_eq!(second(""), healthy);
    assert_eq!(second("mig-empty")["mig"], json!({"is_on": true, "will_be_on": true, "instances": 0}));
    assert_eq!(second("mig")["mig"]["instances"], 3);
    assert_eq!(second("lost")["is_lost"], true);
    assert_eq!(second("gone"), Value::Null);
    assert_eq!(second("fabric")["fabric"], "waiting");
    assert_eq!(
        [&second("memory")["uncorrected_errors"], &second("memory")["remap_pending"]],
        [&json!(5), &json!(true)]
    );
    assert_eq!(ask(&library, "mismatch"), json!({"refused": "version-mismatch"}));
    assert_eq!(ask(&library, "unloaded"), json!({"refused": "driver-not-loaded"}));
    assert!(!library.path().join("node").exists(), "NVML was able to make a device node");
}

#[test]
fn nvidia_smi_stands_in_for_a_library_that_does_not_load() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("libnvidia-ml.so.1"), "not a library").unwrap();
    assert!(ask(&folder, "")["refused"]["other"].as_str().unwrap().contains("neither"));
    let smi = folder.path().join("nvidia-smi");
    fs::write(&smi, "#!/bin/sh\necho \"$STAND_IN\"\n").unwrap();
    fs::set_permissions(&smi, fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(ask(&folder, "WARNING: x\n<nvidia_smi_log/>\n"), json!({"xml": "<nvidia_smi_log/>"}));
    assert_eq!(ask(&folder, "Driver/library version mismatch"), json!({"refused": "version-mismatch"}));
    assert!(ask(&folder, "Unable to determine the device handle for GPU0")["refused"]["sick"].is_string());
}
