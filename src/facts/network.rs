//! How the host reaches the cluster and the world: its address towards the server, and its proxies.

use std::net::IpAddr;

use super::Facts;
use crate::host::RouteTo;
use crate::host::proxy::Proxies;
use crate::values::Known;

impl Facts<'_> {
    /// Our address and theirs, for `host:port`.
    pub fn route_to(&self, destination: &str) -> Known<(IpAddr, IpAddr)> {
        self.host.ask(&RouteTo { destination: destination.to_owned() })
    }

    /// The proxies that this host is meant to use: by the settings, our own environment, or /etc/environment.
    pub fn intended_proxies(&self) -> Proxies {
        let in_file = || Proxies::from_variables(|name| Some(self.variable("/etc/environment", name).ok()??.value));
        let mut proxies = self
            .is_live()
            .then(|| self.host.noted("own proxies", || Ok(Proxies::own())).ok())
            .flatten()
            .filter(|own| own.https.is_some())
            .unwrap_or_else(in_file);
        if let Some(proxy) = &self.settings.proxy {
            (proxies.https, proxies.http) = (Some(proxy.to_string()), Some(proxy.to_string()));
        }
        proxies.exempt = self.settings.no_proxy.clone().unwrap_or(proxies.exempt);
        proxies
    }

    /// The proxies that the runtime's unit gives it, which are the ones that count for a pull.
    pub fn runtime_proxies(&self) -> Known<Proxies> {
        let variables = self.environment(&*self.unit_or_drop_ins(&format!("{}.service", self.runtime_service()))?)?;
        let value = |name: &str| {
            variables.iter().rfind(|variable| variable.name == name).map(|variable| variable.value.clone())
        };
        // k3s hands variables with this prefix to containerd alone.
        Ok(Proxies::from_variables(|name| value(&format!("CONTAINERD_{name}")).or_else(|| value(name))))
    }
}
