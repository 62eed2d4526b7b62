pub mod cni_plugins;
pub mod nat;
pub mod ports;
pub mod proxy;
