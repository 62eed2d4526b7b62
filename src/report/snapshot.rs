//! What `snapshot` has written.

use serde_json::json;

use super::SCHEMA;
use super::page::Page;
use crate::engine::Outcome;

pub fn text(file: &str, bytes: usize, outcome: &Outcome) -> String {
    let (mut page, quoted) = (Page::default(), shlex::try_quote(file).unwrap_or_default());
    super::text::verdict(&mut page, outcome);
    page.gap();
    let holds = "It holds only what the checks use, which includes host names and addresses.";
    page.paragraph(0, &format!("Wrote {file}, {} KiB. {holds}", bytes.div_ceil(1024)));
    page.gap();
    page.command("List its files", &format!("tar -tzf {quoted}"));
    page.command("On any machine", &format!("nodeready check --root {quoted}"));
    page.0
}

pub fn json(file: &str, bytes: usize, outcome: &Outcome) -> String {
    super::document(&json!({"schema": SCHEMA, "file": file, "bytes": bytes, "ready": outcome.is_ready()}))
}
