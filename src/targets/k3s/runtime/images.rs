//! The folder from which k3s fills its store of images.

use super::inputs;
use crate::findings::prelude::*;
use crate::fixes::install;
use crate::host::cri::Stored;
use crate::node::{cluster, containerd};
use crate::targets::k3s;
use crate::values::{Image, path};

/// k3s imports the archives in this folder, and pulls what its text files list.
pub fn folder(facts: &Facts) -> String {
    format!("{}/agent/images", k3s::data_dir(facts))
}

fn has_archives(facts: &Facts) -> bool {
    let is_archive = |name: &String| name.contains(".t") && !name.ends_with(".txt");
    facts.host.list(&folder(facts)).is_ok_and(|names| names.iter().any(is_archive))
}

/// The images that the text files of that folder list.
pub fn listed(facts: &Facts) -> Vec<Image> {
    let lists = facts.glob(&format!("{}/*.txt", folder(facts))).unwrap_or_default();
    let lines = lists.iter().flat_map(|list| facts.lines(list).unwrap_or_default());
    lines.filter_map(|line| line.text.parse().ok()).collect()
}

/// k3s fills its own store, from the archives and the lists in its images folder.
pub fn judge(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let (folder, is_offline) = (folder(facts), facts.settings.installing.offline.is_some());
    let downloads = wanted.version.as_ref().and_then(|version| k3s::install::downloads(facts, &version.value));
    let archive = downloads.filter(|_| is_offline).map(|[_, images, _]| images);
    let mut changes = install::into_folder(facts, archive, &folder, 0o644).changes;
    for archive in &facts.settings.image_archives {
        changes.extend(install::file(facts, archive, &path::join(&folder, path::name(archive))));
    }
    let listed = listed(facts);
    let is_lacking = |image: &&Image| {
        !is_offline
            && !listed.contains(image)
            && !containerd::stored(facts, image).is_ok_and(|stored| stored != Stored::No)
    };
    for image in wanted.images.iter().filter(is_lacking) {
        changes.push(Change::edit(format!("{folder}/nodeready.txt"), Edit::List(image.to_string())));
    }
    let view = match changes.is_empty() {
        true => View::pass("k3s will import or pull the required images when it starts"),
        false => View::new(Status::fault(is_offline), "some required images are missing from k3s's images folder")
            .citing([Evidence::new(&folder, "is where k3s imports images from")]),
    };
    Ok(Finding::from(view).fix(Fix::new(format!("add the missing images to {folder}"), changes)))
}

/// Unless its images folder has an archive, k3s pulls this before any pod starts.
pub fn pause_to_pull(facts: &Facts) -> Option<Image> {
    let registry = cluster::config(facts).ok().and_then(|cluster| cluster.image_repository.clone());
    let pause = inputs::pause_image(facts, registry.as_deref());
    pause.parse().ok().filter(|_| !has_archives(facts))
}
