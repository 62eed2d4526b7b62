//! YAML, read without ever quoting it in an error: kubeconfigs hold keys.

use serde_json::Value;

use crate::values::Known;

/// A file of nothing but comments is null.
pub fn parse(name: &str, text: &str) -> Known<Value> {
    Ok(parse_all(name, text)?.into_iter().next().unwrap_or_default())
}

/// Of a key that is given twice the last counts, as it does for k3s and kubeadm.
pub fn parse_all(name: &str, text: &str) -> Known<Vec<Value>> {
    let options = serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
    serde_saphyr::from_str_multiple_with_options(text.trim_start_matches('\u{feff}'), options).map_err(|error| {
        match error.location() {
            Some(location) => format!("{name}:{}: not valid YAML", location.line()),
            None => format!("{name}: not valid YAML"),
        }
    })
}
