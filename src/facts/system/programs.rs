//! Installed programs and their versions.

use std::collections::HashMap;
use std::sync::Arc;

use super::rpm;
use crate::facts::{Facts, OF_FILES};
use crate::host::{Output, Program, note_unread};
use crate::values::{Error, Known, Version, path};

/// The packages that hold a program, where they are not just its name.
const PACKAGES: &[(&str, &[&str])] = &[
    ("containerd", &["containerd", "containerd.io", "moby-containerd"]),
    ("nvidia-ctk", &["nvidia-container-toolkit-base", "nvidia-container-toolkit"]),
    ("nvidia-container-runtime", &["nvidia-container-toolkit"]),
    ("nv-fabricmanager", &["nvidia-fabricmanager", "nvidia-fabricmanager-[0-9]*"]),
    ("nvidia-imex", &["nvidia-imex", "nvidia-imex-[0-9]*"]),
];

/// Their packages have their own version.
const DAEMONS: [&str; 2] = ["containerd", "kubelet"];

/// Where a program is, given its name or its path.
pub fn find(facts: &Facts, name: &str) -> Option<String> {
    facts.remember(&format!("program {name}"), || find_in(facts, name, Program::PATH))
}

pub fn find_in(facts: &Facts, name: &str, search_path: &str) -> Option<String> {
    let runs = |path: &String| matches!(facts.host.stat(path), Ok(Some(stat)) if stat.is_executable);
    search_path.split(':').map(|folder| path::join(folder, name)).find(runs)
}

/// What a program prints, if it succeeds.
pub fn output(facts: &Facts, program: &str, args: &[&str]) -> Known<String> {
    output_unless_known(facts, program, args, || None)
}

/// The program is not started where `shortcut` knows what it would print.
pub fn output_unless_known(
    facts: &Facts,
    program: &str,
    args: &[&str],
    shortcut: impl FnOnce() -> Option<String>,
) -> Known<String> {
    let shortcut = || shortcut().map(|stdout| Output { code: Some(0), stdout, ..Output::default() });
    facts.remember(&format!("{program} {args:?}"), || {
        let program = Program::new(program, args.iter().copied());
        match program.stdout(facts.host.ask_unless_known(&program, shortcut)?) {
            // Programs have no common way to say that they need root.
            Err(why) if !facts.host.is_privileged() => {
                Err(Error::denied(format!("{why} (run it with sudo)"))).inspect_err(note_unread)
            }
            output => output,
        }
    })
}

/// Like `output`, for what depends only on the program's file. It is not asked again until that changes.
pub fn said_of_itself(facts: &Facts, program: &str, args: &[&str]) -> Known<String> {
    // This fails on a mount that hangs.
    facts.host.stat(program)?;
    let known = facts.host.self_report(program, args);
    match known {
        Some(_) => output_unless_known(facts, program, args, || known),
        None => facts.host.noting_self_report(program, args, || output(facts, program, args)),
    }
}

/// The version that a program prints, or under `--root` the one in the package database.
pub fn version_of(facts: &Facts, program: &str) -> Known<Version> {
    let args: &[&str] = if path::name(program) == "kubeadm" { &["version", "-o", "short"] } else { &["--version"] };
    if let Some(version) = untouched_package(facts, program).filter(|_| facts.host.self_report(program, args).is_none())
    {
        return Ok(version);
    }
    match said_of_itself(facts, program, args) {
        Ok(output) => Version::find(&output).ok_or_else(|| Error::failed(format!("{program} prints no version"))),
        Err(why) if facts.is_running_system() => Err(why),
        Err(_) => packaged_version(facts, program)
            .ok_or_else(|| Error::absent(format!("no package gives the version of {program}"))),
    }
}

