//! Paths on the host, which are absolute and kept as text.

pub fn parent(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit_once('/') {
        Some(("", _)) | None => "/",
        Some((parent, _)) => parent,
    }
}

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `path` as seen from `folder`, with `.`, `..` and repeated slashes folded away as Go's `filepath.Clean` does.
pub fn join(folder: &str, path: &str) -> String {
    let start = if path.starts_with('/') { "" } else { folder };
    let mut parts = Vec::new();
    for part in start.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("/{}", parts.join("/"))
}

/// Whether a shell-style pattern matches, with `*` stopping at a slash.
pub fn matches(pattern: &str, path: &str) -> bool {
    if !pattern.contains(['*', '?', '[']) {
        return pattern == path;
    }
    // Most patterns have one star, and most paths differ before it or after it.
    let (first, last) =
        (pattern.find(['*', '?', '[']).unwrap_or(0), pattern.rfind(['*', '?', ']']).map_or(0, |at| at + 1));
    if !path.starts_with(&pattern[..first]) || !pattern.contains("**") && !path.ends_with(&pattern[last..]) {
        return false;
    }
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches_with(path, options))
}

#[test]
fn joins_and_cleans() {
    assert_eq!(join("/etc/containerd", "conf.d/../a.toml"), "/etc/containerd/a.toml");
    assert_eq!(join("/etc", "/opt//cni/bin/"), "/opt/cni/bin");
    assert_eq!(join("/", "../../x"), "/x");
    assert_eq!((parent("/etc"), parent("/etc/fstab"), name("/etc/fstab")), ("/", "/etc", "fstab"));
}
