//! Settings that take one of a few words.

use std::fmt;
use std::str::FromStr;

use crate::targets;

macro_rules! choice {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),+ })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($variant),+ }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.to_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("expected one of {}", [$($word),+].join(", "))),
                }
            }
        }

        super::field::from_str!($name: super::Kind::OneOf(&[$($word),+]));

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $word),+ })
            }
        }
    )+};
}

/// The name of one of [`targets::ALL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetName(pub &'static str);

impl FromStr for TargetName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = targets::names().into_iter().find(|name| text.eq_ignore_ascii_case(name));
        name.map(Self).ok_or_else(|| format!("expected one of {}", targets::names().join(", ")))
    }
}

super::field::from_str!(TargetName: super::Kind::Target);

choice! {
    Storage { Longhorn = "longhorn", Iscsi = "iscsi", Nfs = "nfs", Ceph = "ceph" }
    Role { Worker = "worker", ControlPlane = "control-plane" }
    CgroupDriver { Systemd = "systemd", Cgroupfs = "cgroupfs" }
    /// How kube-proxy programs Services. `None` is a cluster without it.
    ProxyMode { Iptables = "iptables", Ipvs = "ipvs", Nftables = "nftables", None = "none" }
    /// How much the CNI depends on something. `Likely` stands while the CNI is not known.
    Need { Required = "required", Likely = "likely", Unused = "unused" }
    /// How far `join` follows the Node.
    Wait { Ready = "ready", Registered = "registered", None = "none" }
    InstallFrom { Packages = "packages", Download = "download" }
    /// What NVIDIA's GPU Operator can bring to a node.
    Operated { Driver = "driver", Toolkit = "toolkit" }
    Protocol { Tcp = "tcp", Udp = "udp" }
    Cni { Flannel = "flannel", Calico = "calico", Cilium = "cilium", AwsVpc = "aws-vpc" }
}
