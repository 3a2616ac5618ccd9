//! The model that a fit continues.

use super::{Progress, Settings};
use crate::data::Derived;
use crate::error::{Error, Result};
use crate::loss::Properties;
use crate::model::{Combination, Model};
use crate::tree::Tree;

/// A model to add rounds to. It has the schema of the rows.
pub struct Start<'a> {
    pub model: &'a Model,
    /// In a checkpoint, the last rounds of the model are this fit's own.
    pub progress: Option<Progress>,
    pub known: Option<KnownScores<'a>>,
}

/// The raw scores after a model's first trees. Shards need them where those trees divide a bin.
#[derive(Clone, Copy)]
pub struct KnownScores<'a> {
    pub n_trees: usize,
    /// For each set, of shape (this worker's rows, outputs). A table's may be empty.
    pub sets: &'a [&'a [f64]],
}

impl Start<'_> {
    /// Refuses a model that these settings cannot add rounds to.
    pub(super) fn check(&self, settings: &Settings, loss: &Properties) -> Result<()> {
        let model = self.model;
        let refuse = |fault: &str| Err(Error::Value(format!("init_model {fault}")));
        if *model.combination() != Combination::Sum || model.costs().is_some() {
            return refuse("is not a plain sum of trees. Pass a boosted model.");
        }
        if model.n_outputs() != loss.n_outputs {
            return refuse(&format!(
                "has {} raw scores for each row, but this fit has {}. Give it as many targets or \
                 quantiles.",
                model.n_outputs(),
                loss.n_outputs
            ));
        }
        if model.link() != loss.link {
            return refuse(
                "has scores on another scale. Give the objective that it was fitted with.",
            );
        }
        if model.trees().iter().any(|tree| tree.width() != settings.tree_width(loss)) {
            return refuse("has another multi_strategy. Give the one that it was fitted with.");
        }
        let first_score = settings.base_score.map(|value| loss.link.score_of(value));
        if first_score.is_some_and(|first| model.base_scores().iter().any(|&score| score != first))
        {
            return refuse("started from another base_score, and keeps it. Leave base_score out.");
        }
        Ok(())
    }

    /// The model, for tables that have a fit's `own` derived columns among their features.
    pub fn on_extended(model: &Model, own: &[Derived]) -> Result<Model> {
        let (_, trees) = Start { model, progress: None, known: None }.beside(own);
        let schema = model.schema().extended(Derived::total_width(own)).into();
        let (derived, base_scores) = (model.derived().to_vec(), model.base_scores().to_vec());
        Model::with_derived(schema, derived, model.link(), base_scores, trees)
    }

    /// This fit's `own` derived columns followed by the model's, and the model's trees with their
    /// splits renumbered to match.
    pub(super) fn beside(&self, own: &[Derived]) -> (Vec<Derived>, Vec<Tree>) {
        // A checkpoint has this fit's columns already.
        let (model, first) = (self.model, if self.progress.is_some() { &[] } else { own });
        let (n_features, places) = (model.schema().features.len(), places(first, model.derived()));
        let mut trees = model.trees().to_vec();
        for split in trees.iter_mut().flat_map(Tree::splits_mut) {
            if let Some(column) = (split.feature as usize).checked_sub(n_features) {
                split.feature = (n_features + places[column]) as u32;
            }
        }
        ([first, model.derived()].concat(), trees)
    }
}

/// The new number of each `earlier` column, once `own` is put before them. If this fit derives the
/// same column again, old trees read the new one, in which no training row sees its own target.
fn places(own: &[Derived], earlier: &[Derived]) -> Vec<usize> {
    let are_twins = |(a, i): (&Derived, usize), (b, j): (&Derived, usize)| match (a, b) {
        (Derived::Lookup(a), Derived::Lookup(b)) => a.has_column_of(i, b, j),
        _ => a == b,
    };
    let place = |(column, after)| {
        Derived::columns(own).position(|other| are_twins(column, other)).unwrap_or(after)
    };
    Derived::columns(earlier).zip(Derived::total_width(own)..).map(place).collect()
}
