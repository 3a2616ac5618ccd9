//! Regroups sparse columns as rows, a block of rows at a time so that the writes stay in cache.

use super::lines::Sparse;

const ENTRIES_IN_CACHE: usize = 1 << 15;
/// Each block visits every column, so it should find about this many entries in each.
const ENTRIES_PER_VISIT: usize = 32;

/// Positions increase within each column. `starts` is zero, and one longer than the rows are many.
pub fn transpose(columns: Sparse, starts: &mut [usize], positions: &mut [u32], values: &mut [f64]) {
    let (n_rows, n_columns) = (starts.len() - 1, columns.starts.len() - 1);
    let n_blocks = values.len() / ENTRIES_IN_CACHE.max(ENTRIES_PER_VISIT * n_columns) + 1;
    let size = n_rows / n_blocks + 1;
    let (mut spans, mut total): (Vec<_>, _) =
        (columns.starts.iter().map(|&at| at..at).collect(), 0);
    for (block, next) in starts[1..].chunks_mut(size).enumerate() {
        let first = block * size;
        for (span, &end) in spans.iter_mut().zip(&columns.starts[1..]) {
            let mut found = 0;
            for &row in &columns.positions[span.end..end] {
                let Some(count) = next.get_mut(row as usize - first) else { break };
                *count += 1;
                found += 1;
            }
            *span = span.end..span.end + found;
        }
        // Each count becomes its row's start, and moves to the row's end as that is filled.
        for count in next.iter_mut() {
            (*count, total) = (total, total + *count);
        }
        for (column, span) in (0..).zip(&spans[..n_columns]) {
            let rows = &columns.positions[span.clone()];
            for (&row, &value) in rows.iter().zip(&columns.values[span.clone()]) {
                let at = &mut next[row as usize - first];
                (positions[*at], values[*at]) = (column, value);
                *at += 1;
            }
        }
    }
}
