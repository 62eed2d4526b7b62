//! What NVML says of each GPU.

use super::{driver, smi};
use crate::facts::Facts;
use crate::host::nvml::{Answer, Gpu, Nvml, Refusal};
use crate::values::{Error, Known};

#[derive(Clone, Debug)]
pub enum Survey {
    /// Each GPU that the driver has. One that NVML leaves out counts as lost.
    Gpus(Vec<Gpu>),
    VersionMismatch,
    /// NVML hangs, or does not start because of a GPU.
    Trouble(String),
}

impl Survey {
    pub fn gpus(self) -> Known<Vec<Gpu>> {
        match self {
            Self::Gpus(gpus) => Ok(gpus),
            Self::VersionMismatch => Err(Error::failed("NVML's version does not match the kernel module's")),
            Self::Trouble(why) => Err(Error::failed(why)),
        }
    }
}

/// NVML loads the module and makes device nodes as a side effect, so it is asked only once those exist.
pub fn survey(facts: &Facts) -> Known<Survey> {
    facts.remember("gpu survey", || {
        let cards = driver::driven(facts)?;
        if cards.is_empty() || driver::loaded_driver(facts).is_none() {
            return Err(Error::absent("the NVIDIA driver is not bound to any GPU"));
        }
        if let Some(node) = driver::device_nodes(facts)?.iter().find(|node| !facts.exists(&node.path)) {
            let path = &node.path;
            return Err(Error::absent(format!(
                "NVML is not queried until {path} exists, since the query would create that device node"
            )));
        }
        let mut gpus = match facts.host.ask(&Nvml { deadline: facts.settings.gpus.deadline })? {
            Answer::Gpus(gpus) => gpus,
            Answer::Xml(xml) => smi::parse(&xml)?,
            Answer::Refused(Refusal::VersionMismatch) => return Ok(Survey::VersionMismatch),
            Answer::Refused(Refusal::Hung(why) | Refusal::Sick(why)) => return Ok(Survey::Trouble(why)),
            Answer::Refused(Refusal::DriverNotLoaded) => return Err(Error::failed("NVML cannot reach the driver")),
            Answer::Refused(Refusal::Other(why)) => return Err(Error::failed(why)),
        };
        for card in &cards {
            match gpus.iter_mut().find(|gpu| gpu.address == card.address) {
                // NVML lists only the instances that the caller has a node in /dev/nvidia-caps for.
                Some(Gpu { mig: Some(mig), .. }) if mig.is_on && mig.instances == 0 => {
                    let minor = driver::gpu_node(facts, card).map_or(0, |(_, minor)| minor);
                    mig.instances =
                        facts.glob(&format!("/proc/driver/nvidia/capabilities/gpu{minor}/mig/gi*/ci*"))?.len();
                }
                Some(_) => {}
                None => gpus.push(Gpu { address: card.address.clone(), is_lost: true, ..Gpu::default() }),
            }
        }
        Ok(Survey::Gpus(gpus))
    })
}
