//! OpenRC's runlevels, and the command lines of its services.

use super::unit::Word;
use crate::facts::Facts;
use crate::facts::env_file::{self, Variable};
use crate::formats::ini;
use crate::values::{Known, path};

const RUNLEVELS: &str = "/etc/runlevels";
/// Alpine's and Gentoo's, and then Debian's.
const NOT_AT_BOOT: [&str; 6] = ["shutdown", "reboot", "single", "nonetwork", "off", "recovery"];

/// The links that have a service start at boot.
pub fn links(facts: &Facts, service: &str) -> Known<Vec<String>> {
    let mut links = facts.glob(&format!("{RUNLEVELS}/*/{service}"))?;
    links.retain(|link| match path::name(path::parent(link)) {
        "boot" => runs_boot(facts),
        runlevel => !NOT_AT_BOOT.contains(&runlevel),
    });
    Ok(links)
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
    // As written: what the script sources would leave a shell's reader unsure of every variable.
    let script = env_file::read_by(facts, &format!("/etc/init.d/{service}"), ini::flat)?;
    if script.is_empty() {
        return Ok(Vec::new());
    }
    let own = format!("/etc/conf.d/{service}");
    let files = [&[own.as_str()], sourced].concat();
    let expand = |name: &str| -> Known<Vec<Word>> {
        Ok(env_file::shell_variable(facts, &files, name)?.iter().flat_map(words).collect())
    };
    let mut all = Vec::new();
    for name in ["command", "command_args"] {
        let Some(line) = script.iter().rfind(|line| line.name == name) else {
            all.extend(expand(name)?);
            continue;
        };
        for word in words(line) {
            match word.text.strip_prefix('$').map(|name| name.trim_matches(['{', '}']).trim_end_matches(":-")) {
                Some(name) => all.extend(expand(name)?),
                None => all.push(word),
            }
        }
    }
    Ok(all)
}

/// openrc-run hands them to `eval`.
fn words(variable: &Variable) -> Vec<Word> {
    let words = shlex::split(&variable.value).unwrap_or_default();
    words.into_iter().map(|text| Word { text, evidence: variable.evidence.clone() }).collect()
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
