//! What a parameter's value has to be, judged now and after a reboot.

use crate::facts::{self, containers};
use crate::findings::prelude::*;
use crate::fixes::sysctl;

pub enum Rule {
    Is(String),
    /// The least value that passes, and the value that the fix sets. A value is never lowered.
    AtLeast(u64, u64),
    /// The highest value that passes, which is also what the fix sets.
    AtMost(u64),
}

pub struct SysctlRequirement {
    pub key: String,
    pub rule: Rule,
    pub status: Status,
    /// The kernel's own value, where that is known.
    pub default: Option<String>,
}

impl SysctlRequirement {
    pub fn new(key: &str, rule: Rule) -> Self {
        Self { key: key.to_owned(), rule, status: Status::Warn, default: None }
    }

    pub fn by_default(self, value: impl ToString) -> Self {
        Self { default: Some(value.to_string()), ..self }
    }

    pub fn or_it_fails(self) -> Self {
        Self { status: Status::Fail, ..self }
    }

    /// What is wrong with a value, and the one to set.
    fn objection(&self, value: &str) -> Option<(String, String)> {
        let number = value.parse::<u64>().ok();
        match &self.rule {
            Rule::Is(right) => (value != right).then(|| (format!("not {right}"), right.clone())),
            Rule::AtLeast(least, ample) => {
                (number? < *least).then(|| (format!("less than {least}"), least.max(ample).to_string()))
            }
            Rule::AtMost(most) => (number? > *most).then(|| (format!("more than {most}"), most.to_string())),
        }
    }
}

pub fn judge(facts: &Facts, requirements: &[SysctlRequirement], fine: &str) -> Finding {
    let (mut now, mut later, mut changes) = (Vec::new(), Vec::new(), Vec::new());
    for requirement in requirements {
        let key = &requirement.key;
        let current = facts::sysctl::current(facts, key)
            .and_then(|own| own.ok_or(Error::absent(format!("the kernel has no {key}"))));
        now.push(View::or_unknown(current.clone().map(|current| match requirement.objection(&current.value) {
            None => View::pass(""),
            Some((why, right)) => {
                changes.push(Action::sysctl(key, &right).into());
                View::new(requirement.status, format!("{key} is {}, {why}", current.value)).citing([current.evidence])
            }
        })));
        later.push(View::or_unknown(facts::sysctl::at_boot(facts, key).and_then(|winner| {
            let unset = || Evidence::new("/etc/sysctl.d", format!("no file sets {key}"));
            let is_wrong_now = |current: &String| requirement.objection(current).is_some();
            // Where the default is not known, a wrong value of today is taken to be it.
            let default =
                requirement.default.clone().or(current.clone().ok().map(|own| own.value).filter(is_wrong_now));
            let value =
                winner.as_ref().map(|winner| winner.value.clone()).or(default).ok_or(Error::absent(unset().text))?;
            let Some((why, right)) = requirement.objection(&value) else { return Ok(View::pass("")) };
            let higher = current.iter().map(|own| &own.value).find(|own| {
                matches!(requirement.rule, Rule::AtLeast(..)) && own.parse::<u64>().ok() > right.parse().ok()
            });
            changes.push(sysctl::lasting(key, higher.unwrap_or(&right), winner.as_ref()));
            let evidence = winner.map_or_else(unset, |winner| winner.evidence);
            Ok(View::new(requirement.status, format!("{key} will be {value} after a reboot, {why}")).citing([evidence]))
        })));
    }
    let finding = Finding::new(View::combined(now, fine), View::combined(later, fine));
    // Only the network's parameters are a container's own.
    if containers::is_container(facts) && requirements.iter().any(|requirement| !requirement.key.starts_with("net")) {
        return Finding { after_reboot: None, ..finding }.advise("set the sysctl on the outer host");
    }
    finding.fix(Fix::new(sysctl::summary(&changes), changes))
}
