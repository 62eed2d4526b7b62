use crate::checks::prelude::*;
use crate::host::cri::{Answer, Stored};
use crate::values::{Version, text};

pub const CHECK: Check = Check {
    id: "images.present",
    title: "The pause image, kube-proxy and the listed images are in the runtime's store",
    targets: KUBEADM,
    needs: &["containerd.cri", "cluster.reachable", "cluster.ca", "cluster.token"],
    explain: "kubeadm pulls nothing for a worker. So a registry that the node cannot reach shows only after the join, as pods \
        that stay in ContainerCreating. Pulling first brings that to light while the host is still outside the cluster. \
        A missing image only warns, since the node may well be able to pull it.\n\
        The pause image is also pinned, or the kubelet may delete it when the disk fills, and then no pod starts until it \
        is back. By hand: `crictl pull IMAGE`. List more with --image.",
    run,
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let Answer::Ready { version, .. } = facts.cri()? else {
        return Err("containerd does not answer over CRI".to_owned());
    };
    let socket = facts.cri_socket();
    let pause = &wanted.sandbox_image.as_ref()?.value;
    // Older releases neither set the label nor report it.
    let pins = version
        .parse::<Version>()
        .is_ok_and(|version| version.at_least(1, 7, 3) || version.series() == (1, 6) && version.at_least(1, 6, 22));
    let (mut missing, mut changes, mut evidence) = (Vec::new(), Vec::new(), Vec::new());
    for image in [pause].into_iter().chain(&wanted.images) {
        let stored = facts.stored(image)?;
        if stored == Stored::No {
            changes.push(Action::Pull { socket: socket.clone(), image: image.clone(), first: false }.into());
            missing.push(image);
        }
        if image == pause && pins && stored != Stored::Pinned {
            changes.push(Action::Pin { socket: socket.clone(), image: image.clone(), pinned: true }.into());
        }
        let state = match stored {
            Stored::No => "is missing",
            Stored::Yes => "is there",
            Stored::Pinned => "is there, and pinned",
        };
        evidence.push(Evidence::new(format!("containerd at {socket}"), format!("{image} {state}")));
    }
    let (view, summary) = match (missing.len(), changes.is_empty()) {
        (_, true) => (View::pass("the images are in the store"), String::new()),
        (0, _) => (View::warn("the pause image is not pinned, so the kubelet may delete it"), "pin it".to_owned()),
        (number, _) => (
            View::warn(format!("the store lacks {}", text::count(number, "image"))),
            format!("pull {}", and_list(missing)),
        ),
    };
    Ok(Finding::from(view.citing(evidence)).fix(Fix::new(summary, changes)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::harness::*;

    const PROXY: &str = "registry.k8s.io/kube-proxy:v1.34.3";

    fn storing(pause: Stored, proxy: Stored) -> Fixture {
        Fixture::ready().cri_runs(true).image(PAUSE, pause).image(PROXY, proxy)
    }

    #[test]
    fn only_what_is_missing_is_pulled() {
        CHECK.on(storing(Stored::Pinned, Stored::Yes)).is(Status::Pass, "pinned");
        assert_eq!(
            CHECK.on(storing(Stored::Pinned, Stored::No)).is(Status::Warn, "1 image").actions(),
            [format!("pull {PROXY}")]
        );
        CHECK.with(storing(Stored::Pinned, Stored::No), "proxy-mode = 'none'").is(Status::Pass, "");
    }

    #[test]
    fn an_imported_pause_image_is_pinned_without_a_registry() {
        assert_eq!(
            CHECK.on(storing(Stored::Yes, Stored::Yes)).is(Status::Warn, "not pinned").actions(),
            [format!("pin {PAUSE}")]
        );
    }

    #[test]
    fn without_cri_it_cannot_tell() {
        CHECK.on(Fixture::ready().cri_answers(Answer::NoCri(None))).is(Status::Unknown, "CRI");
    }
}
