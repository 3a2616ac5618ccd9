//! Trees vote for a class, each with its amount of say.

use std::sync::Arc;

use super::weights::RowWeights;
use super::{Ensemble, Grower, History, amount_of_say};
use crate::error::Result;
use crate::kernels::vectorised;
use crate::learn::ensemble::likeliest;
use crate::loss::Link;
use crate::model::Model;
use crate::runtime::Workers;
use crate::tree::Tree;
use crate::tree::exact::{Grown, Impurity};

/// An amount of say below this is zero but for rounding: the tree is no better than a guess.
const NO_SAY: f64 = 1e-12;

pub fn boost(
    grower: &Grower<'_>,
    classes: &[u16],
    mut weights: RowWeights<'_>,
) -> Result<(Model, History)> {
    let (settings, n_classes) = (grower.settings, grower.settings.n_classes);
    let mut ensemble = Ensemble::default();
    let mut missed = vec![0.0; classes.len()];
    for round in 0..settings.n_estimators {
        let Grown { mut tree, leaves } = grower.grow(Impurity::Gini, &weights, round)?;
        let (votes, last) = (votes(&tree), tree.nodes.len() - 1);
        Workers::Pool(grower.monitor).change_spans(&mut missed, |rows, missed| {
            // A row with no leaf has no weight, so any vote will do.
            let voted = leaves[rows.clone()].iter().map(|&leaf| votes[last.min(leaf as usize)]);
            vectorised!(for ((missed, vote), &class) in
                missed.iter_mut().zip(voted).zip(&classes[rows])
            {
                *missed = f64::from(vote != class);
            });
        });
        let error = weights.mean_of(&missed);
        let say = amount_of_say(error, n_classes);
        // Such a tree leaves the weights alone, so only a new draw could lead to another.
        let is_stuck = say < NO_SAY && !settings.resample;
        let say = say * settings.learning_rate;
        if !is_stuck || round == 0 {
            tree.values = scores_of(&votes, say, n_classes);
            ensemble.push(tree, say, error);
        }
        grower.monitor.finish_step()?;
        if is_stuck || error == 0.0 {
            break;
        }
        weights.boost_misses(&missed, say);
    }
    let (link, n_outputs) =
        if n_classes == 2 { (Link::Logistic, 1) } else { (Link::Softmax, n_classes) };
    let schema = Arc::clone(grower.rows.table.schema());
    Ok((Model::new(schema, link, vec![0.0; n_outputs], ensemble.trees)?, ensemble.history))
}

/// Each node's heaviest class. The first wins a tie.
fn votes(tree: &Tree) -> Vec<u16> {
    tree.values.chunks_exact(tree.width()).map(|shares| likeliest(shares) as u16).collect()
}

/// What each node adds to the raw scores. AdaBoost minimises an exponential loss, at whose minimum
/// twice the total say is the log odds (Friedman, Hastie and Tibshirani, 2000).
fn scores_of(votes: &[u16], say: f64, n_classes: usize) -> Vec<f64> {
    if n_classes == 2 {
        return votes.iter().map(|&vote| if vote == 1 { 2.0 * say } else { -2.0 * say }).collect();
    }
    let mut scores = vec![0.0; votes.len() * n_classes];
    for (node, &vote) in scores.chunks_exact_mut(n_classes).zip(votes) {
        node[usize::from(vote)] = 2.0 * say;
    }
    scores
}
