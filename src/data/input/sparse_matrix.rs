//! A matrix in compressed rows or columns. An absent entry is zero, unless a schema says otherwise.
//!
//! The user's arrays are borrowed. Training reads columns and prediction reads rows, so a regrouped
//! copy is made only when it is first asked for.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::data::Zeros;
use crate::data::binning::tiles::spans;
use crate::data::input::chunk::{Chunk, Element};
use crate::error::{Error, Result};
use crate::kernels::vectorised;

/// Entries converted at one time.
const BATCH: usize = 256;
/// Compressed columns are copied in runs of about this many entries, each when it is first read.
const RUN_ENTRIES: usize = 1 << 15;
/// Compressed columns are transposed in bands of rows. A band has this many entries for each
/// column, which repays the binary search for its part of the column.
const BAND_ENTRIES_PER_COLUMN: usize = 512;

/// The values of a column that a sparse matrix holds. NaN may be among them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stored<'a> {
    /// Strictly increasing.
    pub rows: &'a [u32],
    pub values: &'a [f64],
    /// The value of every other row: zero or NaN.
    pub absent: f64,
}

impl Stored<'_> {
    pub fn iter(self) -> impl Iterator<Item = (usize, f64)> {
        self.rows.iter().zip(self.values).map(|(&row, &value)| (row as usize, value))
    }

    fn among(self, rows: &Range<usize>) -> impl Iterator<Item = (usize, f64)> {
        let first = self.rows.partition_point(|&row| (row as usize) < rows.start);
        let rest = Self { rows: &self.rows[first..], values: &self.values[first..], ..self };
        rest.iter().take_while(|&(row, _)| row < rows.end)
    }

    pub(in crate::data) fn read(self, first_row: usize, absent: f64, out: &mut [f64]) {
        out.fill(absent);
        let rows = first_row..first_row + out.len();
        self.among(&rows).for_each(|(row, value)| out[row - first_row] = value);
    }
}

/// What a line of a compressed matrix is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Rows,
    Columns,
}

pub struct SparseMatrix {
    n_rows: usize,
    n_columns: usize,
    axis: Axis,
    /// Where each line's entries start, and where the last one's end.
    starts: Vec<usize>,
    indices: Chunk,
    values: Chunk,
    has_duplicates: bool,
    zeros: Zeros,
    /// Each has equally many rows. Compressed rows need none.
    row_bands: Vec<OnceLock<Lines>>,
    /// Each with the number of its first column. Compressed rows make one run.
    column_runs: Vec<(usize, OnceLock<Lines>)>,
}

/// Entries that differ from an absent one, line by line.
struct Lines {
    starts: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
}

impl SparseMatrix {
    /// Checks every index. They may come in any order within a line.
    pub fn new(
        [n_rows, n_columns]: [usize; 2],
        axis: Axis,
        starts: &Chunk,
        indices: Chunk,
        values: Chunk,
    ) -> Result<Self> {
        if u32::try_from(n_rows.max(n_columns)).is_err() {
            return Err(Error::Value(format!(
                "X has the shape ({n_rows}, {n_columns}), but a sparse matrix may have at most {} \
                 rows or columns.",
                u32::MAX
            )));
        }
        let is_real =
            |chunk: &Chunk| matches!(chunk.element, Element::F16 | Element::F32 | Element::F64);
        if is_real(starts) || is_real(&indices) {
            return Err(malformed("its indices and indptr must be integers".into()));
        }
        let (n_lines, length) =
            if axis == Axis::Rows { (n_rows, n_columns) } else { (n_columns, n_rows) };
        let starts = read_starts(starts, n_lines, indices.n_rows.min(values.n_rows))?;
        let is_in_order = are_in_order(&starts, &indices, length);
        let has_duplicates = !is_in_order && check_indices(&starts, &indices, length)?;
        let band_entries = RUN_ENTRIES.max(n_columns.saturating_mul(BAND_ENTRIES_PER_COLUMN));
        let n_bands = match axis {
            Axis::Rows => 0,
            Axis::Columns if is_in_order => (starts[n_lines] / band_entries).max(1),
            Axis::Columns => 1,
        };
        let row_bands = (0..n_bands).map(|_| OnceLock::new()).collect();
        let mut column_runs = vec![(0, OnceLock::new())];
        for column in (1..n_columns).take_while(|_| axis == Axis::Columns) {
            if starts[column + 1] - starts[column_runs[column_runs.len() - 1].0] > RUN_ENTRIES {
                column_runs.push((column, OnceLock::new()));
            }
        }
        let zeros = Zeros::Plain;
        Ok(Self {
            n_rows,
            n_columns,
            axis,
            starts,
            indices,
            values,
            has_duplicates,
            zeros,
            row_bands,
            column_runs,
        })
    }

