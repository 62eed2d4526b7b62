//! A log's line, in each form that journalctl and the services write.

use std::borrow::Cow;

use jiff::civil::DateTime;
use serde_json::Value;

const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// A line of `--output=json` as `short-iso` would have it. One that was copied from a web page gets plain spaces.
pub fn plain(line: &str) -> Cow<'_, str> {
    if !line.is_ascii() && line.contains('\u{a0}') {
        return plain(&line.replace('\u{a0}', " ")).into_owned().into();
    }
    let Some(entry) = line.starts_with('{').then(|| line.parse::<Value>().ok()).flatten() else { return line.into() };
    let Some(message) = entry["MESSAGE"].as_str() else { return line.into() };
    let micros = entry["__REALTIME_TIMESTAMP"].as_str().and_then(|micros| micros.parse().ok());
    let time = micros.and_then(|micros| jiff::Timestamp::from_microsecond(micros).ok());
    let program = entry["SYSLOG_IDENTIFIER"].as_str().unwrap_or("-");
    format!("{} {program}[]: {message}", time.map_or(String::new(), |time| format!("{time:.0}"))).into()
}

/// The line's timestamp: as written, and as seconds that can only be compared within one log.
pub fn time(line: &str) -> Option<(&str, i64)> {
    let number = |from: usize, to: usize| {
        let digits = line.as_bytes().get(from..to)?.trim_ascii_start();
        let add = |sum: i16, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + i16::from(digit - b'0'));
        digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
    };
    // Where the year is left out, it is taken for a leap year.
    let moment = |(year, month, day): (i16, i16, i16), at: usize| {
        let [hour, minute, second] = [at, at + 3, at + 6].map(|at| i8::try_from(number(at, at + 2)?).ok());
        let time =
            DateTime::new(year, month.try_into().ok()?, day.try_into().ok()?, hour?, minute?, second?, 0).ok()?;
        Some((line.get(..at + 8)?, time.duration_since(DateTime::ZERO).as_secs()))
    };
    match line.as_bytes() {
        [b'0'..=b'9', _, _, _, b'-', ..] => moment((number(0, 4)?, number(5, 7)?, number(8, 10)?), 11),
        [b'I' | b'W' | b'E' | b'F', b'0' | b'1', ..] => moment((2000, number(1, 3)?, number(3, 5)?), 6),
        [b'[', ..] => {
            let (seconds, _) = line.get(1..)?.split_once('.').filter(|(seconds, _)| seconds.len() < 12)?;
            Some((seconds.trim(), seconds.trim().parse().ok()?))
        }
        [b't', ..] => {
            line.strip_prefix("time=\"").filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit())).and_then(time)
        }
        _ => moment((2000, MONTHS.iter().position(|month| line.starts_with(month))? as i16 + 1, number(4, 6)?), 7),
    }
}

/// What follows `start`, up to any of `ends`.
pub fn field<'a>(line: &'a str, start: &str, ends: &[char]) -> Option<&'a str> {
    crate::values::text::split_once(line, start)?
        .1
        .split(ends)
        .next()
        .filter(|value| !value.is_empty() && value.len() <= 320)
}

#[test]
fn each_form_has_its_time() {
    let json = r#"{"MESSAGE": "a", "__REALTIME_TIMESTAMP": "1798183590000000"}"#;
    for (earlier, later) in [
        ("2026-12-25T07:25:30+00:00 a", &*plain(json)),
        ("Feb 29 23:59:30.123456 a", "Mar  1 00:00:30 a"),
        ("[   12.345] a", "[   72.000] a"),
        ("E1225 07:25:30.1 a", "I1225 07:26:30.1 a"),
        ("time=\"2026-12-25T07:25:30.8Z\"", "2026-12-25 07:26:30"),
    ] {
        assert_eq!(time(later).unwrap().1 - time(earlier).unwrap().1, 60, "{later}");
    }
}
