//! Adds finished trees to the scores of a store's rows.

use std::sync::Arc;

use super::KnownScores;
use super::splits::FoundSplit;
use crate::data::Binning;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::runtime::{Monitor, Workers};
use crate::store::{RoutedTree, RowSource, Store};
use crate::tree::histogram::BinSplit;
use crate::tree::{Split, Tree};

/// The trees whose routes are held at one time, while a model is added to the scores of shards.
const TREES_IN_PASS: usize = 64;

/// Gives every row the scores that `model` predicts for it, from its base scores.
pub fn resume(
    store: &mut Store<'_>,
    sets: &[RowSource<'_>],
    model: &Model,
    known: Option<KnownScores<'_>>,
    monitor: &Monitor,
) -> Result<()> {
    for (set, &source) in sets.iter().enumerate() {
        if let Some(table) = source.table() {
            let mut raw = vec![0.0; table.n_rows() * model.n_outputs()];
            model.predict_raw(table, &mut raw, Workers::Pool(monitor))?;
            store.set_scores(set, &raw)?;
        } else if known.is_some() || model.schema() == source.schema() && model.derived().is_empty()
        {
            known.iter().try_for_each(|known| store.set_scores(set, known.sets[set]))?;
            model.trees()[known.map_or(0, |known| known.n_trees)..]
                .chunks(TREES_IN_PASS)
                .try_for_each(|trees| add(store, (set, source), trees))?;
        } else {
            return Err(Error::OtherBins);
        }
    }
    Ok(())
}

pub fn add(
    store: &mut Store<'_>,
    (set, source): (usize, RowSource<'_>),
    trees: &[Tree],
) -> Result<()> {
    let catalog = Arc::clone(store.catalog());
    let routed = trees.iter().map(|tree| routed(tree, &catalog.binning, source.table().is_some()));
    store.replay(set, &routed.collect::<Option<Vec<_>>>().ok_or(Error::OtherBins)?)
}

/// A split that divides a bin needs the rows' values.
fn routed<'a>(tree: &'a Tree, binning: &Binning, has_values: bool) -> Option<RoutedTree<'a>> {
    let route = |(node, split): (usize, &Split)| {
        let left = split.left as usize;
        match BinSplit::from_values(split, binning) {
            Some(between_bins) => Some(between_bins.route(binning, node, left)),
            None => has_values.then(|| split.route(binning, node, left)),
        }
    };
    let splits =
        tree.nodes.iter().enumerate().filter_map(|(at, node)| Some((at, node.split.as_ref()?)));
    Some(RoutedTree { tree, routes: splits.map(route).collect::<Option<_>>()? })
}
