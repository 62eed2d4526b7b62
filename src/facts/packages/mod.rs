//! The package manager: how to call it, and what a transaction would do.

pub mod downloads;

use serde::{Deserialize, Serialize};

use super::Facts;
use super::system::{distribution, programs};
use crate::host::{Output, Program, Tracked};
use crate::values::url::hide_paths;
use crate::values::{Known, Version};

/// How long to wait for somebody else's transaction, such as unattended upgrades on a first boot.
const LOCK_SECONDS: &str = "600";
/// Our repository and that of kubernetes.io's guide. Each excludes the kubelet from routine upgrades.
const KUBERNETES_REPOSITORIES: &str = "nodeready-kubernetes,kubernetes";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Apt,
    Dnf,
    Yum,
    Zypper,
    Apk,
}

/// What a transaction does besides installing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    pub removes: Vec<String>,
    /// Upgrades and downgrades.
    pub replaces: Vec<String>,
}

impl Manager {
    pub const ALL: [Self; 5] = [Self::Apt, Self::Dnf, Self::Yum, Self::Zypper, Self::Apk];

    pub fn program(self) -> &'static str {
        match self {
            Self::Apt => "apt-get",
            Self::Dnf => "dnf",
            Self::Yum => "yum",
            Self::Zypper => "zypper",
            Self::Apk => "apk",
        }
    }

    /// A package at a version, or at the newest of a series.
    pub fn at(self, name: &str, version: &Version) -> String {
        let series = format!("{}.{}", version.major, version.minor);
        match (self, version.patch) {
            (Self::Apt, Some(patch)) => format!("{name}={series}.{patch}-*"),
            (Self::Apt, None) => format!("{name}={series}.*"),
            (Self::Dnf | Self::Yum, Some(patch)) => format!("{name}-{series}.{patch}"),
            (Self::Zypper, Some(patch)) => format!("{name}={series}.{patch}"),
            // Their repository holds that series alone.
            (Self::Dnf | Self::Yum | Self::Zypper, None) => name.to_owned(),
            // Alpine has one patch release at a time.
            (Self::Apk, _) => format!("{name}~{series}"),
        }
    }

    /// The newest of a package, also where an older one is installed.
    pub fn at_least(self, name: &str, version: &str) -> String {
        match self {
            Self::Apt => name.to_owned(),
            Self::Dnf | Self::Yum => format!("{name} >= {version}"),
            Self::Zypper | Self::Apk => format!("{name}>={version}"),
        }
    }

    fn command(self, words: &str, packages: &[String]) -> Program {
        Self::unattended(Program::from_words(&self.words(words, packages)))
    }

    fn words(self, words: &str, packages: &[String]) -> Vec<String> {
        let mut words = words.replace("LOCK", LOCK_SECONDS).replace("OURS", KUBERNETES_REPOSITORIES);
        if are_files(packages) {
            words = self.without_repositories(&words);
        }
        [self.program()]
            .into_iter()
            .chain(words.split(' '))
            .map(str::to_owned)
            .chain(packages.iter().cloned())
            .collect()
    }

    /// For a bundle's files. Their checksums vouch for them, and no repository can be reached.
    fn without_repositories(self, words: &str) -> String {
        match self {
            Self::Apt => format!("{words} -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=-"),
            Self::Dnf | Self::Yum => format!("{words} --disablerepo=*"),
            Self::Zypper => format!("--no-remote {words} --allow-unsigned-rpm"),
            Self::Apk => words.to_owned(),
        }
    }

    pub fn unattended(program: Program) -> Program {
        program
            .with("DEBIAN_FRONTEND", "noninteractive")
            .with("NEEDRESTART_SUSPEND", "1")
            .with("APT_LISTCHANGES_FRONTEND", "none")
            .with("ZYPP_LOCK_TIMEOUT", LOCK_SECONDS)
    }

    pub fn refresh(self) -> Program {
        let words = match self {
            // It would only warn of a source that does not answer.
            Self::Apt => "update -q -o APT::Update::Error-Mode=any",
            Self::Dnf | Self::Yum => "makecache -y",
            Self::Zypper => "--non-interactive --gpg-auto-import-keys refresh",
            Self::Apk => "update --wait LOCK",
        };
        self.command(words, &[])
    }

    pub fn install(self, packages: &[String]) -> Program {
        let words = match self {
            Self::Apt => {
                "install -qy --no-install-recommends --allow-downgrades --allow-change-held-packages \
                -o DPkg::Lock::Timeout=LOCK -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold"
            }
            Self::Dnf => "install -y --allowerasing --setopt=disable_excludes=OURS",
            Self::Yum => "install -y --disableexcludes=OURS",
            Self::Zypper => "--non-interactive install --no-recommends --oldpackage --force-resolution",
            Self::Apk => "add --wait LOCK",
        };
        self.command(words, packages)
    }

    /// Fetches these into the manager's cache, also one that is installed. `None` where it keeps one version alone.
    pub fn download(self, packages: &[String], is_installed: bool) -> Option<Vec<String>> {
        let words = match (self, is_installed) {
            (Self::Apt, _) => {
                "install -qy --download-only --reinstall --no-install-recommends --allow-downgrades \
                --allow-change-held-packages -o DPkg::Lock::Timeout=LOCK"
            }
            (Self::Dnf, false) => "install -y --downloadonly --setopt=disable_excludes=OURS",
            (Self::Dnf, true) => "reinstall -y --downloadonly --setopt=disable_excludes=OURS",
            (Self::Yum, false) => "install -y --downloadonly --disableexcludes=OURS",
            (Self::Yum, true) => "reinstall -y --downloadonly --disableexcludes=OURS",
            (Self::Zypper, _) => "--non-interactive download",
            (Self::Apk, _) => return None,
        };
        Some(self.words(words, packages))
    }

    /// Keeps routine upgrades off these packages. With dnf and yum the repository's `exclude` does that.
    pub fn hold(self, names: &[String]) -> Option<Program> {
        match self {
            Self::Apt => Some(Program::new("apt-mark", ["hold".to_owned()].into_iter().chain(names.iter().cloned()))),
            Self::Zypper => Some(self.command("--non-interactive addlock", names)),
            Self::Dnf | Self::Yum | Self::Apk => None,
        }
    }

    pub fn unlock(names: &[String]) -> Program {
        Self::Zypper.command("--non-interactive removelock", names)
    }

    /// The same transaction as `install`, from the lists at hand and with nothing written.
    fn simulate(self, packages: &[String]) -> Program {
        let words = match self {
            Self::Apt => {
                "install -s --no-install-recommends --allow-downgrades --allow-change-held-packages \
                -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache="
            }
            Self::Dnf => "install --assumeno --cacheonly --allowerasing --setopt=disable_excludes=OURS",
            Self::Yum => "install --assumeno --cacheonly --disableexcludes=OURS",
            Self::Zypper => {
                "--non-interactive --no-refresh install --dry-run --no-recommends --oldpackage --force-resolution"
            }
            Self::Apk => "add --simulate",
        };
        self.command(words, packages).within(std::time::Duration::from_secs(120))
    }

    /// What one of its commands has printed, unless that has failed.
    pub fn stdout(self, program: &Program, output: Output) -> Known<String> {
        // zypper(8): the work is done, and a reboot or its own restart is due, or another repository was skipped.
        let is_done = self == Self::Zypper && matches!(output.code, Some(102 | 103 | 106));
        if is_done { Ok(output.stdout) } else { program.stdout(output) }
    }

    fn effects(self, output: &str) -> Effects {
        let mut effects = Effects::default();
        // dnf, yum and zypper list packages, indented, under a heading.
        let (mut heading, mut above) = (String::new(), None);
        for line in output.lines() {
            // apk counts its steps, and apk 3 pads that: `( 1/12) Purging`.
            let uncounted = line.split_once(") ").filter(|_| self == Self::Apk).map_or(line, |(_, rest)| rest);
            let words: Vec<_> = uncounted.split_whitespace().collect();
            let above = std::mem::replace(&mut above, words.first().copied());
            let (verb, names) = match (self, &words[..]) {
                // dnf5 says so of a package's own earlier version too.
                (Self::Dnf | Self::Yum, ["replacing", name, ..]) if above == Some(name) => continue,
                (Self::Apt, ["Remv" | "Purg", name, ..])
                | (Self::Apk, ["Purging", name, ..])
                | (Self::Dnf | Self::Yum, ["replacing", name, ..]) => ("remov", vec![*name]),
                (Self::Apt, ["Inst", name, old, ..]) if old.starts_with('[') => ("upgrad", vec![*name]),
                (Self::Apk, ["Upgrading" | "Downgrading" | "Replacing", name, ..]) => ("upgrad", vec![*name]),
                (Self::Apt | Self::Apk, _) => continue,
                _ if !line.starts_with(' ') => {
                    heading = line.to_lowercase();
                    continue;
                }
                (Self::Zypper, _) => (heading.as_str(), words),
                (_, [name, ..]) => (heading.as_str(), vec![*name]),
                _ => continue,
            };
            let names = names.into_iter().map(str::to_owned);
            let replaces = ["upgrad", "downgrad", "updating"].iter().any(|word| verb.contains(word));
            if verb.contains("remov") {
                effects.removes.extend(names);
            } else if replaces && !verb.contains("not be") {
                effects.replaces.extend(names);
            }
        }
        effects
    }
}

