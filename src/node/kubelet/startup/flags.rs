//! Flags and feature gates that the kubelet of a version does not take.

use std::ops::RangeInclusive;

use super::Objection;
use crate::facts::Facts;
use crate::facts::unit::Word;
use crate::formats::{go_types, kubelet_flags};
use crate::node::kubelet;
use crate::settings::Source;
use crate::targets;
use crate::values::masking::MASK;
use crate::values::{Evidence, path, text};

const VERSIONS: &str = include_str!("versions.txt");
/// A later kubelet may have names that the table lacks.
const NEWEST: u32 = 34;
pub const PAUSE_FLAG: &str = "pod-infra-container-image";
/// Without these the node would start, and do something other than was meant.
const NEED_A_SUCCESSOR: &str = "azure-container-registry-config cloud-config register-schedulable";

/// The names of a kind, each with its minor versions.
fn table(kind: &'static str) -> impl Iterator<Item = (&'static str, RangeInclusive<u32>)> {
    let row = move |line: &'static str| {
        let (versions, names) = line.strip_prefix(kind)?.trim_start().split_once(": ")?;
        let (first, last) = versions.split_once('-')?;
        let versions = first.parse().unwrap_or(0)..=last.parse().unwrap_or(u32::MAX);
        Some(names.split(' ').map(move |name| (name, versions.clone())))
    };
    VERSIONS.lines().filter_map(row).flatten()
}

/// An unknown version counts as the latest.
pub(super) fn objections(facts: &Facts, minor: Option<u32>) -> Vec<Objection> {
    let minor = minor.unwrap_or(u32::MAX);
    let flags = names(facts).into_iter().filter_map(|(name, place)| flag(facts, &name, &place, minor));
    flags
        .chain(kubelet::next_words(facts).iter().filter(|_| is_the_kubelets(facts)).filter_map(value))
        .chain(gates(facts).into_iter().filter_map(|(name, is_on, source)| gate(&name, is_on, &source, minor)))
        .collect()
}

/// Of the flags that it has, or that the join will give it.
fn names(facts: &Facts) -> Vec<(String, String)> {
    let mut words = kubelet::next_words(facts);
    if !is_the_kubelets(facts) {
        words.clear();
    }
    let mut is_a_value = false;
    words.retain(|word| {
        let was_a_value = std::mem::replace(&mut is_a_value, false);
        is_a_value = !was_a_value && kubelet_flags::needs_a_value(&word.text);
        !was_a_value && word.text.starts_with("--")
    });
    let given = facts.settings.kubelet_args.iter().filter(|_| kubelet::is_member(facts) != Ok(true));
    let all = words
        .iter()
        .map(|word| (&word.text[..], word.evidence.place()))
        .chain(given.map(|arg| (&arg[..], "--kubelet-arg".to_owned())));
    // An older snapshot has the names that it did not use hidden. pflag takes `_` for `-`.
    let name = |word: &str| word.trim_start_matches('-').split('=').next().unwrap_or_default().replace('_', "-");
    all.map(|(word, place)| (name(word), place))
        .filter(|(name, _)| !name.is_empty() && !name.contains('$') && name != MASK)
        .collect()
}

