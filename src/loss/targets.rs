//! What a learner is asked to predict.

use std::ops::{Add, Range};

use serde::{Deserialize, Serialize};

use crate::kernels::ExactSum;

#[derive(Clone, Copy, Debug)]
pub enum Targets<'a> {
    Values(&'a [f64]),
    /// Positions among the sorted class labels.
    Classes(&'a [u16]),
}

impl<'a> Targets<'a> {
    pub fn n_rows(self) -> usize {
        match self {
            Self::Values(values) => values.len(),
            Self::Classes(classes) => classes.len(),
        }
    }

    pub fn slice(self, rows: Range<usize>) -> Self {
        match self {
            Self::Values(values) => Self::Values(&values[rows]),
            Self::Classes(classes) => Self::Classes(&classes[rows]),
        }
    }

    /// Panics on classes: a learner checks the kind of its targets before it starts.
    pub fn values(self) -> &'a [f64] {
        let Self::Values(values) = self else { panic!("expected numeric targets") };
        values
    }

    /// Panics on numbers, likewise.
    pub fn classes(self) -> &'a [u16] {
        let Self::Classes(classes) = self else { panic!("expected class targets") };
        classes
    }
}

/// Weighted sums over rows, from which the best constant follows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TargetTotals {
    weight: ExactSum,
    /// The weighted sum of each numeric target, or the weight of each class.
    sums: Vec<ExactSum>,
}

impl TargetTotals {
    pub fn of(targets: Targets<'_>, weights: Option<&[f64]>) -> Self {
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        let sums = match targets {
            Targets::Values(values) => {
                vec![values.iter().enumerate().map(|(row, value)| value * weight(row)).collect()]
            }
            Targets::Classes(classes) => {
                let n_classes = classes.iter().max().map_or(0, |&last| usize::from(last) + 1);
                let mut sums = vec![ExactSum::default(); n_classes];
                for (row, &class) in classes.iter().enumerate() {
                    sums[usize::from(class)].push(weight(row));
                }
                sums
            }
        };
        Self { weight: (0..targets.n_rows()).map(weight).collect(), sums }
    }

    /// Adds the sums of another target of the same rows.
    pub fn beside(mut self, other: Self) -> Self {
        self.sums.extend(other.sums);
        self
    }

    /// The totals of one of several targets.
    pub fn only(&self, target: usize) -> Self {
        Self { weight: self.weight.clone(), sums: vec![self.sums[target].clone()] }
    }

    pub fn weight(&self) -> f64 {
        self.weight.value()
    }

    /// The weighted mean of a numeric target, or the share of a class.
    pub fn mean(&self, index: usize) -> f64 {
        self.sums.get(index).map_or(0.0, ExactSum::value) / self.weight()
    }
}

impl Add for TargetTotals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let sum = |totals: &Self, index: usize| totals.sums.get(index).cloned().unwrap_or_default();
        let n_sums = self.sums.len().max(other.sums.len());
        let sums = (0..n_sums).map(|index| sum(&self, index) + sum(&other, index)).collect();
        Self { weight: self.weight + other.weight, sums }
    }
}
