//! Edits: old text in, new text out. `apply` parses the new text again, and returns it only if it differs from the
//! old by the intended change and nothing else.

use super::intents::{
    append, client_certificate, comment_out, last_elements, mount_option, rules_above, saved_rules_above, set, whole,
};
use super::proof::prove;
use super::{ArgumentEdit, Rebase, TomlEdit, toml_proof};
use crate::formats::Grammar;
use crate::host::Content;
use crate::values::Known;

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Sets a key in place, or else on a new last line.
    Set {
        grammar: Grammar,
        key: String,
        value: String,
    },
    /// Adds a last line, unless the file says that already.
    Append(Grammar, String),
    /// The same, for a list that cannot have comments.
    List(String),
    /// Comments out the directive of modprobe.d that starts on this line.
    CommentOut {
        line: usize,
    },
    /// Adds an option to the fstab entry on this line.
    MountOption {
        line: usize,
        option: String,
    },
    Arguments(ArgumentEdit),
    /// Puts nftables rules above a line. `above` is its text, in case an earlier edit has moved it.
    Rules {
        line: usize,
        above: String,
        rules: Vec<String>,
    },
    /// Puts saved iptables rules above the first line of their table that has this text.
    SavedRules {
        table: String,
        above: String,
        rules: Vec<String>,
    },
    /// Has a kubeconfig name this file in place of its embedded client certificate and key.
    ClientCertificate(String),
    /// Adds elements to the root of an XML file.
    Elements(String),
    DropByteOrderMark,
    /// Writes a whole file of ours. Refused if that would lose a setting that somebody has added.
    Whole(Grammar, String),
    /// The same, but settings whose keys start with one of `keys` may go: they came from an earlier run's flags.
    Restate {
        grammar: Grammar,
        body: String,
        keys: Vec<String>,
    },
    /// Writes a whole shell script of ours.
    Script(String),
    Toml(TomlEdit),
    Rebase(Rebase),
}

impl From<TomlEdit> for Edit {
    fn from(edit: TomlEdit) -> Self {
        Self::Toml(edit)
    }
}

impl From<ArgumentEdit> for Edit {
    fn from(edit: ArgumentEdit) -> Self {
        Self::Arguments(edit)
    }
}

/// The first line of each file that we make.
pub const HEADER: &str = "# Written by nodeready. `nodeready history` says when, and `nodeready undo` takes it back.\n";

impl Edit {
    /// A whole file of ours, in a format that has `#` comments.
    pub fn ours(grammar: Grammar, body: &str) -> Self {
        Self::Whole(grammar, format!("{HEADER}{body}"))
    }

    pub fn set(grammar: Grammar, key: &str, value: &str) -> Self {
        Self::Set { grammar, key: key.to_owned(), value: value.to_owned() }
    }

    /// The content to start from if the file does not exist.
    pub(super) fn blank(&self) -> Content {
        let empty = |mode| Content::default().with_mode(mode);
        match self {
            Self::List(_) | Self::Whole(..) | Self::Restate { .. } => empty(0o644),
            Self::Script(_) => empty(0o755),
            _ => empty(0o644).with_text(HEADER.to_owned()),
        }
    }

