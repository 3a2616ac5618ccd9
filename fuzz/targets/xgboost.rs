//! An input is a file in JSON or UBJSON.

#![no_main]

use hornbeam::model::import::from_xgboost;
use hornbeam_fuzz::exercise;
use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|input: &[u8]| -> Corpus {
    let all_rounds = input.len().is_multiple_of(2);
    from_xgboost(input, all_rounds).map_or(Corpus::Keep, |model| exercise(&model))
});
