//! The host's iptables: which backend each command uses, and which one holds rules.

use std::fmt;

use crate::excerpt::firewall;
use crate::facts::kernel::modules;
use crate::facts::system::programs;
use crate::facts::{Facts, services};
use crate::host::Node;
use crate::values::{Error, ErrorKind, Evidence, Known, Version, path};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Legacy,
    Nft,
}

impl Backend {
    pub fn other(self) -> Self {
        if self == Self::Nft { Self::Legacy } else { Self::Nft }
    }

    /// What the kernel must offer for it to work.
    pub fn modules(self) -> [&'static str; 2] {
        if self == Self::Nft { ["nf_tables", "nft_compat"] } else { ["iptable_filter", "iptable_nat"] }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Nft { "nft" } else { "legacy" })
    }
}

#[derive(Clone, Debug)]
pub struct Rules {
    /// Any rule at all, or a policy other than ACCEPT.
    pub any: bool,
    /// Something in the FORWARD chain drops or rejects.
    pub drops_forwarded: bool,
    /// What `iptables-save` printed; empty where it was not asked.
    pub saved: String,
    pub evidence: Evidence,
}

impl Rules {
    /// An error where there are rules that could not be listed, as under `--root`.
    pub fn listing(&self) -> Known<&str> {
        match self.any && self.saved.is_empty() {
            true => Err(Error::absent("the rules can be read only on a running host")),
            false => Ok(&self.saved),
        }
    }
}

/// An alternative, with what it would take to point it at another backend.
pub struct Alternative {
    /// Each link under /etc/alternatives, and its new target.
    pub links: Vec<(String, String)>,
    /// The record that says whether the choice is `auto`, which the next package upgrade would make again.
    pub record: Option<String>,
}

/// The backend of `iptables` or `ip6tables`; `None` where that command is not installed.
pub fn backend(facts: &Facts, command: &str) -> Known<Option<(Backend, Evidence)>> {
    let Some(program) = programs::find(facts, command) else { return Ok(None) };
    let binary = facts.canonical(&program)?;
    let evidence = Evidence::new(&program, format!("is {binary}"));
    match path::name(&binary) {
        "xtables-nft-multi" => Ok(Some((Backend::Nft, evidence))),
        "xtables-legacy-multi" | "xtables-multi" => Ok(Some((Backend::Legacy, evidence))),
        _ => {
            let version = programs::output(facts, &program, &["--version"])?;
            let backend = if version.contains("nf_tables") { Backend::Nft } else { Backend::Legacy };
            Ok(Some((backend, Evidence::new(format!("{command} --version"), version))))
        }
    }
}

/// By its package where that tells, since even `--version` would load nf_tables.
pub fn version(facts: &Facts) -> Known<Version> {
    let program = programs::find(facts, "iptables").ok_or(Error::absent("iptables is not installed"))?;
    match (programs::packaged_version(facts, &program), backend(facts, "iptables")?) {
        (Some(version), _) => Ok(version),
        (None, Some((Backend::Nft, _))) if !backend_in_use(facts, "iptables", Backend::Nft)?.0 => Version::find(
            &programs::output(facts, "rpm", &["-qf", "--queryformat=%{VERSION}", &facts.canonical(&program)?])?,
        )
        .ok_or(Error::failed("rpm gives no version")),
        (None, _) => programs::version_of(facts, &program),
    }
}

/// Why the program does not run, if it was tried. Even `--version` would load nf_tables, so that has to be there.
pub fn complaint(facts: &Facts, program: &str) -> Option<String> {
    let is_harmless =
        facts.is_running_system() && backend_in_use(facts, "iptables", Backend::Nft).is_ok_and(|(in_use, _)| in_use);
    // Without root, the nft form cannot open its socket.
    let why = is_harmless.then(|| programs::said_of_itself(facts, program, &["--version"]))?.err()?;
    why.is(ErrorKind::Failed).then(|| why.into())
}

