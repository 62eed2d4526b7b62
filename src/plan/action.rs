//! Changes to the running host. They are stored in the journal, so their serialised form is part of its format.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Risk, Task};
use crate::facts::packages::Manager;
use crate::facts::services::Init;
use crate::values::{Arguments, Image, path, text};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Action {
    /// `systemctl daemon-reload`.
    Reload,
    LoadModule {
        name: String,
    },
    UnloadModule {
        name: String,
    },
    Mount {
        file_system: String,
        options: String,
        path: String,
    },
    Unmount {
        path: String,
    },
    Remount {
        path: String,
        options: String,
        writable: bool,
    },
    SetSysctl {
        key: String,
        value: String,
    },
    SwapOff {
        device: String,
    },
    SwapOn {
        device: String,
        priority: i32,
    },
    Start(Service),
    Restart(Service),
    Stop(Service),
    /// Starts or restarts a service, without waiting for it to come up.
    Launch(Service),
    RefreshPackages {
        manager: Manager,
    },
    /// Refused if the package manager's transaction has a higher risk class than `up_to`.
    InstallPackages {
        manager: Manager,
        packages: Vec<String>,
        hold: Vec<String>,
        up_to: Risk,
    },
    /// Saves a download as `files[0]`, or with `unpack`, the archive's members of those names. The files are new.
    Install {
        source: String,
        sums: Option<String>,
        unpack: bool,
        files: Vec<String>,
        mode: u32,
    },
    /// For an upgrade. It is never undone.
    Copy {
        from: String,
        to: String,
    },
    /// Writes the join token. The action does not hold it, so it stays out of the plan and the journal.
    StoreToken {
        path: String,
    },
    RemoveFile {
        path: String,
    },
    /// Renames a damaged file or folder, so that its program makes a new one. It is never put back.
    SetAside {
        path: String,
        to: String,
    },
    /// Stops a pod's sandbox. The kubelet makes another, and runs the init containers again.
    RestartPod {
        socket: String,
        uid: String,
        name: String,
    },
    RemoveImages {
        socket: String,
        ids: Vec<String>,
    },
    Run(Task),
    /// The operator's own. Its arguments may be secret, so only the program is kept, and it is never repeated.
    Command {
        program: String,
    },
    RebuildInitramfs {
        release: String,
    },
    /// Refused unless the default boot entry changes as `meant` says. An undo has `None`, and accepts any result.
    RegenerateGrub {
        config: String,
        meant: Option<BootChange>,
    },
    StepClock {
        seconds: i64,
    },
    /// `images` are the ones that the archive is expected to hold.
    Import {
        socket: String,
        archive: String,
        images: Vec<Image>,
    },
    /// With `first`, it runs before every other step of its round.
    Pull {
        socket: String,
        image: Image,
        first: bool,
    },
    Pin {
        socket: String,
        image: Image,
        pinned: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootChange {
    pub arguments: Arguments,
    /// The kernel to boot, if that changes.
    pub release: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    pub init: Init,
    /// For a runtime: wait until this socket answers, even if only with an error.
    pub cri_socket: Option<String>,
    /// Count an error from the CRI socket as a failed start.
    pub must_answer: bool,
}

impl Service {
    pub fn new(name: &str, init: Init) -> Self {
        Self { name: name.to_owned(), init, cri_socket: None, must_answer: false }
    }
}

impl Action {
    pub fn sysctl(key: &str, value: &str) -> Self {
        Self::SetSysctl { key: key.to_owned(), value: value.to_owned() }
    }

    pub fn set_aside(path: &str, now: jiff::Timestamp) -> Self {
        Self::SetAside { path: path.to_owned(), to: format!("{path}.damaged-{}", now.as_second()) }
    }

    pub fn service(&self) -> Option<&Service> {
        match self {
            Self::Start(service) | Self::Restart(service) | Self::Launch(service) | Self::Stop(service) => {
                Some(service)
            }
            _ => None,
        }
    }

    /// Whether its effect survives a reboot.
    pub fn lasts(&self) -> bool {
        matches!(
            self,
            Self::InstallPackages { .. }
                | Self::Install { .. }
                | Self::Import { .. }
                | Self::Pull { .. }
                | Self::StoreToken { .. }
                | Self::SetAside { .. }
                | Self::RemoveImages { .. }
                | Self::RebuildInitramfs { .. }
                | Self::RegenerateGrub { .. }
                | Self::Run(Task { lasts: true, .. })
        )
    }

    /// What an undo leaves in place, because something else may use it by then.
    pub fn remainder(&self) -> Option<String> {
        match self {
            Self::StepClock { .. } => Some("the corrected system clock".to_owned()),
            Self::Run(task) => task.leaves.clone(),
            Self::Command { program } => Some(format!("what {program} has changed")),
            Self::SetAside { path, to } => Some(format!("the damaged {path}, moved to {to}")),
            Self::RemoveImages { ids, .. } => Some(format!("{} removed", text::count(ids.len(), "image"))),
            Self::Pull { image, .. } => Some(format!("the image {image}")),
            Self::Import { archive, .. } => Some(format!("the images of {}", text::redact(archive))),
            Self::InstallPackages { packages, .. } => Some(format!("the packages {}", text::and_list(packages))),
            _ => None,
        }
    }

    /// Whether it sets kernel state. If such an action is needed twice, another program has reverted it.
    pub fn sets_a_state(&self) -> bool {
        matches!(self, Self::LoadModule { .. } | Self::Mount { .. } | Self::SetSysctl { .. } | Self::SwapOff { .. })
    }

    pub(super) fn usual_risk(&self) -> Risk {
        match self {
            Self::Restart(_)
            | Self::Stop(_)
            | Self::StepClock { .. }
            | Self::SwapOff { .. }
            | Self::Unmount { .. }
            | Self::RestartPod { .. }
            | Self::UnloadModule { .. } => Risk::Restart,
            Self::SetAside { .. } | Self::RemoveImages { .. } => Risk::Destructive,
            _ => Risk::Safe,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Reload => write!(f, "reload systemd"),
            Self::LoadModule { name } => write!(f, "load the module {name}"),
            Self::UnloadModule { name } => write!(f, "unload the module {name}"),
            Self::Mount { file_system, path, .. } => write!(f, "mount {file_system} on {path}"),
            Self::Unmount { path } => write!(f, "unmount {path}"),
            Self::Remount { path, writable, .. } => {
                write!(f, "make {path} {}", if *writable { "writable" } else { "read-only" })
            }
            Self::SetSysctl { key, value } => write!(f, "set {key} to {value}"),
            Self::SwapOff { device } => write!(f, "turn off swap on {device}"),
            Self::SwapOn { device, .. } => write!(f, "turn on swap on {device}"),
            Self::Start(service) | Self::Launch(service) => write!(f, "start {}", service.name),
            Self::Restart(service) => write!(f, "restart {}", service.name),
            Self::Stop(service) => write!(f, "stop {}", service.name),
            Self::RefreshPackages { manager } => write!(f, "refresh the package lists of {}", manager.program()),
            Self::InstallPackages { packages, .. } => write!(f, "install the packages {}", text::and_list(packages)),
            Self::Install { source, unpack: true, files, .. } => {
                let folder = path::parent(files.first().map_or("", String::as_str));
                write!(f, "unpack {} into {folder}", text::redact(source))
            }
            Self::Install { source, files, .. } => {
                write!(f, "install {} as {}", text::redact(source), text::and_list(files))
            }
            Self::Copy { from, to } => write!(f, "copy {from} to {to}"),
            Self::StoreToken { path } => write!(f, "store the token in {path}"),
            Self::RemoveFile { path } => write!(f, "remove {path}"),
            Self::SetAside { path, .. } => write!(f, "move {path} aside"),
            Self::RestartPod { name, .. } => write!(f, "restart the pod {name}"),
            Self::RemoveImages { ids, .. } => write!(f, "remove {}", text::count(ids.len(), "unused image")),
            Self::RegenerateGrub { config, .. } => write!(f, "regenerate {config}"),
            Self::StepClock { seconds } => write!(f, "adjust the system clock by {seconds} s"),
            Self::Run(task) => write!(f, "run `{}`", task.command.join(" ")),
            Self::Command { program } => write!(f, "run {program}"),
            Self::RebuildInitramfs { release } => write!(f, "rebuild the initramfs of {release}"),
            Self::Import { archive, .. } => write!(f, "import the images of {}", text::redact(archive)),
            Self::Pull { image, .. } => write!(f, "pull {image}"),
            Self::Pin { image, pinned, .. } => write!(f, "{} {image}", if *pinned { "pin" } else { "unpin" }),
        }
    }
}
