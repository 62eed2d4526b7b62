//! Bundles: everything that `--offline` needs, fetched on a connected machine that has no container runtime.

mod image;

use std::collections::BTreeMap;

use crate::apply::{Event, Progress};
use crate::facts::Facts;
use crate::facts::downloads::{self, Download};
use crate::facts::packages::Manager;
use crate::host::download;
use crate::host::output_folder::OutputFolder;
use crate::node::{Wanted, gpu};
use crate::settings::{Manifest, Operated};
use crate::values::{Error, Image, Known, path};

pub struct Bundle<'a> {
    facts: &'a Facts<'a>,
    downloads: Vec<Download>,
    images: Vec<Image>,
    manifest: Manifest,
}

impl<'a> Bundle<'a> {
    /// Works out what belongs in it. An error is one of usage.
    pub fn plan(facts: &'a Facts<'a>) -> Known<Self> {
        let wanted = Wanted::resolve(facts);
        let example = wanted.table().example_version;
        let incomplete = format!("a bundle needs a full version, such as --kubernetes-version {example}");
        let version = &wanted.version.as_ref().ok_or(Error::usage(&incomplete))?.value;
        let (mut downloads, os_packages) =
            wanted.target.value.downloads(facts, version).ok_or(Error::usage(incomplete))?;
        let pause = (!wanted.table().bundles_containerd).then(|| Known::clone(&wanted.sandbox_image)).transpose()?;
        let images = pause.map(|pause| pause.value).into_iter().chain(wanted.images.iter().cloned()).collect();
        let installing = &facts.settings.installing;
        let mut values = vec![
            wanted.target.value.to_string(),
            version.to_string(),
            downloads::architecture(facts),
            downloads::containerd_version(facts, Some(version)),
            installing.runc_version.to_string(),
            installing.cni_version.to_string(),
        ];
        if gpu::is_gpu_node(facts) && !gpu::operator_owns(facts, Operated::Toolkit) {
            let version = facts
                .settings
                .gpus
                .toolkit_version
                .clone()
                .unwrap_or(gpu::BUNDLED_TOOLKIT.parse().map_err(Error::usage)?);
            if version.patch.is_none() || version.to_string().contains(['-', '+']) {
                return Err(Error::usage(format!(
                    "gpu-toolkit-version has to be a release, such as {}",
                    gpu::BUNDLED_TOOLKIT
                )));
            }
            // The nodes' distribution is not known, and each archive has only some megabytes.
            for manager in [Manager::Apt, Manager::Dnf] {
                let lacking = || Error::usage("NVIDIA releases its container toolkit only for amd64 and arm64");
                downloads.push(downloads::toolkit(facts, &version, manager).ok_or_else(lacking)?);
            }
            values.push(version.to_string());
        }
        let manifest = Manifest {
            format: Manifest::FORMAT,
            settings: Manifest::SETTINGS.iter().map(ToString::to_string).zip(values).collect(),
            images: BTreeMap::new(),
            os_packages: os_packages.split_whitespace().map(str::to_owned).collect(),
            files: BTreeMap::new(),
        };
        Ok(Self { facts, downloads, images, manifest })
    }

    /// The manifest is written last, so a bundle that was cut short has none.
    pub fn fetch(mut self, folder: &str, progress: Progress) -> Known<Manifest> {
        let (facts, folder) = (self.facts, OutputFolder::open(folder)?);
        let within = |path: &str| format!("{}/{path}", Manifest::DOWNLOADS);
        for Download { path, sums, .. } in &self.downloads {
            progress(Event::Started(format!("fetch {}", path::name(path))));
            let from = sums.as_ref().map(|sums| downloads::location(facts, sums));
            let sum = folder.download(&within(path), &downloads::location(facts, path), from.as_deref())?;
            self.manifest.files.insert(within(path), sum);
            for (sums, from) in sums.iter().zip(&from) {
                self.manifest.files.insert(within(sums), folder.write(&within(sums), &download::document(from)?)?);
            }
            progress(Event::Finished(format!("fetch {}", path::name(path))));
        }
        let total = self.images.len();
        for (done, image) in self.images.iter().enumerate() {
            progress(Event::Pulled { done, total });
            let archive = format!("images/{}.tar", image.to_string().replace(['/', ':', '@'], "_"));
            let sum = image::members(facts, image).and_then(|members| folder.pack(&archive, members));
            progress(Event::Pulled { done: if sum.is_ok() { done + 1 } else { total }, total });
            let sum = sum.map_err(|why| why.context(format!("cannot fetch {image}")))?;
            self.manifest.files.insert(archive.clone(), sum);
            self.manifest.images.insert(image.to_string(), archive);
            progress(Event::Finished(format!("fetch {image}")));
        }
        folder.write(Manifest::NAME, &serde_json::to_string_pretty(&self.manifest).map_err(Error::usage)?)?;
        Ok(self.manifest)
    }
}
