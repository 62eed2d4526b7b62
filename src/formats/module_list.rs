//! modules.dep and modules.builtin: a module's file on each line, and after a colon the files that it needs.

use std::ops::Range;

use crate::values::text;

#[derive(Default)]
pub struct ModuleList {
    text: String,
    /// Where each name is, and what it needs. Of thousands, a few dozen are looked up, so an index would not pay.
    modules: Vec<[Range<usize>; 2]>,
}

impl ModuleList {
    pub fn dependencies(text: String) -> Self {
        Self::parse(text, |line| memchr::memchr(b':', line))
    }

    pub fn built_in(text: String) -> Self {
        Self::parse(text, |line| Some(line.len()))
    }

    fn parse(text: String, end_of_file: fn(&[u8]) -> Option<usize>) -> Self {
        let module = |range: Range<usize>| {
            let line = text.as_bytes()[range.clone()].trim_ascii_end();
            let file = &line[..end_of_file(line).filter(|end| *end > 0)?];
            let start = file.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
            let end =
                (start..file.len()).find(|at| matches!(file[*at..], [b'.', b'k', b'o', ..])).unwrap_or(file.len());
            let needs = (range.start + file.len() + 1).min(range.end);
            Some([range.start + start..range.start + end, needs..range.end])
        };
        let modules = text::line_ranges(&text).filter_map(module).collect();
        Self { text, modules }
    }

    /// The files that a module needs, if it is listed. In a name, dashes count as underscores.
    pub fn needs(&self, name: &str) -> Option<&str> {
        let is_it = |own: &Range<usize>| {
            let is_alike = |(own, other): (u8, u8)| own == other || own == b'-' && other == b'_';
            own.end - own.start == name.len() && self.text[own.clone()].bytes().zip(name.bytes()).all(is_alike)
        };
        self.text.get(self.modules.iter().rfind(|[own, _]| is_it(own))?[1].clone())
    }

    pub fn has(&self, name: &str) -> bool {
        self.needs(name).is_some()
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.modules.iter().map(|[name, _]| self.text[name.clone()].replace('-', "_"))
    }
}

#[test]
fn a_module_is_found_by_its_name_however_it_is_packed() {
    let list =
        ModuleList::dependencies("kernel/a/nf-nat.ko.xz: kernel/b.ko c.ko\r\n\nkernel/é.ko.zst:\nno colon".into());
    assert_eq!(list.needs("nf_nat").unwrap().trim(), "kernel/b.ko c.ko");
    assert_eq!((list.needs("é"), list.needs("b"), list.needs("nf")), (Some(""), None, None));
    assert_eq!(Vec::from_iter(ModuleList::built_in("kernel/fs/a-b.ko\r\n".into()).names()), ["a_b"]);
}
