//! Replaces each value of a table by the code of its bin.

use std::ops::Range;

use crate::data::binning::sketch::BYTE_CODES;
use crate::data::binning::sparse::codes::{SparseCodes, from_stored, thin_out};
use crate::data::binning::tiles::{BATCH_FEATURES, TILE_FEATURES, TILE_ROWS, spans, workers_for};
use crate::data::{Binning, FeatureBins, Table};
use crate::error::Result;
use crate::kernels::search::EdgeSearch;
use crate::kernels::vectorised;
use crate::runtime::{Monitor, Workers};

const TASK_ROWS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BinnedColumn {
    pub codes: Codes,
    pub has_missing: bool,
}

/// One code for each row: bytes whenever every code present fits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Codes {
    Byte(Vec<u8>),
    Wide(Vec<u16>),
    /// For a numeric column in which nearly every row has the same code.
    Sparse(SparseCodes),
}

impl Binning {
    /// `table` must have the schema of the table that was fitted.
    pub fn encode(&self, table: &Table, monitor: &Monitor) -> Result<Vec<BinnedColumn>> {
        monitor.check()?;
        let workers = workers_for(table, monitor);
        let n_rows = table.n_rows();
        let mut columns = Vec::with_capacity(self.features.len());
        for batch in spans(0..self.features.len(), BATCH_FEATURES) {
            let groups = workers
                .map(spans(batch, TILE_FEATURES), |group| self.encode_group(group, table, workers));
            columns.extend(groups?.into_iter().flatten());
        }
        thin_out(&mut columns, &self.features, n_rows, workers)?;
        Ok(columns)
    }

    fn encode_group(
        &self,
        group: Range<usize>,
        table: &Table,
        workers: Workers,
    ) -> Result<Vec<BinnedColumn>> {
        let if_sparse = |f: usize| from_stored(&self.features[f], table.stored(f)?, table.n_rows());
        let sparse: Vec<_> = group.clone().map(if_sparse).collect();
        let dense = group.zip(&sparse).filter(|(_, column)| column.is_none());
        let mut encoders: Vec<_> =
            dense.map(|(f, _)| Encoder::new(f, &self.features[f], table)).collect();
        fill(encoders.iter_mut().collect(), table, workers)?;
        // A missing value among 256 bins shows only now that a byte is too small.
        let overflowed = encoders.iter_mut().filter_map(Encoder::widened_if_overflowed);
        fill(overflowed.collect(), table, workers)?;
        let mut dense = encoders.into_iter().map(Encoder::finish);
        Ok(sparse.into_iter().filter_map(|column| column.or_else(|| dense.next())).collect())
    }
}

/// One column on its way to being binned.
struct Encoder<'a> {
    feature: usize,
    finder: BinFinder<'a>,
    missing: u16,
    codes: Codes,
    highest: u16,
}

pub(in crate::data) enum BinFinder<'a> {
    Edges(EdgeSearch),
    Levels { bin_of_level: &'a [u16], missing: u16 },
}

/// The codes of the rows of one task.
enum Block<'a> {
    Byte(&'a mut [u8]),
    Wide(&'a mut [u16]),
}

impl<'a> Encoder<'a> {
    fn new(feature: usize, bins: &'a FeatureBins, table: &Table) -> Self {
        let (finder, missing) = (BinFinder::new(bins), bins.n_bins() as u16);
        let codes = if bins.n_bins() <= BYTE_CODES {
            Codes::Byte(vec![0; table.n_rows()])
        } else {
            Codes::Wide(vec![0; table.n_rows()])
        };
        Self { feature, finder, missing, codes, highest: 0 }
    }

    fn fits_a_byte(&self) -> bool {
        usize::from(self.highest) < BYTE_CODES
    }

    fn widened_if_overflowed(&mut self) -> Option<&mut Self> {
        match &self.codes {
            Codes::Byte(codes) if !self.fits_a_byte() => {
                self.codes = Codes::Wide(vec![0; codes.len()])
            }
            _ => return None,
        }
        Some(self)
    }

    fn finish(self) -> BinnedColumn {
        let fits_a_byte = self.fits_a_byte();
        let codes = match self.codes {
            Codes::Wide(codes) if fits_a_byte => {
                Codes::Byte(codes.iter().map(|&c| c as u8).collect())
            }
            codes => codes,
        };
        BinnedColumn { codes, has_missing: self.highest == self.missing }
    }
}

impl<'a> BinFinder<'a> {
    pub fn new(bins: &'a FeatureBins) -> Self {
        match bins {
            FeatureBins::Number { edges } => Self::Edges(EdgeSearch::new(edges)),
            FeatureBins::Category { bin_of_level, .. } => {
                Self::Levels { bin_of_level, missing: bins.n_bins() as u16 }
            }
        }
    }

    pub fn find(&self, values: &[f64], bins: &mut [u16]) {
        match *self {
            Self::Edges(ref search) => search.find(values, bins),
            Self::Levels { bin_of_level, missing } => {
                for (bin, &code) in bins.iter_mut().zip(values) {
                    *bin = if code.is_nan() { missing } else { bin_of_level[code as u32 as usize] };
                }
            }
        }
    }
}

impl Block<'_> {
    /// Stores `bins` from `offset` on, and returns the highest.
    #[inline(always)]
    fn store(&mut self, offset: usize, bins: &[u16]) -> u16 {
        match self {
            Self::Byte(codes) => {
                codes[offset..].iter_mut().zip(bins).for_each(|(code, &bin)| *code = bin as u8);
            }
            Self::Wide(codes) => codes[offset..][..bins.len()].copy_from_slice(bins),
        }
        bins.iter().fold(0, |highest, &bin| highest.max(bin))
    }
}

