//! Other programs.

pub mod lines;
pub mod program;
pub mod self_reports;
mod systemd;
pub mod watchdog;
