use crate::facts::{containers, services};
use crate::findings::prelude::*;
use crate::fixes::containerd::{edits, setting};
use crate::node::containerd::{self, Config, CriSettings, Handler};
use crate::node::kubelet;
use crate::plan::{Scalar, Service};
use crate::settings::{CgroupDriver, Source};

pub const CHECK: Check = Check {
    id: "containerd.cgroup-driver",
    title: "Every runtime handler uses the kubelet's cgroup driver",
    scope: Scope::RUNTIME,
    worst: Status::Fail,
    needs: &["containerd.installed", "containerd.config", "containerd.service"],
    explain: "kubeadm sets the kubelet to the systemd cgroup driver, and containerd defaults to cgroupfs. When the \
        two differ, the join succeeds, the Node turns Ready, and then every pod is killed and recreated every minute \
        or two, with \"SandboxChanged\" as the only clue. Each handler has its own setting; nvidia inherits nothing \
        from runc. systemd sees an empty slice and takes its cpuset controller away, so the kubelet concludes that \
        the pod's cgroup is gone. A pod survives while another pod of its QoS class runs under the systemd driver.\n\
        With containerd 2, a kubelet of 1.31 or later takes the default handler's driver. cgroupfs then works, but \
        systemd and the runtime both manage the same cgroup tree. By hand: set `SystemdCgroup = true` in each \
        handler's `options` table, and restart containerd. Drain a node first: running pods keep the old driver.",
    run: Run::Read(|facts, wanted| setting::for_any_target(facts, || run(facts, wanted))),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let config = containerd::config(facts)?;
    if config.has_old_default_runtime() {
        let why = "the old `default_runtime` table decides the default handler: move that table under `runtimes`";
        return Err(Error::failed(why));
    }
    let told = wanted.cgroup_driver.value;
    let follows = follows(wanted, &config);
    if told == CgroupDriver::Systemd && !follows && services::init(facts) == Init::OpenRc {
        let source = &wanted.cgroup_driver.source;
        let summary = format!("the kubelet is set to the systemd driver ({source}), and this host has no systemd");
        return Ok(Finding::from(View::fail(summary)).advise("pass --kubelet-arg cgroup-driver=cgroupfs"));
    }
    let goal = goal(facts, wanted);
    let finding = setting::both_views(facts, &config, &["SystemdCgroup"], |settings| {
        let source = Some(&wanted.cgroup_driver.source).filter(|source| !follows && **source != Source::Assumed);
        judge(facts, settings, goal, follows)
            .citing(source.map(|source| Evidence::new(source.to_string(), format!("sets the kubelet to {told}"))))
    });
    let finding = match (told, services::init(facts)) {
        (CgroupDriver::Cgroupfs, Init::Systemd) => {
            finding.advise("on a systemd host, it is better to set the kubelet's cgroupDriver to systemd instead")
        }
        _ => finding,
    };
    let off = config.settings.handlers.iter().filter(|handler| handler.is_runc_based() && driver(handler) != goal);
    let (off, operators): (Vec<_>, Vec<_>) = off.partition(|handler| setting::is_ours(facts, handler));
    let advice = operators.first().and_then(|handler| setting::advice_on_the_operators(facts, handler));
    let finding = advice.into_iter().fold(finding, Finding::advise);
    let names = and_list(off.iter().map(|handler| &handler.name));
    let summary = format!("set SystemdCgroup = {} for {names}", goal == CgroupDriver::Systemd);
    let mut fix = setting::mend(facts, &finding, &summary, || edits(&config, &off, goal));
    // A kubelet that follows the runtime asks for the driver only when it starts.
    if follows
        && kubelet::is_member(facts) == Ok(true)
        && fix.risk >= Risk::Restart
        && kubelets_driver(&config.settings, goal, follows) != goal
    {
        fix.changes.push(Action::Restart(Service::new(&kubelet::service(facts), services::init(facts))).into());
    }
    let hazard = containers::pods_run(facts)
        .then_some("running pods keep the old driver until they are recreated; drain the node first");
    Ok(finding.fix(fix.risking(Risk::Destructive, hazard)))
}

/// Whether the kubelet takes its driver from containerd.
fn follows(wanted: &Wanted, config: &Config) -> bool {
    config.rules.major >= 2 && wanted.version_is_at_least(1, 31)
}

fn goal(facts: &Facts, wanted: &Wanted) -> CgroupDriver {
    if services::init(facts) == Init::OpenRc { CgroupDriver::Cgroupfs } else { wanted.cgroup_driver.value }
}

