//! Command lines and scripts.

use super::Sought;
use super::words::{self, lists};
use crate::values::masking::MASK;
use crate::values::path;

/// The kubelet, containerd and k3s flags whose values checks use. k3s's are also the keys of its config.
const FLAGS: &str = "cgroup-driver cloud-config cloud-provider cluster-dns cni-bin-dir cni-conf-dir config config-dir \
    container-runtime container-runtime-endpoint eviction-hard fail-cgroupv1 fail-swap-on feature-gates \
    healthz-bind-address healthz-port hostname-override image-gc-high-threshold keep-terminated-pod-volumes \
    kube-reserved kubeconfig bootstrap-kubeconfig local-storage-capacity-isolation max-pods network-plugin node-ip \
    pod-infra-container-image pod-max-pids pods-per-core port protect-kernel-defaults reserved-cpus resolv-conf \
    root-dir system-reserved address \
    agent-http-proxy-allowed cluster-cidr data-dir default-local-storage-path default-runtime docker flannel-backend \
    disable-default-registry-endpoint nonroot-devices \
    flannel-external-ip flannel-iface lb-server-port node-external-ip node-name pause-image prefer-bundled-bin \
    private-registry selinux server service-cidr snapshotter system-default-registry \
    disable-agent disable-apiserver-lb disable-etcd https-listen-port with-node-id";
/// By k3s's pkg/cli/cmds.
pub const K3S_SHORT_FLAGS: &[(&str, &str)] =
    &[("server", "s"), ("token", "t"), ("node-ip", "i"), ("config", "c"), ("data-dir", "d")];
/// Checks only need to know that these are set.
const GIVEN: &str = "token token-file agent-token agent-token-file datastore-endpoint vpn-auth vpn-auth-file";
const PROGRAMS: &str = "containerd kubelet k3s modprobe swapoff mount ln mknod";
/// What is searched for in units, udev's rules and start scripts.
const SIGNS: &str = "create-device-nodes ub-device-create nvidia-modprobe create-uvm-dev-node create-dev-char-symlinks \
    mig-parted mig-manager -cgi /dev/kmsg --make-rshared --make-shared tx-checksum-ip-generic tx-udp_tnl-segmentation \
    SYSTEMD_WANTS SW_MNG $nrconf{restart} APT::Periodic::Unattended-Upgrade";
/// Words that are kept on a line that has one of `SIGNS`.
const DETAILS: &str = "nvidia-persistenced nvidia-fabricmanager nvidia-imex chronyd ntpd systemd-timesyncd";
const DETAIL_WORDS: &str = "mig ln mknod 'a'; \"0\"; \"1\";";

/// What is kept of the value of a flag, which is named without its dashes. `None` for a flag that no check uses.
pub fn flag(name: &str, value: &str) -> Option<String> {
    match name {
        "kubelet-arg" => {
            let (name, own) = value.split_once('=').unwrap_or((value, ""));
            let kept = flag(name.trim_start_matches('-'), own);
            Some(kept.map_or(MASK.to_owned(), |kept| format!("{}{kept}", &value[..value.len() - own.len()])))
        }
        _ if lists(GIVEN, name) => Some(if value.is_empty() { "" } else { MASK }.to_owned()),
        _ => lists(FLAGS, name).then(|| words::address(value)),
    }
}

pub(super) fn has_a_flag(text: &str) -> bool {
    let mut names = text.split("--").skip(1).filter_map(|rest| rest.split(['=', ' ', '"', '\'']).next());
    names.any(|name| lists(FLAGS, name) || name == "kubelet-arg")
}

/// A command of the kubelet's or the runtime's unit. systemd fills in any word that starts with `$`.
pub(super) fn start(text: &str) -> String {
    cut(text, |word| is_a_variable(&word.to_uppercase()))
}

/// A part of such a command, in a variable. Here `$ecret` may be a password.
pub(super) fn command(text: &str) -> String {
    cut(text, is_a_variable)
}

