//! Fixes that several checks share, and the findings that go with them.

pub mod boot;
pub mod cgroup;
pub mod containerd;
pub mod initramfs;
pub mod install;
pub mod known_bad;
pub mod kubelet;
pub mod service;
pub mod sysctl;
