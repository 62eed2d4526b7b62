//! Requests, downloads and routes.

pub mod backoff;
pub mod download;
pub mod etcd;
pub mod from_a_pod;
pub mod grpc;
pub mod http;
pub mod netlink;
pub mod output_folder;
pub mod proxy;
#[cfg(test)]
mod real_packets;
pub mod route;
pub mod scratch_network;
mod transport;