/// Whether these are paths of package files, and not names.
pub fn are_files(packages: &[String]) -> bool {
    packages.first().is_some_and(|package| package.starts_with('/'))
}

/// `None` also where /usr is an image that no package can change.
pub fn manager(facts: &Facts) -> Option<Manager> {
    // Another family's may be installed too: SUSE's zypper-aptitude has an apt-get.
    let mut managers = Manager::ALL;
    managers.sort_by_key(|manager| !distribution::detect(facts).managers.contains(&manager.program()));
    let manager = managers.into_iter().find(|manager| programs::find(facts, manager.program()).is_some())?;
    (!facts.exists("/run/ostree-booted")).then_some(manager)
}

/// An error where the transaction cannot be worked out, as before the lists have been fetched.
pub fn transaction(facts: &Facts, manager: Manager, packages: &[String]) -> Known<Effects> {
    let program = manager.simulate(packages);
    let output = facts.host.ask(&program)?;
    // Declining is how dnf and yum simulate, and they count that as a failure.
    let declined = matches!(manager, Manager::Dnf | Manager::Yum) && output.stdout.contains("Transaction Summary");
    Ok(manager.effects(&if declined { output.stdout } else { manager.stdout(&program, output)? }))
}

/// `None` where no change is planned: a simulation takes seconds, and more memory than all checks.
pub fn planned_transaction(facts: &Facts, manager: Manager, packages: &[String]) -> Option<Known<Effects>> {
    let effects = (!facts.host.only_reports()).then(|| Tracked::during(|| transaction(facts, manager, packages)))?;
    // Not every snapshot holds one.
    (!facts.host.is_snapshot() || effects.unread().is_none()).then(|| Known::clone(&effects))
}

