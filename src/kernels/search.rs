//! Finds the bins of many values among sorted edges, without a branch that depends on a value.

use super::grid::Grid;

const BATCH: usize = 256;
/// Enough that the quantiles of a smooth distribution seldom share a cell.
const CELLS_PER_EDGE: usize = 6;

/// A grid narrows each value to the edges in one cell, and a binary search, most often of one
/// step, does the rest.
#[derive(Clone, Debug)]
pub struct EdgeSearch {
    grid: Grid,
    /// For each cell, the number of edges in earlier cells; then the code of NaN.
    first_bins: Vec<u16>,
    /// Followed by NaNs, which no value passes, as far as a search can reach.
    edges: Vec<f64>,
    /// The search's first step is 2 to this power.
    first_power: u32,
}

impl EdgeSearch {
    /// `edges` must increase, and number at most 65,534.
    pub fn new(edges: &[f64]) -> Self {
        let missing = u16::try_from(edges.len() + 1).expect("codes fit 16 bits");
        let n_cells = CELLS_PER_EDGE * (edges.len() + 1);
        let grid = Grid::spanning(edges, n_cells);
        let mut cells = vec![0; edges.len()];
        grid.locate(edges, &mut cells);

        let mut first_bins = Vec::with_capacity(n_cells + 1);
        let (mut passed, mut fullest) = (0, 1);
        for shared in cells.chunk_by(|a, b| a == b) {
            first_bins.resize(shared[0] as usize + 1, passed);
            passed += shared.len() as u16;
            fullest = fullest.max(shared.len());
        }
        first_bins.resize(n_cells, passed);
        first_bins.push(missing);

        let first_power = fullest.ilog2();
        let edges = [edges, &vec![f64::NAN; (1 << first_power) + 1]].concat();
        Self { grid, first_bins, edges, first_power }
    }

    /// Writes the number of edges at or below each value. NaN gets the number of edges plus one.
    pub fn find(&self, values: &[f64], bins: &mut [u16]) {
        let (first_bins, mut cells) = (&self.first_bins[..], [0; BATCH]);
        for (values, bins) in values.chunks(BATCH).zip(bins.chunks_mut(BATCH)) {
            self.grid.locate(values, &mut cells);
            let advance = self.step(self.first_power);
            for ((bin, &value), &cell) in bins.iter_mut().zip(values).zip(&cells) {
                *bin = advance(first_bins[cell as usize], value);
            }
            for advance in (0..self.first_power).rev().map(|power| self.step(power)) {
                for (bin, &value) in bins.iter_mut().zip(values) {
                    *bin = advance(*bin, value);
                }
            }
        }
    }

    /// One step of the search. It shifts, because the compiler turns a choice into a branch.
    fn step(&self, power: u32) -> impl Fn(u16, f64) -> u16 {
        let probes = &self.edges[(1 << power) - 1..];
        move |bin, value| bin + (u32::from(probes[usize::from(bin)] <= value) << power) as u16
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{awkward_float, seeded};

    fn assert_matches_a_plain_search(edges: &[f64], mut values: Vec<f64>) {
        values.extend(edges.iter().flat_map(|&edge| [edge.next_down(), edge, edge.next_up()]));
        let mut bins = vec![0; values.len()];
        EdgeSearch::new(edges).find(&values, &mut bins);
        for (&value, &bin) in values.iter().zip(&bins) {
            let passed = edges.partition_point(|&edge| edge <= value);
            let expected = if value.is_nan() { edges.len() + 1 } else { passed };
            assert_eq!(usize::from(bin), expected, "{value:e}");
        }
    }

    proptest! {
        #![proptest_config(seeded(400))]

        #[test]
        fn finds_what_a_plain_search_finds(
            mut edges in prop_oneof![
                vec(awkward_float(), 0..5),
                vec(awkward_float(), 0..300),
                vec(-3.0..3.0, 0..300),
                vec((1u64 << 61..1 << 62).prop_map(f64::from_bits), 0..300),
                vec((0u64..40).prop_map(f64::from_bits), 0..30),
            ],
            values in vec(awkward_float(), 0..600),
        ) {
            edges.retain(|edge| !edge.is_nan());
            edges.sort_by(f64::total_cmp);
            edges.dedup();
            assert_matches_a_plain_search(&edges, values);
        }
    }

    #[test]
    fn takes_edges_whose_range_overflows() {
        assert_matches_a_plain_search(&[f64::MIN, -1.0, 0.0, f64::MAX], vec![f64::INFINITY]);
    }

    #[test]
    fn takes_the_most_edges_even_in_one_cell() {
        let mut edges: Vec<f64> = (0..65_534).map(|index| -1e9 + f64::from(index)).collect();
        assert_matches_a_plain_search(&edges, vec![f64::NAN, f64::INFINITY]);
        edges[0] = -1e300;
        assert_matches_a_plain_search(&edges, vec![f64::NAN, f64::INFINITY]);
    }
}
