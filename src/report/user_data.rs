//! cloud-init's user-data for a host that joins at first boot. `docs/cloud-init.md` says why it has this shape.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::apply::Resume;
use crate::settings::Portable;
use crate::values::{Error, Known};

/// EC2's limit, the lowest of the large clouds'.
const MAX_BYTES: usize = 16 << 10;
const FIRST_BOOT: &str = "/etc/nodeready/first-boot";
const AFTER_THE_REBOOT: &str = "/var/lib/cloud/scripts/per-boot/nodeready-resume";
const REBOOT_FLAG: &str = "/run/nodeready-reboot";

pub struct UserData<'a> {
    pub settings: Portable,
    /// The binary's URL and checksum, unless it is in the image.
    pub download: Option<(&'a str, &'a str)>,
    pub may_reboot: bool,
    /// Further arguments for `join`.
    pub words: Vec<String>,
}

impl UserData<'_> {
    pub fn render(&self) -> Known<String> {
        let (first_boot, resume) = (self.first_boot()?, after_the_reboot());
        let settings = self.settings.files.iter().map(|(path, text)| (path.as_str(), "0600", text.expose()));
        let scripts = [(FIRST_BOOT, "0700", first_boot.as_str()), (AFTER_THE_REBOOT, "0700", resume.as_str())];
        let files: Vec<_> = settings.chain(scripts.into_iter().take(1 + usize::from(self.may_reboot))).collect();
        let whole = |is_packed| {
            let files: String = files.iter().map(|(path, mode, text)| file(path, mode, text, is_packed)).collect();
            let reboot = format!("power_state:\n  mode: reboot\n  condition: [test, -e, {REBOOT_FLAG}]\n");
            format!(
                "#cloud-config\n# Written by `nodeready cloud-init`. Lines of your own may go before or after ours in runcmd.\n\
                 merge_how: list(append)+dict(no_replace,recurse_list)+str()\nwrite_files:\n{files}\
                 runcmd:\n  # Only the status at the end counts, so a failure is kept until then.\n  - sh {FIRST_BOOT} || trap 'exit 1' EXIT\n{}",
                if self.may_reboot { &reboot } else { "" }
            )
        };
        let (plain, packed) = (whole(false), whole(true));
        let size = packed.len();
        [plain, packed].into_iter().find(|text| text.len() < MAX_BYTES).ok_or(Error::usage(format!(
            "the user-data takes {size} bytes even when compressed, and clouds allow {MAX_BYTES}: put the large files \
             in the image"
        )))
    }

    fn first_boot(&self) -> Known<String> {
        let quote = |word: &str| shlex::try_quote(word).map(String::from).map_err(Error::usage);
        let (url, sum) = self.download.unwrap_or_default();
        let reboot = ["--reboot-flag", REBOOT_FLAG].into_iter().filter(|_| self.may_reboot);
        let words = ["--yes"].into_iter().chain(reboot).chain(self.words.iter().map(String::as_str));
        let ending =
            if self.may_reboot { " || [ $? = 3 ] # 3 asks for a reboot, which cloud-init makes last" } else { "" };
        let values = [quote(url)?, quote(sum)?, words.map(quote).collect::<Known<Vec<_>>>()?.join(" ") + ending];
        // In one pass, so that a value is never taken for a marker.
        let mut values = values.iter().map(String::as_str);
        let parts = include_str!("first-boot.sh").split('@').enumerate();
        Ok(parts.map(|(at, part)| if at % 2 == 0 { part } else { values.next().unwrap_or_default() }).collect())
    }
}

fn after_the_reboot() -> String {
    format!(
        "#!/bin/sh\n# Carries on with the join after its reboot, so that cloud-init's status shows how it ends.\n\
         [ -e {} ] || exit 0\nrm -f \"$0\"\nPATH=/usr/local/bin:$PATH:/opt/bin\nnodeready resume || [ $? = 3 ]\n",
        Resume::run_file()
    )
}

/// An item of `write_files`: plain text if YAML keeps it unchanged, else gzip in base64.
fn file(path: &str, mode: &str, text: &str, is_packed: bool) -> String {
    let head = format!("  - path: {}\n    permissions: '{mode}'\n", json!(path));
    let is_plain = text.chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic())
        && text.starts_with(|c: char| c.is_ascii_graphic());
    if is_plain && !is_packed {
        let lines: String =
            text.lines().map(|line| if line.is_empty() { "\n".into() } else { format!("      {line}\n") }).collect();
        return format!("{head}    content: |\n{lines}");
    }
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    // Writing to memory cannot fail.
    let bytes = packer.write_all(text.as_bytes()).and_then(|()| packer.finish()).unwrap_or_default();
    format!("{head}    encoding: gz+b64\n    content: {}\n", BASE64_STANDARD.encode(bytes))
}
