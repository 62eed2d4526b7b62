//! Releases that are known to be bad. A vendor may have patched its own, so these only warn.

use crate::findings::prelude::*;
use crate::node::known_bad;

pub fn views(facts: &Facts, check: &str) -> Known<Vec<View>> {
    Ok(known_bad::of_check(facts, check)?.into_iter().map(|(why, source)| View::warn(why).citing([source])).collect())
}
