pub mod certificate;
pub mod installed;
pub mod k3s_config;
pub mod leftovers;
pub mod service;
