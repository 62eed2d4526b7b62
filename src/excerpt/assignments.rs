//! Files of `Key=value`: variables, units, and the like.

use super::words::{self, QUOTES, blank, is_comment, lists};
use super::{Sought, commands, kernel};
use crate::values::masking::{self, MASK};
use crate::values::{digest, url};

const VARIABLES: &str = "PATH ID ID_LIKE VERSION_ID PRETTY_NAME SELINUX SELINUXTYPE ENABLED DEFAULT_INPUT_POLICY \
    IPT_SYSCTL FLANNEL_SUBNET DefaultZone ResourceDisk.Format ResourceDisk.EnableSwap reapply_sysctl rc_cgroup_mode GRUB_DEFAULT \
    GRUB_ENABLE_BLSCFG saved_entry next_entry default U_BOOT_DEFAULT NO_PROXY no_proxy K3S_URL K3S_CONFIG_FILE \
    NM_CLOUD_SETUP_EC2 \
    NM_CLOUD_SETUP_GCP NM_CLOUD_SETUP_AZURE NM_CLOUD_SETUP_ALIYUN NM_CLOUD_SETUP_OCI";
const PROXIES: &str = "HTTP_PROXY HTTPS_PROXY http_proxy https_proxy";
const KERNEL_ARGUMENTS: &str =
    "GRUB_CMDLINE_LINUX GRUB_CMDLINE_LINUX_DEFAULT kernelopts tuned_params default_kernel_opts U_BOOT_PARAMETERS";
const COMMANDS: &str = "KUBELET_EXTRA_ARGS KUBELET_KUBEADM_ARGS command command_args containerd_opts";
const UNIT_SECTIONS: &str = "[Unit] [Service] [Install] [Swap] [Manager]";
const UNIT_KEYS: &str = "Type WantedBy What";
const NODE_UNIT_KEYS: &str = "KillMode LimitNOFILE TasksMax EnvironmentFile";
/// By section. A section's name is matched by its start.
const INI_KEYS: &[(&str, &str)] = &[
    ("[connection]", "interface-name zone"),
    ("[keyfile]", "unmanaged-devices unmanaged-devices+"),
    ("[Match]", "Name OriginalName Type Kind Driver"),
    ("[Link]", "Unmanaged MACAddressPolicy"),
    ("[Network]", "ManageForeignRoutingPolicyRules ManageForeignRoutes IPv4Forwarding"),
    ("[General]", "NetworkInterfaceBlacklist"),
    ("[zram", "fs-type mount-point zram-size host-memory-limit"),
];

/// What is kept of a variable's value. `None` for one that no check uses.
fn variable(name: &str, value: &str, sought: &Sought) -> Option<String> {
    let name = name.trim().trim_start_matches("export ").trim_end_matches('+').trim_start_matches("CONTAINERD_");
    let of_k3s = name.strip_prefix("K3S_").map(|key| key.to_lowercase().replace('_', "-"));
    Some(match name {
        _ if lists(PROXIES, name) => words::each(&proxy(value), |word| Some(url::hide_path(word))),
        _ if lists(VARIABLES, name) => words::all(value),
        // After a boolean flag, the variable holds further arguments and not a value.
        _ if sought.contains(&format!("${name}")) => {
            match value.trim_matches(QUOTES).split_whitespace().collect::<Vec<_>>()[..] {
                [word] if !word.starts_with('-') => words::all(value),
                _ => commands::command(value),
            }
        }
        _ if lists(KERNEL_ARGUMENTS, name) => kernel::arguments(value),
        _ if lists(COMMANDS, name) || commands::has_a_flag(value) => commands::command(value),
        _ => {
            let key = of_k3s.filter(|key| commands::flag(key, "").is_some())?;
            words::each(value, |word| commands::flag(&key, word))
        }
    })
}

/// A proxy URL without its login, whose password may hold any character.
fn proxy(value: &str) -> String {
    match masking::split_login(value.trim_start_matches(QUOTES)).filter(|_| !value.contains('\n')) {
        Some((scheme, _, rest)) => {
            let quote = &value[..value.len() - value.trim_start_matches(QUOTES).len()];
            format!("{quote}{scheme}{MASK}@{}", words::first(&rest.replace(';', " "), 1))
        }
        None if value.contains('@') => words::none(value),
        None => words::all(value),
    }
}

/// A file that a shell or systemd reads.
pub(super) fn variables(text: &str, sought: &Sought) -> String {
    let (mut kept, mut rest) = (Vec::new(), Some(text));
    while let Some(text) = rest {
        let line = text.split('\n').next().unwrap_or_default();
        let assignment = line.split_once('=').filter(|_| !is_comment(line));
        let (end, open_quote) = assignment.map_or((line.len(), None), |(name, _)| value_end(text, name.len() + 1));
        kept.push(match assignment {
            Some((name, _)) => {
                let value = &text[name.len() + 1..end];
                let is_a_name = name.trim().trim_start_matches("export ").split_whitespace().count() == 1;
                match (variable(name, value, sought).filter(|_| is_a_name), open_quote) {
                    (Some(value), _) => format!("{name}={value}"),
                    (None, Some(quote)) => format!("{MASK}={quote}"),
                    (None, None) => blank(value),
                }
            }
            None if is_comment(line) || line.trim().is_empty() => String::new(),
            None => MASK.to_owned(),
        });
        rest = text.get(end + 1..);
    }
    kept.join("\n")
}

