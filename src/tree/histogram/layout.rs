//! Where each feature's bins lie in a node's histogram, and the memory that holds them.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

use bytemuck::{Pod, Zeroable};

use super::Listed;
use crate::data::{CELL_GROUP, Field, Panel, Panels, SparsePanel};
use crate::kernels::cell::Cell;
use crate::kernels::histogram::{ROW_BYTES, RowCodes};
use crate::kernels::vectorised;
use crate::runtime;
use crate::tree::FeatureSet;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u64; 8]);

/// Unused histograms of one size. Reusing the latest spares a page fault and finds it in cache.
#[derive(Default)]
pub struct Spares(runtime::Spares<Vec<CacheLine>>);

/// The features of one panel that a tree may use.
pub struct Part<'a> {
    /// Among the panels of its own kind.
    pub panel_index: usize,
    storage: Storage<'a>,
    spares: &'a Spares,
    /// In a dense panel, each feature and its cells: one for each code, then padding.
    pub features: Vec<(usize, Range<usize>)>,
    /// The codes that are read from a row of a dense panel. Each has a stride of cells.
    pub n_fields: usize,
    /// The fields that hold several features, whose own cells come after those of all the fields.
    joints: Vec<Joint>,
    n_cells: usize,
}

struct Joint {
    cells: Range<usize>,
    /// Each digit's number of codes and, if the tree uses its feature, where that one's cells start.
    digits: Vec<(usize, Option<usize>)>,
}

enum Storage<'a> {
    Dense { panel: &'a Panel, selection: Option<[u8; ROW_BYTES]> },
    Sparse(&'a SparsePanel),
}

/// A node's histogram has one part for each panel in use.
pub struct Layout<'a> {
    pub parts: Vec<Part<'a>>,
}

impl<'a> Layout<'a> {
    /// `spares` has an entry for each panel.
    pub fn new(panels: &'a Panels, spares: &'a [Spares], used: &FeatureSet) -> Self {
        let size = |panel: &Panel| panel.fields.len() * panel.stride;
        let dense = |(panel_index, panel): (usize, &'a Panel)| {
            // Most panels of a wide table are like its first, and take turns with the same memory.
            let is_usual = size(panel) == size(&panels.dense[0]);
            let spares = &spares[if is_usual { 0 } else { panel_index }];
            let is_used = |field: &Field| field.iter().any(|&(feature, _)| used.contains(feature));
            let n_fields = panel.fields.iter().filter(|field| is_used(field)).count();
            let (mut features, mut joints) = (Vec::new(), Vec::new());
            let (mut selection, mut n_cells) = ([0; ROW_BYTES], n_fields * panel.stride);
            let fields = panel.fields.iter().enumerate().filter(|(_, field)| is_used(field));
            for (index, (position, field)) in fields.enumerate() {
                for byte in 0..panel.code_bytes {
                    selection[index * panel.code_bytes + byte] =
                        (position * panel.code_bytes + byte) as u8;
                }
                let start = index * panel.stride;
                if let [(feature, n_codes)] = field[..] {
                    features.push((feature, start..start + n_codes.next_multiple_of(CELL_GROUP)));
                    continue;
                }
                let place = |&(feature, n_codes): &(usize, usize)| {
                    let own = used.contains(feature).then(|| {
                        let first = n_cells;
                        n_cells += n_codes.next_multiple_of(CELL_GROUP);
                        features.push((feature, first..n_cells));
                        first
                    });
                    (n_codes, own)
                };
                let len: usize = field.iter().map(|&(_, n_codes)| n_codes).product();
                joints.push(Joint {
                    cells: start..start + len,
                    digits: field.iter().map(place).collect(),
                });
            }
            let selection = (n_fields < panel.fields.len()).then_some(selection);
            let storage = Storage::Dense { panel, selection };
            (n_fields > 0).then_some(Part {
                panel_index,
                storage,
                spares,
                features,
                n_fields,
                joints,
                n_cells,
            })
        };
        let sparse = |(panel_index, (panel, spares)): (_, (&'a SparsePanel, _))| Part {
            panel_index,
            storage: Storage::Sparse(panel),
            spares,
            features: Vec::new(),
            n_fields: 0,
            joints: Vec::new(),
            n_cells: panel.owners.len(),
        };
        let sparse =
            panels.sparse.iter().zip(&spares[panels.dense.len()..]).enumerate().map(sparse);
        let dense = panels.dense.iter().enumerate().filter_map(dense);
        Self { parts: dense.chain(sparse).collect() }
    }
}

impl Part<'_> {
    pub fn n_cells(&self) -> usize {
        self.n_cells
    }

    /// Whether it is a dense panel with all of its fields.
    pub fn is_whole_panel(&self) -> bool {
        matches!(self.storage, Storage::Dense { selection: None, .. })
    }

