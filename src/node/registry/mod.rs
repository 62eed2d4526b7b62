//! Image registries: where the runtime would go for an image, and what it would hear there.

mod client;
pub mod endpoints;
mod hosts_toml;

pub use client::*;
pub use endpoints::*;
pub use hosts_toml::hosts_toml;
