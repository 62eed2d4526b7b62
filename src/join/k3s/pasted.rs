//! A pasted `k3s agent` or `k3s server` command, or the installer's one-liner.

use crate::join::pasted::Pasted;
use crate::values::Known;

/// k3s's flags and variables, and the settings that they become. Any other flag goes into the drop-in.
const SETTINGS: &[(&[&str], &str)] = &[
    (&["--server", "-s", "K3S_URL"], "server"),
    (&["--token", "-t", "K3S_TOKEN"], "token"),
    (&["--token-file", "K3S_TOKEN_FILE"], "token-file"),
    (&["--node-name", "K3S_NODE_NAME"], "node-name"),
    (&["--node-ip", "-i"], "node-ip"),
    (&["--node-external-ip"], "node-external-ip"),
    (&["--node-label"], "node-label"),
    (&["--node-taint"], "node-taint"),
    (&["--kubelet-arg"], "kubelet-arg"),
    (&["INSTALL_K3S_VERSION"], "kubernetes-version"),
];
/// These would start a cluster of its own, or move the files by which we follow the join.
const REFUSED: &[&str] = &["--config", "--data-dir", "--cluster-init", "--cluster-reset", "--rootless"];

fn setting(name: &str) -> Option<&'static str> {
    SETTINGS.iter().find(|(names, _)| names.contains(&name)).map(|(_, key)| *key)
}

/// `variables` stood in front of the command, and `words` came after its program.
pub fn read(pasted: &mut Pasted, variables: &[(&str, &str)], words: &[&str]) -> Known<()> {
    let refuse = |name: &str| {
        format!("the pasted command's {name} cannot be carried over; put it into /etc/rancher/k3s/config.yaml")
    };
    pasted.set("target", "k3s")?;
    for (name, value) in variables {
        pasted.set(setting(name).ok_or_else(|| refuse(name))?, value)?;
    }
    let mut words = words.iter().copied().peekable();
    if let Some(command) = words.next_if(|word| ["agent", "server"].contains(word)) {
        pasted.set("role", if command == "agent" { "worker" } else { "control-plane" })?;
    } else if words.clone().any(|word| word.starts_with("--server"))
        && variables.iter().all(|(name, _)| *name != "K3S_URL")
    {
        return Err(
            "of that line, k3s's installer would make a server: put `agent` or `server` before its flags".to_owned()
        );
    }
    while let Some(word) = words.next() {
        let (flag, attached) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
        if !flag.starts_with('-') {
            return Err("the pasted command must be `k3s agent` or `k3s server`, with nothing but flags".to_owned());
        }
        match (setting(flag), attached.or_else(|| words.next_if(|next| !next.starts_with('-')))) {
            (Some(key), value) => pasted.set(key, value.ok_or(format!("the pasted command's {flag} has no value"))?)?,
            (None, _) if REFUSED.contains(&flag) || !flag.starts_with("--") => return Err(refuse(flag)),
            (None, value) => {
                pasted.set("k3s-arg", &value.map_or(flag.to_owned(), |value| format!("{flag}={value}")))?
            }
        }
    }
    Ok(())
}
