//! Exact rank queries on a weighted sample, without sorting it. One pass files the values in the
//! cells of a grid, and only the few cells that a query lands in are ever sorted.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::kernels::grid::Grid;

const BATCH: usize = 256;
/// A few values are sorted to fit the grid. About one probe's share lands in each end cell.
const MIN_PROBES: usize = 64;
const VALUES_PER_PROBE: usize = 256;
const VALUES_PER_CELL: usize = 2;
/// More would not stay in the second-level cache.
const MAX_CELLS: usize = 1 << 14;
const END: u32 = u32::MAX;

/// A multiset of values with positive weights. NaN is ignored, and -0.0 is 0.0.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WeightedValues {
    /// Values of weight 1.
    pub unit: Vec<f64>,
    pub weighted: Vec<(f64, u64)>,
}

impl WeightedValues {
    pub fn reserve(&mut self, room: usize, unit: bool) {
        if unit { self.unit.reserve_exact(room) } else { self.weighted.reserve_exact(room) }
    }

    fn len(&self) -> usize {
        self.unit.len() + self.weighted.len()
    }

    fn get(&self, index: usize) -> (f64, u64) {
        match self.unit.get(index) {
            Some(&value) => (value, 1),
            None => self.weighted[index - self.unit.len()],
        }
    }
}

/// A distinct value. `start` is the weight below it, and `end` adds its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    pub value: f64,
    pub start: u64,
    pub end: u64,
}

impl Run {
    pub fn weight(&self) -> u64 {
        self.end - self.start
    }
}

pub struct Ranks<'a> {
    sample: &'a WeightedValues,
    /// The weight below each cell, and then the total.
    starts: Vec<u64>,
    /// Each cell's values form a list: `heads` gives the first index, and `links` each next one.
    heads: Vec<u32>,
    links: Vec<u32>,
    /// Where each cell's runs lie in `runs`, once it is sorted.
    sorted: Vec<Range<u32>>,
    runs: Vec<Run>,
    /// The cell of the last query. Queries come mostly in order.
    cursor: usize,
    unsorted: Vec<(f64, u64)>,
}

impl<'a> Ranks<'a> {
    pub fn new(sample: &'a WeightedValues) -> Self {
        let n_cells = (sample.len() / VALUES_PER_CELL).clamp(4, MAX_CELLS);
        let probes = (0..sample.len()).step_by(VALUES_PER_PROBE.min(sample.len() / MIN_PROBES + 1));
        let mut probes: Vec<f64> =
            probes.map(|index| sample.get(index).0).filter(|value| !value.is_nan()).collect();
        probes.sort_unstable_by(f64::total_cmp);
        let grid = Grid::spanning(&probes, n_cells);

        // The extra cell collects NaN.
        let (mut starts, mut heads) = (vec![0; n_cells + 1], vec![END; n_cells + 1]);
        let mut links = vec![END; sample.len()];
        let mut file = |index: usize, link: &mut u32, cell: u32, weight: u64| {
            starts[cell as usize] += weight;
            *link = std::mem::replace(&mut heads[cell as usize], index as u32);
        };
        let (unit_links, weighted_links) = links.split_at_mut(sample.unit.len());
        let mut cells = [0; BATCH];
        for (batch, links) in unit_links.chunks_mut(BATCH).enumerate() {
            grid.locate(&sample.unit[batch * BATCH..], &mut cells);
            for (offset, (link, &cell)) in links.iter_mut().zip(&cells).enumerate() {
                file(batch * BATCH + offset, link, cell, 1);
            }
        }
        for (offset, (link, &(value, weight))) in
            weighted_links.iter_mut().zip(&sample.weighted).enumerate()
        {
            file(sample.unit.len() + offset, link, grid.cell(value), weight);
        }

        let mut below = 0;
        for start in &mut starts {
            below += std::mem::replace(start, below);
        }
        let sorted = vec![0..0; n_cells];
        Self {
            sample,
            starts,
            heads,
            links,
            sorted,
            runs: Vec::new(),
            cursor: 0,
            unsorted: Vec::new(),
        }
    }

    pub fn total(&self) -> u64 {
        self.starts[self.sorted.len()]
    }

    /// The run with `start <= rank < end`. `rank` must be below the total.
    pub fn run_at(&mut self, rank: u64) -> Run {
        while self.starts[self.cursor + 1] <= rank {
            self.cursor += 1;
        }
        while self.starts[self.cursor] > rank {
            self.cursor -= 1;
        }
        let runs = self.runs_in(self.cursor);
        runs[runs.partition_point(|run| run.end <= rank)]
    }

    /// The values on either side of a boundary between runs, or `None` at an end of the sample.
    pub fn around(&mut self, rank: u64) -> Option<[f64; 2]> {
        (0 < rank && rank < self.total()).then(|| [rank - 1, rank].map(|r| self.run_at(r).value))
    }

    /// The runs that weigh at least `floor`, which must be positive, in order.
    pub fn runs_from(&mut self, floor: u64) -> Vec<Run> {
        let mut found = Vec::new();
        for cell in 0..self.sorted.len() {
            if self.starts[cell + 1] - self.starts[cell] >= floor {
                found.extend(self.runs_in(cell).iter().filter(|run| run.weight() >= floor));
            }
        }
        found
    }

    fn runs_in(&mut self, cell: usize) -> &[Run] {
        if self.sorted[cell].is_empty() {
            self.sort(cell);
        }
        &self.runs[self.sorted[cell].start as usize..self.sorted[cell].end as usize]
    }

    fn sort(&mut self, cell: usize) {
        self.unsorted.clear();
        let mut index = self.heads[cell];
        while index != END {
            let (value, weight) = self.sample.get(index as usize);
            match self.unsorted.last_mut() {
                Some(last) if last.0 == value => last.1 += weight,
                _ => self.unsorted.push((value + 0.0, weight)),
            }
            index = self.links[index as usize];
        }
        self.unsorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));

        let (first, mut start) = (self.runs.len() as u32, self.starts[cell]);
        for equal in self.unsorted.chunk_by(|a, b| a.0 == b.0) {
            let end = start + equal.iter().map(|&(_, weight)| weight).sum::<u64>();
            self.runs.push(Run { value: equal[0].0, start, end });
            start = end;
        }
        self.sorted[cell] = first..self.runs.len() as u32;
    }
}
