//! Edits a kernel or kubelet command line inside a file. Each character keeps its position in the file, so a word can
//! be added or removed even if the line is spread over quotes, continued lines and several assignments.

use std::ops::Range;

use super::proof::{self, Draft, Intent};
use crate::formats::shell::{self, FROM_OUTSIDE, Variables};
use crate::formats::words::{Quoting, Word};
use crate::formats::{Directive, Grammar, LineError, Parsed, SourceChar, environment_file, kubelet_flags, lines};
use crate::values::Arguments;

/// Where in a file the arguments are.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// A Raspberry Pi's cmdline.txt.
    FirstLine,
    /// /etc/kernel/cmdline.
    AllLines,
    /// A boot entry's `options` lines.
    Options,
    /// The `APPEND` line under a `LABEL` of extlinux.conf, counted from 0.
    Append { label: usize },
    /// A variable in GRUB's environment block.
    GrubEnvironment(&'static str),
    /// Shell variables, of which the first gets the new arguments. `inherited` is what earlier files have set.
    Shell { names: &'static [&'static str], quoting: Quoting, inherited: Variables },
    /// A variable with a program's flags, which its unit expands as `$NAME`.
    EnvironmentFile(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ArgumentEdit {
    pub place: Place,
    pub arguments: Arguments,
    /// If false, this edit only removes arguments, and an edit of another file adds the new ones.
    pub adds: bool,
}

pub(super) struct Meaning {
    lines: Vec<CommandLine>,
    /// The file's other directives.
    rest: Vec<Directive>,
}

struct CommandLine {
    chars: Vec<SourceChar>,
    /// The last directive that contributes to it.
    last: Option<Directive>,
}

impl Place {
    fn quoting(&self) -> Quoting {
        match self {
            Self::Shell { quoting, .. } => *quoting,
            Self::EnvironmentFile(_) => Quoting::Systemd,
            _ => Quoting::Kernel,
        }
    }
}

impl ArgumentEdit {
    fn words(&self, line: &CommandLine) -> Vec<Word> {
        self.place.quoting().split(&SourceChar::text(&line.chars))
    }

    /// Removes the unwanted words, each with the spaces on one side. The flag says whether any word is left.
    fn remove<'a>(&self, mut draft: Draft<'a>, line: &CommandLine) -> (Draft<'a>, bool) {
        let (words, chars) = (self.words(line), &line.chars);
        let remainders = self.arguments.remainders(&words.iter().map(|word| &word.text).collect::<Vec<_>>());
        let touch =
            |at: usize| matches!((&chars[at].span, &chars[at + 1].span), (Some(a), Some(b)) if a.end == b.start);
        let is_blank = |at: usize| chars.get(at).is_some_and(|one| [' ', '\t'].contains(&one.character));
        let mut has_kept = false;
        for (word, remainder) in words.iter().zip(remainders) {
            let mut gone = word.place.clone();
            match &remainder {
                Some(same) if *same == word.text => gone.end = gone.start,
                Some(_) => {}
                None if has_kept => {
                    while gone.start > 0 && is_blank(gone.start - 1) && touch(gone.start - 1) {
                        gone.start -= 1;
                    }
                }
                None => {
                    while is_blank(gone.end) && touch(gone.end - 1) {
                        gone.end += 1;
                    }
                }
            }
            has_kept |= remainder.is_some();
            let mut new = remainder;
            for span in chars[gone].iter().filter_map(|one| one.span.clone()) {
                draft = draft.put(span, &new.take().unwrap_or_default());
            }
        }
        (draft, has_kept)
    }

    /// The places where `new` might go, neatest first, each with the text to put there.
    fn insertions(&self, file: &str, line: &CommandLine, new: &str, has_kept: bool) -> Vec<(usize, String)> {
        let (words, gap) = (self.words(line), if has_kept { " " } else { "" });
        let span = |at: usize| line.chars[at].span.clone();
        let is_systemd = self.place.quoting() == Quoting::Systemd;
        let is_a_comment = |word: &Word| is_systemd && word.text.contains('#');
        let mut places = Vec::new();
        // New flags go first if the line has a comment, which systemd reads as part of the value, or if its last
        // flag has no value and would take ours as one.
        let is_open = |word: &Word| is_systemd && kubelet_flags::needs_a_value(&word.text);
        let follower = words.first().filter(|_| words.iter().any(is_a_comment) || words.last().is_some_and(is_open));
        match (follower.or(words.iter().find(|word| word.text == "--")), words.last()) {
            (Some(word), _) => places.extend(span(word.place.start).map(|own| (own.start, format!("{new} ")))),
            (_, Some(last)) => places.extend(span(last.place.end - 1).map(|own| (own.end, format!("{gap}{new}")))),
            _ => {}
        }
        if let Some(last) = &line.last {
            let value = trimmed(file, &last.span);
            let builds_on = file[value.clone()].contains('$') || file[..value.start].ends_with("+=");
            let end = value.end - usize::from(file[value].ends_with(['"', '\'']));
            places.extend([if builds_on { " " } else { gap }, " "].map(|gap| (end, format!("{gap}{new}"))));
        }
        places
    }
}

