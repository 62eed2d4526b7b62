//! A URL may have a token in any part of its path or query, and nothing tells it from a folder's name.
//!
//! So each part becomes `hidden-` and a checksum, unless it is listed here. Equal parts stay equal, and a URL that is
//! put together from hidden parts equals the hidden URL, so a snapshot's requests find their recorded answers.

use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::masking::{MASK, split_login};
use super::text::lists;

/// What checks look for in a path, and what nodeready's own requests consist of.
const KEPT: &str = "v2 manifests blobs ns service scope api apis v1 namespaces kube-public kube-system configmaps \
    cluster-info kubeadm-config kubelet-config kube-proxy nodes pods eviction version healthz livez cacerts ping v1-k3s \
    config apiservers minor v{minor";
/// Their paths are public. A download mirror has a folder of each name, with the same paths below it.
const DOWNLOAD_SITES: &str = "github.com raw.githubusercontent.com dl.k8s.io";
const OTHER_PUBLIC_SITES: &str = "pkgs.k8s.io nvidia.github.io registry.k8s.io registry-1.docker.io kubernetes.io";
const SEPARATORS: [char; 4] = ['/', '?', '&', '='];

/// The text, with the path and the query of each URL in it hidden.
pub fn hide_paths(text: &str) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    while let Some((before, after)) = super::text::split_once(rest, "://") {
        let word = after.split(|c: char| c.is_whitespace() || "\"'\0".contains(c)).next().unwrap_or_default();
        let next_url = ["https://", "http://"].into_iter().filter_map(|scheme| word.find(scheme)).min();
        let address = &word[..next_url.unwrap_or(word.len())];
        let is_local = before.ends_with("unix") || before.ends_with("file");
        kept.extend([before, "://", &if is_local { address.to_owned() } else { hide_path(address) }]);
        rest = &after[address.len()..];
    }
    kept + rest
}

/// The same for a value that is known to be a URL, and may lack its scheme.
pub fn hide_path(url: &str) -> String {
    if url.contains("://") {
        return hide_paths(url);
    }
    // A password may have a slash, and is left whole for whoever hides it.
    let login = split_login(url).filter(|(_, login, _)| login.split('/').next().is_some_and(|user| user.contains(':')));
    let (login, address) = url.split_at(login.map_or(0, |(_, login, _)| login.len()));
    let (host, path) = address.split_at(address.find(['/', '?']).unwrap_or(address.len()));
    let site = host.rsplit('@').next().unwrap_or(host);
    let mut kept = [login, host].concat();
    let mut is_public = lists(DOWNLOAD_SITES, site) || lists(OTHER_PUBLIC_SITES, site);
    for piece in path.split_inclusive(SEPARATORS) {
        // Punctuation at either end may belong to the text around the URL.
        let part = piece.trim_matches(|c: char| c.is_ascii_punctuation() && !"%-_".contains(c));
        is_public |= lists(DOWNLOAD_SITES, part);
        kept += &if is_public {
            piece.to_owned()
        } else {
            piece.replacen(part, &hide(&percent_decode_str(part).decode_utf8_lossy()), 1)
        };
        is_public &= !piece.ends_with('?');
    }
    kept
}

/// The replacement for one part of a path or query. A part that is already hidden stays as it is.
pub fn hide(part: &str) -> String {
    let is_hidden = part.strip_prefix(MASK).is_some_and(|sum| sum.chars().all(|c| c == '-' || c.is_ascii_digit()));
    let is_a_series = part.trim_start_matches('v').strip_prefix("1.").is_some_and(|minor| minor.parse::<u8>().is_ok());
    if part.is_empty() || is_hidden || is_a_series || lists(KEPT, part) {
        return part.to_owned();
    }
    let sum = Sha256::digest(part);
    format!("{MASK}-{}", u32::from_be_bytes([sum[0], sum[1], sum[2], sum[3]]))
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(super::seeded())]
    #[test]
    fn a_path_is_hidden_and_a_request_below_it_stays_the_same(
        host in r"(hidden@)?(m\.example|10\.0\.0\.1:5000|\[fd00::1\])",
        [start, end] in proptest::array::uniform2("(v2|[a-c/=,;#%.+(){}é]){0,4}"),
        secret in "[a-zA-Z0-9]{12}",
    ) {
        let (base, request) = (format!("https://{host}/{start}{secret}{end}"), "/v2/pause/manifests/3.10?ns=a");
        let hidden = hide_paths(&base);
        proptest::prop_assert!(hidden.contains(&host) && !hidden.contains(&secret));
        proptest::prop_assert_eq!(hide_paths(&(hidden + request)), hide_paths(&(base + request)));
    }
}

#[test]
fn sockets_lists_of_servers_and_public_downloads_stay() {
    for text in ["unix:///run/a.sock", "https://a:2379/,https://b:2379", "(https://dl.k8s.io/a/b) a/b", "https://a/v2."]
    {
        assert_eq!(hide_paths(text), text);
    }
}
