pub mod cgroup_pids;
pub mod config;
pub mod modules;
pub mod needs;
