//! Where the logs of a node's services are.

use super::{Reader, StuckPod};
use crate::facts::Facts;
use crate::facts::services::{self, Init};
use crate::host::Program;
use crate::host::lines::Lines;
use crate::node::kubelet;
use crate::targets;
use crate::values::{Error, Known};

pub const JOURNAL: &str = "the journal";
/// With a service's name after it, the name of a part of its log.
pub const LOG_OF: &str = "the log of ";

fn log_files(service: &str) -> [String; 2] {
    [format!("/var/log/{service}.log"), format!("/var/log/{service}/{service}.log")]
}

/// The logs of this boot, each with its name.
pub fn of_node(facts: &Facts) -> Known<Vec<(String, Lines)>> {
    let mut logs = Vec::new();
    let (own, mut services) = (kubelet::service(facts), [vec!["containerd"], targets::all_services()].concat());
    services.extend(Some(own.as_str()).filter(|own| !services.contains(own)));
    let target_files = targets::ALL.iter().flat_map(|target| target.log_files(facts));
    for file in target_files.chain(services.iter().copied().flat_map(log_files)) {
        logs.extend(facts.host.lines_in(&file)?.map(|lines| (file, lines)));
    }
    if !facts.host.is_this_machine() {
        return Ok(logs);
    }
    let (name, program) = match services::init(facts) {
        Init::Systemd => {
            // A service's own lines, systemd's about it, and the kernel's.
            let of = |service| [format!("_SYSTEMD_UNIT={service}.service"), format!("UNIT={service}.service")];
            let matches = services.iter().flat_map(of).flat_map(|one| [one, "+".to_owned()]);
            let flags = ["--boot", "--all", "--quiet", "--no-pager", "--utc", "--output=short-iso"].map(String::from);
            let arguments = flags.into_iter().chain(matches).chain(["_TRANSPORT=kernel".to_owned()]);
            (JOURNAL, Program::new("journalctl", arguments))
        }
        _ => ("dmesg", Program::new("dmesg", [""; 0])),
    };
    logs.push((name.to_owned(), facts.host.lines_from(&program)?));
    Ok(logs)
}

/// What a service logs from now on.
pub fn follow(facts: &Facts, service: &str) -> Known<Lines> {
    let now = facts.host.now();
    facts.host.lines_from(&match services::init(facts) {
        Init::Systemd => {
            let since = format!("--since=@{}.{:06}", now.as_second(), now.subsec_microsecond());
            let unit = format!("--unit={service}.service");
            let arguments = [&unit, &since, "--follow", "--no-tail", "--all", "--quiet", "--output=cat"];
            Program::new("journalctl", arguments)
        }
        _ => Program::new("tail", ["-q", "-n", "0", "-F"].map(String::from).into_iter().chain(log_files(service))),
    })
}

/// The pods that have logs here: each one's uid, and `namespace/name`.
pub fn pods_by_uid(facts: &Facts) -> Vec<(String, String)> {
    let pod = |folder: &String| folder.rsplit_once('_').map(|(name, uid)| (uid.to_owned(), name.replacen('_', "/", 1)));
    facts.host.list("/var/log/pods").unwrap_or_default().iter().filter_map(pod).collect()
}

/// The pods that the kubelet has lately failed to start. It tries a volume again after 2 minutes at the latest.
/// Where the cluster says that `all_run`, the log is not read.
pub fn stuck_pods(facts: &Facts, all_run: bool) -> Known<Vec<StuckPod>> {
    const MAX_LINES: &str = "5000";
    facts.host.recorded_or("the pods that the kubelet fails to start", || {
        if all_run {
            return Ok(Vec::new());
        }
        let service = kubelet::service(facts);
        let program = match services::init(facts) {
            Init::Systemd => {
                let unit = format!("_SYSTEMD_UNIT={service}.service");
                Program::new(
                    "journalctl",
                    ["--since=-5min", "--boot", "--all", "--quiet", "--output=short-iso", "--lines", MAX_LINES, &unit],
                )
            }
            _ => {
                let file = log_files(&service).into_iter().find(|file| facts.exists(file));
                Program::new(
                    "tail",
                    ["-n", MAX_LINES, &file.ok_or(Error::absent(format!("{service} has no log file")))?],
                )
            }
        };
        let mut reader = Reader::new(Some(true))?;
        reader.open(&format!("{LOG_OF}{service}"));
        program.stdout(facts.host.ask(&program)?)?.lines().for_each(|line| reader.read(line));
        Ok(reader.finish().stuck_pods)
    })
}
