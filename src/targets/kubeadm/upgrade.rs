//! kubeadm's own order: kubeadm, `kubeadm upgrade`, and then the kubelet.

use super::control_plane::API_SERVER;
use super::install::download;
use super::{Kubeadm, run};
use crate::apply::Upgrading;
use crate::facts::packages::{self, Manager};
use crate::facts::{Facts, programs};
use crate::fixes::install;
use crate::formats::yaml;
use crate::node::{Wanted, control_plane, kubelet};
use crate::plan::{Action, Risk, Task};
use crate::targets::{Step, Upgrade};
use crate::values::{Error, Image, Known, Version, path};

const INSTANCE_CONFIG: &str = "/var/lib/kubelet/instance-config.yaml";

impl Upgrade for Kubeadm {
    fn api_server_version(&self, facts: &Facts) -> Known<Option<Version>> {
        let Some(text) = facts.host.text(API_SERVER)? else { return Ok(None) };
        let pod = yaml::parse(API_SERVER, &text)?;
        let image = pod["spec"]["containers"][0]["image"].as_str().and_then(|image| image.parse::<Image>().ok());
        // kubeadm writes a build's `+` as `_`.
        Ok(image.and_then(|image| image.tag?.replace('_', "+").parse().ok()))
    }

    fn fetch(&self, facts: &Facts, upgrading @ Upgrading { from, to, .. }: &Upgrading) -> Known<Vec<Step>> {
        let Some(manager) = manager(facts)? else {
            let mut actions = Vec::new();
            for name in ["kubeadm", "kubelet"] {
                let download = download(facts, name, to).ok_or(Error::usage("--to needs a full version"))?;
                actions.extend(install::aside(facts, download, upgrading.fetched(name), 0o755));
            }
            actions.push(Action::Copy { from: upgrading.fetched("kubeadm"), to: place(facts, "kubeadm")? });
            return Ok(actions.into_iter().map(Step::ForGood).collect());
        };
        let cache = |version: &Version, is_installed| {
            let command = manager.download(&[manager.at("kubelet", version)], is_installed);
            let command =
                command.ok_or(Error::usage(format!("{} has no earlier version to roll back to", manager.program())))?;
            Known::Ok(
                repository(facts, manager, version).into_iter().chain([Step::ForGood(Action::Run(Task::new(command)))]),
            )
        };
        // A worker is not begun with unless it could go back.
        let has_repository = |version| install::kubernetes_repository(facts, manager, version).changes.is_empty();
        let has_moved = has_repository(to) && !has_repository(from);
        let may_go_back = !control_plane::runs_here(facts)? && !upgrading.has_switched && !has_moved;
        let old = may_go_back.then(|| cache(from, true)).transpose()?.into_iter().flatten();
        Ok(old.chain(cache(to, false)?).chain(packages(manager, &["kubeadm"], to)).collect())
    }

    /// A routine upgrade would take a kubelet that is not held from the new series.
    fn withdraw(&self, facts: &Facts, Upgrading { from, .. }: &Upgrading) -> Known<Vec<Step>> {
        Ok(manager(facts)?.into_iter().flat_map(|manager| repository(facts, manager, from)).collect())
    }

    fn switch(&self, facts: &Facts, upgrading @ Upgrading { to, .. }: &Upgrading) -> Known<Vec<Step>> {
        let command = if upgrading.is_first { format!("upgrade apply v{to} --yes") } else { "upgrade node".to_owned() };
        let mut words: Vec<_> = command.split(' ').map(str::to_owned).collect();
        let (ignored, note) = run::ignored(facts, &Wanted::resolve(facts).upgraded_to(facts, to));
        words.extend((!ignored.is_empty()).then(|| format!("--ignore-preflight-errors={}", ignored.join(","))));
        words.extend(super::kubelet::patches_in_use(facts)?.map(|folder| format!("--patches={folder}")));
        let kubelet = match manager(facts)? {
            Some(manager) => packages(manager, &["kubelet"], to),
            None => {
                vec![Step::ForGood(Action::Copy { from: upgrading.fetched("kubelet"), to: place(facts, "kubelet")? })]
            }
        };
        Ok(note
            .into_iter()
            .chain([run::step(place(facts, "kubeadm")?, words, None, Vec::new())])
            .chain(kubelet)
            .collect())
    }

    fn kept_files(&self, facts: &Facts) -> Vec<String> {
        let programs = ["kubelet", "kubeadm"].into_iter().filter_map(|name| place(facts, name).ok());
        programs.chain([kubelet::CONFIG, kubelet::FLAGS, INSTANCE_CONFIG].map(str::to_owned)).collect()
    }

    fn revert(&self, facts: &Facts, Upgrading { from, .. }: &Upgrading) -> Known<Vec<Step>> {
        let Some(manager) = manager(facts)? else { return Ok(Vec::new()) };
        Ok(repository(facts, manager, from)
            .into_iter()
            .chain(packages(manager, &["kubelet", "kubeadm"], from))
            .collect())
    }
}

/// The file that a program is in. A member may lack kubeadm, which then goes beside the kubelet.
fn place(facts: &Facts, name: &str) -> Known<String> {
    let kubelet = kubelet::program(facts).ok_or(Error::absent("the kubelet is not installed"))?;
    let found = if name == "kubelet" { Some(kubelet.clone()) } else { programs::find(facts, name) };
    facts.canonical(&found.unwrap_or(path::join(path::parent(&kubelet), name)))
}

/// The one that the kubelet comes from. What a package has put there, only a package replaces.
fn manager(facts: &Facts) -> Known<Option<Manager>> {
    match packages::owner(facts, &place(facts, "kubelet")?)? {
        Some(_) if facts.settings.installing.offline.is_some() => Err(Error::usage(
            "the kubelet comes from a package, and a bundle contains no packages: pass --package-repository and \
             --image-archive instead",
        )),
        owner => Ok(owner),
    }
}

fn repository(facts: &Facts, manager: Manager, version: &Version) -> [Step; 2] {
    let changes = install::kubernetes_repository(facts, manager, version).changes;
    [Step::Change(changes), Step::ForGood(Action::RefreshPackages { manager })]
}

fn packages(manager: Manager, names: &[&str], version: &Version) -> Vec<Step> {
    let (packages, hold) = (
        names.iter().map(|name| manager.at(name, version)).collect(),
        Vec::from_iter(names.iter().map(ToString::to_string)),
    );
    let unlock = ["zypper", "--non-interactive", "removelock"].into_iter().chain(names.iter().copied());
    let unlock = (manager == Manager::Zypper).then(|| Action::Run(Task::new(unlock)));
    unlock
        .into_iter()
        .chain([Action::InstallPackages { manager, packages, hold, up_to: Risk::Restart }])
        .map(Step::ForGood)
        .collect()
}

#[test]
fn the_api_servers_version_is_that_of_its_static_pod() {
    use crate::node::fixture::Fixture;

    let version = |host: Fixture| host.with_facts("", |facts| Kubeadm.api_server_version(facts)).unwrap();
    let pod = "spec:\n  containers:\n  - image: mirror:5000/kube-apiserver:v1.33.4_vendor.1\n";
    assert_eq!(version(Fixture::ready().file(API_SERVER, pod)).unwrap().to_string(), "1.33.4+vendor.1");
    assert!(version(Fixture::ready()).is_none());
}
