//! The sysctls that tuned sets when it starts, by its profiles/loader.py, profiles/merger.py and plugin_sysctl.py.

use crate::facts::files::Line;
use crate::facts::system::env_file::{self, Variable};
use crate::facts::{Facts, services};
use crate::formats::ini;
use crate::values::Known;

const FOLDERS: [&str; 4] = ["/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles", "/usr/lib/tuned"];
const MAX_FILES: usize = 64;
/// Stands for a value that depends on a variable, a function or the processor.
pub(super) const COMPUTED: &str = "?";

#[derive(Clone, Default)]
pub(super) struct Tuned {
    pub own: Vec<Line>,
    /// After its own, it applies /etc/sysctl.d again, and then /etc/sysctl.conf, also where systemd does not read that.
    pub reapplies: bool,
}

/// A section of a profile, which tuned calls a unit.
struct Section {
    name: String,
    sets_sysctls: bool,
    options: Vec<Variable>,
}

pub(super) fn sysctls(facts: &Facts) -> Known<Tuned> {
    facts.remember("tuned", || {
        let Some(active) = facts.value("/etc/tuned/active_profile") else { return Ok(Tuned::default()) };
        let mut sections = Vec::new();
        if services::starts_at_boot(facts, "tuned")?.is_some() {
            let last = facts.value("/etc/tuned/post_loaded_profile").unwrap_or_default();
            merge(facts, &format!("{active} {last}"), &mut Vec::new(), &mut sections)?;
        }
        sections.retain(|section| section.sets_sysctls);
        let switch = env_file::variable(facts, "/etc/tuned/tuned-main.conf", "reapply_sysctl")?;
        let declines = switch.is_some_and(|own| ["0", "false", "no"].contains(&own.value.to_lowercase().as_str()));
        let reapplies = !declines && !sections.is_empty();
        let lines = |section: Section| {
            let is_conditional =
                ["uname_regex", "cpuinfo_regex"].iter().any(|key| value(&section.options, key).is_some());
            section.options.into_iter().map(move |own| {
                let value = if is_conditional { COMPUTED } else { own.value.trim_matches('"') };
                Line { text: format!("{}={value}", own.name), evidence: own.evidence }
            })
        };
        Ok(Tuned { own: sections.into_iter().flat_map(lines).collect(), reapplies })
    })
}

/// What a line of its own comes to. `>` only raises a value, and `<` only lowers it.
pub(super) fn assignment(line: &Line, key: &str, value: &str, before: Option<&str>) -> Option<Line> {
    let plain = value.trim_start_matches(['<', '>']);
    let numbers = plain.parse::<u64>().ok().zip(before.and_then(|before| before.parse::<u64>().ok()));
    if numbers
        .is_some_and(|(own, before)| value.starts_with('>') && own <= before || value.starts_with('<') && own >= before)
    {
        return None;
    }
    let is_plain = plain.chars().all(|one| one.is_ascii_digit() || " \t,-".contains(one));
    Some(Line { text: format!("{key}={}", if is_plain { plain } else { COMPUTED }), evidence: line.evidence.clone() })
}

/// No file is read twice, so a profile in /etc can include the packaged one of its own name.
fn merge(facts: &Facts, profiles: &str, read: &mut Vec<String>, merged: &mut Vec<Section>) -> Known<()> {
    for name in profiles.split([' ', ',', ';']).filter(|name| !name.is_empty()) {
        // A leading dash makes it optional.
        let files = FOLDERS.map(|folder| format!("{folder}/{}/tuned.conf", name.trim_start_matches('-')));
        let file = files.into_iter().find(|file| !read.contains(file) && facts.exists(file));
        let Some(file) = file.filter(|_| read.len() < MAX_FILES) else { continue };
        let sections = sections(facts, &file)?;
        read.push(file);
        let main = sections.iter().find(|(name, _)| name == "main");
        if let Some(included) = main.and_then(|(_, options)| value(options, "include")) {
            merge(facts, included, read, merged)?;
        }
        sections.into_iter().for_each(|(name, options)| merge_section(merged, name, options));
    }
    Ok(())
}

