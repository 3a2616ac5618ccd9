//! Adds rows of sparse entries into a histogram.
//!
//! A loop over each row's entries would mispredict its end at nearly every row. So a fixed number
//! are copied, the surplus is written over by the next row's, and one long loop adds them all.

use super::cell::{Cell, RowCells};
use super::{prefetch, vectorised};

/// The entries in a cache line.
const LINE: usize = 16;
/// The most entries copied at a time. The last row's are followed by this much padding.
pub const PADDING: usize = 2 * LINE;
/// Rows whose cache misses overlap. A byte numbers them.
const BATCH_ROWS: usize = 256;
const BUFFERED: usize = 1024;

/// For each row, the cells of a histogram in which it has an entry.
#[derive(Clone, Copy)]
pub struct RowEntries<'a> {
    /// Where each row's entries start, and where the last one's end.
    pub starts: &'a [u32],
    pub ids: &'a [u32],
}

/// Adds each listed row's cell at each of its entries. A list is a first row and offsets from it.
pub fn accumulate<'a, C: Cell>(
    entries: RowEntries<'_>,
    row_cells: RowCells<'_>,
    lists: impl Iterator<Item = (usize, &'a [u16])>,
    sums: &mut [C],
) {
    // Most rows should fit one copy, but each line of it must be fetched.
    match 3 * entries.ids.len() < 2 * LINE * entries.starts.len() {
        true => by_copies::<C, LINE>(entries, row_cells, lists, sums),
        false => by_copies::<C, PADDING>(entries, row_cells, lists, sums),
    }
}

fn by_copies<'a, C: Cell, const COPIED: usize>(
    entries: RowEntries<'_>,
    row_cells: RowCells<'_>,
    lists: impl Iterator<Item = (usize, &'a [u16])>,
    sums: &mut [C],
) {
    let (mut spans, mut cells) = ([[0; 2]; BATCH_ROWS], [C::default(); BATCH_ROWS]);
    let (mut ids, mut owners) = ([0; BUFFERED + PADDING], [0u8; BUFFERED + PADDING]);
    vectorised!(for (first_row, offsets) in lists {
        for batch in offsets.chunks(BATCH_ROWS) {
            for ((span, cell), &offset) in spans.iter_mut().zip(&mut cells).zip(batch) {
                let row = first_row + usize::from(offset);
                *span = [entries.starts[row] as usize, entries.starts[row + 1] as usize];
                *cell = C::load(&row_cells, row);
                (0..=COPIED / LINE).for_each(|line| prefetch(entries.ids, span[0] + line * LINE));
            }
            let mut len = 0;
            for (owner, &[mut start, end]) in spans[..batch.len()].iter().enumerate() {
                loop {
                    ids[len..][..COPIED].copy_from_slice(&entries.ids[start..][..COPIED]);
                    owners[len..][..COPIED].fill(owner as u8);
                    len += COPIED.min(end - start);
                    if len >= BUFFERED {
                        add(&ids[..std::mem::take(&mut len)], &owners, &cells, sums);
                    }
                    start += COPIED;
                    if start >= end {
                        break;
                    }
                }
            }
            add(&ids[..len], &owners, &cells, sums);
        }
    });
}

#[inline(always)]
fn add<C: Cell>(ids: &[u32], owners: &[u8], cells: &[C; BATCH_ROWS], sums: &mut [C]) {
    for (&id, &owner) in ids.iter().zip(owners) {
        sums[id as usize] += cells[usize::from(owner)];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::cell::Pair;
    use crate::runtime::random::Key;

    #[test]
    fn rows_of_any_length_match_a_plain_loop() {
        check(&[0, 1, 2, 5, LINE, LINE + 1]);
        check(&[0, 1, PADDING - 1, PADDING, PADDING + 1, 2 * PADDING, 3 * BUFFERED]);
    }

    fn check(lengths: &[usize]) {
        let (key, n_rows, n_cells) = (Key::new(1), 900, 3000);
        let mut starts = vec![0];
        for row in 0..n_rows {
            starts.push(starts[row] + lengths[key.below(row as u64, lengths.len())] as u32);
        }
        let places = 0..u64::from(starts[n_rows]) + PADDING as u64;
        let ids = Vec::from_iter(places.map(|at| key.child(1).below(at, n_cells) as u32));
        let (gradients, hessians) = (Vec::from_iter(-400..500), Vec::from_iter(1..=900));
        let offsets = Vec::from_iter((0..450).filter(|offset| offset % 7 != 3));
        let lists = [(0, &offsets[..]), (450, &[]), (450, &offsets[1..])];

        let mut expected = vec![Pair::default(); n_cells];
        for (first, offsets) in lists {
            for row in offsets.iter().map(|&offset| first + usize::from(offset)) {
                for &id in &ids[starts[row] as usize..starts[row + 1] as usize] {
                    expected[id as usize] +=
                        Pair { gradient: gradients[row], hessian: hessians[row] };
                }
            }
        }
        let cells = RowCells { gradients: &gradients, hessians: &hessians, packed: &[] };
        let mut sums = vec![Pair::default(); n_cells];
        accumulate(RowEntries { starts: &starts, ids: &ids }, cells, lists.into_iter(), &mut sums);
        assert_eq!(sums, expected);
    }
}
