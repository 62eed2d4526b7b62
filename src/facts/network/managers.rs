//! Which links NetworkManager and systemd-networkd take for their own.

use crate::facts::Facts;
use crate::facts::services::{self, unit};
use crate::facts::system::env_file::Variable;
use crate::facts::system::ini;
use crate::values::{Evidence, Known, path};

/// Whether NetworkManager is told to leave a link of this name alone.
pub fn network_manager_spares(facts: &Facts, link: &str) -> Known<bool> {
    let mut files = facts.drop_ins("NetworkManager/conf.d")?;
    files.push("/etc/NetworkManager/NetworkManager.conf".to_owned());
    let lists = |own: &Variable| {
        let specs = own.value.split([';', ',']).filter_map(|spec| spec.trim().strip_prefix("interface-name:"));
        own.name.starts_with("unmanaged-devices") && specs.into_iter().any(|pattern| path::matches(pattern, link))
    };
    Ok(files.iter().any(|file| ini::section(facts, file, "keyfile").is_ok_and(|section| section.iter().any(lists))))
}

/// The `.network` file that would have networkd configure a veth link of this name.
pub fn networkd_takes(facts: &Facts, link: &str) -> Known<Option<Evidence>> {
    for file in facts.lasting_files("systemd/network", ".network")? {
        let holds = |condition: &Variable| {
            let (is_negated, patterns) =
                condition.value.strip_prefix('!').map_or((false, &condition.value[..]), |rest| (true, rest));
            let own = match condition.name.as_str() {
                "Name" => link,
                "Type" => "ether",
                "Kind" | "Driver" => "veth",
                _ => return false,
            };
            patterns.split_whitespace().any(|pattern| path::matches(pattern, own)) != is_negated
        };
        let conditions = ini::section(facts, &file, "Match")?;
        let (names, others): (Vec<_>, Vec<_>) =
            conditions.iter().partition(|own| own.name == "Name" && !own.value.starts_with('!'));
        let has_the_name = names.is_empty() || names.into_iter().any(holds);
        if !conditions.is_empty() && has_the_name && others.into_iter().all(holds) {
            let files =
                [vec![file.clone()], facts.drop_ins(&format!("systemd/network/{}.d", path::name(&file)))?].concat();
            let is_spared = ini::value(facts, &files, "Link", "Unmanaged").is_some_and(|switch| switch.is_on());
            return Ok((!is_spared).then(|| conditions[0].evidence.clone()));
        }
    }
    Ok(None)
}

/// Whether networkd removes the routing rules that others have made, each time that it starts.
pub fn networkd_drops_foreign_rules(facts: &Facts) -> Known<bool> {
    Ok(networkd_setting(facts, "ManageForeignRoutingPolicyRules")?.is_none_or(|switch| switch.is_on()))
}

pub fn networkd_setting(facts: &Facts, key: &str) -> Known<Option<Variable>> {
    let files = [vec!["/etc/systemd/networkd.conf".to_owned()], facts.drop_ins("systemd/networkd.conf.d")?].concat();
    Ok(ini::value(facts, &files, "Network", key))
}

/// The line by which udev gives each new virtual link a generated MAC address.
pub fn udev_sets_mac_addresses(facts: &Facts) -> Known<Option<Evidence>> {
    let files = facts.lasting_files("systemd/network", ".link")?;
    let takes_all = |file: &String| {
        ini::section(facts, file, "Match").is_ok_and(|own| own.iter().all(|condition| condition.value == "*"))
    };
    let Some(file) = files.into_iter().find(takes_all) else { return Ok(None) };
    let files = [vec![file.clone()], facts.drop_ins(&format!("systemd/network/{}.d", path::name(&file)))?].concat();
    let policy = ini::value(facts, &files, "Link", "MACAddressPolicy");
    Ok(policy.filter(|policy| policy.value == "persistent").map(|policy| policy.evidence))
}

/// The links that enable nm-cloud-setup. It does nothing until a provider is turned on, as cloud images do.
pub fn nm_cloud_setup(facts: &Facts) -> Known<(Vec<String>, bool)> {
    let Some(unit) = unit::find(facts, "nm-cloud-setup.service")?.filter(|unit| !unit.masked) else {
        return Ok((Vec::new(), false));
    };
    let has_provider =
        unit::environment(facts, &unit)?.iter().any(|own| own.name.starts_with("NM_CLOUD_SETUP_") && own.is_on());
    Ok((services::enabling_links(facts, "nm-cloud-setup.*")?, has_provider))
}

pub const CONNMAN: &str = "/etc/connman/main.conf";

/// How the names start of the links that ConnMan leaves alone.
pub fn connman_spares(facts: &Facts) -> Vec<String> {
    let stated = ini::value(facts, &[CONNMAN.to_owned()], "General", "NetworkInterfaceBlacklist");
    let list = stated.map_or("vmnet,vboxnet,virbr,ifb,ve-,vb-".to_owned(), |own| own.value);
    list.split(',').map(|start| start.trim().to_owned()).filter(|start| !start.is_empty()).collect()
}

pub fn dhcpcd_takes(facts: &Facts, link: &str) -> Known<bool> {
    // Its file may hold a token.
    facts.host.recorded_or(&format!("whether dhcpcd takes {link}"), || {
        let lines = facts.lines("/etc/dhcpcd.conf")?;
        let has = |key: &str| {
            let lists: Vec<_> = lines.iter().filter_map(|line| line.text.strip_prefix(key)).collect();
            (!lists.is_empty()).then(|| {
                lists.iter().flat_map(|list| list.split([' ', '\t', ','])).any(|pattern| path::matches(pattern, link))
            })
        };
        Ok(has("denyinterfaces") != Some(true) && has("allowinterfaces") != Some(false))
    })
}
