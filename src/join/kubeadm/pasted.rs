//! A pasted `kubeadm join` command. Each flag is carried over or refused, and no error repeats a value.

use crate::settings::{Entry, Source};
use crate::values::{Known, path};

/// kubeadm's flags, and the settings that they become.
const SETTINGS: &[(&str, &str)] = &[
    ("--token", "token"),
    ("--discovery-token", "token"),
    ("--tls-bootstrap-token", "token"),
    ("--discovery-token-ca-cert-hash", "ca-cert-hash"),
    ("--discovery-token-unsafe-skip-ca-verification", "unsafe-skip-ca-verification"),
    ("--node-name", "node-name"),
    ("--cri-socket", "cri-socket"),
    ("--ignore-preflight-errors", "ignore-preflight"),
    ("--patches", "kubeadm-patches"),
];
/// Flags that kubeadm takes beside a config file.
const PASSED_ON: &[&str] = &["--v", "-v", "--skip-phases"];
const REPEATABLE: &[&str] = &["ca-cert-hash", "ignore-preflight"];

#[derive(Default)]
pub struct Pasted {
    pub settings: Vec<Entry>,
    pub flags: Vec<String>,
}

impl Pasted {
    /// `given` are our own flags, which the command must not contradict.
    pub fn parse(words: &[String], given: &[Entry]) -> Known<Self> {
        let words = match words {
            [] => return Ok(Self::default()),
            [line] => shlex::split(&line.replace('\r', "")).ok_or("the pasted command has an unclosed quote")?,
            _ => words.to_vec(),
        };
        // `$(…)` leaves the backslash of a continued line as a word of its own.
        let mut words = words
            .iter()
            .map(|word| word.trim())
            .filter(|word| !["", "\\"].contains(word))
            .skip_while(|word| *word == "sudo");
        if (words.next().map(path::name), words.next()) != (Some("kubeadm"), Some("join")) {
            return Err("what follows `--` must be a `kubeadm join` command".to_owned());
        }
        let mut pasted = Self::default();
        pasted.set("target", "kubeadm", given)?;
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                pasted.set("server", word, given)?;
                continue;
            }
            let (flag, attached) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
            let key = SETTINGS.iter().find(|(own, _)| *own == flag).map(|(_, key)| *key);
            if key.is_none() && !PASSED_ON.contains(&flag) {
                return Err(format!(
                    "the pasted command's {flag} cannot be carried over; prepare the host with `fix`, then run kubeadm yourself"
                ));
            }
            let value = attached.or_else(|| {
                if flag.ends_with("-verification") {
                    Some("true")
                } else {
                    words.next().filter(|next| !next.starts_with("--"))
                }
            });
            let value = value.ok_or(format!("the pasted command's {flag} has no value"))?;
            match key {
                Some(key) => pasted.set(key, value, given)?,
                None => pasted.flags.push(format!("{flag}={value}")),
            }
        }
        Ok(pasted)
    }

    fn set(&mut self, key: &str, value: &str, given: &[Entry]) -> Known<()> {
        if REPEATABLE.contains(&key) {
            self.settings.extend(value.split(',').map(|item| Entry::new(key, item, Source::Pasted)));
            return Ok(());
        }
        if given.iter().chain(&self.settings).any(|other| other.key == key && other.text != value) {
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
        let pasted = Pasted::parse(&words, &[Entry::new("node-name", "ours", Source::Assumed)])?;
        Ok(pasted
            .settings
            .iter()
            .skip(1)
            .map(|entry| format!("{}={}", entry.key, entry.text))
            .chain(pasted.flags)
            .collect())
    }

    #[test]
    fn it_is_read_however_it_was_pasted() {
        let expected = ["server=a:1", "token=t", "ca-cert-hash=x", "ca-cert-hash=y", "--v=5"];
        let line = "sudo /usr/bin/kubeadm join a:1 --token t \\\r\n\t--discovery-token-ca-cert-hash=x,y --v 5 ";
        assert_eq!(parse(&[line]).unwrap(), expected);
        assert_eq!(parse(&line.split_whitespace().collect::<Vec<_>>()).unwrap(), expected);
    }

    #[test]
    fn what_cannot_be_carried_over_is_refused() {
        for (line, error) in [
            ("kubeadm join a:1 --control-plane", "--control-plane cannot"),
            ("kubeadm join a:1 --token", "no value"),
            ("kubeadm join a:1 --node-name theirs", "twice"),
            ("kubeadm init", "`kubeadm join`"),
        ] {
            assert!(parse(&[line]).unwrap_err().contains(error), "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]
        #[test]
        fn no_error_repeats_a_secret(line in "kubeadm join( (a:1|--token|--token=s3cret|s3cret|--certificate-key=s3cret|--x|'|-v)){0,6}") {
            prop_assert!(!parse(&[&line]).err().unwrap_or_default().contains("s3cret"));
        }
    }
}
