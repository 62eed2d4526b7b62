//! Each kernel's initramfs, and the program that builds it.

use jiff::Timestamp;

use crate::facts::Facts;
use crate::facts::system::programs;
use crate::values::{Error, Known, path};

/// Each builder, with its arguments for an `IMAGE` and a `RELEASE`.
const BUILDERS: &[&[&str]] = &[
    &["mkinitramfs", "-o", "IMAGE", "RELEASE"],
    &["dracut", "--force", "IMAGE", "RELEASE"],
    &["mkinitfs", "-o", "IMAGE", "RELEASE"],
];

#[derive(Clone, Debug)]
pub struct Initramfs {
    pub release: String,
    pub path: String,
    pub built: Timestamp,
    bytes: u64,
}

pub fn images(facts: &Facts, release: &str) -> Option<Initramfs> {
    // Alpine names it after the flavour alone.
    let flavour = release.rsplit('-').next().unwrap_or_default();
    let names = [
        format!("initrd.img-{release}"),
        format!("initramfs-{release}.img"),
        format!("initrd-{release}"),
        format!("initramfs-{flavour}"),
    ];
    names.iter().find_map(|name| {
        let path = facts.canonical(&path::join("/boot", name)).ok()?;
        let stat = facts.host.stat(&path).ok()??;
        Some(Initramfs { release: release.to_owned(), path, built: stat.modified, bytes: stat.bytes })
    })
}

/// The command that builds an initramfs at `to`.
pub fn builder(facts: &Facts, release: &str, to: &str) -> Known<Vec<String>> {
    // A Debian or Ubuntu host that has moved to dracut may still have mkinitramfs.
    let is_replaced = |name: &str| {
        name == "mkinitramfs"
            && programs::find(facts, "/etc/kernel/postinst.d/dracut").is_some()
            && programs::find(facts, "dracut").is_some()
    };
    let builder =
        BUILDERS.iter().find(|builder| programs::find(facts, builder[0]).is_some() && !is_replaced(builder[0]));
    let fill = |word: &&str| match *word {
        "IMAGE" => to.to_owned(),
        "RELEASE" => release.to_owned(),
        word => word.to_owned(),
    };
    Ok(builder.ok_or(Error::absent("no supported initramfs generator is installed"))?.iter().map(fill).collect())
}

/// The new one is built beside the old, and may be somewhat larger.
pub fn room_for_another(facts: &Facts, initramfs: &Initramfs) -> Known<()> {
    let (folder, needed) = (path::parent(&initramfs.path), initramfs.bytes.saturating_add(initramfs.bytes / 4));
    let Some(space) = facts.space(folder).ok().filter(|space| space.free_bytes < needed) else { return Ok(()) };
    let (free, needed) = (space.free_bytes >> 20, needed.div_ceil(1 << 20));
    Err(Error::failed(format!("{folder} has {free} MiB free, and a new initramfs needs {needed} MiB")))
}

#[test]
fn the_builder_is_the_one_that_new_kernels_get() {
    let chosen = |host: &crate::node::fixture::Fixture| host.with_facts("", |facts| builder(facts, "6", "/i").unwrap());
    let both = crate::node::fixture::Fixture::empty().program("/usr/sbin/mkinitramfs").program("/usr/bin/dracut");
    assert_eq!(chosen(&both)[0], "mkinitramfs");
    assert_eq!(chosen(&both.program("/etc/kernel/postinst.d/dracut")), ["dracut", "--force", "/i", "6"]);
}
