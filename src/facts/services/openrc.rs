//! OpenRC's runlevels, and the command lines of its services.

use super::unit::Word;
use crate::facts::Facts;
use crate::facts::env_file::Variable;
use crate::formats::LineError;
use crate::formats::shell::{self, Variables};
use crate::values::{Error, Known, path};

const RUNLEVELS: &str = "/etc/runlevels";

/// The links that have a service start at boot.
pub fn links(facts: &Facts, service: &str) -> Known<Vec<String>> {
    let mut links = facts.glob(&format!("{RUNLEVELS}/*/{service}"))?;
    links.retain(|link| match path::name(path::parent(link)) {
        "sysinit" | "default" => true,
        "boot" => runs_boot(facts),
        stacked => facts.names_in(&format!("{RUNLEVELS}/default/{stacked}")).is_ok_and(|names| !names.is_empty()),
    });
    Ok(links)
}

/// Whether a service's script has another started before it.
pub fn pulls_in(facts: &Facts, service: &str, other: &str) -> Known<bool> {
    facts.host.recorded_or(&format!("whether {service} needs {other}"), || {
        let names_it = |line: &str| {
            let mut words = line.split_whitespace();
            matches!(words.next(), Some("need" | "want")) && words.any(|word| word == other)
        };
        Ok(facts.last_line(&[&format!("/etc/init.d/{service}")], names_it)?.is_some())
    })
}

/// Where to link a service that has to start early.
pub fn early_link(facts: &Facts, service: &str) -> String {
    format!("{RUNLEVELS}/{}/{service}", if runs_boot(facts) { "boot" } else { "default" })
}

/// Debian's goes from `sysinit` to `default`, and has `recovery` where the others have `single`.
fn runs_boot(facts: &Facts) -> bool {
    !facts.exists(&format!("{RUNLEVELS}/recovery"))
}

/// `command` and `command_args`, from a service's script and its file in /etc/conf.d. The script reads `sourced` by itself.
pub fn command_line(facts: &Facts, service: &str, sourced: &[&str]) -> Known<Vec<Word>> {
    let (script, own) = (format!("/etc/init.d/{service}"), format!("/etc/conf.d/{service}"));
    if !facts.has(&script)? {
        return Ok(Vec::new());
    }
    // What a reader cannot follow is no fault of the service's.
    let unknown = |why: LineError, file: &str| Error::failed(why.in_file(file));
    let name = shell::read(&format!("RC_SVCNAME={}", shell::quote(service)), &Variables::default());
    let (mut variables, mut assignments) = (name.unwrap_or_default().variables, Vec::new());
    for file in [&[own.as_str()], sourced, &[&script]].concat() {
        let text = facts.host.text(file)?.unwrap_or_default();
        let read = shell::read(&plain(&text), &variables).map_err(|why| unknown(why, file))?;
        assignments.extend(Variable::all_in(file, &text, read.directives));
        variables = read.variables.after(file);
    }
    let mut words = Vec::new();
    for name in ["command", "command_args"] {
        let value = variables.text(name).map_err(|why| unknown(why, &script))?.unwrap_or_default();
        // openrc-run hands them to `eval`.
        let open_quote = || Error::failed(format!("{name} of {script} or {own} has a quote that is never closed"));
        for text in shlex::split(&value).ok_or_else(open_quote)? {
            let origin = assignments.iter().find(|own| !own.name.is_empty() && own.value.contains(&text));
            let origin = origin.or(assignments.iter().rfind(|own| own.name == name));
            words.extend(origin.map(|origin| Word { evidence: origin.evidence.clone(), text }));
        }
    }
    Ok(words)
}

/// The same lines without the commands that would leave every variable in doubt. What a service sources besides is
/// taken not to set its command.
fn plain(text: &str) -> String {
    let mut plain = text.to_owned();
    let commands = shell::read(text, &Variables::default()).unwrap_or_default().directives;
    for span in commands.into_iter().rev().filter(|one| one.key.is_empty()).map(|one| one.span) {
        let Some(code) = plain.get(span.clone()) else { continue };
        let default =
            code.trim_start_matches([':', ' ', '"']).strip_prefix("${").and_then(|rest| rest.split_once(":="));
        let instead = match (code.split_whitespace().next(), default) {
            (Some("." | "source" | "eval" | "return" | "exit" | "exec"), _) => {
                format!(":{}", "\n".repeat(code.matches('\n').count()))
            }
            (Some(":"), Some((name, rest))) => format!("{name}=${{{name}:-{}", rest.strip_suffix('"').unwrap_or(rest)),
            _ => continue,
        };
        plain.replace_range(span, &instead);
    }
    plain
}

