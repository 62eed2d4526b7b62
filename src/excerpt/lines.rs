//! Files with an entry a line.

use std::net::IpAddr;

use aho_corasick::AhoCorasick;

use super::Sought;
use super::words::{self, lists};
use crate::values::masking::{MASK, MASK_IN_BASE64};
use crate::values::{digest, text};

const MOUNT_OPTIONS: &str = "defaults sw ro rw auto noauto nofail x-systemd.automount bind rbind exec noexec user users \
    nosuid nodev noatime relatime shared rshared discard _netdev";
const NUMERIC_MOUNT_OPTIONS: &str = "mode size nr_inodes pri";

pub(super) fn is_a_device(source: &str) -> bool {
    let is_tagged = source.split_once('=').is_some_and(|(tag, _)| lists("UUID LABEL PARTUUID PARTLABEL", tag));
    is_tagged || source.starts_with('/') && !source.starts_with("//") || lists("none tmpfs proc cgroup cgroup2", source)
}

/// Whether checks use this mount option. Others may hold the login of a network file system.
pub fn mount_option(option: &str) -> bool {
    match option.split_once('=') {
        Some((name, value)) => lists(NUMERIC_MOUNT_OPTIONS, name) && value.starts_with(|c: char| c.is_ascii_digit()),
        None => lists(MOUNT_OPTIONS, option),
    }
}

fn mount_options(list: &str) -> String {
    let mut kept: Vec<_> = list.split(',').map(|option| if mount_option(option) { option } else { MASK }).collect();
    kept.dedup();
    kept.join(",")
}

pub(super) fn fstab(line: &str) -> Option<String> {
    let mut fields = 0..;
    Some(words::each(line, |word| match fields.next()? {
        0 => is_a_device(word).then(|| word.to_owned()),
        1 | 2 => Some(word.to_owned()),
        3 => Some(mount_options(word)),
        _ => (word.len() == 1).then(|| word.to_owned()),
    }))
}

/// A line of mountinfo. A cgroup hierarchy's options are its controllers.
pub(super) fn mount(line: &str) -> Option<String> {
    let (start, end) = line.split_once(" - ")?;
    let [kind, source, options] = end.split(' ').collect::<Vec<_>>()[..] else { return None };
    let options = if kind.starts_with("cgroup") { options.to_owned() } else { mount_options(options) };
    Some(format!("{start} - {kind} {} {options}", if is_a_device(source) || source == kind { source } else { MASK }))
}

/// TCP's LISTEN, and what an unconnected UDP socket shows.
pub(super) fn listener(line: &str) -> Option<String> {
    matches!(line.split_whitespace().nth(3), Some("0A" | "07")).then(|| line.to_owned())
}

/// Of the ARP table, checks use only the number of entries.
pub(super) fn kernel_table(line: &str) -> Option<String> {
    let first = line.split_whitespace().next()?;
    match lists("flags btime", first) || line.contains(" asymmetri") {
        true => Some(line.to_owned()),
        false => (lists("IP hidden", first) || first.parse::<IpAddr>().is_ok()).then(|| MASK.to_owned()),
    }
}

/// Without the spaces that pad each line.
pub(super) fn routes(text: &str) -> String {
    let lines = text::line_ranges(text).flat_map(|range| [text[range].trim_ascii_end(), "\n"]);
    lines.collect()
}

/// The only excerpt that moves lines, since an empty one would end a record. No finding cites these lines.
pub(super) fn packages(text: &str) -> String {
    let is_kept = |line: &&str| {
        line.is_empty() || line.split_once(':').is_some_and(|(key, _)| lists("Package Status Version P V", key))
    };
    text.lines().filter(is_kept).collect::<Vec<_>>().join("\n")
}

pub(super) fn hosts(text: &str, sought: &Sought) -> String {
    let is_sought = |name: &str| name == "localhost" || sought.contains(&name.to_lowercase());
    // A list of blocked sites has a million lines, none of which is kept.
    let names = sought.iter().map(String::as_str).chain(["localhost"]);
    let sieve = AhoCorasick::builder().ascii_case_insensitive(true).build(names);
    words::each_line(text, |line| {
        (sieve.as_ref().map_or(true, |sieve| sieve.is_match(line)) || !line.is_ascii()).then_some(())?;
        let kept =
            words::each(line, |word| (is_sought(word) || word.parse::<IpAddr>().is_ok()).then(|| word.to_owned()));
        kept.split_whitespace().any(is_sought).then_some(kept)
    })
}

pub(super) fn resolvers(line: &str) -> Option<String> {
    match line.split_whitespace().next()? {
        "nameserver" => Some(words::first(line, 2)),
        "search" | "domain" => Some(words::all(line)),
        _ => None,
    }
}

/// Equal ids stay equal. The stand-in starts with zeros, so that it is not hashed again.
pub(super) fn machine_id(text: &str) -> String {
    const MARK: &str = "00000000";
    match text.trim() {
        id if id.len() != 32 || !id.chars().all(|c| c.is_ascii_hexdigit()) => MASK.to_owned(),
        id if id.starts_with(MARK) => id.to_owned(),
        id => format!("{MARK}{:.24}", digest::sha256(id)),
    }
}

/// Keeps certificates whole, and of keys the BEGIN and END lines. Invalid PEM stays invalid.
pub(super) fn pem(text: &str) -> String {
    let mut lines: Vec<_> = text.split('\n').collect();
    let (all, mut start) = (lines.clone(), None);
    let is_base64 = |line: &str| line.trim().chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c));
    for (at, line) in all.iter().enumerate() {
        let label = |mark: &str| line.trim().strip_prefix(mark)?.strip_suffix("-----");
        match (label("-----BEGIN "), label("-----END "), start) {
            (Some(_), ..) => start = Some(at),
            (_, Some(label), Some(from)) => {
                if label == "CERTIFICATE" && all[from].contains(label) {
                    for within in from + 1..at {
                        lines[within] = if is_base64(all[within]) { all[within] } else { "?" };
                    }
                }
                start = None;
            }
            (_, _, Some(_)) if !line.is_empty() => lines[at] = MASK_IN_BASE64,
            _ => lines[at] = "",
        }
    }
    Some(lines.join("\n")).filter(|kept| !kept.trim().is_empty()).unwrap_or(MASK.to_owned())
}

/// The lines of its certificates alone, which are the same for a file and for its excerpt.
pub fn certificates(text: &str) -> String {
    let mut is_within = false;
    let within = |line: &&str| {
        is_within |= line.contains("BEGIN CERTIFICATE");
        let was_within = is_within;
        is_within &= !line.contains("END CERTIFICATE");
        was_within
    };
    pem(&text.replace("\r\n", "\n")).lines().filter(within).map(|line| format!("{line}\n")).collect()
}
