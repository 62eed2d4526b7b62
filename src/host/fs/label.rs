//! The SELinux label of a file that is new. One that is replaced keeps its own.

use std::path::Path;

use crate::host::{Guard, Program};

const LABEL: &str = "security.selinux";

impl Guard<'_> {
    /// The kernel gives a new file its folder's label, with which a downloaded containerd would run in the wrong domain.
    /// That label stays where this fails, as on a file system that has none.
    pub(in crate::host) fn label(&self, place: &Path) {
        if !self.host().live {
            // The tree's policy is not loaded, and a confined service may not read a file that has no label at all.
            if let (Ok(None), Some(Ok(Some(label)))) =
                (xattr::get(place, LABEL), place.parent().map(|folder| xattr::get(folder, LABEL)))
            {
                xattr::set(place, LABEL, &label).ok();
            }
        } else if Path::new("/sys/fs/selinux/enforce").exists() {
            self.run(&Program::new("restorecon", ["--", &place.to_string_lossy()])).ok();
        }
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
