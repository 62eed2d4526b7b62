//! The GPUs at a glance, as text and as JSON.

use serde_json::{Value, json};

use super::page::{BOLD, DIM, PLAIN, Page};
use crate::host::nvml::{Fabric, Mig};
use crate::node::gpu::{Row, Summary};
use crate::values::text::count;

const INDENT: usize = 6;
const RUNTIME_CLASS: &str =
    "apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nmetadata:\n  name: nvidia\nhandler: nvidia\n";
const COLUMNS: [&str; 5] = ["address", "model", "mig", "fabric", "health"];

/// By `COLUMNS`. `None` is not known, or not offered by this GPU.
fn cells(row: &Row) -> [Option<String>; 5] {
    let state = row.state.as_ref();
    let mig = |mig: Mig| if mig.is_on { count(mig.instances, "instance") } else { "off".to_owned() };
    let fabric = |fabric| match fabric {
        Fabric::Up => "up",
        Fabric::Waiting => "waiting",
        Fabric::Failed => "failed",
    };
    let health = match (state, row.card.driver.as_deref()) {
        (Some(gpu), _) if gpu.is_lost => Some("lost".to_owned()),
        (Some(gpu), _) => {
            Some(gpu.fault().map_or("ok", |(is_unusable, _)| if is_unusable { "faulty" } else { "errors" }).to_owned())
        }
        (None, Some("nvidia")) => None,
        (None, driver) => Some(driver.map_or("no driver".to_owned(), |driver| format!("on {driver}"))),
    };
    [
        Some(row.card.address.clone()),
        row.model.clone(),
        state.and_then(|gpu| gpu.mig).map(mig),
        state.and_then(|gpu| gpu.fabric).map(|state| fabric(state).to_owned()),
        health,
    ]
}

pub fn write(page: &mut Page, gpus: &Summary) {
    let driver = match &gpus.driver {
        Some((version, is_open)) => format!("driver {version}{}", if *is_open { " (open)" } else { "" }),
        None => "no driver loaded".to_owned(),
    };
    let toolkit = gpus.toolkit.as_ref().map_or(String::new(), |version| format!(", toolkit {version}"));
    page.entry(BOLD, "GPU", &format!("{}, {driver}{toolkit}", count(gpus.rows.len(), "card")));
    let mut table: Vec<_> = gpus.rows.iter().map(|row| cells(row).map(|cell| cell.unwrap_or("-".to_owned()))).collect();
    table.splice(0..0, (!gpus.rows.is_empty()).then(|| COLUMNS.map(str::to_owned)));
    let width = |column: usize| table.iter().map(|row| row[column].chars().count() + 2).max().unwrap_or_default();
    for (at, row) in table.iter().enumerate() {
        let line: String = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
        page.line(INDENT, if at == 0 { DIM } else { PLAIN }, line.trim_end());
    }
    if gpus.needs_runtime_class {
        page.gap();
        let note =
            "The device plugin and GPU pods need `runtimeClassName: nvidia`, and the cluster needs this RuntimeClass:";
        page.paragraph(INDENT, note);
        RUNTIME_CLASS.lines().for_each(|line| page.line(INDENT + 2, PLAIN, line));
    }
}

pub fn json(gpus: &Summary) -> Value {
    let row = |row: &Row| COLUMNS.into_iter().zip(cells(row)).collect::<Value>();
    json!({
        "driver": gpus.driver.as_ref().map(|(version, _)| version),
        "toolkit": gpus.toolkit,
        "cards": gpus.rows.iter().map(row).collect::<Value>(),
        "runtime_class": gpus.needs_runtime_class.then_some(RUNTIME_CLASS),
    })
}
