//! The containerd inside k3s.

pub mod base;
pub mod handlers;
pub mod images;
pub mod inputs;
pub mod rebasing;
pub(super) mod registries;
pub mod start;
pub mod templates;

use super::config;
use crate::targets::Embedded;

pub const EMBEDDED: Embedded = Embedded {
    installation: templates::installation,
    next_config: templates::next_config,
    survives: start::survives,
    advise_instead: templates::advise_instead,
    folder: |facts| format!("{}/agent/containerd", super::data_dir(facts)),
    snapshotter: |facts| config::value(facts, "snapshotter"),
    takes_systemd_driver: |facts| inputs::takes_the_systemd_driver(facts),
    endpoints: registries::endpoints,
    configure_registries: registries::configure,
    pause_to_pull: images::pause_to_pull,
    judge_images: images::judge,
    judge_default_handler: handlers::judge_default,
    judge_nvidia_handler: handlers::judge_nvidia,
    refuses_nvidia: handlers::refuses_nvidia,
};