/// The driver that the kubelet has with this config, and so the one that a new handler needs.
pub fn of_the_kubelet(facts: &Facts, wanted: &Wanted, config: &Config) -> CgroupDriver {
    kubelets_driver(&config.settings, goal(facts, wanted), follows(wanted, config))
}

fn driver(handler: &Handler) -> CgroupDriver {
    if handler.systemd_cgroup.value { CgroupDriver::Systemd } else { CgroupDriver::Cgroupfs }
}

/// containerd 2 reports the driver of the first handler that has options, the default first.
fn kubelets_driver(settings: &CriSettings, told: CgroupDriver, follows: bool) -> CgroupDriver {
    let mut handlers = settings.handler(&settings.default_handler.value).into_iter().chain(&settings.handlers);
    handlers.find(|handler| follows && handler.is_runc_based() && handler.has_options).map_or(told, driver)
}

fn judge(facts: &Facts, settings: &CriSettings, goal: CgroupDriver, follows: bool) -> View {
    let kubelet = kubelets_driver(settings, goal, follows);
    let handlers: Vec<_> = settings.handlers.iter().filter(|handler| handler.is_runc_based()).collect();
    let odd: Vec<_> = handlers.iter().copied().filter(|handler| driver(handler) != kubelet).collect();
    let cite = |handlers: &[&Handler]| {
        handlers.iter().map(|handler| handler.systemd_cgroup.evidence.clone()).collect::<Vec<_>>()
    };
    if let Some(first) = odd.first() {
        let names = and_list(odd.iter().map(|handler| &handler.name));
        let summary = format!(
            "containerd runs {names} with the {} cgroup driver but the kubelet uses {kubelet}, so pods are killed \
                again and again",
            driver(first)
        );
        return View::fail(summary).citing(cite(&odd));
    }
    let view = match (kubelet, services::init(facts)) {
        (CgroupDriver::Systemd, Init::OpenRc) => {
            View::fail("containerd uses the systemd cgroup driver, and this host has no systemd")
        }
        (CgroupDriver::Cgroupfs, _) if goal == CgroupDriver::Systemd => View::warn(
            "the kubelet takes the cgroupfs driver from containerd, which competes with systemd for the \
                cgroup tree",
        ),
        _ => View::pass(format!("containerd and the kubelet use the {kubelet} cgroup driver")),
    };
    view.citing(cite(&handlers))
}

