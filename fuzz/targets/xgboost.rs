//! An input is a file in JSON or UBJSON.

#![no_main]

use hornbeam::model::import::from_xgboost;
use hornbeam_fuzz::exercise;
use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|input: &[u8]| -> Corpus {
    let all_rounds = [None, Some(false), Some(true)][input.len() % 3];
    from_xgboost(input, all_rounds, false).map_or(Corpus::Keep, |(model, _)| exercise(&model))
});
