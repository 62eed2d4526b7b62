//! The CNI network that the runtime uses, if one is configured yet.

use serde_json::Value;

use super::Facts;
use crate::values::{Evidence, Known, path};

pub struct Network {
    /// The plugin programs that it calls.
    pub plugins: Vec<String>,
    pub evidence: Evidence,
}

impl Facts<'_> {
    /// The first config file in name order, as the runtime picks it.
    pub fn cni_network(&self, folder: &str) -> Known<Option<Network>> {
        let is_config = |name: &String| [".conf", ".conflist", ".json"].iter().any(|suffix| name.ends_with(suffix));
        let Some(name) = self.host.list(folder)?.into_iter().find(is_config) else { return Ok(None) };
        let file = path::join(folder, &name);
        let config: Value =
            self.host.text(&file)?.unwrap_or_default().parse().map_err(|error| format!("{file}: {error}"))?;
        let steps = config["plugins"].as_array().map_or(std::slice::from_ref(&config), Vec::as_slice);
        let names = steps.iter().flat_map(|step| [&step["type"], &step["ipam"]["type"]]).filter_map(Value::as_str);
        let plugins: Vec<_> = names.map(str::to_owned).collect();
        let evidence = Evidence::new(file, format!("calls {}", plugins.join(", ")));
        Ok(Some(Network { plugins, evidence }).filter(|network| !network.plugins.is_empty()))
    }
}
