use std::fs::{self, File};
use std::path::{Path, PathBuf};

use proptest::collection::vec;
use proptest::prelude::*;
use tempfile::TempDir;

use super::header::Header;
use super::narrow::{Narrow, Width};
use super::part::{Encoded, Part, PartDecoder, PartEncoder};
use super::writer::Writer;
use super::*;
use crate::data::{
    Batch, BinnedColumn, Codes, Feature, FeatureBins, FeatureKind, Finishing, Labels, Spool, Table,
    Targets,
};
use crate::error::{Error, Result};
use crate::runtime::{Monitor, Peers, Workers, pool};
use crate::testing::{awkward_float, seeded};

type Block = (Vec<BinnedColumn>, BlockOutcomes);

/// Alone, with 256 bins.
pub fn finish(spool: Spool, finishing: Finishing<'_>) -> Result<Shards> {
    let finishing = Finishing { max_bin: 256, ..finishing };
    pool(1)?.install(|| spool.finish(finishing, Peers::NONE, &Monitor::default()))
}

fn blank(shards: &Shards) -> Block {
    let column = BinnedColumn { codes: Codes::Byte(Vec::new()), has_missing: false };
    (vec![column; shards.n_codes().len()], BlockOutcomes::default())
}

fn everything(shards: &Shards) -> Vec<Wanted> {
    let features: Arc<[usize]> = (0..shards.n_codes().len()).collect();
    let wanted = |block| Wanted { block, features: Arc::clone(&features), outcomes: true };
    (0..shards.spans().len()).map(wanted).collect()
}

/// Decodes every block into the same buffers.
pub fn read_all(shards: &Shards) -> Result<Vec<Block>> {
    let mut block = blank(shards);
    let decode = |fetched: Result<Fetched>| {
        fetched?.decode(&mut block.0, &mut block.1).map(|()| block.clone())
    };
    shards.scan(everything(shards)).map(decode).collect()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn codes_come_back(bits in 0..=16u32, n_rows in 1..700u64, run in 1..400u64, seed: u64) {
        let draw = |row| Key::new(seed).below(row / (1 + run % 2 * run), 1 << bits) as u16;
        let codes: Vec<u16> = (0..n_rows).map(draw).collect();
        let encoded = PartEncoder::default().codes(&codes);
        let (part, bytes, n_codes) = (encoded.part, &encoded.bytes, encoded.n_codes);
        prop_assert!(part.is_sound(codes.len(), Some(n_codes)));
        prop_assert!(bytes.len() <= (codes.len() * bits as usize).div_ceil(8) + 3);

        let (mut decoder, mut wide) = (PartDecoder::default(), vec![u16::MAX; codes.len()]);
        decoder.codes(part, bytes, n_codes, &mut wide).unwrap();
        prop_assert_eq!(&wide, &codes);
        prop_assert!(decoder.codes(part, bytes, n_codes - 1, &mut wide).is_err());
        if bits <= 8 {
            let mut narrow = vec![u8::MAX; codes.len()];
            decoder.codes(part, bytes, n_codes, &mut narrow).unwrap();
            prop_assert!(narrow.into_iter().map(u16::from).eq(codes));
        }
    }

    #[test]
    fn a_damaged_part_with_a_good_checksum_is_refused_or_in_range(
        n_codes in 2..600u64,
        run in 1..200u64,
        edits in vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let draw = |row| Key::new(n_codes).below(row / run, n_codes as usize) as u16;
        let mut codes: Vec<u16> = (0..500).map(draw).chain([n_codes as u16 - 1]).collect();
        let Encoded { part, mut bytes, n_codes } = PartEncoder::default().codes(&codes);
        edits.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        let part = Part { checksum: crc32fast::hash(&bytes), ..part };
        let outcome = PartDecoder::default().codes(part, &bytes, n_codes, &mut codes);
        prop_assert!(outcome.is_err() || codes.iter().all(|&code| usize::from(code) < n_codes));
    }

    #[test]
    fn floats_come_back(
        small in vec((0..256).prop_map(f64::from), 0..40),
        single in vec(any::<f32>().prop_map(f64::from), 0..3),
        awkward in vec(awkward_float(), 1..3),
    ) {
        let mut column = Narrow::default();
        [&small, &single, &awkward].iter().for_each(|values| column.extend(values));
        let values = [small, single, awkward].concat();
        let (mut widened, mut decoded) = (vec![0.0; values.len()], vec![0.0; values.len()]);
        column.width.widen(&column.bytes, &mut widened);
        let encoded = PartEncoder::default().floats(&values);
        PartDecoder::default().floats(encoded.part, &encoded.bytes, &mut decoded).unwrap();
        prop_assert_eq!(format!("{widened:?} {decoded:?}"), format!("{values:?} {values:?}"));
    }
}

