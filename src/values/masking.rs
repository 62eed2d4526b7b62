//! Taking secrets out of a file so that it still parses, and means the same otherwise.

use serde_json::Value;

use super::text::names_a_secret;

pub const MASK: &str = "hidden";
/// `hidden:hidden`, for values that their readers decode.
const MASK_IN_BASE64: &str = "aGlkZGVuOmhpZGRlbg==";
const QUOTES: [char; 2] = ['"', '\''];

/// Line numbers stay as they are. With `commas`, a comma ends a bare value, as in mount options.
pub fn text(text: &str, commas: bool) -> String {
    let text = values(&private_keys(text), commas);
    let is_break = |c: char| c.is_whitespace() || QUOTES.contains(&c) || "=,\\\0".contains(c);
    text.split_inclusive(|c: char| c.is_whitespace() || QUOTES.contains(&c))
        .map(login)
        .collect::<String>()
        .split_inclusive(is_break)
        .map(|word| {
            token(word.trim_end_matches(is_break))
                .map_or(word.to_owned(), |masked| masked + &word[word.trim_end_matches(is_break).len()..])
        })
        .collect()
}

/// The same for each string within, and for documents that such a string holds.
pub fn json(value: &mut Value) {
    match value {
        Value::String(string) => match string.parse() {
            Ok(mut inner @ Value::Object(_)) => {
                json(&mut inner);
                *string = inner.to_string();
            }
            _ => *string = text(string, false),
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
    let is_plain =
        |part: &str, length| part.len() == length && part.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    if let Some((hash, rest)) = word.split_once("::").filter(|(hash, _)| hash.starts_with("K10") && hash.len() == 67) {
        let user = rest.split_once(':').map_or("node", |(user, _)| user);
        return Some(format!("{hash}::{}", token(rest).unwrap_or(format!("{user}:{MASK}"))));
    }
    let (id, _) = word.split_once('.').filter(|(id, secret)| is_plain(id, 6) && is_plain(secret, 16))?;
    Some(format!("{id}.{}", "0".repeat(16)))
}

fn private_keys(text: &str) -> String {
    let mut is_within = false;
    let line = |line: &str| {
        let [begins, ends] = ["-----BEGIN", "-----END"].map(|mark| line.contains(mark) && line.contains("PRIVATE KEY"));
        let is_secret = is_within && !ends || begins && ends;
        is_within = (is_within || begins) && !ends;
        if is_secret { keeping_the_margins(line, MASK_IN_BASE64) } else { line.to_owned() }
    };
    text.split_inclusive('\n').map(line).collect()
}

fn keeping_the_margins(line: &str, new: &str) -> String {
    if line.trim().is_empty() { line.to_owned() } else { line.replacen(line.trim(), new, 1) }
}

/// `user:password@host`, with or without a scheme.
fn login(word: &str) -> String {
    let Some(at) = word.rfind('@').filter(|at| !word[*at..].starts_with("@sha256:")) else { return word.to_owned() };
    match word[..at].find("://") {
        Some(scheme)
            if word[scheme + 3..at]
                .split('/')
                .next()
                .is_some_and(|first| first.contains(':') || first.len() == at - scheme - 3) =>
        {
            format!("{}{MASK}:{MASK}{}", &word[..scheme + 3], &word[at..])
        }
        Some(_) => word.to_owned(),
        None => match word[..at].split_once(':') {
            Some((user, password)) if !password.contains('/') => format!("{user}:{MASK}{}", &word[at..]),
            _ => word.to_owned(),
        },
    }
}

/// What follows `KEY=`, `KEY:` or `--KEY`, for each key that names a secret.
fn values(text: &str, commas: bool) -> String {
    let (mut masked, mut done, mut line_start) = (String::with_capacity(text.len()), 0, 0);
    let is_in_a_key = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let mut key_start = None;
    for (at, c) in text.char_indices() {
        let key = match (is_in_a_key(c), key_start) {
            (true, _) => {
                key_start = key_start.or(Some(at));
                continue;
            }
            (false, start) => start.filter(|start| *start >= done).map(|start| (start, &text[start..at])),
        };
        key_start = None;
        if let Some((start, key)) = key.filter(|(_, key)| names_a_secret(key))
            && let Some(range) = value_of(key, &text[line_start..start], &text[at..], commas)
        {
            let secret = &text[at + range.start..at + range.end];
            let is_encoded = key.ends_with("data") || key == "auth";
            let mask = token(secret).unwrap_or(if is_encoded { MASK_IN_BASE64 } else { MASK }.to_owned());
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
fn value_of(key: &str, before: &str, rest: &str, commas: bool) -> Option<std::ops::Range<usize>> {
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
    if let Some(quote) = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| value.starts_with(quote)) {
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
        && !commas
        && !before.contains(QUOTES)
        && !key.starts_with('-');
    let ends = |c: char| {
        !is_whole_line
            && (QUOTES.contains(&c) || commas && c == ',' || if sign == ':' { c == '}' } else { c.is_whitespace() })
    };
    let bare = line.split(ends).next().unwrap_or_default().trim_end();
    let is_no_secret = ["", "true", "false", "y", "m", "n", "0", "1", "[]"].contains(&bare)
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
        for (file, masked) in [
            (
                "auth = { username = \"u\", password = \"s3\\\"cret\" }",
                "auth = { username = \"u\", password = \"hidden\" }",
            ),
            ("\"Authorization\" = [\"Basic s3cret\"]", "\"Authorization\" = [\"hidden\"]"),
            (
                "  auth:\r\n    username: u\r\n    password: s3 cret\r\n",
                "  auth:\r\n    username: u\r\n    password: hidden\r\n",
            ),
            ("token: >-\n  s3cret\nserver: a\n", "token: >-\n  hidden\nserver: a\n"),
            ("token: 's3''cret'\n", "token: 'hidden'\n"),
            ("k3s \\\n\t'--token' \\\n\t's3cret' \\\n", "k3s \\\n\t'--token' \\\n\t'hidden' \\\n"),
            ("ro k3s.token=s3cret cgroup_disable=pids", "ro k3s.token=hidden cgroup_disable=pids"),
            ("Environment=\"K3S_TOKEN=s3cret\" \"A=b\"", "Environment=\"K3S_TOKEN=hidden\" \"A=b\""),
            ("HTTPS_PROXY=http://u:s3/c@ret@proxy:3128", "HTTPS_PROXY=http://hidden:hidden@proxy:3128"),
            ("http_proxy=u:s3cret@proxy:3128", "http_proxy=u:hidden@proxy:3128"),
            ("# join with abcdef.0123456789abcdef\n", "# join with abcdef.0000000000000000\n"),
            (&format!("token: K10{hash}::server:s3cret"), &format!("token: K10{hash}::server:hidden")),
            (
                "-----BEGIN EC PRIVATE KEY-----\ns3cret\n-----END EC PRIVATE KEY-----\n",
                "-----BEGIN EC PRIVATE KEY-----\naGlkZGVuOmhpZGRlbg==\n-----END EC PRIVATE KEY-----\n",
            ),
        ] {
            assert_eq!(text(file, false), masked);
        }
        assert_eq!(text("//a /b cifs pass=s3cret,nofail 0 0", true), "//a /b cifs pass=hidden,nofail 0 0");
        for file in [
            "CONFIG_A_AUTH=m\n",
            "[a.configs.\"r\".auth]\n",
            "r.example:5000/pause@sha256:0",
            "Also=getty@tty1.service",
            "token-file: /a",
        ] {
            assert_eq!(text(file, false), file);
        }
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]
        #[test]
        fn any_text_keeps_its_lines(file in "(token|--token|auth|[=: \"'\\[{|@/é\n\\\\]|://|a){0,24}") {
            prop_assert_eq!(text(&file, false).matches('\n').count(), file.matches('\n').count());
        }
    }
}
