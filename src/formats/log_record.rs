//! One line of a Go program's log, by its structure: klog, logfmt, JSON, a panic, or an event as kubectl prints it.

use serde_json::Value;

use crate::values::text::split_once;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Info,
    Warning,
    Error,
    Fatal,
}

/// A line, without what the journal puts in front.
#[derive(Debug, PartialEq)]
pub struct Record<'a> {
    /// Empty where the log does not name it.
    pub program: &'a str,
    /// `None` for a line with no header, which may continue the one before it.
    pub level: Option<Level>,
    /// What follows the header.
    pub body: &'a str,
}

/// How programs start their last line.
const LAST_WORDS: [&str; 6] =
    ["panic: ", "fatal error: ", "Error: ", "containerd: ", "error execution phase", "[ERROR "];

impl<'a> Record<'a> {
    pub fn parse(line: &'a str) -> Self {
        let (program, text) = without_the_journal(line);
        // klog indents the lines of a value, which may be another program's output. A paste may be indented as a whole.
        let is_quoted =
            (text.starts_with('\t') || !program.is_empty() && text.starts_with(' ')) && !text.contains("[ERROR ");
        let (level, body) =
            header(text.trim_start()).filter(|_| !is_quoted).map_or((None, text), |(level, body)| (Some(level), body));
        Self { program, level, body }
    }
}

/// `Mar 10 09:15:00 host kubelet[1]: text`, with any form of the time.
fn without_the_journal(line: &str) -> (&str, &str) {
    let prefixed = split_once(line, ": ").and_then(|(front, text)| {
        let (before, name) = front.rsplit_once(' ').unwrap_or(("", front));
        let program = name.strip_suffix(']').and_then(|name| name.split_once('[')).map(|(program, _)| program);
        let is_plain =
            before.len() < 120 && memchr::memchr2(b'"', b'=', before.as_bytes()).is_none() && klog(before).is_none();
        Some((program.or((name == "kernel").then_some(name)).filter(|_| is_plain)?, text))
    });
    prefixed.unwrap_or(("", line))
}

fn header(text: &str) -> Option<(Level, &str)> {
    let last_words = || {
        let start = LAST_WORDS.iter().find(|start| text.starts_with(**start))?;
        Some((Level::Fatal, klog(&text[start.len()..]).map_or(text, |(_, body)| body)))
    };
    let event = || {
        let (_, message) = text.strip_prefix("Warning").filter(|rest| rest.starts_with(' '))?.split_once(" kubelet")?;
        Some((Level::Error, message.trim_start_matches(|c: char| !c.is_whitespace()).trim_start()))
    };
    // capnslog, of etcd 3.3 and Rook: `2026-03-10 09:15:00.011348 E | package: text`.
    let capnslog = || {
        let (front, body) =
            text.starts_with('2').then(|| split_once(text, " | "))?.filter(|(front, _)| front.len() == 28)?;
        let (_, body) = body.split_once(": ")?;
        klog(body).or(Some((named(front.get(27..)?)?, body)))
    };
    klog(text).or_else(capnslog).or_else(|| logfmt(text)).or_else(last_words).or_else(event)
}

/// `E0310 09:15:00.100000    2100 run.go:72] text`
fn klog(text: &str) -> Option<(Level, &str)> {
    let level = match text.as_bytes() {
        [level, b'0' | b'1', _, _, _, b' ', _, _, b':', ..] => named(str::from_utf8(&[*level]).ok()?)?,
        _ => return None,
    };
    Some((level, split_once(text, "] ")?.1))
}

fn logfmt(text: &str) -> Option<(Level, &str)> {
    if text.starts_with("{\"") {
        let after = |key: &str| text.split_once(key).and_then(|(_, rest)| rest.split('"').next());
        let level = after("\"level\":\"").and_then(named).unwrap_or(if text.contains("\"err\":") {
            Level::Error
        } else {
            Level::Info
        });
        return Some((level, text));
    }
    if text.starts_with("time=") || text.starts_with("level=") {
        let (level, body) = split_once(text, "level=")?.1.split_once(' ')?;
        return Some((named(level)?, body));
    }
    // logrus on a terminal.
    let level = text.get(..5)?.strip_suffix('[').filter(|name| ["INFO", "WARN", "ERRO", "FATA"].contains(name))?;
    Some((named(level)?, split_once(text, "] ")?.1))
}

