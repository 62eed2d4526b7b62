//! Where a check applies, and what its finding means to an operation. The engine knows no check by its id.

use crate::facts::Facts;
use crate::targets::Table;

#[derive(Clone, Copy)]
pub struct Scope {
    /// By a property, never by a name.
    pub targets: fn(&Table) -> bool,
    /// It concerns a server that runs no pods too.
    pub without_pods: bool,
    /// It means nothing with another runtime.
    pub needs_containerd: bool,
    /// After a start or a repair, it takes a moment to hold.
    pub settles: bool,
    pub admission: Admission,
    /// An upgrade replaces what it looks at.
    pub is_replaced_by_upgrade: bool,
    /// It need not hold until the Node is Ready.
    pub needs_ready_node: bool,
    /// What a report sums up where this check is not skipped.
    pub shows: &'static [Summary],
    /// A slow fact, which is gathered while the cluster answers.
    pub prefetch: Option<fn(&Facts)>,
}

/// Whether the check says that the cluster will have this host. If not, a join changes nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Unrelated,
    MustNotFail,
    MustPass,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Summary {
    Runtime,
    Gpus,
    /// What NVML says of each GPU, which may take seconds.
    GpuSurvey,
}

impl Scope {
    pub const PODS: Self = Self {
        targets: |_| true,
        without_pods: false,
        needs_containerd: false,
        settles: false,
        admission: Admission::Unrelated,
        is_replaced_by_upgrade: false,
        needs_ready_node: false,
        shows: &[],
        prefetch: None,
    };
    pub const EVERY_NODE: Self = Self { without_pods: true, ..Self::PODS };
    pub const CONTAINERD: Self = Self { needs_containerd: true, ..Self::PODS };
    pub const RUNTIME: Self = Self { shows: &[Summary::Runtime], ..Self::CONTAINERD };
    /// containerd as a service of the host's.
    pub const HOST_RUNTIME: Self = Self { targets: |target| !target.bundles_containerd, ..Self::RUNTIME };
    pub const GPU: Self = Self { shows: &[Summary::Gpus], ..Self::PODS };
    pub const GPU_SURVEY: Self = Self { shows: &[Summary::Gpus, Summary::GpuSurvey], ..Self::PODS };
    pub const CLUSTER: Self = Self { admission: Admission::MustNotFail, ..Self::EVERY_NODE };
    pub const ADMISSION: Self = Self { admission: Admission::MustPass, ..Self::EVERY_NODE };
}
