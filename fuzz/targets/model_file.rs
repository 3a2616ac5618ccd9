//! An input is a forest's record, which may be empty, and then a file's sections, all decompressed.
//! Or it is one piece: a file's body as it is stored.

#![no_main]

use hornbeam::error::Result;
use hornbeam::learn::forest::Record;
use hornbeam::model::Model;
use hornbeam::model::file::{Attachment, Opened};
use hornbeam::runtime::{Monitor, Workers};
use hornbeam_fuzz::{exercise, header, pieces, rows_for, stay_on_this_thread, summary};
use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(init: stay_on_this_thread(), |input: &[u8]| -> Corpus {
    let pieces = pieces(input);
    let body = match &pieces[1..] {
        [] => input.to_vec(),
        sections => sections.iter().flat_map(|plain| section(plain)).collect(),
    };
    let Ok(models) = models(2, &body).or_else(|_| models(1, &body)) else { return Corpus::Keep };
    for model in &models {
        if let Ok(record) = Record::from_bytes(&section(pieces[0])) {
            predict_quantiles(model, &record);
        }
        if matches!(exercise(model), Corpus::Reject) {
            return Corpus::Reject;
        }
    }
    Corpus::Keep
});

/// A file may hold several, such as a booster and the model of its errors' spread.
fn models(version: u32, body: &[u8]) -> Result<Vec<Model>> {
    let fields = [&version.to_le_bytes()[..], &summary(body)].concat();
    let bytes = [&header(b"HORNBEAM", &fields), body].concat();
    let (_, attachments) = Opened::new(&bytes)?.unpack(Workers::Inline)?;
    let model = |attachment| match attachment {
        Attachment::Model(model) => Some(model),
        _ => None,
    };
    Ok(attachments.into_iter().filter_map(model).collect())
}

fn section(plain: &[u8]) -> Vec<u8> {
    let length = (plain.len() as u64).to_le_bytes();
    [&length, &length, plain].concat()
}

fn predict_quantiles(model: &Model, record: &Record) {
    let (table, weights) = (rows_for(model, 3), vec![1.0; model.trees().len()]);
    let (levels, monitor) = ([0.1, 1.0], Monitor::default());
    drop(record.predict_quantiles(model, &weights, &table, &levels, &mut [0.0; 6], &monitor));
}
