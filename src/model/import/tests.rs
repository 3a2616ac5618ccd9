use proptest::prelude::*;

use super::*;
use crate::data::{Table, boundary};
use crate::model::export::{Encoding, to_xgboost};
use crate::model::testing::{Random, schema};
use crate::model::{Model, Order, file};
use crate::runtime::Workers;
use crate::testing::seeded;

/// A number, a category and an ordered category.
const LIGHTGBM: &str = r#"tree
num_tree_per_iteration=1
objective=binary sigmoid:1
feature_names=price town size
feature_infos=[-2.5:2] -1:0:1:2 [0:1]

Tree=0
num_leaves=4
split_feature=1 0 2
split_gain=9 4 1
threshold=0 0.5 0.5
decision_type=1 10 2
left_child=1 -1 -2
right_child=2 -3 -4
leaf_value=0.5 -0.25 1 2
leaf_count=5 6 7 8
internal_count=26 12 14
cat_boundaries=0 1
cat_threshold=5

Tree=1
num_leaves=1
leaf_value=0.125

end of trees
[categorical_feature: 1]
pandas_categorical:[["c", "a", "b"], [30, 1]]
"#;

/// What is written over a few of a file's bytes.
const DAMAGE: [&[u8]; 14] = [
    b"",
    b"0",
    b"1",
    b"2",
    b"9",
    b"-1",
    b"\x00",
    b"\x01",
    b"\xff",
    b"inf",
    b"NaN",
    b"1e39",
    b"4294967295",
    b"18446744073709551615",
];

fn assert_survives_damage(whole: &[u8], read: impl Fn(&[u8]) -> Parsed<Model>) {
    const ROUNDS: usize = 3000;
    read(whole).unwrap();
    // Damage to a key or a bracket is refused at once, so it is aimed at numbers.
    let is_numeric = |&at: &usize| whole[at].is_ascii_digit() || whole[at].is_ascii_control();
    let places: Vec<_> = (0..whole.len()).filter(is_numeric).collect();
    let (mut random, mut accepted) = (Random::new(0), 0);
    for _ in 0..ROUNDS {
        let (mut bytes, at) = (whole.to_vec(), places[random.below(places.len())]);
        let end = whole.len().min(at + 1 + random.below(4) / 3);
        bytes.splice(at..end, DAMAGE[random.below(DAMAGE.len())].iter().copied());
        let Ok(model) = read(&bytes) else { continue };
        accepted += 1;
        assert_usable(&model, &mut random);
    }
    assert!((ROUNDS / 20..ROUNDS * 19 / 20).contains(&accepted), "{accepted} were accepted");
}

fn assert_usable(model: &Model, random: &mut Random) {
    let table = Table::from_values(model.schema().clone(), random.columns(model.schema(), 30));
    model.predict_class(&table, &mut [0; 30], Workers::Inline).unwrap();
    let mut values = vec![0.0; 30 * table.n_features() * model.n_outputs()];
    model.explain(&table, Order::Single, &mut values, Workers::Inline).unwrap();
    file::decode(&file::encode(model, "", Workers::Inline).unwrap(), Workers::Inline).unwrap();
}

#[test]
fn a_damaged_xgboost_file_is_refused_or_usable() {
    let mut model = Random::new(1).model(&schema(&[None, Some(5)]), 2, 2, 2);
    let nodes = model.trees.iter_mut().flat_map(|tree| &mut tree.nodes);
    nodes.for_each(|node| node.cover = node.cover.abs());
    for encoding in [Encoding::Json, Encoding::Ubjson] {
        let bytes = to_xgboost(&model, &LabelTypes::new(), encoding, true).unwrap();
        assert_survives_damage(&bytes, |bytes| Ok(from_xgboost(bytes, Some(false), false)?.0));
    }
}

#[test]
fn a_damaged_lightgbm_file_is_refused_or_usable() {
    assert_survives_damage(LIGHTGBM.as_bytes(), |bytes| Ok(from_lightgbm(bytes, None, false)?.0));
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_boundary_is_where_rounding_reaches_the_threshold(bits: u32) {
        for threshold in [f32::from_bits(bits), 0.0, f32::MAX, f32::MIN, f32::INFINITY] {
            if threshold > f32::NEG_INFINITY {
                let first = boundary(threshold);
                prop_assert!(first as f32 >= threshold && (first.next_down() as f32) < threshold);
            }
        }
    }

    #[test]
    fn any_binary_document_is_read_or_refused(
        markers in prop::collection::vec(prop::sample::select(&b"{}[]$#iULSZTd\x00\x01\x7f"[..]), 0..40),
    ) {
        let bytes = [b"{i\x01a", &markers[..]].concat();
        prop_assert!(from_xgboost(&bytes, None, false).is_err());
    }
}

#[test]
fn counts_and_nesting_in_a_binary_document_are_not_believed() {
    let endless_nulls = b"{i\x01a[$Z#L\x7f\xff\xff\xff\xff\xff\xff\xff}".to_vec();
    for bytes in [endless_nulls, [&b"{i\x01a"[..], &[b'['; 100_000]].concat()] {
        assert!(document::parse(&bytes).is_err());
    }
}

#[test]
fn only_bare_words_are_taken_for_nan_and_infinity() {
    let value = document::parse(br#"{"NaN\"NaN": [NaN, -Infinity]}"#).unwrap();
    assert_eq!(value, serde_json::json!({"NaN\"NaN": [null, -1e39]}));
}
