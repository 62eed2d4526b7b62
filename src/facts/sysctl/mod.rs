//! Kernel parameters: the value now, and the one that the next boot will set.

pub mod tuned;

use std::collections::BTreeSet;

use super::Facts;
use super::files::Line;
use super::kernel::boot;
use super::network::firewall::ufw;
use super::network::managers;
use super::services::{self, Init, containers};
use super::system::env_file;
use crate::excerpt::Shape;
use crate::formats::sysctl::{last_assignment, without_repeats};
use crate::values::{Error, Evidence, Known};

pub use crate::formats::lines::key_path;

const SYSCTL_CONF: &str = "/etc/sysctl.conf";
pub const IP_FORWARD: &str = "net.ipv4.ip_forward";

/// Two names for one value.
const ALIASES: &[(&str, &str)] = &[(IP_FORWARD, "net/ipv4/conf/all/forwarding")];

#[derive(Clone, Debug)]
pub struct Value {
    pub value: String,
    pub evidence: Evidence,
}

/// What sets a parameter last at boot.
#[derive(Clone, Debug)]
pub struct AtBoot {
    pub value: String,
    pub evidence: Evidence,
    /// The key as that line spells it.
    pub key: String,
    /// A file of sysctl.d with a later name would win.
    pub yields_to_drop_in: bool,
    /// The name that such a file has to use, where systemd would drop the usual one as a repeat.
    pub alias: Option<String>,
}

/// `None` where the running kernel has no such parameter.
pub fn current(facts: &Facts, key: &str) -> Known<Option<Value>> {
    if !facts.is_booted() {
        return Err(Error::absent("the host is not running"));
    }
    let path = format!("/proc/sys/{}", key_path(key));
    Ok(facts.host.text(&path)?.map(|text| Value {
        value: text.split_whitespace().collect::<Vec<_>>().join(" "),
        evidence: Evidence::at(path, 1, text),
    }))
}

/// The keys of the running kernel that match a pattern such as `net/ipv4/conf/*/forwarding`.
pub fn keys(facts: &Facts, pattern: &str) -> Known<Vec<String>> {
    let paths = facts.glob(&format!("/proc/sys/{pattern}"))?;
    Ok(paths.iter().map(|path| path.trim_start_matches("/proc/sys/").to_owned()).collect())
}

/// `None` where nothing sets it, which leaves the kernel's default.
pub fn at_boot(facts: &Facts, key: &str) -> Known<Option<AtBoot>> {
    let mut names = vec![key_path(key)];
    names.extend(ALIASES.iter().filter(|(name, _)| *name == key).map(|(_, alias)| (*alias).to_owned()));
    let is_systemd = services::init(facts) == Init::Systemd;
    let drop_ins = if is_systemd { without_repeats(in_drop_ins(facts)?) } else { in_drop_ins(facts)? };
    let is_named = is_systemd && last_assignment(&drop_ins, &names[..1]).is_some();
    // Each stage runs after the one before it, and overrides it.
    let mut stages = vec![(arguments(facts), true), (drop_ins, true)];
    let tuned = tuned::sysctls(facts)?;
    let before = stages.iter().rev().find_map(|(lines, _)| last_assignment(lines, &names));
    let own = last_assignment(&tuned.own, &names)
        .and_then(|(line, key, value)| tuned::assignment(line, key, value, before.map(|(.., value)| value)));
    stages.push((Vec::from_iter(own), tuned.reapplies));
    if tuned.reapplies {
        let mut again = in_drop_ins(facts)?;
        again.retain(|line| line.evidence.path.starts_with("/etc/"));
        stages.extend([(again, true), (facts.lines(SYSCTL_CONF)?, false)]);
    }
    if !is_systemd {
        stages.push((facts.lines(SYSCTL_CONF)?, false));
    }
    stages.push((of_ufw(facts)?, false));
    let last = stages.iter().rev().find_map(|(lines, yields)| Some((last_assignment(lines, &names)?, *yields)));
    let Some(((line, key, value), yields)) = last else { return Ok(None) };
    if value == tuned::COMPUTED {
        return Err(Error::failed(format!(
            "tuned sets {key} from a variable or only on some processors, in {}",
            line.evidence.place()
        )));
    }
    // `sysctl --system`, which many tools run, reads sysctl.conf after every drop-in.
    let yields_to_drop_in = yields && facts.canonical(&line.evidence.path)? != SYSCTL_CONF;
    Ok(Some(AtBoot {
        value: value.split_whitespace().collect::<Vec<_>>().join(" "),
        evidence: line.evidence.clone(),
        key: key.to_owned(),
        yields_to_drop_in,
        alias: names.get(1).filter(|_| is_named && key_path(key) != names[0]).map(|alias| alias.replace('/', ".")),
    }))
}

/// The service that turns IPv4 forwarding on by itself when it starts, after the sysctl files are read.
pub fn turns_forwarding_on(facts: &Facts) -> Known<Option<Evidence>> {
    if containers::docker_setting(facts, "ip-forward") != false
        && let Some(docker) = services::starts_at_boot(facts, "docker")?
    {
        return Ok(Some(Evidence::new(docker.path, "Docker turns forwarding on when it starts")));
    }
    if services::starts_at_boot(facts, "systemd-networkd")?.is_none() {
        return Ok(None);
    }
    let last = managers::networkd_setting(facts, "IPv4Forwarding")?;
    Ok(last.filter(|setting| setting.is_on()).map(|setting| setting.evidence))
}

