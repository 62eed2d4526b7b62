//! Takes one step, and verifies it. A step that is already in effect does nothing.

use std::sync::Mutex;
use std::time::Duration;

use super::{grub, images, initramfs, packages, services};
use crate::facts::modules::{self, Presence};
use crate::facts::packages::Manager;
use crate::facts::sysctl::{self, key_path};
use crate::facts::{Facts, mounts, swap};
use crate::host::cri::Stored;
use crate::host::download::Download;
use crate::host::{Attributes, Content, Guard, Host, Node, Program, locked};
use crate::node::containerd;
use crate::plan::{Action, Planned};
use crate::settings::Settings;
use crate::values::{Error, Known, text};

/// Turning swap off reads it all back from disk.
const SWAP_DEADLINE: Duration = Duration::from_secs(30 * 60);
const PROGRAM_DEADLINE: Duration = Duration::from_secs(120);
const TASK_DEADLINE: Duration = Duration::from_secs(10 * 60);

/// Carries out steps. It has the settings so that it can gather facts again after each.
pub struct Executor<'a> {
    pub guard: Guard<'a>,
    pub settings: &'a Settings,
    /// Why the last refresh of the package lists has failed, if it has.
    pub failed_refresh: Mutex<Option<Error>>,
    /// Those that are under way for later steps of this round.
    downloads: Mutex<Vec<(Action, Download)>>,
}

pub fn has_changed(path: &str) -> Error {
    Error::failed(format!("{path} has changed since it was read, and was left as it is"))
}

impl<'a> Executor<'a> {
    pub fn lock(host: &'a Host, settings: &'a Settings) -> Known<Self> {
        Ok(Self {
            guard: host.lock(settings.lock_timeout)?,
            settings,
            failed_refresh: Mutex::default(),
            downloads: Mutex::default(),
        })
    }

