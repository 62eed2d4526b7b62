//! The rows of the table `Packages`, by sqlite.org/fileformat2.html. SQLite itself would open the file, and write beside it.

use super::{File, big};

const INTERIOR: u8 = 5;

pub(super) fn read(file: &mut File, start: &[u8]) -> Option<()> {
    let size = big(start, 16, 2).map(|size| if size == 1 { 1 << 16 } else { size }).filter(|size| *size >= 512)?;
    let (pages, mut root) = (Pages { size, usable: size - usize::from(*start.get(20)?) }, None);
    pages.walk(file, 1, &mut |_, row| {
        if let [b"table", b"Packages", _, page, ..] = row {
            root = big(page, 0, page.len().min(4));
        }
    })?;
    pages.walk(file, root?, &mut |file, row| file.add(row.get(1).unwrap_or(&&[][..])))
}

struct Pages {
    size: usize,
    /// The rest of each page is reserved.
    usable: usize,
}

impl Pages {
    fn page(&self, file: &mut File, number: usize) -> Option<Vec<u8>> {
        file.part(number.checked_sub(1)? * self.size, self.usable)
    }

    /// Visits each row of the table whose tree starts at a page.
    fn walk(&self, file: &mut File, root: usize, visit: &mut dyn FnMut(&mut File, &[&[u8]])) -> Option<()> {
        let mut waiting = vec![root];
        while let Some(number) = waiting.pop() {
            let page = self.page(file, number)?;
            let head = page.get(if number == 1 { 100 } else { 0 }..)?;
            let is_interior = *head.first()? == INTERIOR;
            waiting.extend(big(head, 8, 4).filter(|_| is_interior));
            for index in 0..big(head, 3, 2)? {
                let cell = page.get(big(head, if is_interior { 12 } else { 8 } + 2 * index, 2)?..)?;
                if is_interior {
                    waiting.push(big(cell, 0, 4)?);
                } else {
                    let record = self.record(file, cell)?;
                    visit(file, &columns(&record)?);
                }
            }
        }
        Some(())
    }

    /// A leaf's cell holds the start of a record, and the number of the page on which it goes on.
    fn record(&self, file: &mut File, mut cell: &[u8]) -> Option<Vec<u8>> {
        let (length, _row_id) = (varint(&mut cell)?, varint(&mut cell)?);
        let (most, least) = (self.usable - 35, (self.usable - 12) * 32 / 255 - 23);
        if length <= most {
            return Some(cell.get(..length)?.to_vec());
        }
        let here = Some(least + (length - least) % (self.usable - 4)).filter(|here| *here <= most).unwrap_or(least);
        let (mut record, mut next) = (cell.get(..here)?.to_vec(), big(cell, here, 4)?);
        while record.len() < length {
            let page = self.page(file, next)?;
            record.extend(page.get(4..)?);
            next = big(&page, 0, 4)?;
        }
        Some(record)
    }
}

fn columns(record: &[u8]) -> Option<Vec<&[u8]>> {
    let mut kinds = record;
    let mut data = record.get(varint(&mut kinds)?..)?;
    let (after_header, mut columns) = (data.len(), Vec::new());
    while kinds.len() > after_header {
        let kind = varint(&mut kinds)?;
        let width = [0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0].get(kind).copied().unwrap_or_else(|| (kind - 12) / 2);
        columns.push(data.split_off(..width)?);
    }
    Some(columns)
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let length = bytes.iter().take(8).position(|byte| *byte < 0x80)? + 1;
    Some(bytes.split_off(..length)?.iter().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f)))
}
