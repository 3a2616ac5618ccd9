//! Shared by tests.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::data::{FeatureKind, Labels, Schema, Table};
use crate::runtime::random::Key;

/// The same cases on every run.
pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(0);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Floats of every kind, with many ties and many that are next to each other.
pub fn awkward_float() -> impl Strategy<Value = f64> {
    let special = vec![0.0, 5e-324, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NAN];
    let magnitude = prop_oneof![
        proptest::sample::select(special),
        (0..6).prop_map(f64::from),
        (0..6u64).prop_map(|steps| f64::from_bits(1f64.to_bits() + steps)),
        0.0..10.0,
        any::<u64>().prop_map(f64::from_bits),
    ];
    (magnitude, any::<bool>()).prop_map(|(value, negative)| if negative { -value } else { value })
}

/// Draws from 0 to 1.
pub fn uniform(n_rows: usize, seed: u64) -> Vec<f64> {
    (0..n_rows as u64).map(|row| Key::new(seed).uniform(row)).collect()
}

/// A feature for each entry: a category with that many levels, or a number.
pub fn schema(levels: &[Option<usize>]) -> Arc<Schema> {
    let mut schema = Schema::clone(Table::from_numbers(vec![vec![]; levels.len()]).schema());
    for (feature, levels) in schema.features.iter_mut().zip(levels) {
        if let Some(n_levels) = *levels {
            feature.kind = FeatureKind::Category(Labels::Integers((0..n_levels as i64).collect()));
        }
    }
    Arc::new(schema)
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let are_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < tolerance);
    assert!(are_close, "{found:?} is not {expected:?}");
}
