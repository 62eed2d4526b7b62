//! rpm's database of installed packages, in each of its three formats. All keep one header for each package.

mod berkeley;
mod sqlite;

/// Where distributions keep it. One that was converted may still have the earlier format's file.
pub const FILES: [&str; 6] = [
    "/usr/lib/sysimage/rpm/rpmdb.sqlite",
    "/var/lib/rpm/rpmdb.sqlite",
    "/usr/lib/sysimage/rpm/Packages.db",
    "/var/lib/rpm/Packages.db",
    "/usr/lib/sysimage/rpm/Packages",
    "/var/lib/rpm/Packages",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Package {
    pub name: String,
    /// With the distribution's release.
    pub version: String,
    pub provides: Vec<String>,
}

/// A file that is read in parts, since it may be large.
struct File<'a> {
    read: &'a dyn Fn(u64, usize) -> Option<Vec<u8>>,
    /// No part is needed more than twice, so this ends a damaged file's loops.
    bytes_left: usize,
    packages: Vec<Package>,
}

impl File<'_> {
    fn part(&mut self, at: usize, length: usize) -> Option<Vec<u8>> {
        self.bytes_left = self.bytes_left.checked_sub(length.max(1))?;
        (self.read)(at as u64, length)
    }

    fn add(&mut self, header: &[u8]) {
        self.packages.extend(package(header));
    }
}

/// `read` gives the bytes at an offset. `None` where the file is damaged.
pub fn packages(length: u64, read: &dyn Fn(u64, usize) -> Option<Vec<u8>>) -> Option<Vec<Package>> {
    let mut file = File { read, bytes_left: usize::try_from(length).ok()?.saturating_mul(2), packages: Vec::new() };
    match file.part(0, 100)? {
        start if start.starts_with(b"SQLite format 3\0") => sqlite::read(&mut file, &start),
        start if start.starts_with(b"RpmP") => ndb(&mut file, &start),
        start => berkeley::read(&mut file, &start),
    }?;
    Some(file.packages)
}

/// SUSE's, by rpm's lib/backend/ndb/rpmpkg.c: pages of slots, each of which points to a header.
fn ndb(file: &mut File, start: &[u8]) -> Option<()> {
    let slots = file.part(0, little(start, 12, 4)? * 4096)?;
    for slot in slots.chunks_exact(16).skip(2) {
        let at = little(slot, 8, 4)? * 16;
        if at != 0 {
            let length = little(&file.part(at, 16)?, 12, 4)?;
            let header = file.part(at + 16, length)?;
            file.add(&header);
        }
    }
    Some(())
}

/// By rpm's docs/manual/format_header.md: an index of tags, and then their data.
fn package(header: &[u8]) -> Option<Package> {
    const NAME: usize = 1000;
    const VERSION: usize = 1001;
    const RELEASE: usize = 1002;
    const PROVIDE_NAME: usize = 1047;
    let (index, data) = header.get(8..)?.split_at_checked(big(header, 0, 4)? * 16)?;
    let strings = |tag| {
        let entry = index.chunks_exact(16).find(|entry| big(entry, 0, 4) == Some(tag))?;
        let strings = data.get(big(entry, 8, 4)?..)?.split(|byte| *byte == 0).take(big(entry, 12, 4)?);
        Some(strings.map(|text| String::from_utf8_lossy(text).into_owned()))
    };
    Some(Package {
        name: strings(NAME)?.next()?,
        version: format!("{}-{}", strings(VERSION)?.next()?, strings(RELEASE)?.next()?),
        provides: strings(PROVIDE_NAME).into_iter().flatten().filter(|name| !name.contains('(')).collect(),
    })
}

fn big(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    Some(bytes.get(at..)?.get(..width)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
}

fn little(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    Some(bytes.get(at..)?.get(..width)?.iter().rfold(0, |sum, byte| sum << 8 | usize::from(*byte)))
}

#[cfg(test)]
pub mod tests {
    use std::io::Read;

    use super::*;

    /// A database that the real rpm wrote: see tests/rpmdb/README.md.
    pub fn real(name: &str) -> Vec<u8> {
        let packed: &[u8] = match name {
            "rpmdb.sqlite" => include_bytes!("../../../tests/rpmdb/rpmdb.sqlite.gz"),
            "Packages.db" => include_bytes!("../../../tests/rpmdb/Packages.db.gz"),
            _ => include_bytes!("../../../tests/rpmdb/Packages.gz"),
        };
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(packed).read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn read(bytes: &[u8]) -> Option<Vec<Package>> {
        packages(bytes.len() as u64, &|at, length| Some(bytes.get(at as usize..)?.get(..length)?.to_vec()))
    }

    #[test]
    fn each_format_lists_what_rpm_does() {
        for name in ["rpmdb.sqlite", "Packages.db", "Packages"] {
            let line = |own: &Package| format!("{} {}\n", own.name, own.version);
            let mut lines: Vec<_> = read(&real(name)).unwrap().iter().map(line).collect();
            lines.sort();
            assert_eq!(lines.concat(), include_str!("../../../tests/rpmdb/installed.txt"), "{name}");
        }
    }

    #[test]
    fn damage_neither_panics_nor_loops() {
        let mut chance = fastrand::Rng::with_seed(1);
        for name in ["rpmdb.sqlite", "Packages.db", "Packages"] {
            let whole = real(name);
            assert_eq!(read(&whole[..5000]), None, "{name}");
            for _ in 0..200 {
                let mut bytes = whole.clone();
                for _ in 0..4 {
                    // What points elsewhere lies at the start of a page.
                    bytes[chance.usize(..whole.len() / 4096) * 4096 + chance.usize(..40)] = chance.u8(..);
                }
                assert!(read(&bytes).is_none_or(|found| found.len() < 200));
            }
        }
    }
}
