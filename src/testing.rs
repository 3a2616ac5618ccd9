//! Shared by property tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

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
