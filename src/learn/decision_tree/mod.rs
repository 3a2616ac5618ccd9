//! One tree, grown and then pruned by cost and complexity, as rpart does it (Therneau and Atkinson).

mod cp_table;
mod priors;
mod risk;
mod subtrees;
#[cfg(test)]
mod tests;
mod validation;
mod weakest_link;

use std::sync::Arc;

use serde::Deserialize;

pub use cp_table::CpTable;
pub use validation::Fold;

use crate::data::{Examples, Schema, Table};
use crate::error::{Error, Result};
use crate::loss::Link;
use crate::model::Model;
use crate::runtime::Monitor;
use crate::tree::Tree;
use crate::tree::exact::{Facts, Guard, Impurity, IsSettled, Limits, Outcomes, SortedColumns};
use priors::AlteredPriors;
use risk::Risk;
use subtrees::Subtrees;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub criterion: Impurity,
    /// Zero in regression.
    pub n_classes: usize,
    pub min_samples_split: usize,
    pub min_samples_leaf: usize,
    pub max_depth: Option<u32>,
    pub min_impurity_decrease: f64,
    pub guard_levels: bool,
    /// The least cp. `None` is as low as it takes to pass the best value on the folds.
    pub cp: Option<f64>,
    /// The simplest tree within this many standard errors of the best is chosen.
    pub standard_errors: f64,
    /// Of shape (true classes, predicted classes). Each row has a positive sum.
    pub loss_matrix: Option<Vec<f64>>,
}

pub struct Fitted {
    pub model: Model,
    /// The table's largest subtree, if that is not `model`.
    pub grown: Option<Model>,
    pub cp: f64,
    pub table: CpTable,
}

pub fn fit(
    settings: &Settings,
    Examples { table, targets, weights, exposure, .. }: Examples<'_>,
    folds: &[Fold<'_>],
    monitor: &Monitor,
) -> Result<Fitted> {
    let (n_classes, costs) = (settings.n_classes, settings.loss_matrix.as_deref());
    monitor.expect_steps(1 + folds.len() as u64);
    let grower = Grower {
        settings,
        table,
        columns: SortedColumns::new(table, monitor)?,
        guard: settings.guard_levels.then(|| Guard::new(table, targets, weights)),
        outcomes: Outcomes { impurity: settings.criterion, targets, n_classes, weights, exposure },
        risk: Risk::new(n_classes > 0, costs),
        priors: costs.map(|costs| AlteredPriors::new(costs, n_classes)),
        monitor,
    };
    let subtrees = grower.grow(grower.outcomes)?;
    let mut cp_table = CpTable::new(&subtrees, settings.cp);
    if !folds.is_empty() {
        let validation = validation::validate(&grower, folds, &cp_table.cps, subtrees.risks[0])?;
        cp_table.validation = Some(validation);
    }
    if settings.cp.is_none() {
        cp_table.trim(&subtrees);
    }

    let link = if n_classes > 0 { Link::Shares } else { Link::Identity };
    let model_at = |cp| to_model(table.schema(), link, subtrees.at(cp), costs);
    let (cp, floor) = (cp_table.cps[cp_table.best(settings.standard_errors)], cp_table.floor());
    let grown = (cp > floor).then(|| model_at(floor)).transpose()?;
    Ok(Fitted { model: model_at(cp)?, grown, cp, table: cp_table })
}

/// The subtree at `cp` of a model that [`fit`] returned.
pub fn prune(model: &Model, cp: f64) -> Result<Model> {
    let [tree] = model.trees() else {
        return Err(Error::Value("only a model of one tree can be pruned".into()));
    };
    let risk = Risk::new(model.n_classes().is_some(), model.costs());
    to_model(model.schema(), model.link(), Subtrees::new(tree.clone(), risk).at(cp), model.costs())
}

fn to_model(schema: &Arc<Schema>, link: Link, tree: Tree, costs: Option<&[f64]>) -> Result<Model> {
    let model = Model::new(schema.clone(), link, vec![0.0; tree.width()], vec![tree])?;
    match costs {
        Some(costs) => model.with_costs(costs.to_vec()),
        None => Ok(model),
    }
}

/// What the tree on all rows and the folds' trees have in common.
struct Grower<'a> {
    settings: &'a Settings,
    table: &'a Table,
    columns: SortedColumns,
    guard: Option<Guard>,
    outcomes: Outcomes<'a>,
    risk: Risk<'a>,
    priors: Option<AlteredPriors>,
    monitor: &'a Monitor,
}

impl Grower<'_> {
    fn weight(&self, row: usize) -> f64 {
        self.outcomes.weights.map_or(1.0, |weights| weights[row])
    }

    fn grow(&self, outcomes: Outcomes<'_>) -> Result<Subtrees> {
        let cp = self.settings.cp.unwrap_or(0.0);
        // No branch can save more than its node's whole risk.
        let is_settled: &IsSettled<'_> =
            &|node, root| self.growing_risk(node) <= cp * self.growing_risk(root);
        let limits = Limits {
            max_depth: self.settings.max_depth.unwrap_or(u32::MAX),
            min_split_rows: self.settings.min_samples_split,
            min_leaf_rows: self.settings.min_samples_leaf,
            max_leaves: None,
            min_decrease: self.settings.min_impurity_decrease,
            is_settled: (cp > 0.0).then_some(is_settled),
            guard: self.guard.as_ref(),
        };
        let altered = self.priors.as_ref().map(|priors| priors.weights(outcomes));
        let outcomes = Outcomes { weights: altered.as_deref().or(outcomes.weights), ..outcomes };
        let mut tree = self.columns.grow(outcomes, limits, self.monitor)?.tree;
        if let Some(priors) = &self.priors {
            priors.undo_in(&mut tree);
        }
        self.monitor.finish_step()?;
        Ok(Subtrees::new(tree, self.risk))
    }

    /// A node's risk during growth, when its class shares still reflect the altered priors.
    fn growing_risk(&self, facts: Facts<'_>) -> f64 {
        let Some(priors) = &self.priors else { return self.risk.of(facts) };
        let (mut shares, mut cover) = (facts.values.to_vec(), facts.cover);
        priors.undo(&mut shares, &mut cover);
        self.risk.of(Facts { cover, values: &shares, ..facts })
    }
}
