//! Generates the JSON Schema and the manual's table, and tests that the files in `docs/` are current.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::Map;

use super::{ALL, Group, Kind, NO_VALUE, Setting};
use crate::host::operator;
use crate::targets;

const TABLE_HEAD: &str = "| setting | flag | means | default |\n|---|---|---|---|\n";

/// The tests have a made-up one too.
fn real_targets() -> Vec<&'static str> {
    targets::names().into_iter().filter(|name| *name != "fake").collect()
}

fn schema() -> Schema {
    let property = |setting: &Setting| {
        let mut schema = match setting.kind {
            Kind::Text => json_schema!({"type": ["string", "number"]}),
            Kind::Bool => json_schema!({"type": "boolean"}),
            Kind::OneOf(words) => json_schema!({"enum": words}),
            Kind::Target => json_schema!({"enum": real_targets()}),
            Kind::List => json_schema!({"type": ["array", "string"], "items": {"type": "string"}}),
        };
        schema.insert("description".to_owned(), meaning(setting).into());
        (setting.key.to_owned(), schema.to_value())
    };
    json_schema!({
        "$schema": SchemaGenerator::default().settings().meta_schema,
        "title": "nodeready's settings file, or a profile",
        "type": "object",
        "additionalProperties": false,
        "properties": ALL.iter().map(property).collect::<Map<_, _>>(),
    })
}

fn meaning(setting: &Setting) -> String {
    setting.doc.concat().replace(" Can be repeated.", "").trim().to_owned()
}

fn row(setting: &Setting) -> String {
    let list = if setting.kind == Kind::List { " (list)" } else { "" };
    let command = match setting.flag.map(|(group, _)| group) {
        None => "",
        Some(Group::Check) => "`check`",
        Some(Group::Bundle) => "`bundle`",
        Some(Group::Node | Group::Join) => "`join`",
        Some(_) => "yes",
    };
    let value = setting.flag.map(|(_, name)| name).filter(|name| *name != NO_VALUE);
    let value = value.map_or(String::new(), |name| format!(": `{}`", name.replace('|', "\\|")));
    let words = match setting.kind {
        Kind::Target => format!(" One of `{}`.", real_targets().join("`, `")),
        Kind::OneOf(words) if setting.flag.is_none() => format!(" One of `{}`.", words.join("`, `")),
        _ => String::new(),
    };
    let default = setting.default.map(|text| format!("`{text}`")).or(setting.otherwise.map(str::to_owned));
    let (key, meaning) = (setting.key, meaning(setting));
    format!("| `{key}`{list} | {command}{value} | {meaning}{words} | {} |\n", default.unwrap_or_default())
}

fn assert_current(file: &str, generate: impl Fn(&str) -> String) {
    let path = format!("{}/{file}", env!("CARGO_MANIFEST_DIR"));
    let old = String::from_utf8(operator::file(&path).unwrap()).unwrap();
    match operator::variable("REGENERATE") {
        Some(_) => operator::write(&path, generate(&old).as_bytes(), None).unwrap(),
        None => assert!(old == generate(&old), "{file} is stale. Run: REGENERATE=1 cargo test settings::reference"),
    }
}

#[test]
fn the_schema_is_current() {
    assert_current("docs/schemas/settings.schema.json", |_| format!("{:#}\n", schema().as_value()));
}

#[test]
fn the_manual_is_current() {
    assert_current("docs/settings.md", |manual| {
        let (before, rest) = manual.split_once(TABLE_HEAD).unwrap();
        let (_, after) = rest.split_once("\n\n").unwrap();
        format!("{before}{TABLE_HEAD}{}\n{after}", ALL.iter().map(row).collect::<String>())
    });
}