fn trimmed(file: &str, span: &Range<usize>) -> Range<usize> {
    span.start..span.start + file[span.clone()].trim_ascii_end().len()
}

/// Joins the directives that pass `is_own` into one command line.
fn joined(file: &str, all: Vec<Directive>, is_own: impl FnMut(&Directive) -> bool) -> Meaning {
    let (mut own, rest): (Vec<_>, Vec<_>) = all.into_iter().partition(is_own);
    let gap = SourceChar { character: ' ', span: None };
    let chars = own.iter().flat_map(|one| SourceChar::all_in(file, one.span.clone()).chain([gap.clone()])).collect();
    Meaning { lines: vec![CommandLine { chars, last: own.pop() }], rest }
}

impl Intent for ArgumentEdit {
    type Meaning = Meaning;

    fn read(&self, file: &str) -> Parsed<Meaning> {
        let keywords = Grammar::Keywords.read(file)?;
        let meaning = match &self.place {
            Place::FirstLine => joined(file, lines::plain(file, &[]).collect(), |one| one.line == 1),
            Place::AllLines => joined(file, lines::plain(file, &['#']).collect(), |_| true),
            Place::Options => joined(file, keywords, |one| one.key == "options"),
            Place::Append { label } => {
                let mut entries = keywords.split(|one| one.key.eq_ignore_ascii_case("label")).skip(1);
                let entry = entries.nth(*label).unwrap_or_default();
                let line = entry.iter().rfind(|one| one.key.eq_ignore_ascii_case("append")).map(|one| one.line);
                joined(file, keywords, |one| Some(one.line) == line)
            }
            Place::GrubEnvironment(name) => joined(file, lines::grub_environment(file), |one| one.key == *name),
            Place::Shell { names, inherited, .. } => {
                let mut script = shell::read(file, inherited)?;
                let line = |name: &&str| {
                    if let Some(line) = script.broken_assignment(file, name) {
                        let cause = format!("a shell runs this line as a command, and does not set {name}");
                        return Err(LineError::new(line, cause));
                    }
                    let chars = script.variables.chars(name)?.unwrap_or_default().to_vec();
                    Ok(CommandLine { chars, last: script.last(name).cloned() })
                };
                let lines = names.iter().map(line).collect::<Parsed<_>>()?;
                script.directives.retain(|one| !names.contains(&one.key.as_str()));
                Meaning { lines, rest: script.directives }
            }
            Place::EnvironmentFile(name) => {
                // Adding a valid line would hide that systemd ignores the operator's own flags.
                if let Some(line) = environment_file::skipped_line(file, name) {
                    let cause = format!(
                        "systemd skips this line. It has to start with {name}=, without `export`, `+` or a byte order mark"
                    );
                    return Err(LineError::new(line, cause));
                }
                let all = environment_file::read_strictly(file)?;
                let (mut own, rest): (Vec<_>, Vec<_>) = all.into_iter().partition(|one| one.directive.key == *name);
                let (chars, last) = own.pop().map(|own| (own.chars, Some(own.directive))).unwrap_or_default();
                let rest = rest.into_iter().map(|one| one.directive).collect();
                Meaning { lines: vec![CommandLine { chars, last }], rest }
            }
        };
        match meaning.lines.iter().find(|line| self.words(line).iter().any(|word| word.is_open)) {
            Some(line) => Err(line.error("the arguments have an unclosed quote or a trailing backslash")),
            None => Ok(meaning),
        }
    }

