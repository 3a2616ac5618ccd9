//! Computes derived columns for a tile of rows, reading each source once.

use std::ops::Range;

use super::Derived;
use crate::data::Table;

/// The plan for some of a list's columns. If none is wanted, it holds and does nothing.
#[derive(Default)]
pub struct Deriver {
    items: Vec<Derived>,
    sources: Vec<usize>,
    /// For each feature and derived column, one more than its place in a tile, or 0.
    places: Vec<u32>,
    n_places: usize,
}

#[derive(Default)]
pub struct DerivedTile {
    rows: Range<usize>,
    /// Of shape (places, rows): the sources, then the items' columns.
    values: Vec<f64>,
    keys: Vec<u64>,
}

impl Deriver {
    /// `wanted` numbers columns as trees do, and may name plain features too.
    pub fn new(
        n_features: usize,
        derived: &[Derived],
        wanted: impl IntoIterator<Item = usize>,
    ) -> Self {
        if derived.is_empty() {
            return Self::default();
        }
        let mut is_wanted = vec![false; n_features + Derived::total_width(derived)];
        wanted.into_iter().for_each(|feature| is_wanted[feature] = true);
        let (mut items, mut columns) = (Vec::new(), Vec::new());
        for (item, own) in Derived::numbered(derived, n_features) {
            if is_wanted[own.clone()].contains(&true) {
                items.push(item.clone());
                columns.extend(own);
            }
        }
        let mut sources: Vec<_> = items.iter().flat_map(Derived::sources).collect();
        sources.sort_unstable();
        sources.dedup();
        let mut places = vec![0; is_wanted.len()];
        (1..).zip(sources.iter().chain(&columns)).for_each(|(place, &at)| places[at] = place);
        Self { n_places: sources.len() + columns.len(), items, sources, places }
    }

    /// The features that the wanted columns are computed from, in increasing order.
    pub fn sources(&self) -> &[usize] {
        &self.sources
    }

    /// Moves the tile to some rows, of which there is at least one.
    pub fn fill(&self, table: &Table, rows: Range<usize>, tile: &mut DerivedTile) {
        tile.rows = rows.clone();
        if self.items.is_empty() {
            return;
        }
        let n_rows = rows.len();
        tile.values.resize(self.n_places * n_rows, 0.0);
        let (sources, mut rest) = tile.values.split_at_mut(self.sources.len() * n_rows);
        self.read_sources(table, rows.clone(), sources);
        let source = |feature: usize| {
            let end = self.places[feature] as usize * n_rows;
            &sources[end - n_rows..end]
        };
        for item in &self.items {
            let out;
            (out, rest) = rest.split_at_mut(item.width() * n_rows);
            item.evaluate((table, rows.clone()), source, &mut tile.keys, out);
        }
    }

    /// The tile's values of a wanted derived column or of a source, and otherwise `None`.
    #[inline]
    pub fn column<'a>(&self, feature: usize, tile: &'a DerivedTile) -> Option<&'a [f64]> {
        let place = self.places.get(feature)?.checked_sub(1)? as usize;
        Some(&tile.values[place * tile.rows.len()..][..tile.rows.len()])
    }

    /// As [`Table::read`] on the tile's rows, for any feature or wanted derived column.
    #[inline]
    pub fn read(&self, table: &Table, feature: usize, tile: &DerivedTile, out: &mut [f64]) {
        match self.column(feature, tile) {
            Some(values) => out.copy_from_slice(values),
            None => table.read(feature, tile.rows.start, out),
        }
    }

    fn read_sources(&self, table: &Table, rows: Range<usize>, out: &mut [f64]) {
        let matrix = table.sparse_rows(self.sources.len());
        if let Some(matrix) = matrix {
            out.fill(table.absent());
            matrix.for_each_in_rows(rows.clone(), |row, feature, value| {
                if let Some(place) = self.places[feature].checked_sub(1) {
                    out[place as usize * rows.len() + row - rows.start] = value;
                }
            });
        }
        for (&feature, column) in self.sources.iter().zip(out.chunks_exact_mut(rows.len())) {
            let is_read = matrix.is_some_and(|matrix| {
                feature < matrix.n_columns() && table.schema().features[feature].is_plain_number()
            });
            if !is_read {
                table.read(feature, rows.start, column);
            }
        }
    }
}
