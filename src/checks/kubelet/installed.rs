use crate::findings::prelude::*;
use crate::node::kubelet;

pub const CHECK: Check = Check {
    id: "kubelet.installed",
    title: "The target's programs and service are installed, at the wanted version",
    scope: Scope {
        is_replaced_by_upgrade: true,
        prefetch: Some(|facts| drop(kubelet::version(facts))),
        ..Scope::EVERY_NODE
    },
    worst: Status::Fail,
    needs: &[],
    explain: "A kubeadm node needs kubeadm, the kubelet, and a kubelet service that carries kubeadm's drop-in and starts \
        at boot. Since 1.30 the kubeadm package no longer brings the kubelet with it, and RPM packages do not enable the \
        service, so the node is gone after its first reboot.\n\
        By hand: install kubelet and kubeadm from the pkgs.k8s.io repository of the cluster's minor version, and run \
        `systemctl enable kubelet`.",
    run: Run::Read(|facts, wanted| wanted.target.value.judge_installation(facts, wanted)),
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_missing_part_is_named() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "");
        CHECK.on(Fixture::ready().remove("/usr/bin/kubelet")).is(Status::Fail, "kubelet is not installed");
        CHECK.on(Fixture::ready().remove("/usr/lib/systemd/system/kubelet.service")).is(Status::Fail, "no service");
        CHECK.on(Fixture::ready().service("kubelet", "ExecStart=/usr/bin/kubelet")).is(Status::Fail, "10-kubeadm.conf");
        CHECK.on(Fixture::ready().link("/etc/systemd/system/kubelet.service", "/dev/null")).is(Status::Fail, "masked");
    }

    #[test]
    fn a_wrong_minor_fails_and_a_wrong_patch_warns() {
        let at = |version| Fixture::ready().prints("/usr/bin/kubelet --version", &format!("Kubernetes v{version}"));
        CHECK.on(at("1.33.1")).is(Status::Fail, "1.33.1, not 1.34.3");
        CHECK.on(at("1.34.1")).is(Status::Warn, "1.34.1");
        CHECK.with(at("1.34.1"), "kubernetes-version = '1.34'").is(Status::Pass, "1.34.1");
    }

    #[test]
    fn what_is_missing_is_installed_at_the_wanted_version() {
        let bare = || Fixture::ready().remove("/usr/bin/kubelet").remove("/usr/bin/kubeadm");
        let packages = CHECK.on(bare().program("/usr/bin/apt-get")).actions();
        let key = "install https://pkgs.k8s.io/core:/stable:/v1.34/deb/Release.key";
        assert!(packages[0].starts_with(key), "{packages:?}");
        assert_eq!(packages[2], "install the packages kubelet=1.34.3-* and kubeadm=1.34.3-*");
        let downloads = CHECK.with(bare(), "download-mirror = 'https://m.example/'\narch = 'aarch64'").actions();
        let url = "https://m.example/dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubelet";
        assert_eq!(downloads[0], format!("install {url} as /usr/local/bin/kubelet"));
        CHECK.with(bare(), "kubernetes-version = '1.34'").is(Status::Fail, "a full --kubernetes-version").has_no_fix();
        CHECK.on(Cluster::new().joined(bare())).is(Status::Fail, "not installed").has_no_fix();
    }

    #[test]
    fn k3s_is_never_installed_on_a_guess() {
        let with = |version: &str| {
            CHECK.with(Fixture::empty(), &format!("profile = 'k3s'\narch = 'amd64'\nkubernetes-version = '{version}'"))
        };
        let url = "https://github.com/k3s-io/k3s/releases/download/v1.33.4%2Bk3s1/k3s";
        assert_eq!(with("1.33.4+k3s1").actions(), [format!("install {url} as /usr/local/bin/k3s")]);
        with("1.33.4").is(Status::Fail, "+k3s1").has_no_fix();
    }

    #[test]
    fn a_service_that_is_not_enabled_gets_enabled() {
        let host = Fixture::ready().remove("/etc/systemd/system/multi-user.target.wants/kubelet.service");
        CHECK.on(host).is(Status::Warn, "after a reboot").risks(Risk::Safe).fixed();
    }
}
