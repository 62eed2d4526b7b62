use std::collections::BTreeSet;

use crate::facts::containers;
use crate::findings::prelude::*;
use crate::host::cri::{Answer, Stored};
use crate::node::{containerd, runtime};
use crate::values::Version;

pub const CHECK: Check = Check {
    id: "images.present",
    title: "The pause image, kube-proxy and the listed images are on the node",
    scope: Scope { is_replaced_by_upgrade: true, ..Scope::CONTAINERD },
    worst: Status::Fail,
    needs: &["containerd.cri", "images.registry", "cluster.reachable", "cluster.ca", "cluster.token"],
    explain: "kubeadm pulls nothing for a worker. So a registry that the node cannot reach shows only after the join, \
        as pods that stay in ContainerCreating. Pulling first reveals that while the host is still outside the \
        cluster. A missing image only warns, since the node may well be able to pull it. A pause image that was \
        removed from under running pods fails.\n\
        The pause image is also pinned, or the kubelet may delete it when the disk fills, and then no pod starts \
        until it is back. By hand: `crictl pull IMAGE`. List more with --image.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if let Some(embedded) = runtime::embedded(facts) {
        return (embedded.judge_images)(facts, wanted);
    }
    let Answer::Ready { version, .. } = containerd::cri(facts)? else {
        return Err(Error::failed("containerd does not answer over CRI"));
    };
    let (socket, is_offline) = (containerd::cri_socket(facts), facts.settings.installing.offline.is_some());
    let pause = &wanted.sandbox_image.as_ref().map_err(Clone::clone)?.value;
    let (mut missing, mut evidence) = (Vec::new(), Vec::new());
    let archives: Vec<_> =
        facts.settings.image_archives.iter().map(|archive| (archive, containerd::archived(facts, archive))).collect();
    let archived: Vec<_> = archives.iter().flat_map(|(_, images)| images.iter().flatten()).collect();
    let mut seen = BTreeSet::new();
    for image in super::all(wanted).chain(archived.iter().copied()).filter(|image| seen.insert(image.to_string())) {
        let stored = containerd::stored(facts, image)?;
        missing.extend((stored == Stored::No).then(|| image.clone()));
        let state = match stored {
            Stored::No => "is missing",
            Stored::Yes => "is there",
            Stored::Pinned => "is there, and pinned",
        };
        evidence.push(Evidence::new(format!("containerd at {socket}"), format!("{image} {state}")));
    }
    let mut actions = Vec::new();
    for (archive, held) in &archives {
        let images: Vec<_> = match held {
            Ok(held) if !held.is_empty() => missing.iter().filter(|image| held.contains(image)).cloned().collect(),
            Err(why) if missing.is_empty() => return Err(why.clone()),
            // One that names no image may hold any.
            _ => missing.clone(),
        };
        let import = |images| Action::Import { socket: socket.clone(), archive: archive.to_string(), images };
        actions.extend((!images.is_empty()).then(|| import(images)));
    }
    let verb = if actions.is_empty() { "pull" } else { "import" };
    // A pull of what an archive has brought by then does nothing.
    let to_pull = missing.iter().filter(|image| !is_offline && !archived.contains(image));
    actions.extend(to_pull.map(|image| Action::Pull { socket: socket.clone(), image: image.clone(), first: false }));
    // Older releases neither set the label nor report it.
    let can_pin = |own: Version| own.at_least(1, 7, 3) || own.series() == (1, 6) && own.at_least(1, 6, 22);
    let is_unpinned = version.parse().is_ok_and(can_pin) && containerd::stored(facts, pause)? != Stored::Pinned;
    let will_be_there = !is_offline || !missing.contains(pause) || facts.settings.images.contains(pause);
    actions.extend((is_unpinned && will_be_there).then(|| Action::Pin { socket, image: pause.clone(), pinned: true }));
    // No pod starts until it is back, and the runtime pulls it without the cluster's pull secrets.
    let is_in_use = || {
        containerd::running_cri(facts)
            .is_ok_and(|own| own.sandbox_image.is_some_and(|own| own.value == pause.to_string()))
    };
    let was_removed = missing.contains(pause) && containers::pods_run(facts) && is_in_use();
    let (view, summary) = match missing.len() {
        0 if is_unpinned => (
            View::warn("the pause image is not pinned, so the kubelet's image garbage collection may delete it"),
            "pin the pause image".to_owned(),
        ),
        0 => (View::pass("the images are on this node"), String::new()),
        number => (
            View::new(
                Status::fault(is_offline || was_removed),
                format!(
                    "{} not on this node: {}",
                    if number == 1 { "an image is".to_owned() } else { format!("{number} images are") },
                    and_list(&missing)
                ),
            ),
            format!("{verb} {}", and_list(&missing)),
        ),
    };
    let finding = Finding::from(view.citing(evidence)).fix(Fix::new(summary, actions.into_iter().map(Change::from)));
    let is_bundled = |image| facts.settings.images.contains(image) || archived.contains(&image);
    let unbundled: Vec<_> = missing.iter().filter(|image| is_offline && !is_bundled(*image)).collect();
    let advice = (!unbundled.is_empty()).then(|| format!("make the bundle again, with {}", and_list(unbundled)));
    Ok(Finding { advice, ..finding }.caused_by("images.registry"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::archive::ImagesIn;

    const PROXY: &str = "registry.k8s.io/kube-proxy:v1.34.3";

    fn storing(pause: Stored, proxy: Stored) -> Fixture {
        Fixture::ready().cri_runs(true).image(PAUSE, pause).image(PROXY, proxy)
    }

    #[test]
    fn only_what_is_missing_is_pulled() {
        CHECK.on(storing(Stored::Pinned, Stored::Yes)).is(Status::Pass, "pinned");
        let trial = CHECK.on(storing(Stored::Pinned, Stored::No)).is(Status::Warn, "an image is not");
        assert_eq!(trial.actions(), [format!("pull {PROXY}")]);
        CHECK.with(storing(Stored::Pinned, Stored::No), "proxy-mode = 'none'").is(Status::Pass, "");
    }

    #[test]
    fn an_imported_pause_image_is_pinned_without_a_registry() {
        let trial = CHECK.on(storing(Stored::Yes, Stored::Yes)).is(Status::Warn, "not pinned");
        assert_eq!(trial.actions(), [format!("pin {PAUSE}")]);
    }

    #[test]
    fn archives_come_before_the_registry() {
        let trial = CHECK.with(storing(Stored::Pinned, Stored::No), "image-archive = '/srv/a.tar.zst'");
        assert_eq!(trial.actions(), ["import the images of /srv/a.tar.zst".to_owned(), format!("pull {PROXY}")]);
    }

    #[test]
    fn what_an_archive_names_is_wanted_too() {
        let own = "a.example/own:1";
        let trial = |stored| {
            let listing = ImagesIn { archive: "/a.tar".into() };
            let host = storing(Stored::Pinned, Stored::Yes).image(own, stored).answer(&listing, vec![own.to_owned()]);
            CHECK.with(host, "image-archive = '/a.tar'")
        };
        assert_eq!(trial(Stored::No).is(Status::Warn, "an image is not").actions(), ["import the images of /a.tar"]);
        trial(Stored::Yes).is(Status::Pass, "");
        CHECK.with(storing(Stored::Pinned, Stored::Yes), "image-archive = '/unread.tar'").is(Status::Unknown, "");
    }

    #[test]
    fn k3s_gets_a_list_with_nothing_else_in_it() {
        CHECK.on(Fixture::ready_for_k3s()).is(Status::Pass, "");
        let host =
            CHECK.with(Fixture::ready_for_k3s(), "image = 'a.example/b:1'").is(Status::Warn, "images folder").fixed();
        assert_eq!(host.text("/var/lib/rancher/k3s/agent/images/nodeready.txt"), "a.example/b:1\n");
    }

    #[test]
    fn without_cri_it_cannot_tell() {
        CHECK.on(Fixture::ready().cri_answers(Answer::NoCri(None))).is(Status::Unknown, "CRI");
    }
}