/// The entries in IPv4's table of neighbours.
pub fn neighbours(facts: &Facts) -> u64 {
    facts.value("/proc/net/arp").map_or(0, |table| table.lines().skip(1).count() as u64)
}

/// The links that have an IPv6 route which the kernel itself learned from a router advertisement.
pub fn links_with_advertised_routes(facts: &Facts) -> Known<Vec<String>> {
    const RTF_ADDRCONF: u32 = 0x4_0000;
    let link = |line: &Line| {
        let [.., flags, link] = line.text.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        (u32::from_str_radix(flags, 16).ok()? & RTF_ADDRCONF != 0).then(|| link.to_owned())
    };
    let links: BTreeSet<_> = facts.lines("/proc/net/ipv6_route")?.iter().filter_map(link).collect();
    Ok(links.into_iter().collect())
}

fn in_drop_ins(facts: &Facts) -> Known<Vec<Line>> {
    facts.remember("sysctl.d", || facts.lines_of(&facts.drop_ins("sysctl.d")?))
}

fn arguments(facts: &Facts) -> Vec<Line> {
    let (arguments, place) = boot::next_arguments(facts);
    let line = |argument: &String| {
        let text = argument.strip_prefix("sysctl.")?.to_owned();
        Some(Line { text, evidence: Evidence { text: argument.clone(), ..place.clone() } })
    };
    arguments.iter().filter_map(line).collect()
}

fn of_ufw(facts: &Facts) -> Known<Vec<Line>> {
    let file = ufw::is_on(facts)?.map(|_| env_file::shell_variable(facts, &["/etc/default/ufw"], "IPT_SYSCTL"));
    let Some(file) = file.transpose()?.flatten() else { return Ok(Vec::new()) };
    facts.host.expect(&file.value, Shape::Sysctl);
    facts.lines(&file.value)
}

/// How much of each of the kernel's tables is in use, by the key that limits it.
pub fn usage(facts: &Facts) -> Vec<(&'static str, u64)> {
    // The key, a file, and which of its numbers is the count.
    const COUNTS: [(&str, &str, usize); 3] = [
        ("net.netfilter.nf_conntrack_max", "/proc/sys/net/netfilter/nf_conntrack_count", 0),
        ("fs.file-max", "/proc/sys/fs/file-nr", 0),
        ("kernel.pid_max", "/proc/loadavg", 4),
    ];
    let count = |(key, file, at): (_, &str, usize)| {
        Some((key, facts.value(file)?.split([' ', '\t', '/']).nth(at)?.parse().ok()?))
    };
    COUNTS.into_iter().filter_map(count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::fixture::Fixture;

    fn at_boot(files: &[(&str, &str)]) -> Option<String> {
        let systemd = Fixture::empty().folder("/run/systemd/system");
        let host = files.iter().fold(systemd, |host, (path, text)| host.file(path, text));
        let host = host.link("/etc/sysctl.d/50-masked.conf", "/dev/null");
        host.with_facts("", |facts| super::at_boot(facts, IP_FORWARD).unwrap().map(|at_boot| at_boot.value))
    }

    #[test]
    fn the_last_name_wins_whatever_its_folder() {
        let files = [
            ("/etc/sysctl.d/10-a.conf", "net.ipv4.ip_forward=1"),
            ("/usr/lib/sysctl.d/20-b.conf", " -net/ipv4/ip_forward = 0 \r\n"),
        ];
        assert_eq!(at_boot(&files).unwrap(), "0");
    }

    #[test]
    fn masked_hidden_and_fleeting_files_do_not_count() {
        for path in [
            "/usr/lib/sysctl.d/50-masked.conf",
            "/etc/sysctl.d/a.conf.bak",
            "/etc/sysctl.d/.a.conf",
            "/run/sysctl.d/a.conf",
            SYSCTL_CONF,
        ] {
            assert_eq!(at_boot(&[(path, "net.ipv4.ip_forward=1")]), None, "{path}");
        }
    }

    #[test]
    fn aliases_and_patterns_count_unless_exempted() {
        let file = |text| at_boot(&[("/etc/sysctl.d/a.conf", text)]).unwrap();
        assert_eq!(file("net.ipv4.ip_forward=1\nnet.ipv4.conf.all.forwarding=0"), "0");
        assert_eq!(file("net.ipv4.ip_forward=1\nnet.ipv4.conf.*.forwarding=0"), "0");
        assert_eq!(file("net.ipv4.ip_forward=1\nnet.ipv4.conf.*.forwarding=0\n-net.ipv4.conf.all.forwarding"), "1");
        assert_eq!(file("net.ipv4.ip_forward=1\nnet.ipv4.ip_f*=0"), "1");
        assert_eq!(file("net.ipv4.ip_forward=1\nnet.ipv4.conf.all.forwarding=0\nnet.ipv4.ip_forward=1"), "0");
    }
}
