//! The intents of the edits to line-based files and XML: how each is drafted, and what it must mean when read back.

use std::collections::HashSet;

use super::proof::{self, Draft, Intent};
use crate::formats::{Directive, Grammar, LineError, Parsed, xml};

/// An intent for a file that its grammar reads as a list of directives.
struct ByGrammar<Drafts, Check> {
    grammar: Grammar,
    drafts: Drafts,
    check: Check,
}

impl<Drafts, Check> Intent for ByGrammar<Drafts, Check>
where
    Drafts: Fn(&str, &[Directive]) -> Parsed<Vec<String>>,
    Check: Fn(&[Directive], &[Directive]) -> Parsed<()>,
{
    type Meaning = Vec<Directive>;

    fn read(&self, file: &str) -> Parsed<Self::Meaning> {
        self.grammar.read(file)
    }

    fn drafts(&self, file: &str, old: &Self::Meaning) -> Parsed<Vec<String>> {
        (self.drafts)(file, old)
    }

    fn check(&self, old: &Self::Meaning, new: &Self::Meaning) -> Parsed<()> {
        (self.check)(old, new)
    }
}

pub(super) fn set(grammar: Grammar, name: &str, value: &str) -> impl Intent {
    let drafts = move |file: &str, old: &[Directive]| {
        let (key, quoted) = (grammar.key(name), grammar.quote(value));
        // A shell may use an earlier value on its way to the last.
        let most = if grammar == Grammar::Shell { 1 } else { usize::MAX };
        let own = old.iter().rev().filter(|directive| directive.key == key).take(most);
        let in_place = own.fold(Draft::of(file), |draft, directive| {
            // sysctl reads a trailing comment as part of the value, so the comment moves to a line of its own.
            let comment = directive.value.find(['#', ';']).filter(|_| grammar == Grammar::Sysctl);
            let start = file[..directive.span.start].rfind('\n').map_or(0, |end| end + 1);
            let above = comment.map(|at| format!("{}{}", &directive.value[at..], proof::line_end(file)));
            draft.put(start..start, &above.unwrap_or_default()).put(directive.span.clone(), &quoted)
        });
        if grammar == Grammar::GrubEnvironment {
            return Ok(vec![proof::padded(&in_place.text(), file)?]);
        }
        let appended = grammar.assignments(name, value).into_iter();
        Ok([in_place.text()].into_iter().chain(appended.flat_map(|line| proof::appended(file, &line))).collect())
    };
    let check = move |old: &[Directive], new: &[Directive]| {
        let key = grammar.key(name);
        let is_other = |directive: &&Directive| directive.key != key;
        proof::same(old.iter().filter(is_other), new.iter().filter(is_other))?;
        match new.iter().rfind(|directive| directive.key == key) {
            Some(last) if last.value == value => Ok(()),
            last => {
                let line = last.or(old.last()).map_or(1, |directive| directive.line);
                Err(LineError::new(line, format!("{name} would not get its new value")))
            }
        }
    };
    ByGrammar { grammar, drafts, check }
}

/// All directives of `text` must be in effect. Each old one must stay, or be replaced by one with the same key,
/// unless its key starts with one of `keys`.
pub(super) fn whole(grammar: Grammar, text: &str, keys: &[String]) -> impl Intent {
    let check = move |old: &[Directive], new: &[Directive]| {
        let ours = grammar.read(text)?;
        let is_overridden = |own: &Directive| {
            new.iter().rfind(|other| other.key == own.key) != ours.iter().rfind(|other| other.key == own.key)
        };
        let (before, after): (HashSet<_>, HashSet<_>) = (old.iter().collect(), new.iter().collect());
        let is_restated = |one: &Directive| keys.iter().any(|key| one.key.starts_with(key));
        if ours.iter().any(|own| !after.contains(own) || is_overridden(own))
            || new.iter().any(|one| is_restated(one) && !ours.contains(one))
        {
            return Err(LineError::new(1, "after the edit, the file would not have the intended settings"));
        }
        let mut successors: Vec<_> = new.iter().filter(|one| !before.contains(one)).collect();
        for gone in old.iter().filter(|one| !after.contains(one) && !is_restated(one)) {
            let Some(at) = successors.iter().position(|successor| successor.key == gone.key) else {
                let cause = "rewriting the file would lose this setting. Move it to a file of your own, or remove it";
                return Err(LineError::new(gone.line, cause));
            };
            successors.remove(at);
        }
        Ok(())
    };
    ByGrammar { grammar, drafts: move |_: &str, _: &[Directive]| Ok(vec![text.to_owned()]), check }
}

