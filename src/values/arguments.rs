//! A change to a command line, the kernel's or the kubelet's, that leaves its other words as they are.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text::and_list;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arguments {
    /// `name` is that argument with any value. `name=item` is one item of its list.
    pub remove: Vec<String>,
    pub add: Vec<String>,
}

impl Arguments {
    pub fn removing(argument: impl Into<String>) -> Self {
        Self { remove: vec![argument.into()], add: Vec::new() }
    }

    pub fn adding(argument: impl Into<String>) -> Self {
        Self { remove: Vec::new(), add: vec![argument.into()] }
    }

    /// Gives an argument this value, in place of any other.
    pub fn setting(name: &str, value: &str) -> Self {
        Self { remove: vec![name.to_owned()], add: vec![format!("{name}={value}")] }
    }

    pub fn and(mut self, other: &Self) -> Self {
        for (own, others) in [(&mut self.remove, &other.remove), (&mut self.add, &other.add)] {
            let new: Vec<_> = others.iter().filter(|word| !own.contains(word)).cloned().collect();
            own.extend(new);
        }
        self
    }

    pub fn without_additions(&self) -> Self {
        Self { remove: self.remove.clone(), add: Vec::new() }
    }

    pub fn apply(&self, line: &str) -> String {
        let mut words: Vec<_> = line.split_inclusive([' ', '\t']).collect();
        // What follows `--` is for the init system.
        let tail = words.split_off(words.iter().position(|word| word.trim() == "--").unwrap_or(words.len())).concat();
        let kept = |word: &&str| Some(self.remainder(word.trim_end())? + &word[word.trim_end().len()..]);
        let mut edited: String = words.iter().filter_map(kept).collect();
        for new in &self.add {
            if !edited.split_whitespace().any(|word| word == new) {
                edited = format!("{} {new} ", edited.trim_end()).trim_start().to_owned();
            }
        }
        match edited.clone() + &tail {
            same if same == line => same,
            _ if tail.is_empty() => edited.trim_end().to_owned(),
            changed => changed,
        }
    }

    fn remainder(&self, word: &str) -> Option<String> {
        let (name, list) = word.split_once('=').unwrap_or((word, ""));
        // To the kernel, dashes and underscores are one.
        let is_removed = |spelt: &str| self.remove.iter().any(|own| own.replace('-', "_") == spelt.replace('-', "_"));
        let items: Vec<_> = list.split(',').filter(|item| !is_removed(&format!("{name}={item}"))).collect();
        match () {
            _ if self.add.iter().any(|new| new == word) => Some(word.to_owned()),
            _ if is_removed(name) || items.is_empty() => None,
            _ if list.is_empty() => Some(word.to_owned()),
            _ => Some(format!("{name}={}", items.join(","))),
        }
    }
}

impl fmt::Display for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_replaced = |old: &&String| self.add.iter().any(|new| new.starts_with(&format!("{old}=")));
        let removed: Vec<_> = self.remove.iter().filter(|old| !is_replaced(old)).collect();
        let parts = [("remove", and_list(removed)), ("set", and_list(&self.add))];
        f.write_str(&and_list(
            parts.iter().filter(|(_, words)| !words.is_empty()).map(|(verb, words)| format!("{verb} {words}")),
        ))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn one_item_or_one_argument_changes() {
        let edit = Arguments::removing("cgroup_disable=pids").and(&Arguments::setting("a", "1"));
        assert_eq!(
            edit.apply("ro  cgroup-disable=pids,io a=0 x=\"b c\" -- a=2"),
            "ro  cgroup-disable=io x=\"b c\" a=1 -- a=2"
        );
        assert_eq!(edit.apply("cgroup_disable=pids"), "a=1");
        assert_eq!(edit.to_string(), "remove cgroup_disable=pids and set a=1");
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]

        #[test]
        fn other_words_stay_in_order_and_once_is_enough(line in "([a-cé=,\"-]{0,4}[ \t]{1,2}){0,6}") {
            let edit = Arguments::setting("a", "new");
            let others = |line: &str| -> Vec<String> {
                line.split_whitespace().filter(|word| word.split('=').next() != Some("a")).map(str::to_owned).collect()
            };
            let once = edit.apply(&line);
            prop_assert_eq!(others(&once), others(&line));
            prop_assert!(once.split_whitespace().any(|word| word == "a=new"));
            prop_assert_eq!(edit.apply(&once), once);
        }
    }
}
