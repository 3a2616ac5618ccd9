use proptest::prelude::*;

use super::*;

proptest! {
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
        prop_assert!(from_xgboost(&bytes, false).is_err());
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
