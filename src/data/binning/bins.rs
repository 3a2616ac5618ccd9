//! Chooses each feature's bins. They depend only on the rows, their order and their weights.

use serde::{Deserialize, Serialize};

use crate::data::binning::sketch::{BYTE_CODES, SketchSampling, StoredSketcher};
use crate::data::binning::sketch_pass::{SketchPass, WeightedTable};
use crate::data::binning::tiles::{BATCH_FEATURES, spans, workers_for};
use crate::data::{Feature, Schema, Table};
use crate::error::{Error, Result};
use crate::runtime::{Monitor, Peers};

const MAX_BINS: usize = u16::MAX as usize;
const MAX_CATEGORY_BINS: usize = MAX_BINS - 1;
/// A level with less than this many rows' worth of weight is rare.
const RARE_ROWS: u64 = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binning {
    pub features: Vec<FeatureBins>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FeatureBins {
    /// Bin `b` holds `edges[b - 1] <= x < edges[b]`. The edges strictly increase.
    Number { edges: Vec<f64> },
    /// Bin `b < levels.len()` holds level code `levels[b]`, and these increase. If `pooled`, one
    /// more bin holds every other level that had any weight. `bin_of_level` gives the bin of each
    /// level in the schema: the code of a missing value for one that had no weight.
    Category { levels: Vec<u32>, pooled: bool, bin_of_level: Vec<u16> },
}

impl FeatureBins {
    /// The number of bins of values, at least 1. It is also the code of a missing value.
    pub fn n_bins(&self) -> usize {
        match self {
            Self::Number { edges } => edges.len() + 1,
            Self::Category { levels, pooled, .. } => (levels.len() + usize::from(*pooled)).max(1),
        }
    }

    fn suit(&self, feature: &Feature, max_bin: usize) -> bool {
        match (self, feature.n_levels()) {
            (Self::Number { edges }, None) => {
                edges.len() < max_bin
                    && edges.is_sorted_by(|a, b| a < b)
                    && !edges.iter().any(|edge| edge.is_nan())
            }
            (Self::Category { levels, bin_of_level, .. }, Some(n_levels)) => {
                let has_bin = |(bin, &level): (usize, &u32)| {
                    bin_of_level.get(level as usize).is_some_and(|&own| usize::from(own) == bin)
                };
                self.n_bins() <= MAX_CATEGORY_BINS
                    && bin_of_level.len() == n_levels
                    && bin_of_level.iter().all(|&bin| usize::from(bin) <= self.n_bins())
                    && levels.is_sorted_by(|a, b| a < b)
                    && levels.iter().enumerate().all(has_bin)
            }
            _ => false,
        }
    }

    /// Gives each level with weight a bin. Where codes would not fit a byte, rare levels share one.
    pub(in crate::data) fn from_level_weights(weights: &[u64], row_worth: u64) -> Self {
        let weight = |level: u32| weights[level as usize];
        let mut levels: Vec<u32> = (0..weights.len() as u32).filter(|&l| weight(l) > 0).collect();
        let n_seen = levels.len();
        if n_seen >= BYTE_CODES {
            levels.retain(|&level| weight(level) >= RARE_ROWS * row_worth);
        }
        let pooled = levels.len() < n_seen || n_seen > MAX_CATEGORY_BINS;
        let room = MAX_CATEGORY_BINS - usize::from(pooled);
        if levels.len() > room {
            levels.select_nth_unstable_by_key(room, |&l| (std::cmp::Reverse(weight(l)), l));
            levels.truncate(room);
            levels.sort_unstable();
        }
        let pool = levels.len() as u16;
        let missing = (pool + u16::from(pooled)).max(1);
        let mut bin_of_level: Vec<u16> =
            weights.iter().map(|&weight| if weight > 0 { pool } else { missing }).collect();
        for (bin, &level) in levels.iter().enumerate() {
            bin_of_level[level as usize] = bin as u16;
        }
        Self::Category { levels, pooled, bin_of_level }
    }
}

impl Binning {
    /// A numeric feature gets at most `max_bin` bins. Rows of weight 0 are ignored.
    pub fn fit(
        table: &Table,
        weights: Option<&[f64]>,
        max_bin: usize,
        monitor: &Monitor,
    ) -> Result<Self> {
        check_max_bin(max_bin)?;
        let (n_rows, workers) = (table.n_rows(), workers_for(table, monitor));
        let sketch_pass = SketchPass {
            rows: &WeightedTable { table, weights },
            total_rows: n_rows,
            sampling: SketchSampling::new(n_rows, weights),
            max_bin,
            peers: Peers::NONE,
            workers,
            monitor,
        };
        if !table.is_sparse() {
            return sketch_pass.binning();
        }
        let sketcher = StoredSketcher::new(&sketch_pass.sampling, n_rows, weights, max_bin);
        let mut features = Vec::with_capacity(table.n_features());
        for batch in spans(0..table.n_features(), BATCH_FEATURES) {
            features.extend(workers.map(batch, |feature| match table.stored(feature) {
                Some(stored) => Ok(FeatureBins::Number { edges: sketcher.edges(stored) }),
                None => Ok(sketch_pass.bins(&[feature], 1)?.remove(0)),
            })?);
        }
        Ok(Self { features })
    }

    /// Whether bins that came from a file are sound for this schema.
    pub(in crate::data) fn suits(&self, schema: &Schema, max_bin: usize) -> bool {
        check_max_bin(max_bin).is_ok()
            && self.features.len() == schema.features.len()
            && self.features.iter().zip(&schema.features).all(|(bins, f)| bins.suit(f, max_bin))
    }
}

pub(in crate::data) fn check_max_bin(max_bin: usize) -> Result<()> {
    if !(2..=MAX_BINS).contains(&max_bin) {
        return Err(Error::Value(format!("max_bin must be from 2 to {MAX_BINS}, not {max_bin}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Codes;
    use crate::runtime::{pool, random::Key};
    use crate::testing::schema;

    fn category(n_levels: usize, codes: Vec<f64>) -> Table {
        Table::from_values(schema(&[Some(n_levels)]), vec![codes])
    }

    fn fit(table: &Table, weights: Option<&[f64]>) -> Binning {
        pool(3).unwrap().install(|| Binning::fit(table, weights, 256, &Monitor::default())).unwrap()
    }

    /// The levels with bins of their own, and whether there is a pool, given one row of each.
    fn kept_levels(weights: &[f64]) -> (Vec<u32>, bool) {
        let table = category(weights.len(), (0..weights.len()).map(|code| code as f64).collect());
        match fit(&table, Some(weights)).features.remove(0) {
            FeatureBins::Category { levels, pooled, .. } => (levels, pooled),
            FeatureBins::Number { .. } => unreachable!(),
        }
    }

    #[test]
    fn rare_levels_are_pooled_only_among_many() {
        let mut weights = vec![4.0; 256];
        weights[9] = 5.0;
        assert_eq!(kept_levels(&weights), (vec![9], true));
        weights[255] = 0.0;
        assert_eq!(kept_levels(&weights), ((0..255).collect(), false));
        assert_eq!(kept_levels(&[5.0; 300]), ((0..300).collect(), false));
    }

    #[test]
    fn fractional_weights_count_by_their_mean_without_outliers() {
        let mut weights = vec![0.001; 300];
        (weights[3], weights[4], weights[5]) = (0.004, 0.006, 1e6);
        assert_eq!(kept_levels(&weights), (vec![4, 5], true));
    }

    #[test]
    fn the_heaviest_levels_are_kept_when_codes_run_out() {
        let mut weights = vec![5.0; 70_000];
        weights[69_999] = 6.0;
        assert_eq!(kept_levels(&weights), ((0..65_532).chain([69_999]).collect(), true));
        assert_eq!(kept_levels(&weights[..65_534]), ((0..65_534).collect(), false));
    }

    #[test]
    fn levels_get_their_own_code_the_pool_or_that_of_a_missing_value() {
        let binning = fit(&category(400, (0..300).chain([7; 4]).map(f64::from).collect()), None);
        let other = category(400, vec![7.0, 8.0, 399.0, f64::NAN]);
        let column = binning.encode(&other, &Monitor::default()).unwrap().remove(0);
        assert_eq!((column.codes, column.has_missing), (Codes::Byte(vec![0, 1, 2, 2]), true));
    }

    #[test]
    fn a_column_with_no_values_has_one_bin() {
        for values in [vec![], vec![f64::NAN; 3]] {
            for table in [category(2, values.clone()), Table::from_numbers(vec![values])] {
                assert_eq!(fit(&table, None).features[0].n_bins(), 1);
                assert_eq!(fit(&table, Some(&vec![0.0; table.n_rows()])).features[0].n_bins(), 1);
            }
        }
    }

    #[test]
    fn threads_change_neither_bins_nor_codes() {
        for (n_rows, n_features) in [(200_000, 3), (9000, 40)] {
            let draws = |seed| (0..n_rows).map(move |row| Key::new(seed).uniform(row));
            let column =
                |f: u64| draws(f).map(|v| (v * (1 << (f % 3 * 7)) as f64).floor()).collect();
            let table = Table::from_numbers((0..n_features).map(column).collect());
            let weights: Vec<f64> = draws(99).collect();
            for weights in [None, Some(&weights[..])] {
                let [one, two, seven] = [1, 2, 7].map(|threads| {
                    pool(threads).unwrap().install(|| {
                        let binning =
                            Binning::fit(&table, weights, 256, &Monitor::default()).unwrap();
                        (binning.encode(&table, &Monitor::default()).unwrap(), binning)
                    })
                });
                assert!(one == two && one == seven);
            }
        }
    }

    #[test]
    fn bad_settings_and_interruptions_are_errors() {
        let (table, monitor) = (Table::from_numbers(vec![vec![1.0]]), Monitor::default());
        let error = Binning::fit(&table, None, 1, &monitor).unwrap_err();
        assert_eq!(error.to_string(), "max_bin must be from 2 to 65535, not 1");
        monitor.cancel();
        assert!(matches!(Binning::fit(&table, None, 2, &monitor), Err(Error::Interrupted)));
        assert!(matches!(fit(&table, None).encode(&table, &monitor), Err(Error::Interrupted)));
    }
}