fn flag(facts: &Facts, name: &str, place: &str, minor: u32) -> Option<Objection> {
    // `kubeadm upgrade` takes that one out of its own file.
    let is_installed = || kubelet::version(facts).is_ok_and(|own| own.minor >= minor.min(35));
    let goes_with_the_upgrade = name == PAUSE_FLAG && place.contains(kubelet::FLAGS) && !is_installed();
    // What follows a space may be a value that was meant to be a word of its own.
    let (name, has_a_space) = name.split_once(' ').map_or((name, false), |(name, _)| (name, true));
    let (why, advice) = match table("flag").find(|(own, _)| *own == name) {
        _ if has_a_space => (
            format!("reads --{name} and its value as a single flag name"),
            "put `=` between the flag and its value".to_owned(),
        ),
        Some((_, versions)) if versions.contains(&minor) || goes_with_the_upgrade => return None,
        Some((_, versions)) if minor < *versions.start() => {
            (format!("does not have --{name} yet"), "remove that flag".to_owned())
        }
        Some(_) => (format!("no longer has --{name}"), "remove that flag".to_owned()),
        None => {
            let current = table("flag").filter(|(_, versions)| versions.contains(&minor)).map(|(own, _)| own);
            let near = text::nearest(name, current).filter(|near| strsim::damerau_levenshtein(name, near) <= 2);
            if minor > NEWEST && near.is_none() {
                return None;
            }
            (
                format!("has no flag --{name}"),
                near.map_or("remove that flag".to_owned(), |near| format!("write --{near}, or remove it")),
            )
        }
    };
    let is_removed = !has_a_space
        && !text::lists(NEED_A_SUCCESSOR, name)
        && table("flag").any(|(own, versions)| own == name && minor > *versions.end());
    let why = format!("the kubelet {why}, and exits at start");
    let objection = Objection::new(why, Evidence::new(place, format!("--{name}")), advice);
    Some(Objection { removed_flag: is_removed.then(|| name.to_owned()), ..objection })
}

fn gates(facts: &Facts) -> Vec<(String, bool, Source)> {
    let mut all = Vec::new();
    if let Some(flag) = kubelet::flag(facts, "feature-gates") {
        let pairs = flag.value.split(',').filter_map(|pair| pair.split_once('='));
        all.extend(pairs.map(|(name, value)| {
            (name.trim().to_owned(), go_types::boolean(value.trim()) != Some(false), flag.source.clone())
        }));
    }
    for config in kubelet::documents(facts) {
        let pairs = config.value["featureGates"].as_object().into_iter().flatten();
        all.extend(pairs.map(|(name, value)| (name.clone(), *value != false, config.source.clone())));
    }
    all
}

fn gate(name: &str, is_on: bool, source: &Source, minor: u32) -> Option<Objection> {
    let is_locked = || table("locked").any(|(own, versions)| own == name && versions.contains(&minor));
    let why = match table("gate").find(|(own, _)| own.eq_ignore_ascii_case(name)) {
        Some((own, _)) if own != name => format!("the kubelet spells the feature gate {name} as {own}"),
        Some((_, versions)) if !versions.contains(&minor) => format!("this kubelet has no feature gate {name}"),
        Some(_) if !is_on && is_locked() => format!("this kubelet has the feature gate {name} locked to true"),
        // The table lacks the gates that were never alpha or beta.
        _ => return None,
    };
    Some(Objection::new(
        format!("{why}, and exits"),
        Evidence::new(source.to_string(), format!("sets {name}")),
        "remove that feature gate",
    ))
}

/// The words of a wrapper are its own affair.
fn is_the_kubelets(facts: &Facts) -> bool {
    targets::table(facts).embeds_kubelet
        || kubelet::next_words(facts).first().is_some_and(|program| path::name(&program.text) == "kubelet")
}

/// A value that is not of its flag's type.
fn value(word: &Word) -> Option<Objection> {
    let (name, value) =
        word.text.strip_prefix("--")?.split_once('=').filter(|(_, value)| !value.contains(['$', '%']))?;
    let is = |kind| table(kind).any(|(own, _)| own == name);
    let wanted = match () {
        _ if kubelet_flags::is_a_switch(name) && go_types::boolean(value).is_none() => "true or false",
        _ if is("integer") && value.parse::<i64>().is_err() && !value.starts_with("0x") => "a whole number",
        _ if is("duration") && value != "0" && !value.ends_with(['s', 'm', 'h']) => "a time with a unit, such as 15m",
        _ if is("map") && !value.split(',').all(|pair| pair.is_empty() || pair.contains('=')) => "a list of KEY=VALUE",
        _ => return None,
    };
    let evidence = Evidence::new(word.evidence.place(), format!("--{name}"));
    Some(Objection::new(
        format!("the kubelet exits, since the value of --{name} is not {wanted}"),
        evidence,
        "correct that flag",
    ))
}
