use crate::facts::containers;
use crate::findings::prelude::*;
use crate::fixes::containerd::{edits, setting};
use crate::host::cri::Stored;
use crate::node::containerd::{self, CriSettings};
use crate::plan::Scalar;
use crate::settings::{Source, Sourced};
use crate::values::Image;

pub const CHECK: Check = Check {
    id: "containerd.sandbox-image",
    title: "containerd's sandbox image is the cluster's pause image",
    scope: Scope { is_replaced_by_upgrade: true, ..Scope::HOST_RUNTIME },
    worst: Status::Fail,
    needs: &[
        "containerd.installed",
        "containerd.config",
        "containerd.service",
        "cluster.reachable",
        "cluster.ca",
        "cluster.token",
    ],
    explain: "Every pod starts with a pause container, and it is containerd, not the cluster, that picks its image. \
        Its default comes from registry.k8s.io and has another tag than kubeadm's. On a node that can reach only the \
        cluster's mirror, the join succeeds and no pod ever starts. A different repository fails this check, unless \
        that image is already on the node. A different tag is only a warning.\n\
        By hand: set `sandbox_image` (config version 2) or `pinned_images.sandbox` (version 3) to what `kubeadm \
        config images list` prints, and restart containerd.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let config = containerd::config(facts)?;
    let goal = wanted.sandbox_image.as_ref().map_err(Clone::clone)?;
    let mut finding = setting::both_views(facts, &config, &["sandbox_image"], |settings| judge(facts, settings, goal));
    // A default that is not known is no fault of the running containerd's, but it is worth replacing.
    if config.settings.sandbox_image.is_none() && finding.now.as_ref().is_some_and(|now| now.status == Status::Unknown)
    {
        let later = View::warn(format!("containerd picks its own pause image, and the cluster's is {}", goal.value));
        finding.after_reboot = Some(later.citing([Evidence::new(&config.root_path, "sets no sandbox image")]));
    }
    let edits = || edits::set(&config, &edits::key(&["sandbox_image"]), Scalar::Text(goal.value.to_string()));
    let mut fix = setting::mend(facts, &finding, &format!("set containerd's sandbox image to {}", goal.value), edits);
    // Where pods can start today, they must not come to depend on an image that cannot be had.
    let old = containerd::running_cri(facts).ok().and_then(|running| running.sandbox_image?.value.parse().ok());
    if (containers::pods_run(facts) || old.is_some_and(|old| is_stored(facts, &old)))
        && containerd::stored(facts, &goal.value) == Ok(Stored::No)
        && !fix.changes.is_empty()
    {
        let socket = containerd::cri_socket(facts);
        fix.changes.push(Action::Pull { socket, image: goal.value.clone(), first: true }.into());
    }
    Ok(finding.fix(fix))
}

fn is_stored(facts: &Facts, image: &Image) -> bool {
    containerd::stored(facts, image).is_ok_and(|stored| stored != Stored::No)
}

fn judge(facts: &Facts, settings: &CriSettings, Sourced { value: goal, source }: &Sourced<Image>) -> View {
    let Some(setting) = &settings.sandbox_image else {
        return View::unknown(Error::failed("containerd does not say which sandbox image it uses"));
    };
    let view = match setting.value.parse::<Image>() {
        Err(_) => View::fail(format!("containerd's sandbox image is not an image name; the cluster's is {goal}")),
        // A digest beside the right tag only makes sure of it.
        Ok(own) if own == *goal || own.name == goal.name && own.tag == goal.tag && goal.digest.is_none() => {
            View::pass(format!("the sandbox image is {goal}"))
        }
        Ok(own) => {
            let breaks = own.name != goal.name && *source != Source::Assumed && !is_stored(facts, &own);
            let summary = format!("containerd starts pods with {own}, but the cluster's pause image is {goal}");
            View::new(Status::fault(breaks), summary)
        }
    };
    view.citing([setting.evidence.clone()])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unset(release: &str) -> Fixture {
        Fixture::ready().containerd(release).drop_lines(CONTAINERD_CONFIG, "sandbox_image")
    }

    #[test]
    fn the_releases_default_counts() {
        CHECK.on(unset("1.7.24")).is(Status::Warn, "pause:3.8").fixed();
        CHECK.on(unset("2.2.0")).is(Status::Pass, PAUSE);
        CHECK.on(unset("2.9.0")).is(Status::Warn, "picks its own").fixed();
        let made = CHECK.on(unset("2.1.9").remove(CONTAINERD_CONFIG)).fixed().text(CONTAINERD_CONFIG);
        assert!(made.contains("version = 3") && made.contains("pinned_images]"), "{made}");
    }

    #[test]
    fn another_repository_than_the_clusters_fails() {
        let cluster = Cluster::new();
        let trial = CHECK.with(cluster.serving(Fixture::ready()), &cluster.settings());
        trial.is(Status::Fail, "mirror.example/k8s/pause:3.10.1").fixed();
    }

    #[test]
    fn without_a_cluster_the_operators_mirror_is_kept() {
        let mirrored =
            |tag: &str| Fixture::ready().replace(CONTAINERD_CONFIG, PAUSE, &format!("mirror.example/pause:{tag}"));
        CHECK.on(mirrored("3.10.1")).is(Status::Pass, "");
        let fixed = CHECK.on(mirrored("3.6")).is(Status::Warn, "").fixed();
        assert!(fixed.text(CONTAINERD_CONFIG).contains("mirror.example/pause:3.10.1"));
    }

    #[test]
    fn without_a_cluster_an_image_of_the_operators_own_is_left_alone() {
        for image in ["rancher/mirrored-pause:3.6", "localhost/kubernetes/pause", "r.example/pause:3.9-eksbuild.1"] {
            CHECK.on(Fixture::ready().replace(CONTAINERD_CONFIG, PAUSE, image)).is(Status::Pass, image);
        }
    }

    #[test]
    fn a_node_with_pods_gets_the_new_image_first() {
        let host = unset("1.7.24").cri_runs(true).running_a_pod().image(PAUSE, Stored::No);
        let fix = CHECK.on(host).finding.fix.unwrap();
        assert!(fix.changes.iter().any(|change| matches!(change, Change::Live(Action::Pull { first: true, .. }))));
    }

    #[test]
    fn an_unknown_release_is_not_guessed() {
        CHECK.with(Fixture::ready(), "kubernetes-version = '1.99'").is(Status::Unknown, "1.99");
    }
}