fn edits(config: &Config, handlers: &[&Handler], goal: CgroupDriver) -> Vec<Change> {
    let flag = || Scalar::Flag(goal == CgroupDriver::Systemd);
    let edit = |handler: &&Handler| match handler.runtime_type.value.as_str() {
        Handler::FIRST_SHIM => edits::set(config, &edits::key(&["systemd_cgroup"]), flag()),
        _ => edits::set_option(config, &handler.name, "SystemdCgroup", flag()),
    };
    handlers.iter().flat_map(edit).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::checks::containerd::config;

    fn cgroupfs() -> Fixture {
        Fixture::ready().replace(CONTAINERD_CONFIG, "= true", "= false # why")
    }

    #[test]
    fn a_mismatch_fails_and_is_mended_in_place() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "systemd");
        let host = CHECK.on(cgroupfs()).is(Status::Fail, "config.toml:10").risks(Risk::Restart).fixed();
        assert!(host.text(CONTAINERD_CONFIG).ends_with("  SystemdCgroup = true # why\n"));
        let flagged = Fixture::ready().file("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--cgroup-driver=cgroupfs");
        CHECK.on(flagged).is(Status::Fail, "/etc/default/kubelet:1");
        CHECK.with(cgroupfs(), "cgroup-driver = 'cgroupfs'").is(Status::Pass, "cgroupfs");
    }

    #[test]
    fn every_runc_based_handler_counts() {
        let table = |kind| format!("[{CRI}.containerd.runtimes.extra]\nruntime_type = 'io.containerd.{kind}.v2'\n");
        let with = |kind| Fixture::ready().append(CONTAINERD_CONFIG, &table(kind));
        CHECK.on(with("runc")).is(Status::Fail, "runs extra with the cgroupfs").fixed();
        CHECK.on(with("runc").containerd("2.1.9")).is(Status::Fail, "extra").fixed();
        CHECK.on(with("kata")).is(Status::Pass, "");
    }

    #[test]
    fn a_new_kubelet_follows_containerd_2() {
        CHECK.on(cgroupfs().containerd("2.1.9")).is(Status::Warn, "takes the cgroupfs driver").fixed();
        CHECK.with(cgroupfs().containerd("2.1.9"), "kubernetes-version = '1.30'").is(Status::Fail, "pods are killed");
    }

    #[test]
    fn the_running_containerd_is_the_view_for_now() {
        let trial = CHECK.on(Fixture::ready().cri_runs(false)).is(Status::Fail, "containerd.service");
        assert_eq!(trial.actions(), ["restart containerd"]);
        CHECK.on(cgroupfs().cri_runs(true)).is(Status::Warn, "once containerd restarts");
    }

    #[test]
    fn for_k3s_its_template_is_judged_and_named() {
        let handler = |driver: &str| {
            let table = "plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.x";
            let template = format!(
                "{{{{ template \"base\" . }}}}\n[{table}]\nruntime_type = 'io.containerd.runc.v2'\n[{table}.options]\nSystemdCgroup = {driver}\n"
            );
            Fixture::ready_for_k3s().file("/var/lib/rancher/k3s/agent/etc/containerd/config-v3.toml.tmpl", &template)
        };
        CHECK.on(Fixture::ready_for_k3s()).is(Status::Pass, "systemd");
        CHECK.on(handler("{{ .SystemdCgroup }}")).is(Status::Pass, "");
        CHECK.on(handler("false")).is(Status::Fail, "config-v3.toml.tmpl:5").has_no_fix();
    }

    #[test]
    fn changing_it_under_running_pods_is_destructive() {
        CHECK.on(cgroupfs().running_a_pod()).risks(Risk::Destructive);
    }

    #[test]
    fn a_drop_in_of_our_own_is_used_where_it_can_win() {
        let importing = |release| {
            cgroupfs().containerd(release).replace(CONTAINERD_CONFIG, "= 2\n", "= 2\nimports = ['conf.d/*.toml']\n")
        };
        assert!(CHECK.on(importing("2.1.9")).fixed().text(CONTAINERD_CONFIG).contains("= false"));
        assert!(CHECK.on(importing("1.7.24")).fixed().text(CONTAINERD_CONFIG).contains("= true"));
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]
        #[test]
        fn the_fix_holds_for_any_release_and_layout(
            release in prop::sample::select(vec!["1.4.13", "1.6.20", "1.7.24", "2.0.5", "2.2.1", "2.3.4", "2.4.0"]),
            versions in prop::array::uniform2(prop::sample::select(vec!["", "version = 1\n", "version = 2\n", "version = 3\n"])),
            tables in prop::array::uniform2(prop::sample::select(vec!["", "plugins.cri", CRI, "plugins.'io.containerd.cri.v1.runtime'"])),
            drop_in in prop::sample::select(vec![None, Some("10-a.toml"), Some("99-z.toml")]),
        ) {
            let file = |at: usize, imports: &str| {
                let runc = format!("[{0}.containerd.runtimes.runc]\nruntime_type = 'io.containerd.runc.v2'\noptions.SystemdCgroup = false\n", tables[at]);
                format!("# kept\n{}{imports}{}", versions[at], if tables[at].is_empty() { "" } else { &runc })
            };
            let mut host = Fixture::ready().containerd(release).file(CONTAINERD_CONFIG, &file(0, drop_in.map_or("", |_| "imports = ['conf.d/*.toml']\n")));
            if let Some(name) = drop_in {
                host = host.file(&format!("/etc/containerd/conf.d/{name}"), &file(1, ""));
            }
            let as_such = config::CHECK.on(host);
            let host = if as_such.finding.status().is_fault() { as_such.fixed() } else { as_such.host };
            let host = config::CHECK.on(CHECK.on(host).fixed()).is(Status::Pass, "").host;
            prop_assert!(host.text(CONTAINERD_CONFIG).contains("# kept"));
        }
    }
}

#[test]
fn the_gpu_operators_handler_gets_advice() {
    let handler = format!(
        "[{CRI}.containerd.runtimes.nvidia]\nruntime_type = 'io.containerd.runc.v2'\n\
         options.BinaryName = '/usr/local/nvidia/toolkit/nvidia-container-runtime'\n"
    );
    let host = || Fixture::ready().append(CONTAINERD_CONFIG, &handler);
    CHECK.with(host(), "gpu-operator = 'toolkit'").is(Status::Fail, "toolkit-daemonset pod").has_no_fix();
    super::runtimes::CHECK.on(host()).is(Status::Warn, "remove the nvidia handlers from /etc/containerd/config.toml");
}
