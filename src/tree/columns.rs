//! Which features a tree, a level and a node may use. Each set is drawn from the one before.
//!
//! A tree shuffles its features once. A level's or a node's set is then a rule on their places, so
//! it costs nothing for a feature that nobody asks about.

use std::sync::Arc;

use super::Site;
use crate::kernels::math::ln;
use crate::runtime::random::Key;

/// The place of a feature that its tree did not draw.
const UNDRAWN: u32 = u32::MAX;

/// The share of features kept at each step, as XGBoost's `colsample_*` settings give them.
#[derive(Clone, Copy, Debug)]
pub struct ColumnShares {
    pub tree: f64,
    pub level: f64,
    pub node: f64,
}

/// Features in increasing order.
pub type FeatureGroup = Arc<[usize]>;

/// By default, all features.
#[derive(Default)]
pub struct FeatureSet {
    /// Each feature's place in its tree's shuffle.
    places: Option<Arc<[u32]>>,
    /// A member's place passes through all of these in turn.
    draws: Vec<Draw>,
    /// If there are any, a member is in one of them.
    groups: Vec<FeatureGroup>,
}

impl FeatureSet {
    /// Keeps the members that are in any of `groups`.
    pub fn within(self, groups: Vec<FeatureGroup>) -> Self {
        Self { groups, ..self }
    }

    #[inline]
    pub fn contains(&self, feature: usize) -> bool {
        let is_drawn = |place: u32| {
            place != UNDRAWN
                && self.draws.iter().try_fold(place.into(), |at, draw| draw.keep(at)).is_some()
        };
        self.places.as_ref().is_none_or(|places| is_drawn(places[feature]))
            && (self.groups.is_empty()
                || self.groups.iter().any(|group| group.binary_search(&feature).is_ok()))
    }
}

/// Permutes the places `0..from` by a random affine map, and keeps the first `kept`. As the places
/// come from a shuffle, every set of that many features is equally likely.
struct Draw {
    from: u64,
    kept: u64,
    stride: u64,
    shift: u64,
}

impl Draw {
    fn new(from: usize, kept: usize, key: Key) -> Self {
        let mut strides = (1..).map(|index| 1 + key.below(index, from));
        let stride = strides.find(|&stride| are_coprime(stride, from)).unwrap_or(1);
        let [from, kept, stride, shift] =
            [from, kept, stride, key.below(0, from)].map(|n| n as u64);
        Self { from, kept, stride, shift }
    }

    #[inline]
    fn keep(&self, place: u64) -> Option<u64> {
        Some((place * self.stride + self.shift) % self.from).filter(|&moved| moved < self.kept)
    }
}

fn are_coprime(a: usize, b: usize) -> bool {
    if b == 0 { a == 1 } else { are_coprime(b, a % b) }
}

/// A share of the features, and at least one.
fn share_of(n_features: usize, share: f64) -> usize {
    // 0.29 × 100 is a hair under 29.
    ((share * n_features as f64 + 1e-9) as usize).max(1).min(n_features)
}

/// The place of each feature among `count` that are drawn in a random order.
fn shuffle(n_features: usize, count: usize, key: Key) -> Arc<[u32]> {
    let mut features: Vec<usize> = (0..n_features).collect();
    let mut places = vec![UNDRAWN; n_features];
    for place in 0..count {
        features.swap(place, place + key.below(place as u64, n_features - place));
        places[features[place]] = place as u32;
    }
    places.into()
}

/// The order in which some (index, weight) pairs are drawn without replacement, with chances in
/// proportion to their weights (Efraimidis and Spirakis, 2006).
pub fn weighted_order(weights: impl Iterator<Item = (usize, f64)>, key: Key) -> Vec<usize> {
    let wait = |(at, weight): (usize, f64)| (-ln(1.0 - key.uniform(at as u64)) / weight, at);
    let mut waits = Vec::from_iter(weights.map(wait));
    waits.sort_by(|a, b| a.0.total_cmp(&b.0));
    waits.into_iter().map(|(_, at)| at).collect()
}

/// Keeps `count` of the features that have a place, drawn by their weights.
fn draw_weighted(places: &[u32], weights: &[f64], count: usize, key: Key) -> Arc<[u32]> {
    let is_eligible = |&(at, weight): &(usize, f64)| places[at] != UNDRAWN && weight > 0.0;
    let order = weighted_order(weights.iter().copied().enumerate().filter(is_eligible), key);
    let mut kept = vec![UNDRAWN; places.len()];
    order.into_iter().take(count).zip(0..).for_each(|(at, place)| kept[at] = place);
    kept.into()
}

