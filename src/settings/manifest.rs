//! A bundle's manifest, and the settings that `--offline` takes from it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::layer::{Entry, Source};
use crate::host::operator;
use crate::values::{Error, Known, path};

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// The settings that the files were fetched for, by key.
    pub settings: BTreeMap<String, String>,
    /// Each image, and the archive that holds it.
    pub images: BTreeMap<String, String>,
    /// What the host must have already, since a bundle holds no OS packages.
    pub os_packages: Vec<String>,
    /// Each file's SHA-256, by its path within the bundle.
    pub files: BTreeMap<String, String>,
}

impl Manifest {
    pub const NAME: &str = "manifest.json";
    pub const FORMAT: u32 = 1;
    /// The folder that stands in for `https://`.
    pub const DOWNLOADS: &str = "files";
    pub const SETTINGS: [&str; 7] = [
        "target",
        "kubernetes-version",
        "arch",
        "containerd-version",
        "runc-version",
        "cni-version",
        "gpu-toolkit-version",
    ];

    /// Verifies every file of a bundle, and gives the settings that make it the only source.
    pub(super) fn open(folder: &str) -> Known<Vec<Entry>> {
        let file = path::join(folder, Self::NAME);
        let manifest: Self = serde_json::from_slice(&operator::file(&file)?)
            .map_err(|error| Error::usage(format!("{file}: {error}")))?;
        if manifest.format != Self::FORMAT {
            return Err(Error::usage(format!("{file} has format {}: use a newer nodeready", manifest.format)));
        }
        let inside = |name: &str| folder.to_owned() + &path::join("/", name);
        for (name, sum) in &manifest.files {
            let path = inside(name);
            if operator::sha256(&path)? != *sum {
                let why = format!("the checksum of {path} does not match the one in {file}: copy the bundle again");
                return Err(Error::usage(why));
            }
        }
        let entry = |key: &str, text: String| Entry::new(key, text, Source::Host(file.clone()));
        let mut entries =
            vec![entry("install-from", "download".into()), entry("download-mirror", inside(Self::DOWNLOADS))];
        entries.extend(Self::SETTINGS.iter().filter_map(|key| Some(entry(key, manifest.settings.get(*key)?.clone()))));
        for (image, archive) in manifest.images.iter().filter(|(_, archive)| manifest.files.contains_key(*archive)) {
            entries.extend([entry("image", image.clone()), entry("image-archive", inside(archive))]);
        }
        Ok(entries)
    }
}
