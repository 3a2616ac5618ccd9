//! The values themselves are tested with the models that use them.

use super::*;

fn levels(feature: usize, n_levels: u32) -> KeyPart {
    KeyPart::Levels { feature, n_levels }
}

#[test]
fn faulty_key_spaces_are_refused() {
    let buckets = |edges: &[f64]| KeyPart::Buckets { feature: 0, edges: edges.into() };
    assert_eq!(KeySpace::new(vec![levels(0, 4), buckets(&[0.0])]).unwrap().size(), 15);
    let faulty = [
        vec![],
        vec![levels(0, 1); 5],
        vec![levels(0, u32::MAX); 2],
        vec![buckets(&[1.0, 1.0])],
        vec![buckets(&[f64::NAN])],
        vec![buckets(&Vec::from_iter((0..65_535).map(f64::from)))],
        vec![KeyPart::Recoded { feature: 0, n_levels: 1, codes: vec![2] }],
    ];
    faulty.into_iter().for_each(|parts| assert!(KeySpace::new(parts).is_err()));
}

#[test]
fn faulty_tables_are_refused() {
    let is_sound = |width, keys: &[u64], n_values, n_defaults| {
        let (space, statistics) = (KeySpace::new(vec![levels(0, 2)]), vec![Statistic::Mean; width]);
        let (values, default) = (vec![0.0; n_values], vec![0.0; n_defaults]);
        Lookup::new(space.unwrap(), statistics, keys.into(), values, &default).is_ok()
    };
    assert!(is_sound(2, &[0, 2], 4, 2) && is_sound(1, &[], 0, 1));
    assert!(!is_sound(0, &[0], 0, 0));
    assert!(!is_sound(1, &[1, 1], 2, 1) && !is_sound(1, &[3], 1, 1));
    assert!(!is_sound(2, &[0], 3, 2) && !is_sound(2, &[0], 2, 1));
}

#[test]
fn a_column_is_found_at_any_place_unless_one_thing_differs() {
    use Statistic::{Count, Mean};
    let lookup = |feature, statistics: &[Statistic], key, values: &[f32], default: &[f32]| {
        let space = KeySpace::new(vec![levels(feature, 2)]).unwrap();
        Lookup::new(space, statistics.into(), vec![key], values.into(), default).unwrap()
    };
    let both = lookup(0, &[Count, Mean], 1, &[3.0, f32::NAN], &[0.0, 5.0]);
    assert!(both.has_column_of(1, &lookup(0, &[Mean], 1, &[f32::NAN], &[5.0]), 0));
    let others = [
        lookup(1, &[Mean], 1, &[f32::NAN], &[5.0]),
        lookup(0, &[Count], 1, &[f32::NAN], &[5.0]),
        lookup(0, &[Mean], 2, &[f32::NAN], &[5.0]),
        lookup(0, &[Mean], 1, &[3.0], &[5.0]),
        lookup(0, &[Mean], 1, &[f32::NAN], &[0.0]),
    ];
    assert!(!others.iter().any(|other| both.has_column_of(1, other, 0)));
}

#[test]
fn names_are_readable_and_distinct() {
    let table = Table::from_numbers(vec![vec![]; 4]);
    let lookup = |parts, statistics: &[Statistic]| {
        let (space, default) = (KeySpace::new(parts).unwrap(), vec![0.0; statistics.len()]);
        let lookup = Lookup::new(space, statistics.into(), vec![], vec![], &default);
        Derived::Lookup(lookup.unwrap().into())
    };
    let term =
        |feature| Term { feature, low: 0.0, high: feature as f64, centre: 0.0, weight: -1.0 };
    let items = [
        Derived::Ratio(0, 1, Background::default()),
        Derived::Product(2, 3, Background::default()),
        Derived::Linear((0..4).map(term).collect(), Background::default()),
        lookup(vec![levels(0, 1)], &[Statistic::Count, Statistic::MeanOf(0), Statistic::MeanOf(1)]),
        lookup(vec![levels(0, 1), levels(1, 1)], &[Statistic::Mean; 3]),
    ];
    let expected = [
        "x0 / x1",
        "x2 * x3",
        "linear(x3, x2, x1, ...)",
        "count of x0",
        "mean target[cat] by x0",
        "mean target[1] by x0",
        "mean target by (x0, x1)",
        "mean target by (x0, x1) #2",
        "mean target by (x0, x1) #3",
    ];
    assert_eq!(Derived::names(&items, table.schema(), &["cat".into()]), expected);
}