fn merge_section(merged: &mut Vec<Section>, name: String, options: Vec<Variable>) {
    let is_on = |key, default| value(&options, key).map_or(default, |own| ["True", "true", "1"].contains(&own));
    let sets_sysctls = value(&options, "type").unwrap_or(&name) == "sysctl" && is_on("enabled", true);
    let Some(earlier) = merged.iter_mut().find(|section| section.name == name) else {
        return merged.push(Section { name, sets_sysctls, options });
    };
    let dropped: Vec<_> = value(&options, "drop").unwrap_or_default().split([',', ';']).map(str::trim).collect();
    let replaces = is_on("replace", false);
    earlier.options.retain(|option| !replaces && !dropped.contains(&option.name.as_str()));
    earlier.options.extend(options);
    earlier.sets_sysctls = sets_sysctls;
}

fn sections(facts: &Facts, file: &str) -> Known<Vec<(String, Vec<Variable>)>> {
    let mut sections = Vec::<(String, Vec<Variable>)>::new();
    for variable in env_file::read_by(facts, file, ini::read)? {
        let Some((section, key)) = variable.name.split_once('.') else { continue };
        let value =
            [" #", "\t#"].iter().fold(variable.value.as_str(), |all, mark| all.split(mark).next().unwrap_or(all));
        let option = Variable { name: key.to_owned(), value: value.trim().to_owned(), evidence: variable.evidence };
        match sections.iter_mut().rfind(|(name, _)| name == section) {
            Some((_, options)) => options.push(option),
            None => sections.push((section.to_owned(), vec![option])),
        }
    }
    Ok(sections)
}

fn value<'a>(options: &'a [Variable], key: &str) -> Option<&'a str> {
    options.iter().rfind(|option| option.name == key).map(|option| option.value.as_str())
}

#[cfg(test)]
mod tests {
    use crate::node::fixture::Fixture;

    const KEY: &str = "net.ipv4.ip_forward";

    fn with(profile: &str) -> Fixture {
        Fixture::ready()
            .service("tuned", "")
            .file("/etc/tuned/active_profile", "site\n")
            .file("/etc/tuned/site/tuned.conf", profile)
            .file("/usr/lib/tuned/site/tuned.conf", "[sysctl]\nkernel.pid_max=>4096\nnet.ipv4.ip_forward=0\n")
    }

    fn at_boot(host: &Fixture, key: &str) -> Option<String> {
        host.also_in_a_snapshot("", |facts| crate::facts::sysctl::at_boot(facts, key).unwrap().map(|own| own.value))
    }

    /// As tuned 2.25.1 does in the lab's test_daemons.py.
    #[test]
    fn sections_are_merged_by_name() {
        for (rest, expected) in [
            ("", Some("4096")),
            ("[own]\ntype=sysctl\nkernel.pid_max = 5000 # more\n", Some("5000")),
            ("[vm]\nkernel.pid_max=5000\n", Some("4096")),
            ("[sysctl]\nreplace=true\nvm.swappiness=1\n", None),
            ("[sysctl]\ndrop=vm.swappiness, kernel.pid_max\n", None),
            ("[sysctl]\nenabled=false\n", None),
        ] {
            let host = with(&format!("[main]\ninclude=site\n{rest}"));
            assert_eq!(at_boot(&host, "kernel.pid_max").as_deref(), expected, "{rest}");
        }
    }

    #[test]
    fn a_bound_or_a_computed_value_is_no_plain_assignment() {
        let pid_max = |rest: &str| {
            let host = with(&format!("[sysctl]\n{rest}")).file("/usr/lib/sysctl.d/a.conf", "kernel.pid_max = 500\n");
            host.also_in_a_snapshot("", |facts| {
                Some(crate::facts::sysctl::at_boot(facts, "kernel.pid_max").ok()??.value)
            })
        };
        // What a package has in /usr/lib is not applied again.
        for (value, expected) in [("400", "400"), (">400", "500"), (">600", "600"), ("<600", "500")] {
            assert_eq!(pid_max(&format!("kernel.pid_max={value}")).unwrap(), expected, "{value}");
        }
        assert_eq!(pid_max("kernel.pid_max=${own}"), None);
        assert_eq!(pid_max("uname_regex=aarch64\nkernel.pid_max=400"), None);
    }

    #[test]
    fn the_systems_files_are_applied_again() {
        let host = || with("[main]\ninclude=site\n");
        assert_eq!(at_boot(&host(), KEY).unwrap(), "1");
        assert_eq!(at_boot(&host().file("/etc/tuned/tuned-main.conf", "reapply_sysctl = 0\n"), KEY).unwrap(), "0");
        assert_eq!(at_boot(&host().file("/etc/sysctl.conf", "net.ipv4.ip_forward = 0\n"), KEY).unwrap(), "0");
    }
}
