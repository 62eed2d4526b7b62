//! Hides what looks like a secret, and leaves the text parsable. It is the fallback for what `excerpt` lets through.

use base64::prelude::*;
use serde_json::Value;

use super::text::HIDDEN;
use super::url::{hide_path, hide_paths};

pub const MASK: &str = "hidden";
/// `hidden:hidden`, for values that their readers decode.
pub const MASK_IN_BASE64: &str = "aGlkZGVuOmhpZGRlbg==";
pub const QUOTES: [char; 2] = ['"', '\''];
/// A key that ends in one of these holds a credential.
#[rustfmt::skip]
const SECRET_KEYS: &[&str] = &[
    "password", "passwd", "pass", "passphrase", "secret", "token", "auth", "authorization", "credential", "credentials",
    "psk", "key-data", "secret-key", "secret_key", "api-key", "api_key", "apikey", "access-key", "access_key",
    "private-key", "private_key", "privatekey", "preshared-key", "presharedkey", "authkey", "joinkey",
    "certificate-key", "certificatekey",
];

/// For a program to read. Line numbers stay as they are. `text::redact` is the same for people.
pub fn text(text: &str) -> String {
    with(MASK, &hide_paths(text))
}

pub(super) fn with(mask: &str, text: &str) -> String {
    if may_hold_a_secret(text) { each_kind(mask, text) } else { text.to_owned() }
}

/// One quick pass, which nearly all text fails. It has to pass whatever `each_kind` would change.
fn may_hold_a_secret(text: &str) -> bool {
    let (bytes, mut start) = (text.as_bytes(), 0);
    for (at, byte) in bytes.iter().chain(b" ").enumerate() {
        if byte.is_ascii_alphanumeric() || *byte == b'-' || *byte == b'_' {
            continue;
        }
        let (word, is_after_a_dot) = (&bytes[start..at], start > 0 && bytes[start - 1] == b'.');
        let is_a_token = word.len() == 16 && is_after_a_dot;
        if is_a_token
            || matches!(byte, b'@' | b'?')
            || word.len() > 2 && (word.starts_with(b"KEY") || ends_in_a_secret_key(word))
        {
            return true;
        }
        start = at + 1;
    }
    bytes.len() > 67 && memchr::memmem::find(bytes, b"K10").is_some()
}

fn each_kind(mask: &str, text: &str) -> String {
    let text = values(mask, &private_keys(mask, text));
    let is_break = |c: char| c.is_whitespace() || QUOTES.contains(&c) || "=,\\\0".contains(c);
    let without_a_token = |word: &str| {
        let (bare, end) = word.split_at(word.trim_end_matches(is_break).len());
        token_with(mask, bare).map_or(word.to_owned(), |masked| masked + end)
    };
    let words = text.split_inclusive(|c: char| c.is_whitespace() || QUOTES.contains(&c));
    let without_logins: String = words.map(|word| query(mask, login(mask, word))).collect();
    without_logins.split_inclusive(is_break).map(without_a_token).collect()
}

/// An address as people may see it: no login, path or query. It needs no scheme, and its password may hold anything.
pub fn url(url: &str) -> String {
    let url = split_login(url).map_or(url.to_owned(), |(scheme, _, rest)| format!("{scheme}{HIDDEN}@{rest}"));
    // More of a shell's line may have run into it.
    let url = url.split(|c: char| c.is_whitespace() || c == ';').next().unwrap_or_default();
    hide_path(&url.split_once('?').map_or(url.to_owned(), |(start, _)| format!("{start}?{HIDDEN}")))
}

/// The scheme with its `://` if there is one, the login, and what follows the `@`.
pub fn split_login(url: &str) -> Option<(&str, &str, &str)> {
    let (start, rest) = url.rsplit_once('@').filter(|(_, rest)| !rest.starts_with("sha256:"))?;
    let scheme = start.split_once("://").filter(|(scheme, _)| !scheme.contains(':'));
    let (scheme, login) = start.split_at(scheme.map_or(0, |(scheme, _)| scheme.len() + 3));
    Some((scheme, login, rest))
}

/// The TOML or YAML quote that a text starts with.
pub fn opening_quote(text: &str) -> Option<&'static str> {
    ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| text.starts_with(quote))
}

