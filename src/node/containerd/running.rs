//! The containerd that is running, as it answers over its socket.

use serde_json::Value as Json;

use super::settings::{CriSettings, Setting, Values};
use crate::facts::Facts;
use crate::host::archive::ImagesIn;
use crate::host::cri::{Answer, ForeignSandboxes, Health, Lookup, Stored};
use crate::values::{Error, Evidence, Image, Known, Version};

pub fn cri(facts: &Facts) -> Known<Answer> {
    facts.remember("cri", || facts.host.ask(&Health { socket: super::cri_socket(facts) }))
}

pub fn stored(facts: &Facts, image: &Image) -> Known<Stored> {
    running_cri(facts)?;
    facts.remember(&image.to_string(), || {
        facts.host.ask(&Lookup { socket: super::cri_socket(facts), image: image.clone() })
    })
}

/// The images that an archive names.
pub fn archived(facts: &Facts, archive: &str) -> Known<Vec<Image>> {
    let names = facts.remember(archive, || facts.host.ask(&ImagesIn { archive: archive.to_owned() }))?;
    Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
}

/// The settings that the CRI plugin was started with.
pub fn running_cri(facts: &Facts) -> Known<CriSettings> {
    let Answer::Ready { config, .. } = cri(facts)? else {
        return Err(Error::failed("containerd does not answer over CRI"));
    };
    let handlers = config["containerd"]["runtimes"].as_object();
    let handlers = handlers.ok_or(Error::absent("the runtime does not report containerd's config"))?;
    let origin = format!("containerd at {}", super::cri_socket(facts));
    let mut values = Values::new();
    let mut add = |key: &[&str], json: &Json| {
        let value = if json.is_object() { Ok(toml::Table::new().into()) } else { toml::Value::try_from(json) };
        if let (Ok(value), Some(name)) = (value, key.last()) {
            let of = if key.len() > 3 { format!(" for {}", key[2]) } else { String::new() };
            let evidence = Evidence::new(&origin, format!("runs with {name} = {value}{of}"));
            values.insert(key.iter().map(ToString::to_string).collect(), Setting { value, evidence });
        }
    };
    add(&["containerd", "default_runtime_name"], &config["containerd"]["defaultRuntimeName"]);
    add(&["sandbox_image"], &config["sandboxImage"]);
    add(&["systemd_cgroup"], &config["systemdCgroup"]);
    for (key, field) in [("bin_dir", "binDir"), ("bin_dirs", "binDirs"), ("conf_dir", "confDir")] {
        add(&["cni", key], &config["cni"][field]);
    }
    let rules = &super::config_however_broken(facts).map_or(Version::new(2, 0), |config| config.rules.clone());
    for (name, handler) in handlers {
        let own = ["containerd", "runtimes", name.as_str()];
        add(&own, handler);
        let fields = [("runtime_type", "runtimeType"), ("runtime_path", "runtimePath"), ("options", "options")];
        for (key, field) in fields {
            add(&[&own[..], &[key]].concat(), &handler[field]);
        }
        // Options come back as they were written, in any spelling.
        for (option, value) in handler["options"].as_object().into_iter().flatten().rev() {
            let key: Vec<_> = own.iter().chain(&["options", option.as_str()]).map(ToString::to_string).collect();
            if let Some(spec) = super::schema::lookup(&key, false, rules) {
                add(&spec.key.iter().map(String::as_str).collect::<Vec<_>>(), value);
            }
        }
    }
    let mut settings = CriSettings::from_values(&values, &origin);
    // containerd 2 does not tell its sandbox image, but it is that of its files if none has changed since.
    if settings.sandbox_image.is_none() && changed_since_start(facts).is_ok_and(|files| files.is_empty()) {
        settings.sandbox_image = super::config(facts)?.settings.sandbox_image.clone();
    }
    Ok(settings)
}

/// The config files that are newer than the socket, which containerd makes anew at each start.
pub fn changed_since_start(facts: &Facts) -> Known<Vec<Evidence>> {
    let socket = super::cri_socket(facts);
    let started = facts.host.stat(&socket)?.ok_or(Error::absent(format!("{socket} does not exist")))?.modified;
    let mut changed = Vec::new();
    for file in &super::config_however_broken(facts)?.files {
        let Some(modified) = facts.host.stat(&file.path)?.map(|stat| stat.modified) else { continue };
        // A time in the future comes from a wrong clock, and no restart would get past it.
        if modified > started && modified <= facts.host.now() {
            let text = format!("changed at {modified:.0}; containerd started at {started:.0}");
            changed.push(Evidence::new(&file.path, text));
        }
    }
    Ok(changed)
}

/// The ids of the runtime's pod sandboxes that neither a kubelet nor a rehearsal has made.
pub fn foreign_sandboxes(facts: &Facts) -> Known<Vec<String>> {
    facts.host.ask(&ForeignSandboxes { runtime: super::cri_socket(facts) })
}
