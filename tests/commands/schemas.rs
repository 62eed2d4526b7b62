//! The published schemas name just what the binary reads and prints. The lab validates every report against them.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::tree::Tree;

fn schema(name: &str) -> Value {
    let path = format!("{}/docs/schemas/{name}.schema.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn keys(object: &Value) -> BTreeSet<&String> {
    object.as_object().unwrap().keys().collect()
}

#[test]
fn the_reports_schema_has_each_field() {
    let (report, schema) = (Tree::stock().run("fix --dry-run --format json").json(), schema("report"));
    assert_eq!(keys(&report), keys(&schema["properties"]));
    assert_eq!(keys(&report["findings"][0]), keys(&schema["$defs"]["finding"]["properties"]));
}
