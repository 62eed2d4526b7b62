//! Which fixes the operator has agreed to.

use super::{Outcome, Selection};
use crate::checks;
use crate::facts::Facts;
use crate::plan::Risk;
use crate::settings::{Settings, Sourced};
use crate::values::Known;

#[derive(Clone)]
pub struct Consent {
    pub yes: bool,
    /// Classes and check ids.
    allowed: Vec<String>,
    /// The highest class that the operator has seen on a terminal and said yes to.
    confirmed: Option<Risk>,
}

impl Consent {
    pub fn new(settings: &Settings, yes: bool) -> Known<Self> {
        let check = |Sourced { value, source }: &Sourced<String>| match value.as_str() {
            "safe" | "restart" | "reboot" => Ok(value.clone()),
            "destructive" => Err(format!("{source}: a destructive fix is allowed by its check's id, one at a time")),
            id if checks::find(id).is_some() => Ok(value.clone()),
            id => Err(format!("{source} takes restart, reboot or a check's id, and {}", Selection::unknown_id(id))),
        };
        let reboot = settings.reboot.then(|| Ok(Risk::Reboot.to_string()));
        Ok(Self {
            yes,
            allowed: settings.allow.iter().map(check).chain(reboot).collect::<Known<_>>()?,
            confirmed: None,
        })
    }

    pub fn is_confirmed(&self) -> bool {
        self.confirmed.is_some()
    }

    /// Whether anything at all may be applied without a question.
    pub fn is_given(&self) -> bool {
        self.yes || !self.allowed.is_empty()
    }

    /// The operator has said yes to a preview. That covers later rounds too, up to the risk that was shown.
    pub fn confirm(&mut self, preview: &Outcome) {
        let shown = preview.fixes().map(|(_, fix)| fix.risk).filter(|risk| self.may_ask(*risk)).max();
        self.confirmed = self.confirmed.max(shown).max(Some(Risk::Safe));
    }

    pub(super) fn permits(&self, id: &str, risk: Risk, facts: &Facts) -> bool {
        if self.allowed.iter().any(|allowed| *allowed == id || *allowed == risk.to_string())
            || Some(risk) <= self.confirmed
        {
            return true;
        }
        // Under --root nothing is restarted or rebooted.
        self.yes
            && match risk {
                Risk::Safe => true,
                Risk::Restart => !facts.is_live() || facts.containers_run() == Ok(false),
                Risk::Reboot => !facts.is_live() || facts.is_image(),
                Risk::Destructive => false,
            }
    }

    /// Whether a plain confirmation can stand for the flag. Riskier fixes have to be asked for by name.
    pub(super) fn may_ask(&self, risk: Risk) -> bool {
        !self.yes && risk <= Risk::Restart
    }

    /// The flags that would let a fix through.
    pub(super) fn flags_for(id: &str, risk: Risk) -> String {
        match risk {
            Risk::Safe => "--yes".to_owned(),
            Risk::Restart | Risk::Reboot => format!("--allow {risk}"),
            Risk::Destructive => format!("--allow {id}"),
        }
    }
}
