//! Whether the host may be rebooted, and starting that.

use super::Stages;
use super::{Maintain, Operation};
use crate::apply::{self, Resume, Run};
use crate::engine::{Engine, Exit, Outcome};
use crate::facts::{Facts, boot, containers, storage};
use crate::host::interrupt;
use crate::node::cluster::Cordon;
use crate::node::{cluster, kubelet};
use crate::values::text::and_list;

/// One fix may uncover another that needs a boot, but not without end.
const MAX_REBOOTS: usize = 3;

impl Stages<'_> {
    /// With `--reboot`, starts the reboot that this outcome waits for, unless there is a reason not to.
    /// `yes` is whether the command may go on afterwards without asking.
    pub fn reboot(&self, mut outcome: Outcome, yes: bool) -> Outcome {
        let Engine { host, settings, .. } = self.engine;
        if !settings.reboot || outcome.exit() != Exit::Reboot {
            return outcome;
        }
        let resume = Resume { yes, skipped: self.consent.skipped(), run: outcome.run, ..self.resume.clone() };
        let reasons = outcome.reboot_reasons();
        let history = match interrupt::check().and_then(|()| apply::history(host)) {
            Ok(history) => history,
            Err(why) => return outcome.failed(why),
        };
        if let Some(why) = objection(&Facts::new(host, settings), &history, &reasons, resume.reboots) {
            (outcome.reboot_refused, outcome.unfinished) = (true, Some(format!("it was not rebooted, since {why}")));
            return outcome;
        }
        match resume.reboot(host, settings, reasons) {
            Ok(run) => (outcome.run, outcome.is_rebooting) = (Some(run), true),
            Err(why) => return outcome.failed(why.context("cannot reboot")),
        }
        outcome
    }
}

/// A reason is a check's id and then words, which may differ from boot to boot and from release to release.
fn check_of(reason: &str) -> &str {
    reason.split_once(": ").map_or(reason, |(id, _)| id)
}

fn objection(facts: &Facts, history: &[Run], reasons: &[String], reboots: usize) -> Option<String> {
    // Its own reasons come again with each update.
    let checks: Vec<_> = reasons.iter().map(|reason| check_of(reason)).filter(|id| *id != Maintain::COMMAND).collect();
    let repeated =
        |run: &Run| Some((run.id, run.rebooted_for.iter().find(|reason| checks.contains(&check_of(reason)))?.clone()));
    let has_helped = |run: &Run| run.resumed.as_ref().is_some_and(|resumed| resumed.exit == 0);
    let in_vain = |run: &&Run| run.undone.is_none() && !has_helped(run);
    if let Some((run, reason)) = history.iter().filter(in_vain).find_map(repeated) {
        return Some(format!("run {run} has already rebooted for this, and that did not fix it: {reason}"));
    }
    if reboots >= MAX_REBOOTS {
        return Some(format!("this command has already rebooted it {reboots} times"));
    }
    let is_open = kubelet::is_member(facts) != Ok(false)
        && !matches!(cluster::cordon(facts), Ok(Some(Cordon::Ours | Cordon::Theirs)));
    let name = cluster::node_name(facts).unwrap_or_default();
    hazard(facts).or(is_open.then(|| format!("its Node is not known to be cordoned: run `kubectl drain {name}` first")))
}

/// Why the host would not come back, or could not carry on.
pub fn hazard(facts: &Facts) -> Option<String> {
    let hazards = boot::hazards(facts).into_iter().map(|(why, line)| format!("{why} ({})", line.place()));
    let hazards: Vec<_> = hazards.collect();
    match hazards.is_empty() || containers::is_container(facts) {
        true => obstacle(facts),
        false => Some(format!("it might not come back: {}", and_list(hazards))),
    }
}

/// Those of the hazards that no command mends.
pub fn obstacle(facts: &Facts) -> Option<String> {
    let is_fleeting = |place: &String| {
        place.starts_with("/tmp/") || storage::mount_of(facts, place).is_ok_and(|mount| mount.kind == "tmpfs")
    };
    let places = facts.settings.portable("").map(|portable| portable.places).unwrap_or_default();
    Some(match places.into_iter().find(is_fleeting) {
        _ if containers::is_container(facts) => "it is a container, which shares its host's kernel".to_owned(),
        fleeting => format!("{} is in temporary storage, and would be gone after the reboot", fleeting?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::fixture::*;

    fn objects(host: &Fixture, settings: &str, history: &[Run]) -> String {
        host.with_facts(settings, |facts| objection(facts, history, &["a: today's words".to_owned()], 0))
            .unwrap_or_default()
    }

    #[test]
    fn never_twice_for_one_reason() {
        let run = |reason: &str| {
            let mut run = Run::default();
            run.rebooted_for.push(reason.to_owned());
            run
        };
        assert_eq!(objects(&Fixture::ready(), "", &[run("b")]), "");
        assert!(objects(&Fixture::ready(), "", &[run("a: other words")]).contains("already"));
        let mut helped = run("a: today's words");
        helped.resumed = Some(apply::Resumed { exit: 0, verdict: String::new(), run: None });
        assert_eq!(objects(&Fixture::ready(), "", &[helped]), "");
    }

    #[test]
    fn not_where_the_host_would_not_come_back() {
        let grub = || Fixture::ready().on_grub("").folder("/dev/disk/by-uuid");
        assert_eq!(objects(&grub().file("/etc/fstab", "UUID=gone /data ext4 nofail 0 2\n"), "", &[]), "");
        for (host, words) in [
            (grub().remove("/boot/vmlinuz-6.12.0"), "needs /boot/vmlinuz-6.12.0"),
            (grub().remove("/boot/initrd.img-6.12.0"), "needs /boot/initrd.img-6.12.0"),
            (grub().on_grub("root=UUID=gone"), "its root on UUID=gone"),
            (grub().file("/etc/fstab", "UUID=gone /data ext4 defaults 0 2\n"), "(/etc/fstab:1)"),
        ] {
            assert!(objects(&host, "", &[]).contains(words), "{words}");
        }
        assert!(objects(&grub(), "image-archive = '/tmp/a.tar'", &[]).contains("would be gone"));
    }

    #[test]
    fn a_member_has_to_be_cordoned() {
        let mut cluster = Cluster::new();
        assert!(objects(&cluster.joined(Fixture::ready()), "", &[]).contains("kubectl drain worker1"));
        cluster.node["spec"]["unschedulable"] = true.into();
        assert_eq!(objects(&cluster.joined(Fixture::ready()), "", &[]), "");
    }
}