#[test]
fn floats_are_as_narrow_as_loses_nothing() {
    let width = |value| {
        let mut column = Narrow::default();
        column.extend(&[0.0, 254.0, f64::NAN, value]);
        column.width
    };
    assert_eq!(width(1.0), Width::Byte);
    assert_eq!([255.0, -0.0, -1.0, 0.5, f64::INFINITY].map(width), [Width::Single; 5]);
    assert_eq!([0.1, 1e300, 16_777_217.0].map(width), [Width::Double; 3]);
}

/// Five blocks of a random feature, a compressible one and a category.
fn spool(seed: u64) -> Spool {
    let kind = FeatureKind::Category(Labels::Text(vec!["a".into(), "b".into(), "c".into()]));
    let kinds = [("x", FeatureKind::Number), ("y", FeatureKind::Number), ("z", kind)];
    let features = kinds.map(|(name, kind)| Feature::new(name.into(), kind));
    let schema = Arc::new(Schema::new(features.into(), true));
    let mut spool = Spool::new(Vec::new(), usize::MAX);
    for run in 0..5 {
        let draws = |family, scale: f64| -> Vec<f64> {
            let key = Key::new(seed).child(run).child(family);
            (0..90).map(|row| (key.uniform(row) * scale).floor()).collect()
        };
        let columns = vec![
            draws(0, 20.0),
            (0..90).map(|row| f64::from(row / 80 * 9)).collect(),
            draws(1, 3.0),
        ];
        let table = &Table::from_values(Arc::clone(&schema), columns);
        let classes: Vec<_> = draws(2, 3.0).iter().map(|&class| class as u16).collect();
        let (targets, weights) = (Targets::Classes(&classes), Some(&[0.5; 90][..]));
        spool.start_run(run).unwrap();
        spool.push(Batch { table, targets, weights, offsets: None }, Workers::Inline).unwrap();
    }
    spool
}

fn to(directories: &[PathBuf], overwrite: bool) -> Destination {
    Destination::Directories { directories: directories.to_vec(), overwrite }
}

fn write(seed: u64, destination: Destination) -> Result<Shards> {
    finish(spool(seed), Finishing { destination, metadata: "[1]".into(), ..Finishing::default() })
}

/// A dataset in two directories.
fn written(seed: u64) -> (TempDir, [PathBuf; 2], Shards) {
    let root = TempDir::new().unwrap();
    let directories = ["one", "two"].map(|name| root.path().join(name));
    let shards = write(seed, to(&directories, false)).unwrap();
    (root, directories, shards)
}

fn files_of([one, two]: &[PathBuf; 2]) -> [PathBuf; 3] {
    [one.join(MANIFEST_FILE), one.join(BLOCKS_FILE), two.join(BLOCKS_FILE)]
}

fn names_in(directory: &Path) -> Vec<String> {
    let name = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string();
    let mut names: Vec<_> = fs::read_dir(directory).unwrap().flat_map(name).collect();
    names.sort();
    names
}

fn reopen(directories: &[PathBuf]) -> Result<Vec<Block>> {
    read_all(&Shards::open(directories)?)
}

#[track_caller]
fn assert_names<T>(result: Result<T>, path: &Path, cause: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(path.to_str().unwrap()) && message.contains(cause), "{message}");
}

#[test]
fn a_dataset_opens_in_any_order_after_a_move() {
    let (root, [one, two], shards) = written(0);
    let moved = root.path().join("moved");
    fs::rename(one, &moved).unwrap();
    let (opened, in_memory) = (Shards::open(&[two, moved]).unwrap(), write(0, Destination::Memory));
    for other in [opened, in_memory.unwrap()] {
        assert_eq!(read_all(&other).unwrap(), read_all(&shards).unwrap());
        assert_eq!((other.metadata(), other.n_rows(), other.outcome_bytes()), ("[1]", 450, 10));
        assert_eq!((other.digest(), other.n_classes()), (shards.digest(), 3));
    }
    assert_ne!(written(1).2.digest(), shards.digest());
}

