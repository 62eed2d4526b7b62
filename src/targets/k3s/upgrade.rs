//! k3s's manual upgrade: its one program is replaced, and its unit stays as it is.

use super::runtime::images;
use super::{K3s, install};
use crate::apply::Upgrading;
use crate::facts::{Facts, programs};
use crate::fixes::install::aside;
use crate::plan::{Action, Change};
use crate::targets::{Step, Upgrade};
use crate::values::{Error, Known, path};

impl Upgrade for K3s {
    fn fetch(&self, facts: &Facts, upgrading: &Upgrading) -> Known<Vec<Step>> {
        let whole = || Error::usage("--to needs a full k3s version, such as 1.34.3+k3s1");
        let [binary, images, _] = install::downloads(facts, &upgrading.to).ok_or_else(whole)?;
        let images = archive(facts, upgrading).and_then(|file| aside(facts, images, upgrading.fetched(&file), 0o644));
        Ok(aside(facts, binary, upgrading.fetched("k3s"), 0o755).into_iter().chain(images).map(Step::ForGood).collect())
    }

    fn switch(&self, facts: &Facts, upgrading: &Upgrading) -> Known<Vec<Step>> {
        let copy = |name: &str, to: String| Step::ForGood(Action::Copy { from: upgrading.fetched(name), to });
        let folder = Step::Change(vec![Change::Folder { path: images::folder(facts) }]);
        let images = archive(facts, upgrading).map(|file| [folder, copy(&file, file.clone())]);
        Ok(images.into_iter().flatten().chain([copy("k3s", program(facts)?)]).collect())
    }

    /// The old images stay in the runtime's store.
    fn kept_files(&self, facts: &Facts) -> Vec<String> {
        Vec::from_iter(program(facts))
    }
}

fn program(facts: &Facts) -> Known<String> {
    facts.canonical(&programs::find(facts, "k3s").ok_or(Error::absent("k3s is not installed"))?)
}

/// The archive of k3s's own images, on a node that takes them from one.
fn archive(facts: &Facts, upgrading: &Upgrading) -> Option<String> {
    let [_, images, _] = install::downloads(facts, &upgrading.to)?;
    let file = path::join(&images::folder(facts), path::name(&images.path));
    (facts.settings.installing.offline.is_some() || facts.exists(&file)).then_some(file)
}
