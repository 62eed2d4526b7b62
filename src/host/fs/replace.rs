//! Replacing a file or a link, so that it is wholly old or wholly new at every moment.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use tempfile::NamedTempFile;

use super::attributes::lstat;
use super::files;
use crate::host::{Attributes, failpoint};
use crate::values::bytes;

/// The prefix of a file that awaits its rename. With a leading dot and no suffix, no program reads it as a drop-in.
pub const STAGED: &str = ".nodeready-";

pub(in crate::host) fn staged_file() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(STAGED);
    builder
}

/// Writes beside the file, gives the copy its attributes, syncs, renames.
pub fn replace_file(
    place: &Path,
    content: &mut dyn Read,
    mode: Option<u32>,
    attributes: Option<&Attributes>,
) -> io::Result<()> {
    Ok(stage(place, content, mode, attributes)?.persist(place).map(drop)?)
}

/// The same, but fails if the file changes meanwhile.
pub(super) fn replace_unless_changed(
    place: &Path,
    mut content: &[u8],
    mode: Option<u32>,
    attributes: Option<&Attributes>,
) -> io::Result<()> {
    // Any write, `chmod` or `ln` changes the ctime, and the sync may take a while.
    let stamp = || lstat(place).map(|file| file.map(|file| (file.ino(), file.ctime(), file.ctime_nsec())));
    let (old, new) = (stamp()?, stage(place, &mut content, mode, attributes)?);
    if stamp()? != old {
        return Err(io::Error::other("another program changed the file, so it was left as it is"));
    }
    Ok(new.persist(place).map(drop)?)
}

/// Unless `attributes` are given, a file that is there keeps its own, and `mode` can only take permissions away.
/// A new one gets `mode`, or is readable by all.
fn stage(
    place: &Path,
    content: &mut dyn Read,
    mode: Option<u32>,
    attributes: Option<&Attributes>,
) -> io::Result<NamedTempFile> {
    // Only its owner can read it.
    let mut new = staged_file().tempfile_in(place.parent().unwrap_or(place))?;
    io::copy(content, new.as_file_mut())?;
    let own = if lstat(place)?.is_some_and(|old| old.is_file()) { kept(place, mode)? } else { None };
    match attributes.or(own.as_ref()) {
        Some(attributes) => attributes.give_to(new.as_file())?,
        None => new.as_file().set_permissions(Permissions::from_mode(mode.unwrap_or(0o644)))?,
    }
    new.as_file().sync_all()?;
    failpoint::pass(format_args!("staged {}", place.display()));
    Ok(new)
}

/// Unless `attributes` are given, a link that is there keeps its own.
pub(super) fn replace_link(place: &Path, target: &str, attributes: Option<&Attributes>) -> io::Result<()> {
    let new =
        staged_file().make_in(place.parent().unwrap_or(place), |link| symlink(bytes::name_from_text(target), link))?;
    let own = if place.is_symlink() { kept(place, None)? } else { None };
    attributes.or(own.as_ref()).map_or(Ok(()), |attributes| attributes.give_to_link(new.path()))?;
    Ok(new.persist(place).map(drop)?)
}

pub(super) fn move_over(new: &Path, old: &Path) -> io::Result<()> {
    let file = File::open(new)?;
    if file.metadata()?.len() == 0 {
        return Err(io::Error::other("the new file is empty"));
    }
    kept(&fs::canonicalize(old)?, None)?.map_or(Ok(()), |attributes| attributes.give_to(&file))?;
    file.sync_all()?;
    failpoint::pass(format_args!("staged {}", old.display()));
    fs::rename(new, old)
}

fn kept(place: &Path, at_most: Option<u32>) -> io::Result<Option<Attributes>> {
    Ok(Attributes::at(place)?.map(|own| {
        let mut kept = own.for_other_content();
        kept.mode &= at_most.unwrap_or(u32::MAX);
        kept
    }))
}

/// For a file that no rename can replace, such as a mount point. `mode` maps its old mode to the new.
pub fn overwrite(place: &Path, content: &[u8], mode: impl FnOnce(u32) -> u32) -> io::Result<()> {
    let old = files::read_limited(File::open(place)?)?;
    let file = File::options().write(true).open(place)?;
    let old_mode = file.metadata()?.mode() & 0o7777;
    let chmod = |mode: u32| match file.metadata()?.mode() & 0o7777 == mode {
        true => Ok(()),
        false => file.set_permissions(Permissions::from_mode(mode)),
    };
    let fill = |bytes: &[u8], mode: u32| {
        // While old and new bytes are mixed, only what both modes allow is allowed.
        chmod(file.metadata()?.mode() & mode)?;
        file.write_all_at(bytes, 0)?;
        file.set_len(bytes.len() as u64)?;
        chmod(mode)?;
        file.sync_all()
    };
    fill(content, mode(old_mode)).inspect_err(|_| drop(fill(&old, old_mode)))
}

/// Makes the new name of a file, or its removal, survive a power cut.
pub fn sync_parent(place: &Path) -> io::Result<()> {
    failpoint::pass(format_args!("placed {}", place.display()));
    File::open(place.parent().unwrap_or(place))?.sync_all()
}
