//! Replacing a file, so that it is wholly old or wholly new at every moment.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use super::{failpoint, files};

/// How the name of each file starts that is not yet in its place. Hidden and without a suffix, it is nobody's drop-in.
pub const STAGED: &str = ".nodeready-";

pub(super) fn sibling() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(STAGED);
    builder
}

/// Writes beside the file, gives the copy its owner, mode and attributes (SELinux label, ACL), syncs, renames.
/// `owner` is for a file that does not exist yet.
pub(super) fn replace_file(
    place: &Path,
    content: &mut dyn Read,
    mode: Option<u32>,
    owner: Option<(u32, u32)>,
) -> io::Result<()> {
    let mut new = sibling().tempfile_in(place.parent().unwrap_or(place))?;
    io::copy(content, new.as_file_mut())?;
    let old = fs::symlink_metadata(place).ok().filter(fs::Metadata::is_file);
    if let Some((user, group)) = old.as_ref().map(|old| (old.uid(), old.gid())).or(owner) {
        fchown(new.as_file(), Some(user), Some(group))?;
    }
    let names = old.iter().filter_map(|_| xattr::list(place).ok()).flatten();
    // IMA and EVM attributes are digests of the old content.
    for name in names.filter(|name| name != "security.ima" && name != "security.evm") {
        xattr::set(new.path(), &name, &xattr::get(place, &name)?.unwrap_or_default())?;
    }
    new.as_file().set_permissions(Permissions::from_mode(mode.or(old.map(|old| old.mode())).unwrap_or(0o644)))?;
    new.as_file().sync_all()?;
    failpoint::pass(format_args!("staged {}", place.display()));
    new.persist(place)?;
    Ok(())
}

/// For a file that is a mount point, which no rename can replace.
pub(super) fn overwrite(place: &Path, content: &[u8], mode: Option<u32>) -> io::Result<()> {
    let old = files::read_limited(File::open(place)?)?;
    let file = File::options().write(true).open(place)?;
    mode.map_or(Ok(()), |mode| file.set_permissions(Permissions::from_mode(mode)))?;
    let fill = |bytes: &[u8]| {
        file.write_all_at(bytes, 0)?;
        file.set_len(bytes.len() as u64)?;
        file.sync_all()
    };
    fill(content).inspect_err(|_| drop(fill(&old)))
}

/// Makes the new name of a file, or its removal, survive a power cut.
pub(super) fn settle(place: &Path) -> io::Result<()> {
    failpoint::pass(format_args!("placed {}", place.display()));
    File::open(place.parent().unwrap_or(place))?.sync_all()
}