    fn drafts(&self, file: &str, old: &Meaning) -> Parsed<Vec<String>> {
        let Some((first, others)) = old.lines.split_first() else { return Ok(Vec::new()) };
        let draft = others.iter().fold(Draft::of(file), |draft, line| self.remove(draft, line).0);
        let (draft, has_kept) = self.remove(draft, first);
        let words: Vec<_> = self.words(first).into_iter().map(|word| word.text).collect();
        let new = self.arguments.lacking_in(&words).join(" ");
        let mut drafts = vec![draft.clone().text()];
        if self.adds && !new.is_empty() {
            drafts.clear();
            let is_a_variable = matches!(self.place, Place::Shell { .. } | Place::EnvironmentFile(_));
            let value = first.last.as_ref().filter(|_| is_a_variable).map(|last| trimmed(file, &last.span));
            let bare = value.filter(|value| !file[value.clone()].contains(['"', '\'', '\\', '#']));
            for (at, text) in self.insertions(file, first, &new, has_kept) {
                let with = |text: &str| draft.clone().put(at..at, text);
                if let Some(Range { start, end }) = bare.clone().filter(|_| text.contains(' ')) {
                    drafts.push(draft.clone().put(start..start, "\"").put(at..at, &text).put(end..end, "\"").text());
                }
                drafts.push(with(&text).text());
                drafts.extend(is_a_variable.then(|| with(&shell::quote(&text)).text()));
            }
            let last_line = match &self.place {
                Place::Shell { names: [name, ..], .. } => Some(format!("{name}=\"${name} {new}\"")),
                Place::EnvironmentFile(name) => Some(format!("{name}={new}")),
                Place::AllLines => Some(new),
                _ => None,
            };
            drafts.extend(last_line.iter().flat_map(|line| proof::appended(&draft.clone().text(), line)));
        }
        match self.place {
            Place::GrubEnvironment(_) => drafts.iter().map(|draft| proof::padded(draft, file)).collect(),
            _ => Ok(drafts),
        }
    }

    fn check(&self, old: &Meaning, new: &Meaning) -> Parsed<()> {
        proof::same(&old.rest, &new.rest)?;
        for (number, (before, after)) in old.lines.iter().zip(&new.lines).enumerate() {
            // The edit must be right whether or not variables that no file sets are empty.
            for outside in ["", &FROM_OUTSIDE.to_string()] {
                let [before_words, after_words] = [before, after].map(|line| {
                    self.place.quoting().words(&SourceChar::text(&line.chars).replace(FROM_OUTSIDE, outside))
                });
                if !self.arguments.leads(&before_words, &after_words, self.adds && number == 0) {
                    return Err(before.error("the arguments are built in a way that nodeready cannot edit safely"));
                }
            }
        }
        Ok(())
    }
}

