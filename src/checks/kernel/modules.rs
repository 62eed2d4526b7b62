use crate::facts::modules::{Module, Presence};
use crate::facts::{containers, distribution, kernel, packages, programs, sysctl};
use crate::findings::prelude::*;
use crate::fixes::install;
use crate::node::modules::{self, BR_NETFILTER, Needed};

const LIST: &str = "/etc/modules-load.d/nodeready.conf";

pub const CHECK: Check = Check {
    id: "kernel.modules",
    title: "The modules that pods and Services need are there, now and after a reboot",
    scope: Scope {
        prefetch: Some(|facts| drop((kernel::modules::find(facts, "overlay"), kernel::build_config(facts)))),
        ..Scope::PODS
    },
    worst: Status::Fail,
    needs: &["kernel.config", "kernel.modules-dir"],
    explain: "Images need overlay, pods need veth, and Services need netfilter. The kernel loads these on demand, \
        unless they are not installed or a file in modprobe.d blocks them, as hardening guides often do for overlay.\n\
        br_netfilter never loads by itself. Without it, pods on one bridge cannot reach each other through a Service, \
        and kubeadm no longer notices. This is only a warning while the CNI is not known; name yours with --profile. \
        By hand: `modprobe br_netfilter`, and put the name in a file in /etc/modules-load.d.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let is_frozen =
        sysctl::current(facts, "kernel.modules_disabled").ok().flatten().filter(|frozen| frozen.value == "1");
    let (mut now, mut later, mut mending) = (Vec::new(), Vec::new(), Mending::default());
    for Needed { name, is_required } in modules::modules(facts, wanted) {
        let module = match kernel::modules::find(facts, &name) {
            Ok(module) => module,
            Err(why) => {
                now.push(View::unknown(why.clone()));
                later.push(View::unknown(why));
                continue;
            }
        };
        let works_later = modules::is_there_after_reboot(&module, wanted);
        let is_probed = modules::is_probed_by_target(&module, wanted) && works_later;
        let would_load = is_probed || module.is_available() && modules::loads_on_demand(&module);
        let works_now = module.is_in_kernel() || would_load && is_frozen.is_none();
        let fault =
            |problem| View::new(Status::fault(is_required), format!("{name} {problem}")).citing(evidence(&module));
        if !works_now && is_frozen.is_some() {
            let advice = "list the modules in /etc/modules-load.d, which is read before kernel.modules_disabled is \
                set, and reboot";
            mending.advice = Some(advice.to_owned());
        }
        if !works_now && facts.is_booted() {
            now.push(match &is_frozen {
                Some(frozen) => {
                    fault("is not loaded, and the kernel loads no more modules (kernel.modules_disabled = 1)")
                        .citing([frozen.evidence.clone()])
                }
                None => fault(obstacle(&module).unwrap_or("is not loaded")),
            });
        }
        // A loaded module whose file is gone belongs to a kernel that an upgrade has replaced.
        let is_replaced = module.loaded && !kernel::installed(facts).contains(&kernel::release(facts)?);
        if !works_later && !is_replaced {
            later.push(fault(match module.bars.is_empty() {
                true => obstacle(&module).unwrap_or("will not be loaded after a reboot"),
                false => "will be kept from loading after a reboot",
            }));
        }
        mending.add(facts, &module, !works_now && facts.is_booted() && is_frozen.is_none(), !works_later);
    }
    let now = match facts.is_booted() {
        true => View::combined(now, "every module is built in, loaded, or loads on demand"),
        false => View::unknown(Error::absent("the host is not running")),
    };
    Ok(mending.finish(facts, Finding::new(now, View::combined(later, "every module will be there after a reboot"))))
}

fn obstacle(module: &Module) -> Option<&'static str> {
    match module.presence {
        Presence::NotBuilt => Some("is not built for this kernel"),
        Presence::NotInstalled => Some("is not installed for this kernel"),
        _ => (!module.bars.is_empty()).then_some("is kept from loading"),
    }
}

fn evidence(module: &Module) -> Vec<Evidence> {
    match module.presence {
        Presence::Installed if module.bars.is_empty() && module.listed.is_none() => {
            vec![Evidence::new("/etc/modules-load.d", format!("no file lists {}", module.name))]
        }
        Presence::Installed => module.bars.iter().map(|bar| bar.evidence.clone()).collect(),
        _ => vec![module.evidence.clone()],
    }
}

/// What it takes to get the modules, gathered one at a time.
#[derive(Default)]
struct Mending {
    names: Vec<String>,
    changes: Vec<Change>,
    lifts_a_bar: bool,
    /// The extra modules of this exact kernel.
    package: Option<String>,
    advice: Option<String>,
    cause: Option<&'static str>,
}

impl Mending {
    fn add(&mut self, facts: &Facts, module: &Module, load: bool, persist: bool) {
        if !load && !persist {
            return;
        }
        let foreign_bar = module.bars.iter().find(|bar| !bar.evidence.path.starts_with("/etc/"));
        match (&module.presence, foreign_bar) {
            (Presence::NotBuilt, _) => self.cause = Some("kernel.config"),
            (Presence::NotInstalled, _) if kernel::modules::are_gone(facts) => self.cause = Some("kernel.modules-dir"),
            (Presence::NotInstalled, _) => {
                let release = kernel::release(facts).unwrap_or_default();
                let package = distribution::detect(facts).extra_modules(&release);
                self.package = package.filter(|package| {
                    // Not every kernel has one: a mainline build has none.
                    programs::has_package(facts, package) != Ok(true)
                        && install::online_manager(facts)
                            .is_some_and(|own| !packages::is_not_offered(facts, own, package))
                });
                let advice = format!("install the package that has {} for {release}", module.name);
                self.advice = self.package.is_none().then_some(advice);
            }
            (_, Some(bar)) => {
                self.advice = Some(format!("remove the line that blocks the module, at {}", bar.evidence.place()))
            }
            _ if containers::is_container(facts) => {
                self.advice = Some(format!("load {} on the outer host", module.name))
            }
            _ => {
                let bars = module.bars.iter().filter_map(|bar| {
                    Some(Change::edit(&bar.evidence.path, Edit::CommentOut { line: bar.evidence.line? }))
                });
                self.changes.extend(bars.filter(|_| persist));
                self.lifts_a_bar |= !module.bars.is_empty();
                let must_list = persist && !modules::loads_on_demand(module) && module.listed.is_none();
                self.changes
                    .extend(must_list.then(|| Change::edit(LIST, Edit::Append(Grammar::Lines, module.name.clone()))));
                self.changes.extend(load.then(|| Action::LoadModule { name: module.name.clone() }.into()));
                self.names.push(module.name.clone());
            }
        }
    }