fn cut(text: &str, is_a_variable: fn(&str) -> bool) -> String {
    let (mut program, mut open_flag) = (String::new(), None::<String>);
    words::each(text, |word| {
        if let Some(name) = open_flag.take().filter(|_| !word.starts_with('-')) {
            return flag(&name, word);
        }
        if let Some(name) = program_in(word) {
            name.clone_into(&mut program);
            return Some(word.to_owned());
        }
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let known = match (program.as_str(), name) {
            ("containerd", "-c") => Some("config"),
            ("containerd", "-a") => Some("address"),
            ("k3s", _) if name.starts_with('-') && !name.starts_with("--") => {
                let long = K3S_SHORT_FLAGS.iter().find(|(_, short)| *short == &name[1..]).map(|(long, _)| *long);
                long.or(Some(&name[1..])).filter(|name| flag(name, "").is_some())
            }
            _ => name.strip_prefix("--").filter(|name| flag(name, "").is_some()),
        };
        // OpenRC has k3s's arguments apart from the program.
        if program.is_empty() && lists("agent server", word) {
            "k3s".clone_into(&mut program);
            return Some(word.to_owned());
        }
        let is_plain = match program.as_str() {
            "modprobe" => word.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
            "swapoff" => lists("-a --all", word),
            _ => lists("agent server", word),
        };
        if !is_plain && lists("modprobe swapoff", &program) {
            program.clear();
        }
        match (known, value) {
            (Some(known), Some(value)) => Some(format!("{name}={}", flag(known, value)?)),
            (Some(known), None) => {
                open_flag = Some(known.to_owned());
                Some(word.to_owned())
            }
            _ if is_plain || is_a_variable(word) => Some(word.to_owned()),
            _ => signs_in(word, SIGNS).or(word.starts_with('-').then(|| format!("--{MASK}"))),
        }
    })
}

/// A log line, without the flag values, URL logins and paths, and large objects that may hold secrets.
pub fn log_line(line: &str) -> String {
    const SMALL_OBJECT: usize = 80;
    let (mut text, mut rest) = (String::new(), line);
    while let Some(start) = rest.find('{') {
        let (mut depth, object) = (0, &rest[start..]);
        let closes = |next| {
            depth += i64::from(next == '{') - i64::from(next == '}');
            depth == 0
        };
        // A line in JSON is one object, whose inner ones are judged by themselves.
        let is_the_line = text.is_empty() && object.starts_with("{\"");
        let length = if is_the_line { 1 } else { object.find(closes).map_or(object.len(), |at| at + 1) };
        let is_small = length <= SMALL_OBJECT && !object[1..length].contains(['{', '[']);
        text.extend([&rest[..start], if is_small { &object[..length] } else { "{hidden}" }]);
        rest = &object[length..];
    }
    let mut hides_the_next = false;
    words::each(&with_quoted_values_joined(&(text + rest)).replace('#', "\0"), |word| {
        let is_a_value = std::mem::take(&mut hides_the_next) && !word.starts_with('-');
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let is_unused = name.strip_prefix("--").is_some_and(|name| !name.is_empty() && !lists(FLAGS, name));
        let is_assigned = name.len() > 2 && is_a_variable(&format!("${name}"));
        // When Go cannot parse a URL, it may quote the password as an `invalid port`.
        let may_be_a_password = word.strip_prefix(':').is_some_and(|port| port.contains(char::is_alphabetic));
        match value {
            _ if is_a_value || may_be_a_password => None,
            Some(_) if is_unused || is_assigned => Some(format!("{name}={MASK}")),
            _ => {
                hides_the_next = is_unused && name.ends_with(char::is_alphanumeric) || word == "-t";
                Some(if word.contains("://") { words::address(word) } else { word.to_owned() })
            }
        }
    })
    .replace('\0', "#")
}

