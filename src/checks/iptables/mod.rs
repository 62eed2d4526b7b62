pub mod backend;
pub mod installed;
