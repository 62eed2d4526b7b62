//! Running one of kubeadm's commands that have a preflight.

use std::time::Duration;

use crate::facts::cgroups::{self, Controller};
use crate::facts::{Facts, kernel, programs};
use crate::host::{Output, Program};
use crate::node::{Wanted, kubelet};
use crate::targets::{Delegation, Step};
use crate::values::{Error, Known, Secret, text};

/// kubeadm's own waits add up to 14 minutes in a join, and to 20 in an upgrade.
const DEADLINE: Duration = Duration::from_secs(30 * 60);

pub fn program(facts: &Facts) -> Known<String> {
    programs::find(facts, "kubeadm").ok_or(Error::absent("kubeadm is not installed"))
}

/// The preflight checks to ignore, and the step that says why one was added.
pub fn ignored(facts: &Facts, wanted: &Wanted) -> (Vec<String>, Option<Step>) {
    let why = why_system_verification_errs(facts, wanted);
    let given = facts.settings.ignore_preflight.iter().map(ToString::to_string);
    let note = why
        .map(|why| Step::Note(format!("tell kubeadm to ignore the SystemVerification preflight check, which {why}")));
    (given.chain(why.map(|_| "SystemVerification".to_owned())).collect(), note)
}

/// With a `config`, that is given as a file, and kubeadm is one that waits for a new kubelet.
pub fn step(kubeadm: String, words: Vec<String>, config: Option<String>, secrets: Vec<Secret>) -> Step {
    let (command, has_config) = (words.first().cloned().unwrap_or_default(), config.is_some());
    let program = move |file| {
        let mut words = words.clone();
        words.splice(1..1, has_config.then(|| format!("--config={file}")));
        Program::new(&kubeadm, words).within(DEADLINE)
    };
    let (program, judge) = (Box::new(program), Box::new(move |output| judge(&command, &output, &secrets)));
    Step::Run(Delegation { input: config.unwrap_or_default(), program, waits_for_kubelet: has_config, judge })
}

/// Why kubeadm's SystemVerification would stop the join, though the running kernel has what the kubelet needs.
fn why_system_verification_errs(facts: &Facts, wanted: &Wanted) -> Option<&'static str> {
    let is_at_least = |minor| wanted.version_is_at_least(1, minor);
    let is_usable = |name: &&str| matches!(cgroups::controller(facts, name), Ok((Controller::Usable, _)));
    let is_el8 =
        || kernel::release(facts).is_ok_and(|release| release.starts_with("4.18.") && release.contains(".el8"));
    match () {
        _ if !["cpu", "cpuset", "memory", "pids"].iter().all(is_usable) => None,
        _ if is_at_least(35) && !cgroups::is_v2(facts) => {
            kubelet::allows_cgroup_v1(facts).map(|_| "rejects cgroup v1 although the kubelet is configured to allow it")
        }
        _ if kernel::build_config(facts).is_err() => Some("needs the kernel's config file, and this host has none"),
        _ if is_at_least(32) && !is_at_least(34) && is_el8() => {
            Some("rejects this kernel by its version number, despite its backports")
        }
        _ => None,
    }
}

/// An error has the lines of kubeadm's output that say what went wrong.
fn judge(command: &str, output: &Output, secrets: &[Secret]) -> Known<()> {
    if output.code == Some(0) {
        return Ok(());
    }
    let is_error = |line: &&str| line.starts_with("[ERROR") || line.starts_with("error");
    let errors: Vec<_> = output.stderr.lines().map(str::trim).filter(is_error).collect();
    let said = if errors.is_empty() { text::tail(&output.stderr, 8) } else { errors.join("\n") };
    let secrets = secrets.iter().filter_map(|secret| secret.expose().rsplit('.').next());
    let error = Error::failed(format!("kubeadm {command} failed:\n{said}"));
    Err(secrets.fold(error, |error, secret| error.reworded(|said| said.replace(secret, text::HIDDEN))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::fixture::*;

    #[test]
    fn system_verification_is_ignored_only_with_proof_that_it_errs() {
        let errs = |host: Fixture, version: &str| {
            let settings = format!("kubernetes-version = '{version}'");
            host.with_facts(&settings, |facts| why_system_verification_errs(facts, &Wanted::resolve(facts)).is_some())
        };
        assert!(errs(Fixture::ready().remove(KERNEL_CONFIG), "1.35"));
        assert!(!errs(Fixture::ready(), "1.35"));
        assert!(errs(Fixture::ready_on_v1(), "1.35'\nkubelet-arg = 'fail-cgroupv1=false"));
        assert!(errs(Fixture::ready_on_v1().remove(KERNEL_CONFIG), "1.34"));
        assert!(!errs(Fixture::ready_on_v1().remove(KERNEL_CONFIG), "1.35"));
        assert!(!errs(Fixture::ready_on_v1().remove(KERNEL_CONFIG).drop_lines(MOUNTS, "pids"), "1.34"));
    }
}
