//! The releases of `known_bad.toml` that this host has.

use serde::Deserialize;

use super::containerd;
use crate::facts::{Facts, distribution, kernel, programs};
use crate::values::{Error, Evidence, Known};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Part {
    Kernel,
    Containerd,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Release {
    /// The one that reports it.
    check: String,
    part: Part,
    /// The first and the last of each range. Numbers that they do not have are not compared.
    versions: Vec<[String; 2]>,
    /// As `ID` or `ID_LIKE` in os-release.
    distribution: Option<String>,
    /// How the versions of packages start that have the fix all the same.
    #[serde(default)]
    patched_packages: Vec<String>,
    with_file: Option<String>,
    unless_file: Option<String>,
    breaks: String,
    source: String,
}

/// What is wrong with each, and where that is reported.
pub fn of_check(facts: &Facts, check: &str) -> Known<Vec<(String, Evidence)>> {
    #[derive(Deserialize)]
    struct File {
        release: Vec<Release>,
    }
    let file: File = toml::from_str(include_str!("known_bad.toml")).map_err(Error::failed)?;
    Ok(file
        .release
        .iter()
        .filter(|release| release.check == check)
        .filter_map(|release| release.found_on(facts))
        .collect())
}

impl Release {
    fn found_on(&self, facts: &Facts) -> Option<(String, Evidence)> {
        let ids = || ["ID", "ID_LIKE"].map(|key| distribution::os_release(facts, key)).join(" ");
        let applies = self.distribution.as_ref().is_none_or(|id| ids().contains(id))
            && self.with_file.as_ref().is_none_or(|file| facts.exists(file))
            && self.unless_file.as_ref().is_none_or(|file| facts.has(file) == Ok(false));
        let (name, version) = match applies.then_some(self.part)? {
            Part::Kernel => ("kernel", kernel::release(facts).ok()?),
            Part::Containerd => ("containerd", containerd::installation(facts).ok()?.version.ok()?.to_string()),
        };
        let own = kernel::numbers(&version);
        let is_within = |[first, last]: &[String; 2]| {
            let [first, last] = [first, last].map(|end| kernel::numbers(end));
            own >= first && own[..last.len().min(own.len())] <= last[..]
        };
        let is_patched =
            |start: &String| programs::package_version(facts, name).is_some_and(|own| own.starts_with(start));
        let is_bad = self.versions.iter().any(is_within) && !self.patched_packages.iter().any(is_patched);
        // A URL's path is never shown.
        let source = self.source.trim_start_matches("https://");
        is_bad.then(|| (format!("{name} {version} {}", self.breaks), Evidence::new(source, "reports it")))
    }
}
