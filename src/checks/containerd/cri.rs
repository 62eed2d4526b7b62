use crate::facts::services;
use crate::findings::prelude::*;
use crate::fixes::containerd::config_errors::{self, Severity};
use crate::fixes::containerd::setting;
use crate::host::cri::Answer;
use crate::node::containerd::{self, Config, Entry, Table};
use crate::node::logs;
use crate::node::{kubelet, runtime};
use crate::plan::TomlEdit;

pub const CHECK: Check = Check {
    id: "containerd.cri",
    title: "containerd's CRI plugin is enabled and answers",
    scope: Scope::RUNTIME,
    worst: Status::Fail,
    needs: &[
        "containerd.installed",
        "containerd.config",
        "containerd.state",
        "containerd.service",
        "containerd.runtimes",
    ],
    explain: "CRI is the part of containerd that the kubelet talks to. Docker's containerd.io package ships with it disabled, \
        and a bad key keeps it from loading while the service stays active. Either way kubeadm says only \"unknown \
        service runtime.v1.RuntimeService\".\n\
        By hand: remove \"cri\" from disabled_plugins in the file that lists it (a drop-in cannot undo that list), and \
        restart containerd. `ctr plugins ls -d id==cri` shows why it did not load.",
    run: Run::Read(|facts, wanted| setting::for_any_target(facts, || run(facts, wanted))),
};

const START_SECONDS: i64 = 5 * 60;
const SERVICE: &str = "containerd.service";
const NAMES: [Table; 4] = [Table::Short, Table::Grpc, Table::Runtime, Table::Images];

fn run(facts: &Facts, _: &Wanted) -> Known<Finding> {
    let config = containerd::config_however_broken(facts)?;
    let (later, cause) = from_files(&config);
    let socket = format!("containerd at {}", containerd::cri_socket(facts));
    let said = |text: &str| [Evidence::new(&socket, text)];
    let fail = |summary: &str, text: &str| View::fail(summary).citing(said(text));
    let (now, live_cause) = match containerd::cri(facts) {
        Ok(Answer::Down(_)) if runtime::is_embedded(facts) && !kubelet::is_member(facts)? => {
            (View::unknown(Error::failed("k3s has not started its containerd yet")), None)
        }
        Ok(Answer::Down(why)) if runtime::is_embedded(facts) => {
            (fail("k3s's containerd does not answer", &why), Some("kubelet.service"))
        }
        Ok(Answer::Ready { version, .. }) => {
            (View::pass("CRI answers").citing(said(&format!("version {version}"))), None)
        }
        Ok(Answer::Down(why)) => (fail("containerd does not answer on its socket", &why), Some(SERVICE)),
        Ok(Answer::NotReady(why)) => (fail("containerd's CRI plugin is not ready", &why), None),
        Ok(Answer::Hung(why)) => (fail("containerd hangs: it is running, but does not answer", &why), None),
        Ok(Answer::NoCri(Some(why))) => (fail("containerd's CRI plugin failed to load", &why), Some(SERVICE)),
        Ok(Answer::NoCri(None)) if later.is_fault() => (later.clone(), None),
        Ok(Answer::NoCri(None)) => (fail("containerd runs without CRI", "has no CRI v1 service"), Some(SERVICE)),
        // Files that look right are no proof on a running host that could not be asked.
        Err(why) if facts.is_running_system() && !later.is_fault() => return Err(why),
        Err(why) => (View::unknown(why), None),
    };
    let stays_down = now.status == Status::Pass
        && !later.is_fault()
        && !runtime::is_embedded(facts)
        && [services::starts_at_boot(facts, "containerd"), services::pulled_in_at_boot(facts, "containerd")]
            == [Ok(None), Ok(None)]
        && services::definition(facts, "containerd")?.is_some();
    if stays_down {
        let later = View::fail("CRI will not answer after a reboot, since containerd will not start");
        return Ok(Finding::new(now, later).caused_by(Some(SERVICE)));
    }
    let cause = cause.or(live_cause.filter(|_| !later.is_fault()));
    let mut edits = Vec::new();
    for entry in disabling(&config) {
        // Both spellings go, since another fix of the same round may lengthen the short one.
        let removal = |table: Table| TomlEdit::Item { key: entry.key.clone(), old: table.name().to_owned(), new: None };
        edits.extend(NAMES.map(|table| Change::edit(&entry.evidence.path, removal(table))));
    }
    let fix = setting::then_restart(facts, "remove CRI from disabled_plugins", edits, cause.is_none());
    // With many containers it takes minutes to start, and a restart would only begin that again.
    let has_had_time = facts
        .modified(&containerd::cri_socket(facts))
        .is_some_and(|start| facts.host.now().duration_since(start).as_secs() > START_SECONDS);
    let hangs = matches!(containerd::cri(facts), Ok(Answer::Hung(_)))
        && !later.is_fault()
        && (has_had_time || services::is_stopped_by_a_signal(facts, &runtime::service(facts)));
    let fix = if hangs {
        setting::restart(facts, format!("restart {}", runtime::service(facts)), Vec::new(), true)
    } else {
        fix
    };
    let finding = Finding::new(now, later).fix(fix).caused_by(cause).suspecting(["containerd.state"]);
    Ok(match finding.fix {
        None => finding.advise(logs::RUN_DIAGNOSE),
        Some(_) => finding,
    })
}