#[test]
fn a_script_is_followed_as_a_shell_would() {
    let words = |settings: &str, script: &str| {
        let host = crate::node::fixture::Fixture::empty().file("/etc/conf.d/a", settings).file("/etc/init.d/a", script);
        let words = host.with_facts("", |facts| command_line(facts, "a", &[]))?;
        Ok::<_, Error>(words.into_iter().map(|word| word.text).collect::<Vec<_>>().join(" "))
    };
    for (settings, script) in [
        ("[ -f /proxy ] && . /proxy\ncommand_args='-c /a'", "start_pre() {\n\treturn 0\n}\ncommand="),
        ("file=/a", "command_args=\"-c ${file}\""),
        ("", ": ${file:=/$RC_SVCNAME}\ncommand_args=\"-c $file\""),
        ("", "command_args=\"${options:--c /a}\""),
        ("", "command_args=\"-c \\\n  /a\""),
        ("", "command_args=-c\nif [ -e /b ]; then\n\t. /b;\nfi\ncommand_args=\"$command_args /a\""),
    ] {
        assert_eq!(words(settings, script).as_deref(), Ok("-c /a"), "{script}");
    }
    assert!(words("\ncommand_args=$(hostname)", "").unwrap_err().to_string().contains("/etc/conf.d/a:2"));
    assert!(words("command_args=\"-c '/a\"", "").unwrap_err().to_string().contains("never closed"));
}

#[test]
fn a_service_starts_from_a_runlevel_that_is_entered_or_by_need() {
    let host = || crate::node::fixture::Fixture::empty().link("/etc/runlevels/own/a", "/etc/init.d/a");
    let count = |facts: &Facts| links(facts, "a").unwrap().len();
    assert_eq!(host().with_facts("", count), 0);
    assert_eq!(host().link("/etc/runlevels/default/own", "../own").with_facts("", count), 1);
    let host = host().file("/etc/init.d/kubelet", "depend() {\n\tafter b\n\twant containerd crio\n}");
    let pulls = |other| host.also_in_a_snapshot("", |facts| pulls_in(facts, "kubelet", other).unwrap());
    assert_eq!(["containerd", "b"].map(pulls), [true, false]);
}

#[test]
fn the_kubelet_has_the_flags_of_conf_d_and_then_kubeadms() {
    use crate::node::kubelet;
    let host = crate::node::fixture::Fixture::ready()
        .on_openrc()
        .file("/etc/init.d/kubelet", include_str!("../../../tests/lab/openrc/etc/init.d/kubelet"))
        .file("/etc/conf.d/kubelet", include_str!("../../../tests/lab/openrc/etc/conf.d/kubelet"))
        .file(kubelet::FLAGS, "KUBELET_KUBEADM_ARGS=\"--node-ip=10.0.0.2\"\n");
    let words = host.also_in_a_snapshot("", |facts| {
        kubelet::words(facts).into_iter().map(|word| (word.text, word.evidence.path)).collect::<Vec<_>>()
    });
    assert_eq!(words[0].0, "/usr/bin/kubelet");
    assert_eq!(words[1], ("--cgroup-driver=cgroupfs".into(), "/etc/conf.d/kubelet".into()));
    assert_eq!(words[5], ("--node-ip=10.0.0.2".into(), kubelet::FLAGS.into()));
}

/// As OpenRC 0.56 does in the lab's test_openrc.py.
#[test]
fn debian_never_enters_the_boot_runlevel() {
    let alpine = || crate::node::fixture::Fixture::empty().link("/etc/runlevels/boot/a", "/etc/init.d/a");
    let seen = |facts: &Facts| (links(facts, "a").unwrap().len(), early_link(facts, "b"));
    assert_eq!(alpine().with_facts("", seen), (1, "/etc/runlevels/boot/b".into()));
    let debian = alpine().link("/etc/runlevels/recovery/a", "/etc/init.d/a");
    assert_eq!(debian.with_facts("", seen), (0, "/etc/runlevels/default/b".into()));
}
