//! fapolicyd, which lets only trusted programs run.

use super::numbers;
use crate::facts::Facts;
use crate::values::{Known, path};

const FOLDER: &str = "/etc/fapolicyd";

/// Whether it would refuse the programs in a folder that no package owns. The first rule that matches decides.
pub fn refuses(facts: &Facts, folder: &str) -> Known<bool> {
    facts.host.recorded_or(&format!("whether fapolicyd refuses {folder}"), || {
        let is_within = |inner: &str, outer: &str| {
            format!("{inner}/").starts_with(&format!("{}/", outer.trim_end_matches(['/', '*'])))
        };
        let covers = |word: &str| {
            word.len() > 1 && word.starts_with('/') && (is_within(folder, word) || is_within(word, folder))
        };
        let names_it = |line: &str| line.split([' ', '=', ',']).any(covers);
        let is_permissive = |line: &str| line.replace(' ', "") == "permissive=1";
        let others = ["trust.d/*", "fapolicyd.trust", "fapolicyd.conf"].map(|name| path::join(FOLDER, name));
        if facts
            .last_line(&others.each_ref().map(String::as_str), |line| names_it(line) || is_permissive(line))?
            .is_some()
        {
            return Ok(false);
        }
        let rules = rules(facts)?;
        let verdict = |rule: &String| {
            // One with any further condition is taken not to match.
            let words: Vec<_> = rule.split_whitespace().collect();
            let [decision, "perm=any" | "perm=execute", "all" | "uid=0", ":", object] = words[..] else { return None };
            (object == "all" || object.starts_with("dir=") && names_it(object)).then(|| decision.starts_with("deny"))
        };
        // With no rule to read, the distribution's are assumed.
        Ok(rules.iter().find_map(verdict).unwrap_or(rules.is_empty()))
    })
}

/// In the order of `ls -v`, as fagenrules joins them.
fn rules(facts: &Facts) -> Known<Vec<String>> {
    let mut files = facts.glob(&format!("{FOLDER}/rules.d/*.rules"))?;
    files.sort_by_cached_key(|file| {
        let is_numbered = path::name(file).starts_with(|first: char| first.is_ascii_digit());
        numbers(path::name(file)).first().copied().filter(|_| is_numbered).unwrap_or(u64::MAX)
    });
    if files.is_empty() {
        files.extend(["fapolicyd.rules", "compiled.rules"].map(|name| path::join(FOLDER, name)));
    }
    let lines = files.iter().map(|file| facts.lines(file)).collect::<Known<Vec<_>>>()?;
    Ok(lines.into_iter().flatten().map(|line| line.text).collect())
}

/// As fapolicyd 1.3.4 does in the lab's test_daemons.py.
#[test]
fn the_first_rule_decides() {
    let allow = "allow perm=any all : dir=/opt/cni/";
    for (file, rule, expected) in [
        ("80-cni.rules", allow, false),
        ("100-cni.rules", allow, true),
        ("80-cni.conf", allow, true),
        ("80-cni.rules", "allow perm=open all : dir=/opt/cni/", true),
        ("80-cni.rules", "deny_audit perm=any all : dir=/opt/cni/", true),
        ("80-cni.rules", "allow all : dir=/opt/cni/", true),
        ("80-cni.rules", "allow perm=any all : dir=/opt/cni/ trust=1", true),
        ("80-cni.rules", "allow perm=any uid=1000 : dir=/opt/", true),
        ("90-deny-execute.rules", "allow perm=any all : all", false),
    ] {
        let host = crate::node::fixture::Fixture::empty()
            .file("/etc/fapolicyd/rules.d/90-deny-execute.rules", "deny_audit perm=execute all : all\n")
            .file(&format!("{FOLDER}/rules.d/{file}"), rule);
        assert_eq!(host.also_in_a_snapshot("", |facts| refuses(facts, "/opt/cni/bin")), Ok(expected), "{file}: {rule}");
    }
}
