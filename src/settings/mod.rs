//! Profiles, the settings file, the environment and flags, folded into one typed value.
//!
//! A setting has one name everywhere: `node-name` in a file, `--node-name`, `NODEREADY_NODE_NAME`.

mod choices;
mod declarations;
mod document;
mod field;
mod layer;
mod manifest;
mod needs;
mod portable;
mod privacy;
mod profiles;
mod reader;
mod recorded;
#[cfg(test)]
mod reference;
mod registries;
mod setting;
#[cfg(test)]
mod tests;
mod token;
mod types;

pub use choices::*;
pub use declarations::Settings;
pub use document::Document;
pub use layer::{Entry, Source, Sourced};
pub use manifest::Manifest;
pub use needs::{Port, Skip, Sysctl};
pub use portable::Portable;
pub use setting::{ALL, Group, Kind, NO_VALUE, Setting};
pub use types::*;

use self::reader::Reader;
use self::token::Token;
use crate::host::{Host, operator};
use crate::values::{Error, Known, Secret};

pub const DEFAULT_FILE: &str = "/etc/nodeready/config.toml";

impl Settings {
    /// Reads `file`, or else the host's own settings file, and lays the environment and `flags` over it.
    pub fn load(host: &Host, file: Option<&str>, flags: &[Entry]) -> Known<Self> {
        Self::load_with(host, file, flags, Vec::new())
    }

    /// The same, with k3s's own variables too, unless something names another target.
    pub fn load_for_join(host: &Host, file: Option<&str>, flags: &[Entry]) -> Known<Self> {
        let variables =
            [("K3S_URL", "target"), ("K3S_URL", "server"), ("K3S_TOKEN", "token"), ("K3S_TOKEN_FILE", "token-file")];
        let entry = |(name, key): (&str, &str)| {
            let value = operator::variable(name)?;
            let value = if key == "target" { "k3s".to_owned() } else { value };
            Some(Entry::new(key, value, Source::Variable(name.to_owned())))
        };
        Self::load_with(host, file, flags, variables.into_iter().filter_map(entry).collect())
    }

    fn load_with(host: &Host, file: Option<&str>, flags: &[Entry], k3s_variables: Vec<Entry>) -> Known<Self> {
        let entries = match file {
            Some(path) => layer::parse_file(path, &operator::file(path).map_err(Error::usage)?),
            None if host.is_snapshot() => Self::recorded_in(host),
            None => layer::parse_file(DEFAULT_FILE, &host.read(DEFAULT_FILE)?.unwrap_or_default()),
        }?;
        let mut settings = Self::fold(entries, k3s_variables, &operator::variable, flags)?;
        settings.registries.load(host);
        // Under `--root`, the token's file must not be read, nor its command run.
        settings.token.take_if(|_| !host.is_running_system());
        Ok(settings)
    }

    /// For commands that must work however broken the settings file is.
    pub fn from_flags(flags: &[Entry]) -> Known<Self> {
        Self::fold(Vec::new(), Vec::new(), &|_| None, flags)
    }

    fn fold(
        file: Vec<Entry>,
        k3s_variables: Vec<Entry>,
        environment: &dyn Fn(&str) -> Option<String>,
        flags: &[Entry],
    ) -> Known<Self> {
        let mut reader = Reader { weak: file, environment, flags };
        let mut profiles = Vec::new();
        let from_profiles = profiles::expand(&reader.get::<Vec<_>>("profile")?, &mut profiles)?;
        one_target(&from_profiles)?;
        reader.weak.splice(0..0, from_profiles);
        if reader.get::<Option<TargetName>>("target")?.is_none_or(|target| target.0 == "k3s") {
            reader.weak.extend(k3s_variables);
        }
        if let Some(bundle) = reader.get::<Option<Location>>("offline")? {
            // A bundle holds one version of everything, and what the file says of other sources no longer applies.
            reader.weak.extend(Manifest::open(&bundle)?);
        }
        let settings = Self::read(&reader)?.with_implied()?;
        Ok(Self { profiles, given: reader.finish()?, ..settings })
    }

    /// Fills in what follows from other settings.
    fn with_implied(mut self) -> Known<Self> {
        self.token = Token::take_from(&mut self)?;
        self.reboot |= self.reboot_flag.is_some();
        let key_from_file = self.certificate_key_file.take().map(|file| Secret::new(file.text.expose().trim()));
        self.certificate_key = self.certificate_key.or(key_from_file);
        self.no_proxy = self.no_proxy.map(|list| list.replace(|c: char| c.is_whitespace() || c == '"', ""));
        let gpus = &mut self.gpus;
        let has_gpu_settings = !gpus.operated.is_empty() || !gpus.driver_packages.is_empty() || gpus.is_default_runtime;
        gpus.expected = gpus.expected.or((has_gpu_settings || !self.profile.is_empty()).then_some(has_gpu_settings));
        Ok(self)
    }

    /// Reads the files that the settings name from a made-up host.
    #[cfg(test)]
    pub fn on(mut self, host: &Host) -> Self {
        self.registries.load(host);
        self
    }

    /// Settings from the text of a file alone.
    #[cfg(test)]
    pub fn from_toml(text: &str) -> Known<Self> {
        Self::fold(layer::parse_file("test.toml", text.as_bytes())?, Vec::new(), &|_| None, &[])
    }
}

fn one_target(from_profiles: &[Entry]) -> Known<()> {
    let mut targets = from_profiles.iter().filter(|entry| entry.key == "target");
    let Some(first) = targets.next() else { return Ok(()) };
    let Some(other) = targets.find(|other| other.text != first.text) else { return Ok(()) };
    Err(Error::usage(format!("{} and {} name different targets; keep one", first.source, other.source)))
}
