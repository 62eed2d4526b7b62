//! containerd's and NVIDIA's TOML, and k3s's templates of it. It is cut token by token, since it need not parse.
//! Every key stays, as a misspelt one is a finding, and a hidden value keeps its type.

use super::actions::{self, Texts};
use super::words::{self, lists};
use crate::values::masking::{MASK, MASK_IN_BASE64, opening_quote};
use crate::values::text::line_of;

/// In lower case, without `_` and `-`.
const KEYS: &str = "version imports root address disabledplugins requiredplugins sandboximage sandbox snapshotter \
    defaultruntimename runtime runtimetype runtimepath runtimeengine baseruntimespec binaryname systemdcgroup bindir bindirs \
    confdir configpath endpoint cafile certfile keyfile server ca client capabilities mode cdispecdirs maxconcurrentdownloads";
/// Tables whose keys are the operator's own.
const FREE_FORM: &str = "auth auths header headers env annotations";
const PUNCTUATION: &str = "[]{}=,#\"'";

#[derive(Default)]
struct Cutter<'a> {
    kept: String,
    table: Vec<&'a str>,
    key: Vec<&'a str>,
    /// The arrays and inline tables that are open, each with the length of `key` at its start.
    open: Vec<(char, usize)>,
    is_in_a_value: bool,
    is_in_a_header: bool,
    is_a_template: bool,
}

pub(super) fn cut(text: &str, is_a_template: bool) -> String {
    let (mut cutter, mut rest) = (Cutter { is_a_template, ..Cutter::default() }, text);
    while !rest.is_empty() {
        let token;
        (token, rest) = rest.split_at(token_length(rest, cutter.is_in_a_value, is_a_template));
        cutter.take(token, rest);
    }
    let mut lines: Vec<_> = cutter.kept.split('\n').map(str::trim_end).collect();
    let has_actions = is_a_template && text.contains("{{");
    // The syntax error may have been inside a string that is now hidden.
    if let Some(line) = faulty_line(text).filter(|line| !has_actions && faulty_line(&lines.join("\n")) != Some(*line)) {
        lines.truncate(line - 1);
        lines.push(MASK);
    }
    lines.join("\n")
}

fn faulty_line(text: &str) -> Option<usize> {
    Some(line_of(text, text.parse::<toml::Table>().err()?.span().map_or(0, |span| span.start)))
}

fn token_length(text: &str, is_in_a_value: bool, is_a_template: bool) -> usize {
    // Go has run each action before TOML sees a quote or a line break in it.
    let mut letters = actions::outside(text, is_a_template);
    let ends_a_word = |next: char| next.is_whitespace() || PUNCTUATION.contains(next) || next == '.' && !is_in_a_value;
    match (opening_quote(text), text.chars().next()) {
        (Some(quote), _) => {
            let mut is_escaped = false;
            for (at, next) in letters.skip(quote.len()) {
                match next {
                    '\n' if quote.len() == 1 => return at,
                    _ if std::mem::take(&mut is_escaped) => {}
                    '\\' => is_escaped = quote.starts_with('"'),
                    _ if text[at..].starts_with(quote) => {
                        // Up to two more quotes are part of a text of several lines.
                        let more =
                            text[at + quote.len()..].chars().take(quote.len() - 1).take_while(|more| *more == next);
                        return at + quote.len() + more.count();
                    }
                    _ => {}
                }
            }
            text.len()
        }
        _ if is_a_template && text.starts_with("{{") => actions::length(text).unwrap_or(text.len()),
        (_, Some('#')) => letters.find(|(_, next)| *next == '\n').map_or(text.len(), |(at, _)| at),
        (_, Some(first)) if ends_a_word(first) => first.len_utf8(),
        _ => text.find(ends_a_word).unwrap_or(text.len()),
    }
}

impl<'a> Cutter<'a> {
    fn take(&mut self, token: &'a str, rest: &str) {
        let kept = match token {
            _ if token.starts_with("{{") => actions::cut(token, self.texts()),
            _ if token.starts_with('#') && self.is_a_template && token.contains("{{") => {
                format!("# {}", actions::within(token, "", Texts::Opaque))
            }
            _ if token.starts_with('#') => String::new(),
            _ if token.trim().is_empty() || token.len() == 1 && "[]{}=,.".contains(token) => {
                self.follow(token);
                token.to_owned()
            }
            _ if self.is_in_a_value => self.value(token),
            _ => {
                self.key.push(token.trim_matches(words::QUOTES));
                // Stray text, such as a pasted password, must not be kept as a key.
                let goes_on =
                    rest.trim_start_matches([' ', '\t']).starts_with(['=', '.', ']']) || rest.starts_with("{{");
                let line = rest.get(..rest.len().min(1024)).unwrap_or(rest).split('\n').next().unwrap_or_default();
                let has_a_value =
                    line.split_once('=').is_some_and(|(_, value)| !value.trim_matches(['=', ' ']).is_empty());
                let is_a_key = self.is_in_a_header || goes_on && has_a_value;
                match token.strip_suffix(words::QUOTES).filter(|_| is_a_key && !token.contains('\n')) {
                    Some(quoted) if !quoted.is_empty() => {
                        format!("{}{}{}", &token[..1], self.address(&quoted[1..]), &token[quoted.len()..])
                    }
                    _ if is_a_key && !token.contains('\n') => token.to_owned(),
                    _ => MASK.to_owned() + &words::blank(token),
                }
            }
        };
        self.kept += &kept;
    }

