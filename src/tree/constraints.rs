//! What the user requires of a tree's shape and outputs, and what that leaves each node free to do.

use super::FeatureSet;
use super::columns::FeatureGroup;

#[derive(Clone, Debug, Default)]
pub struct Constraints {
    /// For each feature: 1 if the output may only rise with it, −1 only fall, else 0. May be empty.
    pub monotone: Vec<i8>,
    /// Features that may share a path. With no groups, any may.
    pub interactions: Vec<FeatureGroup>,
    /// The largest size of an output, before the learning rate.
    pub max_output: Option<f64>,
}

/// The range that a node's output, and every output below it, must lie in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub low: f64,
    pub high: f64,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { low: f64::NEG_INFINITY, high: f64::INFINITY }
    }
}

impl Bounds {
    pub fn clamp(self, output: f64) -> f64 {
        output.max(self.low).min(self.high)
    }

    /// The bounds of two children that would have these outputs if they were free. Along a monotone
    /// feature they meet halfway, so that nothing on one side can pass anything on the other.
    pub fn of_children(self, direction: i8, outputs: [f64; 2]) -> [Self; 2] {
        let middle = self.clamp(outputs[0]).midpoint(self.clamp(outputs[1]));
        let (lower, upper) = (Self { high: middle, ..self }, Self { low: middle, ..self });
        match direction {
            0 => [self, self],
            1.. => [lower, upper],
            _ => [upper, lower],
        }
    }
}

impl Constraints {
    pub fn root_bounds(&self) -> Bounds {
        self.max_output.map_or_else(Bounds::default, |high| Bounds { low: -high, high })
    }

    #[inline]
    pub fn direction(&self, feature: usize) -> i8 {
        self.monotone.get(feature).copied().unwrap_or(0)
    }

    /// The features used down to the children of a split, if that matters.
    pub fn extend_path(&self, path: &[usize], feature: usize) -> Vec<usize> {
        if self.interactions.is_empty() { Vec::new() } else { [path, &[feature]].concat() }
    }

    /// Narrows a node's `sampled` features to those on its path, and those of each group that holds
    /// the whole path. `None` stands for all features.
    pub fn allowed(
        &self,
        path: &[usize],
        sampled: Option<FeatureSet>,
        n_features: usize,
    ) -> Option<FeatureSet> {
        if path.is_empty() {
            return sampled;
        }
        let holds_path =
            |group: &&FeatureGroup| path.iter().all(|at| group.binary_search(at).is_ok());
        let mut groups: Vec<_> = self.interactions.iter().filter(holds_path).cloned().collect();
        if groups.iter().any(|group| group.len() == n_features) {
            return sampled;
        }
        if groups.is_empty() {
            // Only a feature that is in no group starts such a path, and it splits only with itself.
            groups.push(path[..1].into());
        }
        Some(sampled.unwrap_or_default().within(groups))
    }
}