/// A report takes dpkg's word for a daemon that runs as it was installed. A run that changes the host asks it.
fn untouched_package(facts: &Facts, program: &str) -> Option<Version> {
    let name = [path::name(program)];
    if !facts.host.only_reports() || !DAEMONS.contains(&name[0]) {
        return None;
    }
    facts.remember(&format!("packaged {program}"), || {
        let is_untouched = |package: &&str| facts.host.runs_as_dpkg_installed_it(program, package);
        (facts.exists(program) && packages_with(&name).iter().any(is_untouched))
            .then(|| packaged_version(facts, program))?
    })
}

fn packages_with<'a>(name: &'a [&'a str; 1]) -> &'a [&'a str] {
    PACKAGES.iter().find(|(program, _)| *program == name[0]).map_or(name, |(_, packages)| packages)
}

pub fn packaged_version(facts: &Facts, program: &str) -> Option<Version> {
    // What lies in /usr/local or /opt was put there by hand, whatever package is installed too.
    if !["/usr/bin", "/usr/sbin", "/bin", "/sbin"].contains(&path::parent(program)) {
        return None;
    }
    let name = [path::name(program)];
    let installed = self::packages(facts);
    let version =
        packages_with(&name).iter().find_map(|package| match installed.is_empty() && !facts.is_running_system() {
            true => rpm::version(facts, package),
            false => {
                installed.iter().find(|(name, _)| path::matches(package, name)).map(|(_, version)| version.clone())
            }
        })?;
    // Without the epoch in front and the distribution's revision behind.
    let upstream: Version = version.split_once(':').map_or(&version[..], |(_, rest)| rest).parse().ok()?;
    Some(Version { suffix: String::new(), ..upstream })
}

/// `package` may have a version after it.
pub fn has_package(facts: &Facts, package: &str) -> Known<bool> {
    let name = package.split(['=', '~']).next().unwrap_or_default();
    let installed = packages(facts);
    if installed.is_empty() && !facts.is_running_system() {
        return rpm::is_provided(facts, name);
    }
    if installed.is_empty() {
        return Ok(facts.host.ask(&Program::new("rpm", ["-q", "--whatprovides", name]))?.code == Some(0));
    }
    Ok(installed.contains_key(name))
}

/// Whether dpkg is told to keep a package at its version.
pub fn is_held(facts: &Facts, package: &str) -> bool {
    let status = facts.value("/var/lib/dpkg/status");
    status.is_some_and(|status| status.contains(&format!("Package: {package}\nStatus: hold ")))
}

fn packages(facts: &Facts) -> Arc<HashMap<String, String>> {
    facts.remember(&format!("{OF_FILES}packages"), || {
        let mut packages = HashMap::new();
        for (database, name, version) in
            [("/var/lib/dpkg/status", "Package:", "Version:"), ("/lib/apk/db/installed", "P:", "V:")]
        {
            let (text, mut start) = (facts.host.text(database).ok().flatten().unwrap_or_default(), 0);
            for end in memchr::memmem::find_iter(text.as_bytes(), "\n\n").chain([text.len()]) {
                let record = &text[std::mem::replace(&mut start, end)..end];
                let field =
                    |key| record.lines().find_map(|line| line.strip_prefix(key)).map(|value| value.trim().to_owned());
                if field("Status:").is_none_or(|status| status.ends_with(" installed")) {
                    packages.extend(field(name).zip(field(version)));
                }
            }
        }
        Arc::new(packages)
    })
}

/// With the distribution's revision.
pub fn package_version(facts: &Facts, package: &str) -> Option<String> {
    packages(facts).get(package).cloned()
}

#[test]
fn a_removed_package_and_a_hand_made_binary_have_no_version() {
    let status = "Package: containerd\nStatus: deinstall ok config-files\nVersion: 1.4.13\n\n\
        Package: containerd.io\nStatus: install ok installed\nVersion: 1:1.7.28-1~debian.13\n";
    crate::node::fixture::Fixture::empty().file("/var/lib/dpkg/status", status).with_facts("", |facts| {
        assert_eq!(version_of(facts, "/usr/bin/containerd").unwrap().to_string(), "1.7.28");
        assert!(version_of(facts, "/usr/local/bin/containerd").is_err());
    });
}
