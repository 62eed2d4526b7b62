//! The machine, its distribution, its programs, and files of variables.

pub mod distribution;
pub mod env_file;
pub mod ini;
pub mod machine;
pub mod programs;
mod rpm;
