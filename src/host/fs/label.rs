//! The SELinux label of a file that is new in a tree. One that is replaced keeps its own.

use std::path::Path;

const LABEL: &str = "security.selinux";

/// The tree's policy is not loaded, and a confined service may not read a file that has no label at all.
pub(super) fn inherit(place: &Path) {
    let of_folder = place.parent().and_then(|folder| xattr::get(folder, LABEL).ok()?);
    if let (Ok(None), Some(label)) = (xattr::get(place, LABEL), of_folder) {
        xattr::set(place, LABEL, &label).ok();
    }
}

#[test]
fn in_a_tree_a_new_file_takes_its_folders_label() {
    use crate::host::{Content, Node};
    let tree = crate::host::fixture::Fixture::empty().folder("/etc");
    let (place, label) = (|path| tree.host().locate(path, false).unwrap(), b"system_u:object_r:etc_t:s0\0".to_vec());
    // It takes root.
    if xattr::set(place("/etc"), LABEL, &label).is_err() {
        return;
    }
    let guard = tree.host().lock(std::time::Duration::ZERO).unwrap();
    for (path, node) in [
        ("/etc/new.d", Node::Folder),
        ("/etc/new.d/file", Node::File(Content::default())),
        ("/etc/link", Node::Link("new.d".into())),
    ] {
        guard.put(path, &node).unwrap();
        assert_eq!(xattr::get(place(path), LABEL).unwrap().as_ref(), Some(&label), "{path}");
    }
}
