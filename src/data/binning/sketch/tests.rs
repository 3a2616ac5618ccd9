use proptest::collection::vec;
use proptest::prelude::*;

use super::ranks::Run;
use super::sampling::SAMPLE_ROWS;
use super::*;
use crate::data::binning::tiles::spans;
use crate::runtime::random::Key;
use crate::testing::{awkward_float, seeded, uniform};

/// Sketches the parts between `breaks` apart, and merges them in an order that `seed` picks.
fn sketch_in_parts(
    values: &[f64],
    weights: Option<&[f64]>,
    max_bin: usize,
    breaks: &[f64],
    seed: u64,
) -> Sketch {
    let sampling = SketchSampling::new(values.len(), weights);
    let mut bounds = vec![0, values.len()];
    bounds.extend(breaks.iter().map(|share| (share * values.len() as f64) as usize));
    bounds.sort_unstable();
    let sketch_part = |part: &[usize]| {
        let (mut sketch, mut rows) = (Sketch::new(max_bin), TileWeights::default());
        for tile in spans(part[0]..part[1], 100) {
            let weights = weights.map(|weights| &weights[tile.clone()]);
            sampling.weigh(tile.start as u64, tile.len(), weights, &mut rows);
            sketch.add(&values[tile], &rows, 0);
        }
        sketch
    };
    let mut parts: Vec<_> = bounds.windows(2).map(sketch_part).collect();
    while parts.len() > 1 {
        let key = Key::new(seed).child(parts.len() as u64);
        let part = parts.swap_remove(key.below(0, parts.len()));
        let into = key.below(1, parts.len());
        parts[into].merge(part);
    }
    parts.remove(0)
}

fn edges(values: &[f64], weights: Option<&[f64]>, max_bin: usize) -> Vec<f64> {
    sketch_in_parts(values, weights, max_bin, &[], 0).edges()
}

fn bits(edges: Vec<f64>) -> Vec<u64> {
    edges.into_iter().map(f64::to_bits).collect()
}

fn counts(values: &[f64], edges: &[f64]) -> Vec<usize> {
    let mut counts = vec![0; edges.len() + 1];
    for value in values.iter().filter(|value| !value.is_nan()) {
        counts[edges.partition_point(|edge| edge <= value)] += 1;
    }
    counts
}

/// Weights of several shapes, some of which follow the values.
fn weights_of_shape(shape: usize, values: &[f64], seed: u64) -> Option<Vec<f64>> {
    let weight = |(&value, draw): (&f64, f64)| match shape {
        1 => draw,
        2 => (draw * 4.0).floor(),
        3 => 1.0 / (draw * draw + 1e-12),
        4 => 1e-200 / (value + 1e-4),
        _ => 1e200 * if value < 0.01 { 100.0 } else { 1.0 },
    };
    (shape > 0).then(|| values.iter().zip(uniform(values.len(), !seed)).map(weight).collect())
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn ranks_match_a_full_sort(
        unit in vec(awkward_float(), 0..700),
        weighted in vec((awkward_float(), 1..9u64), 0..300),
    ) {
        let repeated = weighted.iter().flat_map(|&(value, weight)| vec![value; weight as usize]);
        let mut sorted: Vec<f64> = repeated.chain(unit.clone()).filter(|v| !v.is_nan()).collect();
        sorted.sort_by(f64::total_cmp);
        let sample = WeightedValues { unit, weighted };
        let mut ranks = Ranks::new(&sample);
        prop_assert_eq!(ranks.total(), sorted.len() as u64);
        for (rank, &value) in sorted.iter().enumerate() {
            let start = sorted.partition_point(|&other| other < value) as u64;
            let end = sorted.partition_point(|&other| other <= value) as u64;
            prop_assert_eq!(ranks.run_at(rank as u64), Run { value, start, end });
        }
    }

    #[test]
    fn every_bin_is_used_and_holds_a_value(values in vec(awkward_float(), 1..500), max_bin in 2..200usize) {
        let mut distinct: Vec<f64> = values.iter().copied().filter(|v| !v.is_nan()).collect();
        distinct.sort_by(f64::total_cmp);
        distinct.dedup();
        let edges = edges(&values, None, max_bin);
        prop_assert_eq!(edges.len() + 1, distinct.len().clamp(1, max_bin));
        prop_assert!(edges.is_sorted_by(|a, b| a < b));
        prop_assert!(distinct.is_empty() || !counts(&values, &edges).contains(&0));
    }

    #[test]
    fn whole_weights_are_repeated_rows(rows in vec((awkward_float(), 0..5usize), 0..400), max_bin in 2..60usize) {
        let (values, weights): (Vec<_>, Vec<_>) = rows.iter().map(|&(v, w)| (v, w as f64)).unzip();
        let repeated: Vec<f64> = rows.iter().flat_map(|&(value, times)| vec![value; times]).collect();
        prop_assert_eq!(bits(edges(&values, Some(&weights), max_bin)), bits(edges(&repeated, None, max_bin)));
    }

    #[test]
    fn small_parts_merge_exactly(
        rows in vec((awkward_float(), prop_oneof![Just(0.0), 0.0..1.0, 0.0..1e6]), 0..600),
        weighted: bool,
        max_bin in prop_oneof![2..300usize, Just(256)],
        breaks in vec(0.0..1.0, 1..9),
        seed: u64,
    ) {
        let (values, weights): (Vec<f64>, Vec<f64>) = rows.into_iter().unzip();
        let weights = weighted.then_some(&weights[..]);
        let merged = sketch_in_parts(&values, weights, max_bin, &breaks, seed);
        prop_assert_eq!(bits(merged.edges()), bits(edges(&values, weights, max_bin)));
    }
}

