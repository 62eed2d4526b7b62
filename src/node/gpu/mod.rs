//! NVIDIA GPUs, from the PCI bus to the container toolkit.

mod bus;
mod cdi;
mod driver;
#[cfg(test)]
pub mod fixture;
mod libraries;
mod secure_boot;
mod smi;
mod summary;
mod survey;
mod toolkit;
mod xid;

pub use bus::*;
pub use cdi::*;
pub use driver::*;
pub use libraries::*;
pub use secure_boot::*;
pub use summary::*;
pub use survey::*;
pub use toolkit::*;
pub use xid::*;

use crate::facts::Facts;
use crate::settings::Operated;

/// The runtime handler that gives containers their GPUs.
pub const HANDLER: &str = "nvidia";

/// Whether the GPU checks apply.
pub fn is_gpu_node(facts: &Facts) -> bool {
    facts.settings.gpus.expected.unwrap_or_else(|| bus::cards(facts).is_ok_and(|cards| !cards.is_empty()))
}

pub fn operator_owns(facts: &Facts, part: Operated) -> bool {
    facts.settings.gpus.operated.contains(&part)
}

/// A Jetson's GPU is part of the chip, and WSL's is Windows'. Neither has the usual driver.
pub fn is_integrated(facts: &Facts) -> bool {
    ["/etc/nv_tegra_release", "/dev/dxg"].iter().any(|sign| facts.exists(sign))
}
