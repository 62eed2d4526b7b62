//! SHA-256, as the lowercase hex that pins, checksums and image digests use.

use sha2::{Digest, Sha256};

pub fn hex(hash: &[u8]) -> String {
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.chars().all(|c| c.is_ascii_hexdigit())
}

/// As an image's parts are named.
pub fn is_sha256_name(name: &str) -> bool {
    name.strip_prefix("sha256:").is_some_and(is_sha256)
}

/// The sum for a file, from a checksum file: a bare sum, or lines as `sha256sum` writes them.
pub fn listed(sums: &str, name: &str) -> Option<String> {
    let sum = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [sum] => Some(sum.to_lowercase()),
        [sum, file] => (super::path::name(file.trim_start_matches('*')) == name).then(|| sum.to_lowercase()),
        _ => None,
    };
    sums.lines().filter_map(sum).find(|sum| is_sha256(sum))
}

#[test]
fn a_sum_is_found_by_its_files_whole_name() {
    let (a, b) = (sha256("a"), sha256("b"));
    assert_eq!(listed(&format!("{a}  k3s-arm64\r\n{b} *dist/k3s\r\n"), "k3s"), Some(b));
    assert_eq!(listed(&a, "kubeadm"), Some(a));
    assert_eq!(listed("<html>", "kubeadm"), None);
}