/// Writes the codes of a few neighbouring columns, and notes the highest of each.
fn fill(mut encoders: Vec<&mut Encoder>, table: &Table, workers: Workers) -> Result<()> {
    if encoders.is_empty() {
        return Ok(());
    }
    let mut tasks: Vec<_> =
        spans(0..table.n_rows(), TASK_ROWS).map(|rows| (rows, Vec::new())).collect();
    for Encoder { feature, finder, codes, .. } in encoders.iter_mut().map(|encoder| &mut **encoder)
    {
        let blocks: Vec<_> = match codes {
            Codes::Byte(codes) => codes.chunks_mut(TASK_ROWS).map(Block::Byte).collect(),
            Codes::Wide(codes) => codes.chunks_mut(TASK_ROWS).map(Block::Wide).collect(),
            Codes::Sparse(_) => unreachable!("an encoder is dense"),
        };
        for ((_, columns), block) in tasks.iter_mut().zip(blocks) {
            columns.push((*feature, &*finder, block));
        }
    }
    let highest = workers.map(tasks, |(rows, mut columns)| {
        let (mut values, mut bins) = ([0.0; TILE_ROWS], [0; TILE_ROWS]);
        let mut highest = [0; TILE_FEATURES];
        for tile in spans(rows.clone(), TILE_ROWS) {
            let (values, bins) = (&mut values[..tile.len()], &mut bins[..tile.len()]);
            for ((feature, finder, block), highest) in columns.iter_mut().zip(&mut highest) {
                table.read(*feature, tile.start, values);
                finder.find(values, bins);
                *highest = vectorised!(block.store(tile.start - rows.start, bins)).max(*highest);
            }
        }
        Ok(highest)
    });
    for task in highest? {
        for (encoder, highest) in encoders.iter_mut().zip(task) {
            encoder.highest = encoder.highest.max(highest);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::binning::testing::plain_codes;
    use crate::runtime::pool;
    use crate::testing::uniform;

    fn plainly_encoded(bins: &FeatureBins, values: &[f64]) -> BinnedColumn {
        let wide = plain_codes(bins, values);
        let bytes = wide.iter().map(|&code| u8::try_from(code).ok()).collect::<Option<_>>();
        let codes = bytes.map_or(Codes::Wide(wide), Codes::Byte);
        BinnedColumn { codes, has_missing: values.iter().any(|value| value.is_nan()) }
    }

    #[test]
    fn codes_match_a_plain_search_and_are_bytes_whenever_they_fit() {
        let table = |columns: &[Vec<f64>]| Table::from_numbers(columns.to_vec());
        let training = Vec::from_iter((0..18).map(|seed| uniform(70_001, seed)));
        let mut other = training.clone();
        (other[1][70_000], other[17][5000]) = (f64::NAN, f64::NAN);
        other[2].fill(-1.0);
        let monitor = &Monitor::default();
        pool(3).unwrap().install(|| {
            for max_bin in [2, 255, 256, 257, 65_535] {
                let binning = Binning::fit(&table(&training), None, max_bin, monitor).unwrap();
                let columns = binning.encode(&table(&other), monitor).unwrap();
                assert_eq!(columns.len(), 18);
                for ((bins, values), column) in binning.features.iter().zip(&other).zip(columns) {
                    assert_eq!(bins.n_bins(), max_bin);
                    assert!(column == plainly_encoded(bins, values));
                }
            }
        });
    }
}
