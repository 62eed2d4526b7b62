//! Names the secrets in some user-data, and how to do without each. It reads the files that go into the user-data.

use super::page::{PLAIN, Page};
use super::user_data::UserData;
use crate::settings::{Entry, Source};
use crate::values::{masking, text};

const IN_THE_IMAGE: &str = "leave it out, and put it in the image";

/// For standard error. Empty where there are none.
pub fn note(user_data: &UserData) -> String {
    let files = &user_data.settings.files;
    let settings: toml::Table = files.first().and_then(|(_, text)| text.expose().parse().ok()).unwrap_or_default();
    let file = |path: &str| files.iter().find(|(own, _)| own == path).map_or("", |(_, text)| text.expose());
    let given = settings.iter().flat_map(|(key, value)| {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        items.iter().filter_map(move |item| Some((key.as_str(), item.as_str()?)))
    });
    let mut lines: Vec<_> = given
        .chain(user_data.download.map(|(url, _)| ("binary-url", url)))
        .filter_map(|(key, value)| held(key, value, file(value)))
        .map(|(what, instead)| format!("{what}. To avoid that, {instead}."))
        .collect();
    lines.dedup();
    let mut page = Page::default();
    if !lines.is_empty() {
        page.paragraph(0, "This user-data holds secrets. Whoever can reach the new host's metadata service can read:");
    }
    lines.iter().for_each(|line| page.hanging(2, PLAIN, "-", 2, line));
    page.0
}

/// `file` is the text of the file that the setting names, if it names one.
fn held(key: &str, value: &str, file: &str) -> Option<(String, &'static str)> {
    let hosts = || text::and_list(value.split(',').filter_map(|item| Some(item.split_once('=')?.0)));
    Some(match key {
        "token-file" => {
            ("the join token".to_owned(), "pass --token-command, so that the new host fetches the token itself")
        }
        "certificate-key-file" => (
            "the certificate key, which decrypts the cluster's CA keys".to_owned(),
            "run `nodeready join` on a control-plane host itself",
        ),
        "registry-auth" => {
            (format!("the registry login for {}", hosts()), "leave out --registry-auth, and use an image pull secret")
        }
        "discovery-file" | "kubeadm-config" if looks_secret(file) => {
            (format!("the credentials in the file of --{key}"), "remove them from that file, and pass --token-command")
        }
        "token-command" if looks_secret(value) => (
            "what looks like a secret in --token-command".to_owned(),
            "make the command authenticate with the host's own identity, such as an instance role",
        ),
        "k3s-arg" | "kubelet-arg" if looks_secret(value) => {
            (format!("the value of --{key} {}", value.split('=').next()?), IN_THE_IMAGE)
        }
        "k3s-arg" | "kubelet-arg" if !Entry::new(key, value, Source::Assumed).is_plain() => {
            (format!("the value of --{key} {}, if that is a secret", value.split('=').next()?), IN_THE_IMAGE)
        }
        "proxy" if value.contains('@') => (
            "the proxy login".to_owned(),
            "leave out the `proxy` setting, and set the proxy in the image's /etc/environment",
        ),
        "skip" | "leave-alone" | "token-command" => return None,
        _ if value.split_once("://").is_some_and(|(_, address)| address.contains(['@', '?'])) => {
            (format!("the login or signature in the address of --{key}"), "use an address that needs none")
        }
        _ => return None,
    })
}

fn looks_secret(text: &str) -> bool {
    masking::text(text) != text
}
