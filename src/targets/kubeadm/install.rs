//! kubeadm and the kubelet, from packages or downloads, and the images of their version.

use super::Kubeadm;
use crate::facts::downloads::{self, Download};
use crate::facts::{programs, services, storage};
use crate::findings::prelude::*;
use crate::fixes::install;
use crate::node::control_plane;
use crate::node::{cluster, kubelet};
use crate::settings::{ProxyMode, Role, Sourced};
use crate::targets::traits::Install;
use crate::values::{Image, Version};

const UNIT: &str = "[Unit]\nDescription=kubelet\nWants=network-online.target\nAfter=network-online.target containerd.service\nStartLimitIntervalSec=0\n\n\
    [Service]\nEnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env\nEnvironmentFile=-/etc/default/kubelet\n\
    ExecStart=FOLDER/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf \
    --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS\nRestart=always\nRestartSec=10\n\n\
    [Install]\nWantedBy=multi-user.target\n";

impl Install for Kubeadm {
    fn judge_installation(&self, facts: &Facts, wanted: &Wanted) -> Known<Finding> {
        let is_member = kubelet::is_member(facts) == Ok(true);
        // The cluster's own version is required only where the installed kubeadm could not join it.
        let kubeadm = programs::find(facts, "kubeadm")
            .and_then(|kubeadm| programs::version_of(facts, &kubeadm).ok())
            .filter(|_| !is_member);
        let is_required = |version: &&Sourced<Version>| {
            version.source.is_operator() || kubeadm.as_ref().is_some_and(|own| own.series() != version.value.series())
        };
        let asked = wanted.version.as_ref().filter(is_required);
        let mut views = vec![install::judge_program(facts, "kubelet", kubelet::program(facts), asked, is_member)];
        // A member runs without kubeadm.
        if !is_member {
            views.push(install::judge_program(facts, "kubeadm", programs::find(facts, "kubeadm"), asked, is_member));
        }
        let needs_programs = views.iter().any(View::is_fault);
        let definition = services::definition(facts, "kubelet");
        views.push(match &definition {
            Ok(None) if views[0].status != Status::Fail => View::fail("the kubelet has no service"),
            Ok(Some(service)) if service.masked => View::fail("the kubelet's service is masked")
                .citing([Evidence::new(&service.path, "is empty or a link to /dev/null")]),
            Ok(Some(service)) if services::init(facts) == Init::Systemd && !kubelet::takes_kubeconfig(facts)? => {
                View::fail("the kubelet's unit is missing kubeadm's drop-in, 10-kubeadm.conf")
                    .citing([Evidence::new(&service.path, "passes no --kubeconfig")])
            }
            _ => View::pass(""),
        });
        let fine = if is_member { "the kubelet is installed" } else { "kubeadm and the kubelet are installed" };
        let now = View::combined(views, fine);
        // A member's version is never ours to change.
        let to_install = wanted.version.as_ref().filter(|_| needs_programs && !is_member);
        let fix = to_install.and_then(|version| install(facts, &version.value, wanted));
        let advice = match (&definition, &*wanted.version) {
            (Ok(Some(service)), _) if service.masked => {
                Some("find out who masked it, then run `systemctl unmask kubelet`".to_owned())
            }
            _ if fix.is_some() || !now.is_fault() => None,
            (_, Some(version)) if version.value.patch.is_some() => {
                Some(format!("install the kubelet and kubeadm packages at version {}", version.value))
            }
            _ => Some(
                "pass --server or a full --kubernetes-version, so that kubeadm and the kubelet can be installed"
                    .to_owned(),
            ),
        };
        let mut finding = Finding { advice, ..now.into() };
        if let Some(fix) = fix {
            return Ok(finding.fix(fix));
        }
        if let Ok(Some(service)) = definition
            && !service.masked
            && services::starts_at_boot(facts, "kubelet")?.is_none()
        {
            let evidence = Evidence::new(&service.path, "is not enabled");
            finding.after_reboot = Some(View::fail("the kubelet will not start after a reboot").citing([evidence]));
            let link = service.enabling_link.map(|link| Change::link(link, service.path));
            finding = finding.fix(Fix::new("enable the kubelet's service", link));
        }
        Ok(finding)
    }

    fn downloads(&self, facts: &Facts, version: &Version) -> Option<(Vec<Download>, &'static str)> {
        let own = [download(facts, "kubeadm", version)?, download(facts, "kubelet", version)?];
        let runtime = [downloads::containerd(facts, Some(version)), downloads::runc(facts), downloads::cni(facts)];
        let is_old = version.series() < (1, 32);
        let packages = if is_old { "iptables kmod mount conntrack iproute2 cri-tools" } else { "iptables kmod mount" };
        Some((own.into_iter().chain(runtime).collect(), packages))
    }

