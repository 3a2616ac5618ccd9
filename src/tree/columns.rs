//! Which features a tree, a level and a node may use. Each set is drawn from the one before.

use super::Site;
use crate::runtime::random::Key;

/// The share of features kept at each step, as XGBoost's `colsample_*` settings give them.
#[derive(Clone, Copy, Debug)]
pub struct ColumnShares {
    pub tree: f64,
    pub level: f64,
    pub node: f64,
}

pub struct FeatureSet(Vec<bool>);

impl FeatureSet {
    pub fn of(features: &[usize], n_features: usize) -> Self {
        let mut members = vec![false; n_features];
        features.iter().for_each(|&feature| members[feature] = true);
        Self(members)
    }

    #[inline]
    pub fn contains(&self, feature: usize) -> bool {
        self.0[feature]
    }
}

pub struct ColumnSample {
    shares: ColumnShares,
    n_features: usize,
    of_tree: Vec<usize>,
    tree_set: FeatureSet,
    key: Key,
}

/// Keeps a random share of the features, and at least one.
fn thin(mut features: Vec<usize>, share: f64, key: Key) -> Vec<usize> {
    // 0.29 × 100 is a hair under 29.
    let count = ((share * features.len() as f64 + 1e-9) as usize).max(1);
    if count < features.len() {
        for place in 0..count {
            let drawn = place + key.below(place as u64, features.len() - place);
            features.swap(place, drawn);
        }
        features.truncate(count);
    }
    features
}

impl ColumnSample {
    pub fn new(n_features: usize, shares: ColumnShares, key: Key) -> Self {
        let of_tree = thin((0..n_features).collect(), shares.tree, key);
        Self { shares, n_features, tree_set: FeatureSet::of(&of_tree, n_features), of_tree, key }
    }

    pub fn of_tree(&self) -> &FeatureSet {
        &self.tree_set
    }

    /// `None` when the node may use all of its tree's features.
    pub fn of_node(&self, site: Site) -> Option<FeatureSet> {
        (self.shares.level < 1.0 || self.shares.node < 1.0).then(|| {
            let of_level =
                thin(self.of_tree.clone(), self.shares.level, self.key.child(site.depth.into()));
            FeatureSet::of(&thin(of_level, self.shares.node, site.key), self.n_features)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_nest_and_every_feature_gets_its_turn() {
        let mut uses = [0; 40];
        for seed in 0..2000 {
            let sample = ColumnSample::new(
                40,
                ColumnShares { tree: 0.5, level: 0.5, node: 0.5 },
                Key::new(seed),
            );
            let node = sample.of_node(Site { id: 0, depth: 2, key: Key::new(!seed) }).unwrap();
            let members: Vec<usize> = (0..40).filter(|&feature| node.contains(feature)).collect();
            assert_eq!(members.len(), 5);
            assert!(members.iter().all(|&feature| sample.of_tree().contains(feature)));
            members.iter().for_each(|&feature| uses[feature] += 1);
        }
        assert!(uses.iter().all(|count| (190..310).contains(count)), "{uses:?}");
    }
}