    /// The same entries, under a schema's rule for zeros.
    pub fn under(self: Arc<Self>, zeros: Zeros) -> Arc<Self> {
        if zeros == self.zeros {
            return self;
        }
        Arc::new(Self {
            starts: self.starts.clone(),
            indices: self.indices.clone(),
            values: self.values.clone(),
            zeros,
            row_bands: self.row_bands.iter().map(|_| OnceLock::new()).collect(),
            column_runs: self.column_runs.iter().map(|run| (run.0, OnceLock::new())).collect(),
            ..*self
        })
    }

    /// Fills `out` with a column's values from `first_row` on, as a dense copy would hold them.
    pub(in crate::data) fn read(&self, column: usize, first_row: usize, out: &mut [f64]) {
        self.column(column).read(first_row, self.zeros.marker().unwrap_or(0.0), out);
    }

    pub(in crate::data) fn zeros(&self) -> Zeros {
        self.zeros
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    pub fn n_entries(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// Whether some position is stored twice. No table is made of such a matrix.
    pub fn has_duplicates(&self) -> bool {
        self.has_duplicates
    }

    /// Whether reading some columns whole is quicker than going through the rows. Once true, it
    /// stays so.
    pub(in crate::data) fn favours_columns(&self, n_wanted: usize) -> bool {
        /// Finding an entry by its row costs as much as reading this many values.
        const ENTRY_COST: usize = 16;
        let n_values = n_wanted.saturating_mul(self.n_rows);
        match self.axis {
            Axis::Rows => self.column_runs[0].1.get().is_some() && n_values <= self.n_entries(),
            Axis::Columns => n_values / ENTRY_COST <= self.n_entries(),
        }
    }

    pub(in crate::data) fn column(&self, column: usize) -> Stored<'_> {
        let run = self.column_runs.partition_point(|&(first, _)| first <= column);
        let (first, lines) = &self.column_runs[run - 1];
        let end = self.column_runs.get(run).map_or(self.n_columns, |&(next, _)| next);
        let lines = lines.get_or_init(|| self.regroup(Axis::Columns, *first..end).sorted());
        let span = lines.span(column - first);
        Stored {
            rows: &lines.indices[span.clone()],
            values: &lines.values[span],
            absent: self.zeros.absent(),
        }
    }

    /// Calls `visit(row, column, value)` on the entries of some rows, in any order.
    #[inline]
    pub fn for_each_in_rows(&self, rows: Range<usize>, mut visit: impl FnMut(usize, usize, f64)) {
        let missing = self.zeros.missing_range();
        let mut visit = |row, column, value| {
            let is_missing = missing.as_ref().is_some_and(|range| range.contains(&value));
            visit(row, column, if is_missing { f64::NAN } else { value });
        };
        if self.axis == Axis::Rows {
            return self.for_each_given(rows, |row, column, _, value| visit(row, column, value));
        }
        let height = self.n_rows.div_ceil(self.row_bands.len()).max(1);
        for band in rows.start / height..rows.end.div_ceil(height) {
            let own = band * height..self.n_rows.min((band + 1) * height);
            let lines = self.row_bands[band].get_or_init(|| self.regroup(Axis::Rows, own.clone()));
            for row in rows.start.max(own.start)..rows.end.min(own.end) {
                let span = lines.span(row - own.start);
                for (&column, &value) in lines.indices[span.clone()].iter().zip(&lines.values[span])
                {
                    visit(row, column as usize, value);
                }
            }
        }
    }

    /// Dense copies of some columns, which must increase, in the type of the values.
    pub(in crate::data) fn dense_columns(&self, columns: &[usize]) -> Vec<Chunk> {
        if columns.is_empty() || self.zeros.marker().is_some() {
            // That type may not hold the marker.
            let copy = |&column: &usize| {
                let mut values = vec![0.0; self.n_rows];
                self.read(column, 0, &mut values);
                Chunk::owning(values)
            };
            return columns.iter().map(copy).collect();
        }
        let Chunk { ref bytes, element, start, stride, .. } = self.values;
        let size = element.size();
        let mut copies = vec![vec![0u8; self.n_rows * size]; columns.len()];
        self.for_each_given(0..self.starts.len() - 1, |line, index, at, _| {
            let (row, column) = if self.axis == Axis::Rows { (line, index) } else { (index, line) };
            if let Ok(copy) = columns.binary_search(&column) {
                let first = start.wrapping_add_signed(at as isize * stride);
                copies[copy][row * size..][..size].copy_from_slice(&bytes[first..][..size]);
            }
        });
        let chunk = |copy| Chunk {
            bytes: Arc::new(copy),
            start: 0,
            stride: size as isize,
            n_rows: self.n_rows,
            ..self.values.clone()
        };
        copies.into_iter().map(chunk).collect()
    }

    /// Calls `visit(line, index, position, value)` on the entries of some of the user's lines.
    #[inline]
    fn for_each_given(&self, lines: Range<usize>, visit: impl FnMut(usize, usize, usize, f64)) {
        self.for_each_at(&[(lines.start, self.entries_of(lines))], visit);
    }

    fn entries_of(&self, lines: Range<usize>) -> Range<usize> {
        self.starts[lines.start]..self.starts[lines.end]
    }

    /// The position of the first entry from `index` on, in a line that is in order.
    fn seek(&self, line: usize, index: usize) -> usize {
        let (mut span, mut found) = (self.entries_of(line..line + 1), [0.0]);
        while !span.is_empty() {
            let middle = span.start.midpoint(span.end);
            self.indices.read(middle, &mut found);
            span = if found[0] < index as f64 { middle + 1..span.end } else { span.start..middle };
        }
        span.start
    }

    /// As [`Self::for_each_given`], for runs of entries, each with the line in which it starts.
    #[inline]
    fn for_each_at(
        &self,
        runs: &[(usize, Range<usize>)],
        mut visit: impl FnMut(usize, usize, usize, f64),
    ) {
        let (mut indices, mut values) = ([0.0; BATCH], [0.0; BATCH]);
        for (mut line, run) in runs.iter().cloned() {
            for batch in spans(run, BATCH) {
                self.indices.read(batch.start, &mut indices[..batch.len()]);
                self.values.read(batch.start, &mut values[..batch.len()]);
                for ((at, &index), &value) in batch.zip(&indices).zip(&values) {
                    while self.starts[line + 1] <= at {
                        line += 1;
                    }
                    visit(line, index as u32 as usize, at, value);
                }
            }
        }
    }

    /// A counting sort of the entries of some lines along `axis`.
    fn regroup(&self, axis: Axis, lines: Range<usize>) -> Lines {
        let (n_lines, is_transposed) = (lines.len(), axis != self.axis);
        let length = if axis == Axis::Rows { self.n_rows } else { self.n_columns };
        let given: Vec<_> = if !is_transposed {
            vec![(lines.start, self.entries_of(lines.clone()))]
        } else if n_lines == length {
            vec![(0, 0..self.n_entries())]
        } else {
            let run = |line| (line, self.seek(line, lines.start)..self.seek(line, lines.end));
            (0..self.starts.len() - 1).map(run).collect()
        };
        let place = |line, index| match is_transposed {
            true => (index - lines.start, line),
            false => (line - lines.start, index),
        };
        let like_absent = match self.zeros {
            Zeros::Plain | Zeros::Missing => Some(0.0..=0.0),
            Zeros::AbsentAreMissing | Zeros::Marked(_) => self.zeros.missing_range(),
        };
        let is_kept = |value| !like_absent.as_ref().is_some_and(|range| range.contains(&value));
        // Each line's start is counted one place late, and moves to its end as the line is filled.
        let mut starts = vec![0; n_lines + 2];
        self.for_each_at(&given, |line, index, _, value| {
            starts[place(line, index).0 + 2] += usize::from(is_kept(value));
        });
        (1..starts.len()).for_each(|line| starts[line] += starts[line - 1]);
        let n_entries = starts[n_lines + 1];
        let (mut indices, mut values) = (vec![0; n_entries], vec![0.0; n_entries]);
        self.for_each_at(&given, |line, index, _, value| {
            if is_kept(value) {
                let (line, index) = place(line, index);
                let next = &mut starts[line + 1];
                (indices[*next], values[*next]) = (index as u32, value);
                *next += 1;
            }
        });
        starts.pop();
        Lines { starts, indices, values }
    }
}

impl Lines {
    fn span(&self, line: usize) -> Range<usize> {
        self.starts[line]..self.starts[line + 1]
    }