fn names_a_secret(key: &str) -> bool {
    ends_in_a_secret_key(key.as_bytes())
}

fn ends_in_a_secret_key(key: &[u8]) -> bool {
    let ends_in = |word: &&str| {
        key.len().checked_sub(word.len()).is_some_and(|at| key[at..].eq_ignore_ascii_case(word.as_bytes()))
    };
    let last = key.last().map(u8::to_ascii_lowercase).filter(u8::is_ascii_alphabetic);
    last.is_some() && SECRET_KEYS.iter().filter(|word| word.as_bytes().last().copied() == last).any(ends_in)
}

/// Whether a value has been replaced already: by the mask with a number or without, or by those in base64.
fn is_masked(mask: &str, value: &str) -> bool {
    let is_one = |part: &str| part.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-') == mask;
    let decoded = || String::from_utf8(BASE64_STANDARD.decode(value.trim_start_matches("Basic ")).ok()?).ok();
    is_one(value) || decoded().is_some_and(|text| text.split(':').all(is_one) || text.contains(MASK_IN_BASE64))
}

/// Masks each string in a JSON value, including JSON that is nested in a string.
pub fn json(value: &mut Value) {
    match value {
        Value::String(string) => match string.parse() {
            Ok(mut inner @ Value::Object(_)) => {
                json(&mut inner);
                *string = inner.to_string();
            }
            _ => *string = text(string),
        },
        Value::Array(items) => items.iter_mut().for_each(json),
        Value::Object(fields) => {
            for (key, field) in fields {
                match field {
                    Value::String(string) if names_a_secret(key) && !string.is_empty() => *string = MASK.to_owned(),
                    // k3s tells its agents the arguments of its servers.
                    Value::Array(items) if key.starts_with("Extra") || names_a_secret(key) => items.clear(),
                    _ => json(field),
                }
            }
        }
        _ => {}
    }
}

/// A join token of the same form, with only its public part. `None` for any other word.
pub fn token(word: &str) -> Option<String> {
    token_with(MASK, word)
}

fn token_with(mask: &str, word: &str) -> Option<String> {
    let is_plain =
        |part: &str, length| part.len() == length && part.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    if let Some((hash, rest)) = word.split_once("::").filter(|(hash, _)| hash.starts_with("K10") && hash.len() == 67) {
        let user = rest.split_once(':').map_or("node", |(user, _)| user);
        return Some(format!("{hash}::{}", token_with(mask, rest).unwrap_or(format!("{user}:{mask}"))));
    }
    let (id, _) = word.split_once('.').filter(|(id, secret)| is_plain(id, 6) && is_plain(secret, 16))?;
    Some(format!("{id}.{}", if mask == MASK { "0000000000000000" } else { mask }))
}

fn private_keys(mask: &str, text: &str) -> String {
    let (mut is_within, mask) = (false, if mask == MASK { MASK_IN_BASE64 } else { mask });
    let line = |line: &str| {
        let [begins, ends] = ["-----BEGIN", "-----END"].map(|mark| line.contains(mark) && line.contains("PRIVATE KEY"));
        let is_secret = is_within && !ends || begins && ends;
        is_within = (is_within || begins) && !ends;
        if is_secret { keeping_the_margins(line, mask) } else { line.to_owned() }
    };
    text.split_inclusive('\n').map(line).collect()
}

fn keeping_the_margins(line: &str, new: &str) -> String {
    if line.trim().is_empty() { line.to_owned() } else { line.replacen(line.trim(), new, 1) }
}

/// Hides the login in `URL` or `NAME=URL`. An `@` in a path or in a unit's name does not mark a login.
fn login(mask: &str, word: &str) -> String {
    let start = word.find('=').filter(|at| !word[..*at].contains([':', '@'])).map_or(0, |at| at + 1);
    let is_one = |(scheme, login, _): &(&str, &str, &str)| {
        login.split('/').next().is_some_and(|user| user.contains(':') || !scheme.is_empty() && user == *login)
    };
    match split_login(&word[start..]).filter(is_one).filter(|(_, login, _)| !is_masked(mask, login)) {
        Some((scheme, _, rest)) => format!("{}{scheme}{mask}@{rest}", &word[..start]),
        None => word.to_owned(),
    }
}

