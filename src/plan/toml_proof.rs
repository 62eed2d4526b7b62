//! What each edit to a TOML file means, worked out on plain values, apart from the code that keeps its layout.

use toml::{Table, Value};

use super::proof::{self, Intent};
use super::{Scalar, TomlEdit};
use crate::formats::{LineError, Parsed, toml_file};

pub(super) struct Meaning {
    table: Table,
    text: String,
}

fn read(file: &str) -> Parsed<Meaning> {
    let text = file.trim_start_matches('\u{feff}').to_owned();
    Ok(Meaning { table: toml_file::parse(&text)?, text })
}

impl Intent for TomlEdit {
    type Meaning = Meaning;

    fn read(&self, file: &str) -> Parsed<Meaning> {
        read(file)
    }

    /// The file keeps its byte order mark and its kind of line ending.
    fn drafts(&self, file: &str, old: &Meaning) -> Parsed<Vec<String>> {
        let (mark, end) = (&file[..file.len() - old.text.len()], proof::line_end(file));
        let edited =
            self.rewrite(&old.text.replace(end, "\n")).map_err(|why| old.error(self.key(), why.to_string()))?;
        Ok(vec![format!("{mark}{}", edited.replace('\n', end)), format!("{mark}{edited}")])
    }

    fn check(&self, old: &Meaning, new: &Meaning) -> Parsed<()> {
        let (mut meant, mut got) = (old.table.clone(), new.table.clone());
        self.change(&mut meant).ok_or_else(|| old.error(self.key(), "a table and a value would have the same name"))?;
        // A table that an edit leaves empty may go or stay.
        if let Self::Remove { key } | Self::Move { from: key, .. } = self {
            [&mut meant, &mut got].into_iter().for_each(|table| prune(table, &key[..key.len().saturating_sub(1)]));
        }
        if toml_file::has_loose_inline_table(&new.text) && !toml_file::has_loose_inline_table(&old.text) {
            return Err(
                old.error(self.key(), "the edit would go into an inline table, where TOML 1.0 does not allow it")
            );
        }
        match difference(&meant, &got) {
            None => Ok(()),
            Some(key) => Err(old.error(&key, "the edit would leave this key with an unintended value")),
        }
    }
}

/// For a program that takes a byte order mark as an error. The rest of the file must be valid TOML.
pub(super) fn without_byte_order_mark(file: &str) -> Parsed<String> {
    Ok(read(file)?.text)
}

impl Meaning {
    /// At the line of the key, or of the nearest table above it.
    fn error(&self, key: &[String], cause: impl Into<String>) -> LineError {
        let entries = toml_file::entries(&self.text).unwrap_or_default();
        let nearest = entries.iter().filter(|entry| key.starts_with(&entry.key)).max_by_key(|entry| entry.key.len());
        LineError::new(nearest.map_or(1, |entry| entry.line), cause)
    }
}

impl TomlEdit {
    fn key(&self) -> &[String] {
        match self {
            Self::Set { key, .. }
            | Self::Initial { key, .. }
            | Self::Copy { key, .. }
            | Self::Remove { key }
            | Self::Move { from: key, .. }
            | Self::Include { key, .. }
            | Self::Item { key, .. } => key,
        }
    }

    /// Applies the edit to plain values. `None` if it needs a table where the file has a value, or the reverse.
    fn change(&self, root: &mut Table) -> Option<()> {
        let (name, tables) = self.key().split_last()?;
        let set = |root: &mut Table, value: Value| {
            let old = make_tables(root, tables)?.insert(name.clone(), value.clone());
            (value.is_table() || !old.is_some_and(|old| old.is_table())).then_some(())
        };
        match self {
            Self::Initial { .. } if find_table(root, tables).is_some() => {}
            Self::Set { value, .. } | Self::Initial { value, .. } => set(root, value.into())?,
            Self::Copy { toml, .. } => set(root, toml.parse().ok()?)?,
            Self::Include { item, .. } => {
                let (item, own) = (Value::from(item.as_str()), make_tables(root, tables)?.entry(name));
                match own.or_insert(item.clone()) {
                    Value::Array(items) if !items.contains(&item) => items.push(item),
                    Value::Array(_) => {}
                    same if *same == item => {}
                    other => *other = vec![other.as_str()?.into(), item].into(),
                }
            }
            Self::Remove { .. } => drop(find_table(root, tables).and_then(|table| table.remove(name))),
            Self::Move { to, .. } => {
                if let Some(value) = find_table(root, tables).and_then(|table| table.remove(name)) {
                    let (name, tables) = to.split_last()?;
                    merge(make_tables(root, tables)?, name.clone(), value);
                }
            }
            Self::Item { old, new, .. } => {
                if let Some(Value::Array(items)) = find_table(root, tables).and_then(|table| table.get_mut(name)) {
                    let kept = |item: Value| {
                        if item.as_str() == Some(old) { new.clone().map(Value::from) } else { Some(item) }
                    };
                    *items = std::mem::take(items).into_iter().filter_map(kept).collect();
                }
            }
        }
        Some(())
    }
}

