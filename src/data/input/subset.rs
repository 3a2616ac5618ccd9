//! Copies of some of a table's rows, which can be joined and sent to other workers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::data::binning::tiles::TILE_ROWS;
use crate::data::input::column::Column;
use crate::data::{Chunk, FreeText, Schema, Table};
use crate::error::Result;
use crate::runtime::Workers;

#[derive(Default, Serialize, Deserialize)]
pub struct Subset {
    columns: Vec<Copied>,
}

#[derive(Serialize, Deserialize)]
struct Copied {
    values: Values,
    /// Those of a text.
    strings: Vec<Option<Box<str>>>,
}

/// In 16 or 32 bits while that loses nothing.
#[derive(Serialize, Deserialize)]
enum Values {
    /// Small whole numbers, such as the codes of levels. The largest stands for a missing value.
    Short(Vec<u16>),
    Narrow(Vec<f32>),
    Wide(Vec<f64>),
}

impl Values {
    fn extend(&mut self, more: &[f64]) {
        let is_narrow = |&value: &f64| value.is_nan() || f64::from(value as f32) == value;
        let short = |&value: &f64| if value.is_nan() { u16::MAX } else { value as u16 };
        let is_short =
            |value: &f64| value.is_nan() || widen(short(value)).to_bits() == value.to_bits();
        match self {
            Self::Short(own) if more.iter().all(is_short) => own.extend(more.iter().map(short)),
            Self::Short(own) => {
                *self = Self::Narrow(own.iter().map(|&code| widen(code) as f32).collect());
                self.extend(more);
            }
            Self::Narrow(own) if more.iter().all(is_narrow) => {
                own.extend(more.iter().map(|&value| value as f32));
            }
            Self::Narrow(_) => *self = Self::Wide([&self.widened(), more].concat()),
            Self::Wide(own) => own.extend(more),
        }
    }

    fn widened(&self) -> Vec<f64> {
        match self {
            Self::Short(codes) => codes.iter().copied().map(widen).collect(),
            Self::Narrow(values) => values.iter().map(|&value| value.into()).collect(),
            Self::Wide(values) => values.clone(),
        }
    }
}

fn widen(code: u16) -> f64 {
    if code == u16::MAX { f64::NAN } else { code.into() }
}

impl Subset {
    /// Appends some increasing rows of a table.
    pub fn add(&mut self, table: &Table, rows: &[u32], workers: Workers) -> Result<()> {
        let empty = || Copied { values: Values::Short(Vec::new()), strings: Vec::new() };
        self.columns.resize_with(table.n_features(), empty);
        let copy = |(feature, column): (usize, &mut Copied)| {
            let (mut tile, mut taken) = ([0.0; TILE_ROWS], Vec::with_capacity(rows.len()));
            for near in rows.chunk_by(|a, b| a / TILE_ROWS as u32 == b / TILE_ROWS as u32) {
                let (first, last) = (near[0], near[near.len() - 1]);
                table.read(feature, first as usize, &mut tile[..=(last - first) as usize]);
                taken.extend(near.iter().map(|row| tile[(row - first) as usize]));
            }
            column.values.extend(&taken);
            if table.schema().features[feature].is_free_text() {
                let text = |&row: &u32| Some(table.free_text(feature)?.get(row as usize)?.into());
                column.strings.extend(rows.iter().map(text));
            }
            Ok(())
        };
        workers.map(self.columns.iter_mut().enumerate(), copy).map(drop)
    }

    pub fn append(&mut self, later: Self) {
        if self.columns.is_empty() {
            return self.columns = later.columns;
        }
        for (own, more) in self.columns.iter_mut().zip(later.columns) {
            own.values.extend(&more.values.widened());
            own.strings.extend(more.strings);
        }
    }

    pub fn into_table(self, schema: Arc<Schema>) -> Table {
        let n_rows = self.columns.first().map_or(0, |column| column.values.widened().len());
        let (mut columns, mut texts) = (Vec::new(), Vec::new());
        for (at, Copied { values, strings }) in self.columns.into_iter().enumerate() {
            texts.extend((!strings.is_empty()).then(|| (at, FreeText::Owned(strings.into()))));
            columns.push(match values {
                Values::Short(codes) => Column::ShortCodes(codes),
                Values::Narrow(values) => {
                    Column::borrowing([Chunk::of_f32(Arc::new(values))], None)
                }
                Values::Wide(values) => Column::borrowing([Chunk::owning(values)], None),
            });
        }
        Table::from_columns(schema, columns, n_rows).with_strings(texts)
    }
}