/// So that `--flag="a b"` is one word.
fn with_quoted_values_joined(line: &str) -> String {
    let join = |rest: &str| {
        let (name, value) = rest.split_once('=').filter(|(name, _)| !name.contains(' ') && !lists(FLAGS, name))?;
        let quote = ["\\\"", "\"", "'"].into_iter().find(|quote| value.starts_with(quote))?;
        Some(format!("{name}={MASK}{}", value[quote.len()..].split_once(quote)?.1))
    };
    let mut parts = line.split("--");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |line, rest| format!("{line}--{}", join(rest).as_deref().unwrap_or(rest)))
}

/// The name of the known program that a word is the path of, after systemd's prefixes.
fn program_in(word: &str) -> Option<&str> {
    let path = word.trim_start_matches(['-', '+', '!', ':', '@']);
    let is_a_path = path.starts_with('/') || !path.contains('/') && !word.starts_with("--");
    Some(path::name(path)).filter(|name| is_a_path && lists(PROGRAMS, name))
}

pub(super) fn is_a_variable(word: &str) -> bool {
    let name = word.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
    name.is_some_and(|name| {
        lists("command_args containerd_opts containerd_opts:-", name)
            || name.starts_with(char::is_uppercase) && name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
    })
}

/// The variables that give a known flag its value, as in `--config ${FILE}`.
pub fn variables_in_values(text: &str) -> Vec<String> {
    let kept = start(text).replace(words::QUOTES, "");
    let all: Vec<_> = kept.split_whitespace().filter(|word| *word != "\\").collect();
    let values = all.windows(2).filter_map(|pair| match pair[1].split_once('=') {
        Some((_, value)) => Some(value),
        None => (pair[0].starts_with('-') && !pair[0].contains('=') && !pair[0].ends_with(MASK)).then_some(pair[1]),
    });
    let name =
        |rest: &str| rest.trim_start_matches('{').chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    values.flat_map(|value| value.split('$').skip(1)).map(name).collect()
}

fn signs_in(word: &str, signs: &str) -> Option<String> {
    let found: Vec<_> = signs.split_ascii_whitespace().filter(|sign| word.contains(sign)).collect();
    (!found.is_empty()).then(|| found.join(" "))
}

/// Only the words of a line that checks search for.
pub(super) fn signs(line: &str, sought: &Sought) -> Option<String> {
    if line.trim_start().starts_with("//") {
        return None;
    }
    let has_a_sign = signs_in(line, SIGNS).is_some();
    let word = |word: &str| match word.rsplit(['/', '=']).next().map(|name| name.trim_start_matches('"')) {
        _ if !has_a_sign => None,
        _ if lists(DETAIL_WORDS, word) => Some(word.to_owned()),
        Some(name @ ("ln" | "mknod")) => Some(name.to_owned()),
        _ if word.contains("'a'") => Some(signs_in(word, SIGNS).map_or("'a';".into(), |signs| signs + " 'a';")),
        _ => signs_in(word, &format!("{SIGNS} {DETAILS}")),
    };
    let mut found: Vec<_> = line.split_whitespace().filter_map(word).collect();
    if found.first().is_some_and(|first| lists("mig ln mknod", first))
        || found.last().is_some_and(|last| lists("ln mknod", last))
    {
        // These are searched for with spaces around them.
        found = [vec![MASK.to_owned()], found, vec![MASK.to_owned()]].concat();
    }
    let leads_to_programs = |word: &&str| {
        let mut folders = sought.iter().map(String::as_str);
        word.len() > 1 && word.starts_with('/') && folders.any(|own| own.starts_with(word) || word.starts_with(own))
    };
    if !has_a_sign {
        found.extend(line.split([' ', '=', ',']).filter(leads_to_programs).map(str::to_owned));
        let names =
            ["containerd", "k3s"].into_iter().chain(sought.iter().map(String::as_str).filter(|own| own.contains('/')));
        let named: Vec<_> =
            names.filter(|name| line.contains(name) && !found.iter().any(|own| own.contains(name))).collect();
        found.extend(named.into_iter().map(words::address));
    }
    (!found.is_empty()).then(|| found.join(" "))
}
