//! Where the booster's rows live: in a table, in shards, or in the shards of several workers.
//!
//! The booster never sees a row. It tells the store which splits it chose, and asks only for
//! reductions that do not depend on the order or the grouping of rows. The same rows therefore give
//! the same model wherever they are. A peer is one of the workers of a distributed fit.

mod budget;
mod constant;
mod drawn;
mod evaluation;
mod extremes;
mod floats;
mod groups;
mod histograms;
mod partition;
mod residuals;
mod round;
mod sample;
mod segment_rows;
mod set;
mod slots;
mod tree_rows;
mod variance_sampling;
mod workspace;

use std::ops::Add;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use constant::typical_deviation;
pub use extremes::{count_weighted, extremes};
pub use round::RoutedTree;
pub use sample::{Sample, block_of, sample};
pub use set::RowSource;
pub use tree_rows::TreeRows;
pub use variance_sampling::Importances;
pub use workspace::Measures;

use self::budget::{Budget, Demands};
use self::floats::Spill;
use self::segment_rows::RowTotals;
use self::set::{Features, Lanes, Set, Visit};
use self::workspace::Workspace;
use crate::data::{Binning, Panels, Schema, Table, TargetTotals};
use crate::error::{Error, Result};
use crate::kernels::cell::Pair;
use crate::loss::{Loss, Properties, Scope};
use crate::runtime::random::Key;
use crate::runtime::{Monitor, Peers, Spares};
use crate::tree::fixed_point::Scale;

const TRAINING: usize = 0;
/// The memory for the parents' histograms in one batch, where more would only leave the cache.
const TABLE_BATCH_BYTES: usize = 16 << 20;
/// Up to this many rows in memory, a round's trees grow side by side. Beyond it one tree keeps
/// every thread busy, and a second would only add its own gradients to memory.
const SIDE_BY_SIDE_ROWS: usize = 1 << 19;

impl<'a> RowSource<'a> {
    pub fn schema(self) -> &'a Arc<Schema> {
        match self {
            Self::Memory(examples) => examples.table.schema(),
            Self::Shards(shards) => shards.schema(),
        }
    }

    pub fn table(self) -> Option<&'a Table> {
        if let Self::Memory(examples) = self { Some(examples.table) } else { None }
    }
}

/// What a fit from shards may use.
#[derive(Clone, Copy)]
pub struct Resources<'a> {
    pub memory_limit: usize,
    pub spill_directory: &'a Path,
    pub peers: Peers<'a>,
}

/// The settings of a fit that the store depends on.
#[derive(Clone, Copy)]
pub struct Purpose<'a> {
    /// For a table in memory. Shards are binned already.
    pub max_bin: usize,
    /// The outputs that one tree adds to.
    pub tree_width: usize,
    pub samples_by_gradient: bool,
    /// Whether splits read the table's values, and not only their bins.
    pub reads_values: bool,
    /// Whether every tree builds histograms of all the features.
    pub uses_every_panel: bool,
    /// For a table in memory: the bins to use, if they are chosen already.
    pub binning: Option<&'a Binning>,
    /// The features that get no histograms.
    pub skipped: &'a [usize],
}

/// What is known of the training rows once they are binned.
pub struct Catalog {
    pub binning: Binning,
    /// For each feature: its bins, and one more if any value is missing.
    pub n_codes: Vec<usize>,
    pub panels: Panels,
    pub totals: TargetTotals,
    /// How many observations the rows stand for: their total weight if the weights are counts, and
    /// otherwise the rows of positive weight.
    pub observations: f64,
}

/// The rows that one round trains on: each with chance `share`, by its global row number. Those
/// that are drawn by gradient have that chance on average.
#[derive(Clone, Copy)]
pub struct RowSample {
    pub share: f64,
    pub key: Key,
    pub by_gradient: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct NodeSums {
    pub sums: Pair,
    pub rows: u64,
}

impl Add for NodeSums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { sums: self.sums + other.sums, rows: self.rows + other.rows }
    }
}

/// A reduction over rows, which segments and peers merge. The default stands for no rows.
trait Total: Default + Send + Serialize + DeserializeOwned {}

impl<T: Default + Send + Serialize + DeserializeOwned> Total for T {}

/// Merges two lists item by item. An empty one stands for no rows.
fn merge_each<T>(a: Vec<T>, b: Vec<T>, merge: impl Fn(T, T) -> T) -> Vec<T> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b,
        (_, true) => a,
        _ => a.into_iter().zip(b).map(|(a, b)| merge(a, b)).collect(),
    }
}

fn add_each<T: Add<Output = T>>(a: Vec<T>, b: Vec<T>) -> Vec<T> {
    merge_each(a, b, T::add)
}

pub struct Store<'a> {
    loss: Box<dyn Loss>,
    properties: Properties,
    tree_width: usize,
    /// Whether a round's trees grow at the same time.
    is_side_by_side: bool,
    reads_values: bool,
    uses_every_panel: bool,
    monitor: &'a Monitor,
    peers: Peers<'a>,
    catalog: Arc<Catalog>,
    /// The training rows, then the evaluation sets.
    sets: Vec<Set<'a>>,
    summaries: Vec<RowTotals>,
    lanes: Lanes,
    batch_bytes: usize,
    /// [`Properties::negligible`], times a typical row's weight.
    negligible: f64,
    /// For each output at the start of the round, under a smoothed line search.
    typical_residuals: Vec<f64>,
    /// Each output's latest scale, before and after any sampling by gradient.
    scales: Mutex<Vec<[Scale; 2]>>,
    /// The buffers of finished trees, for the next to reuse.
    workspaces: Spares<Vec<Mutex<Workspace>>>,
}

