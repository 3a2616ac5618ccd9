//! A copy of the few rows that one tree is grown on, so that its cost follows their number.
//!
//! No result depends on whether they are copied, or marked among all the rows.

use rayon::prelude::*;

use super::floats::Floats;
use super::segment_rows::Rows;
use super::set::blank_column;
use crate::data::{BinnedColumn, BlockOutcomes, Codes, PanelCodes, Panels, Targets};
use crate::error::Result;
use crate::kernels::routing::{WORD, keep_marked, mark};

/// A larger share costs more to copy than it saves.
const MOST_SHARE: f64 = 0.5;
/// The bytes of codes that may be copied for each row of the table. Among many more features, the
/// time goes to histograms, which visit only the sample in any case.
const MOST_BYTES: f64 = 32.0;

#[derive(Default)]
pub struct Drawn {
    /// By block of the table: a bit for each row that was drawn.
    marks: Vec<Vec<u64>>,
    /// By block of the table: how many were.
    counts: Vec<usize>,
    /// Their numbers in the table.
    pub numbers: Vec<u32>,
    outcomes: BlockOutcomes,
    /// In the positions of the segment's own. Those that the tree does not read are empty.
    pub floats: Vec<Floats>,
    pub panel_codes: Option<PanelCodes>,
    /// A column is copied when a split first reads it.
    columns: Vec<BinnedColumn>,
    is_copied: Vec<bool>,
}

impl Drawn {
    pub fn is_worthwhile(share: f64, panels: &Panels) -> bool {
        panels.sparse.is_empty()
            && share <= MOST_SHARE
            && share * panels.row_bytes() as f64 <= MOST_BYTES
    }

    /// Copies the rows that `is_drawn` accepts, with those of `floats` that are `wanted`.
    pub fn draw(
        &mut self,
        all: &Rows<'_>,
        is_drawn: impl Fn(usize) -> bool + Copy + Sync,
        (floats, wanted): (&[Floats], &[usize]),
        (panels, codes): (&Panels, &PanelCodes),
    ) -> Result<()> {
        self.marks.resize_with(all.n_blocks(), Vec::new);
        let blocks = all.blocks().zip(&mut self.marks);
        blocks
            .map(|(block, marks)| mark(block, is_drawn, marks))
            .collect_into_vec(&mut self.counts);
        self.numbers.resize(self.counts.iter().sum(), 0);
        let parts = parts_of(&mut self.numbers, &self.counts);
        (all.blocks(), &self.marks, parts).into_par_iter().for_each(|(block, marks, numbers)| {
            let mut numbers = numbers.iter_mut();
            for (first, mut bits) in block.step_by(WORD).zip(marks.iter().copied()) {
                for number in numbers.by_ref().take(bits.count_ones() as usize) {
                    *number = first as u32 + bits.trailing_zeros();
                    bits &= bits - 1;
                }
            }
        });

        let (values, classes) = match all.targets {
            Targets::Values(columns) => (self.gather(columns.iter()), Vec::new()),
            Targets::Classes(classes) => (Vec::new(), self.gather([classes])),
        };
        let (weights, offsets) = (
            all.weights.map(|all| self.gather([all])),
            all.offsets.map(|all| self.gather(all.iter())),
        );
        self.outcomes = BlockOutcomes { values, classes, weights, offsets };
        let copy = |(at, floats): (usize, &Floats)| match wanted.contains(&at) {
            true => Ok(Floats::holding(self.gather(floats.read()?.chunks(all.n_rows)))),
            false => Ok(Floats::holding(Vec::new())),
        };
        self.floats = floats.iter().enumerate().map(copy).collect::<Result<_>>()?;
        self.panel_codes = Some(codes.of_rows(panels, &self.numbers, self.panel_codes.take()));
        self.columns.resize_with(all.columns.len(), blank_column);
        self.is_copied = vec![false; all.columns.len()];
        Ok(())
    }

    /// The drawn rows of each column in turn.
    fn gather<'a, T: Copy + Send + Sync + 'a>(
        &self,
        columns: impl IntoIterator<Item = &'a [T]>,
    ) -> Vec<T> {
        let mut copy = Vec::new();
        for column in columns {
            copy.par_extend(
                self.numbers.par_iter().with_min_len(1 << 14).map(|&row| column[row as usize]),
            );
        }
        copy
    }

    /// Copies these features' codes, unless they are copied already.
    pub fn copy_columns(&mut self, all: &Rows<'_>, features: &[usize]) {
        let mut features = features.to_vec();
        features.retain(|&feature| !std::mem::replace(&mut self.is_copied[feature], true));
        let mut copies = Vec::from_iter(features.iter().map(|&feature| {
            std::mem::replace(&mut self.columns[feature].codes, Codes::Byte(Vec::new()))
        }));
        (&features, &mut copies).into_par_iter().for_each(|(&feature, copy)| {
            match (&all.columns[feature].codes, copy) {
                (Codes::Byte(codes), Codes::Byte(copy)) => {
                    copy.resize(self.numbers.len(), 0);
                    let blocks =
                        (all.blocks(), &self.marks, parts_of(copy, &self.counts)).into_par_iter();
                    blocks
                        .with_min_len(8)
                        .for_each(|(block, marks, copy)| keep_marked(&codes[block], marks, copy));
                }
                (Codes::Wide(codes), copy) => *copy = Codes::Wide(self.gather([&codes[..]])),
                _ => unreachable!("a column keeps its form, and none is sparse"),
            }
        });
        features
            .into_iter()
            .zip(copies)
            .for_each(|(feature, copy)| self.columns[feature].codes = copy);
    }

    pub fn rows(&self) -> Rows<'_> {
        let n_rows = self.numbers.len();
        Rows {
            first_row: 0,
            n_rows,
            block_rows: super::partition::block_rows(n_rows),
            table: None,
            columns: &self.columns,
            targets: self.outcomes.targets(n_rows),
            weights: self.outcomes.weights.as_deref(),
            offsets: self.outcomes.offsets(n_rows),
        }
    }
}

fn parts_of<'a, T>(mut all: &'a mut [T], lens: &[usize]) -> Vec<&'a mut [T]> {
    lens.iter().map(|&len| all.split_off_mut(..len).expect("the parts make up the whole")).collect()
}