    fn finish(self, facts: &Facts, finding: Finding) -> Finding {
        let loads_bridge_filter = self.changes.contains(&Action::LoadModule { name: BR_NETFILTER.into() }.into());
        let ban = self
            .lifts_a_bar
            .then_some("somebody has blocked a module on purpose in modprobe.d, and this removes the block");
        let fix = Fix::new(format!("load {}, now and at boot", and_list(&self.names)), self.changes)
            .risking(Risk::Destructive, ban)
            .risking(Risk::Destructive, loads_bridge_filter.then(|| modules::bridge_hazard(facts)).flatten());
        let finding = Finding { advice: self.advice, ..finding }.caused_by(self.cause);
        // What the package brings is loaded in the next round.
        match self.package.map(|package| install::with_packages(facts, CHECK.id, finding.clone(), vec![package])) {
            Some(installing) if installing.fix.is_some() => installing,
            other => other.unwrap_or(finding).fix(fix),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unloaded() -> Fixture {
        Fixture::ready().drop_lines("/proc/modules", "br").remove("/proc/sys/net/bridge").remove("/etc/modules-load.d")
    }

    #[test]
    fn br_netfilter_matters_as_much_as_the_cni_says() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "");
        CHECK.on(unloaded()).is(Status::Warn, "br_netfilter is not loaded").risks(Risk::Safe).fixed();
        CHECK.with(unloaded(), "profile = 'flannel'").is(Status::Fail, "br_netfilter");
        CHECK.with(unloaded(), "bridge-netfilter = 'unused'").is(Status::Pass, "");
        CHECK.with(unloaded(), "profile = 'k3s,flannel'").is(Status::Pass, "");
    }

    #[test]
    fn filtering_a_virtual_machines_bridge_is_destructive() {
        let with_bridge = |name: &str| unloaded().folder(&format!("/sys/class/net/{name}/bridge"));
        CHECK.on(with_bridge("br0").service("docker", "")).risks(Risk::Destructive);
        CHECK.on(with_bridge("docker0").service("docker", "")).risks(Risk::Safe);
        CHECK.on(with_bridge("br0")).risks(Risk::Safe);
    }

    #[test]
    fn a_ban_is_named_and_lifting_it_is_destructive() {
        let banning = |line: &str| {
            Fixture::ready().file("/etc/modprobe.d/cis.conf", &format!("install cramfs /bin/false\n{line}\n"))
        };
        let trial = CHECK.on(banning("install overlay /bin/true")).is(Status::Warn, "cis.conf:2");
        let fixed = trial.risks(Risk::Destructive).fixed();
        assert!(fixed.text("/etc/modprobe.d/cis.conf").starts_with("install cramfs /bin/false\n# install overlay"));
        CHECK.on(banning("blacklist veth")).is(Status::Fail, "veth is kept from loading");
        CHECK.on(banning("install bridge /bin/false")).is(Status::Warn, "br_netfilter");
    }

    #[test]
    fn a_blacklist_does_not_stop_modprobe_or_a_dependency() {
        let lines = "blacklist overlay\nblacklist bridge\ninstall veth /sbin/modprobe --ignore-install veth\n";
        let host = Fixture::ready().file("/etc/modprobe.d/a.conf", lines);
        CHECK.on(host.service("containerd", "ExecStartPre=-/sbin/modprobe overlay")).is(Status::Pass, "");
    }

    #[test]
    fn a_module_that_is_not_installed_gets_this_kernels_package() {
        let host = || Fixture::ready().drop_lines(MODULES_DEP, "vxlan").append(KERNEL_CONFIG, "CONFIG_VXLAN=m\n");
        CHECK.with(host(), "profile = 'flannel'").is(Status::Fail, "has vxlan for 6.12.0").has_no_fix();
        let simulation = "apt-get install -s --no-install-recommends --allow-downgrades --allow-change-held-packages \
            -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= linux-modules-extra-6.12.0";
        let ubuntu = || {
            let host = host().file("/etc/os-release", "ID=ubuntu").program("/usr/bin/apt-get");
            host.fails(simulation, "E: Unable to locate package linux-modules-extra-6.12.0")
        };
        let actions = CHECK.with(ubuntu(), "profile = 'flannel'").actions();
        assert_eq!(actions[1], "install the packages linux-modules-extra-6.12.0");
        let updated = ubuntu().file("/var/lib/apt/lists/a.example_dists_noble_main_binary-amd64_Packages", "");
        CHECK.with(updated, "profile = 'flannel'").is(Status::Fail, "has vxlan for 6.12.0").has_no_fix();
    }

    #[test]
    fn with_neither_modules_nor_a_config_it_cannot_tell() {
        CHECK.on(Fixture::ready().remove("/lib/modules").remove(KERNEL_CONFIG)).is(Status::Unknown, "does not exist");
    }
}
