//! AdaBoost.R2: the prediction is the median of the trees', weighted by their amounts of say.

use std::sync::Arc;

use serde::Deserialize;

use super::weights::RowWeights;
use super::{Ensemble, Grower, History, amount_of_say};
use crate::error::Result;
use crate::kernels::math::exp;
use crate::kernels::vectorised;
use crate::loss::Link;
use crate::model::{Combination, Model};
use crate::runtime::Workers;
use crate::tree::exact::{Grown, Impurity};
use crate::tree::fixed_point::peak;

/// How a row's error, as a share of the largest, becomes its loss, from 0 to 1.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowLoss {
    #[default]
    Linear,
    Square,
    Exponential,
}

pub fn boost(
    grower: &Grower<'_>,
    targets: &[f64],
    mut weights: RowWeights<'_>,
) -> Result<(Model, History)> {
    let settings = grower.settings;
    let mut ensemble = Ensemble::default();
    let mut losses = vec![0.0; targets.len()];
    for round in 0..settings.n_estimators {
        let grown = grower.grow(Impurity::SquaredError, &weights, round)?;
        let workers = Workers::Pool(grower.monitor);
        settings.loss.measure(&grown, targets, weights.as_slice(), &mut losses, workers);
        let error = weights.mean_of(&losses);
        let say = settings.learning_rate * amount_of_say(error, 2);
        if say > 0.0 || round == 0 {
            ensemble.push(grown.tree, say, error);
        }
        grower.monitor.finish_step()?;
        if say <= 0.0 || error == 0.0 {
            break;
        }
        weights.boost_losses(&losses, say);
    }
    let Ensemble { trees, history } = ensemble;
    // A lone tree is the median even if it has no say.
    let says = if trees.len() == 1 { vec![1.0] } else { history.says.clone() };
    let schema = Arc::clone(grower.rows.table.schema());
    let model = Model::new(schema, Link::Identity, vec![0.0], trees)?;
    Ok((model.combined_by(Combination::WeightedMedian(says))?, history))
}

impl RowLoss {
    /// Writes each row's loss. That of a row of weight 0 is zero.
    fn measure(
        self,
        grown: &Grown,
        targets: &[f64],
        weights: &[f64],
        losses: &mut [f64],
        workers: Workers,
    ) {
        let error =
            |row: usize| (grown.tree.values[grown.leaves[row] as usize] - targets[row]).abs();
        let peaks = workers.change_spans(losses, |rows, losses| {
            for (loss, row) in losses.iter_mut().zip(rows) {
                *loss = if weights[row] > 0.0 { error(row) } else { 0.0 };
            }
            peak(losses)
        });
        let largest = peaks.into_iter().fold(f64::MIN_POSITIVE, f64::max);
        workers.change_spans(losses, |_, losses| {
            vectorised!(for loss in losses.iter_mut() {
                let share = *loss / largest;
                *loss = match self {
                    Self::Linear => share,
                    Self::Square => share * share,
                    Self::Exponential => 1.0 - exp(-share),
                };
            });
        });
    }
}
