//! The raw scores that minimise the loss when every row gets the same, beside its offset.

use rayon::prelude::*;

use super::residuals::{StreamedResiduals, Visitor};
use super::segment_rows::Rows;
use super::set::{Lanes, Set, Visit, uncached};
use super::{RowSource, Store, TRAINING, add_each};

use crate::error::Result;
use crate::kernels::ExactSum;
use crate::loss::{Gathered, LeafRule, Residuals};
use crate::runtime::{Monitor, Peers};

const MAX_STEPS: usize = 100;
/// The search ends once the gradients cancel to this share of their sizes.
const TOLERANCE: f64 = 1e-12;

/// Newton's method for one output, in a trust region that doubles until it spans the minimum.
struct NewtonDescent {
    radius: f64,
    last_step: f64,
    has_turned: bool,
}

impl NewtonDescent {
    fn step(&mut self, newton: f64) -> f64 {
        if newton * self.last_step < 0.0 {
            (self.radius, self.has_turned) = (self.last_step.abs() / 2.0, true);
        } else if self.last_step.abs() == self.radius {
            self.radius *= 2.0;
        }
        self.last_step = newton.max(-self.radius).min(self.radius);
        self.last_step
    }
}

/// An output's (residual, weight) pairs at a score of zero, for the rows that have weight.
fn residuals_of(rows: &Rows<'_>, output: usize) -> Vec<(f64, f64)> {
    let weights = (0..rows.n_rows).map(|row| (row, rows.weight_of(row)));
    let counted = weights.filter(|&(_, weight)| weight > 0.0);
    counted.map(|(row, weight)| (rows.residual(output, row, 0.0), weight)).collect()
}

/// The median distance of the targets from their median, among those that are not on it, or else 1.
pub fn typical_deviation(
    source: RowSource<'_>,
    peers: Peers<'_>,
    monitor: &Monitor,
) -> Result<f64> {
    let (set, lanes) = uncached(source, Vec::new());
    let n_targets = set.reduce(
        &lanes,
        monitor,
        peers,
        &|visit| Ok(visit.rows.targets.n_columns()),
        &usize::max,
    )?;
    let medians_of = |n_groups: usize, groups_of: &GroupsOf<'_>| {
        set.with_residuals(&lanes, monitor, peers, n_groups, groups_of, |groups| {
            groups.quantiles_at(0.5)
        })
    };
    let columns = |rows: &Rows<'_>| Vec::from_iter((0..n_targets).map(|at| residuals_of(rows, at)));
    let medians = medians_of(n_targets, &columns)?;
    let deviation = medians_of(1, &|rows| {
        let sizes = columns(rows).into_iter().zip(&medians).flat_map(|(pairs, median)| {
            pairs.into_iter().map(move |(residual, weight)| ((residual - median).abs(), weight))
        });
        vec![sizes.filter(|&(size, _)| size > 0.0).collect()]
    })?[0];
    Ok(if deviation > 0.0 { deviation } else { 1.0 })
}

type GroupsOf<'a> = dyn Fn(&Rows<'_>) -> Vec<Vec<(f64, f64)>> + Sync + 'a;

impl Set<'_> {
    /// Calls `read` with the groups of (residual, weight) pairs, over all segments and peers.
    fn with_residuals<T>(
        &self,
        lanes: &Lanes,
        monitor: &Monitor,
        peers: Peers<'_>,
        n_groups: usize,
        groups_of: &GroupsOf<'_>,
        read: impl FnOnce(&mut dyn Residuals) -> T,
    ) -> T {
        if let Some((_, rows)) = self.whole_table() {
            return read(&mut Gathered(&mut groups_of(&rows)));
        }
        let each_segment = |visitor: &Visitor<'_>| {
            let of_segment = |(): &mut (), visit: Visit<'_>| {
                visitor(&groups_of(&visit.rows));
                Ok(())
            };
            self.pass(lanes, monitor, &|_| self.no_features.clone(), &|| (), &of_segment).map(drop)
        };
        read(&mut StreamedResiduals::new(n_groups, &each_segment, peers))
    }
}

