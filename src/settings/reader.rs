//! Finds a setting's entries in all layers, and turns them into typed values.

use std::str::FromStr;

use super::field::{Field, Value};
use super::layer::{Entry, Source};
use super::setting::{ALL, Kind, Setting};
use crate::values::{Error, Known, Version, text};

/// The entries that the operator gave. They may hold a token, so they are never printed.
#[derive(Default)]
pub struct Given(Vec<Entry>);

impl Given {
    pub fn iter(&self) -> impl Iterator<Item = (&'static Setting, &Entry)> {
        self.0.iter().filter_map(|entry| Some((Setting::named(&entry.key)?, entry)))
    }
}

impl std::fmt::Debug for Given {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(text::HIDDEN)
    }
}

pub(super) struct Reader<'a> {
    /// Weaker than the environment: profiles, then the settings file.
    pub weak: Vec<Entry>,
    pub environment: &'a dyn Fn(&str) -> Option<String>,
    pub flags: &'a [Entry],
}

impl Reader<'_> {
    pub fn get<T: Field>(&self, key: &str) -> Known<T> {
        T::read(self, Setting::named(key).ok_or_else(|| Error::usage(format!("unknown key `{key}`")))?)
    }

    /// The strongest value, or else the default. The weaker ones must be valid too.
    pub fn strongest<T: Value>(&self, setting: &Setting) -> Known<Option<T>> {
        let entries = self.entries(setting.key);
        if let Some(entry) = entries.iter().find(|entry| entry.listed) {
            return Err(Error::usage(format!("{}: `{}` takes one value, not a list", entry.source, entry.key)));
        }
        let default = setting.default.map(|text| Item { setting, text, source: &Source::Assumed });
        let given = entries.iter().map(|entry| Item { setting, text: entry.text.trim(), source: &entry.source });
        Ok(default.into_iter().chain(given).map(|item| T::read(&item)).collect::<Known<Vec<_>>>()?.pop())
    }

    /// The values of all layers, weakest first.
    pub fn all<T: Value>(&self, setting: &Setting) -> Known<Vec<T>> {
        let mut values = Vec::new();
        for entry in self.entries(setting.key) {
            for text in setting.items(&entry.text) {
                values.push(T::read(&Item { setting, text, source: &entry.source })?);
            }
        }
        Ok(values)
    }

    /// What the operator gave. An unknown key is refused.
    pub fn finish(self) -> Known<Given> {
        if let Some(Entry { key, source, .. }) = self.weak.iter().find(|entry| Setting::named(&entry.key).is_none()) {
            let nearest = text::nearest(key, ALL.iter().map(|setting| setting.key)).unwrap_or_default();
            return Err(Error::usage(format!("{source}: unknown key `{key}`; the nearest valid key is `{nearest}`")));
        }
        let entries = ALL.iter().flat_map(|setting| {
            self.entries(setting.key).into_iter().map(|entry| Entry { listed: setting.kind == Kind::List, ..entry })
        });
        let is_given = |entry: &Entry| entry.source.is_operator() && !(entry.listed && entry.text.is_empty());
        Ok(Given(entries.filter(is_given).collect()))
    }

    fn entries(&self, key: &str) -> Vec<Entry> {
        let name = format!("NODEREADY_{}", key.to_uppercase().replace('-', "_"));
        let variable = (self.environment)(&name).map(|text| Entry::new(key, text, Source::Variable(name)));
        self.weak.iter().chain(&variable).chain(self.flags).filter(|entry| entry.key == key).cloned().collect()
    }
}

/// The text of one value.
pub(super) struct Item<'a> {
    setting: &'a Setting,
    pub text: &'a str,
    pub source: &'a Source,
}

impl Item<'_> {
    pub fn parse<T: FromStr<Err: ToString>>(&self) -> Known<T> {
        self.text.parse().map_err(|why: T::Err| self.invalid(&why.to_string()))
    }

    /// The example in its error is the setting's default, if that is a version.
    pub fn version(&self) -> Known<Version> {
        let example = self.setting.default.or(self.setting.otherwise).and_then(Version::find);
        let expected = example.map(|example| format!("expected a version such as {example}"));
        self.text.parse::<Version>().map_err(|why| self.invalid(&expected.unwrap_or(why)))
    }

    fn invalid(&self, why: &str) -> Error {
        let Self { setting: Setting { key, secret, .. }, text, source } = *self;
        // In a pasted command, a secret may have slipped into any flag's place.
        let is_hidden = *secret || *source == Source::Pasted;
        let shown = if is_hidden { String::new() } else { format!(" `{}`", text::redact(text)) };
        Error::usage(format!("{source}: invalid {key}{shown}: {why}"))
    }
}