/// The rules of `iptables` or `ip6tables` in one backend. A backend that is not in use is not asked, since
/// asking would load its modules.
pub fn rules(facts: &Facts, command: &str, backend: Backend) -> Known<Rules> {
    let (in_use, sign) = backend_in_use(facts, command, backend)?;
    if !in_use {
        return Ok(Rules { any: false, drops_forwarded: false, saved: String::new(), evidence: sign });
    }
    let save = program(facts, command, backend, "save").unwrap_or(format!("{command}-{backend}-save"));
    let saved = match programs::output(facts, &save, &[]) {
        Ok(saved) => saved,
        // Nothing can be run under `--root`. A legacy table, or a user of nf_tables, then counts as rules.
        Err(_) if !facts.is_running_system() => {
            let any =
                backend == Backend::Legacy || modules::loaded(facts).get("nf_tables").is_some_and(|users| *users > 0);
            return Ok(Rules { any, drops_forwarded: any, saved: String::new(), evidence: sign });
        }
        Err(why) => return Err(why),
    };
    let is_rule = |line: &&str| line.starts_with("-A ") || line.starts_with(':') && line.contains(" DROP ");
    let rules: Vec<_> = saved.lines().filter(is_rule).collect();
    let drops = |rule: &&str| {
        rule.starts_with(":FORWARD")
            || rule.starts_with("-A FORWARD") && (rule.contains("-j DROP") || rule.contains("-j REJECT"))
    };
    Ok(Rules {
        any: !rules.is_empty(),
        drops_forwarded: rules.iter().any(drops),
        evidence: Evidence::new(save, format!("{} rules", rules.len())),
        saved,
    })
}

/// The name of the program that can `save` or `restore` in one backend, if there is one.
pub fn program(facts: &Facts, command: &str, backend: Backend, verb: &str) -> Option<String> {
    let own = format!("{command}-{backend}-{verb}");
    let is_selected = || self::backend(facts, command).ok().flatten().is_some_and(|(selected, _)| selected == backend);
    if programs::find(facts, &own).is_some() { Some(own) } else { is_selected().then(|| format!("{command}-{verb}")) }
}

/// Each line of all that can be listed, in both backends and in nftables' own tables.
pub fn filter_rules(facts: &Facts) -> Vec<Evidence> {
    let saved = [Backend::Nft, Backend::Legacy]
        .map(|backend| rules(facts, "iptables", backend).map(|rules| (rules.evidence.path, rules.saved)));
    let native = nft(facts, &["list", "ruleset"]).map(|listing| ("nft list ruleset".to_owned(), listing));
    let lines = |(origin, text): (String, String)| {
        text.lines().map(|line| Evidence::new(&origin, firewall::rule(line))).collect::<Vec<_>>()
    };
    saved.into_iter().flatten().chain(native).flat_map(lines).collect()
}

/// `None` where nftables is not in use, or cannot be asked.
pub fn nft(facts: &Facts, words: &[&str]) -> Option<String> {
    backend_in_use(facts, "iptables", Backend::Nft).ok()?.0.then(|| programs::output(facts, "nft", words).ok())?
}

/// Whether anything drops forwarded traffic, or will once it has started. In doubt, it does.
pub fn forwarding_is_filtered(facts: &Facts) -> bool {
    let starts = |service: &&str| services::starts_at_boot(facts, service) != Ok(None);
    let drops = |backend| rules(facts, "iptables", backend).map_or(true, |rules| rules.drops_forwarded);
    ["firewalld", "ufw", "nftables", "docker"].iter().any(starts) || drops(Backend::Nft) || drops(Backend::Legacy)
}

pub(super) fn backend_in_use(facts: &Facts, command: &str, backend: Backend) -> Known<(bool, Evidence)> {
    facts.require_a_kernel()?;
    if backend == Backend::Legacy {
        let path = format!("/proc/net/{}_tables_names", command.trim_end_matches("tables"));
        let tables = facts.host.text(&path)?.unwrap_or_default().replace('\n', " ");
        let in_use = !tables.trim().is_empty();
        return Ok((in_use, Evidence::new(path, if in_use { &tables } else { "no legacy table exists" })));
    }
    let in_use = modules::find(facts, "nf_tables")?.is_in_kernel();
    let state = if in_use { "nf_tables is loaded" } else { "nf_tables is not loaded" };
    Ok((in_use, Evidence::new("/proc/modules", state)))
}

/// `None` where the command is not an alternative, or that backend is not installed.
pub fn alternative(facts: &Facts, command: &str, backend: Backend) -> Option<Alternative> {
    let mut links = Vec::new();
    for suffix in ["", "-save", "-restore"] {
        let link = format!("/etc/alternatives/{command}{suffix}");
        let Ok(Node::Link(old)) = facts.node(&link) else { return None };
        links.push((link, programs::find(facts, &format!("{}/{command}-{backend}{suffix}", path::parent(&old)))?));
    }
    let records = ["/var/lib/dpkg/alternatives", "/var/lib/alternatives"].map(|folder| format!("{folder}/{command}"));
    Some(Alternative { links, record: records.into_iter().find(|record| facts.exists(record)) })
}
