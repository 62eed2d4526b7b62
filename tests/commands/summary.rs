//! `summary`, of reports that the binary itself has written.

use serde_json::{Value, json};

use crate::tree::{Said, Tree, nodeready, run};

/// A stock host's report, and one after its swap has been fixed.
fn reports() -> [Value; 2] {
    let tree = Tree::stock();
    let check = || tree.run("check --only host.swap --format json").json();
    let broken = check();
    assert_eq!(tree.run("fix --yes --only host.swap").code, 0);
    [broken, check()]
}

fn named(report: &Value, host: &str) -> String {
    let mut report = report.clone();
    report["host"] = host.into();
    format!("{report:#}")
}

fn summary(folder: &Tree, flags: &str) -> Said {
    run(nodeready(&format!("summary {flags}")).arg(folder.path("")))
}

#[test]
fn hosts_are_merged_by_cause_and_the_exit_code_is_the_worst() {
    let ([broken, fine], folder) = (reports(), Tree::empty());
    folder.write("c.json", &format!("\u{feff}{}", named(&fine, "c").replace('\n', "\r\n")));
    assert_eq!(summary(&folder, "").code, 0);
    folder.write("two.json", &(named(&broken, "a") + &named(&broken, "b")));
    let said = summary(&folder, "--format json");
    assert_eq!((said.code, &said.json()["counts"]["ready"]), (1, &json!(1)));
    let causes = said.json()["causes"].clone();
    assert_eq!((&causes[0]["id"], &causes[1]), (&json!("host.swap"), &Value::Null));
    assert_eq!(causes[0]["summaries"][0]["hosts"], json!(["a", "b"]));
    assert!(summary(&folder, "").stdout.contains("host.swap  on 2 hosts"));
}

#[test]
fn a_consequence_counts_for_its_root_and_a_failed_run_for_itself() {
    let finding =
        |id, status, cause: Option<&str>| json!({"id": id, "status": status, "summary": id, "caused_by": cause});
    let findings = [
        finding("root", "warn", None),
        finding("middle", "fail", Some("root")),
        finding("end", "unknown", Some("middle")),
    ];
    let folder = Tree::empty();
    folder.write("a.json", &json!({"schema": 1, "ready": false, "host": "x", "findings": findings}).to_string());
    folder
        .write("b.json", &json!({"schema": 1, "ready": true, "host": "x", "error": "no", "findings": []}).to_string());
    let merged = summary(&folder, "--format json").json();
    let causes: Vec<_> =
        merged["causes"].as_array().unwrap().iter().map(|one| format!("{} {}", one["id"], one["status"])).collect();
    assert_eq!(causes, [r#""operation" "fail""#, r#""root" "fail""#]);
    assert!(merged["hosts"][0]["host"].as_str().unwrap().ends_with("b.json)"));
}

#[test]
fn a_bad_file_is_named_and_costs_no_other_its_place() {
    let ([_, fine], folder) = (reports(), Tree::empty());
    folder.write("good.json", &named(&fine, "good"));
    folder.write("empty.json", "");
    folder.write("cut.json", "{\n\"schema\": 1,\n");
    folder.write("other.json", "\n{\"runs\": []}");
    let said = summary(&folder, "--format json");
    assert_eq!((said.code, &said.json()["counts"]["ready"]), (2, &json!(1)));
    for words in
        ["cut.json:3: the report is cut short", "empty.json: it is empty", "other.json:2: this is not a JSON report"]
    {
        assert!(said.stdout.contains(words), "{}", said.stdout);
    }
    assert!(summary(&folder, "").stdout.starts_with("CANNOT TELL"));
}

#[test]
fn a_bad_line_costs_no_later_report_its_place_and_a_refusal_is_not_ready() {
    let ([broken, fine], folder) = (reports(), Tree::empty());
    let mut refused = fine.clone();
    refused["operation"] = json!({"refusal": "the budget is used"});
    let lines = [
        &fine.to_string(),
        "{\"schema\": 1, \"rea",
        &format!("\u{feff}{broken}"),
        "{\"schema\": 2}",
        &refused.to_string(),
    ];
    folder.write("all.json", &lines.join("\n"));
    let merged = summary(&folder, "--format json").json();
    assert_eq!(merged["counts"], json!({"ready": 1, "not_ready": 2, "cannot_tell": 0, "failed": 0}));
    for words in ["all.json:4: it has schema 2", "all.json:3)", "the budget is used"] {
        assert!(merged.to_string().contains(words), "{merged}");
    }
    assert_eq!(merged["unreadable"].as_array().unwrap().len(), 2);
}

#[test]
fn a_reports_text_stays_text() {
    let (evil, folder) = ("\"><script>alert(1)</script>\u{1b}[2J\u{202e}", Tree::empty());
    let findings = [json!({"id": evil, "status": "fail", "summary": evil})];
    folder.write("a.json", &json!({"schema": 1, "ready": false, "host": evil, "findings": findings}).to_string());
    let page = summary(&folder, "--format html").stdout;
    assert!(page.contains("&quot;&gt;&lt;script&gt;") && !page.contains("<script"));
    assert!(!(page + &summary(&folder, "--color never").stdout).contains(['\u{1b}', '\u{202e}']));
    assert_eq!(Tree::stock().run("check --format html").code, 2);
}

#[test]
fn a_selection_of_checks_is_refused_and_an_unread_subfolder_is_named() {
    let (report, folder) = (json!({"schema": 1, "ready": true, "findings": []}), Tree::empty());
    folder.write("a.json", &named(&report, "a"));
    folder.write("rack/b.json", &named(&report, "b"));
    let said = summary(&folder, "--only host.swap");
    assert!(said.code == 2 && said.stderr.contains("takes no --only") && said.stdout.is_empty(), "{}", said.stderr);
    let said = summary(&folder, "");
    assert!(said.code == 0 && said.stderr.contains("/rack is not read"), "{}", said.stderr);
    assert_eq!(run(nodeready("summary").arg(folder.path("")).arg(folder.path("rack"))).stderr, "");
}
