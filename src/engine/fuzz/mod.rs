//! Every parser of host files and answers at once: whole hosts are mutated, checked, and their fixes planned.
//!
//! `FUZZ_ROUNDS` makes it long, and `FUZZ_SEED` different. `FUZZ_TREES` names a folder of further hosts to start from.

mod hosts;
mod real_readers;

use fastrand::Rng;

use super::{Assessed, Consent, Engine};
use crate::apply::history;
use crate::findings::Status;
use crate::host::operator;
use crate::node::fixture::Fixture;
use crate::node::logs::{FILES, Reader};
use crate::settings::Settings;

const SPLICES: &[&str] = &[
    "\n",
    "\r\n",
    " ",
    "\t",
    "\"",
    "'",
    "\\",
    "\\\n",
    "=",
    ":",
    ",",
    ".",
    "/",
    "-",
    "#",
    "*",
    "$",
    "${",
    "%",
    "[",
    "]",
    "{",
    "}",
    "{{",
    "}}",
    "<",
    ">",
    "\0",
    "é",
    "\u{feff}",
    "𝄞",
    "0",
    "-1",
    "4294967296",
    "18446744073709551615",
    "..",
];
const PROFILES: &[&str] =
    &["", "profile = 'k3s,flannel'", "profile = 'kubeadm,gpu,guardrails,calico'", "cni = 'aws-vpc'"];

fn pick(chance: &mut Rng, all: &[&'static str]) -> &'static str {
    all[chance.usize(..all.len())]
}

fn mutated(text: &str, chance: &mut Rng) -> String {
    let mut text: Vec<char> = text.chars().collect();
    for _ in 0..chance.usize(0..4) * (1 + text.len() / 400).min(20) {
        let start = chance.usize(..=text.len());
        let end = (start + chance.usize(..12)).min(text.len());
        let (range, new): (_, Vec<_>) = match chance.u8(..8) {
            0 => (start..end, Vec::new()),
            1 if chance.bool() => (start..text.len(), Vec::new()),
            2 => (chance.usize(..=start)..start, text[start..end].to_vec()),
            3 => (start..start, text[start..end].repeat(chance.usize(..40))),
            4 => (start..end, pick(chance, SPLICES).chars().collect()),
            _ => (start..start, pick(chance, SPLICES).chars().collect()),
        };
        text.splice(range, new);
    }
    text.into_iter().collect()
}

fn seeds() -> std::ops::Range<u64> {
    let number = |name| operator::variable(name).map(|text| text.parse::<u64>().unwrap());
    let first = number("FUZZ_SEED").unwrap_or(0);
    first..first + number("FUZZ_ROUNDS").unwrap_or(40)
}

#[test]
fn no_mutation_of_a_host_makes_a_check_or_a_plan_panic() {
    let mut hosts = hosts::all();
    let originals: Vec<_> = hosts.iter().map(|(host, _)| host.texts()).collect();
    for seed in seeds() {
        let (mut chance, at) = (Rng::with_seed(seed), seed as usize % hosts.len());
        let share = chance.f32();
        let (host, cluster) = &mut hosts[at];
        let sometimes_mutated =
            |text: &str| if chance.f32() < share { mutated(text, &mut chance) } else { text.to_owned() };
        host.rewrite(&originals[at], sometimes_mutated);
        let settings = Settings::from_toml(&format!("{}\n{cluster}", pick(&mut chance, PROFILES))).unwrap();
        let preview = Engine::new(host.host(), &settings).unwrap().preview(&Consent::new(&settings, true).unwrap());
        for one in preview.findings {
            assert_ne!(one.finding.summary(), super::assess::BUG, "{} with FUZZ_SEED={seed}", one.check.id);
        }
    }
}

#[test]
fn no_mutation_of_a_journal_or_a_log_makes_its_reader_panic() {
    let journal = include_str!("../../../tests/state/format-1/000002.jsonl");
    let samples = FILES.iter().flat_map(|file| file.lines()).filter_map(|line| line.strip_prefix("sample = "));
    let times = [
        "2026-12-25T07:25:30+00:00",
        "Dec 25 07:25:30",
        "[ 12.5]",
        "E1225 07:25:30.1",
        "time=\"2026-12-25T07:25:30Z\"",
    ];
    let loops = [
        "RunPodSandbox for {Name:a,Uid:b,Namespace:c,Attempt:1,}",
        "oom-kill:task_memcg=/pod1/a,task=b,",
        "restarting failed container=a pod=b_c(d)",
    ];
    let log: String =
        samples.chain(loops).zip(times.iter().cycle()).map(|(line, time)| format!("{time} {line}\n")).collect();
    let mut reader = Reader::new(None).unwrap();
    for seed in seeds() {
        let mut chance = Rng::with_seed(seed);
        let host = Fixture::empty()
            .file("/var/lib/nodeready/format", "1\n")
            .file("/var/lib/nodeready/runs/000001.jsonl", &mutated(journal, &mut chance));
        // A damaged journal is either read, or refused by file and line.
        let refusal = history(host.host()).err();
        assert!(refusal.is_none_or(|why| why.to_string().contains("000001.jsonl:")), "FUZZ_SEED={seed}");
        log.lines().for_each(|line| reader.read(&mutated(line, &mut chance)));
    }
    assert!(!reader.finish().faults.is_empty());
}

#[test]
fn a_file_that_is_denied_changes_no_finding_but_to_unknown() {
    let hosts = hosts::all();
    let texts: Vec<_> = hosts.iter().map(|(host, _)| host.texts()).collect();
    for seed in seeds() {
        let (mut chance, at) = (Rng::with_seed(seed), seed as usize % hosts.len());
        let (host, cluster) = &hosts[at];
        let settings = Settings::from_toml(&format!("{}\n{cluster}", pick(&mut chance, PROFILES))).unwrap();
        let check = || Engine::new(host.host(), &settings).unwrap().check(super::Mode::Check);
        let (whole, (file, partial)) = (check(), host.denying(&texts[at], chance.usize(..), check));
        let context = format!("without {file}, with FUZZ_SEED={seed}");
        assert!(whole.is_ready() || !partial.is_ready(), "READY {context}");
        for (known, one) in whole.findings.iter().zip(&partial.findings) {
            // Some changes are random, such as a new machine id.
            let changes =
                |one: &Assessed| one.finding.fix.as_ref().map(|fix| (fix.summary.clone(), fix.risk, fix.changes.len()));
            assert!([known.status(), Status::Unknown].contains(&one.status()), "{} {context}", one.check.id);
            assert!(changes(one).is_none() || changes(one) == changes(known), "{}'s fix {context}", one.check.id);
        }
    }
}
