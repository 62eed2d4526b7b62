//! Finds a cgroup driver mismatch, which no single line reports: containerd and the kubelet each log their own.

use super::line::field;
use super::log_match::{Line, LogMatch};

pub const PIECES: &[&str] = &["cri plugin", "creating container manager"];

#[derive(Default)]
pub struct Drivers {
    /// Whether any handler uses systemd, and whether any does not.
    runtime: Option<(bool, bool)>,
    kubelet_uses_systemd: Option<bool>,
    pub clash: Option<(LogMatch, &'static str)>,
}

impl Drivers {
    pub fn read(&mut self, line: Line, lower: &str) {
        let bare = || lower.replace(['\\', '"'], "");
        if lower.contains("creating container manager") {
            self.kubelet_uses_systemd =
                field(&bare(), "cgroupdriver:", &[',', ' ', '}']).map(|driver| driver == "systemd");
        } else if lower.contains("cri plugin") && lower.contains("defaultruntimename") {
            // After the handlers, containerd 1 prints a key of the same name that has no effect.
            let bare = bare();
            let Some((handlers, _)) = bare.split_once("enableselinux") else { return };
            let has = |value: &str| handlers.contains(&format!("systemdcgroup:{value}"));
            self.runtime = Some((has("true"), has("false") || !has("true")));
        } else {
            return;
        }
        let cause = match self.runtime.zip(self.kubelet_uses_systemd) {
            Some(((_, true), true)) => "the cgroup drivers differ: the kubelet uses systemd, and containerd cgroupfs",
            Some(((true, _), false)) => "the cgroup drivers differ: the kubelet uses cgroupfs, and containerd systemd",
            _ => return self.clash.iter_mut().for_each(|(seen, _)| seen.is_past = true),
        };
        // The whole line is thousands of characters of other settings.
        let head = line.text.split('{').next().unwrap_or_default();
        let at = lower.find("cgroupdriver").or(lower.find("systemdcgroup")).unwrap_or(lower.len());
        let setting = line.text[at..].split([',', ' ', ']']).next().unwrap_or_default().replace(['\\', '"'], "");
        let quote = format!("{head}… {setting}");
        let (seen, words) = self.clash.get_or_insert_with(|| (LogMatch::new(Line { text: &quote, ..line }), cause));
        seen.again(line);
        *words = cause;
    }
}
