//! `diagnose` on saved logs.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::tree::{Tree, nodeready, run};

const SWAP: &str = r#""command failed" err="failed to run Kubelet: running with swap on is not supported""#;

fn diagnose(log: &[u8]) -> (i32, Value) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(log).unwrap();
    let said = run(nodeready("diagnose --format json --log -").stdin(file.reopen().unwrap()));
    (said.code, said.json())
}

#[test]
fn a_log_is_read_in_each_form_that_people_save() {
    let short = format!("Dec 25 07:00:00 a kubelet[1]: {SWAP}\r\n");
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(short.as_bytes()).unwrap();
    let wide = format!("\u{feff}{short}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let as_json = json!({"__REALTIME_TIMESTAMP": "1798182000000000", "MESSAGE": SWAP}).to_string();
    for log in
        [short.into_bytes(), packer.finish().unwrap(), wide, as_json.into_bytes(), SWAP.replace(' ', "\u{a0}").into()]
    {
        let (code, found) = diagnose(&log);
        assert_eq!((code, &found["causes"][0]["checks"]), (1, &json!(["host.swap"])), "{found}");
    }
}

#[test]
fn what_is_not_known_is_said_to_be_so() {
    let (code, found) = diagnose(b"fine\nlevel=fatal msg=\"the moon is full\"\n");
    assert_eq!((code, &found["unknown"]["first"]["line"]), (1, &json!(2)));
    assert_eq!(found["causes"][0]["summary"], "k3s exits: the moon is full");
    assert_eq!(diagnose(b"\xff\x00fine").0, 0);
    assert_eq!(["/nowhere", "/dev/null"].map(|log| run(&mut nodeready(&format!("diagnose --log {log}"))).code), [2, 2]);
}

#[test]
fn a_hosts_own_files_are_found_and_its_checks_confirm_them() {
    let tree = Tree::stock();
    tree.write("var/log/kubelet.log", SWAP);
    let said = tree.run("diagnose");
    assert!(
        said.stdout.contains("confirmed     host.swap") && said.stdout.contains("fix --only host.swap"),
        "{}",
        said.stdout
    );
}
