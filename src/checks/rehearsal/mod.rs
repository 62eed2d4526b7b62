//! These create something, which the stage clears away. They run only before a join, and with `check --rehearse`.

pub mod cni;
pub mod gpu;
pub mod network;
pub mod pod;
