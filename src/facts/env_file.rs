//! Files of `NAME=value` lines, as under /etc/default.

use super::Facts;
use crate::values::{Evidence, Known};

pub struct Variable {
    pub name: String,
    pub value: String,
    pub evidence: Evidence,
}

impl Variable {
    pub fn is_on(&self) -> bool {
        ["yes", "true", "on", "1"].contains(&self.value.to_lowercase().as_str())
    }
}

impl Facts<'_> {
    pub(super) fn variables(&self, path: &str) -> Known<Vec<Variable>> {
        let mut variables = Vec::new();
        let mut lines = self.lines(path)?.into_iter();
        while let Some(line) = lines.next() {
            let Some((name, value)) = line.text.split_once('=') else { continue };
            let mut value = value.trim_start().to_owned();
            let quote = value.chars().next().filter(|c| "\"'".contains(*c));
            // Between double quotes, `\"` closes nothing.
            let hiding = |value: &str| if quote == Some('"') { value.replace("\\\"", "\0") } else { value.to_owned() };
            while value.ends_with('\\') || quote.is_some_and(|quote| hiding(&value).matches(quote).count() == 1) {
                let Some(next) = lines.next() else { break };
                value = format!("{} {}", value.trim_end_matches('\\'), next.text);
            }
            if let Some(quote) = quote {
                value = hiding(&value).split(quote).nth(1).unwrap_or_default().replace('\0', "\"");
            }
            variables.push(Variable { name: name.trim().to_owned(), value, evidence: line.evidence });
        }
        Ok(variables)
    }

    /// The last assignment to a name.
    pub(super) fn variable(&self, path: &str, name: &str) -> Known<Option<Variable>> {
        Ok(self.variables(path)?.into_iter().rfind(|variable| variable.name == name))
    }
}

#[test]
fn reads_quotes_and_continued_lines() {
    let file = "# note\r\nA = \"--x=1 \\\r\n  --y=2\"\r\nB='a b' \nC=c d\nA2=\nD=\"a=\\\"b\\\" c\"\n";
    super::fixture::Fixture::empty().file("/env", file).with_facts("", |facts| {
        let values: Vec<_> = facts.variables("/env").unwrap().into_iter().map(|variable| variable.value).collect();
        assert_eq!(values, ["--x=1  --y=2", "a b", "c d", "", "a=\"b\" c"]);
    });
}
