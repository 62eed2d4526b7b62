//! The driver's Xid errors in the kernel's log, classed by the immediate action of NVIDIA's Xid catalog (October 2025).

use serde::{Deserialize, Serialize};

use crate::facts::Facts;
use crate::host::Program;
use crate::values::Known;

const RESET: &str = "reset the GPU";
const REBOOT: &str = "reboot";
/// The driver's own verdict, since release 570.
const RECOVERY: u32 = 154;
/// NVLink 5's, each of which says whether it is fatal.
const NVLINK: std::ops::RangeInclusive<u32> = 144..=150;

/// Those that outlast the program that met them. The rest end with it, or need nothing.
/// The catalog has a reset for 109 too, but NVIDIA's device plugin takes it for a program's own fault.
const LASTING: &[(&[u32], &str, &str)] = &[
    (&[46], "it stopped processing", RESET),
    (&[48, 95, 140], "a memory error that could not be corrected", RESET),
    (&[54], "its power cable is not connected", "check the cable"),
    (&[62], "a microcontroller halted", RESET),
    (&[64], "faulty memory could not be remapped", RESET),
    (&[74, 136, 155], "an NVLink error", RESET),
    (&[79], "it fell off the bus", REBOOT),
    (&[110], "a security fault", RESET),
    (&[119, 120], "its system processor (GSP) failed", RESET),
    (&[143], "it did not initialise", RESET),
    (&[151], "a key rotation failed", REBOOT),
    (&[156], "a part of it was retired", RESET),
    (&[158], "a fatal timeout", RESET),
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Xid {
    /// The PCI address without its function: `0000:3b:00`.
    pub device: String,
    pub code: u32,
    pub meaning: String,
    pub remedy: String,
}

/// The first lasting error of each GPU, unless the driver has since been loaded anew or has called the GPU recovered.
pub fn xids(facts: &Facts) -> Known<Vec<Xid>> {
    facts.host.recorded_or("the Xid errors", || {
        let dmesg = Program::new("dmesg", [""; 0]);
        Ok(standing(&dmesg.stdout(facts.host.ask(&dmesg)?)?))
    })
}

fn standing(log: &str) -> Vec<Xid> {
    let mut found: Vec<Xid> = Vec::new();
    for line in log.lines() {
        if line.contains("NVRM: loading NVIDIA") {
            found.clear();
        }
        let Some((device, code, rest)) = parse(line) else { continue };
        let action = rest.rsplit_once(" to 0x").map(|(_, action)| action);
        let lasting = match (code, action) {
            (RECOVERY, Some(action)) if action.starts_with("0 ") => {
                found.retain(|xid| xid.device != device);
                None
            }
            (RECOVERY, Some(action)) if action.contains("Reboot") => Some(("the driver asks for a reboot", REBOOT)),
            (RECOVERY, Some(action)) if action.contains("Reset") => Some(("the driver asks for a reset", RESET)),
            _ if NVLINK.contains(&code) => rest.contains(" Fatal").then_some(("a fatal NVLink error", RESET)),
            _ => {
                LASTING.iter().find(|(codes, ..)| codes.contains(&code)).map(|(_, meaning, remedy)| (*meaning, *remedy))
            }
        };
        if let Some((meaning, remedy)) = lasting.filter(|_| found.iter().all(|xid| xid.device != device)) {
            found.push(Xid { device: device.to_owned(), code, meaning: meaning.into(), remedy: remedy.into() });
        }
    }
    found
}

/// Of `NVRM: Xid (PCI:0000:3b:00): 79, …`. With MIG, the instance follows the address.
fn parse(line: &str) -> Option<(&str, u32, &str)> {
    let (place, rest) = line.split_once("NVRM: Xid (")?.1.split_once("): ")?;
    let (code, rest) = rest.split_once(',')?;
    Some((place.trim_start_matches("PCI:").split(' ').next()?, code.parse().ok()?, rest))
}

#[test]
fn only_what_outlasts_its_program_stands() {
    let line = |text: &str| match text {
        "load" => "[9.1] NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.95.05\n".to_owned(),
        _ => format!("[9.1] NVRM: Xid (PCI:0000:3b:00{text}\n"),
    };
    let recovered = "): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)";
    for (lines, codes) in [
        (
            &["): 13, pid=7, name=a, Graphics Exception", "): 43, pid=7", "): 94, Contained", "): 109, pid=7"][..],
            &[][..],
        ),
        (&["): 31, pid=7", " GPU-I:05): 95, pid=7, Uncontained", "): 79, GPU has fallen off the bus."], &[95]),
        (&["): 119, Timeout", "load"], &[]),
        (&["): 48, DBE", recovered], &[]),
        (&["): 154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)"], &[154]),
        (&["): 145, RLW_REMAP Nonfatal XC0", "): 149, NETIR_LINK_EVT Fatal XC0"], &[149]),
    ] {
        let found = standing(&lines.iter().map(|text| line(text)).collect::<String>());
        assert_eq!(found.iter().map(|xid| xid.code).collect::<Vec<_>>(), codes, "{lines:?}");
        assert!(found.iter().all(|xid| xid.device == "0000:3b:00"));
    }
}
