//! GPU nodes.

use std::time::Duration;

use super::choices::Operated;
use super::reader::Reader;
use super::types::{Location, Package, Span};
use crate::values::{Image, Known};

#[derive(Debug)]
pub struct Gpus {
    /// Whether this is a GPU node. `None` leaves it to the PCI bus.
    pub expected: Option<bool>,
    /// The parts that the GPU Operator will bring, which are left alone.
    pub operated: Vec<Operated>,
    pub driver_packages: Vec<Package>,
    pub is_default_runtime: bool,
    pub toolkit_repository: String,
    pub deadline: Duration,
    /// Any image in which the toolkit's `nvidia-smi` runs.
    pub rehearsal_image: Option<Image>,
}

impl Gpus {
    pub(super) fn read(read: &mut Reader, has_profile: bool) -> Known<Self> {
        let (operated, driver_packages) = (read.values("gpu-operator")?, read.values("gpu-driver-package")?);
        let is_default_runtime = read.value("gpu-default-runtime")?.unwrap_or(false);
        let is_implied = !operated.is_empty() || !driver_packages.is_empty() || is_default_runtime;
        let repository: Option<Location> = read.value("gpu-toolkit-repository")?;
        Ok(Self {
            expected: read.value("gpu")?.or(is_implied.then_some(true)).or(has_profile.then_some(false)),
            operated,
            rehearsal_image: read.value("gpu-rehearsal-image")?,
            driver_packages,
            is_default_runtime,
            toolkit_repository: repository
                .map_or("https://nvidia.github.io/libnvidia-container".to_owned(), |url| url.to_string()),
            // Without the persistence daemon, NVML takes a second or two to wake each GPU.
            deadline: read.value("gpu-timeout")?.map_or(Duration::from_secs(25), |Span(span)| span),
        })
    }
}
