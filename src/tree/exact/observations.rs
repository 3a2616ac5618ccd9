//! How many independent observations each training row is, as evidence about its levels.
//!
//! Mostly it is one, whatever its weight. Rows with equal features tell the two exceptions. If they
//! nearly always share their target too, they are copies, and together are one observation. If they
//! nearly never share their class, the table has a row for each class, weighted by its count.

use crate::data::{Table, Targets};
use crate::runtime::random::Key;

const NEARLY_ALL: f64 = 0.9;

/// The order puts rows of equal features together, and then those of equal targets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    /// Hashes of the unguarded features, and of the guarded ones.
    features: [u64; 2],
    target: u64,
    number: usize,
}

/// `None` if every row is one observation.
pub fn observations_by_row(
    table: &Table,
    is_guarded: &[bool],
    targets: Targets<'_>,
    weights: Option<&[f64]>,
) -> Option<Vec<f64>> {
    let row = |(number, features)| {
        let target = match targets {
            Targets::Values(values) => f64::to_bits(values.column(0)[number]),
            Targets::Classes(classes) => u16::into(classes[number]),
        };
        Row { features, target, number }
    };
    let mut rows = Vec::from_iter(hashes(table, is_guarded).into_iter().enumerate().map(row));
    rows.retain(|row| weights.is_none_or(|weights| weights[row.number] > 0.0));
    rows.sort_unstable();

    let cells = || rows.chunk_by(|a, b| a.features == b.features);
    let repeated = || cells().filter(|cell| cell.len() > 1);
    let (n_cells, n_repeated) = (cells().count(), repeated().count());
    let nearly_all = |count: usize| count > 0 && count as f64 >= NEARLY_ALL * n_repeated as f64;

    let copies = || repeated().filter(|cell| cell[0].target == cell[cell.len() - 1].target);
    // Where only the guarded columns tell rows apart, equal rows are what shows that they matter.
    let n_cells_unguarded = rows.chunk_by(|a, b| a.features[0] == b.features[0]).count();
    if nearly_all(copies().count()) && 2 * n_cells_unguarded >= n_cells {
        let mut observations = vec![1.0; table.n_rows()];
        for cell in copies() {
            cell.iter().for_each(|row| observations[row.number] = 1.0 / cell.len() as f64);
        }
        return Some(observations);
    }

    let n_tallies = repeated().filter(|cell| cell.is_sorted_by(|a, b| a.target < b.target)).count();
    let is_tallied = matches!(targets, Targets::Classes(_))
        && nearly_all(n_tallies)
        && n_tallies as f64 >= (1.0 - NEARLY_ALL) * n_cells as f64;
    Some(weights.filter(|_| is_tallied)?.iter().map(|weight| weight.max(1.0)).collect())
}

/// Each row's [`Row::features`]. Zeros add nothing, so a sparse column need not visit them.
fn hashes(table: &Table, is_guarded: &[bool]) -> Vec<[u64; 2]> {
    let (mut hashes, mut values) = (vec![[0; 2]; table.n_rows()], vec![0.0; table.n_rows()]);
    for (feature, &is_guarded) in is_guarded.iter().enumerate() {
        let key = Key::new(feature as u64);
        let add = |(row, value): (usize, f64)| {
            let bits = if value.is_nan() { u64::MAX } else { value.to_bits() };
            hashes[row][usize::from(is_guarded)] ^= if value == 0.0 { 0 } else { key.bits(bits) };
        };
        match table.stored(feature) {
            Some(stored) => stored.iter().for_each(add),
            None => {
                table.read(feature, 0, &mut values);
                values.iter().copied().enumerate().for_each(add);
            }
        }
    }
    hashes
}
