//! Pods that fail to get their sandbox, volume, image or container for a reason on this node.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::errors::Need;
use super::line::field;
use super::log_match::{Line, LogMatch};
use super::signatures::Signature;
use super::{innermost, masked};
use crate::values::Evidence;

/// More than a node can have.
const MAX_PODS: usize = 1024;

#[derive(Clone, Serialize, Deserialize)]
pub struct StuckPod {
    /// Without its namespace, which a volume's error leaves out.
    pub name: String,
    pub lacks: String,
    pub why: String,
    pub advice: String,
    pub checks: Vec<String>,
    pub evidence: Evidence,
    /// The kubelet logs each try in several lines, so these are the seconds in which it did.
    pub tries: u32,
    second: Option<i64>,
}

#[derive(Default)]
pub struct StuckPods(BTreeMap<(Need, String), StuckPod>);

impl StuckPods {
    pub fn note(&mut self, line: Line, whole: &str, chain: &str, known: Option<&Signature>) {
        let Some(need) = Need::of(&chain.to_ascii_lowercase()) else { return };
        let named = field(whole, " pod=\"", &['"']).or_else(|| field(chain, " pod \"", &['"']));
        let Some(name) = named.and_then(|pod| pod.rsplit('/').next()).filter(|_| self.0.len() < MAX_PODS) else {
            return;
        };
        let plain = innermost::plain(chain);
        // A pod has next to no say in its sandbox. All else may be its own spec's fault.
        if known.is_none() && need != Need::Sandbox && !plain.kind.is_some_and(|kind| kind.is_the_hosts) {
            return;
        }
        let second = super::line::time(line.text).map(|(_, seconds)| seconds);
        let last = self.0.get(&(need, name.to_owned()));
        if last.is_some_and(|last| last.second.zip(second).is_some_and(|(last, now)| now - last < 2)) {
            return;
        }
        let advice = known.and_then(|known| known.advice.as_deref()).or(plain.kind.map(|kind| kind.advice));
        let pod = StuckPod {
            name: name.to_owned(),
            lacks: need.noun().to_owned(),
            why: known.map_or(masked(&plain.words), |known| known.summary(chain)),
            advice: advice.unwrap_or("correct the problem that the error reports").to_owned(),
            checks: known.map_or(
                Vec::from_iter(plain.kind.iter().flat_map(|kind| kind.checks).map(ToString::to_string)),
                |known| known.checks.clone(),
            ),
            evidence: LogMatch::new(line).first,
            tries: last.map_or(0, |last| last.tries) + 1,
            second,
        };
        self.0.insert((need, name.to_owned()), pod);
    }

    pub fn all(self) -> Vec<StuckPod> {
        self.0.into_values().collect()
    }
}