pub struct ColumnSample {
    /// The features of the tree, of a level and of a node.
    counts: [usize; 3],
    of_tree: FeatureSet,
    /// Empty if all features have the same chance.
    weights: Vec<f64>,
    key: Key,
}

impl ColumnSample {
    pub fn new(n_features: usize, shares: ColumnShares, key: Key) -> Self {
        let tree = share_of(n_features, shares.tree);
        let level = share_of(tree, shares.level);
        let node = share_of(level, shares.node);
        let places = (node < n_features).then(|| shuffle(n_features, tree, key));
        let of_tree = FeatureSet { places, ..FeatureSet::default() };
        Self { counts: [tree, level, node], of_tree, weights: Vec::new(), key }
    }

    /// A feature of weight 0 is never drawn. Columns beyond `weights` get their mean.
    pub fn weighted(n_features: usize, weights: &[f64], shares: ColumnShares, key: Key) -> Self {
        let (counts, mut all) = (Self::new(n_features, shares, key).counts, weights.to_vec());
        all.resize(n_features, weights.iter().sum::<f64>() / weights.len() as f64);
        let places = Some(draw_weighted(&vec![0; n_features], &all, counts[0], key));
        Self { counts, of_tree: FeatureSet { places, ..FeatureSet::default() }, weights: all, key }
    }

    pub fn of_tree(&self) -> &FeatureSet {
        &self.of_tree
    }

    /// `None` when the node may use every feature.
    pub fn of_node(&self, site: Site) -> Option<FeatureSet> {
        let [tree, level, node] = self.counts;
        let steps = [(tree, level, self.key.child(site.depth.into())), (level, node, site.key)];
        let steps = steps.into_iter().filter(|(from, kept, _)| kept < from);
        if !self.weights.is_empty() {
            let places = steps.fold(self.of_tree.places.clone()?, |places, (_, kept, key)| {
                draw_weighted(&places, &self.weights, kept, key)
            });
            return Some(FeatureSet { places: Some(places), ..FeatureSet::default() });
        }
        self.of_tree.places.as_ref().map(|places| FeatureSet {
            places: Some(Arc::clone(places)),
            draws: steps.map(|(from, kept, key)| Draw::new(from, kept, key)).collect(),
            groups: Vec::new(),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn members(sample: &ColumnSample, n_features: usize, node: u64) -> Vec<usize> {
        let set = sample.of_node(Site { id: 0, depth: 2, key: Key::new(!node) }).unwrap();
        (0..n_features).filter(|&feature| set.contains(feature)).collect()
    }

    #[test]
    fn sets_nest_and_every_feature_gets_its_turn() {
        let mut uses = [0; 40];
        for seed in 0..2000 {
            let shares = ColumnShares { tree: 0.5, level: 0.5, node: 0.5 };
            let sample = ColumnSample::new(40, shares, Key::new(seed));
            let level = ColumnSample::new(40, ColumnShares { node: 1.0, ..shares }, Key::new(seed));
            let (of_node, of_level) = (members(&sample, 40, seed), members(&level, 40, 0));
            assert_eq!((of_node.len(), of_level.len()), (5, 10));
            assert!(of_level.iter().all(|&feature| sample.of_tree().contains(feature)));
            assert!(of_node.iter().all(|feature| of_level.contains(feature)));
            of_node.iter().for_each(|&feature| uses[feature] += 1);
        }
        assert!(uses.iter().all(|count| (190..310).contains(count)), "{uses:?}");
    }

    #[test]
    fn every_subset_is_as_likely_and_nodes_draw_a_feature_independently() {
        let (mut subsets, mut in_both) = (BTreeMap::new(), 0);
        for seed in 0..6000 {
            let shares = ColumnShares { tree: 1.0, level: 1.0, node: 0.5 };
            let sample = ColumnSample::new(6, shares, Key::new(seed));
            let [one, other] = [0, 1].map(|node| members(&sample, 6, 2 * seed + node));
            in_both += usize::from(one.contains(&0) && other.contains(&0));
            *subsets.entry(one).or_insert(0) += 1;
        }
        assert_eq!(subsets.len(), 20);
        assert!(subsets.values().all(|count| (235..365).contains(count)), "{subsets:?}");
        assert!((1380..1620).contains(&in_both), "{in_both}");
    }
}
