//! `bundle` from a local mirror, and `--offline` with what it made.

use sha2::{Digest, Sha256};

use crate::tree::{Said, Tree, nodeready, run};

const RELEASE: &str = "github.com/k3s-io/k3s/releases/download/v1.33.4+k3s1";

fn mirror() -> Tree {
    let tree = Tree::stock();
    let mut sums = String::new();
    for name in ["k3s-arm64", "k3s-airgap-images-arm64.tar.zst"] {
        tree.write(&format!("mirror/{RELEASE}/{name}"), name);
        sums.extend(Sha256::digest(name).iter().map(|byte| format!("{byte:02x}")).chain([format!("  {name}\n")]));
    }
    tree.write(&format!("mirror/{RELEASE}/sha256sum-arm64.txt"), &sums);
    tree.write("mirror/raw.githubusercontent.com/k3s-io/k3s/v1.33.4+k3s1/install.sh", "#!/bin/sh\n");
    tree
}

fn bundle(tree: &Tree, version: &str) -> Said {
    let mut command =
        nodeready(&format!("bundle --config /dev/null --profile k3s --arch arm64 --kubernetes-version {version}"));
    run(command.arg(tree.path("bundle")).arg("--download-mirror").arg(tree.path("mirror")))
}

#[test]
fn a_bundle_is_the_only_source_and_is_verified_first() {
    let tree = mirror();
    assert_eq!(bundle(&tree, "1.33.4+k3s1").code, 0);
    let offline = || run(tree.command("fix --dry-run --format json --offline").arg(tree.path("bundle")));

    let left = offline().json()["left_to_do"].to_string();
    let source = tree.path(&format!("bundle/files/{RELEASE}/k3s-arm64"));
    assert!(left.contains(&format!("install {} as /usr/local/bin/k3s", source.display())), "{left}");
    assert!(
        left.contains("/var/lib/rancher/k3s/agent/images/k3s-airgap-images-arm64.tar.zst")
            && !left.contains("https://"),
        "{left}"
    );

    std::fs::write(source, "tampered").unwrap();
    let refused = offline();
    assert!(
        refused.code == 2 && refused.stderr.contains("checksum") && refused.stderr.contains("k3s-arm64"),
        "{}",
        refused.stderr
    );
}

#[test]
fn a_wrong_checksum_or_half_a_version_makes_no_bundle() {
    let tree = mirror();
    assert_eq!(bundle(&tree, "1.33").code, 2);
    tree.write(&format!("mirror/{RELEASE}/k3s-arm64"), "tampered");
    let said = bundle(&tree, "1.33.4+k3s1");
    assert!(said.code == 4 && said.stderr.contains("checksum"), "{}", said.stderr);
    assert!(!tree.path("bundle/manifest.json").exists() && !tree.path("bundle/files").exists());
}