fn named(level: &str) -> Option<Level> {
    Some(match level.chars().next()?.to_ascii_lowercase() {
        'i' | 'd' | 't' => Level::Info,
        'w' => Level::Warning,
        'e' => Level::Error,
        'f' | 'p' => Level::Fatal,
        _ => return None,
    })
}

/// A body's message and its error as one chain, without the logger's quotes and its other fields.
pub fn chain(body: &str) -> String {
    if body.trim_start().starts_with('{')
        && let Ok(entry @ Value::Object(_)) = body.parse()
    {
        return ["msg", "err", "error"].iter().filter_map(|key| entry[key].as_str()).collect::<Vec<_>>().join(": ");
    }
    let Some(quoted) = body.strip_prefix("msg=").or(body.starts_with('"').then_some(body)) else {
        return body.to_owned();
    };
    let (message, rest) = value(quoted);
    match [" err=", " error="].iter().find_map(|key| split_once(rest, key)) {
        Some((_, error)) => format!("{message}: {}", value(error).0),
        None => message,
    }
}

/// The value that a text starts with, and the rest. klog puts one of several lines between `<` and `>`.
fn value(text: &str) -> (String, &str) {
    if let Some(lines) = text.strip_prefix('<') {
        let (own, rest) = lines.split_once("\n>").unwrap_or((lines, ""));
        return (own.trim().to_owned(), rest);
    }
    let Some(quoted) = text.strip_prefix('"') else {
        let (own, rest) = text.split_at(text.find(' ').unwrap_or(text.len()));
        return (own.to_owned(), rest);
    };
    let (mut own, mut rest) = (String::with_capacity(quoted.len()), quoted);
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest.as_bytes()) {
        own += &rest[..at];
        let mut after = rest[at + 1..].chars();
        if rest.as_bytes()[at] == b'"' {
            return (own, after.as_str());
        }
        own.extend(after.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped }));
        rest = after.as_str();
    }
    (own + rest, "")
}

#[test]
fn each_form_gives_its_level_and_its_chain() {
    for (line, program, level) in [
        (
            r#"Mar 10 09:15:00 a kubelet[1]: E0310 09:15:00.1    1 run.go:7] "a" pod="b" err="c \"d\"" e="f""#,
            "kubelet",
            Level::Error,
        ),
        (r#"2026-03-10T09:15:00+00:00 a k3s[1]: time="x" level=fatal msg="a" error="c \"d\"""#, "k3s", Level::Fatal),
        (r#"[ 1.5] a k3s[1]: panic: F0310 09:15:00.1  1 b.go:4] a: c "d""#, "k3s", Level::Fatal),
        ("W0310 09:15:00.1 1 b.go:4] \"a\" err=<\nc \"d\"\n> pod=\"e\"", "", Level::Warning),
        (r#"{"ts":1,"msg":"a","err":"c \"d\""}"#, "", Level::Error),
        (r#"ERRO[0001] a: c "d""#, "", Level::Error),
        (r#"  Warning  FailedMount  3m (x9 over 9m)  kubelet  a: c "d""#, "", Level::Error),
    ] {
        let record = Record::parse(line);
        assert_eq!(
            (record.program, record.level, &*chain(record.body)),
            (program, Some(level), "a: c \"d\""),
            "{line}"
        );
    }
    assert_eq!(Record::parse("Mar 10 09:15:00 a kubelet[1]:         Error: a probe's output").level, None);
    assert_eq!(Record::parse("Mar 10 09:15:00 a kernel: goroutine 1 [running]:").level, None);
}
