//! A pasted `k3s agent` or `k3s server` command, by the rules of urfave/cli, or the installer's line.

use crate::targets::pasted::{Argument, Arguments, Call, Pasted, Value, refusal};
use crate::values::{Error, Known};

/// Flags that are our settings of the same name. Any other goes into the drop-in.
const SETTINGS: &[&str] = &["server", "token", "token-file", "node-name", "node-label", "node-taint", "kubelet-arg"];
/// Each adds to a list, which we take with commas.
const ADDRESSES: &[&str] = &["node-ip", "node-external-ip"];
/// These would start a cluster of its own, or move the files by which we follow the join.
const REFUSED: &[&str] = &["config", "data-dir", "cluster-init", "cluster-reset", "rootless"];

// The tables below follow k3s's pkg/cli/cmds.
const SHORT: &[(&str, &str)] = &[
    ("s", "server"),
    ("t", "token"),
    ("i", "node-ip"),
    ("c", "config"),
    ("d", "data-dir"),
    ("l", "log"),
    ("o", "write-kubeconfig"),
];
const SWITCHES: &str = "alsologtostderr cluster-init cluster-reset debug disable-agent disable-apiserver \
    disable-apiserver-lb disable-cloud-controller disable-controller-manager disable-default-registry-endpoint \
    disable-etcd disable-helm-controller disable-kube-proxy disable-network-policy disable-scheduler docker \
    embedded-registry enable-pprof etcd-disable-snapshots etcd-expose-metrics etcd-s3 etcd-s3-insecure \
    etcd-s3-skip-ssl-verify etcd-snapshot-compress flannel-external-ip flannel-ipv6-masq kine-tls nonroot-devices \
    prefer-bundled-bin protect-kernel-defaults rootless secrets-encryption selinux supervisor-metrics \
    tls-san-security with-node-id";
const VARIABLES: &[(&str, &str)] = &[
    ("K3S_URL", "server"),
    ("K3S_TOKEN", "token"),
    ("K3S_TOKEN_FILE", "token-file"),
    ("K3S_NODE_NAME", "node-name"),
    ("K3S_SELINUX", "selinux"),
    ("K3S_DEBUG", "debug"),
    ("K3S_RESOLV_CONF", "resolv-conf"),
    ("K3S_LB_SERVER_PORT", "lb-server-port"),
    ("K3S_VPN_AUTH_FILE", "vpn-auth-file"),
    ("K3S_DATA_DIR", "data-dir"),
    ("K3S_CONFIG_FILE", "config"),
];
/// An agent ignores these variables, but would not start with their flags in its config.
const SERVER_VARIABLES: &[(&str, &str)] = &[
    ("K3S_KUBECONFIG_MODE", "write-kubeconfig-mode"),
    ("K3S_KUBECONFIG_GROUP", "write-kubeconfig-group"),
    ("K3S_KUBECONFIG_OUTPUT", "write-kubeconfig"),
    ("K3S_AGENT_TOKEN_FILE", "agent-token-file"),
    ("K3S_SYSTEM_DEFAULT_REGISTRY", "system-default-registry"),
    ("K3S_CLUSTER_INIT", "cluster-init"),
];
/// These say how the installer gets and starts k3s, which we do ourselves. Each follows `INSTALL_K3S_`.
const HOW_TO_INSTALL: &[&str] =
    &["EXEC", "MIRROR", "SKIP_DOWNLOAD", "FORCE_RESTART", "SELINUX_WARN", "SKIP_SELINUX_RPM", "DEBUG"];
/// install.sh reads or keeps only variables that start so, and proxies.
const HEEDED: &[&str] = &["K3S_", "INSTALL_", "CONTAINERD_", "KINE_", "AWS_"];
const INTO_THE_CONFIG: &str = "cannot be carried over; put it into /etc/rancher/k3s/config.yaml";

fn is_a_command(word: &Value) -> bool {
    ["agent", "server"].contains(&word.text.as_str())
}

fn only_flags() -> Error {
    Error::usage(
        "the pasted command must be `k3s agent` or `k3s server`, with nothing but flags. A switch takes its value \
        after `=`, as in --selinux=false",
    )
}

pub fn read_command(pasted: &mut Pasted, mut call: Call) -> Known<()> {
    // Only flags such as --debug may stand before it.
    let at = call.words.iter().position(|word| !word.text.starts_with('-'));
    let command = call.words.remove(at.filter(|at| is_a_command(&call.words[*at])).ok_or_else(only_flags)?);
    read(pasted, call, Some(&command.text))
}

/// install.sh puts the words of INSTALL_K3S_EXEC before its own. Without a command in front, K3S_URL makes an agent.
pub fn read_installer(pasted: &mut Pasted, mut call: Call) -> Known<()> {
    if let Some(exec) = call.variable("INSTALL_K3S_EXEC") {
        let words = split_exec(&exec.text).ok_or_else(|| refusal("INSTALL_K3S_EXEC", "has an unclosed quote"))?;
        if exec.is_open {
            exec.real("INSTALL_K3S_EXEC")?;
        }
        call.words.splice(..0, words.iter().map(|word| Value::literal(word)));
    }
    let command = call.words.first().filter(|word| is_a_command(word)).map(|word| word.text.clone());
    // Some guides name it in both places.
    let named = call.words.iter().take(2).take_while(|word| Some(&word.text) == command.as_ref()).count();
    call.words.drain(..named);
    let names_a_server =
        |word: &Value| ["--server", "-server", "-s"].contains(&word.text.split('=').next().unwrap_or_default());
    if command.is_none() && call.variable("K3S_URL").is_none() && call.words.iter().any(names_a_server) {
        return Err(Error::usage(
            "with that command, k3s's installer would set up a server: put `agent` or `server` before its flags",
        ));
    }
    read(pasted, call, command.as_deref())
}

