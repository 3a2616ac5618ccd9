//! Derived columns, against sums worked by hand and naive twins.

use super::view::N_FOLDS;
use super::*;
use crate::data::{Examples, FloatColumns, Targets};
use crate::kernels::cell::Pair;
use crate::loss::Link;
use crate::testing::{self, schema, uniform};

const INLINE: Workers = Workers::Inline;

/// The first `n_categories` columns hold the codes of levels.
fn table(columns: &[Vec<f64>], n_categories: usize) -> Table {
    let n_levels = |(at, codes): (usize, &Vec<f64>)| {
        (at < n_categories).then(|| 1 + codes.iter().copied().fold(0.0, f64::max) as usize)
    };
    let levels = Vec::from_iter(columns.iter().enumerate().map(n_levels));
    Table::from_values(schema(&levels), columns.to_vec())
}

fn levels(n_rows: u64, n_levels: usize, seed: u64) -> Vec<f64> {
    (0..n_rows).map(|row| Key::new(seed).below(row, n_levels) as f64).collect()
}

/// A recipe's first column: as training sees it, and as it is for the same rows when they are new.
fn both_forms(recipe: &Recipe, examples: Examples<'_>, link: Link) -> [Vec<f64>; 2] {
    let (view, given) = (TrainingView::new(examples, link), examples.table);
    let recipes = std::slice::from_ref(recipe);
    let derivation =
        Derivation::fit(recipes, &view, 1, Key::new(0), &Cache::default(), INLINE).unwrap();
    [&derivation.tables[0], &given.with_derived(&derivation.items, INLINE).unwrap()]
        .map(|table| (0..table.n_rows()).map(|row| table.value(given.n_features(), row)).collect())
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64]) {
    testing::assert_close(found, expected, 1e-5);
}

/// The extremes come twice, so that none is drawn in. The mean is 3.
const TARGETS: [f64; 6] = [0.0, 0.0, 6.0, 6.0, 4.0, 2.0];
const LEVELS: [f64; 6] = [0.0, 0.0, 0.0, 1.0, 1.0, f64::NAN];

