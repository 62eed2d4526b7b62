//! ufw, which applies each rule as it saves it.

use super::{Openings, network};
use crate::facts::system::env_file;
use crate::facts::{Facts, services};
use crate::values::{Evidence, Known};

/// The line that turns it on.
pub fn is_on(facts: &Facts) -> Known<Option<Evidence>> {
    facts.remember("ufw is on", || {
        let switch = env_file::variable(facts, "/etc/ufw/ufw.conf", "ENABLED")?.filter(|switch| switch.is_on());
        Ok(if services::starts_at_boot(facts, "ufw")?.is_some() { switch.map(|switch| switch.evidence) } else { None })
    })
}

pub fn openings(facts: &Facts) -> Known<Openings> {
    let policy = env_file::variable(facts, "/etc/default/ufw", "DEFAULT_INPUT_POLICY")?;
    let mut openings =
        Openings { everything: policy.is_some_and(|policy| policy.value == "ACCEPT"), ..Openings::default() };
    for file in ["/etc/ufw/user.rules", "/etc/ufw/user6.rules"] {
        for line in facts.host.text(file)?.unwrap_or_default().lines() {
            let fields: Vec<_> = line.strip_prefix("### tuple ### ").unwrap_or_default().split(' ').collect();
            let is_inbound = fields.iter().any(|field| *field == "in" || field.starts_with("in_"));
            match fields[..] {
                [action, ..] if !is_inbound || !action.starts_with("allow") && !action.starts_with("limit") => {}
                // "Anything from anywhere" is for one link, which may not be the nodes'.
                [_, "any", "any", _, _, source, ..] => {
                    openings.sources.extend(network(source).filter(|own| own.prefix_len() > 0))
                }
                [_, protocol, ports, ..] => openings.open(protocol, ports),
                _ => {}
            }
        }
    }
    Ok(openings)
}
