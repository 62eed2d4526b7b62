//! Settings that are checked when they are read, so that later layers can put them into files as they are.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;
use std::time::Duration;

use crate::host::operator;
use crate::values::{Image, digest, path};

/// Declares text that has passed through `$clean`, which gives its normal form or says what is expected.
macro_rules! checked {
    ($(#[$doc:meta])* $name:ident, $clean:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name(String);

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, &'static str> {
                let clean: fn(&str) -> Result<String, &'static str> = $clean;
                clean(text).map(Self)
            }
        }

        super::field::from_str!($name);

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

fn require(holds: bool, text: impl Into<String>, expected: &'static str) -> Result<String, &'static str> {
    if holds { Ok(text.into()) } else { Err(expected) }
}

/// Letters and digits, with any of `inner` between them.
fn is_word(text: &str, inner: &str, longest: usize) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || inner.contains(c))
}

fn is_dns_name(text: &str) -> bool {
    text.len() <= 253 && !text.contains(char::is_uppercase) && text.split('.').all(|label| is_word(label, "-", 253))
}

/// `key` or `key=value`, by the rules for Kubernetes labels.
fn is_label(text: &str) -> bool {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_name) && is_word(name, "-_.", 63) && (value.is_empty() || is_word(value, "-_.", 63))
}

/// The kubelet exits when it is given a label that it may not set.
fn is_reserved_label(key: &str) -> bool {
    const ALLOWED: &[&str] = &[
        "kubernetes.io/hostname",
        "kubernetes.io/os",
        "kubernetes.io/arch",
        "beta.kubernetes.io/os",
        "beta.kubernetes.io/arch",
        "beta.kubernetes.io/instance-type",
        "topology.kubernetes.io/zone",
        "topology.kubernetes.io/region",
        "failure-domain.beta.kubernetes.io/zone",
        "failure-domain.beta.kubernetes.io/region",
    ];
    let prefix = format!(".{}", key.split_once('/').map_or("", |(prefix, _)| prefix));
    let within = |domains: [&str; 2]| domains.iter().any(|domain| prefix.ends_with(domain));
    within([".kubernetes.io", ".k8s.io"])
        && !within([".kubelet.kubernetes.io", ".node.kubernetes.io"])
        && !ALLOWED.contains(&key)
}

checked!(
    /// `host:port`. A URL without a port means 443, to k3s (pkg/agent/loadbalancer/utility.go) as in a kubeconfig.
    Server,
    |text| {
        let (text, usual_port) = text.strip_prefix("https://").map_or((text, "6443"), |rest| (rest, "443"));
        let text = text.trim_end_matches('/');
        let (host, port) = text.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((text, usual_port));
        let is_ipv6 = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).is_some_and(|host| host.parse::<Ipv6Addr>().is_ok());
        let valid = (is_ipv6 || is_word(host.trim_end_matches('.'), "-._", 253)) && port.parse::<u16>().is_ok_and(|port| port > 0);
        require(valid, format!("{host}:{port}"), "expected HOST:PORT, such as 10.0.0.1:6443")
    }
);

impl Server {
    /// An IPv6 address comes without its brackets.
    pub fn host(&self) -> &str {
        self.parts().0.trim_matches(['[', ']'])
    }

    pub fn port(&self) -> u16 {
        self.parts().1.parse().unwrap_or_default()
    }

    pub fn url_at(&self, port: u16) -> String {
        format!("https://{}:{port}", self.parts().0)
    }

    fn parts(&self) -> (&str, &str) {
        self.rsplit_once(':').unwrap_or_default()
    }
}

checked!(
    /// `sha256:` and the hash of a CA's public key.
    Pin,
    |text| {
        let text = text.to_lowercase();
        let hex = text.strip_prefix("sha256:").unwrap_or(&text);
        let valid = digest::is_sha256(hex);
        require(valid, format!("sha256:{hex}"), "expected sha256: and 64 hexadecimal digits")
    }
);

checked!(NodeName, |text| {
    let name = text.to_lowercase();
    require(is_dns_name(&name), name, "expected letters, digits, dashes and dots")
});

checked!(
    /// One address, or one of each family with a comma between.
    NodeIp,
    |text| {
        let addresses: Result<Vec<IpAddr>, _> = text.split(',').map(str::parse).collect();
        let valid = match addresses.as_deref() {
            Ok([_]) => true,
            Ok([first, second]) => first.is_ipv4() != second.is_ipv4(),
            _ => false,
        };
        require(valid, text, "expected an IP address, or an IPv4 and an IPv6 address separated by a comma")
    }
);

checked!(Label, |text| {
    let Some((key, _)) = text.split_once('=').filter(|_| is_label(text)) else { return Err("expected KEY=VALUE") };
    require(!is_reserved_label(key), text, "a kubelet may not set this label; add it with kubectl after the join")
});

checked!(Taint, |text| {
    let (label, effect) = text.rsplit_once(':').unwrap_or_default();
    let valid = is_label(label) && ["NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&effect);
    require(valid, text, "expected KEY[=VALUE]:EFFECT, with NoSchedule, PreferNoSchedule or NoExecute")
});

checked!(
    /// `name=value`, without dashes in front.
    KubeletArg,
    |text| {
        let (name, value) = text.trim_start_matches('-').split_once('=').unwrap_or_default();
        // kubeadm writes these into an environment file unquoted, and systemd splits them at spaces.
        let plain = !value.contains(|c: char| c.is_whitespace() || c.is_control() || "\"'\\".contains(c));
        require(is_word(name, "-_", 100) && plain, format!("{name}={value}"), "expected NAME=VALUE, with no spaces or quotes")
    }
);

checked!(
    /// The name of a kernel module, a kernel config symbol or a preflight check.
    Name,
    |text| require(is_word(text, "-_.", 100), text, "expected letters, digits, dashes and underscores")
);

checked!(
    /// A package's name, with a version if its manager takes one.
    Package,
    |text| {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "+-._:=~*".contains(c));
        // To apt, a dash at the end means "remove".
        let valid = is_plain && text.starts_with(|c: char| c.is_ascii_alphanumeric()) && !text.ends_with('-');
        require(valid, text, "expected a package's name")
    }
);