    pub fn as_sparse(&self) -> Option<&SparsePanel> {
        if let Storage::Sparse(panel) = self.storage { Some(panel) } else { None }
    }

    /// The panel of a [`Histogram::Listed`].
    pub fn sparse_panel(&self) -> &SparsePanel {
        self.as_sparse().expect("only a sparse panel's cells are listed")
    }

    /// The features, by position.
    pub fn members(&self) -> impl Iterator<Item = usize> {
        let sparse = self.as_sparse().into_iter().flat_map(|panel| &panel.features);
        self.features.iter().map(|(feature, _)| *feature).chain(sparse.map(|member| member.feature))
    }

    /// How the kernel should read a dense part from its panel's bytes.
    pub fn codes<'b>(&self, bytes: &'b [u8]) -> RowCodes<'b> {
        let Storage::Dense { panel, selection } = self.storage else {
            unreachable!("a sparse part has no rows of codes")
        };
        RowCodes {
            bytes,
            row_stride: panel.row_stride(),
            selection,
            n_features: self.n_fields,
            wide_stride: (panel.code_bytes == 2).then_some(panel.stride),
        }
    }

    /// Lets `add` add rows to the fields' cells, and adds the joint ones to those of their features.
    pub fn through_joint_cells<C: Cell>(&self, cells: &mut [C], add: impl FnOnce(&mut [C])) {
        self.joints.iter().for_each(|joint| cells[joint.cells.clone()].fill(C::default()));
        add(cells);
        let (fields, features) =
            cells.split_at_mut(self.joints.last().map_or(0, |last| last.cells.end));
        let skipped = fields.len();
        vectorised!(for joint in &self.joints {
            // Each digit in turn is summed out, which leaves the joint cells of the later ones.
            let mut left = &mut fields[joint.cells.clone()];
            for &(n_codes, start) in &joint.digits {
                let run = left.len() / n_codes;
                if let Some(start) = start {
                    for (sum, cells) in
                        features[start - skipped..].iter_mut().zip(left.chunks_exact(run))
                    {
                        let mut own = *sum;
                        for &cell in cells {
                            own += cell;
                        }
                        *sum = own;
                    }
                }
                let (first, others) = left.split_at_mut(run);
                for cells in others.chunks_exact(run) {
                    for (sum, &cell) in first.iter_mut().zip(cells) {
                        *sum += cell;
                    }
                }
                left = first;
            }
        });
    }

    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.features
            .iter()
            .map(|(_, span)| span.clone())
            .chain(self.as_sparse().map(|_| 0..self.n_cells()))
    }

    pub fn zeroed<C: Cell>(&self) -> Cells<'_, C> {
        let mut lines = self.spares.0.take();
        let needed = (self.n_cells() * size_of::<C>()).div_ceil(size_of::<CacheLine>());
        if lines.len() < needed {
            lines = vec![CacheLine::zeroed(); needed];
        }
        let mut cells = Cells { lines, spares: self.spares, cells: PhantomData };
        // One long run is cleared without being fetched first.
        if 2 * self.spans().map(|span| span.len()).sum::<usize>() > self.n_cells() {
            cells[..self.n_cells()].fill(C::default());
        } else {
            self.spans().for_each(|span| cells[span].fill(C::default()));
        }
        cells
    }

    pub fn add<C: Cell>(&self, sum: &mut [C], more: &[C]) {
        vectorised!(for span in self.spans() {
            for (sum, &more) in sum[span.clone()].iter_mut().zip(&more[span]) {
                *sum += more;
            }
        });
    }
}

/// One node's sums for one [`Part`], in the form that goes with its panel.
pub enum Histogram<'a, C> {
    Dense(Cells<'a, C>),
    Listed(Listed<C>),
}

impl<C: Cell> Histogram<'_, C> {
    pub fn dense_mut(&mut self) -> &mut [C] {
        let Self::Dense(cells) = self else { unreachable!("a part keeps its form") };
        cells
    }

    pub fn listed_mut(&mut self) -> &mut Listed<C> {
        let Self::Listed(listed) = self else { unreachable!("a part keeps its form") };
        listed
    }
}

/// All the cells of one [`Part`]. Those that it does not use hold anything.
pub struct Cells<'a, C> {
    lines: Vec<CacheLine>,
    spares: &'a Spares,
    cells: PhantomData<C>,
}

impl<C: Cell> Deref for Cells<'_, C> {
    type Target = [C];

    fn deref(&self) -> &[C] {
        bytemuck::cast_slice(&self.lines)
    }
}

impl<C: Cell> DerefMut for Cells<'_, C> {
    fn deref_mut(&mut self) -> &mut [C] {
        bytemuck::cast_slice_mut(&mut self.lines)
    }
}

impl<C> Drop for Cells<'_, C> {
    fn drop(&mut self) {
        self.spares.0.give(std::mem::take(&mut self.lines));
    }
}
