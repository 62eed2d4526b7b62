pub mod installed;
