//! One chain, from the PCI bus to CDI. A check that cannot tell for a broken link names that link as its cause.

pub mod cdi;
pub mod devices;
pub mod driver;
pub mod fabric;
pub mod health;
pub mod link;
pub mod mig;
pub mod nouveau;
pub mod persistence;
pub mod runtime;
pub mod secure_boot;
pub mod toolkit;
pub mod version_match;
pub mod xid;

use crate::facts::machine;
use crate::findings::prelude::*;
use crate::node::gpu;
use crate::settings::Operated;

fn on_a_gpu_node(facts: &Facts, run: impl FnOnce() -> Known<Finding>) -> Known<Finding> {
    match facts.settings.gpus.expected {
        _ if gpu::is_gpu_node(facts) => run(),
        Some(_) if gpu::cards(facts).is_ok_and(|cards| !cards.is_empty()) => {
            Ok(Finding::skip("the host has an NVIDIA GPU; add the gpu profile to check it"))
        }
        _ => Ok(Finding::skip("this is not a GPU node")),
    }
}

/// For what rests on the host's own driver.
fn with_the_driver(facts: &Facts, run: impl FnOnce() -> Known<Finding>) -> Known<Finding> {
    on_a_gpu_node(facts, || match gpu::driven(facts) {
        _ if gpu::operator_owns(facts, Operated::Driver) => Ok(Finding::skip("the GPU Operator manages the driver")),
        _ if gpu::is_integrated(facts) => {
            Ok(Finding::skip("the GPU is integrated, and its driver comes with the platform"))
        }
        Ok(gpus) if gpus.is_empty() => Err(Error::absent("the NVIDIA driver is not bound to any GPU")),
        Err(_) if gpu::installed_module(facts)?.is_none() => Err(Error::absent("the NVIDIA driver is not installed")),
        _ if machine::is_image(facts) => {
            Ok(run().map_or(Finding::skip("a disk image has no GPU"), Finding::lasting_side))
        }
        _ => run(),
    })
}

/// For what rests on the host's own toolkit.
fn with_the_toolkit(facts: &Facts, run: impl FnOnce() -> Known<Finding>) -> Known<Finding> {
    on_a_gpu_node(facts, || match () {
        _ if gpu::operator_owns(facts, Operated::Toolkit) => Ok(Finding::skip("the GPU Operator manages the toolkit")),
        _ if lacks_a_gpu(facts) => Err(Error::absent("the host has no GPU")),
        _ => run(),
    })
}

/// An image has no bus to look at.
fn lacks_a_gpu(facts: &Facts) -> bool {
    !gpu::is_integrated(facts) && gpu::cards(facts).is_ok_and(|cards| cards.is_empty())
}

#[cfg(test)]
mod tests {
    use crate::checks::CATALOGUE;
    use crate::findings::harness::*;
    use crate::findings::{Check, Status};
    use crate::host::nvml::Answer;

    fn all() -> impl Iterator<Item = &'static Check> {
        CATALOGUE.iter().filter(|check| check.id.starts_with("gpu."))
    }

    #[test]
    fn they_apply_by_the_profile_or_else_by_the_bus() {
        assert_eq!(all().count(), 14);
        for check in all() {
            check.on(Fixture::ready()).is(Status::Skip, "not a GPU node");
            check.on(Fixture::ready().pci_device(GPU, "0x030200", Some("vfio-pci"))).is(Status::Skip, "not a GPU node");
            check.with(Fixture::gpu_node(), "profile = 'kubeadm'").is(Status::Skip, "add the gpu profile");
            let healthy = check.on(Fixture::gpu_node().nvml_sees(Default::default())).finding;
            assert!(healthy.status() <= Status::Pass, "{}: {healthy:?}", check.id);
        }
    }

    #[test]
    fn an_image_needs_no_gpu_and_nothing_is_started_in_it() {
        for check in all() {
            let builder =
                Fixture::gpu_node().unloaded(None).remove("/sys/bus/pci").service_is("nvidia-persistenced", "inactive");
            let finding = check.with(builder, "profile = 'gpu'\nimage-build = true").finding;
            assert!(!finding.status().is_fault(), "{}: {finding:?}", check.id);
        }
    }

    #[test]
    fn what_the_operator_owns_is_left_alone() {
        for check in all() {
            let bare = Fixture::ready().pci_device(GPU, "0x030200", None);
            let finding = check.with(bare, "gpu-operator = 'driver,toolkit'").finding;
            assert!(finding.status() <= Status::Pass, "{}: {finding:?}", check.id);
        }
    }

    /// `.ci/run` runs this where the folder of `nvidia-smi -q -x` captures is at hand.
    #[test]
    #[ignore = "needs ../shared/data/nvidia-smi"]
    fn real_captures_give_no_false_alarm_and_the_lost_gpu_is_named() {
        for name in ["a100", "h100", "t4", "gb200", "gb200-healthy", "gb200-lost"] {
            let xml = capture(name);
            let host = || {
                let ids = xml.split("<gpu id=\"").skip(1).map(|rest| rest.split('"').next().unwrap());
                let bare = Fixture::gpu_node().remove("/sys/bus/pci").nvml_answers(Answer::Xml(xml.clone()));
                ids.enumerate().fold(bare, |host, (minor, id)| host.gpu(&crate::host::nvml::address(id), minor))
            };
            for check in all() {
                match (name, check.id, check.on(host())) {
                    ("gb200-lost", "gpu.health", trial) => drop(trial.is(Status::Fail, "0000:0b:00.0 is lost")),
                    (_, _, trial) => assert!(trial.finding.status() <= Status::Pass, "{name}: {:?}", trial.finding),
                }
            }
        }
    }
}
