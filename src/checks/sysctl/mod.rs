pub mod bridge_nf_call;
pub mod ip_forward;
mod parameter;
