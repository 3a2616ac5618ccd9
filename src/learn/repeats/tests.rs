use proptest::prelude::*;

use super::*;
use crate::data::Table;
use crate::testing::{seeded, uniform};

fn repeats_of(columns: Vec<Vec<f64>>, targets: &[f64], weights: Option<&[f64]>) -> Repeats {
    let table = Table::from_numbers(columns);
    let ids = numeric_ids(&table, Workers::Inline).unwrap();
    find(Examples::new(&table, Targets::numbers(targets), weights), &ids, Workers::Inline).unwrap()
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn copies_of_measurements_point_at_their_first_row(
        picks in prop::collection::vec(0..200usize, 2..300),
        n_columns in 1..12u64,
    ) {
        let picked = |seed| Vec::from_iter(picks.iter().map(|&at| uniform(200, seed)[at]));
        let row_numbers = Vec::from_iter((0..picks.len()).map(|row| row as f64));
        let columns = (0..n_columns).map(picked).chain([row_numbers]).collect();
        let found = repeats_of(columns, &picked(99), None);
        let first = |pick| picks.iter().position(|own| own == pick).unwrap() as u32;
        let units = found.units.unwrap_or_else(|| (0..picks.len() as u32).collect());
        prop_assert_eq!(units, Vec::from_iter(picks.iter().map(first)));
        prop_assert_eq!(found.ids, [n_columns as usize]);
    }
}

#[test]
fn the_rows_of_a_full_grid_stand_alone() {
    let digits = |seed, base: f64| uniform(3000, seed).iter().map(|x| (x * base).floor()).collect();
    let found = repeats_of(vec![digits(1, 12.0), digits(2, 12.0)], &digits(3, 2.0), None);
    assert_eq!((found.grain, found.units), (Grain::Row, None));
}

#[test]
fn counts_are_recovered_from_their_shares() {
    let (cells, targets) = (vec![0.0, 0.0, 1.0, 1.0], [0.0, 1.0, 0.0, 1.0]);
    let counts = [42.0, 63.0, 100.0, 95.0];
    let found = repeats_of(vec![cells], &targets, Some(&counts.map(|count| count / 300.0)));
    assert_eq!(found.counts.unwrap(), counts);
}

#[test]
fn both_zeros_are_equal_and_so_are_all_missing_values() {
    let columns = vec![vec![0.0, -0.0, f64::NAN, -f64::NAN, 0.5], vec![1.5, 1.5, 2.5, 2.5, 3.5]];
    let table = Table::from_numbers(columns);
    let hashes = hash_rows(&table, &[0, 1], Workers::Inline).unwrap();
    assert_eq!(Numbering::of(hashes).numbers, [0, 0, 1, 1, 2]);
}
