"""Calibrates a forest's intervals out of bag. It is put off until they are used or saved."""

import json
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._estimator.calibration import FEWEST_FOR_TREES, MOST_BINS, HeldOut, calibrate
from hornbeam._estimator.ensemble import Plan
from hornbeam._forest.features import ForestFit
from hornbeam._input.problem import Examples
from hornbeam._model.intervals import Floats, Intervals
from hornbeam._model.nodes import Nodes
from hornbeam._validation.repeats import effective_units
from hornbeam._validation.splitter import draws_for

# The size of the sample of training rows that is kept for it.
_MOST_ROWS, _MOST_VALUES = 10_000, 2_000_000
_FOLDS = 5
# The spread's trees and the bins keep to a share of the forest's trees, and so of its file's size.
# With fewer trees, too many rows would never be out of bag.
_SHARE_OF_TREES, _FEWEST_TREES, _MOST_TREES = 0.1, 10, 30
_SPREAD = {
    "criterion": "squared_error",
    "n_classes": 0,
    "max_depth": 6,
    "min_samples_split": 2,
    "min_samples_leaf": 20,
    "hard_voting": False,
    "tree_weights": "equal",
    "oob_score": True,
}


def later_intervals(
    fit: ForestFit, rows: Examples, plan: Plan, are_counts: bool
) -> Callable[[], Intervals | None]:
    """Copy a sample of the rows now, since the user may change them."""
    numbers = np.flatnonzero(rows.every_weight)
    if (share := min(_MOST_ROWS, _MOST_VALUES / rows.schema.width) / len(numbers)) < 1:
        draws = draws_for(len(numbers), plan.sampling["seed"])
        numbers = numbers[draws <= max(int(share * 2**64), draws.min())]
    subset = _core.Subset()
    subset.add(rows.table, numbers.astype(np.uint32), 1)
    units = None if plan.groups is None else np.unique(plan.groups[numbers], return_inverse=True)[1]
    sample = Examples(
        subset.take_table(rows.schema),
        rows.targets[numbers],
        rows.every_weight[numbers],
        None if rows.exposure is None else rows.exposure[numbers],
        units=None if units is None else units.astype(np.uint32),
        counts=None if plan.observations is None else plan.observations[numbers],
    )
    predict = partial(_out_of_bag, fit.model, fit.tree_weights, plan, rows.n_rows, numbers)
    return cache(partial(_calibrate, sample, predict, plan, are_counts))


def _out_of_bag(
    forest: _core.Model,
    tree_weights: Floats,
    plan: Plan,
    n_rows: int,
    numbers: NDArray[np.intp],
    table: _core.Table,
) -> Floats:
    """For the training rows of these numbers. It is NaN for one that every tree drew."""
    sampling = json.dumps(plan.sampling)
    bootstrap = _core.Bootstrap(sampling, n_rows, plan.weights, plan.groups, plan.observations)
    sums, totals = np.zeros((2, len(numbers)))
    for tree, leaves in enumerate(forest.apply(table, None).T):
        is_out = np.zeros(n_rows, np.bool_)
        is_out[bootstrap.out_of_bag(tree)] = True
        # A tree's values are already multiplied by its weight.
        sums += is_out[numbers] * Nodes(forest, tree).values[leaves, 0]
        totals += is_out[numbers] * (tree_weights[tree] * forest.n_trees)
    return np.asarray(sums / np.where(totals > 0, totals, np.nan))


def _calibrate(
    rows: Examples, predict: Callable[[_core.Table], Floats], plan: Plan, are_counts: bool
) -> Intervals | None:
    predictions = predict(rows.table) * (1 if rows.exposure is None else rows.exposure)
    if not len(own := np.flatnonzero(~np.isnan(predictions))):
        return None
    folds = (own if rows.units is None else rows.units[own].astype(np.intp)) % _FOLDS
    held = HeldOut(own, folds, predictions[own], rows.every_weight[own])
    link = "Log" if are_counts else "Identity"
    fit_factors = partial(_fit_factors, rows, held, plan)
    n_bins = min(int(plan.n_members * _SHARE_OF_TREES), MOST_BINS)
    return calibrate(rows, held, fit_factors, link, are_counts, most_bins=n_bins)


def _fit_factors(
    rows: Examples, held: HeldOut, plan: Plan, ratios: Floats
) -> tuple[_core.Model | None, Floats]:
    """A small forest of the errors' relative size."""
    targets, weights = (
        np.bincount(held.rows, x, rows.n_rows).astype(np.float64) for x in (ratios, held.weights)
    )
    n_trees = min(int(plan.n_members * _SHARE_OF_TREES), _MOST_TREES)
    if n_trees < _FEWEST_TREES or effective_units(rows, weights > 0) < FEWEST_FOR_TREES:
        return None, np.ones(len(ratios))
    draws = len(held.rows) if rows.units is None else len(np.unique(rows.units[held.rows]))
    settings = _SPREAD | {
        "n_estimators": n_trees,
        "max_features": rows.schema.width // 2 + 1,
        "sampling": {"seed": plan.sampling["seed"], "draws": draws, "replace": True},
    }
    sizes, threads = Examples(rows.table, targets, weights), _core.available_threads()
    trees, _, _, scores = _core.fit_forest(
        json.dumps(settings), sizes, (rows.units, None), None, threads, None
    )
    assert scores is not None
    return trees, np.nan_to_num(scores[0][held.rows], nan=1.0)