    fn sorted(mut self) -> Self {
        for line in 0..self.starts.len() - 1 {
            let span = self.span(line);
            let (indices, values) = (&mut self.indices[span.clone()], &mut self.values[span]);
            if !indices.is_sorted() {
                let mut entries: Vec<_> = indices.iter().copied().zip(values.to_vec()).collect();
                entries.sort_unstable_by_key(|&(index, _)| index);
                for (at, entry) in entries.into_iter().enumerate() {
                    (indices[at], values[at]) = entry;
                }
            }
        }
        self
    }
}

fn malformed(cause: String) -> Error {
    Error::Value(format!("X is not a valid sparse matrix: {cause}. Build it again."))
}

fn read_starts(chunk: &Chunk, n_lines: usize, n_entries: usize) -> Result<Vec<usize>> {
    if chunk.n_rows != n_lines + 1 {
        let (found, needed) = (chunk.n_rows, n_lines + 1);
        return Err(malformed(format!("its indptr has {found} values, not {needed}")));
    }
    let mut starts = vec![0.0; chunk.n_rows];
    chunk.read(0, &mut starts);
    if starts[0] != 0.0 || !starts.is_sorted() || starts[n_lines] > n_entries as f64 {
        return Err(malformed(format!("its indptr must rise from 0 to at most {n_entries}")));
    }
    Ok(starts.into_iter().map(|start| start as usize).collect())
}

/// Whether the indices are in range and increase along each line, as they nearly always do. Lines
/// may be too short to check one at a time.
fn are_in_order(starts: &[usize], indices: &Chunk, length: usize) -> bool {
    let (mut starts, end) = (&starts[1..], starts[starts.len() - 1]);
    // The index before a batch, then the batch.
    let mut window = [-1.0; 1 + 4 * BATCH];
    spans(0..end, window.len() - 1).all(|batch| {
        let window = &mut window[..=batch.len()];
        indices.read(batch.start, &mut window[1..]);
        let mut faults = 0;
        vectorised!(for (&before, &index) in window.iter().zip(&window[1..]) {
            faults += i64::from(before >= index) + i64::from(index < 0.0);
            faults += i64::from(index >= length as f64);
        });
        while let [start, later @ ..] = starts
            && *start < batch.end
        {
            // An empty line starts where the next does.
            let (at, is_empty) = (start - batch.start, later.first() == Some(start));
            faults -= i64::from(!is_empty & (window[at] >= window[at + 1]));
            starts = later;
        }
        window[0] = window[batch.len()];
        faults == 0
    })
}

/// Returns whether a line holds an index twice.
fn check_indices(starts: &[usize], indices: &Chunk, length: usize) -> Result<bool> {
    let (mut line, mut has_duplicates) = (Vec::<f64>::new(), false);
    for span in starts.windows(2).filter(|span| span[0] < span[1]) {
        line.resize(span[1] - span[0], 0.0);
        indices.read(span[0], &mut line);
        if !line.is_sorted_by(|a, b| a < b) {
            line.sort_unstable_by(f64::total_cmp);
            has_duplicates |= line.windows(2).any(|pair| pair[0] == pair[1]);
        }
        let ends = [line[0], line[line.len() - 1]];
        if let Some(index) = ends.iter().find(|&index| !(0.0..length as f64).contains(index)) {
            return Err(malformed(format!("it holds the index {index}, on an axis of {length}")));
        }
    }
    Ok(has_duplicates)
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn the_quick_check_of_order_matches_a_plain_one(
            lines in vec(btree_set(0..20, 0..9), 1..600),
            change in proptest::option::of((any::<usize>(), -1i32..21)),
        ) {
            let mut starts = vec![0];
            lines.iter().for_each(|line| starts.push(starts[starts.len() - 1] + line.len()));
            let mut indices = Vec::from_iter(lines.into_iter().flatten().map(f64::from));
            if let Some((at, index)) = change.filter(|_| !indices.is_empty()) {
                indices[at % starts[starts.len() - 1]] = index.into();
            }
            let increases = |span: &[usize]| indices[span[0]..span[1]].is_sorted_by(|a, b| a < b);
            let expected = starts.windows(2).all(increases)
                && indices.iter().all(|index| (0.0..20.0).contains(index));
            prop_assert_eq!(are_in_order(&starts, &Chunk::owning(indices), 20), expected);
        }
    }
}
