//! The header of a bbolt database, by its internal/common/meta.go.

const MAGIC: u32 = 0xED0C_DAED;
const PAGE_HEADER: usize = 16;
/// The bytes of a meta page that its checksum covers.
const META: usize = 56;
/// Both meta pages lie within this many bytes, whatever the size of a page.
pub const START_BYTES: u64 = (64 << 10) + (PAGE_HEADER + META + 8) as u64;

/// Why bbolt cannot open a file of this length that starts so. It takes an empty one for a new database.
pub fn damage(start: &[u8], length: u64) -> Option<&'static str> {
    let places = [0].into_iter().chain((10..=16).map(|bits| 1 << bits));
    match places.filter_map(|at| meta(start.get(at + PAGE_HEADER..)?)).max() {
        _ if length == 0 => None,
        None => Some("neither of its two headers is valid"),
        Some((_, needed)) => (length < needed).then_some("it is cut short"),
    }
}

/// The number of its transaction, and the bytes that the database then had.
fn meta(page: &[u8]) -> Option<(u64, u64)> {
    let small = |at: usize| Some(u32::from_ne_bytes(*page.get(at..)?.first_chunk()?));
    let large = |at: usize| Some(u64::from_ne_bytes(*page.get(at..)?.first_chunk()?));
    let is_valid = small(0)? == MAGIC && large(META)? == fnv(page.get(..META)?);
    is_valid.then_some((large(48)?, large(40)?.saturating_mul(small(8)?.into())))
}

fn fnv(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3))
}

#[test]
fn one_valid_header_and_all_its_pages_suffice() {
    // From a meta.db of containerd on x86_64.
    let real = "00000000000000000400000000000000edda0ced0200000000100000000000000400000000000000\
        00000000000000000500000000000000060000000000000002000000000000006e331b2c7a6df9ee";
    let page: Vec<u8> =
        (0..real.len()).step_by(2).map(|at| u8::from_str_radix(&real[at..at + 2], 16).unwrap()).collect();
    assert_eq!(
        [damage(&page, 1 << 20), damage(&[vec![0; 4096], page.clone()].concat(), 1 << 20), damage(&[], 0)],
        [None; 3]
    );
    assert!(damage(&page, 8192).is_some() && damage(&[0; 8192], 1 << 20).is_some());
    for at in PAGE_HEADER..page.len() {
        let mut flipped = page.clone();
        flipped[at] ^= 1;
        assert!(damage(&flipped, 1 << 20).is_some() && damage(&page[..at], 1 << 20).is_some());
    }
}
