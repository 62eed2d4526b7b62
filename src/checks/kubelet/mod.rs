pub mod certificate;
pub mod installed;
pub mod leftovers;
pub mod service;
