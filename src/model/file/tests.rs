use std::fs;
use std::sync::Arc;

use super::trees::batches;
use super::*;
use crate::data::Table;
use crate::loss::Link;
use crate::model::Combination;
use crate::model::testing::{Random, branch, leaf, schema, tree};
use crate::runtime::{Monitor, Workers, pool};
use crate::tree::{Rule, Tree};

fn small_file() -> Vec<u8> {
    let model = Random::new(1).model(&schema(&[None, Some(5)]), 2, 3, 3);
    encode(&model, "{}", Workers::Inline).unwrap()
}

fn sealed(sections: Vec<Vec<u8>>) -> Vec<u8> {
    envelope::seal(envelope::VERSION, sections).concat()
}

#[track_caller]
fn assert_refused(bytes: &[u8], fault: &str) {
    let error = decode(bytes, Workers::Inline).err().unwrap().to_string();
    assert!(error.contains(fault), "'{error}' does not say '{fault}'");
}

fn assert_round_trips(model: &Model) -> Vec<u8> {
    let bytes = encode(model, "年", Workers::Inline).unwrap();
    let (copy, metadata) = decode(&bytes, Workers::Inline).unwrap();
    assert_eq!((metadata.as_str(), copy.link), ("年", model.link));
    assert!(copy.schema == model.schema && copy.base_scores == model.base_scores);
    assert!(copy.trees == model.trees);
    let bits = |tree: &Tree| Vec::from_iter(tree.values.iter().map(|value| value.to_bits()));
    assert!(copy.trees.iter().map(bits).eq(model.trees.iter().map(bits)));
    assert!(copy.combination == model.combination && copy.costs == model.costs);
    bytes
}

#[test]
fn models_round_trip_to_the_same_bytes_on_any_threads() {
    let model = Random::new(0).model(&schema(&[None, Some(9), None]), 3, 100, 14);
    assert!(batches(&model.trees).len() > 2);
    let bytes = assert_round_trips(&model);
    for threads in [1, 2, 7] {
        pool(threads).unwrap().install(|| {
            let monitor = Monitor::default();
            let (copy, metadata) = decode(&bytes, Workers::Pool(&monitor)).unwrap();
            assert!(encode(&copy, &metadata, Workers::Pool(&monitor)).unwrap() == bytes);
        });
    }
}

#[test]
fn unusual_models_round_trip() {
    let below = |left| branch(0, Rule::Below(0.0), left);
    let not_breadth_first = [below(1), below(5), below(3), leaf(), leaf(), leaf(), leaf()];
    let too_compressible = vec![tree(vec![leaf()]); 20_000];
    let signed_zero = vec![Tree { values: vec![-0.0], ..tree(vec![leaf()]) }];
    for trees in [vec![], signed_zero, vec![tree(not_breadth_first.into())], too_compressible] {
        assert_round_trips(&Model::new(schema(&[None]), Link::Identity, vec![1.0], trees).unwrap());
    }
}

/// A full tree of class shares, whose leaves each hold a few rows of `weight`.
fn shares_of_classes(n_classes: usize, weight: f64, random: &mut Random) -> Tree {
    let n_splits = 2047;
    let splits = (0..n_splits).map(|at| branch(0, Rule::Below(0.0), 2 * at as u32 + 1));
    let mut nodes: Vec<_> = splits.chain(vec![leaf(); n_splits + 1]).collect();
    let mut counts = vec![vec![0.0; n_classes]; nodes.len()];
    for at in (0..nodes.len()).rev() {
        if at < n_splits {
            let children = counts[2 * at + 1].iter().zip(&counts[2 * at + 2]);
            counts[at] = children.map(|(left, right)| left + right).collect();
        } else {
            (0..=random.below(5)).for_each(|_| counts[at][random.below(n_classes)] += weight);
        }
        nodes[at].cover = counts[at].iter().sum();
    }
    let shares =
        counts.iter().zip(&nodes).flat_map(|(row, node)| row.iter().map(|n| n / node.cover));
    Tree { values: shares.collect(), nodes, first_output: 0 }
}

#[test]
fn shares_of_many_classes_round_trip_in_few_bytes() {
    for (n_classes, weight, most_per_node) in [(2, 1.0, 2), (130, 1.0, 6), (130, 0.37, 16)] {
        let mut tree = shares_of_classes(n_classes, weight, &mut Random::new(3));
        tree.values[0] = 0.123;
        let most = most_per_node * tree.nodes.len();
        let model = Model::new(schema(&[None]), Link::Shares, vec![0.0; n_classes], vec![tree]);
        let len = assert_round_trips(&model.unwrap()).len();
        assert!(len < most, "{n_classes} classes of weight {weight} take {len} bytes");
    }
}