/// Hides a URL's query, which may be a signature, from people. For programs, `hide_paths` keeps queries distinct.
fn query(mask: &str, word: String) -> String {
    let end = word.trim_end().trim_end_matches(QUOTES).trim_end_matches([':', ',', '\\']).len();
    match word[..end].split_once('?') {
        Some((start, query)) if mask == HIDDEN && start.contains("://") && !query.is_empty() => {
            format!("{start}?{mask}{}", &word[end..])
        }
        _ => word,
    }
}

/// What follows `KEY=`, `KEY:` or `--KEY`, for each key that names a secret.
fn values(mask: &str, text: &str) -> String {
    let (mut masked, mut done, mut line_start) = (String::with_capacity(text.len()), 0, 0);
    let is_in_a_key = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let mut key_start = None;
    for (at, c) in text.char_indices() {
        if is_in_a_key(c) {
            key_start = key_start.or(Some(at));
            continue;
        }
        let key = key_start.take().filter(|start| *start >= done).map(|start| (start, &text[start..at]));
        if let Some((start, key)) = key.filter(|(_, key)| names_a_secret(key))
            && let Some(range) = value_of(key, &text[line_start..start], &text[at..])
            && !is_masked(mask, &text[at + range.start..at + range.end])
        {
            let secret = &text[at + range.start..at + range.end];
            let is_encoded = mask == MASK && (key.ends_with("data") || key == "auth");
            let mask = token_with(mask, secret).unwrap_or(if is_encoded { MASK_IN_BASE64 } else { mask }.to_owned());
            masked += &text[done..at + range.start];
            masked.extend(secret.split_inclusive('\n').map(|line| keeping_the_margins(line, &mask)));
            done = at + range.end;
        }
        if c == '\n' {
            line_start = at + 1;
        }
    }
    masked + &text[done..]
}

