//! A pasted `kubeadm join` command.

use crate::join::pasted::Pasted;
use crate::values::Known;

/// kubeadm's flags, and the settings that they become.
const SETTINGS: &[(&str, &str)] = &[
    ("--token", "token"),
    ("--discovery-token", "token"),
    ("--tls-bootstrap-token", "token"),
    ("--discovery-token-ca-cert-hash", "ca-cert-hash"),
    ("--discovery-file", "discovery-file"),
    ("--node-name", "node-name"),
    ("--cri-socket", "cri-socket"),
    ("--ignore-preflight-errors", "ignore-preflight"),
    ("--patches", "kubeadm-patches"),
    ("--certificate-key", "certificate-key"),
    ("--apiserver-advertise-address", "advertise-address"),
    ("--apiserver-bind-port", "bind-port"),
];
/// Flags that kubeadm takes beside a config file.
const PASSED_ON: &[&str] = &["--v", "-v", "--skip-phases"];

/// `words` came after `kubeadm join`.
pub fn read(pasted: &mut Pasted, words: &[&str]) -> Known<()> {
    pasted.set("target", "kubeadm")?;
    let mut words = words.iter().copied();
    while let Some(word) = words.next() {
        let (flag, attached) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
        let mut value = || {
            attached
                .or_else(|| words.next().filter(|next| !next.starts_with("--")))
                .ok_or(format!("the pasted command's {flag} has no value"))
        };
        match (flag, SETTINGS.iter().find(|(own, _)| *own == flag)) {
            _ if !word.starts_with('-') => pasted.set("server", word)?,
            ("--control-plane", _) => {
                pasted.set("role", if attached == Some("false") { "worker" } else { "control-plane" })?
            }
            ("--discovery-token-unsafe-skip-ca-verification", _) => {
                pasted.set("unsafe-skip-ca-verification", attached.unwrap_or("true"))?
            }
            (_, Some((_, key))) => pasted.set(key, value()?)?,
            _ if PASSED_ON.contains(&flag) => pasted.flags.push(format!("{flag}={}", value()?)),
            _ => {
                return Err(format!(
                    "the pasted command's {flag} cannot be carried over; prepare the host with `fix`, then run kubeadm yourself"
                ));
            }
        }
    }
    Ok(())
}
