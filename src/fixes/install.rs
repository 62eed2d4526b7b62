//! Fixes that install something: packages, or downloads with their checksums.

use crate::facts::downloads::{self, Download};
use crate::facts::packages::{self, Manager};
use crate::facts::{programs, services, storage};
use crate::findings::prelude::*;
use crate::node::kubelet;
use crate::settings::{InstallFrom, Sourced};
use crate::values::{Version, path};

/// The package manager, for what is in no download or bundle.
pub fn online_manager(facts: &Facts) -> Option<Manager> {
    packages::manager(facts).filter(|_| facts.settings.installing.offline.is_none())
}

/// The package manager, unless the settings ask for downloads.
pub fn manager(facts: &Facts) -> Option<Manager> {
    packages::manager(facts).filter(|_| facts.settings.installing.from != Some(InstallFrom::Download))
}

/// In a plan, the risk comes from simulating the transaction. `check` is the id that `--allow` may name to accept
/// a higher one.
pub fn packages(facts: &Facts, check: &str, manager: Manager, packages: Vec<String>, hold: &[&str]) -> Fix {
    if packages.is_empty() {
        return Fix::new("", []);
    }
    let effects = packages::planned_transaction(facts, manager, &packages).and_then(Result::ok).unwrap_or_default();
    let reason = |verb: &str, names: &[String]| (!names.is_empty()).then(|| format!("it {verb} {}", and_list(names)));
    let on_a_member =
        (kubelet::is_member(facts) == Ok(true)).then_some("a package's scripts may restart what pods use");
    let names = and_list(packages.iter().map(|package| path::name(package)));
    let mut fix = Fix::new(format!("install {names} with {}", manager.program()), [])
        .risking(Risk::Restart, on_a_member)
        .risking(Risk::Restart, reason("changes the version of", &effects.replaces))
        .risking(Risk::Destructive, reason("removes", &effects.removes));
    let allowed = facts.settings.allow.iter().filter_map(|allowed| match allowed.value.as_str() {
        "restart" => Some(Risk::Restart),
        id => (id == check).then_some(Risk::Destructive),
    });
    let (up_to, hold) = (allowed.fold(fix.risk, Risk::max), hold.iter().map(ToString::to_string).collect());
    fix.changes.extend((!packages::are_files(&packages)).then(|| Action::RefreshPackages { manager }.into()));
    fix.changes.push(Action::InstallPackages { manager, packages, hold, up_to }.into());
    fix
}

/// A finding with the fix that installs these, or else the advice. For a mere warning, no failed install is risked.
pub fn with_packages(facts: &Facts, check: &str, finding: Finding, names: Vec<String>) -> Finding {
    let is_worth_a_try = |manager: &Manager| {
        finding.status() == Status::Fail
            || !facts.is_running_system()
            || packages::planned_transaction(facts, *manager, &names)
                .map_or_else(|| *manager != Manager::Apt || packages::has_apt_lists(facts), |effects| effects.is_ok())
    };
    match online_manager(facts).filter(|_| finding.status().is_fault()).filter(is_worth_a_try) {
        Some(manager) => finding.fix(packages(facts, check, manager, names, &[])),
        None => finding.advise(format!("install {}", and_list(names))),
    }
}

/// A package repository. Its folders and its keys are relative to `base`.
pub struct Repository<'a> {
    pub name: &'a str,
    pub base: &'a str,
    /// The key of the setting that may have given `base`.
    pub setting: Option<&'static str>,
    /// A folder, and a key.
    pub deb: (&'a str, &'a str),
    pub rpm: (&'a str, &'a str),
    /// The last lines of each one's file.
    pub dnf: &'a str,
    pub zypper: &'a str,
}

