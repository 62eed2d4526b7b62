//! The files that the kubelet reads when it starts, and exits over.

use serde_json::Value;

use super::{CONFIG, FLAGS};
use crate::excerpt::Shape;
use crate::facts::services::{self, Init};
use crate::facts::{Facts, unit};
use crate::formats::{kubelet_config, kubelet_flags};
use crate::host::note_unread;
use crate::node::cluster::{self, has_certificate};
use crate::settings::{Source, Sourced};
use crate::targets;
use crate::values::{Error, Known, path};

/// For callers that cannot return an error: gives the default, and notes that the fact was not read.
pub fn or_note_unread<T: Default>(read: Known<T>) -> T {
    read.inspect_err(note_unread).unwrap_or_default()
}

/// A member's config file and its drop-ins, weakest first.
pub fn members_configs(facts: &Facts) -> Known<Vec<Sourced<Value>>> {
    let named = super::flag(facts, "config").map(|flag| flag.value);
    let mut files = Vec::from_iter(named.or_else(|| facts.exists(CONFIG).then(|| CONFIG.to_owned())));
    files.extend(facts.merged_conf_files(super::flag(facts, "config-dir").map(|flag| flag.value))?);
    read_configs(facts, files)
}

/// Those of these files that exist.
pub fn read_configs(facts: &Facts, files: Vec<String>) -> Known<Vec<Sourced<Value>>> {
    files.into_iter().filter_map(|file| read_config(facts, file).transpose()).collect()
}

fn read_config(facts: &Facts, file: String) -> Known<Option<Sourced<Value>>> {
    facts.host.expect(&file, Shape::Yaml);
    let config = needed_file(facts, &file)?.map(|text| kubelet_config::parse(&file, &text)).transpose();
    // An excerpt lacks the keys of which only the type counts.
    let soundness = || config.as_ref().map(drop).map_err(Clone::clone);
    facts.host.recorded_or(&format!("whether {file} is sound"), soundness)?;
    Ok(config?.map(|config| Sourced::new(config, Source::Host(file))))
}

/// A file without which its program does not start. Only a tree may lack it, since its keys may have been taken out.
pub fn needed_file(facts: &Facts, file: &str) -> Known<Option<String>> {
    match facts.config_file(file)? {
        None if facts.is_running_system() => Err(Error::malformed(file, None, "it does not exist")),
        text => Ok(text),
    }
}

/// Fails with the first file that would stop the kubelet.
pub fn files_are_sound(facts: &Facts) -> Known<()> {
    targets::of(facts).kubelet_overlays(facts)?;
    facts.host.recorded_or("the kubelet's command", || command_is_sound(facts))?;
    if !super::is_member(facts)? {
        return Ok(());
    }
    if !targets::table(facts).rewrites_node_files {
        let configs = members_configs(facts)?;
        cluster::member_credentials_are_sound(facts)?;
        facts.host.recorded_or("the kubelet's flags and CA", || flags_and_ca_are_sound(facts, &configs))?;
    }
    Ok(())
}

fn command_is_sound(facts: &Facts) -> Known<()> {
    let name = format!("{}.service", super::service(facts));
    let Some(unit) = unit::find(facts, &name)?.filter(|unit| !unit.masked && services::init(facts) == Init::Systemd)
    else {
        return Ok(());
    };
    let variables = unit.values("EnvironmentFile").into_iter().map(|file| file.value.trim_start_matches('-'));
    // A crash leaves a file zeroed. That of kubeadm is a leftover before a join, and is judged with a member's.
    for file in variables.filter(|file| *file != FLAGS).chain([unit.path.as_str()]) {
        if facts.host.text(file).is_ok_and(|text| text.is_some_and(|text| text.starts_with('\0'))) {
            return Err(Error::malformed(file, None, "it is full of NUL bytes"));
        }
    }
    let words = super::next_words(facts);
    let Some((program, arguments)) = words.split_first() else { return Ok(()) };
    if targets::table(facts).embeds_kubelet || path::name(&program.text) != "kubelet" {
        return Ok(());
    }
    let Some(at) = kubelet_flags::stray(arguments.iter().map(|word| word.text.as_str())) else { return Ok(()) };
    let why = if arguments[at].text.starts_with('#') {
        "systemd passes this line's comment on as arguments, and the kubelet exits. Put it on a line of its own"
    } else {
        "a word on this line is not a flag, so the kubelet exits. Write each flag as --NAME=VALUE; no shell reads \
            this line"
    };
    Err(Error::malformed(&arguments[at].evidence.path, arguments[at].evidence.line, why))
}

fn flags_and_ca_are_sound(facts: &Facts, configs: &[Sourced<Value>]) -> Known<()> {
    if facts.config_file(FLAGS)?.is_some_and(|flags| flags.contains('\0')) {
        return Err(Error::malformed(FLAGS, None, "it has NUL bytes, so the kubelet gets none of its flags"));
    }
    let named = configs.iter().rev().find_map(|config| config.value["authentication"]["x509"]["clientCAFile"].as_str());
    let named = super::flag(facts, "client-ca-file").map(|flag| flag.value).or(named.map(str::to_owned));
    match named.filter(|file| file.starts_with('/')) {
        Some(file) if needed_file(facts, &file)?.is_some_and(|pem| !has_certificate(&pem)) => {
            Err(Error::malformed(&file, None, "it holds no certificate"))
        }
        _ => Ok(()),
    }
}
