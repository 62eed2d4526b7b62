//! Files and mounts: reading them through `Host`, and writing them through `Guard`.

pub mod archive;
pub mod attributes;
pub mod files;
pub mod guard;
mod hung_mounts;
mod label;
pub mod node;
pub mod replace;
mod resolve;
pub mod space;
