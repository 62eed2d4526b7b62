//! Mirrors, private CAs and credentials for image registries.

use std::str::FromStr;

use super::declarations::Registries;
use super::field::Value;
use super::layer::{self, Source, Sourced};
use super::reader::Item;
use super::types::{Location, RegistryHost};
use crate::host::{Host, operator};
use crate::values::masking::MASK;
use crate::values::{Error, Known, Secret};

/// `HOST=VALUE`.
#[derive(Debug)]
pub(super) struct ForHost(pub RegistryHost, pub Location);

impl FromStr for ForHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let (host, value) = text.split_once('=').ok_or("expected HOST=VALUE, where HOST is a registry's host")?;
        Ok(Self(host.trim().parse()?, value.trim().parse()?))
    }
}

/// A registry, and the URL of its mirror.
impl Value for (RegistryHost, Location) {
    fn read(item: &Item) -> Known<Self> {
        let ForHost(registry, url) = item.parse()?;
        let why = match url.contains("://") {
            true if !url.contains(['@', '?']) => return Ok((registry, url)),
            true => "containerd takes no login or query in a mirror's address. Give the login with registry-auth",
            false => "a mirror is a URL, such as https://mirror.example:5000",
        };
        Err(Error::usage(format!("{}: {why}", item.source)))
    }
}

impl Registries {
    /// Reads the files that were named. Under `--root`, paths from a settings file are within the root.
    pub(super) fn load(&mut self, host: &Host) {
        let text = |Sourced { value: ForHost(_, path), source }: &Sourced<ForHost>| {
            let bytes = match source {
                Source::File { .. } if !host.is_this_machine() => {
                    host.read(path)?.ok_or(Error::absent(format!("{source}: {path} does not exist")))?
                }
                _ => operator::file(path)?,
            };
            layer::decode(&bytes).map_err(|line| Error::malformed(path, Some(line), "not UTF-8 text"))
        };
        let must_hold = |file: &Sourced<ForHost>, what| Error::usage(format!("{} must hold {what}", file.value.1));
        let ca = |file: &Sourced<ForHost>| {
            let pem = text(file)?.replace("\r\n", "\n");
            let is_valid = pem.contains("BEGIN CERTIFICATE") && !pem.contains("PRIVATE KEY");
            is_valid.then_some(pem).ok_or_else(|| must_hold(file, "PEM certificates, and no key"))
        };
        let login = |file: &Sourced<ForHost>| {
            let login = text(file)?.trim().to_owned();
            let is_valid = login.contains(':') && !login.contains('\n');
            is_valid.then(|| Secret::new(login)).ok_or_else(|| must_hold(file, "one line, USER:PASSWORD"))
        };
        let noted_ca = |file: &Sourced<ForHost>| host.recorded(&format!("the CA of {}", file.value.0), || ca(file));
        // A snapshot keeps only that there was a login, and a replay gets a masked one.
        let noted_login = |file: &Sourced<ForHost>| {
            let mut read = Secret::new(format!("{MASK}:{MASK}"));
            host.recorded(&format!("the login at {}", file.value.0), || login(file).map(|login| read = login))
                .map(|()| read)
        };
        self.cas = self.ca_files.iter().map(|file| (file.value.0.clone(), noted_ca(file))).collect();
        self.logins = self.login_files.iter().map(|file| (file.value.0.clone(), noted_login(file))).collect();
    }

    pub fn ca(&self, host: &str) -> Known<Option<String>> {
        self.cas.iter().rfind(|(own, _)| **own == *host).map(|(_, pem)| pem.clone()).transpose()
    }

    pub fn login(&self, host: &str) -> Known<Option<Secret>> {
        self.logins.iter().rfind(|(own, _)| **own == *host).map(|(_, login)| login.clone()).transpose()
    }

    /// The hosts that have a CA or a login.
    pub fn hosts(&self) -> Vec<&str> {
        let mut hosts: Vec<&str> =
            self.cas.iter().map(|(host, _)| &**host).chain(self.logins.iter().map(|(host, _)| &**host)).collect();
        hosts.sort_unstable();
        hosts.dedup();
        hosts
    }
}