/// Where the value that starts at `from` ends, and the quote that it never closes.
fn value_end(text: &str, from: usize) -> (usize, Option<char>) {
    let has_quotes = text[from..].trim_start_matches([' ', '\t']).starts_with(QUOTES);
    let (mut quote, mut is_escaped, mut has_ended) = (None, false, false);
    for (at, next) in text[from..].char_indices() {
        match (next, quote) {
            _ if std::mem::take(&mut is_escaped) => {}
            ('\n', None) => return (from + at, None),
            ('#', None) => has_ended = true,
            ('\\', None | Some('"')) => is_escaped = true,
            (_, Some(open)) if next == open => quote = None,
            ('"' | '\'', None) if has_quotes && !has_ended => quote = Some(next),
            _ => {}
        }
    }
    (text.len(), quote)
}

/// Each line with those that a backslash joins to it. A comment among them is a bare `#`.
pub(super) fn statements(text: &str) -> Vec<String> {
    let (mut all, mut goes_on) = (Vec::<String>::new(), false);
    for line in text.split('\n') {
        match all.last_mut().filter(|_| goes_on) {
            Some(last) => last.extend(["\n", if is_comment(line) { "#" } else { line }]),
            None => all.push(if is_comment(line) { "" } else { line }.to_owned()),
        }
        goes_on = if is_comment(line) { goes_on } else { line.trim_end().ends_with('\\') };
    }
    all
}

pub(super) fn unit(text: &str, is_the_nodes: bool, sought: &Sought) -> String {
    let cut = |statement: &String| {
        let Some((key, value)) = statement.split_once('=') else {
            return lists(UNIT_SECTIONS, statement.trim()).then(|| statement.trim().to_owned());
        };
        let value = match key.trim() {
            key if lists(UNIT_KEYS, key) || is_the_nodes && lists(NODE_UNIT_KEYS, key) => words::all(value),
            "Wants" | "Requires" | "BindsTo" => {
                words::each(value, |unit| (unit == "containerd.service").then(|| unit.into()))
            }
            "Environment" | "DefaultEnvironment" if is_the_nodes => environment(value, sought),
            "ExecStart" | "ExecStartPre" | "ExecStartPost" if is_the_nodes => commands::start(value),
            "ExecStart" if value.trim().is_empty() => String::new(),
            // Each line is searched by itself, and an empty value would reset the list.
            key if key.starts_with("Exec") => {
                let signs = words::each_line(value, |line| commands::signs(line, &Sought::new()));
                let lines = signs.split('\n').map(|line| if line.is_empty() { MASK } else { line });
                let has_signs = !signs.trim().is_empty();
                (has_signs || key == "ExecStart").then(|| lines.collect::<Vec<_>>().join(" \\\n"))?
            }
            _ => return None,
        };
        Some(format!("{key}={value}"))
    };
    statements(text).iter().map(|one| cut(one).unwrap_or_else(|| blank(one))).collect::<Vec<_>>().join("\n")
}

/// `A=1 "B=2 3"`.
fn environment(value: &str, sought: &Sought) -> String {
    let (mut quote, mut is_escaped) = (None, false);
    let ends_an_item = |next: char| {
        match (next, quote) {
            _ if std::mem::take(&mut is_escaped) && next != '\n' => return false,
            ('\\', _) => is_escaped = true,
            (_, Some(open)) if next == open => quote = None,
            ('"' | '\'', None) => quote = Some(next),
            _ => {}
        }
        next.is_whitespace() && quote.is_none()
    };
    let item = |item: &str| {
        let (name, value) = item.split_once('=').filter(|(name, _)| !name.contains(char::is_whitespace))?;
        Some(format!("{name}={}", variable(name.trim_start_matches(QUOTES), value, sought)?))
    };
    value.split_inclusive(ends_an_item).map(|own| item(own).unwrap_or_else(|| words::none(own))).collect()
}

pub(super) fn ini(text: &str) -> String {
    let mut section = None;
    words::each_line(text, |line| {
        let line = line.trim();
        if line.starts_with('[') {
            section = INI_KEYS.iter().find(|(name, _)| line.starts_with(name));
            return section.map(|_| words::first(line, 1));
        }
        let ((name, keys), (key, value)) = section.zip(line.split_once('='))?;
        match *name {
            _ if lists(keys, key.trim()) => Some(format!("{key}={}", words::each(value, |word| Some(word.into())))),
            // A further condition narrows the match.
            "[Match]" => Some(format!("{MASK}={}", if value.trim() == "*" { "*" } else { MASK })),
            _ => None,
        }
    })
}

/// Any section of a profile may set sysctls. Sections are merged by name, so one of the user's gets a name that stands for it.
pub(super) fn tuned(text: &str) -> String {
    words::each_line(text, |line| {
        let line = line.trim();
        if let Some(name) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let is_hidden =
                name.strip_prefix(MASK).is_some_and(|sum| sum.len() == 4 && u16::from_str_radix(sum, 16).is_ok());
            let is_kept = lists("main sysctl", name) || is_hidden;
            return Some(if is_kept { line.to_owned() } else { format!("[{MASK}{}]", &digest::sha256(name)[..4]) });
        }
        let (key, value) = line.split_once('=')?;
        let kept = |is_kept: fn(&str) -> bool| {
            Some(format!("{key}={}", words::each(value, |word| is_kept(word).then(|| word.into()))))
        };
        match key.trim() {
            "include" => kept(|_| true),
            "type" | "enabled" | "replace" => kept(|word| lists("sysctl true True 1", word)),
            "uname_regex" | "cpuinfo_regex" => kept(|_| false),
            "drop" => kept(|word| word.split_terminator([',', ';']).all(kernel::is_a_parameter)),
            _ => kernel::sysctl(line),
        }
    })
}
