//! Groups of (residual, weight) pairs, as a line search reads them: only through reductions that do
//! not depend on their order, so that they need not be in one place.

use rayon::prelude::*;

use super::weighted_quantile;
use crate::error::Result;
use crate::kernels::ExactSum;

/// As many sums as any loss needs.
pub type Sums<T> = [T; 4];
/// Adds the terms of some of a group's pairs to its sums.
pub type Terms<'a> = &'a (dyn Fn(usize, &[(f64, f64)], &mut Sums<ExactSum>) + Sync);

pub trait Residuals {
    fn n_groups(&self) -> usize;

    /// Each group's [`weighted_quantile`] at its own level. Zero for an empty group.
    fn quantiles(&mut self, levels: &[f64]) -> Result<Vec<f64>>;

    fn sums(&mut self, terms: Terms<'_>) -> Result<Vec<Sums<f64>>>;

    fn quantiles_at(&mut self, level: f64) -> Result<Vec<f64>> {
        self.quantiles(&vec![level; self.n_groups()])
    }
}

/// Groups in memory, which are left in disorder.
pub struct Gathered<'a, G>(pub &'a mut [G]);

impl<G: AsMut<[(f64, f64)]> + Send> Residuals for Gathered<'_, G> {
    fn n_groups(&self) -> usize {
        self.0.len()
    }

    fn quantiles(&mut self, levels: &[f64]) -> Result<Vec<f64>> {
        let of_group = |(group, &level): (&mut G, _)| match group.as_mut() {
            [] => 0.0,
            pairs => weighted_quantile(pairs, level) + 0.0,
        };
        Ok(self.0.par_iter_mut().zip(levels).map(of_group).collect())
    }

    fn sums(&mut self, terms: Terms<'_>) -> Result<Vec<Sums<f64>>> {
        let of_group = |(index, group): (usize, &mut G)| {
            let mut sums = Sums::default();
            terms(index, group.as_mut(), &mut sums);
            sums.map(|sum| sum.value())
        };
        Ok(self.0.par_iter_mut().enumerate().map(of_group).collect())
    }
}
