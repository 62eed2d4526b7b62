//! `list` and `explain`.

use serde_json::{Value, json};

use super::SCHEMA;
use super::page::{BOLD, Page};
use crate::findings::Check;
use crate::values::text::and_list;

pub fn list_text(checks: &[&Check]) -> String {
    let mut page = Page::default();
    let width = checks.iter().map(|check| check.id.len() + 2).max().unwrap_or_default();
    checks.iter().for_each(|check| page.hanging(0, BOLD, check.id, width, check.title));
    page.0
}

pub fn list_json(checks: &[&Check]) -> String {
    super::document(&json!({"schema": SCHEMA, "checks": checks.iter().map(|check| entry(check)).collect::<Value>()}))
}

/// `docs/catalogue.md`.
pub fn list_markdown(checks: &[&Check]) -> String {
    let section = |check: &&Check| {
        let needs = and_list(check.needs.iter().map(|need| format!("`{need}`")));
        let needs = if check.needs.is_empty() { String::new() } else { format!(" Depends on {needs}.") };
        let paragraphs = [format!("**{}.** For {}.{needs}", check.title, and_list(check.targets()))]
            .into_iter()
            .chain(check.explain.lines().map(str::to_owned));
        format!("\n## {}\n\n{}\n", check.id, paragraphs.collect::<Vec<_>>().join("\n\n"))
    };
    format!(
        "# Why each check matters\n\nMade by `nodeready list --format markdown`, from the texts of `explain`.\n{}",
        checks.iter().map(section).collect::<String>()
    )
}

pub fn explain_text(check: &Check) -> String {
    let mut page = Page::default();
    page.hanging(0, BOLD, check.id, check.id.len() + 2, check.title);
    for paragraph in check.explain.lines() {
        page.gap();
        page.paragraph(0, paragraph);
    }
    page.gap();
    page.field(0, "checked for", &and_list(check.targets()));
    if !check.needs.is_empty() {
        page.field(0, "depends on", &and_list(check.needs));
    }
    page.0
}

pub fn explain_json(check: &Check) -> String {
    let mut document = entry(check);
    document["schema"] = SCHEMA.into();
    super::document(&document)
}

fn entry(check: &Check) -> Value {
    json!({"id": check.id, "title": check.title, "targets": check.targets(), "needs": check.needs, "explain": check.explain})
}