/// An intent that knows exactly which directives the file must have afterwards. `meant` turns the old ones into those.
fn exactly(
    grammar: Grammar,
    meant: impl Fn(&mut Vec<Directive>) -> Parsed<()>,
    drafts: impl Fn(&str, &[Directive]) -> Parsed<Vec<String>>,
) -> impl Intent {
    let check = move |old: &[Directive], new: &[Directive]| {
        let mut expected = old.to_vec();
        meant(&mut expected)?;
        proof::same(&expected, new)
    };
    ByGrammar { grammar, drafts, check }
}

pub(super) fn append(grammar: Grammar, line: &str) -> impl Intent {
    let meant = move |directives: &mut Vec<Directive>| {
        let last = directives.last().map_or(1, |last| last.line);
        let Ok([new]) = <[Directive; 1]>::try_from(grammar.read(line)?) else {
            return Err(LineError::new(last, "the text to append is not a single valid line"));
        };
        if !directives.contains(&new) {
            directives.push(Directive { line: last, ..new });
        }
        Ok(())
    };
    exactly(grammar, meant, move |file, _| Ok(proof::appended(file, line)))
}

pub(super) fn comment_out(line: usize) -> impl Intent {
    let meant = move |directives: &mut Vec<Directive>| {
        directives.retain(|directive| directive.line != line);
        Ok(())
    };
    let drafts = move |file: &str, old: &[Directive]| {
        let commented = |directive: &Directive| {
            let lines = file[directive.span.clone()].split_inclusive('\n').map(|line| format!("# {line}"));
            Draft::of(file).put(directive.span.clone(), &lines.collect::<String>()).text()
        };
        Ok(old.iter().filter(|directive| directive.line == line).map(commented).collect())
    };
    exactly(Grammar::Modprobe, meant, drafts)
}

pub(super) fn mount_option(line: usize, option: &str) -> impl Intent {
    let meant = move |directives: &mut Vec<Directive>| {
        let no_entry = || LineError::new(line, "this line is not an fstab entry that mount can read");
        let entry = directives.iter_mut().find(|entry| entry.line == line).ok_or_else(no_entry)?;
        let mut fields: Vec<_> = entry.value.split(' ').map(str::to_owned).collect();
        match &mut fields[..] {
            [_, _, _] => fields.push(option.to_owned()),
            // An option that follows an open quote is a part of the one before it.
            [_, _, _, options, ..] if !options.starts_with('#') && options.matches('"').count() % 2 == 0 => {
                if options.rsplit(',').next() != Some(option) {
                    *options += &format!(",{option}");
                }
            }
            _ => return Err(no_entry()),
        }
        (entry.key, entry.value) = (fields.join(" "), fields.join(" "));
        Ok(())
    };
    let drafts = move |file: &str, old: &[Directive]| {
        let with_option = |entry: &Directive| {
            let (mut end, mut count) = (entry.span.start, 0);
            for field in entry.value.split(' ').take(4) {
                (end, count) = (end + file[end..].find(field).unwrap_or_default() + field.len(), count + 1);
            }
            Draft::of(file).put(end..end, &format!("{}{option}", if count == 4 { ',' } else { ' ' })).text()
        };
        Ok(old.iter().filter(|entry| entry.line == line).map(with_option).collect())
    };
    exactly(Grammar::Fstab, meant, drafts)
}

