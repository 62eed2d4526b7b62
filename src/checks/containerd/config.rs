use crate::findings::prelude::*;
use crate::fixes::containerd::config_errors::{self, Severity};
use crate::fixes::containerd::setting;
use crate::host::cri::Answer;
use crate::node::containerd;

pub const CHECK: Check = Check {
    id: "containerd.config",
    title: "containerd can load its config, and ignores nothing in it",
    scope: Scope::RUNTIME,
    worst: Status::Fail,
    needs: &["containerd.installed", "containerd.k3s-template"],
    explain: "containerd silently ignores what it does not understand, so a config can look right and do nothing. The \
        usual ways: `version = 2` is missing; a key sits in the table of another config version; on containerd 1, an \
        import replaces the whole CRI table; on 2.0 to 2.2, one version 3 drop-in makes it ignore the settings of a \
        version 2 root file. Some keys, such as `systemd_cgroup`, keep CRI from loading while the service stays up.\n\
        The root file and its imports are read by the installed release's rules. By hand: compare your files with \
        `containerd config dump`, and search `journalctl -u containerd` for \"failed to load plugin\".",
    run: Run::Read(|facts, wanted| setting::for_any_target(facts, || Finding::or_malformed(run(facts, wanted)))),
};

fn run(facts: &Facts, _: &Wanted) -> Known<Finding> {
    let config = containerd::config_however_broken(facts)?;
    let errors = config_errors::find(&config);
    let views = errors.iter().map(|error| {
        View::new(Status::fault(error.severity >= Severity::BreaksCri), &error.summary).citing(error.evidence.clone())
    });
    let fine = match config.files.is_empty() {
        true => "containerd has no config file, and uses its defaults",
        false => "containerd reads all of its config",
    };
    let later = View::combined(views.collect(), fine);
    // A containerd that started before the bad edit still works.
    let now = match containerd::cri(facts) {
        Ok(Answer::Ready { .. }) if later.status == Status::Fail => {
            View::pass("containerd still runs on its earlier config")
        }
        _ => later.clone(),
    };
    let repairs = config_errors::repairs(facts);
    let needs_a_person = repairs.is_none() || errors.iter().any(|error| error.repair.is_empty());
    let fix = setting::then_restart(facts, "correct containerd's config", repairs.unwrap_or_default(), false);
    let finding = Finding::new(now, later).fix(fix);
    Ok(if needs_a_person || finding.fix.is_none() {
        finding.advise("correct the cited lines, then restart containerd")
    } else {
        finding
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const DROP_IN: &str = "/etc/containerd/conf.d/50-a.toml";
    const RUNTIME: &str = "plugins.'io.containerd.cri.v1.runtime'";

    fn on(release: &str) -> Fixture {
        Fixture::ready().containerd(release)
    }

    fn importing(release: &str, drop_in: &str) -> Fixture {
        on(release)
            .replace(CONTAINERD_CONFIG, "version = 2\n", "version = 2\nimports = ['conf.d/*.toml']\n")
            .file(DROP_IN, drop_in)
    }

    fn with(release: &str, old: &str, new: &str) -> Trial<'static> {
        CHECK.on(on(release).replace(CONTAINERD_CONFIG, old, new))
    }

    fn adding(release: &str, text: &str) -> Trial<'static> {
        CHECK.on(on(release).append(CONTAINERD_CONFIG, text))
    }

    /// Asserts that the fix brings back what the fixture's config says.
    #[track_caller]
    fn restores(trial: Trial) -> Fixture {
        let host = trial.fixed();
        let settings = host.with_facts("", |facts| containerd::config(facts).unwrap().settings.clone());
        let text = host.text(CONTAINERD_CONFIG);
        assert!(settings.handler("runc").unwrap().systemd_cgroup.value, "{text}");
        assert_eq!(settings.sandbox_image.unwrap().value, PAUSE, "{text}");
        host
    }

    #[test]
    fn a_version_2_config_suits_every_release() {
        for release in ["1.4.13", "1.6.20", "1.7.24", "2.0.5", "2.2.1", "2.3.4", "2.9.0"] {
            CHECK.on(on(release)).is(Status::Pass, "reads all");
        }
        CHECK.on(on("2.1.0").remove(CONTAINERD_CONFIG)).is(Status::Pass, "defaults");
        adding("2.1.0", &format!("[{CRI}.containerd]\nno_pivot = false\n")).is(Status::Pass, "");
    }

    #[test]
    fn a_missing_version_voids_the_tables_before_2_3() {
        let unversioned = |release| on(release).replace(CONTAINERD_CONFIG, "version = 2", "disabled_plugins = ['zfs']");
        for release in ["1.7.24", "2.1.9"] {
            let host = restores(CHECK.on(unversioned(release)).is(Status::Warn, "has no `version = 2`"));
            assert!(host.text(CONTAINERD_CONFIG).contains("io.containerd.snapshotter.v1.zfs"));
        }
        CHECK.on(unversioned("2.3.4")).is(Status::Pass, "");
    }

    #[test]
    fn a_newer_drop_in_has_a_different_effect_in_each_release() {
        let drop_in = "version = 3\n[plugins.'io.containerd.cri.v1.images']\nmax_concurrent_downloads = 6\n";
        restores(CHECK.on(importing("1.7.24", drop_in)).is(Status::Fail, "too new"));
        restores(CHECK.on(importing("2.1.9", drop_in)).is(Status::Warn, "50-a.toml makes this a version 3 config"));
        restores(CHECK.on(importing("2.3.4", drop_in)).is(Status::Fail, "higher than the root file's"));
        CHECK.on(importing("2.4.0", drop_in)).is(Status::Pass, "");
    }

    #[test]
    fn an_import_wipes_the_table_on_containerd_1_only() {
        let drop_in = format!("version = 2\n[{CRI}]\nenable_selinux = true\n");
        restores(CHECK.on(importing("1.7.24", &drop_in)).is(Status::Warn, "50-a.toml replaces a whole table"));
        CHECK.on(importing("2.1.9", &drop_in)).is(Status::Pass, "");
    }

    #[test]
    fn a_relative_pattern_finds_nothing_in_early_releases() {
        let root = "version = 2\nimports = ['conf.d/*.toml']\n";
        let host =
            |release| on(release).file(CONTAINERD_CONFIG, root).file("/etc/containerd/conf.d/a.toml", "not TOML");
        CHECK.on(host("1.6.20")).is(Status::Pass, "");
        CHECK.on(host("1.7.24")).is(Status::Fail, "a.toml");
    }

    #[test]
    fn an_empty_config_path_becomes_the_default_in_two_releases() {
        let registry =
            format!("[{CRI}.registry]\nconfig_path = ''\n[{CRI}.registry.mirrors.'a.io']\nendpoint = ['b']\n");
        adding("2.2.1", &registry).is(Status::Fail, "together with config_path");
        assert_ne!(adding("2.2.3", &registry).finding.status(), Status::Fail);
    }

    #[test]
    fn a_new_runtimes_table_hides_the_old_one() {
        let table = format!("[{RUNTIME}.containerd.runtimes.x]\nruntime_type = 'io.containerd.runc.v2'\n");
        restores(adding("2.1.9", &table).is(Status::Warn, "SystemdCgroup"));
    }

    #[test]
    fn misspelt_and_misplaced_keys_are_put_right() {
        for (right, wrong) in [
            ("sandbox_image", "sandbox-image"),
            ("SystemdCgroup", "systemd_cgroup"),
            ("SystemdCgroup", "SystemdCGroup"),
            ("runc.options]", "runc.option]"),
            ("cri\"]\n  sandbox", "cri\".containerd]\n  sandbox"),
            ("v1.cri\"]", "v1.cir\"]"),
        ] {
            restores(with("1.7.24", right, wrong).is(Status::Warn, "config.toml:"));
        }
        with("2.1.9", "SystemdCgroup", "SystemdCGroup").is(Status::Pass, "");
        with("1.7.24", "  sandbox", "  frobnicate = 1\n  sandbox").is(Status::Warn, "frobnicate").has_no_fix();
    }

    #[test]
    fn what_stops_containerd_or_cri_fails() {
        let (legacy, quoted) = ("  systemd_cgroup = true\n  sandbox", "\"io.containerd.grpc.v1.cri\"");
        for (release, old, new, text) in [
            ("1.7.24", "  sandbox", legacy, "`systemd_cgroup`"),
            ("1.7.24", "= true", "= \"true\"", "without quotes"),
            ("1.7.24", quoted, "cri", "long names"),
            ("1.7.24", quoted, "io.containerd.grpc.v1.cri", "in quotes"),
            ("2.1.9", "= 2\n", "= 2\ndisabled_plugins = ['cri']\n", "long names"),
            ("1.7.24", "= 2\n", "= 2\nimports = ['gone.toml']\n", "/etc/containerd/gone.toml"),
            ("2.1.9", "version", "\u{feff}version", "byte order mark"),
        ] {
            restores(with(release, old, new).is(Status::Fail, text));
        }
        restores(with("2.1.9", "  sandbox", legacy).is(Status::Warn, "ignores `systemd_cgroup`"));
        with("1.7.24", "version", "\u{feff}version").is(Status::Pass, "");
        with("1.7.24", "= true", "= True").is(Status::Fail, "config.toml:10 is not valid TOML").has_no_fix();
        let mirrors = format!("[{CRI}.registry]\nconfig_path = '/x'\n[{CRI}.registry.mirrors.'docker.io']\n");
        adding("1.7.24", &mirrors).is(Status::Fail, "together with config_path").has_no_fix();
    }

    #[test]
    fn values_that_containerd_rejects_fail() {
        restores(with("1.7.24", "= 2\n", "= 2\noom_score = '-999'\n").is(Status::Fail, "a number"));
        let mirror = format!("[{CRI}.registry.mirrors.a]\n");
        restores(adding("1.7.24", &format!("{mirror}endpoint = 'https://m'\n")).is(Status::Fail, "a list"));
        adding("2.2.1", &mirror).is(Status::Fail, "together with config_path");
        adding("2.2.2", &mirror).is(Status::Pass, "");
        let snapshotter = |name: &str| format!("[{CRI}.containerd]\nsnapshotter = '{name}'\n");
        adding("1.7.24", &snapshotter("overlay2")).is(Status::Fail, "overlay2");
        adding("1.7.24", &(snapshotter("soci") + "[proxy_plugins.soci]\n")).is(Status::Pass, "");
    }

    #[test]
    fn a_config_that_is_too_new_keeps_its_values_when_it_is_taken_back() {
        let config = format!("version = 3\n[{RUNTIME}.cni]\nbin_dirs = ['/srv/cni']\n");
        let fixed = CHECK.on(on("1.7.24").file(CONTAINERD_CONFIG, &config)).fixed();
        assert!(fixed.text(CONTAINERD_CONFIG).contains("bin_dir = \"/srv/cni\""));
    }

    #[test]
    fn a_bad_edit_under_a_running_containerd_warns() {
        CHECK.on(on("1.7.24").cri_runs(true).append(CONTAINERD_CONFIG, "oops")).is(Status::Warn, "not valid TOML");
        let folder = on("1.7.24").remove(CONTAINERD_CONFIG).folder(CONTAINERD_CONFIG);
        CHECK.on(folder).is(Status::Fail, "not a file that can be read");
    }
}