checked!(AbsolutePath, |text| {
    let text = text.strip_prefix("unix://").unwrap_or(text);
    let valid = text.starts_with('/') && !text.contains(char::is_control);
    require(valid, path::join("/", text), "expected an absolute path")
});

checked!(Repository, |text| {
    let text = text.trim_end_matches('/');
    let valid = format!("{text}/pause:1").parse::<Image>().is_ok();
    require(valid, text, "expected a registry and path, such as registry.k8s.io")
});

checked!(
    /// An HTTP or HTTPS URL, or an absolute path. A relative path is taken from where we were started.
    Location,
    |text| {
        let text = text.strip_prefix("file://").unwrap_or(text);
        let is_url = text.starts_with("https://") || text.starts_with("http://");
        let is_plain = !text.contains(|c: char| c.is_control() || is_url && (c.is_whitespace() || "\"'[]#".contains(c) && !text.contains("://[")));
        let location = if is_url { text.trim_end_matches('/').to_owned() } else { path::join("/", &operator::absolute(text)) };
        require(is_plain && !text.is_empty() && (is_url || !text.contains("://")), location, "expected a URL or a path")
    }
);

checked!(
    /// `host` or `host:port`, as it starts an image's name.
    RegistryHost,
    |text| {
        let host = text.trim_start_matches("https://").trim_end_matches('/').to_lowercase();
        require(format!("{host}/a").parse::<Image>().is_ok_and(|image| image.split().0 == host), host, "expected a registry's host, such as registry.k8s.io")
    }
);

checked!(
    /// `name=value` for k3s's config, or `name` alone for a switch.
    K3sArg,
    |text| {
        let text = text.trim_start_matches('-');
        require(is_word(text.split('=').next().unwrap_or_default(), "-", 100) && !text.contains(char::is_control), text, "expected NAME or NAME=VALUE")
    }
);

/// One network, or one of each family with a comma between.
pub struct Ranges(pub Vec<ipnet::IpNet>);

impl FromStr for Ranges {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let ranges = text.split(',').map(|range| range.trim().parse::<ipnet::IpNet>().map(|range| range.trunc()));
        ranges.collect::<Result<_, _>>().map(Self).map_err(|_| "expected a range such as 10.244.0.0/16")
    }
}

/// Seconds, or a span such as `90s`, `5m` or `1h30m`.
#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let with_units = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
        let span = text.parse().ok().map(Duration::from_secs).or_else(with_units);
        span.map(Self).ok_or("expected a time such as 90s or 5m")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clean<T: FromStr + ToString>(text: &str) -> Option<String> {
        text.parse::<T>().ok().map(|value| value.to_string())
    }

    #[test]
    fn a_server_is_a_host_and_a_port() {
        assert_eq!(clean::<Server>("https://api.example/").unwrap(), "api.example:443");
        assert_eq!(clean::<Server>("https://api.example:6443").unwrap(), "api.example:6443");
        assert_eq!(clean::<Server>("api.example").unwrap(), "api.example:6443");
        assert_eq!(clean::<Server>("https://[fd00::1]").unwrap(), "[fd00::1]:443");
        assert_eq!(clean::<Server>("[fd00::1]:443").unwrap(), "[fd00::1]:443");
        assert_eq!(clean::<Server>("[fd00::1]").unwrap(), "[fd00::1]:6443");
        for text in ["http://api:6443", "api:0", "api:99999", "u@api:1", "api/x:1", "fd00::1", ""] {
            assert_eq!(clean::<Server>(text), None, "{text}");
        }
    }

    #[test]
    fn labels_that_would_stop_the_kubelet_are_refused() {
        for label in ["tier=gpu", "example.com/a=", "topology.kubernetes.io/zone=a", "x.node.kubernetes.io/a=b"] {
            assert!(clean::<Label>(label).is_some(), "{label}");
        }
        for label in ["node-role.kubernetes.io/worker=", "k8s.io/a=b", "tier", "a=b c", "-a=b"] {
            assert!(clean::<Label>(label).is_none(), "{label}");
        }
    }

    #[test]
    fn text_that_could_break_out_of_a_file_is_refused() {
        let eviction = "eviction-hard=memory.available<5%";
        assert_eq!(clean::<KubeletArg>(&format!("--{eviction}")).unwrap(), eviction);
        assert!(clean::<KubeletArg>("v=2\" --evil=1").is_none());
        assert!(clean::<NodeName>("a\nb").is_none());
        assert!(clean::<Taint>("a=b:Never").is_none());
        assert!(clean::<NodeIp>("10.0.0.1,10.0.0.2").is_none());
    }

    #[test]
    fn spans_take_units() {
        assert_eq!(["90", "90s", "1m30s"].map(|text| text.parse::<Span>().unwrap().0.as_secs()), [90; 3]);
        assert!("-5s".parse::<Span>().is_err());
    }
}