fn from_files(config: &Config) -> (View, Option<&'static str>) {
    let settings = &config.settings;
    let blocking: Vec<_> =
        config_errors::find(config).into_iter().filter(|error| error.severity >= Severity::BreaksCri).collect();
    let disabling: Vec<_> = disabling(config).map(|entry| entry.evidence.clone()).collect();
    if config.rules.series() < (1, 6) {
        (View::fail(format!("containerd {} has no CRI v1", config.rules)), Some("containerd.installed"))
    } else if !disabling.is_empty() {
        let cause = (!blocking.is_empty()).then_some("containerd.config");
        (View::fail("containerd's CRI plugin is disabled").citing(disabling), cause)
    } else if !blocking.is_empty() {
        let evidence = blocking.into_iter().flat_map(|error| error.evidence);
        (View::fail("containerd's config keeps CRI from loading").citing(evidence), Some("containerd.config"))
    } else if settings.handler(&settings.default_handler.value).is_none() {
        let evidence = settings.default_handler.evidence.clone();
        (
            View::fail("CRI does not load because the default runtime handler is not defined").citing([evidence]),
            Some("containerd.runtimes"),
        )
    } else {
        (View::pass("CRI is enabled"), None)
    }
}

/// The lists that turn CRI off. They add up over all files.
fn disabling(config: &Config) -> impl Iterator<Item = &Entry> {
    // containerd 1 goes by the short name alone under config version 1, and has no new plugins.
    let counts = move |table: &Table| match table {
        Table::Short => true,
        Table::Grpc => config.rules.major >= 2 || config.merged_version() > 1,
        Table::Runtime | Table::Images => config.rules.major >= 2,
    };
    let is_cri = move |name: &str| NAMES.iter().filter(|table| counts(table)).any(|table| table.name() == name);
    config.entries().filter(move |entry| entry.is(&["disabled_plugins"]) && entry.strings().any(is_cri))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_is_edited_in_the_file_that_has_it() {
        let packaged = Fixture::ready()
            .file(CONTAINERD_CONFIG, "# As packaged.\ndisabled_plugins = [\"cri\"]\n")
            .cri_answers(Answer::NoCri(None));
        let trial = CHECK.on(packaged).is(Status::Fail, "config.toml:2").risks(Risk::Restart);
        assert_eq!(trial.fixed().text(CONTAINERD_CONFIG), "# As packaged.\ndisabled_plugins = []\n");
        let imported = Fixture::ready()
            .replace(CONTAINERD_CONFIG, "= 2\n", "= 2\nimports = ['off.toml']\n")
            .file("/etc/containerd/off.toml", "disabled_plugins = ['io.containerd.grpc.v1.cri']");
        CHECK.on(imported).is(Status::Fail, "off.toml:1").fixed();
    }

    #[test]
    fn each_silence_has_its_cause() {
        CHECK.on(Fixture::ready().cri_runs(true)).is(Status::Pass, "answers");
        let disabled = Fixture::ready().remove("/etc/systemd/system/multi-user.target.wants/containerd.service");
        CHECK.on(disabled.cri_runs(true)).is(Status::Warn, "containerd.service");
        CHECK.on(Fixture::ready().cri_answers(Answer::Down("refused".into()))).is(Status::Fail, "containerd.service");
        let failed = Fixture::ready().cri_answers(Answer::NoCri(Some("no overlayfs".into())));
        CHECK.on(failed).is(Status::Fail, "no overlayfs");
        CHECK.on(Fixture::ready().containerd("1.4.13")).is(Status::Fail, "containerd.installed");
        CHECK.on(Fixture::ready().append(CONTAINERD_CONFIG, "oops")).is(Status::Fail, "containerd.config").has_no_fix();
        let without_runc = Fixture::ready().replace(CONTAINERD_CONFIG, ".runc", ".other");
        CHECK.on(without_runc).is(Status::Fail, "containerd.runtimes");
        CHECK.on(Fixture::ready().remove("/usr/bin/containerd")).is(Status::Unknown, "not installed");
    }
}
