//! The values of a Berkeley DB hash, by its dbinc/db_page.h. RHEL 8 and Amazon Linux 2 have it.

use super::{File, little};

const MAGIC: usize = 0x06_1561;
const PAGE_HEADER: usize = 26;
const HASH_PAGES: [u8; 2] = [2, 13];
/// A value that lies on a chain of other pages, as every package's header does.
const OFF_PAGE: u8 = 3;

pub(super) fn read(file: &mut File, start: &[u8]) -> Option<()> {
    let size = little(start, 20, 4).filter(|_| little(start, 12, 4) == Some(MAGIC))?;
    for number in 1..=little(start, 32, 4)? {
        let page = file.part(number * size, size)?;
        if !HASH_PAGES.contains(page.get(PAGE_HEADER - 1)?) {
            continue;
        }
        // Keys and values take turns.
        for index in (1..little(&page, 20, 2)?).step_by(2) {
            let value = page.get(little(&page, PAGE_HEADER + 2 * index, 2)?..)?;
            let (mut header, mut next) =
                (Vec::new(), if *value.first()? == OFF_PAGE { little(value, 4, 4)? } else { 0 });
            while next != 0 {
                let more = file.part(next * size, size)?;
                header.extend(more.get(PAGE_HEADER..)?.get(..little(&more, 22, 2)?)?);
                next = little(&more, 16, 4)?;
            }
            file.add(&header);
        }
    }
    Some(())
}