fn by_hand(link: Link, change: impl Fn(Examples<'_>) -> Examples<'_>) -> [Vec<f64>; 2] {
    let table = table(&[LEVELS.to_vec()], 1);
    let examples = change(Examples::new(&table, Targets::numbers(&TARGETS), None));
    both_forms(&Recipe::Statistics(vec![0]), examples, link)
}

/// The mean of some rows and of the typical ones, at `prior`, that every mean takes in.
fn pulled(amount: f64, size: f64, prior: f64) -> f64 {
    (amount + statistics::PRIOR_ROWS * prior) / (size + statistics::PRIOR_ROWS)
}

fn of_each_level(means: [f64; 3]) -> [f64; 6] {
    [0, 0, 0, 1, 1, 2].map(|level| means[level])
}

#[test]
fn a_new_row_gets_its_levels_mean_pulled_to_that_of_all() {
    let [_, new] = by_hand(Link::Identity, |examples| examples);
    let means = [pulled(6.0, 3.0, 3.0), pulled(10.0, 2.0, 3.0), pulled(2.0, 1.0, 3.0)];
    assert_close(&new, &of_each_level(means));
}

#[test]
fn weights_and_exposures_are_sizes_and_other_offsets_are_taken_off() {
    let weights: Option<&[f64]> = Some(&[1.0, 1.0, 1.0, 3.0, 0.0, 1.0]);
    let [_, new] = by_hand(Link::Identity, |examples| Examples { weights, ..examples });
    let means = [(6.0, 3.0), (18.0, 3.0), (2.0, 1.0)].map(|(a, b)| pulled(a, b, 26.0 / 7.0));
    assert_close(&new, &of_each_level(means));

    let offsets = Some(FloatColumns::new(&[0.0, 0.0, 0.0, 0.0, std::f64::consts::LN_2, 0.0], 1));
    let [_, new] = by_hand(Link::Log, |examples| Examples { offsets, ..examples });
    let means = [(6.0, 3.0), (10.0, 3.0), (2.0, 1.0)].map(|(a, b)| pulled(a, b, 18.0 / 7.0));
    assert_close(&new, &of_each_level(means));

    let offsets = Some(FloatColumns::new(&[0.0, 0.0, 0.0, 0.0, 3.0, 0.0], 1));
    let [_, new] = by_hand(Link::Identity, |examples| Examples { offsets, ..examples });
    let means = [(6.0, 3.0), (7.0, 2.0), (2.0, 1.0)].map(|(a, b)| pulled(a, b, 2.5));
    assert_close(&new, &of_each_level(means));
}

#[test]
fn a_row_sees_only_earlier_times_and_other_clusters() {
    let seen = |sums: [(f64, f64); 6]| sums.map(|(amount, size)| pulled(amount, size, 3.0));
    let none = (0.0, 0.0);
    let times: Option<&[u32]> = Some(&[2, 1, 0, 5, 5, 9]);
    let [training, _] = by_hand(Link::Identity, |examples| Examples { times, ..examples });
    assert_close(&training, &seen([(6.0, 2.0), (6.0, 1.0), none, none, none, none]));

    let clusters: Option<&[u32]> = Some(&[7, 3, 7, 3, 7, 3]);
    let [training, _] = by_hand(Link::Identity, |examples| Examples { clusters, ..examples });
    assert_close(
        &training,
        &seen([(0.0, 1.0), (6.0, 2.0), (0.0, 1.0), (4.0, 1.0), (6.0, 1.0), none]),
    );

    let [training, _] = by_hand(Link::Identity, |rows| Examples { clusters, times, ..rows });
    assert_close(&training, &seen([(0.0, 1.0), (6.0, 1.0), none, none, none, none]));
}

#[test]
fn a_few_clusters_never_share_a_fold() {
    let table = table(&[LEVELS.to_vec()], 1);
    let examples = Examples::new(&table, Targets::numbers(&TARGETS), None);
    let examples = Examples { clusters: Some(&[4, 0, 9, 2, 5, 4]), ..examples };
    for seed in 0..20 {
        let mut folds = TrainingView::new(examples, Link::Identity).folds(Key::new(seed));
        assert_eq!(folds.pop(), Some(folds[0]));
        folds.sort_unstable();
        assert_eq!(folds, [0, 1, 2, 3, 4]);
    }
}

#[test]
fn no_training_row_sees_its_own_target() {
    let table = table(&[levels(100, 9, 1), uniform(100, 2), uniform(100, 3)], 1);
    let targets = levels(100, 3, 4);
    let recipes =
        [Recipe::Statistics(vec![0]), Recipe::Statistics(vec![0, 1]), Recipe::Linear(vec![1, 2])];
    let view =
        TrainingView::new(Examples::new(&table, Targets::numbers(&targets), None), Link::Identity);
    let folds = view.folds(Key::new(0).child(0));
    let column = |recipe, targets: &[f64]| {
        both_forms(recipe, Examples::new(&table, Targets::numbers(targets), None), Link::Identity)
    };
    for (recipe, row) in recipes.iter().flat_map(|recipe| (0..20).map(move |row| (recipe, row))) {
        // A swap within the row's fold leaves the overall mean as it was.
        let is_partner = |&at: &usize| folds[at] == folds[row] && targets[at] != targets[row];
        let mut swapped = targets.clone();
        swapped.swap(row, (0..100).find(is_partner).unwrap());
        let ([before, _], [after, _]) = (column(recipe, &targets), column(recipe, &swapped));
        assert_eq!(before[row], after[row]);
        assert!(before != after || matches!(recipe, Recipe::Statistics(_)));
    }
}

#[test]
fn means_stay_apart_at_any_scale_and_distance_from_zero() {
    let table = table(&[LEVELS.to_vec()], 1);
    for (scale, shift) in [(1e-60, 0.0), (1e60, 0.0), (1.0, 1e12)] {
        let targets = TARGETS.map(|target| target * scale + shift);
        let examples = Examples::new(&table, Targets::numbers(&targets), None);
        let [_, new] = both_forms(&Recipe::Statistics(vec![0]), examples, Link::Identity);
        assert!(new[0] < new[5] && new[5] < new[3], "{new:?}");
    }
}

#[test]
fn the_linear_column_is_the_ridge_regression_on_the_other_folds() {
    let (a, b, noise) = (levels(200, 5, 1), levels(200, 7, 2), levels(200, 2, 3));
    let b = Vec::from_iter(a.iter().zip(b).map(|(a, b)| 10.0 * (a + b)));
    let targets = Vec::from_iter((0..200).map(|row| a[row] - b[row] / 10.0 + noise[row]));
    let table = table(&[a.clone(), b.clone(), vec![7.0; 200]], 0);
    let examples = Examples::new(&table, Targets::numbers(&targets), None);
    let [training, new] = both_forms(&Recipe::Linear(vec![0, 1, 2]), examples, Link::Identity);

    let centred = |values: &[f64]| {
        let mean = values.iter().sum::<f64>() / 200.0;
        Vec::from_iter(values.iter().map(|value| value - mean))
    };
    let [a, b] = [centred(&a), centred(&b)].map(|values| {
        let deviation = (values.iter().map(|value| value * value).sum::<f64>() / 200.0).sqrt();
        Vec::from_iter(values.iter().map(|value| value / deviation))
    });
    let (y, folds) = (
        centred(&targets),
        TrainingView::new(examples, Link::Identity).folds(Key::new(0).child(0)),
    );
    let predict = |row: usize, left_out: u8| {
        let dot = |u: &[f64], v: &[f64]| -> f64 {
            (0..200).filter(|&at| folds[at] != left_out).map(|at| u[at] * v[at]).sum()
        };
        let (aa, ab, bb) = (dot(&a, &a) + 2.0, dot(&a, &b), dot(&b, &b) + 2.0);
        let (ay, by) = (dot(&a, &y), dot(&b, &y));
        ((bb * ay - ab * by) * a[row] + (aa * by - ab * ay) * b[row]) / (aa * bb - ab * ab)
    };
    assert_close(&new, &Vec::from_iter((0..200).map(|row| predict(row, N_FOLDS as u8))));
    assert_close(&training, &Vec::from_iter((0..200).map(|row| predict(row, folds[row]))));
}

/// What is suggested, beside the linear column, where a model has left these residuals.
fn suggested(table: &Table, residuals: &[f64]) -> Vec<Recipe> {
    let mean = residuals.iter().sum::<f64>() / residuals.len() as f64;
    let pair =
        |residual: &f64| Pair { gradient: ((mean - residual) * 1e6) as i64, hessian: 1 << 20 };
    let view =
        TrainingView::new(Examples::new(table, Targets::numbers(residuals), None), Link::Identity);
    let sources = Vec::from_iter(0..table.n_features());
    let (importances, gradients) =
        (vec![1.0; sources.len()], [residuals.iter().map(pair).collect()]);
    let (arithmetic, crosses, slopes) = ((1, 5.0), (1, 5.0), (1, 5.0));
    let screening = Screening { sources, n_paired: 8, arithmetic, crosses, slopes, n_linear: 0 };
    suggest(&screening, &view, &gradients, &importances, INLINE).unwrap()
}

#[test]
fn a_slope_for_each_level_is_suggested_and_one_for_all_is_not() {
    let (stores, x) = (levels(2000, 30, 1), uniform(2000, 2));
    let table = table(&[stores.clone(), x.clone(), uniform(2000, 3)], 1);
    let residuals = |slope: fn(f64) -> f64| {
        Vec::from_iter(stores.iter().zip(&x).map(|(&store, x)| slope(store) * (x - 0.5)))
    };
    let is_suggested = |slope| suggested(&table, &residuals(slope)).contains(&Recipe::Slopes(0, 1));
    assert!(is_suggested(|store| store % 2.0 - 0.5));
    assert!(!is_suggested(|_| 1.0));
}

#[test]
fn a_planted_ratio_and_a_planted_cross_are_suggested_and_nothing_for_noise() {
    let categories = [1, 2, 3].map(|seed| levels(2000, 8, seed));
    let numbers = [4, 5, 6].map(|seed| Vec::from_iter(uniform(2000, seed).iter().map(|x| x + 0.1)));
    let table = table(&[&categories[..], &numbers].concat(), 3);
    let of_rows = |value: &dyn Fn(usize) -> f64| Vec::from_iter((0..2000).map(value));

    // What a small model leaves is mostly noise.
    let noise = uniform(2000, 7);
    let ratio =
        of_rows(&|row| f64::from(numbers[0][row] / numbers[2][row] > 2.0) + 4.0 * noise[row]);
    assert_eq!(suggested(&table, &ratio), [Recipe::Ratio(3, 5)]);
    let cross = of_rows(&|row| (categories[0][row] + categories[2][row]) % 2.0);
    assert_eq!(suggested(&table, &cross), [Recipe::Statistics(vec![0, 2])]);
    assert_eq!(suggested(&table, &noise), []);
}
