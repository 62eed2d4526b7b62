pub mod etcd;
pub mod exec;
pub mod overlay;
pub mod propagation;
pub mod space;
