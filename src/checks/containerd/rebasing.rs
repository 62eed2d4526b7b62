//! Turns a k3s template that replaces the stock one, or repeats it, into one that builds on it.

use crate::facts::k3s::Template;
use crate::values::{Known, path, text};

const BASE: &str = "{{ template \"base\" . }}";

pub struct Rebased {
    pub text: String,
    /// Nothing but comments is left beside the base.
    pub is_bare: bool,
    /// It sent every pod through NVIDIA's runtime, which now takes `default-runtime`.
    pub defaults_to_nvidia: bool,
}

/// A table's name without its quotes and spaces.
pub fn header(line: &str) -> Option<String> {
    let line = line.split('#').next().unwrap_or_default().replace(['"', '\'', ' ', '\t'], "");
    (line.starts_with('[') && line.ends_with(']') && !line.contains(',')).then_some(line)
}

/// Tables that the base lacks are kept, and so are all comments. An error names a line that would be lost.
pub fn rebase(template: &Template, base: &str) -> Known<Rebased> {
    let stock: Vec<_> = base.lines().filter_map(header).collect();
    let mut rebased = Rebased { text: format!("{BASE}\n"), is_bare: true, defaults_to_nvidia: false };
    // Keys above the first table would land in the base's last one.
    let mut is_kept = false;
    for (number, line) in text::numbered(template.text.trim_start_matches('\u{feff}')) {
        let lost = || format!("{}:{number} would be lost", template.path);
        let has_logic = line.split("{{").skip(1).any(|rest| !rest.trim_start_matches(['-', ' ']).starts_with('.'));
        match (line.trim(), header(line)) {
            _ if Some(number) == template.base_line() => continue,
            _ if has_logic => return Err(format!("only k3s can run {}:{number}", template.path)),
            (_, Some(name)) => is_kept = !is_stock(&name, &stock),
            (plain, _) if is_kept || plain.is_empty() || plain.starts_with('#') => {}
            (setting, _) => {
                let (key, value) = setting.split_once('=').ok_or_else(lost)?;
                let value = value.split('#').next().unwrap_or_default().trim().trim_matches(['"', '\'']);
                rebased.defaults_to_nvidia |=
                    ["default_runtime_name", "runtime"].contains(&key.trim()) && value.contains("nvidia");
                is_k3s_own(key.trim(), value).then_some(()).ok_or_else(lost)?;
            }
        }
        let is_comment = line.trim_start().starts_with('#');
        if is_kept || is_comment || line.trim().is_empty() && !rebased.text.ends_with("\n\n") {
            rebased.text += &format!("{line}\n");
        }
        rebased.is_bare &= !is_kept;
    }
    Ok(rebased)
}

/// The base has the table itself, or may have it; or it is of a form that the base's version no longer reads.
fn is_stock(name: &str, stock: &[String]) -> bool {
    let is_version_1 = name.starts_with("[plugins.") && !name.starts_with("[plugins.io.");
    let holds_others = ["[plugins]", ".containerd]", ".runtimes]", ".cni]", ".opt]", ".v1.linux]"];
    is_version_1 || stock.iter().any(|own| own == name) || holds_others.iter().any(|end| name.ends_with(end))
}

/// Whether the base sets this by itself, or has a better way to the same end.
fn is_k3s_own(key: &str, value: &str) -> bool {
    match key {
        _ if value.starts_with("{{") && value.ends_with("}}") => true,
        "version" | "SystemdCgroup" | "systemd_cgroup" | "stream_server_address" | "stream_server_port" => true,
        "runtime_type" => value.starts_with("io.containerd.run") && !value.contains("runsc"),
        "default_runtime_name" => ["runc", "nvidia"].contains(&value),
        "BinaryName" | "runtime" => ["", "runc", "nvidia-container-runtime"].contains(&path::name(value)),
        "sandbox_image" | "sandbox" => value.trim_start_matches("docker.io/").starts_with("rancher/"),
        "bin_dir" | "conf_dir" | "path" | "config_path" => value.starts_with("/var/lib/rancher/"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LINES: &[&str] = &[
        "version = 2",
        "# a note",
        "",
        "[metrics]",
        "address = 'a'",
        "[plugins.cri]",
        "[stock]",
        "SystemdCgroup = false",
        "{{ if .X }}",
        "é = [",
        BASE,
    ];

    proptest! {
        #![proptest_config(crate::values::seeded())]

        #[test]
        fn no_comment_or_own_setting_is_lost_and_once_is_enough(lines in prop::collection::vec(prop::sample::select(LINES), 0..8)) {
            let template = |text| Template { path: "t".into(), text, version: 2 };
            if let Ok(once) = rebase(&template(lines.join("\r\n")), "[stock]") {
                for own in ["# a note", "address = 'a'"] {
                    prop_assert_eq!(once.text.matches(own).count(), lines.iter().filter(|line| **line == own).count());
                }
                prop_assert_eq!(rebase(&template(once.text.clone()), "[stock]").unwrap().text, once.text);
            }
        }
    }
}