impl Repository<'_> {
    /// Changes nothing where the host has it. Our file of this name is left with no other address.
    pub fn add(&self, facts: &Facts, manager: Manager) -> Fix {
        let (name, plain) = (self.name, self.base);
        let base = if plain.starts_with('/') { format!("file://{plain}") } else { plain.to_owned() };
        let own = match manager {
            // Alpine's own repository has the packages.
            Manager::Apk => return Fix::new("", []),
            Manager::Apt => format!("/etc/apt/sources.list.d/{name}.list"),
            Manager::Dnf | Manager::Yum => format!("/etc/yum.repos.d/{name}.repo"),
            Manager::Zypper => format!("/etc/zypp/repos.d/{name}.repo"),
        };
        let sources = packages::files_with_source(facts, manager, &format!("{base}/"));
        let is_ours = sources.contains(&own);
        let remove = |path: &str| {
            let is_stale = !is_ours && facts.exists(path) && facts.is_running_system();
            Vec::from_iter(is_stale.then(|| Change::Remove { path: path.to_owned() }))
        };
        let keyring = format!("/etc/apt/keyrings/{name}.asc");
        let changes = match manager {
            _ if !is_ours && !sources.is_empty() => remove(&own),
            // A run may have been killed between the two files.
            Manager::Apt if is_ours => file(facts, &format!("{plain}/{}", self.deb.1), &keyring),
            _ if is_ours => Vec::new(),
            Manager::Apt => {
                let (packages, key) = self.deb;
                let line = format!("deb [signed-by={keyring}] {base}/{packages}/ /\n");
                // Each series publishes its own copy of the key, and an earlier one's may have expired.
                let key = fetched(facts, &format!("{plain}/{key}"), &keyring);
                [remove(&keyring), key, written(facts, &own, Grammar::Keywords, &line)].concat()
            }
            _ => {
                let ((packages, key), last) =
                    (self.rpm, if manager == Manager::Zypper { self.zypper } else { self.dnf });
                let body = format!(
                    "[{name}]\nname={name}\nbaseurl={base}/{packages}/\nenabled=1\ngpgkey={base}/{key}\n{last}"
                );
                written(facts, &own, Grammar::Ini, &body)
            }
        };
        let changes = changes.into_iter().map(|change| change.carrying(self.setting.map(Origin::Setting)));
        Fix::new(format!("add the repository {}", crate::values::text::redact(&base)), changes)
    }
}

/// Adds upstream's repository for a series, unless the host has it.
pub fn kubernetes_repository(facts: &Facts, manager: Manager, version: &Version) -> Fix {
    let series = format!("{}.{}", version.major, version.minor);
    let repository = Repository {
        name: "nodeready-kubernetes",
        base: &facts.settings.installing.package_repository.replace("{minor}", &series),
        setting: Some("package-repository"),
        deb: ("deb", "deb/Release.key"),
        rpm: ("rpm", "rpm/repodata/repomd.xml.key"),
        dnf: "gpgcheck=1\nexclude=kubelet kubeadm kubectl\n",
        zypper: "gpgcheck=1\n",
    };
    repository.add(facts, manager)
}

pub fn programs(facts: &Facts, downloads: impl IntoIterator<Item = Download>) -> Fix {
    into_folder(facts, downloads, storage::bin_folder(facts), 0o755)
}

/// Installs the files of these downloads that the folder lacks. None is ever overwritten, so each can be taken back.
pub fn into_folder(facts: &Facts, downloads: impl IntoIterator<Item = Download>, folder: &str, mode: u32) -> Fix {
    let real = facts.canonical(folder).unwrap_or(folder.to_owned());
    let (mut names, mut changes) = (Vec::new(), Vec::new());
    for download in downloads {
        let files: Vec<_> =
            download.names.iter().map(|name| path::join(&real, name)).filter(|file| !facts.exists(file)).collect();
        if !files.is_empty() {
            names.push(path::name(&download.path).to_owned());
            let sums = download.sums.map(|sums| downloads::location(facts, &sums));
            let (source, unpack) = (downloads::location(facts, &download.path), download.is_archive);
            changes.extend(in_folder(facts, &real, Action::Install { source, sums, unpack, files, mode }));
        }
    }
    Fix::new(format!("download {} into {folder}, and verify the checksums", and_list(names)), changes)
}

/// Saves a download that is one file under another name, unless that is there.
pub fn aside(facts: &Facts, download: Download, file: String, mode: u32) -> Option<Action> {
    let (source, sums) =
        (downloads::location(facts, &download.path), download.sums.map(|sums| downloads::location(facts, &sums)));
    (!facts.exists(&file)).then_some(Action::Install { source, sums, unpack: false, files: vec![file], mode })
}

/// Copies a file that has no published checksum, unless it is there.
pub fn file(facts: &Facts, source: &str, to: &str) -> Vec<Change> {
    if facts.exists(to) { Vec::new() } else { fetched(facts, source, to) }
}

fn fetched(facts: &Facts, source: &str, to: &str) -> Vec<Change> {
    let action =
        Action::Install { source: source.into(), sums: None, unpack: false, files: vec![to.into()], mode: 0o644 };
    in_folder(facts, path::parent(to), action)
}

