use super::risk::Risk;
use super::subtrees::Subtrees;
use crate::runtime::random::Key;
use crate::tree::{Node, Rule, Split, Tree};

/// A tree in which split `k` divides `leaves[choose(k, leaves.len())]` and saves `saving(k)`.
fn tree(
    n_splits: usize,
    choose: impl Fn(u64, usize) -> usize,
    saving: impl Fn(u64) -> f64,
) -> Subtrees {
    let leaf = Node { split: None, rows: 1, cover: 1.0, impurity: 1.0 };
    let (mut nodes, mut leaves) = (vec![leaf; 2 * n_splits + 1], vec![0]);
    for k in 0..n_splits as u64 {
        let (parent, left) = (leaves.swap_remove(choose(k, leaves.len())), 2 * k as u32 + 1);
        let (rule, gain) = (Rule::Below(0.0), saving(k));
        nodes[parent].split = Some(Split { feature: 0, rule, missing_left: true, left, gain });
        leaves.extend([left as usize, left as usize + 1]);
    }
    for at in (0..nodes.len()).rev() {
        if let Some(Split { left, gain, .. }) = nodes[at].split {
            let left = left as usize;
            nodes[at].impurity = gain + nodes[left].impurity + nodes[left + 1].impurity;
        }
    }
    Subtrees::new(Tree { values: vec![0.0; nodes.len()], nodes, first_output: 0 }, Risk::Impurity)
}

/// The risk and splits of the smallest subtree of least risk + `penalty` × splits, by definition.
fn best_subtree(tree: &Tree, at: usize, penalty: f64) -> (f64, usize) {
    let node = &tree.nodes[at];
    let Some(split) = &node.split else { return (node.impurity, 0) };
    let [a, b] = [0, 1].map(|side| best_subtree(tree, split.left as usize + side, penalty));
    let (risk, n_splits) = (a.0 + b.0, a.1 + b.1 + 1);
    let pays = risk + penalty * n_splits as f64 + 1e-7 < node.impurity;
    if pays { (risk, n_splits) } else { (node.impurity, 0) }
}

#[test]
fn every_subtree_is_the_best_at_its_cp_and_none_is_missed() {
    for seed in 0..300 {
        let key = Key::new(seed);
        let saving = |k| key.child(1).below(k, 7).pow(2) as f64;
        let subtrees = tree(1 + seed as usize % 60, |k, n| key.below(k, n), saving);
        let cps = subtrees.cps(1e-6);
        let risks = subtrees.sum_leaves(&cps, |node| subtrees.risks[node]);
        let best = |cp: f64| best_subtree(&subtrees.tree, 0, cp * subtrees.risks[0]);
        for (row, &cp) in cps.iter().enumerate() {
            let n_splits = subtrees.n_splits(cp);
            assert_eq!(best(cp), (risks[row], n_splits), "seed {seed}");
            assert_eq!(subtrees.at(cp).nodes.len(), 2 * n_splits + 1);
            let top_of_range = if row == 0 { 1.0 } else { cps[row - 1] * (1.0 - 1e-5) };
            assert_eq!(best(top_of_range).1, n_splits, "seed {seed}");
        }
        assert_eq!(subtrees.at(0.0).nodes.len(), subtrees.tree.nodes.len());
    }
}

#[test]
fn a_chain_of_any_depth_is_pruned_without_recursion() {
    let depth = 200_000;
    let weakening = tree(depth, |_, n| n - 1, |k| (depth as u64 - k) as f64);
    assert_eq!(weakening.cps(0.0).len(), depth + 1);
    let strengthening = tree(depth, |_, n| n - 1, |k| k as f64);
    assert_eq!(strengthening.cps(0.0).len(), 2);
}