    fn follow(&mut self, mark: &str) {
        match (mark, self.open.last().copied()) {
            ("\n", None) => {
                let key = std::mem::take(&mut self.key);
                if self.is_in_a_header {
                    self.table = key;
                }
                (self.is_in_a_value, self.is_in_a_header) = (false, false);
            }
            ("=", _) => self.is_in_a_value = true,
            ("[", None) if !self.is_in_a_value => self.is_in_a_header |= self.key.is_empty(),
            ("[", _) => self.open.push(('[', self.key.len())),
            ("{", _) => {
                self.open.push(('{', self.key.len()));
                self.is_in_a_value = false;
            }
            (",", Some(('{', length))) => {
                self.key.truncate(length);
                self.is_in_a_value = false;
            }
            ("]" | "}", Some((_, length))) => {
                self.open.pop();
                self.key.truncate(length);
                self.is_in_a_value = true;
            }
            _ => {}
        }
    }

    fn name(&self) -> String {
        self.key.last().map_or(String::new(), |name| name.to_lowercase().replace(['_', '-'], ""))
    }

    /// Whether checks use the value of the current key.
    fn is_used(&self) -> bool {
        let name = self.name();
        let is_free_form = self.table.iter().chain(&self.key).any(|part| lists(FREE_FORM, part));
        let is_near = |own: &str| own == name || own.len() > 6 && strsim::damerau_levenshtein(own, &name) <= 2;
        !is_free_form && KEYS.split_ascii_whitespace().any(is_near)
    }

    /// Whether the current key is a mirror's URL, as in `[host."URL"]`, or has one as its value.
    fn is_an_endpoint(&self) -> bool {
        let parent = self.table.iter().filter(|_| !self.is_in_a_header).chain(&self.key).rev().nth(1);
        if self.is_in_a_value { lists("endpoint server", &self.name()) } else { parent == Some(&"host") }
    }

    fn address(&self, text: &str) -> String {
        if self.is_an_endpoint() { words::endpoint(text) } else { words::address(text) }
    }

    fn texts(&self) -> Texts {
        match (self.is_in_a_value, self.is_used()) {
            (true, true) if self.kept.trim_end().ends_with('=') && self.open.is_empty() => Texts::Kept,
            (true, false) => Texts::Hidden,
            _ => Texts::Opaque,
        }
    }

    fn value(&mut self, token: &str) -> String {
        let (name, is_used) = (self.name(), self.is_used() && !token.contains('\n'));
        // After a bracket that was left open, the next key's value would pass for a further item.
        let line = self.kept.rsplit('\n').next().unwrap_or_default();
        let is_stray = line.contains('=') && !line.contains(['[', '{']) && matches!(self.open.last(), Some(('[', _)));
        let quote = opening_quote(token).unwrap_or_default();
        let closed = token[quote.len()..].strip_suffix(quote);
        let (text, end) = (closed.unwrap_or(&token[quote.len()..]), if closed.is_some() { quote } else { "" });
        let is_plain =
            text.is_empty() || lists("true false True False", text) || text.len() < 3 && text.parse::<i8>().is_ok();
        // An action would break a URL up, and its path would not be seen as one.
        let is_computed = self.is_a_template && text.contains("{{") && self.is_an_endpoint();
        let kept = match () {
            _ if is_plain || is_used && !is_stray && closed.is_some() && !is_computed => self.address(text),
            _ if quote.is_empty() && format!("a={text}").parse::<toml::Table>().is_ok() => "1".to_owned(),
            _ if quote.is_empty() => MASK.to_owned(),
            _ if self.is_a_template && text.contains("{{") => {
                return format!("{quote}{}{end}", actions::within(text, MASK, Texts::Hidden));
            }
            _ if name == "auth" => MASK_IN_BASE64.to_owned(),
            _ if text.starts_with("Basic ") => format!("Basic {MASK_IN_BASE64}"),
            _ => MASK.to_owned(),
        };
        format!("{quote}{kept}{}{end}", words::blank(token))
    }
}
