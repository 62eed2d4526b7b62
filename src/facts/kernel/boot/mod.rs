//! The next boot: the boot loader's entries, and which of them it will take.

mod bls;
mod extlinux;
mod grub;
mod hazards;
mod pi;

pub use grub::*;

use crate::facts::Facts;
use crate::facts::packages::{self, Manager};
use crate::facts::services::containers;
use crate::values::{Error, Evidence, Known};

pub use crate::formats::boot_menu::{Entry, listing, words};
pub use hazards::*;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loader {
    /// A generated grub.cfg.
    Grub {
        config: String,
    },
    /// GRUB with one file per entry, as on RHEL 8 and later.
    Bls {
        environment: String,
        default_is_saved: bool,
    },
    SystemdBoot {
        config: String,
    },
    /// The firmware puts arguments of its own before those of cmdline.txt.
    RaspberryPi,
    Extlinux,
}

#[derive(Clone, Debug)]
pub struct Boot {
    pub loader: Loader,
    pub entries: Vec<Entry>,
    pub next: Entry,
}

fn keyword_and_value(line: &str) -> (&str, &str) {
    line.split_once([' ', '\t']).map_or((line, ""), |(key, value)| (key, value.trim()))
}

pub fn next(facts: &Facts) -> Known<Boot> {
    facts.remember("boot", || {
        if containers::is_container(facts) {
            return Err(Error::absent("a container has no boot loader"));
        }
        let readers = [bls::systemd_boot, grub::grub, extlinux::extlinux, pi::raspberry_pi];
        let found = readers.iter().find_map(|read| read(facts).transpose());
        found.unwrap_or(Err(Error::failed("the boot loader is not one that is known")))
    })
}

/// The kernel arguments of the default entry, and the line that has them; failing that, the running kernel's.
pub fn next_arguments(facts: &Facts) -> (Vec<String>, Evidence) {
    facts.remember("next arguments", || match next(facts) {
        Ok(Boot { next: Entry { arguments, lines, .. }, .. }) if !lines.is_empty() => (arguments, lines[0].clone()),
        _ => (super::arguments(facts), Evidence::at("/proc/cmdline", 1, "")),
    })
}

pub fn next_argument_with(facts: &Facts, name: &str, value: &str) -> Option<Evidence> {
    let (arguments, place) = next_arguments(facts);
    listing(&arguments, name, value).map(|argument| Evidence { text: argument.clone(), ..place })
}

/// The release of the boot loader's default entry; failing that, the newest one installed.
pub fn next_kernel(facts: &Facts) -> Option<String> {
    next(facts).ok().and_then(|boot| boot.next.release).or_else(|| {
        // Boards have several flavours installed side by side.
        let (own, all) = (super::release(facts).ok(), super::installed(facts));
        let alike = all.iter().rfind(|other| own.as_deref().is_some_and(|own| flavour(own) == flavour(other)));
        alike.or(all.last()).cloned()
    })
}

/// Such as `cloud-amd64`, `rpi-v8` or RHEL's `+debug`, without the numbers that count builds.
fn flavour(release: &str) -> Vec<&str> {
    let variant = release.rsplit_once('+').map(|(_, variant)| variant).filter(|variant| !variant.contains('-'));
    let words = release.split('-').filter(|word| word.starts_with(char::is_alphabetic));
    let words = words.map(|word| if word.starts_with('v') { word } else { word.trim_end_matches(char::is_numeric) });
    // Gentoo's revisions are `-r1`.
    words.filter(|word| *word != "r").chain(variant).collect()
}

/// What shows that installed updates wait for a reboot.
pub fn asks_for_a_reboot(facts: &Facts) -> Known<Option<Evidence>> {
    for flag in ["/run/reboot-required", "/run/reboot-needed"] {
        if facts.has(flag)? {
            return Ok(Some(Evidence::new(flag, "exists")));
        }
    }
    // These keep no flag.
    if !matches!(packages::manager(facts), Some(Manager::Dnf | Manager::Yum)) || containers::is_container(facts) {
        return Ok(None);
    }
    let running = super::release(facts)?;
    let next = next_kernel(facts).filter(|next| *next != running && super::installed(facts).contains(next));
    Ok(next.map(|next| Evidence::new("/boot", format!("{next} boots next, and {running} is running"))))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::node::fixture::Fixture;

    #[test]
    fn with_an_unknown_loader_the_next_kernel_is_the_newest_of_this_flavour() {
        for [own, newer, other] in [
            ["6.12.117+deb13-amd64", "6.12.123+deb13-amd64", "6.12.123+deb13-cloud-amd64"],
            ["6.1.0-rpi7-rpi-v8", "6.1.0-rpi8-rpi-v8", "6.1.0-rpi8-rpi-2712"],
            ["5.14.0-427.el9_4.x86_64", "5.14.0-503.el9_5.x86_64", "5.14.0-570.el9_6.x86_64+debug"],
            ["6.9.7-arch1-1", "6.10.2-arch2-1", "6.10.3-zen1-1-zen"],
            ["6.8.0-45-generic", "6.8.0-47-generic", "6.8.0-1015-aws"],
        ] {
            let with = |host: Fixture, release| host.file(&format!("/lib/modules/{release}/modules.dep"), "a.ko:");
            let host = Fixture::ready().remove("/lib/modules").file("/proc/sys/kernel/osrelease", own);
            let host = [own, newer, other].into_iter().fold(host, with);
            assert_eq!(host.with_facts("", super::next_kernel).unwrap(), newer);
        }
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]

        #[test]
        fn no_boot_loaders_file_panics(text in "((menuentry|submenu|linux|set default=|label|append|options|blscfg|[{}'\"$>é=0-9 ])|\n){0,20}") {
            for file in ["/boot/grub/grub.cfg", "/boot/extlinux.conf", "/boot/loader/loader.conf"] {
                let host = Fixture::empty().file(file, &text).file("/boot/loader/entries/a.conf", &text);
                let boot = host.with_facts("", super::next);
                prop_assert!(boot.is_err() || boot.is_ok_and(|boot| !boot.entries.is_empty()));
            }
        }
    }
}