#[test]
fn trees_are_never_out_of_proportion_to_their_section() {
    let wide = Tree { values: vec![0.0; 1 << 20], ..tree(vec![leaf()]) };
    let mut bytes = Vec::new();
    columns::write(std::slice::from_ref(&wide), &mut bytes).unwrap();
    assert!(columns::read(&bytes).unwrap() == [wide]);
    bytes.pop();
    assert!(columns::read(&bytes).is_none());
}

#[test]
fn combinations_and_costs_round_trip() {
    let model = |link| Model::new(schema(&[None]), link, vec![0.0], vec![tree(vec![leaf()])]);
    let median = Combination::WeightedMedian(vec![0.5]);
    assert_round_trips(&model(Link::Identity).unwrap().combined_by(median).unwrap());
    let mean = model(Link::Shares).unwrap().combined_by(Combination::Mean).unwrap();
    assert_round_trips(&mean.with_costs(vec![2.0]).unwrap());
}

#[test]
fn every_truncation_is_reported() {
    let bytes = small_file();
    (0..bytes.len()).for_each(|len| assert_refused(&bytes[..len], "truncated"));
}

#[test]
fn every_flipped_bit_is_reported() {
    let bytes = small_file();
    for bit in 0..bytes.len() * 8 {
        let mut flipped = bytes.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert_refused(&flipped, "damaged");
    }
}

#[test]
fn other_faults_are_told_apart() {
    assert_refused(b"species,island,bill_length_mm,bill_depth_mm\n", "not a hornbeam model");
    assert_refused(b"{}", "not a hornbeam model");
    assert_refused(&[0; 100], "not a hornbeam model");
    assert_refused(&[small_file(), vec![0]].concat(), "bytes after its end");
    assert_refused(&envelope::seal(3, vec![]).concat(), "newer format (version 3)");
    assert_refused(&sealed(vec![section::frame(1 << 30, &[0; 9])]), "length is wrong");

    let mut model = Model::new(schema(&[None]), Link::Identity, vec![0.0], vec![]).unwrap();
    let below = |left| branch(0, Rule::Below(0.0), left);
    model.trees.push(tree(vec![below(1), below(0), leaf()]));
    assert_refused(&encode(&model, "", Workers::Inline).unwrap(), "tree 0 is malformed: node 1");
}

fn mutate(bytes: &mut Vec<u8>, random: &mut Random) {
    let at = random.below(bytes.len());
    match random.below(5) {
        0 => bytes[at] ^= 1 << random.below(8),
        1 => bytes[at] = random.below(4) as u8,
        2 => bytes[at] = random.below(256) as u8,
        3 => drop(bytes.remove(at)),
        // The largest varints: lengths that must not be believed.
        _ => drop(bytes.splice(at..=at, vec![0xff; random.below(10)].into_iter().chain([1]))),
    }
}

#[test]
fn mutations_behind_a_right_checksum_never_panic() {
    assert_survives_mutations(&small_file(), 60_000);
    let compressed = shares_of_classes(3, 1.0, &mut Random::new(0));
    let model = Model::new(schema(&[None]), Link::Shares, vec![0.0; 3], vec![compressed]).unwrap();
    assert_survives_mutations(&encode(&model, "", Workers::Inline).unwrap(), 1_000);
}

pub fn assert_survives_mutations(bytes: &[u8], rounds: usize) {
    let body = envelope::open(bytes).unwrap();
    let sections = section::split(body).unwrap();
    let plain: Vec<_> = sections.iter().map(|section| section.plain().unwrap().to_vec()).collect();
    let mut random = Random::new(2);
    let (mut accepted, mut refused) = (0usize, 0);
    for round in 0..rounds {
        let compressed = round % 3 == 0;
        let mut parts = if compressed { vec![body.to_vec()] } else { plain.clone() };
        for _ in 0..=random.below(3) {
            let part = random.below(parts.len());
            mutate(&mut parts[part], &mut random);
        }
        if !compressed {
            parts = parts.iter().map(|part| section::frame(part.len(), part)).collect();
        }
        let Ok((model, _)) = decode(&sealed(parts), Workers::Inline) else {
            refused += 1;
            continue;
        };
        accepted += 1;
        let table = Table::from_values(Arc::clone(&model.schema), random.columns(&model.schema, 9));
        model.predict_class(&table, &mut [0; 9], Workers::Inline).unwrap();
        assert_eq!(model.node_table(0..model.trees().len()).node.len(), model.n_nodes());
    }
    assert!(accepted.min(refused) > rounds / 60, "{accepted} accepted, {refused} refused");
}

#[test]
fn writing_replaces_a_file_and_leaves_nothing_else() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("model");
    write(&path, &[b"old"]).unwrap();
    write(&path, &[small_file()]).unwrap();
    assert_eq!(read(&path).unwrap(), small_file());
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}
