//! Changing the host: each step is journalled and synced, then made, then verified. Only this layer takes the guard.

mod grub;
mod images;
mod initramfs;
mod journal;
mod originals;
mod packages;
mod perform;
mod pulls;
mod recover;
pub mod resume;
mod revert;
mod services;
mod session;
mod stage;
#[cfg(test)]
mod tests;
mod undo;
mod upgrading;

pub use journal::{Ending, Resumed, Run, history};
pub use resume::Resume;
pub use revert::Reverted;
pub use session::{Failure, Session};
pub use stage::Stage;
pub use undo::{Refusal, Undo};
pub use upgrading::Upgrading;

/// Progress, for whoever is watching.
pub enum Event {
    Started(String),
    Finished(String),
    /// How far the pulls that run side by side have got.
    Pulled {
        done: usize,
        total: usize,
    },
}

pub type Progress<'a> = &'a (dyn Fn(Event) + Sync);
