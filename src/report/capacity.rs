//! What a Node will offer, and how each amount is worked out.

use serde_json::{Value, json};

use super::SCHEMA;
use super::page::{DIM, PLAIN, Page};
use crate::findings::Status;
use crate::node::capacity::Resource;
use crate::values::Quantity;

pub struct Forecast {
    pub resources: Vec<Resource>,
    pub caveat: Option<String>,
    /// What a pod asks for.
    pub requests: Vec<(String, u64)>,
    /// What the cloud says that the machine has.
    pub nominal_memory: Option<u64>,
}

impl Forecast {
    /// Each request that does not fit, in words.
    pub fn misfits(&self) -> Vec<String> {
        let misfit = |(name, asked): &(String, u64)| {
            let resource = self.resources.iter().find(|resource| resource.name == *name);
            let offered = match resource.map(|resource| &resource.sum) {
                Some(Ok(sum)) => sum.allocatable(),
                Some(Err(why)) => return Some(format!("{name} cannot be measured: {why}")),
                None => 0,
            };
            let short = asked.checked_sub(offered).filter(|short| *short > 0)?;
            let [asked, offered, short] = [*asked, offered, short].map(|amount| quantity(name, amount));
            Some(format!(
                "the pod requests {name}={asked}, but the Node has {offered} allocatable, which is {short} less"
            ))
        };
        self.requests.iter().filter_map(misfit).collect()
    }

    /// Rounded up, so that Karpenter never expects too much.
    pub fn memory_overhead(&self) -> Option<f64> {
        let memory = self.resources.iter().find(|resource| resource.name == "memory")?.sum.as_ref().ok()?;
        Some(((1.0 - memory.capacity as f64 / self.nominal_memory? as f64) * 10_000.0).ceil() / 10_000.0)
    }

    pub fn text(&self, only_the_verdict: bool) -> String {
        let (mut page, misfits) = (Page::default(), self.misfits());
        let is_unknown =
            |(name, _): &&(String, u64)| self.resources.iter().any(|one| one.name == *name && one.sum.is_err());
        if !self.requests.is_empty() {
            let unknowns = self.requests.iter().filter(is_unknown).count();
            let (label, status, sentence) = match misfits.len() {
                0 => ("FITS", Status::Pass, "the pod fits on the empty Node".to_owned()),
                all if all == unknowns => ("UNKNOWN", Status::Unknown, misfits.join("; ")),
                _ => ("TOO LARGE", Status::Fail, misfits.join("; ")),
            };
            page.verdict(label, status, &sentence);
            if only_the_verdict {
                return page.0;
            }
        }
        let is_shown =
            |one: &&Resource| !one.name.starts_with("huge") || one.sum.as_ref().is_ok_and(|sum| sum.capacity > 0);
        for Resource { name, sum } in self.resources.iter().filter(is_shown) {
            let row = |sign: char, amount: u64, words: &str| format!("{sign} {:>14}  {words}", quantity(name, amount));
            page.heading(name);
            match sum {
                Ok(sum) => {
                    page.line(2, PLAIN, &row(' ', sum.capacity, "capacity"));
                    for share in &sum.less {
                        let words = format!("{} ({})", share.what, share.source);
                        page.hanging(2, PLAIN, &row('-', share.amount, ""), 18, &words);
                    }
                    let words = format!("allocatable{}", roughly(name, sum.allocatable()));
                    page.line(2, PLAIN, &row('=', sum.allocatable(), &words));
                }
                Err(why) => page.paragraph(2, &format!("unknown: {why}")),
            }
        }
        if let Some(overhead) = self.memory_overhead() {
            page.gap();
            page.paragraph(0, &format!("For Karpenter, set vmMemoryOverheadPercent to {overhead} or more."));
        }
        if let Some(caveat) = &self.caveat {
            page.entry(DIM, "NOTE", caveat);
        }
        page.0
    }

    pub fn json(&self) -> String {
        let resource = |Resource { name, sum }: &Resource| {
            let value = match sum {
                Ok(sum) => {
                    json!({"capacity": sum.capacity, "less": sum.less, "allocatable": sum.allocatable(), "unknown": null})
                }
                Err(why) => json!({"capacity": null, "less": [], "allocatable": null, "unknown": why}),
            };
            (name.clone(), value)
        };
        super::document(&json!({
            "schema": SCHEMA,
            "resources": self.resources.iter().map(resource).collect::<Value>(),
            "fits": (!self.requests.is_empty()).then(|| self.misfits().is_empty()),
            "misfits": self.misfits(),
            "memory_overhead": self.memory_overhead(),
            "note": self.caveat,
        }))
    }
}

fn is_bytes(name: &str) -> bool {
    ["memory", "ephemeral-storage"].contains(&name) || name.starts_with("hugepages-")
}

fn quantity(name: &str, amount: u64) -> String {
    match name {
        "cpu" if amount.is_multiple_of(1000) => (amount / 1000).to_string(),
        "cpu" => format!("{amount}m"),
        _ if is_bytes(name) => Quantity::binary(amount),
        _ => amount.to_string(),
    }
}

fn roughly(name: &str, amount: u64) -> String {
    let gibibytes = amount as f64 / f64::from(1 << 30);
    if is_bytes(name) { format!(": {amount} bytes, or {gibibytes:.2} GiB") } else { String::new() }
}