impl<'a> Store<'a> {
    /// `sources` holds the training rows, then the evaluation sets. Every peer calls each method
    /// at the same time.
    pub fn new(
        sources: &[RowSource<'a>],
        loss: Box<dyn Loss>,
        purpose: Purpose<'_>,
        resources: Resources<'a>,
        monitor: &'a Monitor,
    ) -> Result<Self> {
        let (peers, properties) = (resources.peers, loss.properties());
        if properties.scope == Scope::WholeSet && sources[TRAINING].table().is_none() {
            let fault = "this objective needs a table that fits in memory, on one machine.";
            return Err(Error::Value(fault.into()));
        }
        let skipping = |mut n_codes: Vec<usize>| {
            purpose.skipped.iter().for_each(|&feature| n_codes[feature] = 1);
            n_codes
        };
        let (binning, mut own_columns, n_codes) = match sources[TRAINING] {
            RowSource::Memory(examples) => {
                let (table, weights) = (examples.table, examples.weights_for_bins());
                let fit = || Binning::fit(table, weights, purpose.max_bin, monitor);
                let binning = purpose.binning.cloned().map_or_else(fit, Ok)?;
                let columns = binning.encode(table, monitor)?;
                let features = binning.features.iter().zip(&columns);
                let n_codes =
                    features.map(|(bins, c)| bins.n_bins() + usize::from(c.has_missing)).collect();
                (binning, Some(columns), skipping(n_codes))
            }
            RowSource::Shards(shards) => {
                (shards.binning().clone(), None, skipping(shards.n_codes().to_vec()))
            }
        };
        let panels = match own_columns.as_ref().zip(sources[TRAINING].table()) {
            Some((columns, table)) => Panels::plan(columns, &n_codes, table.n_rows()),
            None => Panels::all_dense(&n_codes),
        };

        let n_outputs = properties.n_outputs;
        let mut widths = vec![1; n_outputs];
        let is_side_by_side =
            sources[TRAINING].table().is_some_and(|table| table.n_rows() <= SIDE_BY_SIDE_ROWS);
        let n_importances = if is_side_by_side { n_outputs / purpose.tree_width } else { 1 };
        widths.push(properties.n_prepared);
        widths.extend(vec![usize::from(purpose.samples_by_gradient); n_importances]);
        let demands =
            Demands { n_floats: widths.iter().sum(), n_outputs, tree_width: purpose.tree_width };
        let budget = Budget::new(resources.memory_limit, sources, &n_codes, &panels, demands);
        let spill = Arc::new(Spill::new(resources.spill_directory));
        let mut sets = Vec::new();
        for (&source, keeps) in sources.iter().zip(&budget.keeps) {
            let widths = if sets.is_empty() { &widths } else { &widths[..n_outputs] };
            sets.push(match source {
                RowSource::Memory(examples) => {
                    let encode = || binning.encode(examples.table, monitor);
                    Set::in_memory(examples, own_columns.take().map_or_else(encode, Ok)?, widths)
                }
                RowSource::Shards(shards) if *shards.binning() == binning => {
                    Set::in_shards(shards, keeps, widths, Some(&spill))
                }
                RowSource::Shards(_) => {
                    let fault = "an evaluation Dataset must have the bins of the training rows.";
                    return Err(Error::Value(fault.into()));
                }
            });
        }

        let lanes = Lanes::new(budget.n_lanes);
        let summarise = |set: &Set<'_>| {
            set.reduce(&lanes, monitor, peers, &|visit| Ok(visit.rows.summary()), &Add::add)
        };
        let summaries: Vec<RowTotals> = sets.iter().map(summarise).collect::<Result<_>>()?;
        let training = &summaries[TRAINING];
        let (totals, observations) = (training.totals.clone(), training.observations());
        let batch_bytes = match sources[TRAINING] {
            RowSource::Memory(_) => TABLE_BATCH_BYTES,
            // Peers must split the same nodes at the same time.
            RowSource::Shards(_) => peers.merge(budget.batch_bytes, usize::min)?,
        };
        Ok(Self {
            loss,
            properties,
            tree_width: purpose.tree_width,
            is_side_by_side,
            reads_values: purpose.reads_values,
            uses_every_panel: purpose.uses_every_panel,
            monitor,
            peers,
            catalog: Arc::new(Catalog { binning, n_codes, panels, totals, observations }),
            negligible: properties.negligible * training.typical_weight(),
            sets,
            summaries,
            lanes,
            batch_bytes,
            typical_residuals: Vec::new(),
            scales: Mutex::new(vec![Default::default(); n_outputs]),
            workspaces: Spares::default(),
        })
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn loss(&self) -> &dyn Loss {
        &*self.loss
    }

    fn training(&self) -> &Set<'a> {
        &self.sets[TRAINING]
    }

    fn pass<T: Send>(
        &self,
        set: usize,
        features: &dyn Fn(usize) -> Features,
        start: &(dyn Fn() -> T + Sync),
        visit: &(dyn Fn(&mut T, Visit<'_>) -> Result<()> + Sync),
    ) -> Result<Vec<T>> {
        self.sets[set].pass(&self.lanes, self.monitor, features, start, visit)
    }

    /// Merges a result from each of a set's segments, on every peer. No codes are read.
    fn reduce<T: Total>(
        &self,
        set: usize,
        of_segment: &(dyn Fn(Visit<'_>) -> Result<T> + Sync),
        merge: &(dyn Fn(T, T) -> T + Sync),
    ) -> Result<T> {
        self.sets[set].reduce(&self.lanes, self.monitor, self.peers, of_segment, merge)
    }

    fn merge_lanes<T: Total>(&self, lanes: Vec<T>, merge: &dyn Fn(T, T) -> T) -> Result<T> {
        self.peers.merge(lanes.into_iter().reduce(merge).unwrap_or_default(), merge)
    }
}
