pub mod backend;
pub mod docker;
pub mod firewall;
pub mod installed;
pub mod mixed_rules;
pub mod version;
