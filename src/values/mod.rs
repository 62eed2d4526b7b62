//! Plain values that every layer shares. Nothing here knows about a host.

mod arguments;
pub mod digest;
mod evidence;
mod image;
pub mod masking;
pub mod path;
mod quantity;
mod secret;
pub mod text;
mod version;

pub use arguments::Arguments;
pub use evidence::Evidence;
pub use image::Image;
pub use quantity::Quantity;
pub use secret::Secret;
pub use version::Version;

/// A value, or why it could not be had, in words for the operator.
pub type Known<T> = Result<T, String>;

/// Settings for property tests: quick, and the same cases on every run.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