/// Where in `rest` the value lies. `before` is the key's line, up to the key.
fn value_of(key: &str, before: &str, rest: &str) -> Option<std::ops::Range<usize>> {
    let after_the_key = rest.strip_prefix(QUOTES).unwrap_or(rest);
    let (sign, value) = match after_the_key.trim_start_matches([' ', '\t']) {
        signed if signed.starts_with(['=', ':']) => {
            (signed.chars().next()?, signed[1..].trim_start_matches([' ', '\t']))
        }
        _ if key.starts_with("--") => (' ', after_the_key.trim_start_matches(|c: char| c.is_whitespace() || c == '\\')),
        _ => return None,
    };
    // The first item of a list.
    let value = value.strip_prefix('[').map(str::trim_start).filter(|item| item.starts_with(QUOTES)).unwrap_or(value);
    let start = rest.len() - value.len();
    if let Some(quote) = opening_quote(value) {
        let inner = &value[quote.len()..];
        let is_escaped = |at: usize| match quote {
            "\"" => inner[..at].bytes().rev().take_while(|c| *c == b'\\').count() % 2 == 1,
            // YAML doubles a quote.
            "'" => inner[at + 1..].starts_with('\'') || inner[..at].ends_with('\''),
            _ => false,
        };
        let end = inner.match_indices(quote).map(|(at, _)| at).find(|at| *at == 0 || !is_escaped(*at));
        return Some(start + quote.len()..start + quote.len() + end.or(inner.find('\n')).unwrap_or(inner.len()));
    }
    let line = value.split(['\n', '\r', '\0']).next().unwrap_or_default();
    if sign == ':' && (line.trim().is_empty() || line.starts_with(['|', '>'])) {
        let from = start + value.find('\n')? + 1;
        let is_deeper = |line: &&str| line.len() - line.trim_start().len() > before.len();
        let block: Vec<_> = rest[from..].split_inclusive('\n').take_while(is_deeper).collect();
        // A mapping's own keys say which of its values are secret.
        let is_mapping =
            line.trim().is_empty() && block.iter().any(|line| line.contains(": ") || line.trim_end().ends_with(':'));
        return (!is_mapping).then(|| from..from + block.concat().len());
    }
    let is_whole_line = sign != ' '
        && before.split_whitespace().all(|word| ["export", "-", "#", ";"].contains(&word) || word.ends_with('.'))
        && !before.contains(QUOTES)
        && !key.starts_with('-');
    let ends = |c: char| {
        !is_whole_line
            && (QUOTES.contains(&c)
                || if sign == ':' { c == '}' || c == ',' && rest.starts_with('"') } else { c.is_whitespace() })
    };
    let bare = line.split(ends).next().unwrap_or_default().trim_end();
    let is_no_secret = ["", "true", "false", "y", "m", "n", "0", "1", "[]", "null"].contains(&bare)
        || bare.starts_with('{')
        || bare.starts_with("--");
    (!is_no_secret).then(|| start..start + bare.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn secrets_go_and_the_rest_stays() {
        let hash = "a".repeat(64);
        let pem = |body| format!("-----BEGIN EC PRIVATE KEY-----\n{body}\n-----END EC PRIVATE KEY-----\n");
        let yaml = |password| format!("  auth:\r\n    username: u\r\n    password: {password}\r\n");
        for (file, masked) in [
            (
                "auth = { username = \"u\", password = \"s3\\\"cret\" }",
                "auth = { username = \"u\", password = \"hidden\" }",
            ),
            ("\"Authorization\" = [\"Basic s3cret\"]", "\"Authorization\" = [\"hidden\"]"),
            (&yaml("s3 cret"), &yaml("hidden")),
            ("token: >-\n  s3cret\nserver: a\n", "token: >-\n  hidden\nserver: a\n"),
            ("token: 's3''cret'\n", "token: 'hidden'\n"),
            ("k3s \\\n\t'--token' \\\n\t's3cret' \\\n", "k3s \\\n\t'--token' \\\n\t'hidden' \\\n"),
            ("ro k3s.token=s3cret cgroup_disable=pids", "ro k3s.token=hidden cgroup_disable=pids"),
            ("Environment=\"K3S_TOKEN=s3cret\" \"A=b\"", "Environment=\"K3S_TOKEN=hidden\" \"A=b\""),
            ("HTTPS_PROXY=http://u:s3/c@ret@proxy:3128", "HTTPS_PROXY=http://hidden@proxy:3128"),
            ("http_proxy=u:s3/cret@proxy:3128", "http_proxy=hidden@proxy:3128"),
            ("# join with abcdef.0123456789abcdef\n", "# join with abcdef.0000000000000000\n"),
            (&format!("token: K10{hash}::server:s3cret"), &format!("token: K10{hash}::server:hidden")),
            (&pem("s3cret"), &pem("aGlkZGVuOmhpZGRlbg==")),
        ] {
            assert_eq!(text(file), masked);
        }
        for file in [
            "CONFIG_A_AUTH=m\n",
            "[a.configs.\"r\".auth]\n",
            "r.example:5000/pause@sha256:0",
            "Also=getty@tty1.service",
            "token-file: /a",
        ] {
            assert_eq!(text(file), file);
        }
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]
        #[test]
        fn an_address_is_shown_without_its_login(scheme in "(|http://|socks5://)", login in "[a-z]{1,5}(:[ -~é]{0,12})?") {
            prop_assert_eq!(url(&format!("{scheme}{login}@proxy:3128/")), format!("{scheme}(hidden)@proxy:3128/"));
        }

        #[test]
        fn any_text_keeps_its_lines(file in "(token|--token|auth|[=: \"'\\[{|@/é\n\\\\]|://|a){0,24}") {
            prop_assert_eq!(text(&file).matches('\n').count(), file.matches('\n').count());
        }
    }
}

#[test]
fn the_quick_pass_misses_nothing() {
    let token = format!("K10{}::node:x", "é".repeat(32));
    let pieces =
        ["abcdef", ".", "0123456789abcdef", "password", "Key-Data", "--", "=", ": ", " ", "\n", "\"", "@", "?", "://"];
    let pieces = [&pieces[..], &["-----BEGIN ", "PRIVATE KEY", "-----END", "a", "é", ",", "\\", &token]].concat();
    let (mut random, mut changed) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let masked = each_kind(HIDDEN, &text);
        assert_eq!(with(HIDDEN, &text), masked, "{text:?}");
        changed += usize::from(masked != text);
    }
    assert!(changed > 500, "{changed}");
}
