//! Bytes to typed facts, a folder a subject. A fact is gathered when first asked for, and remembered for one round.

mod access;
mod files;
pub mod kernel;
pub mod network;
pub mod packages;
pub mod services;
pub mod storage;
pub mod sysctl;
mod system;

pub use kernel::{boot, cgroups, fapolicyd, initramfs, modprobe, modules, security, swap};
pub use network::{firewall, iptables, managers, resolver, routes, tailscale};
pub use packages::downloads;
pub use services::{containers, time, unit};
pub use storage::{fstab, mounts};
pub use system::{distribution, env_file, machine, programs};

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use crate::host::{Host, Tracked, locked};
use crate::settings::Settings;

type Memory = HashMap<(TypeId, String), Arc<dyn Any + Send + Sync>>;

/// Starts the key of a fact that is slow to read, and that rests on files alone, whatever the settings.
pub const OF_FILES: &str = "files: ";

/// Facts that a later round need not gather again.
#[derive(Clone, Default)]
pub struct Kept(Memory);

pub struct Facts<'a> {
    pub host: &'a Host,
    pub settings: &'a Settings,
    /// A join that failed is being tried again, so the certificate that it got does not make the host a member.
    pub retries_a_join: bool,
    memory: Mutex<Memory>,
}

impl<'a> Facts<'a> {
    pub fn new(host: &'a Host, settings: &'a Settings) -> Self {
        Self { host, settings, retries_a_join: false, memory: Mutex::default() }
    }

    /// The same host, with nothing remembered.
    pub fn refreshed(&self) -> Self {
        self.retrying_a_join(self.retries_a_join)
    }

    pub fn retrying_a_join(&self, retries_a_join: bool) -> Self {
        Self { retries_a_join, ..Self::new(self.host, self.settings) }
    }

    /// The facts whose keys start like this.
    pub fn kept(&self, start: &str) -> Kept {
        let memory = locked(&self.memory);
        Kept(
            memory
                .iter()
                .filter(|((_, key), _)| key.starts_with(start))
                .map(|(key, own)| (key.clone(), own.clone()))
                .collect(),
        )
    }

    pub fn knowing(self, Kept(memory): Kept) -> Self {
        Self { memory: memory.into(), ..self }
    }

    /// Whether the host has processes and a kernel to ask: this machine or a snapshot of one, but no tree.
    pub fn is_running_system(&self) -> bool {
        self.host.is_running_system()
    }

    /// Gathers a fact once, however many checks ask for it at the same time.
    pub fn remember<T: Clone + Send + Sync + 'static>(&self, key: &str, gather: impl FnOnce() -> T) -> T {
        let cell = {
            let mut memory = locked(&self.memory);
            let key = (TypeId::of::<T>(), key.to_owned());
            Arc::clone(memory.entry(key).or_insert_with(|| Arc::new(OnceLock::<Tracked<T>>::new())))
        };
        match cell.downcast_ref::<OnceLock<Tracked<T>>>() {
            Some(cell) => T::clone(cell.get_or_init(|| Tracked::during(gather))),
            None => gather(),
        }
    }
}
