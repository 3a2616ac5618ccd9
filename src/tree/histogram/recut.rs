//! XGBoost's approximate search: each tree may only cut at quantiles of its own Hessians.
//!
//! The rows are binned once, finely. The root's histogram is then a Hessian-weighted sketch of every
//! feature, exact to within a bin, and the tree keeps the edges nearest to its quantiles.

use super::{BinnedRows, Histogram, Layout, Part, Request, threshold};
use crate::data::{Binning, CELL_GROUP, FeatureBins};
use crate::error::Result;
use crate::kernels::cell::Cell;
use crate::tree::ROOT;

/// For each feature, the last fine bin of each coarse one. Empty where every edge is kept.
pub struct Recut(Vec<Vec<u16>>);

impl Recut {
    pub fn new<C: Cell>(
        rows: &impl BinnedRows,
        layout: &Layout<'_>,
        binning: &Binning,
        total: C,
        max_bins: usize,
    ) -> Result<Self> {
        let n_fine_bins = |feature: usize| match &binning.features[feature] {
            bins @ FeatureBins::Number { .. } if bins.n_bins() > max_bins => Some(bins.n_bins()),
            _ => None,
        };
        let of_part = |part: &Part<'_>, histogram: Histogram<'_, C>| {
            let mut found = Vec::new();
            match histogram {
                Histogram::Dense(mut cells) => {
                    for (feature, span) in &part.features {
                        let Some(n_bins) = n_fine_bins(*feature) else { continue };
                        threshold::accumulate(&mut cells[span.clone()], n_bins);
                        found.push((*feature, quantiles(&cells[span.clone()][..n_bins], max_bins)));
                    }
                }
                Histogram::Listed(listed) => {
                    let (mut next, mut running) = (0, Vec::new());
                    while let Some(stored) = listed.next_feature(part.sparse_panel(), &mut next) {
                        let Some(n_bins) = n_fine_bins(stored.member.feature) else { continue };
                        stored.accumulate_all(total, n_bins, &mut running);
                        found
                            .push((stored.member.feature, quantiles(&running[..n_bins], max_bins)));
                    }
                }
            }
            found
        };
        let requests = layout.parts.iter().enumerate().map(|(part, context)| Request {
            node: ROOT,
            part,
            context,
        });
        let mut ends = vec![Vec::new(); binning.features.len()];
        for (feature, found) in
            rows.histograms(layout, requests.collect(), of_part)?.into_iter().flatten()
        {
            ends[feature] = found;
        }
        Ok(Self(ends))
    }

    /// The last fine bin of each of a feature's coarse bins, unless it keeps them all.
    #[inline]
    pub fn ends(&self, feature: usize) -> Option<&[u16]> {
        Some(&self.0[feature][..]).filter(|ends| !ends.is_empty())
    }
}

/// Writes the running sums of the coarse bins, padded.
#[inline(always)]
pub fn coarsen<C: Cell>(running: &[C], ends: &[u16], coarse: &mut Vec<C>) {
    coarse.clear();
    coarse.extend(ends.iter().map(|&end| running[usize::from(end)]));
    coarse.resize(ends.len().next_multiple_of(CELL_GROUP), running[running.len() - 1]);
}

/// Each coarse bin takes an equal share of the Hessians that are left, so a heavy bin costs the
/// others nothing.
fn quantiles<C: Cell>(running: &[C], max_bins: usize) -> Vec<u16> {
    let hessian = |bin: usize| running[bin].unpack().hessian;
    let last = running.len() - 1;
    let (mut ends, mut closed) = (Vec::with_capacity(max_bins), 0);
    for bin in 0..last {
        let bins_left = (max_bins - ends.len()) as i64;
        // The bin ends here if that is nearer its share than ending after the next would be.
        let is_due =
            (hessian(bin) + hessian(bin + 1)) / 2 - closed >= (hessian(last) - closed) / bins_left;
        if bins_left > 1 && is_due && closed < hessian(bin) && hessian(bin) < hessian(last) {
            ends.push(bin as u16);
            closed = hessian(bin);
        }
    }
    ends.push(last as u16);
    ends
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::cell::Packed;

    fn ends(hessians: &[i64], max_bins: usize) -> Vec<u16> {
        let running = (1..=hessians.len())
            .map(|len| Packed::new(0, 100 * hessians[..len].iter().sum::<i64>()));
        quantiles(&running.collect::<Vec<_>>(), max_bins)
    }

    #[test]
    fn cuts_follow_the_hessians() {
        assert_eq!(ends(&[1; 12], 4), [2, 5, 8, 11]);
        assert_eq!(ends(&[1, 1, 1, 1, 1, 1, 3, 3], 4), [2, 5, 6, 7]);
        assert_eq!(ends(&[90, 1, 1, 1, 1, 1, 1], 4), [0, 2, 4, 6]);
        assert_eq!(ends(&[0, 0, 5, 0, 0], 2), [4]);
    }
}
