//! A folder that the operator asked to have filled. It is no part of the host, so it needs no guard.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::PathBuf;

use super::download;
use super::http::Get;
use crate::host::failed;
use crate::host::fs::replace::replace_file;
use crate::values::{Error, Known};

pub struct OutputFolder(PathBuf);

/// A member of an archive that is being made.
pub enum Member {
    Text(String),
    Download { from: Box<Get>, sha256: String },
}

impl OutputFolder {
    pub fn open(path: &str) -> Known<Self> {
        fs::create_dir_all(path).map_err(failed("make", path))?;
        Ok(Self(path.into()))
    }

    /// Returns the new file's SHA-256, as `download` and `pack` do.
    pub fn write(&self, name: &str, text: &str) -> Known<String> {
        self.store(name, &mut text.as_bytes())?;
        Ok(crate::values::digest::sha256(text))
    }

    pub fn download(&self, name: &str, source: &str, sums: Option<&str>) -> Known<String> {
        let mut file = self.scratch()?;
        let sum = download::fetch_verified(source, sums, &mut file)?;
        self.store(name, &mut file).map(|()| sum)
    }

    pub fn pack(&self, name: &str, members: Vec<(String, Member)>) -> Known<String> {
        let mut archive = tar::Builder::new(self.scratch()?);
        for (path, member) in members {
            let (size, content): (_, Box<dyn Read>) = match member {
                Member::Text(text) => (text.len() as u64, Box::new(io::Cursor::new(text))),
                Member::Download { from, sha256 } => {
                    let mut file = self.scratch()?;
                    if download::fetch(&from, &mut file)? != sha256 {
                        return Err(Error::failed(format!("the checksum of {path} does not match its digest")));
                    }
                    (file.metadata().map_err(failed("write", name))?.len(), Box::new(file))
                }
            };
            let mut header = tar::Header::new_gnu();
            header.set_size(size);
            header.set_mode(0o644);
            archive.append_data(&mut header, path, content).map_err(failed("write", name))?;
        }
        let mut file = archive.into_inner().map_err(failed("write", name))?;
        let sum = file.rewind().and_then(|()| download::copy_hashing(&mut file, &mut io::sink()));
        let sum = sum.and_then(|sum| file.rewind().map(|()| sum)).map_err(failed("write", name))?;
        self.store(name, &mut file).map(|()| sum)
    }

    fn scratch(&self) -> Known<File> {
        tempfile::tempfile_in(&self.0).map_err(failed("write in", &self.0.to_string_lossy()))
    }

    fn store(&self, name: &str, content: &mut dyn Read) -> Known<()> {
        let path = self.0.join(name);
        let stored =
            fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| replace_file(&path, content, None, None));
        stored.map_err(failed("write", &path.to_string_lossy()))
    }
}
