//! multipath.conf.

/// Whether an iSCSI disk of one path, from tgt, is left alone. `lines` has no comments.
pub fn spares_single_paths<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    let words: Vec<_> = lines.flat_map(str::split_whitespace).map(|word| word.trim_matches(['"', '\'', '{'])).collect();
    let mut section = "";
    words.windows(2).any(|pair| {
        section = if ["defaults", "blacklist", "blacklist_exceptions", "devices", "multipaths"].contains(&pair[0]) {
            pair[0]
        } else {
            section
        };
        let is_any = [".*", "*", "^.*"].contains(&pair[1]);
        match (section, pair[0]) {
            ("defaults", "find_multipaths") => ["yes", "on", "strict", "smart"].contains(&pair[1]),
            ("blacklist", "devnode") => {
                is_any || pair[1].contains("sd[") || pair[1].contains("sd*") || pair[1].ends_with("sd")
            }
            ("blacklist", "vendor") => is_any || pair[1].contains("IET"),
            ("blacklist", "wwid") => is_any,
            _ => false,
        }
    })
}

#[test]
fn only_the_blacklist_or_find_multipaths_spares_a_disk() {
    let spares = |file: &str| spares_single_paths(file.lines());
    assert!(spares("blacklist {\n devnode \"^sd[a-z0-9]+\"\n}") && spares("defaults { find_multipaths yes }"));
    assert!(!spares(
        "defaults {\n user_friendly_names yes\n}\nblacklist { devnode \"^sda$\" }\nblacklist_exceptions { wwid .* }"
    ));
}