impl Store<'_> {
    /// Overwrites the rows' scores, so the caller must set them afterwards.
    pub fn best_constant(&mut self) -> Result<Vec<f64>> {
        let (loss, totals) = (&self.loss, &self.catalog.totals);
        let start = loss.initial_scores(totals);
        if self.properties.leaf_rule != LeafRule::Newton {
            let of_output = |output| {
                let pairs = |rows: &Rows<'_>| vec![residuals_of(rows, output)];
                let best = |residuals: &mut dyn Residuals| loss.best_shifts(output, 0.0, residuals);
                let set = self.training();
                Ok(set.with_residuals(&self.lanes, self.monitor, self.peers, 1, &pairs, best)?[0])
            };
            return (0..start.len()).map(of_output).collect();
        }
        let offset_sums = |Visit { rows, .. }: Visit<'_>| {
            let of_output = |output| {
                let offsets = rows.offsets?.for_output(output).iter().enumerate();
                Some(offsets.map(|(row, offset)| offset * rows.weight_of(row)).collect())
            };
            Ok((0..start.len()).filter_map(of_output).collect())
        };
        let sums: Vec<ExactSum> = self.reduce(TRAINING, &offset_sums, &add_each)?;
        if self.properties.has_closed_form && sums.is_empty() {
            return Ok(start);
        }
        let less_offset = |(output, score): (usize, &f64)| {
            score - sums.get(output).map_or(0.0, ExactSum::value) / totals.weight()
        };
        self.descend(start.iter().enumerate().map(less_offset).collect())
    }

    fn descend(&mut self, start: Vec<f64>) -> Result<Vec<f64>> {
        let descent = |_| NewtonDescent { radius: 1.0, last_step: 0.0, has_turned: false };
        let (mut scores, mut descents): (_, Vec<_>) =
            (start.clone(), start.iter().map(descent).collect());
        let mut has_settled = vec![false; start.len()];
        for _ in 0..MAX_STEPS {
            self.start(&scores)?;
            self.begin_round()?;
            for (output, score) in scores.iter_mut().enumerate() {
                let [gradient, size, hessian] = self.derivative_sums(output)?;
                let newton = -gradient / hessian * self.properties.damping;
                has_settled[output] =
                    gradient.abs() <= TOLERANCE * size || *score + newton == *score;
                if !has_settled[output] {
                    *score += descents[output].step(newton);
                }
            }
            self.monitor.check()?;
            if !has_settled.contains(&false) {
                break;
            }
        }
        // A loss that falls for ever has no best constant.
        let is_found = |output: usize| has_settled[output] || descents[output].has_turned;
        Ok((0..start.len()).map(|at| if is_found(at) { scores[at] } else { start[at] }).collect())
    }

    /// The weighted sums of an output's gradients, their sizes and its Hessians.
    fn derivative_sums(&self, output: usize) -> Result<[f64; 3]> {
        let add = |[a, b, c]: [ExactSum; 3], [x, y, z]: [ExactSum; 3]| [a + x, b + y, c + z];
        let of_segment = |Visit { segment, rows, .. }: Visit<'_>| {
            self.with_differentiator(output, &segment.floats, &rows, |differentiate| {
                let sums = rows.blocks().map(|block| -> [ExactSum; 3] {
                    let [mut gradients, mut hessians] = [(); 2].map(|()| vec![0.0; block.len()]);
                    differentiate(block, &mut gradients, &mut hessians);
                    let sizes = gradients.iter().map(|gradient| gradient.abs()).collect();
                    [gradients.into_iter().collect(), sizes, hessians.into_iter().collect()]
                });
                sums.reduce(Default::default, add)
            })
        };
        Ok(self.reduce(TRAINING, &of_segment, &add)?.map(|sum| sum.value()))
    }
}
