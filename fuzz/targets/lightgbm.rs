//! An input is a file's text, and then a piece for each name in `category_columns`.

#![no_main]

use hornbeam::model::import::from_lightgbm;
use hornbeam_fuzz::{exercise, pieces};
use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|input: &[u8]| -> Corpus {
    let pieces = pieces(input);
    let names = pieces[1..].iter().map(|name| String::from_utf8_lossy(name).into_owned());
    let names = Vec::from_iter(names);
    let columns = (!names.is_empty()).then_some(&names[..]);
    from_lightgbm(pieces[0], columns, false).map_or(Corpus::Keep, |(model, _)| exercise(&model))
});
