//! What a service has logged.

use jiff::Timestamp;

use super::Facts;
use super::services::Init;
use crate::values::Known;

/// A point in a service's log.
#[derive(Clone, Copy)]
pub struct Mark {
    time: Timestamp,
    lines: usize,
}

impl Facts<'_> {
    pub fn log_mark(&self, service: &str) -> Mark {
        Mark { time: crate::host::clock::now(), lines: self.log_file(service).map_or(0, |log| log.lines().count()) }
    }

    pub fn log_since(&self, service: &str, mark: Mark) -> Known<String> {
        if self.init() != Init::Systemd {
            return Ok(self.log_file(service)?.split_inclusive('\n').skip(mark.lines).collect());
        }
        let (unit, since) = (format!("--unit={service}.service"), format!("--since=@{}", mark.time.as_second()));
        self.output("journalctl", &[&unit, &since, "--output=cat", "--lines=500", "--quiet"])
    }

    fn log_file(&self, service: &str) -> Known<String> {
        Ok(self.host.text(&format!("/var/log/{service}.log"))?.unwrap_or_default())
    }
}
