use crate::facts::programs;
use crate::findings::prelude::*;
use crate::fixes::containerd::{edits, setting};
use crate::node::cni;
use crate::node::containerd::{self, Config, CriSettings, Table};
use crate::plan::Scalar;
use crate::settings::{Source, Sourced};
use crate::values::path;

pub const CHECK: Check = Check {
    id: "containerd.cni-dir",
    title: "containerd looks for CNI plugins where the cluster puts them",
    scope: Scope::HOST_RUNTIME,
    worst: Status::Fail,
    needs: &["containerd.installed", "containerd.config", "containerd.service"],
    explain: "CNI add-ons install their plugins into /opt/cni/bin, and so does the kubernetes-cni package. Debian's \
        containerd looks in /usr/lib/cni. The Node then turns Ready, and each pod fails with \"failed to find \
        plugin\". Another directory passes if it holds every plugin that the CNI config names.\n\
        By hand: set `bin_dir` in the CRI plugin's `cni` table, and restart containerd. If your CNI installs \
        elsewhere, set cni-bin-dir.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let config = containerd::config(facts)?;
    let goal = &wanted.cni_bin_dir;
    let finding =
        setting::both_views(facts, &config, &["bin_dir", "bin_dirs"], |settings| judge(facts, settings, goal));
    let keeps_old = takes_a_list(&config);
    let mut new_dirs = vec![goal.value.clone()];
    new_dirs.extend(config.settings.cni_bin_dirs.value.iter().filter(|_| keeps_old).cloned());
    let network = cni::network(facts, &config.settings.cni_conf_dir).ok().flatten();
    let works_today =
        network.filter(|network| missing(facts, &network.plugins, &config.settings.cni_bin_dirs.value).is_empty());
    let stranded =
        works_today.map(|network| missing(facts, &network.plugins, &new_dirs)).filter(|plugins| !plugins.is_empty());
    let hazard = stranded.map(|plugins| {
        format!("the CNI config in use needs {}, which {} does not contain", and_list(plugins), goal.value)
    });
    let fix =
        setting::mend(facts, &finding, &format!("set containerd's CNI plugin directory to {}", goal.value), || {
            edits(&config, new_dirs)
        });
    Ok(finding.fix(fix.risking(Risk::Destructive, hazard)))
}

fn missing(facts: &Facts, plugins: &[String], dirs: &[String]) -> Vec<String> {
    plugins.iter().filter(|plugin| programs::find_in(facts, plugin, &dirs.join(":")).is_none()).cloned().collect()
}

fn judge(facts: &Facts, settings: &CriSettings, Sourced { value: goal, source }: &Sourced<String>) -> View {
    let dirs = &settings.cni_bin_dirs;
    let real = |dir: &str| facts.canonical(&path::join("/", dir));
    if dirs.value.iter().any(|dir| real(dir) == real(goal)) {
        return View::pass(format!("containerd looks for CNI plugins in {goal}")).citing([dirs.evidence.clone()]);
    }
    let looks = format!("containerd looks for CNI plugins in {}", and_list(&dirs.value));
    let view = match cni::network(facts, &settings.cni_conf_dir) {
        Ok(Some(network)) => match missing(facts, &network.plugins, &dirs.value).as_slice() {
            [] if source.is_operator() => View::warn(format!("{looks}, not in {goal} ({source})")),
            [] => View::pass(format!("{looks}, which has every plugin that the CNI config names")),
            lacking => View::fail(format!(
                "{looks}, which does not contain {}; CNI add-ons install into {goal}",
                and_list(lacking)
            )),
        }
        .citing([network.evidence]),
        Err(why) if *source == Source::Assumed => View::unknown(why),
        _ => {
            let status = Status::fault(*source != Source::Assumed);
            View::new(status, format!("{looks}, but CNI add-ons install into {goal}"))
        }
    };
    view.citing([dirs.evidence.clone()])
}

/// Whether `bin_dirs` can be written: from 2.1, in the new tables.
fn takes_a_list(config: &Config) -> bool {
    let in_new_table = |name| config.in_effect(&["cni", name]).is_some_and(|entry| entry.table == Table::Runtime);
    config.rules.series() >= (2, 1) && (in_new_table("bin_dir") || in_new_table("bin_dirs"))
}

fn edits(config: &Config, mut dirs: Vec<String>) -> Vec<Change> {
    if !takes_a_list(config) {
        return edits::set(config, &edits::key(&["cni", "bin_dir"]), Scalar::Text(dirs.swap_remove(0)));
    }
    let mut changes = edits::set(config, &edits::key(&["cni", "bin_dirs"]), Scalar::List(dirs));
    let old = config.cri.iter().filter(|entry| entry.is(&["cni", "bin_dir"]) && entry.entry.says_something());
    changes.extend(old.map(edits::remove));
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn debian() -> Fixture {
        Fixture::ready()
            .append(CONTAINERD_CONFIG, &format!("[{CRI}.cni]\nbin_dir = '/usr/lib/cni'\n"))
            .program("/usr/lib/cni/bridge")
    }

    fn using(plugin: &str) -> Fixture {
        debian().file("/etc/cni/net.d/10-a.conflist", &format!(r#"{{"plugins": [{{"type": "{plugin}"}}]}}"#))
    }

    #[test]
    fn before_a_cni_is_there_it_depends_on_the_profile() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "/opt/cni/bin");
        CHECK.on(debian()).is(Status::Warn, "/usr/lib/cni").fixed();
        CHECK.with(debian(), "profile = 'flannel'").is(Status::Fail, "/opt/cni/bin");
        CHECK.on(debian().link("/opt/cni/bin", "/usr/lib/cni")).is(Status::Pass, "");
    }

    #[test]
    fn the_distributions_own_default_counts() {
        let defaults = format!("[{CRI}.cni]\nbin_dir = '/usr/lib/cni'\n");
        let printed = Fixture::ready().prints("/usr/bin/containerd config default", &defaults);
        let compiled_in = Fixture::ready().file("/usr/bin/containerd", "\0/usr/lib/cni\0");
        for host in [printed, compiled_in] {
            CHECK.on(host).is(Status::Warn, "/usr/lib/cni").fixed();
        }
    }

    #[test]
    fn a_network_that_works_is_left_working() {
        CHECK.on(using("bridge")).is(Status::Pass, "CNI config names");
        let moved = CHECK.with(using("bridge"), "cni-bin-dir = '/opt/cni/bin'");
        moved.is(Status::Warn, "test.toml").risks(Risk::Destructive);
        CHECK.on(using("flannel")).is(Status::Fail, "does not contain flannel").risks(Risk::Restart);
        CHECK.on(debian().file("/etc/cni/net.d/a.conf", "{")).is(Status::Unknown, "a.conf");
    }

    #[test]
    fn a_list_keeps_the_old_folder() {
        let config = "version = 3\n[plugins.'io.containerd.cri.v1.runtime'.cni]\nbin_dir = '/usr/lib/cni'\n";
        let host = CHECK.on(Fixture::ready().containerd("2.1.9").file(CONTAINERD_CONFIG, config)).fixed();
        assert!(host.text(CONTAINERD_CONFIG).ends_with("cni]\nbin_dirs = [\"/opt/cni/bin\", \"/usr/lib/cni\"]\n"));
    }
}
