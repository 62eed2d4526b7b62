//! What rpm's database says, for where `rpm` cannot be run. A snapshot keeps the answers, and not the list.

use std::sync::Arc;

use crate::facts::Facts;
use crate::formats::rpmdb::{self, Package};
use crate::values::{Error, Known, path};

/// Of the installed package whose name matches.
pub fn version(facts: &Facts, pattern: &str) -> Option<String> {
    let find =
        || Ok(installed(facts)?.iter().find(|own| path::matches(pattern, &own.name)).map(|own| own.version.clone()));
    facts.host.recorded_or(&format!("the version of the rpm {pattern}"), find).ok()?
}

pub fn is_provided(facts: &Facts, name: &str) -> Known<bool> {
    let gives_it = |own: &Package| own.name == name || own.provides.iter().any(|provided| provided == name);
    facts.host.recorded_or(&format!("whether an rpm provides {name}"), || Ok(installed(facts)?.iter().any(gives_it)))
}

fn installed(facts: &Facts) -> Known<Arc<Vec<Package>>> {
    facts.remember("rpm packages", || {
        for file in rpmdb::FILES {
            let Some(packages) = facts.host.in_parts(file, rpmdb::packages)? else { continue };
            if facts.host.stat(&format!("{file}-wal"))?.is_some_and(|log| log.bytes > 0) {
                return Err(Error::absent(format!("{file}-wal holds changes that only rpm can read")));
            }
            return packages.map(Arc::new).ok_or_else(|| Error::malformed(file, None, "it is damaged"));
        }
        Err(Error::absent("there is no package database"))
    })
}

#[test]
fn a_tree_and_its_snapshot_give_versions_and_what_is_provided() {
    use super::programs;

    let look = |facts: &Facts| {
        let version = programs::version_of(facts, "/usr/bin/containerd").map(|version| version.to_string());
        (version.ok(), ["iptables", "removed"].map(|name| programs::has_package(facts, name).ok()))
    };
    let settings = crate::settings::Settings::from_toml("").unwrap();
    for file in rpmdb::FILES {
        let tree = crate::node::fixture::Fixture::empty()
            .file(file, "")
            .append_bytes(file, &rpmdb::tests::real(path::name(file)));
        let snapshot = tree.snapshot(|host| drop(look(&Facts::new(host, &settings))));
        for host in [tree.host(), &snapshot] {
            assert_eq!(
                look(&Facts::new(host, &settings)),
                (Some("1.7.28".into()), [Some(true), Some(false)]),
                "{file}"
            );
        }
        assert_eq!(tree.file(&format!("{file}-wal"), "more").with_facts("", look), (None, [None; 2]));
    }
}
