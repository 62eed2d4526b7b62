//! YAML, read without ever quoting it in an error: kubeconfigs hold keys.

use serde_json::Value;

use crate::values::Known;

/// A file of nothing but comments is null.
pub fn parse(name: &str, text: &str) -> Known<Value> {
    Ok(parse_all(name, text)?.into_iter().next().unwrap_or_default())
}

pub fn parse_all(name: &str, text: &str) -> Known<Vec<Value>> {
    serde_saphyr::from_str_multiple(text.trim_start_matches('\u{feff}')).map_err(|error| match error.location() {
        Some(location) => format!("{name}:{}: not valid YAML", location.line()),
        None => format!("{name}: not valid YAML"),
    })
}
