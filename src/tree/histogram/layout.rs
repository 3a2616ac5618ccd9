//! Where each feature's bins lie in a node's histogram, and the memory that holds them.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytemuck::{Pod, Zeroable};

use crate::data::{CELL_GROUP, Panel};
use crate::kernels::cell::Cell;
use crate::kernels::histogram::{ROW_BYTES, RowCodes};
use crate::kernels::vectorised;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u64; 8]);

/// One panel's unused histograms. Reusing the latest spares a page fault and finds it in cache.
#[derive(Default)]
pub struct Spares(Mutex<Vec<Vec<CacheLine>>>);

impl Spares {
    fn lock(&self) -> MutexGuard<'_, Vec<Vec<CacheLine>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The features of one panel that a tree may use.
pub struct Part<'a> {
    pub panel_index: usize,
    panel: &'a Panel,
    spares: &'a Spares,
    /// Each feature and its cells: one for each code, then padding.
    pub features: Vec<(usize, Range<usize>)>,
    selection: Option<[u8; ROW_BYTES]>,
}

/// A node's histogram has one part for each panel in use.
pub struct Layout<'a> {
    pub parts: Vec<Part<'a>>,
}

impl<'a> Layout<'a> {
    pub fn new(
        panels: &'a [Panel],
        spares: &'a [Spares],
        n_codes: &[usize],
        used: impl Fn(usize) -> bool,
    ) -> Self {
        let part = |(panel_index, (panel, spares)): (usize, (&'a Panel, &'a Spares))| {
            let (mut features, mut selection) = (Vec::new(), [0; ROW_BYTES]);
            for (position, &feature) in
                panel.features.iter().enumerate().filter(|&(_, &feature)| used(feature))
            {
                for byte in 0..panel.code_bytes {
                    selection[features.len() * panel.code_bytes + byte] =
                        (position * panel.code_bytes + byte) as u8;
                }
                let start = features.len() * panel.stride;
                features
                    .push((feature, start..start + n_codes[feature].next_multiple_of(CELL_GROUP)));
            }
            let selection = (features.len() < panel.features.len()).then_some(selection);
            (!features.is_empty()).then_some(Part {
                panel_index,
                panel,
                spares,
                features,
                selection,
            })
        };
        Self { parts: panels.iter().zip(spares).enumerate().filter_map(part).collect() }
    }
}

impl Part<'_> {
    pub fn n_cells(&self) -> usize {
        self.features.len() * self.panel.stride
    }

    /// How the kernel should read this part from its panel's bytes.
    pub fn codes<'b>(&self, bytes: &'b [u8]) -> RowCodes<'b> {
        RowCodes {
            bytes,
            row_stride: self.panel.row_stride(),
            selection: self.selection,
            n_features: self.features.len(),
            wide_stride: (self.panel.code_bytes == 2).then_some(self.panel.stride),
        }
    }

    pub fn empty_histogram<C: Cell>(&self) -> Histogram<'_, C> {
        let mut lines = self.spares.lock().pop().unwrap_or_default();
        let needed = (self.n_cells() * size_of::<C>()).div_ceil(size_of::<CacheLine>());
        if lines.len() < needed {
            lines = vec![CacheLine::zeroed(); needed];
        }
        let mut histogram = Histogram { lines, spares: self.spares, cells: PhantomData };
        for (_, cells) in &self.features {
            histogram[cells.clone()].fill(C::default());
        }
        histogram
    }

    pub fn add<C: Cell>(&self, sum: &mut [C], more: &[C]) {
        vectorised!(for (_, cells) in &self.features {
            for (sum, &more) in sum[cells.clone()].iter_mut().zip(&more[cells.clone()]) {
                *sum += more;
            }
        });
    }
}

/// The cells of one [`Part`]. Those outside its features' ranges hold anything.
pub struct Histogram<'a, C> {
    lines: Vec<CacheLine>,
    spares: &'a Spares,
    cells: PhantomData<C>,
}

impl<C: Cell> Deref for Histogram<'_, C> {
    type Target = [C];

    fn deref(&self) -> &[C] {
        bytemuck::cast_slice(&self.lines)
    }
}

impl<C: Cell> DerefMut for Histogram<'_, C> {
    fn deref_mut(&mut self) -> &mut [C] {
        bytemuck::cast_slice_mut(&mut self.lines)
    }
}

impl<C> Drop for Histogram<'_, C> {
    fn drop(&mut self) {
        self.spares.lock().push(std::mem::take(&mut self.lines));
    }
}