/// Whether the package lists are there, and do not have this package.
pub fn is_not_offered(facts: &Facts, manager: Manager, package: &str) -> bool {
    let Err(why) = transaction(facts, manager, &[package.to_owned()]) else { return false };
    match manager {
        // apt says the same before its first update.
        Manager::Apt => why.to_string().contains("Unable to locate package") && has_apt_lists(facts),
        _ => ["Unable to find a match", "No match for argument"].iter().any(|words| why.to_string().contains(words)),
    }
}

pub fn has_apt_lists(facts: &Facts) -> bool {
    facts.glob("/var/lib/apt/lists/*_dists_*_Packages*").is_ok_and(|lists| !lists.is_empty())
}

/// Those of these packages that have a lock.
pub fn locked_by_zypper(facts: &Facts, manager: Manager, names: &[String]) -> Vec<String> {
    let locks = (manager == Manager::Zypper).then(|| facts.value("/etc/zypp/locks")).flatten().unwrap_or_default();
    let locked = locks.lines().filter_map(|line| line.strip_prefix("solvable_name:"));
    locked.map(|name| name.trim().to_owned()).filter(|name| names.contains(name)).collect()
}

/// The manager whose package holds this file, if one does.
pub fn owner(facts: &Facts, file: &str) -> Known<Option<Manager>> {
    let Some(manager) = manager(facts) else { return Ok(None) };
    let query = match manager {
        Manager::Apt => Program::new("dpkg-query", ["--search", file]),
        Manager::Dnf | Manager::Yum | Manager::Zypper => Program::new("rpm", ["-qf", file]),
        Manager::Apk => Program::new("apk", ["info", "--who-owns", file]),
    };
    Ok((facts.host.ask(&query)?.code == Some(0)).then_some(manager))
}

