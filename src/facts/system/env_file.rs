//! Files of `NAME=value` lines, as under /etc/default. They look alike, and each owner has its own grammar.

use crate::excerpt::Shape;
use crate::facts::Facts;
use crate::formats::shell::{self, Variables};
use crate::formats::{Directive, environment_file, ini};
use crate::values::{Evidence, Known, path};

pub struct Variable {
    pub name: String,
    pub value: String,
    pub evidence: Evidence,
}

impl Variable {
    pub fn is_on(&self) -> bool {
        ["yes", "true", "on", "1"].contains(&self.value.to_lowercase().as_str())
    }

    pub fn all_in(path: &str, file: &str, directives: Vec<Directive>) -> Vec<Self> {
        let lines: Vec<_> = file.split('\n').collect();
        let cite = |line: usize| Evidence::at(path, line, lines.get(line - 1).unwrap_or(&""));
        directives.into_iter().map(|one| Self { name: one.key, value: one.value, evidence: cite(one.line) }).collect()
    }
}

/// What a reader makes of a file; nothing where there is no such file.
pub fn read_by(facts: &Facts, path: &str, read: impl FnOnce(&str) -> Vec<Directive>) -> Known<Vec<Variable>> {
    let file = facts.host.text(path)?.unwrap_or_default();
    Ok(Variable::all_in(path, &file, read(&file)))
}

/// The last assignment to a name, in a file that is read by neither a shell nor systemd.
pub fn variable(facts: &Facts, path: &str, name: &str) -> Known<Option<Variable>> {
    Ok(read_by(facts, path, ini::flat)?.into_iter().rfind(|variable| variable.name == name))
}

pub fn login_variables(facts: &Facts) -> Known<Vec<Variable>> {
    read_by(facts, "/etc/environment", ini::pam_environment)
}

pub fn environment_file(facts: &Facts, path: &str) -> Known<Vec<Variable>> {
    facts.host.expect(path, Shape::Variables);
    read_by(facts, path, |file| {
        let is_old = environment_file::read_strictly(file).is_err() && systemd_is_before(facts, 254);
        environment_file::read(file, is_old).into_iter().map(|one| one.directive).collect()
    })
}

/// Goes by the name of systemd's shared library, so that it works under `--root` too.
fn systemd_is_before(facts: &Facts, release: u32) -> bool {
    let folders = ["/usr/lib*/systemd", "/usr/lib/*-linux-*/systemd"];
    let libraries = folders.iter().flat_map(|folder| facts.glob(&format!("{folder}/libsystemd-shared-*.so"))).flatten();
    let release_of = |file: String| path::name(&file).split(['-', '.']).nth(2)?.parse::<u32>().ok();
    libraries.filter_map(release_of).any(|own| own < release)
}

/// A variable once a shell has read these files, and the last line that assigns to it.
pub fn shell_variable(facts: &Facts, paths: &[impl AsRef<str>], name: &str) -> Known<Option<Variable>> {
    let (mut variables, mut last) = (Variables::default(), None);
    for path in paths.iter().map(AsRef::as_ref) {
        let file = facts.host.text(path)?.unwrap_or_default();
        let script = shell::read(&file, &variables).map_err(|why| why.in_file(path))?;
        last = Variable::all_in(path, &file, Vec::from_iter(script.last(name).cloned())).pop().or(last);
        variables = script.variables.after(path);
    }
    let value = variables.text(name).map_err(|why| why.in_file(name))?;
    Ok(last.zip(value).map(|(last, value)| Variable { value, ..last }))
}

#[test]
fn a_comment_that_ends_in_a_backslash_hides_the_next_line_from_an_old_systemd() {
    for (release, count) in [("252", 0), ("255.4-1.fc40", 1)] {
        let host = crate::node::fixture::Fixture::empty()
            .file("/env", "# why \\\nA=1\n")
            .file(&format!("/usr/lib64/systemd/libsystemd-shared-{release}.so"), "");
        assert_eq!(host.with_facts("", |facts| environment_file(facts, "/env").unwrap().len()), count);
    }
}