#[test]
fn a_scan_gives_what_was_wanted_in_order_and_may_be_dropped() {
    for shards in [written(0).2, write(0, Destination::Memory).unwrap()] {
        let blocks = read_all(&shards).unwrap();
        let wanted = (0..40).map(|at: usize| Wanted {
            block: at * at % 5,
            features: (0..3).filter(|feature| at >> feature & 1 == 1).collect(),
            outcomes: at & 8 > 0,
        });
        let wanted: Vec<_> = wanted.collect();
        let fetched: Vec<_> = shards.scan(wanted.clone()).collect();
        assert_eq!(fetched.len(), wanted.len());
        for (fetched, wanted) in fetched.into_iter().zip(&wanted) {
            let (mut found, mut expected) = (blank(&shards), blank(&shards));
            fetched.unwrap().decode(&mut found.0, &mut found.1).unwrap();
            let (columns, outcomes) = &blocks[wanted.block];
            wanted.features.iter().for_each(|&at| expected.0[at] = columns[at].clone());
            expected.1 = if wanted.outcomes { outcomes.clone() } else { expected.1 };
            assert_eq!(found, expected);
        }
        assert!(shards.scan(wanted).next().is_some());
        assert_eq!(Arc::strong_count(&shards.contents), 1);
    }
}

#[test]
fn every_flipped_bit_and_every_truncation_names_its_file() {
    let (_root, directories, _) = written(0);
    for path in files_of(&directories) {
        let bytes = fs::read(&path).unwrap();
        let file = DataFile { file: File::options().write(true).open(&path).unwrap(), path };
        for (at, &byte) in (0..).zip(&bytes) {
            file.write(at, &[byte ^ 1 << (at % 8)]).unwrap();
            assert_names(reopen(&directories), &file.path, "is damaged");
            file.write(at, &[byte]).unwrap();
        }
        file.write(bytes.len() as u64, &[0]).unwrap();
        assert_names(Shards::open(&directories), &file.path, "too long");
        for length in (0..bytes.len() as u64).rev() {
            file.file.set_len(length).unwrap();
            assert_names(Shards::open(&directories), &file.path, "truncated");
        }
        file.write(0, &bytes).unwrap();
    }
    let (shards, path) = (Shards::open(&directories).unwrap(), directories[1].join(BLOCKS_FILE));
    fs::write(&path, "cut while open").unwrap();
    assert_names(read_all(&shards), &path, "truncated");
}

