//! Which proxy a request takes, by the rules of kubeadm and the kubelet, which know CIDR ranges in NO_PROXY.

use std::net::IpAddr;

use ipnet::IpNet;

use super::operator::variable;

pub fn for_https(host: &str, port: u16) -> Option<String> {
    let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    either_case("HTTPS_PROXY").filter(|_| !is_exempt(host, port, &either_case("NO_PROXY").unwrap_or_default()))
}

fn is_exempt(host: &str, port: u16, no_proxy: &str) -> bool {
    let host = host.trim_matches(['[', ']']).to_lowercase();
    let address = host.parse::<IpAddr>().ok();
    let covers = |entry: &str| {
        if let Ok(range) = entry.parse::<IpNet>() {
            return address.is_some_and(|address| range.contains(&address));
        }
        let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry).trim_matches(['[', ']']);
        match name.trim_start_matches('*') {
            "" => name == "*",
            domain if domain.starts_with('.') => host.ends_with(domain),
            name => host == name || (address.is_none() && host.ends_with(&format!(".{name}"))),
        }
    };
    host == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || no_proxy.to_lowercase().split(',').map(str::trim).any(covers)
}

#[test]
fn no_proxy_takes_ranges_domains_and_ports() {
    let list = "10.0.0.0/8, .corp.example,example.org,api:6443";
    for host in ["10.1.2.3", "a.corp.example", "example.org", "www.EXAMPLE.org", "api", "127.0.0.1", "[::1]"] {
        assert!(is_exempt(host, 6443, list), "{host}");
    }
    for host in ["11.1.2.3", "corp.example", "badexample.org"] {
        assert!(!is_exempt(host, 6443, list), "{host}");
    }
    assert!(!is_exempt("api", 443, list) && !is_exempt("api", 443, "") && is_exempt("api", 443, "*"));
}