    /// The new text of the file at `path`. An error names the line for which the edit cannot be proved.
    pub fn apply(&self, path: &str, file: &str) -> Known<String> {
        let edited = match self {
            Self::Set { grammar, key, value } => prove(&set(*grammar, key, value), file),
            Self::Append(grammar, line) => prove(&append(*grammar, line), file),
            Self::List(line) => prove(&append(Grammar::Lines, line), file),
            Self::CommentOut { line } => prove(&comment_out(*line), file),
            Self::MountOption { line, option } => prove(&mount_option(*line, option), file),
            Self::Arguments(edit) => prove(edit, file),
            Self::Rules { line, above, rules } => prove(&rules_above(*line, above, rules), file),
            Self::SavedRules { table, above, rules } => prove(&saved_rules_above(table, above, rules), file),
            Self::ClientCertificate(pem) => prove(&client_certificate(pem), file),
            Self::Elements(elements) => prove(&last_elements(elements), file),
            Self::DropByteOrderMark => toml_proof::without_byte_order_mark(file),
            Self::Whole(grammar, text) => prove(&whole(*grammar, text, &[]), file),
            Self::Restate { grammar, body, keys } => prove(&whole(*grammar, &format!("{HEADER}{body}"), keys), file),
            Self::Script(text) => prove(&whole(Grammar::Shell, text, &[]), file),
            Self::Toml(edit) => prove(edit, file),
            Self::Rebase(rebase) => prove(rebase, file),
        };
        edited.map_err(|why| why.in_file(path))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::values::text;

    fn forward() -> Edit {
        Edit::set(Grammar::Sysctl, "net.ipv4.ip_forward", "1")
    }

    fn mode() -> Edit {
        Edit::set(Grammar::Shell, "mode", "new")
    }

    fn noauto(line: usize) -> Edit {
        Edit::MountOption { line, option: "noauto".into() }
    }

    fn rule(line: usize, above: &str) -> Edit {
        Edit::Rules { line, above: above.into(), rules: vec!["tcp dport 1 accept".into()] }
    }

    fn restate(body: &str) -> Edit {
        Edit::Restate { grammar: Grammar::Yaml, body: body.into(), keys: vec!["/a".into()] }
    }

    const HOOK: &str = "type filter hook input priority 0; policy drop; # ours";

    #[test]
    fn unusual_files_get_the_right_edit() {
        let chain = |rules| format!("chain a {{\r\n  {HOOK}\r\n{rules}}}");
        let port = || Edit::Elements("<port/>\n".into());
        let ours = |body| Edit::Whole(Grammar::Yaml, String::from(body));
        for (edit, old, new) in [
            (forward(), "#a=0\r\n net/ipv4/ip_forward\t=  0\r\nb=0", "#a=0\r\n net/ipv4/ip_forward\t=  1\r\nb=0"),
            (forward(), "kernel.x=0", "kernel.x=0\nnet.ipv4.ip_forward = 1\n"),
            (noauto(1), "/sw\tswap  swap sw  0 0\n", "/sw\tswap  swap sw,noauto  0 0\n"),
            (noauto(1), "/sw none swap\r\n", "/sw none swap noauto\r\n"),
            (mode(), "export mode=old; b=1 # why\n", "export mode=\"new\"; b=1 # why\n"),
            (mode(), "mode='a\nb'\r\nc=1\r\n", "mode=\"new\"\nc=1\r\n"),
            (mode(), "x && mode=old\n", "x && mode=old\nmode=\"new\"\n"),
            (mode(), "a=b\\\n", "a=b\\\n\nmode=\"new\"\n"),
            (Edit::set(Grammar::Flat, "A.B", "n"), "A.B=\"y\" # why\n", "A.B=\"n\" # why\n"),
            (Edit::set(Grammar::Unit, "S.A", "1"), "[S]\nB=2\n[T]\nA=2\n", "[S]\nB=2\n[T]\nA=2\n[S]\nA=1\n"),
            (Edit::CommentOut { line: 1 }, "install a \\\n /bin/false\nb c\n", "# install a \\\n#  /bin/false\nb c\n"),
            (Edit::Append(Grammar::Hosts, "::1 a".into()), "::1\ta # why", "::1\ta # why"),
            (port(), "<zone a='b'/>", "<zone a='b'>\n<port/>\n</zone>"),
            (port(), "<zone>\n</zone >\n<!-- </zone> -->", "<zone>\n<port/>\n</zone >\n<!-- </zone> -->"),
            (rule(3, "}"), &chain(""), &chain("  tcp dport 1 accept\r\n")),
            (forward(), "net.ipv4.ip_forward=0 # why\r\n", "# why\r\nnet.ipv4.ip_forward=1\r\n"),
            (restate("a: 1\n"), "a: 1\nab+: [x=1]\n", &format!("{HEADER}a: 1\n")),
            (ours("a: 2\n"), "# old\na: 1\n", "a: 2\n"),
            (ours("a: 1\n"), "a: 1\ntheirs: 1\n", "a: 1\ntheirs: 1\n"),
        ] {
            assert_eq!(edit.apply("f", old).as_deref(), Ok(new), "{old}");
        }
    }

    #[test]
    fn what_cannot_be_proved_is_refused_by_file_line_and_cause() {
        for (edit, old, expected) in [
            (mode(), "a=1\nb=\"open\n", "f:2: a quote is never closed"),
            (mode(), "a=1\n[ -e x ] || return\n", "mode would not get"),
            (forward(), "a=1\n\0\0\0", "f:2: it has a NUL byte"),
            (forward(), "net.ipv4.ip_forward=0\rb=1\r", "f:1: it has a carriage return"),
            (noauto(1), "/sw none swap # why\n", "f:1: this line is not an fstab entry"),
            (noauto(2), "\n/sw none swap a=\"b\n", "f:2: this line is not an fstab entry"),
            (Edit::Append(Grammar::Hosts, "::1 a\n::2 b".into()), "", "not a single valid line"),
            (Edit::set(Grammar::Alternatives, "mode", "manual"), "/usr/sbin/iptables\n", "f:1: it is neither"),
            (Edit::Elements("<port/>".into()), "<zone>\n<a></zone>", "f:2: "),
            (rule(2, HOOK), &format!("chain a {{\n{HOOK}\n"), "f:1: a brace is never closed"),
            (rule(2, HOOK), &format!("chain a {{\n\n{HOOK}\n}}"), "f:2: "),
            (Edit::ours(Grammar::Yaml, "a: 2\n"), "a: 1\nb:\n  c: 1\n", "f:3: rewriting the file would lose"),
            (Edit::ours(Grammar::Yaml, "a+: [x=2, z=1]\n"), "a+:\n- x=1\n- y=1\n", "would lose"),
            (restate("a: 2\n"), "a: 1\ntheirs: 1\n", "f:2: rewriting"),
            (Edit::ours(Grammar::Yaml, "a: 2\n"), "a: [\n", "not valid YAML"),
            (Edit::ours(Grammar::Keywords, "nameserver c\n"), "nameserver a\nnameserver b\n", "f:2: rewriting"),
            (Edit::ours(Grammar::Unit, "[S]\nA=2\n"), "[S]\nA=1\n[T]\nA=1\n", "f:4: rewriting"),
        ] {
            let why = edit.apply("f", old).unwrap_err().to_string();
            assert!(why.contains(expected), "{old}: {why}");
        }
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]

        #[test]
        fn an_edit_is_idempotent_and_keeps_the_other_lines(
            file in "\u{feff}?((# é|a b c d|net/ipv4/ip_forward ?= ?0|x=1| |)\r?\n){0,6}(last)?",
            line in 1..7_usize,
        ) {
            let has_entry = file.lines().nth(line - 1) == Some("a b c d");
            let edits = [forward(), Edit::List("veth".into()), Edit::CommentOut { line }];
            for edit in edits.into_iter().chain(has_entry.then_some(noauto(line))) {
                let once = edit.apply("f", &file).unwrap();
                prop_assert_eq!(&edit.apply("f", &once).unwrap(), &once);
                for ((number, old), new) in text::numbered(&file).zip(once.lines()) {
                    prop_assert!(old == new || number == line || old.contains("ip_forward"), "{old:?} became {new:?}");
                }
            }
        }

        #[test]
        fn a_file_of_ours_is_never_rewritten_without_what_somebody_added(
            grammar in prop::sample::select(&[Grammar::EnvironmentFile, Grammar::Unit, Grammar::Ini, Grammar::Shell][..]),
            lines in prop::collection::vec(prop::sample::select(&["A=old", "A=new", "THEIRS=1", "# c", ""][..]), 0..5),
        ) {
            let (file, has_theirs) = (lines.join("\n"), lines.contains(&"THEIRS=1"));
            match Edit::ours(grammar, "A=new\n").apply("f", &file) {
                Ok(new) => prop_assert!(new.contains("A=new") && new.contains("THEIRS") == has_theirs),
                Err(_) => prop_assert!(has_theirs || lines.iter().filter(|line| line.starts_with('A')).count() > 1),
            }
        }

        #[test]
        fn no_text_makes_an_edit_panic(file in "([a=é \t#;\"'\\\\{}<>/\\[\\]$\u{feff}\u{a0}]|\r?\n|<a>|type filter hook){0,24}", line in 0..4_usize) {
            use Grammar::*;
            let hook = file.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim();
            let mut edits = vec![Edit::CommentOut { line }, noauto(line), rule(line, hook), Edit::Elements("<b/>".into())];
            for grammar in [Shell, EnvironmentFile, Unit, Ini, Flat, Keywords, Sysctl, GrubEnvironment, Alternatives] {
                edits.extend([Edit::set(grammar, "a", "é"), Edit::set(grammar, ".a", "é"), Edit::ours(grammar, "a=1")]);
            }
            for edit in edits {
                if let Ok(once) = edit.apply("f", &file) {
                    // One that names a line is refused once that has moved.
                    let again = edit.apply("f", &once);
                    let is_refused = again.is_err() && matches!(edit, Edit::Rules { .. });
                    prop_assert!(again == Ok(once) || is_refused);
                }
            }
        }
    }
}
