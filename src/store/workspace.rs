//! What one output of one tree holds for each row of a segment. Its passes are parallel over blocks.

use std::ops::{Add, Range};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::drawn::Drawn;
use super::groups::Groups;
use super::segment_rows::Rows;
use crate::kernels::cell::{Packed, RowCells};
use crate::kernels::{Buffer, stream, vectorised};
use crate::tree::fixed_point::{Scale, Sizes, Totals};

/// Rows taken from their scores to their cells at once, in the first-level cache.
pub const TILE_ROWS: usize = 1024;

/// Writes the weighted gradients and Hessians of some of a segment's rows.
pub type Writer<'a> = dyn Fn(Range<usize>, &mut [f64], &mut [f64]) + Sync + 'a;

#[derive(Default)]
pub struct Workspace {
    pub derivatives: Derivatives,
    pub groups: Groups,
    pub drawn: Drawn,
}

/// Weighted gradients and Hessians in fixed point. Zero for a row outside the sample.
#[derive(Default)]
pub struct Derivatives {
    n_rows: usize,
    /// The gradients, the Hessians and the packed cells, one after another.
    words: Option<Buffer<i64>>,
}

/// How a segment's derivatives are filled.
#[derive(Clone, Copy)]
pub struct Filling<'a> {
    pub scale: Scale,
    /// The rows' weights, if they are counts.
    pub repeats: Option<&'a [f64]>,
    /// What is a negligible size, if the rows are to be measured.
    pub negligible: Option<f64>,
    /// Whether any row may have no Hessian, and so be outside the sample.
    pub may_drop: bool,
    /// Whether other threads read the packed cells.
    pub is_shared: bool,
}

/// What a pass finds out about the gradients and Hessians.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Measures {
    pub sizes: [Sizes; 2],
    pub totals: Totals,
    pub n_sampled: usize,
}

impl Add for Measures {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            sizes: [0, 1].map(|part| self.sizes[part] + other.sizes[part]),
            totals: self.totals + other.totals,
            n_sampled: self.n_sampled + other.n_sampled,
        }
    }
}

pub fn scale_rows(gradients: &mut [f64], hessians: &mut [f64], factors: impl Iterator<Item = f64>) {
    vectorised!(
        for ((gradient, hessian), factor) in gradients.iter_mut().zip(hessians).zip(factors) {
            *gradient *= factor;
            *hessian *= factor;
        }
    );
}

impl Derivatives {
    /// The distance between the parts. Each starts on a cache line, in another cache set.
    fn stride(&self) -> usize {
        self.n_rows.next_multiple_of(8) + 8 * 17
    }

    fn parts(&self) -> [&[i64]; 3] {
        let words = self.words.as_deref().expect("derivatives are filled before they are read");
        [0, 1, 2].map(|part| &words[part * self.stride()..][..self.n_rows])
    }

    fn parts_mut(&mut self, n_rows: usize) -> [&mut [i64]; 3] {
        self.n_rows = n_rows;
        let stride = self.stride();
        self.words.take_if(|words| words.len() < 3 * stride);
        let mut parts =
            self.words.get_or_insert_with(|| Buffer::zeroed(3 * stride)).chunks_mut(stride);
        [(); 3].map(|()| &mut parts.next().expect("there are three parts")[..n_rows])
    }

    pub fn cells(&self) -> RowCells<'_> {
        let [gradients, hessians, packed] = self.parts();
        RowCells { gradients, hessians, packed: bytemuck::cast_slice(packed) }
    }

    /// Rounds what `write` gives for each row. Any `groups` begin a tree with these rows' sample.
    pub fn fill(
        &mut self,
        rows: &Rows<'_>,
        groups: Option<&mut Groups>,
        filling: Filling<'_>,
        write: &Writer<'_>,
    ) -> Measures {
        let mut groups =
            Vec::from_iter(groups.into_iter().flat_map(|own| own.restart(rows)).map(Some));
        groups.resize_with(rows.n_blocks(), || None);
        let [gradients, hessians, packed] =
            self.parts_mut(rows.n_rows).map(|part| part.par_chunks_mut(rows.block_rows));
        let blocks = (rows.blocks(), gradients, hessians, packed, groups).into_par_iter();
        let measures = blocks.map(|(block, gradients, hessians, packed, group)| {
            let mut staged = filling.is_shared.then_some([Packed::default(); TILE_ROWS]);
            let of_tile = |start: usize| {
                let own = start..block.len().min(start + TILE_ROWS);
                let tile = block.start + own.start..block.start + own.end;
                let packed: &mut [Packed] = bytemuck::cast_slice_mut(&mut packed[own.clone()]);
                let fine = [&mut gradients[own.clone()], &mut hessians[own]];
                let Some(staged) = &mut staged else {
                    return filling.fill(tile, write, fine, packed);
                };
                let measures = filling.fill(tile, write, fine, &mut staged[..packed.len()]);
                stream(&staged[..packed.len()], packed);
                measures
            };
            let measures = (0..block.len())
                .step_by(TILE_ROWS)
                .map(of_tile)
                .fold(Measures::default(), Add::add);
            let hessians = filling.may_drop.then_some(&*hessians);
            Measures {
                n_sampled: group.map_or(0, |group| group.restart(block, hessians)),
                ..measures
            }
        });
        measures.reduce(Measures::default, Add::add)
    }
}

impl Filling<'_> {
    /// The floats are written where their integers go.
    fn fill(
        self,
        tile: Range<usize>,
        write: &Writer<'_>,
        [gradients, hessians]: [&mut [i64]; 2],
        packed: &mut [Packed],
    ) -> Measures {
        let floats = bytemuck::cast_slice_mut::<i64, f64>;
        write(tile.clone(), floats(gradients), floats(hessians));
        let measure =
            |negligible| self.scale.measure(floats(gradients), floats(hessians), negligible);
        let sizes = self.negligible.map(measure).unwrap_or_default();
        let totals =
            self.scale.round(gradients, hessians, self.repeats.map(|all| &all[tile]), packed);
        Measures { sizes, totals, n_sampled: 0 }
    }
}
