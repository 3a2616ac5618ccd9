//! An input has three pieces: a header's fields, a manifest's body, and the blocks end to end.
//!
//! If a byte follows the fields, every part is made as long as its rows and bits imply. It is then
//! not compressed, and a change to its rows, its bits or its bytes reaches the unpacking.

#![no_main]

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use hornbeam::data::{
    BinnedColumn, Binning, BlockOutcomes, BlockSpan, Codes, OutcomeLayout, Schema, Shards, Wanted,
};
use hornbeam::error::Result;
use hornbeam::learn::booster::fit_from;
use hornbeam::runtime::{Monitor, Peers};
use hornbeam::store::{Resources, RowSource};
use hornbeam_fuzz::{exercise, header, pieces, stay_on_this_thread, summary};
use libfuzzer_sys::fuzz_target;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;

const MAGIC: &[u8; 8] = b"HBSHARDS";
/// Among a header's 20 bytes of fields, the low bytes of its position and of the directories.
const STRIPE: usize = 12;
const N_STRIPES: usize = 16;
const MOST_STRIPES: u8 = 3;
/// A longer part is cut short, which the reader must notice.
const MOST_PART_BYTES: usize = 1 << 12;
const MOST_FITTED_ROWS: usize = 1000;
const MOST_FITTED_OUTPUTS: usize = 8;

static ROOT: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

/// The layout of the library's private manifest.
#[derive(Serialize, Deserialize)]
struct Manifest {
    features: (Schema, Binning, usize),
    outcomes: (OutcomeLayout, Vec<usize>, usize),
    spans: Vec<BlockSpan>,
    parts: Vec<Vec<Part>>,
    metadata: String,
}

#[derive(Serialize, Deserialize)]
struct Part {
    length: u32,
    checksum: u32,
    bits: u8,
}

fuzz_target!(init: stay_on_this_thread(), |input: &[u8]| {
    let [head, body, stored] = pieces(input)[..] else { return };
    let Some((&fields, rest)) = head.split_first_chunk() else { return };
    let (body, blocks) = match postcard::from_bytes(body) {
        Ok(manifest) => repair(manifest, stored, !rest.is_empty()),
        Err(_) => (body.to_vec(), Vec::new()),
    };
    let Ok(shards) = Shards::open(&write(fields, &body, &blocks)) else { return };
    shards.digest();
    // Callers set aside a column for each answer before they read a block.
    assert!(shards.outcome_bytes() <= size_of::<f64>() * body.len());
    if decode(&shards).is_ok() {
        fit(&shards);
    }
});

/// Returns the manifest's body and the blocks, with the right checksums.
fn repair(mut manifest: Manifest, stored: &[u8], is_plain: bool) -> (Vec<u8>, Vec<Vec<u8>>) {
    let (mut rest, mut blocks) = (stored, Vec::new());
    for (span, parts) in manifest.spans.iter().zip(&mut manifest.parts) {
        let mut block = Vec::new();
        for part in parts {
            let mut bytes =
                rest.split_off(..rest.len().min(part.length as usize)).unwrap().to_vec();
            if is_plain {
                part.length = packed_len(part.bits, span.n_rows.min(MOST_PART_BYTES)) as u32;
            }
            bytes.resize(MOST_PART_BYTES.min(part.length as usize), 0);
            part.checksum = crc32fast::hash(&bytes);
            block.extend(bytes);
        }
        blocks.push(block);
    }
    (postcard::to_stdvec(&manifest).unwrap(), blocks)
}

fn packed_len(bits: u8, n_rows: usize) -> usize {
    let widths = [4, 2, 1].into_iter().filter(|width| usize::from(bits) & width > 0);
    usize::from(bits / 8) * n_rows + widths.map(|width| (n_rows * width).div_ceil(8)).sum::<usize>()
}

fn write(mut fields: [u8; 20], body: &[u8], blocks: &[Vec<u8>]) -> Vec<PathBuf> {
    let n_stripes = usize::from(fields[N_STRIPES].clamp(1, MOST_STRIPES));
    let manifest = [&header(MAGIC, &fields), &summary(body), body].concat();
    let write_stripe = |stripe: usize| {
        let directory = ROOT.path().join(stripe.to_string());
        fs::create_dir_all(&directory).unwrap();
        let mut bytes = header(MAGIC, &fields);
        blocks.iter().skip(stripe).step_by(n_stripes).for_each(|block| bytes.extend(block));
        fs::write(directory.join("hornbeam.blocks"), bytes).unwrap();
        fs::write(directory.join("hornbeam.manifest"), &manifest).unwrap();
        fields[STRIPE] = fields[STRIPE].wrapping_add(1);
        directory
    };
    (0..n_stripes).map(write_stripe).collect()
}

/// Training indexes histograms by these codes without checking them.
fn decode(shards: &Shards) -> Result<()> {
    let n_codes = shards.n_codes();
    let features: Arc<[usize]> = (0..n_codes.len()).collect();
    let wanted = |block| Wanted { block, features: Arc::clone(&features), outcomes: true };
    let blank = BinnedColumn { codes: Codes::Byte(Vec::new()), has_missing: false };
    let (mut columns, mut outcomes) = (vec![blank; n_codes.len()], BlockOutcomes::default());
    for fetched in shards.scan((0..shards.spans().len()).map(wanted).collect()) {
        fetched?.decode(&mut columns, &mut outcomes)?;
        for (column, &n_codes) in columns.iter().zip(n_codes) {
            let highest = match &column.codes {
                Codes::Byte(codes) => codes.iter().max().map(|&code| usize::from(code)),
                Codes::Wide(codes) => codes.iter().max().map(|&code| usize::from(code)),
                _ => unreachable!("a block's codes are dense"),
            };
            assert!(highest.unwrap() < n_codes);
        }
    }
    Ok(())
}

fn fit(shards: &Shards) {
    let (n_classes, n_targets) = (shards.n_classes(), shards.layout().n_targets);
    if shards.n_rows() > MOST_FITTED_ROWS || n_classes.max(n_targets) > MOST_FITTED_OUTPUTS {
        return;
    }
    let settings = json!({
        "objective": if n_classes > 0 { "log_loss" } else { "squared_error" },
        "n_classes": n_classes, "n_targets": n_targets, "max_bin": shards.max_bin(),
        "n_estimators": 1, "learning_rate": 0.3, "max_depth": 2, "max_leaves": 0, "seed": 0,
        "tree_method": "hist", "grow_policy": "depthwise", "multi_strategy": "one_output_per_tree",
        "reg_lambda": 1, "reg_alpha": 0, "gamma": 0, "min_child_weight": 0, "max_delta_step": 0,
        "subsample": 1, "sampling_method": "uniform", "split_noise": 0,
        "colsample_bytree": 1, "colsample_bylevel": 1, "colsample_bynode": 1,
        "monotone_constraints": [], "interaction_constraints": [],
        "metrics": [], "derived_columns": [], "members": [],
    });
    let (settings, sets) = (serde_json::from_value(settings).unwrap(), [RowSource::Shards(shards)]);
    let resources =
        Resources { memory_limit: 1 << 30, spill_directory: ROOT.path(), peers: Peers::NONE };
    if let Ok((model, _)) = fit_from(None, &settings, &sets, resources, None, &Monitor::default()) {
        exercise(&model);
    }
}
