//! Sets slots and lists against one plain walk for each row, on random trees.

use super::*;
use crate::data::{BinnedColumn, Codes, SparseCodes, Targets};
use crate::runtime::random::Key;
use crate::tree::histogram::RouteTest;

const N_ROWS: usize = 9001;
/// The codes of each feature. The last two are sparse and wide.
const N_CODES: [usize; 7] = [2, 7, 40, 255, 256, 30, 700];

fn code(feature: usize, row: usize) -> u16 {
    let is_default = feature == 5 && !row.is_multiple_of(11);
    if is_default { 3 } else { Key::new(feature as u64).below(row as u64, N_CODES[feature]) as u16 }
}

fn column(feature: usize) -> BinnedColumn {
    let all = (0..N_ROWS).map(|row| code(feature, row));
    let codes = match feature {
        5 => {
            let (rows, codes) = (0u32..).zip(all).filter(|&(_, code)| code != 3).unzip();
            Codes::Sparse(SparseCodes { default: 3, rows, codes })
        }
        6 => Codes::Wide(all.collect()),
        _ => Codes::Byte(all.map(|code| code as u8).collect()),
    };
    BinnedColumn { codes, has_missing: false }
}

fn random_route(key: Key, node: NodeId, left: NodeId, n_features: usize) -> Route {
    let feature = key.below(0, n_features);
    let n_codes = N_CODES[feature];
    let test = match key.below(1, 2) {
        0 => RouteTest::Range(key.below(2, n_codes)..n_codes - key.below(3, 2)),
        _ => {
            RouteTest::Subset((0..n_codes as u64).map(|code| key.uniform(4 + code) < 0.5).collect())
        }
    };
    Route { node, left, feature, test }
}

/// Grows a tree in `n_batches` of at most `batch_len` splits, the oldest leaves first.
fn check(seed: u64, n_features: usize, (n_batches, batch_len): (usize, usize), share: f64) {
    let (columns, classes) = (Vec::from_iter((0..N_CODES.len()).map(column)), [0; N_ROWS]);
    let rows = &Rows {
        first_row: 0,
        n_rows: N_ROWS,
        block_rows: 4160,
        table: None,
        columns: &columns,
        targets: Targets::Classes(&classes),
        weights: None,
        offsets: None,
    };
    let is_drawn = |row: usize| Key::new(99).uniform(row as u64) < share;
    let hessians =
        Vec::from_iter((0..N_ROWS).map(|row| i64::from(is_drawn(row)) * (1 + row as i64 % 9)));
    let gradients = Vec::from_iter((0..N_ROWS).map(|row| hessians[row] * (row as i64 % 31 - 17)));
    let mut groups = Groups::default();
    for (index, block) in groups.restart(rows).iter_mut().enumerate() {
        block.restart(rows.block(index), (share < 1.0).then(|| &hessians[rows.block(index)]));
    }

    let (mut routes, mut node_of) = (Vec::new(), vec![ROOT; N_ROWS]);
    let rows_in = |node_of: &[NodeId], node| {
        Vec::from_iter((0..N_ROWS).filter(|&row| node_of[row] == node && is_drawn(row)))
    };
    for _ in 0..n_batches {
        let parents = routes.len()..routes.len() + batch_len.min(routes.len() + 1);
        for node in parents.clone() {
            let route =
                random_route(Key::new(seed).child(node as u64), node, 2 * node + 1, n_features);
            for (row, own) in node_of.iter_mut().enumerate().filter(|(_, own)| **own == node) {
                *own = route.left + usize::from(!route.test.sends_left(code(route.feature, row)));
            }
            routes.push(route);
        }
        let sizes = parents.clone().map(|node| rows_in(&node_of, 2 * node + 2).len());
        assert_eq!(groups.count(&routes, rows, parents.len()), Vec::from_iter(sizes));
        let wanted = Vec::from_iter(parents.map(|node| 2 * node + 1 + node % 2));
        groups.list(&routes, rows, &wanted);
        for node in wanted {
            assert!(
                crate::store::histograms::rows_of(&groups.blocks, node).eq(rows_in(&node_of, node))
            );
        }
    }

    // The last split is pruned.
    let last = routes.len() - 1;
    let leaves = Vec::from_iter(last..2 * last + 1);
    node_of.iter_mut().filter(|node| **node > 2 * last).for_each(|node| *node = last);
    let cells = RowCells { gradients: &gradients, hessians: &hessians, packed: &[] };
    for (&leaf, found) in leaves.iter().zip(groups.leaf_sums(&routes, rows, cells, &leaves)) {
        let own = rows_in(&node_of, leaf);
        let sums = own.iter().map(|&row| Pair { gradient: gradients[row], hessian: hessians[row] });
        assert_eq!((found.sums, found.rows), (sums.sum(), own.len() as u64));
    }
    let values = Vec::from_iter(leaves.iter().map(|&leaf| (leaf, leaf as f64)));
    for mut groups in [groups, Groups::of_all(rows)] {
        let mut scores = vec![0.0; N_ROWS];
        groups.add_tree(&routes, rows, &values, &mut scores);
        assert!(scores.into_iter().eq(node_of.iter().map(|&node| node as f64)));
    }
}

#[test]
fn rows_reach_the_nodes_of_a_plain_walk() {
    // Whole levels that slots serve, then too many leaves, too many steps, and wide codes.
    let shapes = [(3, (8, 999)), (6, (6, 999)), (3, (9, 999)), (6, (20, 2)), (7, (5, 999))];
    for (seed, (n_features, batches)) in (0..).zip(shapes) {
        for share in [1.0, 0.6] {
            check(seed, n_features, batches, share);
        }
    }
}
