//! A pasted join command. Each flag is carried over or refused, and no error repeats a value.

use super::{k3s, kubeadm};
use crate::settings::{Entry, Source};
use crate::values::{Known, path};

/// Settings that may come more than once.
const REPEATABLE: &[&str] = &["ca-cert-hash", "ignore-preflight", "node-label", "node-taint", "kubelet-arg", "k3s-arg"];

#[derive(Default)]
pub struct Pasted {
    /// Our own flags, and then what the command adds to them.
    pub settings: Vec<Entry>,
    /// Flags for the target that have no place in its config.
    pub flags: Vec<String>,
}

impl Pasted {
    /// `given` are our own flags, which the command must not contradict.
    pub fn parse(words: &[String], given: Vec<Entry>) -> Known<Self> {
        let mut pasted = Self { settings: given, flags: Vec::new() };
        let words = match words {
            [] => return Ok(pasted),
            [line] => shlex::split(&line.replace('\r', "")).ok_or("the pasted command has an unclosed quote")?,
            _ => words.to_vec(),
        };
        // `$(…)` leaves the backslash of a continued line as a word of its own.
        let words: Vec<_> = words.iter().map(|word| word.trim()).filter(|word| !["", "\\"].contains(word)).collect();
        // Of `curl … | K3S_URL=… sh -`, only the end counts.
        let words = words.rsplit(|word| *word == "|").next().unwrap_or_default();
        let program = words.iter().position(|word| *word != "sudo" && !word.contains('=')).unwrap_or(words.len());
        let variables: Vec<_> = words[..program].iter().filter_map(|word| word.split_once('=')).collect();
        match (words.get(program).copied().map(path::name), words.get(program + 1..).unwrap_or_default()) {
            (Some("kubeadm"), ["join", rest @ ..]) if variables.is_empty() => kubeadm::pasted::read(&mut pasted, rest)?,
            (Some("k3s"), rest) | (Some("sh"), ["-s", "-" | "--", rest @ ..] | ["-", rest @ ..]) => {
                k3s::pasted::read(&mut pasted, &variables, rest)?
            }
            _ => {
                return Err(
                    "what follows `--` must be a `kubeadm join`, `k3s agent` or `k3s server` command".to_owned()
                );
            }
        }
        Ok(pasted)
    }

    pub(super) fn set(&mut self, key: &str, value: &str) -> Known<()> {
        if !REPEATABLE.contains(&key) && self.settings.iter().any(|other| other.key == key && other.text != value) {
            return Err(format!("the {key} is given twice, with different values"));
        }
        self.settings.push(Entry::new(key, value, Source::Pasted));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(words: &[&str]) -> Known<Vec<String>> {
        let words: Vec<_> = words.iter().map(ToString::to_string).collect();
        let pasted = Pasted::parse(&words, vec![Entry::new("node-name", "ours", Source::Assumed)])?;
        Ok(pasted
            .settings
            .iter()
            .skip(2)
            .map(|entry| format!("{}={}", entry.key, entry.text))
            .chain(pasted.flags)
            .collect())
    }

    #[test]
    fn it_is_read_however_it_was_pasted() {
        let expected = ["server=a:1", "token=t", "ca-cert-hash=x,y", "--v=5"];
        let line = "sudo /usr/bin/kubeadm join a:1 --token t \\\r\n\t--discovery-token-ca-cert-hash=x,y --v 5 ";
        assert_eq!(parse(&[line]).unwrap(), expected);
        assert_eq!(parse(&line.split_whitespace().collect::<Vec<_>>()).unwrap(), expected);
    }

    #[test]
    fn k3s_comes_as_a_command_or_as_its_installers_line() {
        let command =
            parse(&["k3s server -s https://a --token=t --selinux --disable traefik --node-label a=1"]).unwrap();
        assert_eq!(
            command,
            [
                "role=control-plane",
                "server=https://a",
                "token=t",
                "k3s-arg=--selinux",
                "k3s-arg=--disable=traefik",
                "node-label=a=1"
            ]
        );
        let line =
            parse(&["curl -sfL https://get.k3s.io | K3S_URL=https://a K3S_TOKEN=t sh -s - agent -i 10.0.0.2"]).unwrap();
        assert_eq!(line, ["server=https://a", "token=t", "role=worker", "node-ip=10.0.0.2"]);
    }

    #[test]
    fn what_cannot_be_carried_over_is_refused() {
        for (line, error) in [
            ("kubeadm join a:1 --dry-run", "--dry-run cannot"),
            ("k3s agent --data-dir /x", "--data-dir cannot"),
            ("INSTALL_K3S_CHANNEL=stable sh -", "INSTALL_K3S_CHANNEL cannot"),
            ("kubeadm join a:1 --token", "no value"),
            ("kubeadm join a:1 --node-name theirs", "twice"),
            ("K3S_TOKEN=t sh -s - --server https://a", "would make a server"),
            ("kubeadm init", "`kubeadm join`"),
        ] {
            assert!(parse(&[line]).unwrap_err().contains(error), "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]
        #[test]
        fn no_error_repeats_a_secret(line in "(kubeadm join|k3s agent)( (a:1|--token|--token=s3cret|s3cret|--certificate-key=s3cret|--x|'|-v)){0,6}") {
            prop_assert!(!parse(&[&line]).err().unwrap_or_default().contains("s3cret"));
        }
    }
}
