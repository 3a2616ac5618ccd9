//! Which columns keep only the codes that differ from a default. No result depends on the choice.

use std::ops::Range;

use crate::data::{BinnedColumn, Codes, FeatureBins, Stored};
use crate::error::Result;
use crate::kernels::vectorised;
use crate::runtime::Workers;

/// A column is sparse if it has more than this many rows for each that differs from its default.
const ROWS_PER_ENTRY: usize = 8;
/// What a sparse panel costs for each row and for each entry, in updates of a dense histogram.
const ROW_COST: usize = 32;
const ENTRY_COST: usize = 4;
/// Codes counted between checks that a column may still be sparse.
const BATCH: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SparseCodes {
    /// The code of every row that is not listed: that of zero, say, or of a missing value.
    pub default: u16,
    /// In increasing order. None of their codes is the default.
    pub rows: Vec<u32>,
    pub codes: Vec<u16>,
}

impl SparseCodes {
    fn new(default: u16, room: usize, entries: impl Iterator<Item = (usize, u16)>) -> Self {
        let (mut rows, mut codes) = (Vec::with_capacity(room), Vec::with_capacity(room));
        for (row, code) in entries.filter(|&(_, code)| code != default) {
            rows.push(row as u32);
            codes.push(code);
        }
        Self { default, rows, codes }
    }

    /// The listed rows in this range, with their codes.
    pub fn between(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, u16)> + Clone {
        let position = |row| self.rows.partition_point(|&listed| (listed as usize) < row);
        let listed = position(rows.start)..position(rows.end);
        self.rows[listed.clone()]
            .iter()
            .zip(&self.codes[listed])
            .map(|(&row, &code)| (row as usize, code))
    }
}

fn code_of(edges: &[f64], value: f64) -> u16 {
    let code =
        if value.is_nan() { edges.len() + 1 } else { edges.partition_point(|&edge| edge <= value) };
    code as u16
}

/// The codes of a sparse table's column, unless it stores too many values to stay sparse.
pub fn from_stored(bins: &FeatureBins, stored: Stored<'_>, n_rows: usize) -> Option<BinnedColumn> {
    let FeatureBins::Number { edges } = bins else { return None };
    (stored.rows.len() * ROWS_PER_ENTRY < n_rows).then(|| {
        let entries = stored.iter().map(|(row, value)| (row, code_of(edges, value)));
        BinnedColumn {
            codes: Codes::Sparse(SparseCodes::new(
                code_of(edges, stored.absent),
                stored.rows.len(),
                entries,
            )),
            has_missing: stored.absent.is_nan() || stored.values.iter().any(|value| value.is_nan()),
        }
    })
}

/// Converts dense columns that are mostly zero or mostly missing to sparse ones, if there is a
/// sparse panel already or they would save more than one costs.
pub fn thin_out(
    columns: &mut [BinnedColumn],
    features: &[FeatureBins],
    n_rows: usize,
    workers: Workers,
) -> Result<()> {
    let n_columns = columns.len();
    let is_dense = |column: &BinnedColumn| !matches!(column.codes, Codes::Sparse(_));
    let dense = columns.iter_mut().zip(features).filter(|(column, _)| is_dense(column));
    let found = workers.map(dense, |(column, bins)| {
        Ok(find_default(column, bins, n_rows).map(|(default, count)| (column, default, count)))
    })?;
    let has_panel = found.len() < n_columns;
    let thin: Vec<_> = found.into_iter().flatten().collect();
    let varied = thin.iter().filter(|&&(_, _, count)| count > 0);
    let saving: usize = varied.map(|&(_, _, count)| n_rows - ENTRY_COST * count).sum();
    if has_panel || saving >= ROW_COST * n_rows {
        workers.map(thin, |(column, default, count)| {
            column.codes = Codes::Sparse(match &column.codes {
                Codes::Byte(codes) => {
                    SparseCodes::new(default, count, codes.iter().map(|&c| c.into()).enumerate())
                }
                Codes::Wide(codes) => {
                    SparseCodes::new(default, count, codes.iter().copied().enumerate())
                }
                Codes::Sparse(_) => unreachable!("only dense columns were searched"),
            });
            Ok(())
        })?;
    }
    Ok(())
}

/// The code of zero or of a missing value, if few rows have another, and how many they are.
fn find_default(column: &BinnedColumn, bins: &FeatureBins, n_rows: usize) -> Option<(u16, usize)> {
    let FeatureBins::Number { edges } = bins else { return None };
    let values = [0.0].into_iter().chain(column.has_missing.then_some(f64::NAN));
    values.map(|value| code_of(edges, value)).find_map(|default| {
        let count = match &column.codes {
            Codes::Byte(codes) => count_if_few(codes, u8::try_from(default).ok()?, n_rows),
            Codes::Wide(codes) => count_if_few(codes, default, n_rows),
            Codes::Sparse(_) => None,
        };
        Some((default, count?))
    })
}

fn count_if_few<T: Copy + Eq>(codes: &[T], default: T, n_rows: usize) -> Option<usize> {
    codes.chunks(BATCH).try_fold(0, |count, batch| {
        let count = count + usize::from(vectorised!(count_others(batch, default)));
        (count * ROWS_PER_ENTRY < n_rows).then_some(count)
    })
}

#[inline(always)]
fn count_others<T: Copy + Eq>(codes: &[T], default: T) -> u16 {
    let mut count = 0u16;
    for &code in codes {
        count = count.wrapping_add(u16::from(code != default));
    }
    count
}