    pub fn facts(&self) -> Facts<'_> {
        Facts::new(self.guard.host(), self.settings)
    }

    pub fn run(&self, program: &str, args: &[&str]) -> Known<()> {
        self.stdout_of(program, args).map(drop)
    }

    pub fn stdout_of(&self, program: &str, args: &[&str]) -> Known<String> {
        let deadline = if program == "swapoff" { SWAP_DEADLINE } else { PROGRAM_DEADLINE };
        let program = Program::new(program, args.iter().copied()).within(deadline);
        program.stdout(self.guard.run(&program)?)
    }

    /// For a program that would leave the host worse off if it were killed.
    pub fn run_to_its_end(&self, program: &Program) -> Known<()> {
        let output = self.guard.run(&program.clone().however_long())?;
        program.stdout(output).map(drop).map_err(|why| why.reworded(text::redact))
    }

    /// Without `attributes`, an existing file keeps its owner, mode and labels.
    pub fn write(&self, path: &str, before: &Node, after: &Node, attributes: Option<&Attributes>) -> Known<()> {
        let host = self.guard.host();
        match host.node(path)? {
            current if current == *after => return Ok(()),
            current if current != *before => return Err(has_changed(path)),
            _ => self.guard.put_with(path, after, attributes)?,
        }
        if *before == Node::Absent && attributes.is_none() {
            self.label(&[path]);
        }
        if host.node(path)? != *after {
            return Err(Error::failed(format!("{path} does not hold what was written")));
        }
        Ok(())
    }

    /// SELinux gives a new file its folder's label, with which a downloaded containerd would run in the wrong domain.
    /// That label stays where this fails, as on a file system that has none.
    fn label(&self, paths: &[&str]) {
        let facts = self.facts();
        if facts.is_running_system() && facts.exists("/sys/fs/selinux/enforce") {
            self.run("restorecon", &[&["-i", "--"], paths].concat()).ok();
        }
    }

    pub fn act(&self, action: &Action) -> Known<()> {
        if self.holds(action)? == Some(true) {
            return Ok(());
        }
        let guard = &self.guard;
        match action {
            Action::Reload => self.run("systemctl", &["daemon-reload"]),
            Action::LoadModule { name } => self.run("modprobe", &["--", name]),
            Action::UnloadModule { name } => self.run("rmmod", &["--", name]),
            Action::Mount { file_system, options, path } => guard.mount(file_system, options, path),
            Action::Unmount { path } => guard.unmount(path),
            Action::Remount { path, options, writable } => guard.remount(path, options, *writable),
            Action::SetSysctl { key, value } => guard.set_kernel_value(&format!("/proc/sys/{}", key_path(key)), value),
            Action::SwapOff { device } => self.run("swapoff", &[device]),
            // A negative priority was assigned by the kernel, which is left to do so again.
            Action::SwapOn { device, priority: ..0 } => self.run("swapon", &[device]),
            Action::SwapOn { device, priority } => self.run("swapon", &["-p", &priority.to_string(), device]),
            Action::Start(service) | Action::Restart(service) => services::restart(self, service),
            Action::Stop(service) => services::control(self, service, "stop"),
            Action::Launch(service) => services::launch(self, service),
            Action::RefreshPackages { manager } => packages::refresh(self, *manager),
            Action::InstallPackages { manager, packages, hold, up_to } => {
                packages::install(self, *manager, packages, hold, *up_to)
            }
            Action::Install { source, sums, unpack, files, mode } => guard
                .install(self.download(action, source, sums.as_deref())?, *unpack, files, *mode)
                .map(|()| self.label(&Vec::from_iter(files.iter().map(String::as_str)))),
            Action::Run(task) => {
                let program = Program::from_words(&task.command).within(TASK_DEADLINE).reading(task.input.clone());
                match Manager::ALL.into_iter().find(|one| task.command.first().is_some_and(|own| own == one.program()))
                {
                    Some(manager) => packages::run(self, manager, &program),
                    None => program.stdout(guard.run(&program)?).map(drop),
                }
            }
            Action::Command { program } => Err(Error::failed(format!("the arguments of {program} are not kept"))),
            Action::RegenerateGrub { config, meant } => grub::regenerate(self, config, meant.as_ref()),
            Action::StepClock { seconds } => guard.step_clock(*seconds),
            Action::RebuildInitramfs { release } => initramfs::rebuild(self, release),
            Action::Copy { from, to } => guard.copy(from, to),
            Action::StoreToken { path } => self.store_token(path),
            Action::RemoveFile { path } => guard.put(path, &Node::Absent),
            Action::SetAside { path, to } => guard.rename(path, to),
            Action::RestartPod { socket, uid, .. } => guard.stop_pod(socket, uid),
            Action::RemoveImages { socket, ids } => guard.remove_images(socket, ids),
            Action::Import { socket, archive, images } => images::import(self, socket, archive, images),
            Action::Pull { socket, image, .. } => images::pull(self, socket, image),
            Action::Pin { socket, image, pinned } => guard.pin(socket, image, *pinned),
        }?;
        match self.holds(action)? {
            Some(false) => Err(Error::failed("it reported success, but had no effect")),
            _ => Ok(()),
        }
    }

    /// Starts the downloads of these steps side by side. One that cannot be started is tried again at its step.
    pub fn start_downloads(&self, steps: &[Planned]) {
        let start = |action: &Action| match action {
            Action::Install { source, sums, .. } => {
                Some((action.clone(), self.guard.start_download(source, sums.as_deref()).ok()?))
            }
            _ => None,
        };
        *locked(&self.downloads) = steps.iter().filter_map(|planned| start(planned.step.action()?)).collect();
    }

    fn download(&self, action: &Action, source: &str, sums: Option<&str>) -> Known<Download> {
        let started = locked(&self.downloads).extract_if(.., |(own, _)| own == action).next();
        started.map_or_else(|| self.guard.start_download(source, sums), |(_, download)| Ok(download))
    }

    fn store_token(&self, path: &str) -> Known<()> {
        let token = self.settings.token.as_ref().ok_or(Error::absent("no token is given"))?.get()?;
        let content = Content::default().with_text(format!("{}\n", token.expose())).with_mode(0o600);
        self.guard.put(path, &Node::File(content))
    }

    /// Whether the host is as the action would leave it. `None` for one that verifies itself.
    fn holds(&self, action: &Action) -> Known<Option<bool>> {
        let facts = &self.facts();
        let mount = |path: &str| mounts::all(facts).map(|all| all.iter().rfind(|mount| mount.point == path).cloned());
        let swaps_on = |device: &str| swap::active(facts).map(|areas| areas.iter().any(|area| area.device == device));
        let is_pinned = |image| containerd::stored(facts, image).map(|stored| stored == Stored::Pinned);
        Ok(Some(match action {
            Action::LoadModule { name } => {
                modules::find(facts, name).map(|module| module.loaded || module.presence == Presence::BuiltIn)?
            }
            Action::UnloadModule { name } => !modules::loaded(facts).contains_key(name),
            Action::Mount { file_system, path, .. } => mount(path)?.is_some_and(|mount| mount.kind == *file_system),
            Action::Remount { path, writable, .. } => mount(path)?.is_some_and(|mount| mount.read_only != *writable),
            Action::SetSysctl { key, value } => {
                sysctl::current(facts, key)?.is_some_and(|sysctl| sysctl.value == *value)
            }
            Action::SwapOff { device } => !swaps_on(device)?,
            Action::SwapOn { device, .. } => swaps_on(device)?,
            Action::RemoveFile { path } => !facts.exists(path),
            Action::Pull { image, .. } => containerd::stored(facts, image)? != Stored::No,
            // CRI shows a new label only after a moment, so a mismatch here does not mean that the action failed.
            Action::Pin { image, pinned, .. } if is_pinned(image)? == *pinned => true,
            _ => return Ok(None),
        }))
    }
}
