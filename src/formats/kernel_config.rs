//! A kernel's build config, as in /boot/config-*.

use std::ops::Range;

use crate::values::{Evidence, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Built {
    In,
    AsModule,
    Not,
}

pub struct KernelConfig {
    pub path: String,
    text: String,
    /// Where each name is, and its line. Of ten thousand, a few dozen are looked up, so an index would not pay.
    symbols: Vec<(Range<usize>, Built, usize)>,
}

impl KernelConfig {
    /// `symbol` is without `CONFIG_`.
    pub fn built(&self, symbol: &str) -> Built {
        self.get(symbol).map_or(Built::Not, |(built, _)| built)
    }

    pub fn evidence(&self, symbol: &str) -> Evidence {
        match self.get(symbol) {
            Some((Built::In, line)) => Evidence::at(&self.path, line, format!("CONFIG_{symbol}=y")),
            Some((Built::AsModule, line)) => Evidence::at(&self.path, line, format!("CONFIG_{symbol}=m")),
            Some((Built::Not, line)) => Evidence::at(&self.path, line, format!("# CONFIG_{symbol} is not set")),
            None => Evidence::new(&self.path, format!("CONFIG_{symbol} does not appear")),
        }
    }

    fn get(&self, symbol: &str) -> Option<(Built, usize)> {
        let is_it = |name: &Range<usize>| name.end - name.start == symbol.len() && self.text[name.clone()] == *symbol;
        self.symbols.iter().rfind(|(name, ..)| is_it(name)).map(|(_, built, line)| (*built, *line))
    }

    pub fn parse(path: &str, text: String) -> Self {
        let symbol = |(number, range): (usize, Range<usize>)| {
            let line = text[range.clone()].trim_ascii_start();
            let (start, line) = (range.end - line.len(), line.trim_ascii_end().as_bytes());
            if let Some(rest) = line.strip_prefix(b"CONFIG_") {
                let length = rest.iter().position(|byte| *byte == b'=')?;
                let built = match rest[length + 1..] {
                    [b'm'] => Built::AsModule,
                    [b'n'] => Built::Not,
                    _ => Built::In,
                };
                return Some((start + 7..start + 7 + length, built, number));
            }
            let name = line.strip_prefix(b"# CONFIG_")?.strip_suffix(b" is not set")?;
            Some((start + 9..start + 9 + name.len(), Built::Not, number))
        };
        let symbols = (1..).zip(text::line_ranges(&text)).filter_map(symbol).collect();
        Self { path: path.to_owned(), text, symbols }
    }
}
