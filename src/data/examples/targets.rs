//! What each row must predict.

use std::borrow::Cow;
use std::ops::{Add, Range};

use serde::{Deserialize, Serialize};

use super::FloatColumns;
use crate::kernels::ExactSum;

/// The loss decides what the columns mean, and how many outputs they need.
#[derive(Clone, Copy, Debug)]
pub enum Targets<'a> {
    Values(FloatColumns<'a>),
    /// Positions among the sorted class labels.
    Classes(&'a [u16]),
}

impl<'a> Targets<'a> {
    pub fn numbers(values: &'a [f64]) -> Self {
        Self::Values(values.into())
    }

    pub fn n_rows(self) -> usize {
        match self {
            Self::Values(columns) => columns.n_rows(),
            Self::Classes(classes) => classes.len(),
        }
    }

    pub fn n_columns(self) -> usize {
        if let Self::Values(columns) = self { columns.n_columns() } else { 1 }
    }

    pub fn slice(self, rows: Range<usize>) -> Self {
        match self {
            Self::Values(columns) => Self::Values(columns.slice(rows)),
            Self::Classes(classes) => Self::Classes(&classes[rows]),
        }
    }

    /// One cell as a float. A class is its position.
    #[inline]
    pub fn get(self, column: usize, row: usize) -> f64 {
        match self {
            Self::Values(columns) => columns.column(column)[row],
            Self::Classes(classes) => classes[row].into(),
        }
    }

    /// Panics on classes: a learner checks the kind of its targets before it starts.
    #[inline]
    pub fn columns(self) -> FloatColumns<'a> {
        let Self::Values(columns) = self else { panic!("expected numeric targets") };
        columns
    }

    /// The first of [`Self::columns`].
    #[inline]
    pub fn values(self) -> &'a [f64] {
        self.columns().column(0)
    }

    /// The classes, or a label's column of 0 and 1 as two classes.
    pub fn as_classes(self) -> Cow<'a, [u16]> {
        match self {
            Self::Values(_) => self.values().iter().map(|&y| u16::from(y > 0.0)).collect(),
            Self::Classes(classes) => Cow::Borrowed(classes),
        }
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
            Targets::Values(columns) => {
                let sum =
                    |values: &[f64]| (0..).zip(values).map(|(row, y)| y * weight(row)).collect();
                columns.iter().map(sum).collect()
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