    fn images(&self, facts: &Facts, proxy_mode: ProxyMode, repository: &str, version: &Version) -> Option<Vec<Image>> {
        let tag = version.to_string().replace('+', "_");
        let mut names = Vec::from_iter((proxy_mode != ProxyMode::None).then_some("kube-proxy"));
        let mut images = Vec::new();
        if facts.settings.role == Role::ControlPlane || control_plane::runs_here(facts) == Ok(true) {
            names.extend(["kube-apiserver", "kube-controller-manager", "kube-scheduler"]);
            // Only kubeadm knows the tags of etcd and CoreDNS.
            let others = self.listed_images(facts, repository, version).unwrap_or_default().into_iter();
            // Those that the cluster names otherwise are left for kubeadm to pull.
            let (etcd, dns) =
                cluster::config(facts).map(|stated| (stated.etcd.clone(), stated.dns.clone())).unwrap_or_default();
            let is_usual = |part: &serde_json::Value| {
                ["imageRepository", "imageTag"].iter().all(|key| part[key].as_str().is_none_or(str::is_empty))
            };
            let (etcd, dns) = (!etcd["external"].is_object() && is_usual(&etcd["local"]), is_usual(&dns));
            let is_wanted = |name: &str| etcd && name.ends_with("/etcd") || dns && name.ends_with("/coredns");
            images.extend(others.filter(|image| is_wanted(&image.name)));
        }
        let versioned: Option<Vec<Image>> =
            names.iter().map(|name| format!("{repository}/{name}:v{tag}").parse().ok()).collect();
        Some([versioned?, images].concat())
    }

    fn listed_images(&self, facts: &Facts, repository: &str, version: &Version) -> Option<Vec<Image>> {
        let kubeadm = programs::find(facts, "kubeadm")?;
        let own = programs::version_of(facts, &kubeadm).ok().filter(|own| own.series() == version.series())?;
        // Without a whole version it would ask the internet for one.
        let flags = match &facts.settings.kubeadm_config {
            Some(file) if cluster::config(facts).is_ok_and(|stated| stated.installed_version.is_some()) => {
                vec![format!("--config={}", file.path)]
            }
            _ => vec![format!("--kubernetes-version={own}"), format!("--image-repository={repository}")],
        };
        let args: Vec<_> = ["config", "images", "list"].into_iter().chain(flags.iter().map(String::as_str)).collect();
        Some(programs::output(facts, &kubeadm, &args).ok()?.lines().filter_map(|image| image.parse().ok()).collect())
    }

    fn judge_skew(&self, facts: &Facts, installed: &Version) -> Known<Option<View>> {
        let program = programs::find(facts, "kubeadm").ok_or(Error::absent("kubeadm is not installed"))?;
        let kubeadm = programs::version_of(facts, &program)?;
        // kubeadm handles a cluster one minor version behind itself, as during an upgrade, though that is not promised for a join.
        let status = match i64::from(installed.minor) - i64::from(kubeadm.minor) {
            0 => Status::Pass,
            -1 => Status::Warn,
            _ => Status::Fail,
        };
        Ok(Some(View::new(status, format!("kubeadm is {kubeadm}, but the cluster was set up with {installed}"))))
    }
}

fn install(facts: &Facts, version: &Version, wanted: &Wanted) -> Option<Fix> {
    let paths = [("kubelet", kubelet::program(facts)), ("kubeadm", programs::find(facts, "kubeadm"))];
    // A program that was put there by hand is neither replaced nor shadowed.
    let is_packaged = paths.iter().flat_map(|(_, path)| path).all(|path| path.starts_with("/usr/bin/"));
    if let Some(manager) = install::manager(facts).filter(|_| is_packaged) {
        let names = paths.each_ref().map(|(name, _)| *name);
        let at_version = names.map(|name| manager.at(name, version));
        let packages = install::packages(facts, "kubelet.installed", manager, at_version.into(), &names);
        return Some(install::kubernetes_repository(facts, manager, version).and(packages));
    }
    let missing = paths.iter().filter(|(_, path)| path.is_none());
    let missing: Vec<_> = missing.map(|(name, _)| download(facts, name, version)).collect::<Option<_>>()?;
    let mut fix = install::programs(facts, Some(missing).filter(|missing| !missing.is_empty())?);
    if paths[0].1.is_none() {
        // As the kubelet's package would bring them.
        let plugins = install::into_folder(facts, [downloads::cni(facts)], &wanted.cni_bin_dir.value, 0o755);
        let unit = UNIT.replace("FOLDER", storage::bin_folder(facts));
        fix = fix.and(plugins).and(install::service(facts, "kubelet", &unit));
    }
    Some(fix)
}

/// `kubeadm` or `kubelet`. `None` without a whole version.
pub fn download(facts: &Facts, name: &str, version: &Version) -> Option<Download> {
    let release = format!("v{}.{}.{}", version.major, version.minor, version.patch?);
    let folder = format!("dl.k8s.io/release/{release}/bin/linux/{}", downloads::architecture(facts));
    Some(Download::new(&folder, name, "FILE.sha256", name))
}
