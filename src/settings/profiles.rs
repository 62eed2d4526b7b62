//! Profiles: settings files with a name, compiled in or given by path.

use super::layer::{self, Entry, Source, Sourced};
use crate::host::operator;
use crate::values::{Error, Known, text};

macro_rules! built_in {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../../profiles/", $name, ".toml")))),+] };
}

pub const BUILT_IN: &[(&str, &str)] = built_in![
    "kubeadm",
    "k3s",
    "gpu",
    "guardrails",
    "flannel",
    "wireguard",
    "calico",
    "cilium",
    "ipvs",
    "longhorn",
    "iscsi",
    "nfs",
    "ceph",
    "kubespray",
    "kubespray-base"
];

pub fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|(known, _)| known.eq_ignore_ascii_case(name))
}

/// The entries of these profiles and of those that they name in turn, weakest first.
pub fn expand(names: &[Sourced<String>], seen: &mut Vec<String>) -> Known<Vec<Entry>> {
    let mut entries = Vec::new();
    for name in names {
        if seen.contains(&name.value) {
            continue;
        }
        seen.push(name.value.clone());
        let (includes, own): (Vec<_>, Vec<_>) = read(name)?.into_iter().partition(|entry| entry.key == "profile");
        let includes = includes.into_iter().filter(|entry| !entry.text.is_empty());
        let includes: Vec<_> = includes.map(|entry| Sourced::new(entry.text, entry.source)).collect();
        entries.extend(expand(&includes, seen)?);
        entries.extend(own);
    }
    Ok(entries)
}

fn read(Sourced { value: name, source }: &Sourced<String>) -> Known<Vec<Entry>> {
    if let Some((_, profile)) = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        return layer::parse(name, profile.as_bytes(), |_| Source::Profile(name.to_lowercase()));
    }
    if name.contains('/') || name.ends_with(".toml") {
        let bytes = operator::file(name).map_err(|why| Error::usage(why).context(source))?;
        return layer::parse_file(name, &bytes);
    }
    let known = text::and_list(BUILT_IN.iter().map(|(name, _)| name));
    Err(Error::usage(format!("{source}: unknown profile `{name}`; use one of {known}, or the path of a profile file")))
}
