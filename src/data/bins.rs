//! Chooses each feature's bins. They depend only on the rows, their order and their weights.

use std::ops::Range;

use super::sketch::{BYTE_CODES, Census, RowWeights, Sampling, Sketch, StoredSketcher};
use super::tiles::{BATCH_FEATURES, TILE_FEATURES, TILE_ROWS, spans, workers_for};
use super::{Feature, Table};
use crate::error::{Error, Result};
use crate::runtime::{Monitor, Workers};

const MAX_BINS: usize = u16::MAX as usize;
const MAX_CATEGORY_BINS: usize = MAX_BINS - 1;
/// A level with less than this many rows' worth of weight is rare.
const RARE_ROWS: u64 = 5;
/// The memory for the samples of the features that are sketched at one time.
const SAMPLE_BYTES: usize = 36 << 20;
/// A smaller part would spend its time finding the same distinct values as the others.
const MIN_PART_ROWS: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct Binning {
    pub features: Vec<FeatureBins>,
}

#[derive(Clone, Debug, PartialEq)]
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

    /// Gives each level with weight a bin. Where codes would not fit a byte, rare levels share one.
    fn from_level_weights(weights: &[u64], row_worth: u64) -> Self {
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
        if !(2..=MAX_BINS).contains(&max_bin) {
            return Err(Error::Value(format!(
                "max_bin must be from 2 to {MAX_BINS}, not {max_bin}"
            )));
        }
        let sampling = Sampling::new(table.n_rows(), weights);
        let workers = workers_for(table, monitor);
        let survey = Survey { table, weights, sampling, max_bin, workers, monitor };
        if table.is_sparse() {
            return Ok(Self { features: survey.sparse_bins()? });
        }

        let value_bytes = if weights.is_some() { 16 } else { 8 };
        let group_bytes =
            TILE_FEATURES * value_bytes * Sampling::sample_rows(table.n_rows()).max(1);
        let groups_at_once = (SAMPLE_BYTES / group_bytes).clamp(1, workers.count());
        let groups: Vec<_> = spans(0..table.n_features(), TILE_FEATURES).collect();
        let mut features = Vec::with_capacity(table.n_features());
        for groups in groups.chunks(groups_at_once) {
            let n_parts = workers.count().div_ceil(groups.len());
            let bins = workers.map(groups, |group| survey.bins(group, n_parts));
            features.extend(bins?.into_iter().flatten());
        }
        Ok(Self { features })
    }
}

/// What some rows say about one feature.
enum Summary {
    Number(Sketch),
    /// The weight of each level.
    Category(Vec<u64>),
}

impl Summary {
    fn new(feature: &Feature, max_bin: usize) -> Self {
        match feature.n_levels() {
            Some(n_levels) => Self::Category(vec![0; n_levels]),
            None => Self::Number(Sketch::new(max_bin)),
        }
    }

    fn add(&mut self, values: &[f64], rows: &RowWeights, room: usize) {
        match self {
            Self::Number(sketch) => sketch.add(values, rows, room),
            Self::Category(weights) => {
                for (&code, &units) in values.iter().zip(&rows.units) {
                    if !code.is_nan() {
                        weights[code as u32 as usize] += units;
                    }
                }
            }
        }
    }

    fn merged(mut self, other: Self) -> Self {
        match (&mut self, other) {
            (Self::Number(ours), Self::Number(theirs)) => ours.merge(theirs),
            (Self::Category(ours), Self::Category(theirs)) => {
                ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours += theirs);
            }
            _ => unreachable!("a feature has one kind"),
        }
        self
    }

    /// The bins, and a census if one may find more.
    fn bins(&self, sampling: &Sampling) -> (FeatureBins, Option<Census>) {
        match self {
            Self::Number(sketch) => {
                let edges = sketch.edges();
                let census = sketch.census_if_short(&edges);
                (FeatureBins::Number { edges }, census)
            }
            Self::Category(weights) => {
                (FeatureBins::from_level_weights(weights, sampling.row_worth()), None)
            }
        }
    }
}

/// The pass over a table that finds its bins.
struct Survey<'a> {
    table: &'a Table,
    weights: Option<&'a [f64]>,
    sampling: Sampling,
    max_bin: usize,
    workers: Workers<'a>,
    monitor: &'a Monitor,
}