pub(super) fn rules_above(line: usize, text: &str, rules: &[String]) -> impl Intent {
    let meant = move |directives: &mut Vec<Directive>| {
        let at = directives.iter().take_while(|one| one.line < line).count();
        let new = Grammar::Nftables.read(&rules.join("\n"))?;
        if !directives[at..].starts_with(&new) {
            directives.splice(at..at, new.into_iter().map(|rule| Directive { line, ..rule }));
        }
        Ok(())
    };
    let drafts = move |file: &str, _: &[Directive]| {
        let start: usize = file.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let own = file[start..].lines().next().filter(|own| own.trim() == text);
        let own = own.ok_or(LineError::new(line, "another edit has moved the line that was here"))?;
        let indent = own[..own.len() - own.trim_start().len()].to_owned();
        let deeper = if !text.starts_with('}') {
            ""
        } else if indent.contains('\t') {
            "\t"
        } else {
            "  "
        };
        let lines: String =
            rules.iter().map(|rule| format!("{indent}{deeper}{rule}{}", proof::line_end(file))).collect();
        Ok(vec![Draft::of(file).put(start..start, &lines).text()])
    };
    exactly(Grammar::Nftables, meant, drafts)
}

pub(super) fn saved_rules_above(table: &str, text: &str, rules: &[String]) -> impl Intent {
    let place = move |all: &[Directive]| {
        let head = all.iter().position(|one| one.key.strip_prefix('*') == Some(table)).unwrap_or(all.len());
        let (own, rest) = (Grammar::Lines.read(text)?, &all[head..]);
        let at = rest.iter().position(|one| own.first() == Some(one));
        Parsed::Ok(
            head + at.ok_or(LineError::new(1, format!("the table {table} has changed since the file was read")))?,
        )
    };
    let meant = move |directives: &mut Vec<Directive>| {
        let (at, new) = (place(directives)?, Grammar::Lines.read(&rules.join("\n"))?);
        if !directives[..at].ends_with(&new) {
            directives.splice(at..at, new);
        }
        Ok(())
    };
    let drafts = move |file: &str, old: &[Directive]| {
        let at: usize = file.split_inclusive('\n').take(old[place(old)?].line - 1).map(str::len).sum();
        let lines: String = rules.iter().map(|rule| format!("{rule}{}", proof::line_end(file))).collect();
        Ok(vec![Draft::of(file).put(at..at, &lines).text()])
    };
    exactly(Grammar::Lines, meant, drafts)
}

pub(super) fn client_certificate(pem: &str) -> impl Intent {
    const KEYS: [&str; 2] = ["client-certificate-data", "client-key-data"];
    let quoted = move || serde_json::Value::from(pem).to_string();
    let meant = move |directives: &mut Vec<Directive>| {
        for one in directives.iter_mut().filter(|one| KEYS.iter().any(|key| one.key.ends_with(key))) {
            (one.key, one.value) = (one.key.trim_end_matches("-data").to_owned(), quoted());
        }
        Ok(())
    };
    let drafts = move |file: &str, _: &[Directive]| {
        let line = |line: &str| match KEYS.iter().find_map(|key| Some((key, line.split_once(&format!("{key}:"))?.0))) {
            Some((key, indent)) => {
                format!("{indent}{}: {}{}", key.trim_end_matches("-data"), quoted(), &line[line.trim_end().len()..])
            }
            None => line.to_owned(),
        };
        Ok(vec![file.split_inclusive('\n').map(line).collect()])
    };
    exactly(Grammar::Yaml, meant, drafts)
}

pub(super) fn last_elements(elements: &str) -> impl Intent {
    let meant = move |directives: &mut Vec<Directive>| {
        let new = Grammar::Xml.read(&format!("<root>{elements}</root>"))?.split_off(1);
        if !directives.windows(new.len().max(1)).any(|some| some == new) {
            directives.extend(new);
        }
        Ok(())
    };
    let drafts = move |file: &str, _: &[Directive]| {
        let (name, root) = xml::root(file)?;
        let line_end = proof::line_end(file);
        let lines = elements.replace('\n', line_end);
        let draft = match file[..root.end].rfind("</").filter(|at| *at > root.start) {
            Some(at) => Draft::of(file).put(at..at, &lines),
            None => Draft::of(file).put(root.end - "/>".len()..root.end, &format!(">{line_end}{lines}</{name}>")),
        };
        Ok(vec![draft.text()])
    };
    exactly(Grammar::Xml, meant, drafts)
}
