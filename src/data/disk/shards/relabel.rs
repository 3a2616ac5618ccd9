//! Reads stored targets as classes, so that one set of shards serves a regressor and a classifier.

use std::sync::Arc;

use super::part::Fault;
use super::{BlockOutcomes, Shards};
use crate::error::{Error, Result};

/// Each stored value or class, in increasing order, with the class that it is read as.
pub(super) struct Relabelling(Vec<(f64, u16)>);

impl Shards {
    /// The same blocks, in which the target `stored[i]` is read as `classes[i]`.
    pub fn with_classes(&self, stored: &[f64], classes: &[u16]) -> Result<Self> {
        let is_table = stored.len() == classes.len() && stored.is_sorted_by(|a, b| a < b);
        if !is_table || self.layout().n_targets != 1 {
            return Err(Error::Value("classes need one target, and its values in order".into()));
        }
        let pairs = stored.iter().copied().zip(classes.iter().copied()).collect();
        Ok(Self { relabelling: Some(Arc::new(Relabelling(pairs))), ..self.clone() })
    }
}

impl Relabelling {
    pub(super) fn n_classes(&self) -> usize {
        self.0.iter().map(|&(_, class)| usize::from(class) + 1).max().unwrap_or(0)
    }

    pub(super) fn apply(&self, outcomes: &mut BlockOutcomes) -> std::result::Result<(), Fault> {
        let class_of = |value: f64| {
            let found = self.0.get(self.0.partition_point(|&(stored, _)| stored < value));
            let found = found.filter(|&&(stored, _)| stored == value);
            found.map(|&(_, class)| class).ok_or("holds a target that is not one of its classes")
        };
        let codes = outcomes.classes.iter().map(|&code| f64::from(code));
        let stored = outcomes.values.drain(..).chain(codes);
        outcomes.classes = stored.map(class_of).collect::<std::result::Result<_, _>>()?;
        Ok(())
    }
}
