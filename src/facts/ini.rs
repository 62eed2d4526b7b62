//! Files of `[Section]` and `Key=value` lines, as networkd, NetworkManager and tuned have.

use super::Facts;
use super::env_file::Variable;
use crate::values::Known;

impl Facts<'_> {
    /// The assignments under one heading, in order.
    pub(super) fn section(&self, file: &str, wanted: &str) -> Known<Vec<Variable>> {
        let (mut found, mut is_within) = (Vec::new(), false);
        for line in self.lines(file)? {
            match (line.text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')), line.text.split_once('=')) {
                (Some(name), _) => is_within = name == wanted,
                (None, Some((name, value))) if is_within => found.push(Variable {
                    name: name.trim().to_owned(),
                    value: value.trim().to_owned(),
                    evidence: line.evidence.clone(),
                }),
                _ => {}
            }
        }
        Ok(found)
    }

    /// The last word that some files have on a key.
    pub(super) fn ini_value(&self, files: &[String], section: &str, key: &str) -> Option<Variable> {
        files.iter().rev().find_map(|file| self.section(file, section).ok()?.into_iter().rfind(|own| own.name == key))
    }
}
