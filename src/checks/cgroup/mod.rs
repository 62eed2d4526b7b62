mod controller;
pub mod cpu;
pub mod memory;
pub mod mounted;
pub mod pids;
pub mod systemd;