impl CommandLine {
    fn error(&self, cause: &str) -> LineError {
        LineError::new(self.last.as_ref().map_or(1, |last| last.line), cause)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::plan::Edit;

    fn shell() -> Place {
        Place::Shell { names: &["A", "B"], quoting: Quoting::Grub, inherited: Variables::default() }
    }

    fn edited(place: Place, file: &str) -> Result<String, String> {
        let name = if place == Place::EnvironmentFile("A") { "--x" } else { "x" };
        let arguments = Arguments::setting(name, "1").and(&Arguments::removing("off=p"));
        Edit::from(ArgumentEdit { place, arguments, adds: true }).apply("f", file).map_err(|why| why.to_string())
    }

    #[test]
    fn a_shells_variable_is_edited_where_each_word_stands() {
        for (old, new) in [
            ("A=\"a\"\nA+=\" b\"\n", "A=\"a\"\nA+=\" b x=1\"\n"),
            ("A='a x=0'; A=\"$A b\" # why\n", "A='a'; A=\"$A b x=1\" # why\n"),
            ("export A=a\n", "export A=\"a x=1\"\n"),
            ("A=\"a \\\n  off=p,q \\\n  b\"\n", "A=\"a \\\n  off=q \\\n  b x=1\"\n"),
            ("A=\"a=\\\"b x=0\\\" -- x=2\"\n", "A=\"a=\\\"b x=0\\\" x=1 -- x=2\"\n"),
            ("A=\"\"\r\nB=\"off=p b\"\r\n", "A=\"x=1\"\r\nB=\"b\"\r\n"),
            ("A=\"root=${DEVICE}\"", "A=\"root=${DEVICE} x=1\""),
            ("C=c\nA=\"$C\"\n", "C=c\nA=\"$C x=1\"\n"),
            ("A=a\nC=\"$A\"\n", "A=a\nC=\"$A\"\nA=\"$A x=1\"\n"),
            ("A=a\nC=$(c $A)\n", "A=a\nC=$(c $A)\nA=\"$A x=1\"\n"),
            ("A=\"${A:+$A }a\"\n", "A=\"${A:+$A }a x=1\"\n"),
            ("c && A=c\nA=\"a\"\n", "c && A=c\nA=\"a x=1\"\n"),
            ("C=`c`", "C=`c`\nA=\"$A x=1\"\n"),
        ] {
            assert_eq!(edited(shell(), old).as_deref(), Ok(new));
        }
        for (old, why) in [
            ("A=\"a $(b)\"\n", "f:1: A comes from a command's output"),
            ("A=a\nif b; then B=x=0; fi\n", "f:2: B is set under a condition"),
            ("A=a b\n", "f:1: a shell runs this line"),
            ("\u{feff}A=a\n", "f:1: a shell runs this line"),
            ("A=a\nB = b\n", "f:2: a shell runs this line"),
            ("C=x=0\nA=\"a $C\"\n", "f:1: the edit would also change"),
            ("A='a=\"b'\n", "f:1: the arguments have an unclosed quote"),
        ] {
            assert!(edited(shell(), old).is_err_and(|own| own.starts_with(why)), "{old}: {:?}", edited(shell(), old));
        }
    }

    #[test]
    fn an_environment_file_is_edited_as_systemd_reads_it() {
        for (old, new) in [
            ("A=--a=1 \\\n  --b=2\n", "A=--a=1 \\\n  --b=2 --x=1\n"),
            ("A = --x 0 --b=2\r\n", "A = \"--b=2 --x=1\"\r\n"),
            ("A=--node-ip\n", "A=\"--x=1 --node-ip\"\n"),
            ("A=\n", "A=--x=1\n"),
            ("A=--x=0\nA='--a=\"b --x=0\"'\n", "A=--x=0\nA='--a=\"b --x=0\" --x=1'\n"),
            ("A=\"--a\" # why\n", "A=\"--x=1 --a\" # why\n"),
            ("B=b\\\n", "B=b\\\n\nA=--x=1\n"),
            ("# why \\\n", "# why \\\n\nA=--x=1\n"),
        ] {
            assert_eq!(edited(Place::EnvironmentFile("A"), old).as_deref(), Ok(new));
        }
        for (old, why) in [
            ("B=1\nC=\"c\n", "f:2: a quote is never"),
            ("# why \\\nA=--a\n", "f:2: the comment above"),
            ("A=--a\nA+=--b\n", "f:2: systemd skips"),
            ("export A=--a\n", "f:1: systemd skips"),
            ("\u{feff}A=--a\n", "f:1: systemd skips"),
        ] {
            assert!(edited(Place::EnvironmentFile("A"), old).is_err_and(|own| own.starts_with(why)), "{old}");
        }
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]

        #[test]
        fn a_boot_loaders_other_words_stay(words in prop::collection::vec("a|x=0|off=p|b=\"c x=0\"|\"d e\"|é", 0..5), gap in "[ \t]{1,2}", end in "\r?\n") {
            let kept = words.iter().filter(|word| !["x=0", "off=p"].contains(&word.as_str())).map(String::as_str);
            let meant = Quoting::Kernel.words(&kept.chain(["x=1"]).collect::<Vec<_>>().join(" "));
            for (place, before, after) in [
                (Place::FirstLine, "r ", "x=0"),
                (Place::AllLines, "# x=0\n", "# x=0"),
                (Place::Options, "title x=0\noptions ", "initrd x=0"),
                (Place::Append { label: 1 }, "LABEL a\nAPPEND x=0\nlabel b\n\tappend ", "LABEL c\nAPPEND x=0"),
            ] {
                let new = edited(place, &format!("{before}{}{end}{after}", words.join(&gap))).unwrap();
                let line = new.replacen(before.trim_end(), "", 1).replace(&format!("{end}{after}"), "");
                prop_assert_eq!(&Quoting::Kernel.words(&line), &meant, "{}", new);
            }
        }

        #[test]
        fn no_text_makes_it_panic_and_once_is_enough(file in "(A=|A\\+=|B=|\\$A|x=0|--x|--|off=p|options|[ é\t\"'\\\\#;\r\n]){0,12}") {
            for place in [shell(), Place::EnvironmentFile("A"), Place::GrubEnvironment("A"), Place::Options, Place::FirstLine] {
                if let Ok(once) = edited(place.clone(), &file) {
                    prop_assert_eq!(edited(place, &once), Ok(once));
                }
            }
        }
    }
}