#[test]
fn missing_foreign_and_newer_files_are_named() {
    let ((root, directories, _), (_other, others, _)) = (written(0), written(0));
    let [one, two] = directories.clone();
    let nowhere = root.path().join("nowhere");
    assert_names(Shards::open(&[one.clone(), nowhere.clone()]), &nowhere, "No such file");
    assert_names(Shards::open(&directories[1..]), &two, "in 2 directories, but only 1 is given");
    assert_names(Shards::open(&[one.clone(), one.clone()]), &one, "the same part");
    assert!(Shards::open(&[]).is_err());
    for (path, foreign) in files_of(&directories).iter().zip(files_of(&others)) {
        let bytes = fs::read(path).unwrap();
        let header = Header::read(&DataFile::open(path.clone()).unwrap()).unwrap();
        let replacements = [
            (Header { version: 3, ..header }.to_bytes(), "newer format (version 3)"),
            (fs::read(foreign).unwrap(), "different datasets"),
            (vec![7; 100], "not a file of a hornbeam dataset"),
        ];
        for (replacement, cause) in replacements {
            fs::write(path, replacement).unwrap();
            assert_names(Shards::open(&directories), path, cause);
        }
        fs::remove_file(path).unwrap();
        assert_names(Shards::open(&directories), path, "");
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn an_unsound_manifest_with_good_checksums_is_refused_or_harmless() {
    let (_root, directories, shards) = written(0);
    let path = directories[0].join(MANIFEST_FILE);
    let file = DataFile { file: File::options().read(true).write(true).open(&path).unwrap(), path };
    let (header, body) =
        (Header::read(&file).unwrap(), postcard::to_stdvec(&shards.contents.manifest));
    let (body, mut n_opened) = (body.unwrap(), 0);
    for (at, change) in (0..body.len()).flat_map(|at| (0..8).map(move |change| (at, change))) {
        let mut body = body.clone();
        match change {
            0..4 => {
                body[at] = [0, body[at].wrapping_add(1), body[at].wrapping_sub(1), 0x7f][change]
            }
            4..7 => body[at] = Key::new(at as u64).bits(change as u64) as u8,
            _ => drop(body.splice(at..=at, [0xff; 9].into_iter().chain([1]))),
        }
        let bytes = open::manifest_file(header, &body);
        file.file.set_len(bytes.len() as u64).unwrap();
        file.write(0, &bytes).unwrap();
        let Ok(opened) = Shards::open(&directories) else { continue };
        n_opened += 1;
        for bins in &opened.binning().features {
            assert!(!matches!(bins, FeatureBins::Number { edges } if !edges.is_sorted()));
        }
        for (columns, _) in read_all(&opened).unwrap_or_default() {
            for (column, &n_codes) in columns.iter().zip(opened.n_codes()) {
                let Codes::Byte(codes) = &column.codes else { panic!("these codes fit a byte") };
                assert!(packing::highest(codes) < n_codes);
            }
        }
    }
    assert!(n_opened > 100);
}

#[test]
fn a_manifest_without_blocks_cannot_claim_countless_columns() {
    let (_root, directories, shards) = written(0);
    let [path, blocks @ ..] = files_of(&directories);
    let header = Header::read(&DataFile::open(path.clone()).unwrap()).unwrap();
    let mut manifest = shards.contents.manifest.clone();
    (manifest.spans, manifest.parts) = Default::default();
    manifest.layout.n_offsets = u32::MAX as usize;
    fs::write(&path, open::manifest_file(header, &postcard::to_stdvec(&manifest).unwrap()))
        .unwrap();
    for (stripe, path) in (0..).zip(blocks) {
        fs::write(path, Header { stripe, ..header }.to_bytes()).unwrap();
    }
    assert_names(Shards::open(&directories), &path, "record of the blocks is unsound");
}

#[test]
fn only_our_own_files_are_replaced_and_only_when_asked() {
    let (_root, directories, first) = written(0);
    let (blocks, notes) = (read_all(&first).unwrap(), directories[0].join("notes.txt"));
    fs::write(&notes, "mine").unwrap();
    assert_names(write(1, to(&directories, false)), &directories[0], "overwrite=True");
    assert_names(write(1, to(&directories[1..], false)), &directories[1], "overwrite=True");
    let twice = [directories[0].clone(), directories[1].join("../one")];
    assert_names(write(1, to(&twice, true)), &twice[1], "given twice");
    assert_eq!(reopen(&directories).unwrap(), blocks);

    let second = read_all(&write(1, to(&directories, true)).unwrap()).unwrap();
    assert_ne!(second, blocks);
    assert_eq!((reopen(&directories).unwrap(), read_all(&first).unwrap()), (second, blocks));
    assert_eq!(names_in(&directories[0]), [BLOCKS_FILE, MANIFEST_FILE, "notes.txt"]);

    let theirs = directories[1].join(BLOCKS_FILE);
    for content in [&[][..], &[0; 100], b"a user's file, which happens to have this name"] {
        fs::write(&theirs, content).unwrap();
        assert_names(write(2, to(&directories, true)), &theirs, "is in the way");
        assert_eq!(fs::read(&theirs).unwrap(), content);
        assert_eq!(names_in(&directories[0]).len(), 3);
    }
    assert_names(write(2, to(std::slice::from_ref(&notes), true)), &notes, "");
    assert_eq!(fs::read(notes).unwrap(), b"mine");
}

#[test]
fn an_unfinished_write_leaves_nothing_unless_it_is_killed() {
    let root = TempDir::new().unwrap();
    let directories = [root.path().to_owned()];
    let begin = |overwrite| {
        let mut writer = Writer::new(&to(&directories, overwrite), 1).unwrap();
        writer.append(vec![1; 100]).unwrap();
        writer
    };
    let (manifest, monitor) = (written(0).2.contents.manifest.clone(), Monitor::default());
    monitor.cancel();
    let interrupted =
        pool(1).unwrap().install(|| begin(false).finish(manifest, Workers::Pool(&monitor)));
    assert!(matches!(interrupted, Err(Error::Interrupted)));
    assert!(names_in(root.path()).is_empty());

    let stalled = begin(false);
    assert_names(Shards::open(&directories), root.path(), "never finished");
    assert_names(write(0, to(&directories, false)), root.path(), "overwrite=True");
    let blocks = read_all(&write(0, to(&directories, true)).unwrap()).unwrap();
    drop(stalled);
    assert_eq!(reopen(&directories).unwrap(), blocks);
}

#[test]
fn temporary_shards_have_no_names() {
    let root = TempDir::new().unwrap();
    let shards = write(0, Destination::Temporary(vec![root.path().into()])).unwrap();
    assert!(names_in(root.path()).is_empty());
    assert_eq!(read_all(&shards).unwrap(), read_all(&written(0).2).unwrap());
}
