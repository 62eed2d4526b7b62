//! Finds crash loops, repeated OOM kills and sandboxes that keep being recreated, and names their pods.

use std::collections::{BTreeMap, HashMap};

use super::line::{self, field};
use super::log_match::{Line, LogMatch};
use super::{Kind, Logged};

pub const PIECES: &[&str] = &["runpodsandbox for", "restarting failed container", "oom-kill:", "poduid="];
/// Limits how many loops and pods are remembered, so that memory stays bounded.
const MAX_KEPT: usize = 4096;
/// A reboot recreates every sandbox too, so only one that is recreated within this time counts.
const SANDBOX_LIFE_SECONDS: i64 = 10 * 60;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loop {
    OutOfMemory { uid: Option<String>, process: String },
    Sandbox { pod: String },
    Crash { pod: String, container: String },
}

#[derive(Default)]
pub struct Loops {
    pub seen: BTreeMap<Loop, LogMatch>,
    /// `namespace/name` by uid.
    pub pods: HashMap<String, String>,
    /// By uid: the last attempt, and its time.
    attempts: HashMap<String, (u32, Option<i64>)>,
}

impl Loops {
    pub fn read(&mut self, line: Line, lower: &str) {
        let Some(found) = self.loop_in(line, lower) else { return };
        if self.seen.len() < MAX_KEPT || self.seen.contains_key(&found) {
            self.seen.entry(found).or_insert_with(|| LogMatch::new(line)).again(line);
        }
    }

    fn loop_in(&mut self, line: Line, lower: &str) -> Option<Loop> {
        if let Some((uid, pod)) = field(lower, "poduid=\"", &['"']).zip(field(lower, " pod=\"", &['"'])) {
            self.meet(uid, pod.to_owned());
        }
        if lower.contains("oom-kill:") {
            let after_pod = field(lower, "task_memcg=", &[',']).and_then(|cgroup| cgroup.rsplit_once("pod"));
            let uid = after_pod.and_then(|(_, rest)| rest.split(['.', '/']).next()).filter(|uid| uid.len() >= 32);
            let process = field(lower, ",task=", &[','])?.to_owned();
            return Some(Loop::OutOfMemory { uid: uid.map(|uid| uid.replace('_', "-")), process });
        }
        if let Some((_, rest)) = lower.split_once("restarting failed container") {
            let (name, namespace) = field(rest, " pod=", &['('])?.rsplit_once('_')?;
            let container = field(rest, "=", &[' '])?.to_owned();
            return Some(Loop::Crash { pod: format!("{namespace}/{name}"), container });
        }
        // containerd 1 writes `Name:a,`, and later ones `name:\"a\" `.
        let metadata = lower.split_once("runpodsandbox for")?.1.replace(['\\', '"'], "");
        let value = |key| field(&metadata, key, &[',', ' ', '}']);
        let (uid, pod) = (value("uid:")?, format!("{}/{}", value("namespace:")?, value("name:")?));
        self.meet(uid, pod.clone());
        let attempt = value("attempt:").map_or(Some(0), |number| number.parse().ok())?;
        let time = line::time(line.text).map(|(_, seconds)| seconds);
        let (last_attempt, last_time) = self.attempts.insert(uid.to_owned(), (attempt, time))?;
        let is_soon = time.zip(last_time).is_none_or(|(now, before)| now - before < SANDBOX_LIFE_SECONDS);
        (attempt > last_attempt && is_soon).then_some(Loop::Sandbox { pod })
    }

    pub fn meet(&mut self, uid: &str, pod: String) {
        if self.pods.len() >= 4 * MAX_KEPT {
            let is_of_a_loop = |own: &String| {
                self.seen.keys().any(|one| matches!(one, Loop::OutOfMemory { uid: Some(uid), .. } if uid == own))
            };
            self.pods.retain(|uid, _| is_of_a_loop(uid));
            self.attempts.clear();
        }
        self.pods.insert(uid.to_owned(), pod);
    }

    /// A cause for each loop that was seen at least twice.
    pub fn causes(&self) -> impl Iterator<Item = Logged> {
        self.seen.iter().filter(|(_, seen)| seen.count >= 2).map(|(one, seen)| self.cause(one, seen))
    }

    fn cause(&self, one: &Loop, seen: &LogMatch) -> Logged {
        let advised = |kind, summary: &str, advice: &str| Logged {
            advice: Some(advice.to_owned()),
            ..Logged::new(kind, summary, &[], seen)
        };
        match one {
            Loop::OutOfMemory { uid: Some(uid), process } => {
                let pod = self.pods.get(uid).cloned().unwrap_or(format!("with the uid {uid}"));
                let summary = format!("{process} of the pod {pod} runs out of memory again and again");
                advised(Kind::Root, &summary, "raise that pod's memory limit, or give it one if it has none")
            }
            Loop::OutOfMemory { process, .. } => {
                let summary = format!("{process}, which is in no pod, runs out of memory again and again");
                let advice = "reserve memory for the system: see `nodeready explain kubelet.reservations`";
                advised(Kind::Root, &summary, advice)
            }
            Loop::Sandbox { pod } => {
                let summary = format!("the sandbox of the pod {pod} is killed again and again");
                Logged::new(Kind::Symptom, &summary, &["containerd.cgroup-driver"], seen)
            }
            Loop::Crash { pod, container } => {
                let summary = format!("the container {container} of the pod {pod} keeps crashing");
                advised(Kind::Symptom, &summary, "read the crashed container's log with `kubectl logs --previous`")
            }
        }
    }
}