/// Whether any of the manager's sources has this address already.
pub fn has_source(facts: &Facts, url: &str) -> bool {
    manager(facts).is_some_and(|manager| !files_with_source(facts, manager, url).is_empty())
}

pub fn files_with_source(facts: &Facts, manager: Manager, url: &str) -> Vec<String> {
    facts.host.seek(url);
    // A snapshot keeps URLs without their paths, so both sides are compared that way.
    let url = hide_paths(url);
    let patterns: &[&str] = match manager {
        Manager::Apt => {
            &["/etc/apt/sources.list", "/etc/apt/sources.list.d/*.list", "/etc/apt/sources.list.d/*.sources"]
        }
        Manager::Dnf | Manager::Yum => &["/etc/yum.repos.d/*.repo"],
        Manager::Zypper => &["/etc/zypp/repos.d/*.repo"],
        Manager::Apk => &[],
    };
    let files = patterns.iter().flat_map(|pattern| facts.glob(pattern).unwrap_or_default());
    let has_it = |file: &String| facts.lines(file).iter().flatten().any(|line| hide_paths(&line.text).contains(&url));
    files.filter(has_it).collect()
}

#[test]
fn removals_and_upgrades_are_read_from_each_managers_words() {
    let apt =
        "Remv docker-ce [5:27]\nInst runc [1.0] (1.1 Debian)\nInst containerd (1.7 Debian [amd64])\nConf runc (1.1)";
    let dnf = "Installing:\n containerd x86_64 1.7\nUpgrading:\n runc x86_64 1.1\n\
        Removing dependent packages:\n docker-ce x86_64 27\n\nTransaction Summary\n Install 1";
    let zypper = "The following package is going to be upgraded:\n  runc\n\n\
        The following NEW package is going to be installed:\n  containerd\n\n\
        The following package is going to be REMOVED:\n  docker-ce\n";
    let apk =
        "( 1/12) Purging docker-ce (27)\n(10/12) Upgrading runc (1.0 -> 1.1)\n(11/12) Installing containerd (1.7)";
    let expected = Effects { removes: vec!["docker-ce".into()], replaces: vec!["runc".into()] };
    for (manager, output) in [(Manager::Apt, apt), (Manager::Dnf, dnf), (Manager::Zypper, zypper), (Manager::Apk, apk)]
    {
        assert_eq!(manager.effects(output), expected, "{manager:?}");
    }
}