/// install.sh escapes all but quotes before its `eval`, so only they and spaces mean anything.
fn split_exec(exec: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for c in exec.split_whitespace().filter(|part| *part != "\\").flat_map(|part| part.chars().chain([' '])) {
        match c {
            _ if quote == Some(c) => quote = None,
            '\'' | '"' if quote.is_none() => (quote, _) = (Some(c), word.get_or_insert_default()),
            ' ' if quote.is_none() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    quote.is_none().then_some(words)
}

fn read(pasted: &mut Pasted, call: Call, command: Option<&str>) -> Known<()> {
    pasted.set("target", "k3s")?;
    if pasted.is_init && command == Some("agent") {
        return Err(Error::usage("a k3s agent cannot start a cluster: run `nodeready join`"));
    }
    if let Some(command) = command {
        pasted.set("role", if command == "agent" { "worker" } else { "control-plane" })?;
    }
    // Flags come later, and so beat variables.
    for (name, value) in call.variables.iter().filter(|(_, value)| !value.text.is_empty()) {
        read_variable(pasted, &call, name, value, command == Some("server") || pasted.is_init)?;
    }
    let (mut arguments, mut addresses) = (Arguments::new(call.words), Vec::new());
    while let Some(argument) = arguments.next()? {
        let Argument::Flag(flag) = argument else { return Err(only_flags()) };
        // Go's flag package takes one dash or two.
        let name = flag.trim_start_matches('-');
        let name = SHORT.iter().find(|(short, _)| *short == name).map_or(name, |(_, long)| long);
        let value = if is_a_switch(name) { arguments.boolean(&flag)?.to_string() } else { arguments.value(&flag)? };
        if ADDRESSES.contains(&name) {
            addresses.push((name.to_owned(), value));
        } else {
            carry(pasted, &flag, name, &value)?;
        }
    }
    for key in ADDRESSES {
        let list: Vec<_> = addresses.iter().filter(|(name, _)| name == key).map(|(_, value)| value.as_str()).collect();
        if !list.is_empty() {
            pasted.set(key, &list.join(","))?;
        }
    }
    Ok(())
}

fn read_variable(pasted: &mut Pasted, call: &Call, name: &str, value: &Value, is_a_server: bool) -> Known<()> {
    let flag = |table: &[(&str, &'static str)]| table.iter().find(|(own, _)| *own == name).map(|(_, flag)| *flag);
    if let Some(flag) = flag(VARIABLES).or(flag(SERVER_VARIABLES).filter(|_| is_a_server)) {
        let value = if is_a_switch(flag) { value.boolean(name)?.to_string() } else { value.real(name)?.to_owned() };
        return carry(pasted, name, flag, &value);
    }
    match (name.strip_prefix("INSTALL_K3S_"), name.to_uppercase().as_str()) {
        (Some("VERSION"), _) => pasted.set("kubernetes-version", value.real(name)?),
        // `stable` is the installer's default, and a version beats any channel.
        (Some("CHANNEL"), _) if value.text == "stable" || call.variable("INSTALL_K3S_VERSION").is_some() => Ok(()),
        (Some("CHANNEL"), _) => Err(refusal(
            name,
            "cannot be carried over: nodeready does not look up release channels. Leave it out, and pass the server's \
             version with --kubernetes-version",
        )),
        (Some("SKIP_START" | "SKIP_ENABLE"), _) if value.text != "true" => Ok(()),
        (Some(how), _) if HOW_TO_INSTALL.contains(&how) => Ok(()),
        (Some(_), _) => Err(refusal(name, "cannot be carried over: `join` installs and starts k3s in the usual way")),
        (_, "HTTP_PROXY") if call.variable("HTTPS_PROXY").or(call.variable("https_proxy")).is_some() => Ok(()),
        (_, "HTTP_PROXY" | "HTTPS_PROXY") => pasted.set("proxy", value.real(name)?),
        (_, "NO_PROXY") => pasted.set("no-proxy", value.real(name)?),
        _ if flag(SERVER_VARIABLES).is_some() || call.used.iter().any(|used| used == name) => Ok(()),
        _ if HEEDED.iter().any(|start| name.starts_with(start)) => Err(refusal(name, INTO_THE_CONFIG)),
        _ => Ok(()),
    }
}

fn is_a_switch(name: &str) -> bool {
    SWITCHES.split(' ').any(|switch| switch == name)
}

/// `spelt` is the flag or variable as it was pasted.
fn carry(pasted: &mut Pasted, spelt: &str, name: &str, value: &str) -> Known<()> {
    match (is_a_switch(name), value) {
        _ if SETTINGS.contains(&name) => pasted.set(name, value),
        (true, "false") if REFUSED.contains(&name) => Ok(()),
        (true, _) if name == "cluster-init" && pasted.is_init => pasted.set("k3s-arg", "--cluster-init"),
        _ if name == "cluster-init" => Err(refusal(spelt, "starts a cluster: run `nodeready init`")),
        _ if REFUSED.contains(&name) => Err(refusal(spelt, INTO_THE_CONFIG)),
        (true, "true") => pasted.set("k3s-arg", &format!("--{name}")),
        _ => pasted.set("k3s-arg", &format!("--{name}={value}")),
    }
}
