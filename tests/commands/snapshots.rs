//! `snapshot` and `compare`.

use std::fs;
use std::io::Read;

use flate2::read::GzDecoder;
use serde_json::json;

use crate::tree::{CONFIG, Said, Tree, nodeready, run};

fn snapshot(tree: &Tree) -> String {
    let file = tree.path("snapshot.tar.gz").display().to_string();
    assert_eq!(tree.run(&format!("snapshot {file}")).code, 0);
    file
}

fn said(words: String) -> Said {
    run(&mut nodeready(&words))
}

#[test]
fn the_fix_for_a_snapshot_is_for_its_host() {
    let tree = Tree::stock();
    let report = said(format!("check --node-name a --root {}", snapshot(&tree))).stdout;
    assert!(report.ends_with("On that host     sudo nodeready fix --node-name a\n"), "{report}");
}

#[test]
fn a_snapshot_gives_the_findings_of_its_host_and_no_secret() {
    let tree = Tree::stock();
    tree.write(
        CONFIG,
        "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\".registry.configs.r.auth]\npassword = 'c4nary'\n",
    );
    tree.write("etc/nodeready/config.toml", "token = 'abcdef.c4nary0123456789'\nproxy = 'http://me:c4nary@proxy'\n");
    tree.write("etc/rancher/k3s/registries.yaml", "configs:\n  r:\n    auth:\n      password: c4nary\n");
    let file = snapshot(&tree);
    for words in ["check --format json", "check --format json --profile k3s", "fix --dry-run --format json"] {
        let statuses = |said: Said| {
            said.json()["findings"]
                .as_array()
                .unwrap()
                .iter()
                .map(|one| json!([one["id"], one["status"], one["summary"]]))
                .collect::<Vec<_>>()
        };
        assert_eq!(statuses(said(format!("{words} --root {file}"))), statuses(tree.run(words)), "{words}");
    }
    let mut content = Vec::new();
    GzDecoder::new(fs::File::open(&file).unwrap()).read_to_end(&mut content).unwrap();
    let content = String::from_utf8_lossy(&content);
    assert!(content.contains("configs.r.auth") && !content.contains("c4nary"));
    assert_eq!(said(format!("fix --yes --root {file}")).code, 2);
    assert!(
        said(format!("check --root {}", tree.path(CONFIG).display()))
            .stderr
            .contains("neither a folder nor an archive")
    );
}

#[test]
fn a_snapshot_of_format_1_still_opens() {
    let said = said(format!("check --format json --root {}/tests/state/snapshot-1.tar.gz", env!("CARGO_MANIFEST_DIR")));
    assert_eq!(said.finding("host.swap")["evidence"][0]["text"], "/dev/vdb none swap sw 0 0");
}

#[test]
fn differences_that_a_finding_cites_come_under_it() {
    let (good, bad) = (Tree::stock(), Tree::stock());
    good.write("etc/fstab", "# none\n/dev/vda / ext4 defaults 0 1\n");
    bad.write("etc/sysctl.d/tuning.conf", "vm.swappiness = 1\n");
    bad.write("etc/hostname", "other\n");
    let (good, bad) = (snapshot(&good), snapshot(&bad));
    let found = said(format!("compare {good} {bad} --format json"));
    let first = &found.json()["findings"][0];
    assert_eq!(
        (found.code, &first["id"], &first["files"][0]["only_in"]),
        (1, &json!("host.swap"), &json!([[], ["/dev/vdb none swap sw 0 0"]]))
    );
    assert_eq!(
        found.json()["files"],
        json!([{"path": "/etc/sysctl.d/tuning.conf", "exists": [false, true], "only_in": [[], ["vm.swappiness = 1"]]}])
    );
    assert_eq!(said(format!("compare {good} {good}")).code, 0);
    assert!(said(format!("check --root {bad} --format markdown")).stdout.contains("| containerd | `1.7.24` |"));
}
