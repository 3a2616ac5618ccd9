//! An input is a forest's record, which may be empty, and then a file's sections, all decompressed.
//! Or it is one piece: a file's body as it is stored.

#![no_main]

use hornbeam::learn::forest::Record;
use hornbeam::model::{Model, file};
use hornbeam::runtime::{Monitor, Workers};
use hornbeam_fuzz::{exercise, header, pieces, rows_for, stay_on_this_thread, summary};
use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(init: stay_on_this_thread(), |input: &[u8]| -> Corpus {
    let pieces = pieces(input);
    let body = match &pieces[1..] {
        [] => input.to_vec(),
        sections => sections.iter().flat_map(|plain| section(plain)).collect(),
    };
    let decode = |version: u32| {
        let fields = [&version.to_le_bytes()[..], &summary(&body)].concat();
        file::decode(&[&header(b"HORNBEAM", &fields)[..], &body].concat(), Workers::Inline)
    };
    let Ok((model, _)) = decode(2).or_else(|_| decode(1)) else { return Corpus::Keep };
    if let Ok(record) = Record::from_bytes(&section(pieces[0])) {
        predict_quantiles(&model, &record);
    }
    exercise(&model)
});

fn section(plain: &[u8]) -> Vec<u8> {
    let length = (plain.len() as u64).to_le_bytes();
    [&length, &length, plain].concat()
}

fn predict_quantiles(model: &Model, record: &Record) {
    let (table, weights) = (rows_for(model, 3), vec![1.0; model.trees().len()]);
    let (levels, monitor) = ([0.1, 1.0], Monitor::default());
    drop(record.predict_quantiles(model, &weights, &table, &levels, &mut [0.0; 6], &monitor));
}
