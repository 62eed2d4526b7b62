//! How names are resolved: /etc/hosts, and resolv.conf files.

use std::net::IpAddr;
use std::time::Duration;

use crate::excerpt::Shape;
use crate::facts::{Facts, OF_FILES};
use crate::host::Program;
use crate::values::{Evidence, Known, text};

pub const HOSTS: &str = "/etc/hosts";
pub const RESOLV_CONF: &str = "/etc/resolv.conf";
/// systemd-resolved's list of the real resolvers behind its stub.
pub const RESOLVED: &str = "/run/systemd/resolve/resolv.conf";

#[derive(Default)]
pub struct Resolvers {
    pub servers: Vec<(IpAddr, Evidence)>,
    pub search: Vec<(String, Evidence)>,
}

impl Resolvers {
    /// A link-local IPv6 resolver, which makes k3s discard the whole file.
    pub fn link_local(&self) -> Option<&(IpAddr, Evidence)> {
        self.servers.iter().find(|(address, _)| matches!(address, IpAddr::V6(own) if own.is_unicast_link_local()))
    }

    /// Within a pod, a loopback address is the pod itself.
    pub fn suit_pods(&self) -> bool {
        !self.servers.is_empty()
            && self.servers.iter().all(|(address, _)| !address.is_loopback() && !address.is_unspecified())
    }
}

/// `None` where there is no such file.
pub fn read(facts: &Facts, file: &str) -> Known<Option<Resolvers>> {
    if facts.host.expect(file, Shape::Resolvers).stat(file)?.is_none() {
        return Ok(None);
    }
    let mut found = Resolvers::default();
    for line in facts.lines(file)? {
        match line.text.split_whitespace().collect::<Vec<_>>()[..] {
            ["nameserver", address, ..] => {
                let bare = address.split('%').next().unwrap_or_default();
                found.servers.extend(bare.parse().map(|address| (address, line.evidence.clone())));
            }
            ["search" | "domain", ref domains @ ..] => {
                let named = domains.iter().filter(|domain| **domain != ".");
                found.search = named.map(|domain| ((*domain).to_owned(), line.evidence.clone())).collect();
            }
            _ => {}
        }
    }
    Ok(Some(found))
}

pub fn hosts_entry(facts: &Facts, name: &str) -> Known<Option<Evidence>> {
    facts.host.seek(&name.to_lowercase());
    let names = |line: &str| {
        let entry = line.split('#').next().filter(|_| !line.trim_start().starts_with(';')).unwrap_or_default();
        entry.split_whitespace().skip(1).any(|own| own.eq_ignore_ascii_case(name))
    };
    facts.remember(&format!("{OF_FILES}hosts entry {name}"), || {
        let hosts = facts.host.text(HOSTS)?.unwrap_or_default();
        Ok(text::numbered(&hosts).find(|(_, line)| names(line)).map(|(number, line)| Evidence::at(HOSTS, number, line)))
    })
}

/// Whether a name resolves through NSS. An error if there is no answer within two seconds.
pub fn resolves(facts: &Facts, name: &str) -> Known<bool> {
    let lookup = Program::new("getent", ["ahosts", name]).within(Duration::from_secs(2));
    Ok(facts.host.ask(&lookup)?.code == Some(0))
}