/// An enabled systemd unit for a downloaded program.
pub fn service(facts: &Facts, name: &str, unit: &str) -> Fix {
    let is_lacking = services::init(facts) == Init::Systemd
        && services::definition(facts, name).is_ok_and(|definition| definition.is_none());
    let path = format!("/etc/systemd/system/{name}.service");
    let mut changes = if is_lacking { written(facts, &path, Grammar::Unit, unit) } else { Vec::new() };
    if !changes.is_empty() {
        changes.push(Change::link(format!("/etc/systemd/system/multi-user.target.wants/{name}.service"), path));
    }
    Fix::new(format!("add a systemd unit for {name}"), changes)
}

/// Under `--root` nothing can be installed, and so nothing is written that would depend on it.
fn written(facts: &Facts, path: &str, grammar: Grammar, body: &str) -> Vec<Change> {
    Vec::from_iter(facts.is_running_system().then(|| Change::edit(path, Edit::ours(grammar, body))))
}

fn in_folder(facts: &Facts, folder: &str, action: Action) -> Vec<Change> {
    let folder = facts.is_running_system().then(|| Change::Folder { path: folder.to_owned() });
    folder.into_iter().chain([action.into()]).collect()
}

/// Whether a program is installed, at the version that is asked for.
pub fn judge_program(
    facts: &Facts,
    name: &str,
    path: Option<String>,
    asked: Option<&Sourced<Version>>,
    is_member: bool,
) -> View {
    let Some(path) = path else { return View::fail(format!("{name} is not installed")) };
    let version = match programs::version_of(facts, &path) {
        Ok(version) => version,
        Err(why) if facts.is_running_system() => return View::fail(format!("{name} does not run: {why}")),
        Err(_) => return View::pass("").citing([Evidence::new(path, "is installed")]),
    };
    let view = match asked.map(|asked| &asked.value) {
        Some(asked)
            if asked.series() != version.series() || asked.patch.is_some_and(|patch| version.patch != Some(patch)) =>
        {
            View::new(
                Status::fault(!is_member && asked.series() != version.series()),
                format!("{name} is version {version}, not {asked}"),
            )
        }
        _ => View::pass(""),
    };
    view.citing([Evidence::new(path, format!("is version {version}"))])
}

#[test]
fn a_transaction_is_classed_by_what_it_would_do() {
    let simulation = "apt-get install -s --no-install-recommends --allow-downgrades --allow-change-held-packages \
        -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= containerd";
    for (output, risk) in [
        ("Inst containerd (1.7)", Risk::Safe),
        ("Inst runc [1.0] (1.1)", Risk::Restart),
        ("Remv docker-ce [27]", Risk::Destructive),
    ] {
        let host = crate::node::fixture::Fixture::ready().prints(simulation, output);
        let fix = host.with_facts("", |facts| packages(facts, "a.b", Manager::Apt, vec!["containerd".into()], &[]));
        assert_eq!(fix.risk, risk);
    }
}

#[test]
fn our_repository_moves_with_its_key_and_gives_way_to_the_hosts_own() {
    use crate::node::fixture::Fixture;

    let (list, key) =
        ("/etc/apt/sources.list.d/nodeready-kubernetes.list", "/etc/apt/keyrings/nodeready-kubernetes.asc");
    let line = |series: &str| format!("deb https://pkgs.k8s.io/core:/stable:/v{series}/deb/ /\n");
    let settings = crate::settings::Settings::from_toml("").unwrap();
    let steps = |host: &Fixture, minor| {
        let fix = |host: &_| kubernetes_repository(&Facts::new(host, &settings), Manager::Apt, &Version::new(1, minor));
        let words = |change| match change {
            Change::Remove { path } => Some(format!("remove {path}")),
            Change::Edit { path, .. } => Some(format!("edit {path}")),
            Change::Live(action) => Some(action.to_string()),
            _ => None,
        };
        fix(&host.running(|host| drop(fix(host)))).changes.into_iter().filter_map(words).collect::<Vec<_>>()
    };
    let fetch = |series| format!("install https://pkgs.k8s.io/core:/stable:/v{series}/deb/Release.key as {key}");
    let host = || Fixture::ready().file(list, &line("1.33"));
    assert_eq!(steps(&host().file(key, "old"), 33), [""; 0]);
    assert_eq!(steps(&host().file(key, "old"), 34), [format!("remove {key}"), fetch("1.34"), format!("edit {list}")]);
    assert_eq!(steps(&host(), 33), [fetch("1.33")]);
    let own = host().file("/etc/apt/sources.list.d/kubernetes.list", &line("1.32"));
    assert_eq!(steps(&own, 32), [format!("remove {list}")]);
}