impl Survey<'_> {
    fn sparse_bins(&self) -> Result<Vec<FeatureBins>> {
        let Self { table, weights, ref sampling, max_bin, .. } = *self;
        let sketcher = StoredSketcher::new(sampling, table.n_rows(), weights, max_bin);
        let mut features = Vec::with_capacity(table.n_features());
        for batch in spans(0..table.n_features(), BATCH_FEATURES) {
            features.extend(self.workers.map(batch, |feature| match table.stored(feature) {
                Some(stored) => Ok(FeatureBins::Number { edges: sketcher.edges(stored) }),
                None => Ok(self.bins(&(feature..feature + 1), 1)?.remove(0)),
            })?);
        }
        Ok(features)
    }

    /// Summarises a group of features in up to `n_parts` parts of the rows, and merges them.
    fn bins(&self, group: &Range<usize>, n_parts: usize) -> Result<Vec<FeatureBins>> {
        let n_rows = self.table.n_rows();
        let features = &self.table.schema().features[group.clone()];
        // Each part has a counter for every level, which its rows must outnumber to be worth it.
        let most_levels = features.iter().filter_map(Feature::n_levels).max().unwrap_or(0);
        let part_rows = n_rows.div_ceil(n_parts).max(MIN_PART_ROWS).max(4 * most_levels);
        let parts =
            self.workers.map(spans(0..n_rows, part_rows), |rows| self.summarise(group, rows));

        let mut parts: Vec<_> = parts?.into_iter().map(Vec::into_iter).collect();
        let by_feature = features.iter().map(|feature| {
            (feature, parts.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>())
        });
        let found = self.workers.map(by_feature, |(feature, parts)| {
            self.monitor.check()?;
            let whole = parts.into_iter().reduce(Summary::merged);
            Ok(whole.unwrap_or_else(|| Summary::new(feature, self.max_bin)).bins(&self.sampling))
        });
        let (mut bins, censuses): (Vec<_>, Vec<_>) = found?.into_iter().unzip();
        let short = group.clone().zip(censuses).filter_map(|(f, census)| Some((f, census?)));
        for (feature, census) in self.take_censuses(short.collect())? {
            if let Some(edges) = census.edges() {
                bins[feature - group.start] = FeatureBins::Number { edges };
            }
        }
        Ok(bins)
    }

    /// Fills each feature's census, and drops those that fail.
    fn take_censuses(&self, mut censuses: Vec<(usize, Census)>) -> Result<Vec<(usize, Census)>> {
        let (mut values, mut row_weights) = ([0.0; TILE_ROWS], RowWeights::default());
        for tile in spans(0..self.table.n_rows(), TILE_ROWS) {
            if censuses.is_empty() {
                break;
            }
            self.weigh(&tile, &mut row_weights)?;
            let values = &mut values[..tile.len()];
            for (feature, census) in &mut censuses {
                self.table.read(*feature, tile.start, values);
                let rows = values.iter().zip(&row_weights.units);
                rows.for_each(|(&value, &units)| census.add(value, units));
            }
            censuses.retain(|(_, census)| !census.has_failed());
        }
        Ok(censuses)
    }

    fn weigh(&self, tile: &Range<usize>, row_weights: &mut RowWeights) -> Result<()> {
        let weights = self.weights.map(|weights| &weights[tile.clone()]);
        self.sampling.weigh(tile.start as u64, tile.len(), weights, row_weights);
        self.monitor.check()
    }

    fn summarise(&self, group: &Range<usize>, rows: Range<usize>) -> Result<Vec<Summary>> {
        let features = &self.table.schema().features[group.clone()];
        let mut summaries: Vec<_> =
            features.iter().map(|f| Summary::new(f, self.max_bin)).collect();
        let n_rows = self.table.n_rows();
        let room = rows.len() * Sampling::sample_rows(n_rows) / n_rows;
        let (mut values, mut row_weights) = ([0.0; TILE_ROWS], RowWeights::default());
        for tile in spans(rows, TILE_ROWS) {
            self.weigh(&tile, &mut row_weights)?;
            let values = &mut values[..tile.len()];
            for (feature, summary) in group.clone().zip(&mut summaries) {
                self.table.read(feature, tile.start, values);
                summary.add(values, &row_weights, room);
            }
        }
        Ok(summaries)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::data::{Codes, FeatureKind, Labels, Schema};
    use crate::runtime::{pool, random::Key};

    fn category(n_levels: usize, codes: Vec<f64>) -> Table {
        let kind = FeatureKind::Category(Labels::Integers((0..n_levels as i64).collect()));
        let features = vec![Feature { name: "c".into(), kind }];
        Table::from_values(Arc::new(Schema::new(features, true)), vec![codes])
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
    fn fractional_weights_are_judged_by_their_mean_without_outliers() {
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