#[test]
fn dnf_looks_past_the_exclude_of_the_guides_repository() {
    // Without the option, dnf 4.23 says "All matches were filtered out by exclude filtering".
    let option = "--setopt=disable_excludes=nodeready-kubernetes,kubernetes";
    let packages = ["kubelet-1.34.3".to_owned()];
    let asked = Manager::Dnf.simulate(&packages);
    for program in [&asked, &Manager::Dnf.install(&packages)] {
        assert!(program.to_string().contains(option), "{program}");
    }
    let stdout = include_str!("../../../tests/recorded/dnf-install.txt").to_owned();
    let declined = Output { code: Some(1), stdout, stderr: "Operation aborted.\n".into() };
    let host = crate::node::fixture::Fixture::empty().answer(&asked, declined);
    assert_eq!(host.with_facts("", |facts| transaction(facts, Manager::Dnf, &packages)), Ok(Effects::default()));
}

#[test]
fn dnf5s_upgrade_removes_nothing() {
    // dnf5 5.4.6.
    let output = "\
Package              Arch   Version             Repository                Size
Upgrading:
 kubelet             x86_64 0:1.34.3-150500.1.1 nodeready-kubernetes   7.0   B
   replacing kubelet x86_64 0:1.33.4-150500.1.1 kubernetes             7.0   B

Transaction Summary:
 Upgrading:          1 package
 Replacing:          1 package
";
    assert_eq!(Manager::Dnf.effects(output), Effects { removes: vec![], replaces: vec!["kubelet".into()] });
    assert_eq!(Manager::Dnf.effects(&output.replace("replacing kubelet", "replacing other")).removes, ["other"]);
}

#[test]
fn the_distributions_own_manager_comes_first() {
    for (id, expected) in
        [("opensuse-leap\nID_LIKE=suse", Manager::Zypper), ("fedora", Manager::Dnf), ("debian", Manager::Apt)]
    {
        let host = crate::node::fixture::Fixture::empty().file("/etc/os-release", &format!("ID={id}"));
        let host = host.program("/usr/bin/apt-get").program("/usr/bin/dnf").program("/usr/bin/zypper");
        assert_eq!(host.with_facts("", manager), Some(expected));
    }
}

#[test]
fn only_the_managers_own_sources_count() {
    let host = crate::node::fixture::Fixture::empty().file("/etc/yum.repos.d/k.repo", "baseurl=https://a.example/rpm/");
    let count = |manager| host.with_facts("", |facts| files_with_source(facts, manager, "https://a.example/").len());
    assert_eq!([Manager::Dnf, Manager::Zypper, Manager::Apt].map(count), [1, 0, 0]);
}

#[test]
fn zypper_keeps_the_repository_that_it_makes_of_files() {
    // With --disable-repositories, zypper 1.14.89 says "No provider of '_tmpRPMcache_:…' found".
    let words = Manager::Zypper.words("install", &["/a.rpm".to_owned()]);
    assert_eq!(words, ["zypper", "--no-remote", "install", "--allow-unsigned-rpm", "/a.rpm"]);
}

#[test]
fn zyppers_locks_are_read() {
    // After `zypper addlock kubelet`, by 1.14.89.
    let locks = "\ntype: package\nmatch_type: glob\ncase_sensitive: on\nsolvable_name: kubelet\n\n";
    let host = crate::node::fixture::Fixture::empty().file("/etc/zypp/locks", locks);
    let names = ["kubeadm", "kubelet"].map(String::from);
    assert_eq!(host.with_facts("", |facts| locked_by_zypper(facts, Manager::Zypper, &names)), ["kubelet"]);
}

#[test]
fn a_repository_that_zypper_skips_fails_nothing() {
    let program = Manager::Zypper.install(&[]);
    let ends = |code| Output { code: Some(code), stdout: String::new(), stderr: String::new() };
    // zypper 1.14.89 with one repository down: for a package that it installs, and for one that it does not find.
    assert_eq!([106, 104].map(|code| Manager::Zypper.stdout(&program, ends(code)).is_ok()), [true, false]);
}