proptest! {
    #![proptest_config(seeded(18))]

    #[test]
    fn sampled_parts_merge_exactly_within_the_stated_rank_error(
        n_rows in 140_000..600_000usize,
        shape in 0..6usize,
        sorted: bool,
        breaks in vec(0.0..1.0, 1..9),
        seed: u64,
    ) {
        // Sorted and rounded, some parts have few enough values to keep them all.
        let mut values: Vec<f64> = uniform(n_rows, seed).iter().map(|v| (v * 2e3).floor() / 2e3).collect();
        if sorted {
            values.sort_unstable_by(f64::total_cmp);
        }
        let weights = weights_of_shape(shape, &values, seed);
        let merged = sketch_in_parts(&values, weights.as_deref(), 256, &breaks, seed);
        prop_assert_eq!(bits(merged.edges()), bits(edges(&values, weights.as_deref(), 256)));
        let size = merged.sample.unit.len() + merged.sample.weighted.len();
        prop_assert!(size <= SketchSampling::sample_rows(n_rows));

        let mut exact = [0.0; 2001];
        for (row, value) in values.iter().enumerate() {
            exact[(value * 2e3).round() as usize + 1] += weights.as_ref().map_or(1.0, |w| w[row]);
        }
        (1..exact.len()).for_each(|index| exact[index] += exact[index - 1]);
        let mut ranks = Ranks::new(&merged.sample);
        for run in ranks.runs_from(1) {
            let below = exact[(run.value * 2e3).round() as usize] / exact[2000];
            prop_assert!((run.start as f64 / ranks.total() as f64 - below).abs() < 0.015);
        }
    }
}

#[test]
fn edges_are_midpoints_that_separate_any_neighbours() {
    let (inf, max, next) = (f64::INFINITY, f64::MAX, 1f64.next_up());
    assert_eq!(edges(&[4.0, 1.0, 2.0, 1.0], None, 256), [1.5, 3.0]);
    assert_eq!(edges(&[1.0, next], None, 256), [next]);
    assert_eq!(edges(&[max / 2.0, max], None, 256), [0.75 * max]);
    assert_eq!(edges(&[-inf, 3.0, inf], None, 256), [3.0, inf]);
    assert_eq!(edges(&[-inf, inf], None, 256), [inf]);
    assert!(edges(&[-0.0, 0.0, f64::NAN], None, 256).is_empty());
}

#[test]
fn equal_weights_give_equal_bins() {
    let values = uniform(2560, 1);
    assert_eq!(counts(&values, &edges(&values, None, 256)), [10; 256]);
}

#[test]
fn a_heavy_value_takes_one_bin_and_the_rest_share_the_others() {
    let mut values = [vec![0.0; 90_000], uniform(10_160, 1)].concat();
    values.push(-1.0);
    let counts = counts(&values, &edges(&values, None, 256));
    assert_eq!(counts, [vec![1, 90_000], vec![40; 254]].concat());
}

#[test]
fn slivers_between_heavy_values_do_not_starve_the_rest() {
    let spikes =
        (1..=120).flat_map(|spike| [vec![f64::from(spike); 110], vec![f64::from(spike) + 0.5]]);
    let values: Vec<f64> = spikes.flatten().chain(uniform(12_000, 1)).collect();
    assert!(counts(&values, &edges(&values, None, 256)).iter().all(|&count| count <= 112));
}

#[test]
fn rare_values_are_kept_on_any_number_of_rows() {
    let mut values = vec![0.0; 4 * SAMPLE_ROWS as usize];
    (1..256).for_each(|value| values[value * 2000] = value as f64);
    values[7] = f64::NAN;
    assert_eq!(edges(&values, None, 256).len(), 255);
}

#[test]
fn one_missing_value_leaves_room_for_its_code_unless_it_has_no_weight() {
    let mut values = uniform(4 * SAMPLE_ROWS as usize, 1);
    for row in [0, 1, 2, 300_000, 300_001] {
        let value = std::mem::replace(&mut values[row], f64::NAN);
        assert_eq!(edges(&values, None, 256).len(), 254);
        values[row] = value;
    }
    assert_eq!(edges(&values, None, 256).len(), 255);
    values[900] = f64::NAN;
    let weights: Vec<f64> = values.iter().map(|value| f64::from(!value.is_nan())).collect();
    assert_eq!(edges(&values, Some(&weights), 256).len(), 255);
}

#[test]
fn a_huge_weight_leaves_the_rest_their_bins() {
    for (n_rows, huge) in [(25_500, 1e9), (510_000, 1e9), (510_000, 1e300)] {
        let values = uniform(n_rows, 1);
        let mut weights = vec![0.7; n_rows];
        weights[5] = huge;
        let counts = counts(&values, &edges(&values, Some(&weights), 256));
        let even = |&&count: &&usize| count.abs_diff(n_rows / 255) < n_rows / 1000;
        assert_eq!(counts.len(), 256);
        assert!(counts.iter().filter(even).count() >= 250, "{counts:?}");
    }
}

#[test]
fn weights_of_any_scale_and_number_give_the_same_bins() {
    let values = uniform(1000, 1);
    for weight in [5e-324, 1e-300, 0.1, f64::MAX] {
        assert_eq!(edges(&values, Some(&[weight; 1000]), 16), edges(&values, None, 16));
    }
    let (many, mut rows) = (vec![1.9; 1 << 21], TileWeights::default());
    SketchSampling::new(many.len(), Some(&many)).weigh(0, 1, Some(&many[..1]), &mut rows);
    assert!(rows.units[0] << 21 < 1 << 60);
}
