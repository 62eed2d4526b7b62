//! NVIDIA's devices on the PCI bus.

use super::driver;
use crate::facts::{Facts, containers, machine};
use crate::values::{Error, Evidence, Known, path};

const DEVICES: &str = "/sys/bus/pci/devices";
const NVIDIA: &str = "0x10de";
/// The NVSwitches of V100, A100 and H100 boards. nForce chipsets have bridges of the same class.
const SWITCHES: &[&str] = &["0x1ac2", "0x1af1", "0x22a3"];
/// The drivers that reserve a device for passthrough to a virtual machine.
const LENDERS: &[&str] = &["vfio-pci", "pci-stub", "pciback", "nvgrace_gpu_vfio_pci"];

#[derive(Clone, Debug)]
pub struct Card {
    pub address: String,
    pub driver: Option<String>,
    /// The firmware's console is on it.
    pub shows_console: bool,
    class: String,
    device: String,
}

impl Card {
    pub fn is_held_by_nouveau(&self) -> bool {
        matches!(self.driver.as_deref(), Some("nouveau" | "NovaCore"))
    }

    pub fn has_nvidias_driver(&self) -> bool {
        self.driver.as_deref() == Some("nvidia")
    }

    pub fn evidence(&self) -> Evidence {
        let text = self.driver.as_ref().map_or("has no driver".to_owned(), |name| format!("is bound to {name}"));
        Evidence::new(self.folder(), text)
    }

    pub fn folder(&self) -> String {
        path::join(DEVICES, &self.address)
    }

    fn is_gpu(&self) -> bool {
        self.class.starts_with("0x0300") || self.class.starts_with("0x0302")
    }

    fn is_lent(&self) -> bool {
        self.driver.as_deref().is_some_and(|driver| LENDERS.contains(&driver))
    }
}

/// The GPUs that are this host's to use.
pub fn cards(facts: &Facts) -> Known<Vec<Card>> {
    let mut cards = nvidia_devices(facts)?;
    cards.retain(|card| card.is_gpu() && !card.is_lent());
    // A container sees the whole bus, and is given some of the device nodes.
    if containers::is_container(facts) {
        cards.retain(|card| driver::gpu_node(facts, card).is_some_and(|(node, _)| facts.exists(&node)));
    }
    Ok(cards)
}

pub fn lent_cards(facts: &Facts) -> Vec<Card> {
    nvidia_devices(facts).into_iter().flatten().filter(|card| card.is_gpu() && card.is_lent()).collect()
}

/// What shows that the board has switches between its GPUs.
pub fn nvswitches(facts: &Facts) -> Known<Vec<Evidence>> {
    let is_switch = |card: &&Card| card.class.starts_with("0x0680") && SWITCHES.contains(&card.device.as_str());
    let on_bus = |card: &Card| Evidence::new(path::join(DEVICES, &card.address), "is an NVSwitch");
    let mut switches: Vec<_> =
        nvidia_devices(facts)?.iter().filter(is_switch).filter(|card| !card.is_lent()).map(on_bus).collect();
    if switches.is_empty() {
        let known = facts.glob("/proc/driver/nvidia-nvswitch/devices/*")?;
        switches.extend(known.into_iter().map(|switch| Evidence::new(switch, "is an NVSwitch")));
    }
    Ok(switches)
}

/// From NVLink 5 on, the switches are not on the bus, and are managed through a network adapter.
pub fn nvlink5_bridge(facts: &Facts) -> Option<Evidence> {
    let manages = |file: &String| facts.value(file).is_some_and(|data| data.contains("SW_MNG"));
    let file = facts.glob("/sys/class/infiniband/*/device/vpd").ok()?.into_iter().find(manages)?;
    Some(Evidence::new(file, "marks an adapter that manages NVLink switches"))
}

fn nvidia_devices(facts: &Facts) -> Known<Vec<Card>> {
    facts.remember("nvidia devices", || {
        if !facts.is_booted() || machine::is_image(facts) {
            return Err(Error::absent("the host is a disk image or is not running, so its PCI devices are unknown"));
        }
        let card = |address: String| {
            let file = |name: &str| format!("{DEVICES}/{address}/{name}");
            facts.value(&file("vendor")).filter(|vendor| vendor == NVIDIA)?;
            // A virtual function is a slice of another card, for a guest.
            if facts.link_name(&file("physfn")).is_some() {
                return None;
            }
            Some(Card {
                driver: facts.link_name(&file("driver")),
                shows_console: facts.value(&file("boot_vga")).as_deref() == Some("1"),
                class: facts.value(&file("class"))?,
                device: facts.value(&file("device")).unwrap_or_default(),
                address,
            })
        };
        Ok(facts.host.list(DEVICES)?.into_iter().filter_map(card).collect())
    })
}
