//! What programs say of themselves, such as their version. Starting a kubelet costs more than all checks together,
//! so a run that changes the host keeps the answers, and they hold for as long as the files stay the same.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use crate::host::snapshot::recording::Recorder;
use crate::host::{Content, Guard, Host, Node, STATE, locked, trace};
use crate::values::{Known, path};

/// A program that has lost one of its libraries no longer runs, though its own file is the same.
const LIBRARY_FOLDERS: [&str; 5] =
    ["/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu"];
/// dpkg writes a package's list of files right after it has put the last of them in place.
const UNPACKING_SECONDS: i64 = 600;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Report {
    program: String,
    stamp: String,
    output: String,
}

/// By command line. They are read from the state folder when the first is needed.
#[derive(Default)]
pub(in crate::host) struct SelfReports(OnceLock<Mutex<BTreeMap<String, Report>>>);

fn file() -> String {
    format!("{STATE}/programs.json")
}

/// It is a cache: where it cannot be read, as without root, the programs are asked.
fn stored() -> BTreeMap<String, Report> {
    let bytes = trace::io("read", &file(), || fs::read(file())).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

/// `None` also on a mount with `noexec`.
fn executable(program: &str) -> Option<Metadata> {
    access(program, AccessFlags::X_OK).ok().and_then(|()| fs::metadata(program).ok())
}

/// Any write, `chmod` or new label changes a file's ctime, and no program can set that back.
fn stamp(host: &Host, program: &str) -> Option<String> {
    let own = executable(program)?;
    // Locating a folder fails, and does not hang, where it is on a dead mount.
    let folders: Vec<_> = LIBRARY_FOLDERS.iter().map(|folder| host.locate(folder, true).ok()).collect::<Option<_>>()?;
    let libraries = folders.iter().flat_map(fs::metadata).map(|folder| (folder.mtime(), folder.mtime_nsec()));
    Some(format!("{:?}", (own.ino(), own.len(), own.ctime(), own.ctime_nsec(), libraries.max())))
}

impl Host {
    /// What this very file has printed for these arguments.
    pub fn self_report(&self, program: &str, args: &[&str]) -> Option<String> {
        let reports = self.live.then(|| self.self_reports.0.get_or_init(|| stored().into()))?;
        let report = locked(reports).get(&format!("{program} {}", args.join(" "))).cloned()?;
        (stamp(self, program)? == report.stamp).then_some(report.output)
    }

    /// Runs `ask`, and notes its answer for [`Host::self_report`].
    pub fn noting_self_report(
        &self,
        program: &str,
        args: &[&str],
        ask: impl FnOnce() -> Known<String>,
    ) -> Known<String> {
        // Taken first: the file may be replaced while it runs.
        let stamp = self.live.then(|| stamp(self, program)).flatten();
        let output = ask()?;
        if let Some((reports, stamp)) = self.self_reports.0.get().zip(stamp) {
            let report = Report { program: program.to_owned(), stamp, output: output.clone() };
            locked(reports).insert(format!("{program} {}", args.join(" ")), report);
        }
        Ok(output)
    }

    /// Whether a program is the file that dpkg has installed for a package, untouched since, and a process runs it. An
    /// installed one need not run: it may be built for a later glibc.
    pub fn runs_as_dpkg_installed_it(&self, program: &str, package: &str) -> bool {
        // A snapshot keeps the program's own answer.
        self.live
            && matches!(self.recorder, Recorder::None)
            && is_as_listed(program, &format!("/var/lib/dpkg/info/{package}.list"), "/var/lib/dpkg/diversions")
            && is_running(program)
    }

    /// The answer of a script, or of a launcher such as snap, depends on other files.
    fn speaks_for_itself(&self, program: &str) -> bool {
        let is_named_so =
            |file: String| [path::name(program), "xtables-"].iter().any(|name| path::name(&file).starts_with(name));
        self.canonical(program).is_ok_and(is_named_so)
            && self.start_of(program, 4).is_ok_and(|start| start.is_some_and(|start| start == b"\x7fELF"))
    }
}

fn is_as_listed(program: &str, list: &str, diversions: &str) -> bool {
    let names_it = |file| fs::read_to_string(file).is_ok_and(|text| text.lines().any(|line| line == program));
    let Some((own, listed)) = executable(program).zip(fs::metadata(list).ok()) else { return false };
    (own.ctime(), own.ctime_nsec()) <= (listed.mtime(), listed.mtime_nsec())
        && listed.mtime() - own.ctime() < UNPACKING_SECONDS
        && own.len() > 0
        && !fs::symlink_metadata(program).is_ok_and(|own| own.is_symlink())
        && names_it(list)
        && !names_it(diversions)
}

fn is_running(program: &str) -> bool {
    let identity = |file: &Path| fs::metadata(file).ok().map(|own| (own.dev(), own.ino()));
    // By its name first, since another process's program may lie on a mount that hangs.
    let runs_it = |link: PathBuf| {
        fs::read_link(&link).is_ok_and(|own| own == Path::new(program)) && identity(&link) == identity(program.as_ref())
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().map(|process| process.path().join("exe")).any(runs_it)
}

impl Guard<'_> {
    /// Writes nothing where the file has them all.
    pub fn keep_self_reports(&self) -> Known<()> {
        let Some(reports) = self.host().self_reports.0.get() else { return Ok(()) };
        let mut reports = locked(reports).clone();
        reports.retain(|_, report| self.host().speaks_for_itself(&report.program));
        if reports == stored() {
            return Ok(());
        }
        let content = Content::default().with_text(serde_json::json!(reports).to_string()).with_mode(0o600);
        self.put(&file(), &Node::File(content))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;

    use super::*;

    /// Longer than the kernel's tick, by which it stamps files.
    const TICK: Duration = Duration::from_millis(20);

    fn install(file: &str, content: &[u8]) {
        std::thread::sleep(TICK);
        fs::write(file, content).unwrap();
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[test]
    fn a_report_holds_until_the_file_changes_though_its_size_and_mtime_stay() {
        let folder = tempfile::tempdir().unwrap();
        let (host, kubelet) = (Host::live(), &format!("{}/kubelet", folder.path().display()));
        install(kubelet, b"\x7fELF1");
        assert_eq!(host.self_report(kubelet, &["--version"]), None);
        host.noting_self_report(kubelet, &["--version"], || Ok("v1.34.3".into())).unwrap();
        assert_eq!(host.self_report(kubelet, &["--version"]).unwrap(), "v1.34.3");
        assert_eq!(host.self_report(kubelet, &["--help"]), None);
        let modified = fs::metadata(kubelet).unwrap().modified().unwrap();
        install(kubelet, b"\x7fELF2");
        fs::File::open(kubelet).unwrap().set_modified(modified).unwrap();
        assert_eq!(host.self_report(kubelet, &["--version"]), None);
    }

    #[test]
    fn the_report_of_a_script_or_a_launcher_is_not_kept() {
        let folder = tempfile::tempdir().unwrap();
        let [script, snap, link] =
            ["kubeadm", "snap", "kubelet"].map(|name| format!("{}/{name}", folder.path().display()));
        install(&script, b"#!/bin/sh");
        install(&snap, b"\x7fELF");
        std::os::unix::fs::symlink(&snap, &link).unwrap();
        assert_eq!([script, snap, link].map(|file| Host::live().speaks_for_itself(&file)), [false, true, false]);
    }

    #[test]
    fn a_file_that_was_replaced_or_diverted_is_not_the_packaged_one() {
        let folder = tempfile::tempdir().unwrap();
        let [kubelet, list, diversions] =
            ["kubelet", "list", "diversions"].map(|name| format!("{}/{name}", folder.path().display()));
        install(&kubelet, b"\x7fELF");
        install(&list, b"/usr/bin/other\n");
        assert!(!is_as_listed(&kubelet, &list, &diversions));
        install(&list, format!("/.\n{kubelet}\n").as_bytes());
        assert!(is_as_listed(&kubelet, &list, &diversions) && !is_running(&kubelet));
        assert!(is_running(std::env::current_exe().unwrap().to_str().unwrap()));
        assert!(!is_as_listed(&kubelet, &list, &list));
        install(&kubelet, b"\x7fELF");
        assert!(!is_as_listed(&kubelet, &list, &diversions));
    }
}
