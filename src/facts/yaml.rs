//! YAML, read without ever quoting it in an error: kubeconfigs hold keys.

use serde::de::DeserializeOwned;

use crate::values::Known;

pub fn parse<T: DeserializeOwned>(name: &str, text: &str) -> Known<T> {
    serde_saphyr::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| match error.location() {
        Some(location) => format!("{name}:{}: not valid YAML of the expected shape", location.line()),
        None => format!("{name}: not valid YAML of the expected shape"),
    })
}
