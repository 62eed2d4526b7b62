//! `--upgrade-to`: what would block or break at another version.

use super::{Engine, Mode, Outcome, assess};
use crate::findings::{Finding, Status};
use crate::host::Tracked;
use crate::node::Wanted;
use crate::settings::Sourced;
use crate::values::{Error, Known, Version};

impl Engine<'_> {
    /// An error is one of usage.
    pub fn check_upgrade(&mut self, to: &Sourced<Version>) -> Known<Outcome> {
        if let Some(own) = self.wanted.version.as_ref().filter(|own| own.value.series() > to.value.series()) {
            return Err(Error::usage(format!("{}: the node is already at {}", to.source, own.value)));
        }
        let today = assess::all(self);
        self.wanted = Wanted { version: Tracked::during(|| Some(to.clone())), is_upgrade: true, ..self.wanted.clone() };
        let mut then = assess::all(self);
        for (one, today) in then.iter_mut().zip(today) {
            let why = match one.status() {
                Status::Skip => continue,
                _ if one.check.scope.is_replaced_by_upgrade => "the upgrade replaces this",
                Status::Warn if today.finding.summary() == one.finding.summary() => {
                    "the upgrade does not make this warning worse"
                }
                _ => continue,
            };
            (one.finding, one.steps) = (Finding::skip(why), Vec::new());
        }
        assess::link_causes(&mut then);
        assess::name_malformed_files(&mut then);
        Ok(Outcome::new(self, Mode::Check, then))
    }
}
