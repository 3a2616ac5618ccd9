//! A sparse table against its dense copy.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;

use crate::data::binning::testing::{plain_codes, widened};
use crate::data::*;
use crate::runtime::{Monitor, Workers, pool, random::Key};
use crate::testing::{awkward_float, seeded};

fn sparse_table(columns: &[Vec<f64>]) -> Table {
    let (mut starts, mut rows, mut values) = (vec![0], Vec::new(), Vec::new());
    for column in columns {
        for (row, &value) in (0i64..).zip(column).filter(|(_, value)| value.to_bits() != 0) {
            rows.push(row);
            values.push(value);
        }
        starts.push(rows.len() as i64);
    }
    let integers = |values: Vec<i64>| {
        let bits = values.into_iter().map(|value| f64::from_bits(value as u64));
        Chunk { element: Element::I64, ..Chunk::owning(bits.collect()) }
    };
    let (shape, values) = ([columns[0].len(), columns.len()], Chunk::owning(values));
    let matrix = SparseMatrix::new(shape, Axis::Columns, &integers(starts), integers(rows), values);
    Table::learn_sparse(Arc::new(matrix.unwrap()), &[], Workers::Inline).unwrap()
}

/// Checks both forms, and returns the bins and which columns each form left sparse.
fn bin_both(
    columns: &[Vec<f64>],
    weights: Option<&[f64]>,
    max_bin: usize,
) -> (Binning, [Vec<bool>; 2]) {
    let monitor = &Monitor::default();
    let tables = [Table::from_numbers(columns.to_vec()), sparse_table(columns)];
    pool(3).unwrap().install(|| {
        let [binning, other] =
            tables.each_ref().map(|table| Binning::fit(table, weights, max_bin, monitor).unwrap());
        assert_eq!(format!("{binning:?}"), format!("{other:?}"));
        let are_sparse = tables.each_ref().map(|table| {
            let encoded = binning.encode(table, monitor).unwrap();
            for ((column, bins), values) in encoded.iter().zip(&binning.features).zip(columns) {
                assert!(plain_codes(bins, values) == widened(&column.codes, values.len()));
                assert_eq!(column.has_missing, values.iter().any(|value| value.is_nan()));
            }
            encoded.iter().map(|column| matches!(column.codes, Codes::Sparse(_))).collect()
        });
        (binning, are_sparse)
    })
}

/// A share of the rows have distinct values of either sign, and the rest have `usual`.
fn column(n_rows: u64, share: f64, usual: f64, seed: u64) -> Vec<f64> {
    let draws = (0..n_rows).map(|row| Key::new(seed).uniform(row) / share);
    draws.map(|draw| if draw < 1.0 { draw - 0.3 } else { usual }).collect()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn small_tables_have_the_same_bins_and_codes(
        rows in vec((awkward_float(), 0.0..1.0, prop_oneof![Just(0.0), 0.0..3.0]), 1..900),
        weighted: bool,
        max_bin in prop_oneof![2..40usize, Just(256)],
    ) {
        let keep = |share: f64| rows.iter().map(|row| if row.1 < share { row.0 } else { 0.0 }).collect();
        let weights: Vec<f64> = rows.iter().map(|row| row.2).collect();
        bin_both(&[0.0, 0.02, 0.1, 0.5, 1.0].map(keep), weighted.then_some(&weights), max_bin);
    }
}

#[test]
fn rare_values_fill_their_bins_in_a_sampled_table() {
    let n_rows = 600_000;
    let shapes = [(0.001, 0.0), (0.001, f64::NAN), (0.01, 0.0), (0.5, 0.0), (0.0008, 1.0)];
    let columns = shapes.map(|(share, usual)| column(n_rows, share, usual, 1));
    let weights: Vec<f64> = (0..n_rows).map(|row| (row % 5) as f64 / 3.0).collect();
    for weights in [None, Some(&weights[..])] {
        let (binning, _) = bin_both(&columns, weights, 256);
        let n_bins: Vec<_> = binning.features.iter().map(FeatureBins::n_bins).collect();
        assert_eq!(n_bins[..4], [256, 255, 256, 256]);
    }
}

#[test]
fn dense_columns_become_sparse_only_if_they_repay_a_panel() {
    let shapes = [(0.02, 0.0), (0.02, f64::NAN), (0.2, 0.0), (0.02, 0.6)];
    let expected = [true, true, false, false];
    for (copies, max_bin) in [(1, 256), (20, 256), (20, 1000)] {
        let make = |at: usize| column(20_000, shapes[at % 4].0, shapes[at % 4].1, at as u64);
        let columns: Vec<_> = (0..4 * copies).map(make).collect();
        let (_, [from_dense, from_sparse]) = bin_both(&columns, None, max_bin);
        assert_eq!(from_sparse, expected.repeat(copies));
        assert_eq!(from_dense, expected.map(|sparse| sparse && copies > 1).repeat(copies));
    }
}