impl From<&Scalar> for Value {
    fn from(scalar: &Scalar) -> Self {
        match scalar {
            Scalar::Flag(flag) => (*flag).into(),
            Scalar::Number(number) => (*number).into(),
            Scalar::Text(text) => text.clone().into(),
            Scalar::List(items) => items.clone().into(),
        }
    }
}

fn find_table<'a>(root: &'a mut Table, names: &[String]) -> Option<&'a mut Table> {
    names.iter().try_fold(root, |table, name| table.get_mut(name)?.as_table_mut())
}

fn make_tables<'a>(root: &'a mut Table, names: &[String]) -> Option<&'a mut Table> {
    names.iter().try_fold(root, |table, name| table.entry(name).or_insert(Table::new().into()).as_table_mut())
}

fn merge(into: &mut Table, name: String, value: Value) {
    match (into.get_mut(&name), value) {
        (None, value) => drop(into.insert(name, value)),
        (Some(Value::Table(own)), Value::Table(more)) => {
            more.into_iter().for_each(|(name, value)| merge(own, name, value))
        }
        _ => {}
    }
}

/// Removes the empty tables along a path, innermost first.
fn prune(table: &mut Table, path: &[String]) {
    let Some((name, rest)) = path.split_first() else { return };
    if let Some(Value::Table(inner)) = table.get_mut(name) {
        prune(inner, rest);
        if inner.is_empty() {
            table.remove(name);
        }
    }
}

/// The first key in which they differ.
fn difference(one: &Table, other: &Table) -> Option<Vec<String>> {
    one.keys().chain(other.keys().filter(|name| !one.contains_key(*name))).find_map(|name| {
        let rest = match (one.get(name), other.get(name)) {
            (Some(Value::Table(one)), Some(Value::Table(other))) => difference(one, other)?,
            (one, other) => (one != other).then(Vec::new)?,
        };
        Some([vec![name.clone()], rest].concat())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::plan::Edit;

    fn key(text: &str) -> Vec<String> {
        text.split('/').map(str::to_owned).collect()
    }

    #[test]
    fn a_value_never_takes_the_place_of_a_table() {
        let edit = Edit::from(TomlEdit::Set { key: key("a/b"), value: Scalar::Flag(true) });
        for file in ["x = 1\n[a.b]\nc = 1\n", "x = 1\na.b = { c = 1 }\n", "x = 1\na = 2\n", "x = 1\nx = 2\n"] {
            assert!(edit.apply("f", file).unwrap_err().to_string().starts_with("f:2: "), "{file}");
        }
    }

    #[test]
    fn no_comment_goes_into_an_inline_table() {
        let edit = Edit::from(TomlEdit::Move { from: key("old"), to: key("a/new") });
        assert!(edit.apply("f", "a = { b = 1 }\nold = 1\n").is_ok());
        let why = edit.apply("f", "a = { b = 1 }\n# why\nold = 1\n").unwrap_err().to_string();
        assert!(why.starts_with("f:3: ") && why.contains("TOML 1.0"), "{why}");
    }

    proptest! {
        #![proptest_config(crate::values::seeded())]

        #[test]
        fn every_edit_of_a_sound_file_is_proved_whatever_its_style(
            body in prop::sample::select(&[
                "[a]\n[a.b]\nx = 1 # c\nl = ['p', 'q']\n",
                "a.b.x = 1\na.b.l = [\n  'p', # c\n]\n",
                "a = { b = { x = 1, l = ['p'] } }\n",
                "[a.b] # c\nx = '''\nm\n'''\n[e]\n[[f]]\ng = 1\n",
            ][..]),
            (mark, end) in ("\u{feff}?", "\r?\n"),
            (from, to) in ("a(/b(/x)?)?", "[ez]/y|a/y"),
        ) {
            let file = format!("{mark}{}", format!("keep = 'k'\n{body}").replace('\n', &end));
            for edit in [
                TomlEdit::Set { key: key(&to), value: Scalar::Text("v".into()) },
                TomlEdit::Include { key: key("a/b/l"), item: "r".into() },
                TomlEdit::Remove { key: key(&from) },
                TomlEdit::Move { from: key(&from), to: key(if from == "a" { "z" } else { &to }) },
                TomlEdit::Item { key: key("a/b/l"), old: "p".into(), new: None },
            ] {
                let edited = Edit::from(edit).apply("f", &file).unwrap();
                let start = format!("{mark}keep = 'k'{end}");
                prop_assert!(edited.starts_with(&start), "{:?}", edited);
            }
        }
    }
}
